"""A trial as Tune runs it: a reusable actor that is its one rank, or that holds its ranks."""

import secrets
from pathlib import Path
from typing import Any

import ray
from ray import tune
from torch.distributed import Store

from mugdist.parallel import rendezvous
from mugdist.parallel.rendezvous import Endpoint
from mugdist.parallel.world import Seat
from mugdist.sweep.folder import TrialRecord
from mugdist.sweep.resources import Resources
from mugdist.sweep.worker import Job, Notice, Worker

TRIAL = "trial"  # the config key of a trial's name; the others are its point, for Tune's logs
RECORD = "record"  # the result key of its record, as JSON
NOTICES = "notices"  # the result key of what its first rank has logged


def placement(resources: Resources, on_one_node: bool = False) -> tune.PlacementGroupFactory:
    rank = {"CPU": float(resources.threads), "GPU": float(resources.device == "cuda")}
    bundles = [rank] if resources.ranks == 1 else [{}, *[rank] * resources.ranks]
    return tune.PlacementGroupFactory(bundles, strategy="STRICT_PACK" if on_one_node else "PACK")


class Rank:
    """A worker that has yet to learn where its fellows are."""

    def __init__(self, job: Job, rank: int) -> None:
        self._job = job
        self._rank = rank
        self._store: Store | None = None

    def address(self) -> str:
        return str(ray.util.get_node_ip_address())

    def host(self, spans_nodes: bool) -> Path | Endpoint:
        """Called on rank 0."""
        if not spans_nodes:
            return self._job.local_scratch / f"rendezvous-{secrets.token_hex(4)}"
        self._store, endpoint = rendezvous.serve(self.address())
        return endpoint

    def join(self, place: Path | Endpoint | None) -> None:
        resources = self._job.resources
        # Ray shows each actor only its own GPU.
        seat = Seat(self._rank, resources.ranks, "cuda:0" if resources.device == "cuda" else "cpu")
        if isinstance(place, Endpoint):
            store = self._store or rendezvous.connect(place)
            seat = seat._replace(rendezvous=store, address=self.address())
        else:
            seat = seat._replace(rendezvous=place)
        self._worker = Worker(self._job, seat)

    def advance(self, name: str) -> tuple[TrialRecord, list[Notice]]:
        return self._worker.advance(name), self._worker.take_notices()


class Trial(tune.Trainable):
    def setup(self, config: dict[str, Any], job: Job) -> None:  # type: ignore[override]
        self._job = job
        self._only_rank: Rank | None = None
        self._rank_actors: list[Any] = []

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True  # workers notice the new name; starting afresh would cost many seconds

    def step(self) -> dict[str, Any]:
        trial, notices = self._advance(self.config[TRIAL])
        return {RECORD: trial.model_dump_json(), NOTICES: notices, "step": trial.step}

    def cleanup(self) -> None:
        while self._rank_actors:
            ray.kill(self._rank_actors.pop())

    def _advance(self, name: str) -> tuple[TrialRecord, list[Notice]]:
        if self._job.resources.ranks == 1:
            if self._only_rank is None:
                self._only_rank = Rank(self._job, 0)
                self._only_rank.join(None)
            return self._only_rank.advance(name)
        try:
            if not self._rank_actors:
                self._start_ranks()
            news: tuple[TrialRecord, list[Notice]] = self._on_all("advance", name)[0]
        except Exception:
            self.cleanup()  # the others would wait in a collective
            raise
        return news

    def _start_ranks(self) -> None:
        device, ranks, threads, _ = self._job.resources
        actor: Any = ray.remote(num_cpus=threads, num_gpus=int(device == "cuda"))(Rank)
        self._rank_actors = [actor.remote(self._job, rank) for rank in range(ranks)]
        spans_nodes = len(set(self._on_all("address"))) > 1
        self._on_all("join", ray.get(self._rank_actors[0].host.remote(spans_nodes)))

    def _on_all(self, method: str, *arguments: object) -> list[Any]:
        """Raises as soon as one rank fails."""
        calls = [getattr(actor, method).remote(*arguments) for actor in self._rank_actors]
        waiting = calls
        while waiting:
            ended, waiting = ray.wait(waiting)
            ray.get(ended)
        return list(ray.get(calls))
