"""The examples of `ExampleStream` under `order=permuted`, made on the GPU.

A shard is uploaded when it is first needed, and stays on the GPU while there is room. The host then
only launches kernels: a few for each shard, or on several ranks one for each step.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from mugdist.config.settings import Graph
from mugdist.data.dataset import Dataset, Triples
from mugdist.data.subsample import Subsample
from mugdist.data.visits import Visit, Visits
from mugdist.kernels.gpu import examples as kernels
from mugdist.parallel.world import World
from mugdist.train.step_input import upload

# Shards may take this much of the memory that is free when the first is read, and so after the
# table has been made. The rest is for the steps, for scoring and for other trials.
_SHARE_OF_FREE_MEMORY = 0.125


@dataclass
class _Loaded:
    visit: Visit
    on_host: Triples | None  # None if the shard is on the GPU already
    kept: Tensor | None = None  # int32[any, columns]: the triples after subsampling
    examples: Tensor | None = None  # all of them in order, if this rank is alone


class DeviceStream:
    def __init__(
        self,
        dataset: Dataset,
        graph: Graph,
        seed: int,
        first_relation: int,
        ahead: int,
        subsample: float,
        world: World,
    ) -> None:
        self._dataset, self._first_relation, self._world = dataset, first_relation, world
        self._subsample = Subsample(dataset, graph, subsample)
        self.examples = self._subsample.examples  # per epoch
        columns = dataset.manifest.graphs[graph].columns
        self._none = torch.empty(0, columns, dtype=torch.int32, device=world.device)
        self._resident: dict[str, Tensor] = {}  # by the shard's file
        self._resident_bytes = 0
        self.visits = Visits(
            dataset, graph, seed, self._subsample, self._load, ahead, self._resident
        )

    def read(self, epoch: int, start: int, stop: int) -> Tensor:
        """Return what `ExampleStream.read` does, on the GPU. The host does not wait for it."""
        parts = [self._take(*part) for part in self.visits.parts(epoch, start, stop)]
        return parts[0] if len(parts) == 1 else torch.cat([self._none, *parts])

    def close(self) -> None:
        self.visits.close()
        self._resident.clear()

    def _load(self, visit: Visit) -> _Loaded:
        # This runs on another thread, which must not touch the GPU while a step is captured.
        if visit.shard.file in self._resident:
            return _Loaded(visit, None)
        return _Loaded(visit, self._dataset.read(visit.shard, weighted=True))

    def _take(self, loaded: _Loaded, places: range) -> Tensor:
        if loaded.kept is None:
            loaded.kept = self._kept(loaded)
        how = loaded.visit.order_key, self._first_relation
        if self._world.size > 1:
            return kernels.permuted_examples(loaded.kept, places, *how)
        if loaded.examples is None:
            everywhere = range(2 * len(loaded.kept))
            loaded.examples = kernels.permuted_examples(loaded.kept, everywhere, *how)
        return loaded.examples[places.start : places.stop]

    def _kept(self, loaded: _Loaded) -> Tensor:
        shard = loaded.visit.shard
        if (triples := self._resident.get(shard.file)) is None:
            assert loaded.on_host is not None
            triples = upload(loaded.on_host, self._world.device)
            if self._resident_bytes + triples.nbytes <= self._room:
                self._resident[shard.file] = triples
                self._resident_bytes += triples.nbytes
        if (size := self._subsample.size(shard)) == len(triples):
            return triples
        return kernels.subsample(triples, self._chances, size, loaded.visit.subsample_key)

    @cached_property
    def _chances(self) -> Tensor:
        return upload(self._subsample.chances, self._world.device)

    @cached_property
    def _room(self) -> float:
        if self._world.device.type != "cuda":  # under Triton's interpreter
            return float("inf")
        return _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(self._world.device)[0]
