"""One of a trial's several ranks, as a Ray actor.

Torch is imported late, so that the actor that starts the ranks never imports it.
"""

import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray

from mugdist.sweep.job import Job

if TYPE_CHECKING:
    from torch.distributed import Store

    from mugdist.parallel.rendezvous import Endpoint


class Rank:
    def __init__(self, job: Job, rank: int) -> None:
        import mugdist.sweep.worker  # noqa: F401 (now, while the other ranks do too)

        self._job = job
        self._rank = rank
        self._store: Store | None = None

    def address(self) -> str:
        return str(ray.util.get_node_ip_address())

    def host(self, spans_nodes: bool) -> "Path | Endpoint":
        """Open and return the place where the ranks meet. Call this on rank 0 only."""
        from mugdist.parallel import rendezvous

        if not spans_nodes:
            return self._job.local_scratch / f"rendezvous-{secrets.token_hex(4)}"
        self._store, endpoint = rendezvous.serve(self.address())
        return endpoint

    def join(self, place: "Path | Endpoint") -> None:
        from mugdist.parallel import rendezvous
        from mugdist.parallel.world import RankPlacement
        from mugdist.sweep.worker import Worker

        resources = self._job.resources
        placement = RankPlacement(self._rank, resources.ranks, resources.torch_device)
        if isinstance(place, rendezvous.Endpoint):
            store = self._store or rendezvous.connect(place)
            placement = placement._replace(rendezvous=store, address=self.address())
        else:
            placement = placement._replace(rendezvous=place)
        self._worker = Worker(self._job, placement)

    def advance(self, name: str) -> dict[str, Any]:
        return self._worker.advance(name)
