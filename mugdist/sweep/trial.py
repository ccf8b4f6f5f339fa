"""A trial as Tune runs it: a reusable actor that is its one rank, or that holds its ranks."""

import secrets
from typing import Any

import ray
from ray import tune

from mugdist.parallel.world import Seat
from mugdist.sweep.folder import TrialRecord
from mugdist.sweep.resources import Resources
from mugdist.sweep.worker import Job, Worker

TRIAL = "trial"  # the config key of a trial's name; the others are its point, for Tune's logs
RECORD = "record"  # the result key of its record, as JSON


def placement(resources: Resources) -> tune.PlacementGroupFactory:
    rank = {"CPU": float(resources.threads), "GPU": float(resources.device == "cuda")}
    bundles = [rank] if resources.ranks == 1 else [{}, *[rank] * resources.ranks]
    return tune.PlacementGroupFactory(bundles, strategy="PACK")


class Trial(tune.Trainable):
    def setup(self, config: dict[str, Any], job: Job) -> None:  # type: ignore[override]
        self._job = job
        self._worker: Worker | None = None
        self._rank_actors: list[Any] = []

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True  # workers notice the new name; starting afresh would cost many seconds

    def step(self) -> dict[str, Any]:
        trial = self._advance(self.config[TRIAL])
        result: dict[str, Any] = {RECORD: trial.model_dump_json(), "step": trial.step}
        if trial.loss is not None:
            result["loss"] = trial.loss
        if trial.evaluations:
            result["accuracy"] = trial.evaluations[-1].accuracies
        return result

    def cleanup(self) -> None:
        while self._rank_actors:
            ray.kill(self._rank_actors.pop())

    def _advance(self, name: str) -> TrialRecord:
        resources = self._job.resources
        # Ray shows each actor only its own GPU.
        device = "cuda:0" if resources.device == "cuda" else "cpu"
        if resources.ranks == 1:
            self._worker = self._worker or Worker(self._job, Seat(device=device))
            return self._worker.advance(name)
        self._rank_actors = self._rank_actors or self._start_ranks(device)
        try:
            records: list[TrialRecord] = ray.get(
                [a.advance.remote(name) for a in self._rank_actors]
            )
        except Exception:
            self.cleanup()  # the others would wait in a collective
            raise
        return records[0]

    def _start_ranks(self, device: str) -> list[Any]:
        _, ranks, threads, _ = self._job.resources
        actor: Any = ray.remote(num_cpus=threads, num_gpus=int(device != "cpu"))(Worker)
        rendezvous = self._job.scratch / f"rendezvous-{secrets.token_hex(4)}"
        return [actor.remote(self._job, Seat(r, ranks, device, rendezvous)) for r in range(ranks)]
