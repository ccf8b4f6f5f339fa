"""A trial as Tune runs it: a reusable actor that is the only rank, or that starts the ranks."""

from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from mugdist.sweep.job import TRIAL, Job, Resources
from mugdist.sweep.rank import Rank

if TYPE_CHECKING:
    from mugdist.sweep.worker import Worker


def placement(
    resources: Resources, on_one_node: bool = False, trials_per_gpu: int = 1
) -> tune.PlacementGroupFactory:
    # Round down to Ray's precision, so that the shares of a GPU never add up to more than 1.
    gpus = 10_000 // trials_per_gpu / 10_000 if resources.device == "cuda" else 0.0
    rank = {"CPU": float(resources.threads), "GPU": gpus}
    bundles = [rank] if resources.ranks == 1 else [{}, *[rank] * resources.ranks]
    return tune.PlacementGroupFactory(bundles, strategy="STRICT_PACK" if on_one_node else "PACK")


class Trial(tune.Trainable):
    def setup(self, config: dict[str, Any], job: Job) -> None:  # type: ignore[override]
        self._job = job
        self._only_rank: Worker | None = None
        self._rank_actors: list[Any] = []

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True  # workers notice the new name; starting afresh would cost many seconds

    def step(self) -> dict[str, Any]:
        name = self.config[TRIAL]
        if self._job.resources.ranks == 1:
            self._only_rank = self._only_rank or self._start_only_rank()
            return self._only_rank.advance(name)
        try:
            if not self._rank_actors:
                self._start_ranks()
            result: dict[str, Any] = self._on_all("advance", name)[0]
        except Exception:
            self.cleanup()  # the other ranks would wait in a collective
            raise
        return result

    def cleanup(self) -> None:
        while self._rank_actors:
            ray.kill(self._rank_actors.pop())

    def _start_only_rank(self) -> "Worker":
        from mugdist.parallel.world import RankPlacement  # these import torch
        from mugdist.sweep.worker import Worker

        return Worker(self._job, RankPlacement(0, 1, self._job.resources.torch_device))

    def _start_ranks(self) -> None:
        device, ranks, threads, _ = self._job.resources
        actor: Any = ray.remote(num_cpus=threads, num_gpus=int(device == "cuda"))(Rank)
        self._rank_actors = [actor.remote(self._job, rank) for rank in range(ranks)]
        spans_nodes = len(set(self._on_all("address"))) > 1
        self._on_all("join", self._rank_actors[0].host.remote(spans_nodes))

    def _on_all(self, method: str, *arguments: object) -> list[Any]:
        """Call a method on every rank, and return the results. Raise as soon as one rank fails."""
        calls = [getattr(actor, method).remote(*arguments) for actor in self._rank_actors]
        waiting = calls
        while waiting:
            ended, waiting = ray.wait(waiting)
            ray.get(ended)
        return list(ray.get(calls))
