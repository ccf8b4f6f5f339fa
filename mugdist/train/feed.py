"""One rank's share of each batch of one graph, with its negatives."""

import numpy as np
import torch
from torch import Tensor

from mugdist.config.settings import Graph, Settings
from mugdist.data.dataset import Dataset
from mugdist.data.stream import ExampleStream
from mugdist.kernels.interface import Batch
from mugdist.parallel.world import World
from mugdist.train.negatives import NegativeSampler
from mugdist.train.schedule import Span


class Feed:
    def __init__(self, dataset: Dataset, graph: Graph, settings: Settings, world: World) -> None:
        vocabulary = dataset.vocabulary
        self._world = world
        self._settings = own = settings.of(graph)
        self._shared = own.sampler == "shared"
        self._width = own.pool if self._shared else own.negatives
        earlier_graphs = settings.graphs[: settings.graphs.index(graph)]
        first_relation = len(vocabulary.relations_of(earlier_graphs))
        self._stream = ExampleStream(dataset, graph, settings.seed, first_relation)
        if own.distribution == "uniform":
            weights = vocabulary.words_of(settings.graphs).astype(np.float64)
        else:
            degree = vocabulary.degree[graph]
            weights = np.where(degree > 0, degree**own.degree_power, 0)
        self._sampler = NegativeSampler(weights, settings.seed)

    def take(self, span: Span, step: int) -> tuple[Tensor, Tensor]:
        """Word ids, in the order of `Batch.slots`, and relation ids.

        A rank takes whole chunks, perhaps none, so each example meets the same negatives on any
        number of ranks.
        """
        world, chunk, size = self._world, self._settings.chunk, span.stop - span.start
        chunks = -(-size // chunk)
        first_chunk = chunks * world.rank // world.size
        stop_chunk = chunks * (world.rank + 1) // world.size
        start, stop = first_chunk * chunk, min(stop_chunk * chunk, size)
        n = stop - start
        first_group, groups = (
            (first_chunk, stop_chunk - first_chunk) if self._shared else (start, n)
        )

        examples = self._stream.read(span.epoch, span.start + start, span.start + stop)
        words = np.empty(2 * n + groups * self._width, np.int64)
        words[:n], words[n : 2 * n] = examples[:, 0], examples[:, 2]
        self._sampler.fill(words[2 * n :], step, first_group * self._width)
        relations = torch.from_numpy(examples[:, 1].astype(np.int64))
        return torch.from_numpy(words).to(world.device), relations.to(world.device)

    def batch(self, slots: Tensor, relations: Tensor) -> Batch:
        # A pool stands in for k independent negatives, whatever its size.
        weight = self._settings.negatives / self._width
        return Batch(slots, relations, self._shared, self._settings.chunk, self._width, weight)

    def close(self) -> None:
        self._stream.close()
