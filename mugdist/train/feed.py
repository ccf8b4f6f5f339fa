"""From a graph's shards to one rank's share of each batch, with its negatives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mugdist.config.settings import Graph, Settings
from mugdist.data.dataset import Dataset, Triples
from mugdist.data.stream import ExampleStream, ShardPass, ShardPrefetcher
from mugdist.data.subsample import Subsample
from mugdist.kernels.interface import Batch
from mugdist.kernels.stopwatch import PhaseTimer, untimed
from mugdist.model.layout import RowLayout
from mugdist.parallel.world import World
from mugdist.train.batches import BatchMaker, Share, StepInput, pack_numbers, sendable, upload
from mugdist.train.negatives import NegativeSampler, count_classes, negative_weights
from mugdist.train.schedule import Span, Work

# A GPU can use up a shard's examples faster than one thread shuffles the next.
_SHARDS_AHEAD_OF_A_GPU = 3
# Shards may take this much of a GPU's memory that is free when the first is read, and so after the
# table has been made. The rest is for the steps, for scoring and for other trials.
_SHARE_OF_FREE_MEMORY = 0.125


class Feed:
    """One graph's examples, negatives and learning rates, for any step."""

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
            self._stream = DeviceStream(*how, world)
        else:
            self._stream = ExampleStream(*how, settings.order)
        weights = negative_weights(vocabulary, settings, graph)
        classes = count_classes(weights, self.settings)
        self.sampler = NegativeSampler(weights, settings.seed, classes, self.settings.pool)
        self._batches = BatchMaker(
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

    def take(self, span: Span, step: int, end_phase: PhaseTimer = untimed) -> Batch:
        """Return this rank's share of a step's batch. Its slots are word ids."""
        share, examples = self._read(span)
        end_phase("read")
        if self._draws_on_device:
            key, device = self.sampler.step_key(step), self._world.device
            sent = StepInput.pack(examples, key, self.rates(span), device).to(device)
            batch = self._batches.on_device(sent, share)
        else:
            batch = self._batches.on_host(np.asarray(examples), step, share)
        end_phase("sample")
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

    def on_device(self, sent: StepInput, span: Span) -> Batch:
        """Return what `take` does, from one of `step_inputs` that has reached the device."""
        return self._batches.on_device(sent, self._share(span))

    def rates(self, span: Span) -> tuple[float, float]:
        """Return lr and bias_lr at this point of the graph's schedule."""
        own, per_epoch = self.settings, self._stream.examples
        share = own.lr_factor((span.epoch * per_epoch + span.start) / (own.epochs * per_epoch))
        return share * own.lr, share * self._bias_lr

    def close(self) -> None:
        self._stream.close()

    def _share(self, span: Span) -> Share:
        return Share.of(self.settings, span.stop - span.start, self._world.rank, self._world.size)

    def _read(self, span: Span) -> tuple[Share, Triples | Tensor]:
        share = self._share(span)
        start, stop = span.start + share.start, span.start + share.stop
        return share, self._stream.read(span.epoch, start, stop)

    def _read_by_shard(self, spans: Sequence[Span]) -> Iterator[Tensor]:
        """Yield each whole batch's examples, ready to be sent.

        Batches within one shard are read together. A read across shards has to copy, so a batch
        that crosses into the next shard is read alone.
        """
        while spans:
            _, epoch, start, _ = spans[0]
            end = self._stream.prefetcher.end_of_shard(epoch, start)
            count = max(1, sum(span.epoch == epoch and span.stop <= end for span in spans))
            examples = self._stream.read(epoch, start, spans[count - 1].stop)
            sizes = [span.stop - span.start for span in spans[:count]]
            yield from sendable(examples, self._world.device).split_with_sizes(sizes)
            spans = spans[count:]


@dataclass
class _LoadedShard:
    shard_pass: ShardPass
    on_host: Triples | None  # None if the shard is on the GPU already
    kept: Tensor | None = None  # int32[any, columns]: the triples after subsampling
    examples: Tensor | None = None  # all of them in order, if this rank is alone


class DeviceStream:
    """The examples of `ExampleStream` under `order=permuted`, made on the GPU.

    A shard is uploaded when it is first needed, and stays on the GPU while there is room. The host
    then only launches kernels: a few for each shard, or on several ranks one for each step.
    """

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
        self.prefetcher = ShardPrefetcher(
            dataset, graph, seed, self._subsample, self._load, ahead, self._resident
        )

    def read(self, epoch: int, start: int, stop: int) -> Tensor:
        """Return what `ExampleStream.read` does, on the GPU. The host does not wait for it."""
        parts = [self._take(*part) for part in self.prefetcher.parts(epoch, start, stop)]
        return parts[0] if len(parts) == 1 else torch.cat([self._none, *parts])

    def close(self) -> None:
        self.prefetcher.close()
        self._resident.clear()

    def _load(self, shard_pass: ShardPass) -> _LoadedShard:
        # This runs on another thread, which must not touch the GPU while a step is captured.
        if shard_pass.shard.file in self._resident:
            return _LoadedShard(shard_pass, None)
        return _LoadedShard(shard_pass, self._dataset.read(shard_pass.shard, weighted=True))

    def _take(self, loaded: _LoadedShard, places: range) -> Tensor:
        from mugdist.kernels.gpu import examples as kernels  # CPU builds of torch lack Triton

        if loaded.kept is None:
            loaded.kept = self._kept(loaded)
        how = loaded.shard_pass.order_key, self._first_relation
        if self._world.size > 1:
            return kernels.permuted_examples(loaded.kept, places, *how)
        if loaded.examples is None:
            everywhere = range(2 * len(loaded.kept))
            loaded.examples = kernels.permuted_examples(loaded.kept, everywhere, *how)
        return loaded.examples[places.start : places.stop]

    def _kept(self, loaded: _LoadedShard) -> Tensor:
        from mugdist.kernels.gpu import examples as kernels  # CPU builds of torch lack Triton

        shard = loaded.shard_pass.shard
        if (triples := self._resident.get(shard.file)) is None:
            assert loaded.on_host is not None
            triples = upload(loaded.on_host, self._world.device)
            if self._resident_bytes + triples.nbytes <= self._room:
                self._resident[shard.file] = triples
                self._resident_bytes += triples.nbytes
        if (size := self._subsample.size(shard)) == len(triples):
            return triples
        return kernels.subsample(triples, self._chances, size, loaded.shard_pass.subsample_key)

    @cached_property
    def _chances(self) -> Tensor:
        return upload(self._subsample.chances, self._world.device)

    @cached_property
    def _room(self) -> float:
        if self._world.device.type != "cuda":  # under Triton's interpreter
            return float("inf")
        return _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(self._world.device)[0]
