"""One rank's share of each batch of one graph, with its negatives."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from mugdist.config.settings import Graph, Settings
from mugdist.data.dataset import Dataset, Triples
from mugdist.data.stream import ExampleStream
from mugdist.data.subsample import keeping_chances
from mugdist.data.vocabulary import Vocabulary
from mugdist.kernels.interface import Batch
from mugdist.model.layout import RowLayout
from mugdist.parallel.world import World
from mugdist.stopwatch import Lap, untimed
from mugdist.train.batches import BatchMaker, Share
from mugdist.train.negatives import NegativeSampler, count_classes
from mugdist.train.schedule import Span, Work
from mugdist.train.step_input import StepInput, pack_numbers, sendable

if TYPE_CHECKING:
    from mugdist.train.device_stream import DeviceStream

# A GPU can use up a shard's examples faster than one thread shuffles the next.
_SHARDS_AHEAD_OF_A_GPU = 3


def negative_weights(vocabulary: Vocabulary, settings: Settings, graph: Graph) -> np.ndarray:
    """Return weights, float64[n_words], proportional to each word's chance to be a negative."""
    own, degree = settings.of(graph), vocabulary.degree[graph]
    if own.distribution == "uniform":
        return vocabulary.words_of(vocabulary.graphs_of(settings.method)).astype(np.float64)
    seen = degree * keeping_chances(vocabulary, graph, own.subsample)
    return np.where(degree > 0, seen**own.degree_power, 0)


class Feed:
    def __init__(
        self,
        dataset: Dataset,
        graph: Graph,
        settings: Settings,
        world: World,
        draws_on_device: bool = False,
    ) -> None:
        """Open the graph's stream of examples. `draws_on_device` needs Triton."""
        vocabulary = dataset.vocabulary
        self._world = world
        self.settings = settings.of(graph)
        self._bias_lr = settings.bias_lr
        graphs = vocabulary.graphs_of(settings.method)
        first_relation = vocabulary.first_relation(graph, graphs)
        ahead = _SHARDS_AHEAD_OF_A_GPU if world.device.type == "cuda" else 1
        how = dataset, graph, settings.seed, first_relation, ahead, self.settings.subsample
        self._stream: ExampleStream | DeviceStream
        if draws_on_device and settings.order == "permuted":
            from mugdist.train import device_stream  # CPU builds of torch lack Triton

            self._stream = device_stream.DeviceStream(*how, world)
        else:
            self._stream = ExampleStream(*how, settings.order)
        weights = negative_weights(vocabulary, settings, graph)
        classes = count_classes(weights, self.settings)
        self.sampler = NegativeSampler(weights, settings.seed, classes, self.settings.pool)
        self.batches = BatchMaker(
            settings=self.settings,
            sampler=self.sampler,
            dim=settings.dim,
            head_bias=RowLayout.of(settings, graphs).head_bias(graph),
            own_relations=slice(
                2 * first_relation, 2 * (first_relation + len(vocabulary.relations[graph]))
            ),
            device=world.device,
        )
        self._draws_on_device = draws_on_device

    def take(self, span: Span, step: int, lap: Lap = untimed) -> Batch:
        """Return this rank's share of a step's batch. Its slots are word ids."""
        share, examples = self._read(span)
        lap("read")
        if self._draws_on_device:
            key, device = self.sampler.step_key(step), self._world.device
            sent = StepInput.pack(examples, key, self.rates(span), device).to(device)
            batch = self.batches.on_device(sent, share)
        else:
            batch = self.batches.on_host(np.asarray(examples), step, share)
        lap("sample")
        return batch

    def step_inputs(self, work: Work) -> Iterator[StepInput]:
        """Return the inputs of this graph's next steps, packed but not yet copied to the device.

        They are made together, since a GPU's step is as short as a few dozen calls of Python.
        """
        steps, spans = zip(*work, strict=True)
        device, rates = self._world.device, list(map(self.rates, spans))
        numbers = pack_numbers(self.sampler.step_keys(steps), rates, device)
        if self._world.size == 1:
            parts = self._read_by_shard(spans)
        else:
            parts = (sendable(self._read(span)[1], device) for span in spans)
        return map(StepInput, numbers.unbind(), list(parts))

    def share(self, span: Span) -> Share:
        """Return which of the step's examples this rank takes."""
        return Share.of(self.settings, span.stop - span.start, self._world.rank, self._world.size)

    def rates(self, span: Span) -> tuple[float, float]:
        """Return lr and bias_lr at this point of the graph's schedule."""
        own, per_epoch = self.settings, self._stream.examples
        share = own.lr_factor((span.epoch * per_epoch + span.start) / (own.epochs * per_epoch))
        return share * own.lr, share * self._bias_lr

    def close(self) -> None:
        self._stream.close()

    def _read(self, span: Span) -> tuple[Share, Triples | Tensor]:
        share = self.share(span)
        start, stop = span.start + share.start, span.start + share.stop
        return share, self._stream.read(span.epoch, start, stop)

    def _read_by_shard(self, spans: Sequence[Span]) -> Iterator[Tensor]:
        """Yield each whole batch's examples, ready to be sent.

        Batches within one shard are read together. A read across shards has to copy, so a batch
        that crosses into the next shard is read alone.
        """
        while spans:
            _, epoch, start, _ = spans[0]
            end = self._stream.visits.end_of_visit(epoch, start)
            count = max(1, sum(span.epoch == epoch and span.stop <= end for span in spans))
            examples = self._stream.read(epoch, start, spans[count - 1].stop)
            sizes = [span.stop - span.start for span in spans[:count]]
            yield from sendable(examples, self._world.device).split_with_sizes(sizes)
            spans = spans[count:]
