"""The two ways to hold and update the weights: `table=sharded` and `table=zero`."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from mugdist.config.settings import Graph, Settings
from mugdist.data.vocabulary import Vocabulary
from mugdist.kernels.distinct import distinct
from mugdist.kernels.interface import Backend, Relations, differentiate
from mugdist.model.geometry import ARCHITECTURES, is_softmax
from mugdist.model.initial import initial_rows, starting_relations
from mugdist.model.layout import RowLayout
from mugdist.parallel.dense import MOMENTS, Gradient, Part, WholeModel, ZeroModel
from mugdist.parallel.relations import VALUES, ReplicatedRelations
from mugdist.parallel.sizes import spare_rows
from mugdist.parallel.table import ROWS, ShardedTable, blocks
from mugdist.parallel.world import World
from mugdist.stopwatch import Lap
from mugdist.train.all_words import AllWordSteps
from mugdist.train.feed import Feed
from mugdist.train.gpu_steps import GpuSteps, ShardedGpuSteps
from mugdist.train.origin import Start
from mugdist.train.schedule import Span, Work
from mugdist.train.steps import ShardedSteps, Steps

_STEPS = "step"  # the key of dense Adam's step count in a state


class TrainingContext(NamedTuple):
    """Everything that a learner needs in order to train."""

    world: World
    vocabulary: Vocabulary
    settings: Settings
    feeds: Mapping[Graph, Feed]
    backend: Backend
    start: Start | None  # None means that training starts from the initial values

    @property
    def relation_counts(self) -> dict[Graph, int]:
        return {graph: 2 * len(self.vocabulary.relations[graph]) for graph in self.feeds}

    @property
    def layout(self) -> RowLayout:
        return RowLayout.of(self.settings, self.feeds)

    def relation_state(self) -> dict[str, Tensor]:
        if self.start and (state := self.start.relation_state()):
            return state
        return {VALUES: starting_relations(self.settings, self.vocabulary)}


class Snapshot(NamedTuple):
    """The weights in the form that scoring and checkpoints use, valid until the next step."""

    table: ShardedTable
    relations: dict[str, Tensor]  # the values, and perhaps the optimiser's state


class Learner(Protocol):
    """What holds the weights and updates them. Every rank must call each method together."""

    period: int  # after every `period` steps, no update is pending

    def take(self, work: Work, lap: Lap) -> float | Tensor:
        """Take the steps in `work`, and return the sum of this rank's losses."""

    def look_ahead(self, work: Work) -> None:
        """Start on what the next `take` needs, while a GPU is still busy with the last."""

    def snapshot(self, with_optimiser: bool) -> Snapshot: ...

    def close(self) -> None: ...


class RowLearner:
    """The learner for `table=sharded`.

    It applies row-wise Adagrad to the rows that a step uses, and Adam to the relations every
    `relation_every` steps.
    """

    def __init__(self, context: TrainingContext, step: int, total_steps: int) -> None:
        world, settings = context.world, context.settings
        self.period, self._total_steps = settings.relation_every, total_steps
        steps, words, start = _kind_of_steps(context), len(context.vocabulary), context.start
        spare = spare_rows(settings, words, world.size) if steps is ShardedGpuSteps else 0
        self.table = table = ShardedTable(
            world, words, context.layout, alignment=context.backend.row_alignment, spare=spare
        )
        with world.waiting_for_files():
            world.each(lambda: table.fill(start.read) if start else table.initialise(settings.seed))
        self.relations = ReplicatedRelations(
            world, settings, context.relation_counts, context.relation_state(), step, total_steps
        )
        relations = Relations(self.relations.values, self.relations.gradient)
        shared = context.feeds, self.table, relations, context.backend
        self._steps, owned = steps(*shared), self.table.sharding.ids()
        candidates = {
            graph: torch.from_numpy(np.flatnonzero(context.vocabulary.member[graph][owned])).to(
                world.device
            )
            for graph, feed in context.feeds.items()
            if feed.settings.sampler == "all"
        }
        self._all_words = AllWordSteps(
            *shared, ARCHITECTURES.find(settings.architecture), candidates
        )

    def take(self, work: Work, lap: Lap) -> float | Tensor:
        loss: float | Tensor = 0.0
        for (step, span), step_loss in zip(work, self._losses(work, lap), strict=True):
            loss += step_loss
            self.relations.trained.add(span.graph)
            if (step + 1) % self.period == 0 or step + 1 == self._total_steps:
                self.relations.update()
                lap("deepspeed")
        return loss

    def look_ahead(self, work: Work) -> None:
        self._steps.look_ahead([s for s in work if s[1].graph not in self._all_words.candidates])

    def snapshot(self, with_optimiser: bool) -> Snapshot:
        return Snapshot(self.table, self.relations.state())

    def close(self) -> None:
        self._steps.close()
        self.relations.close()

    def _losses(self, work: Work, lap: Lap) -> Iterator[float | Tensor]:
        runs = itertools.groupby(work, lambda step: step[1].graph in self._all_words.candidates)
        for uses_all_words, run in runs:
            yield from (self._all_words if uses_all_words else self._steps).take(list(run), lap)


def _kind_of_steps(context: TrainingContext) -> type[Steps]:
    ranks, is_on_gpu = context.world.size, context.backend.name == "triton"
    if ranks == 1:
        return GpuSteps if is_on_gpu else Steps
    return ShardedGpuSteps if is_on_gpu else ShardedSteps


class DenseLearner:
    """The learner for `table=zero`, which follows the paper.

    It applies Adam to every parameter at every step, and minimises the mean of the loss's terms.
    """

    period = 1

    def __init__(self, context: TrainingContext) -> None:
        self._context = context
        self._loss: float | Tensor = 0.0
        world, state = context.world, context.relation_state()
        weights = self._whole(ROWS), state[VALUES].to(world.device, copy=True)
        stage = context.settings.zero_stage
        self._model = ZeroModel(world, stage, *weights) if world.size > 1 else WholeModel(*weights)

        def stored(part: Part, moment: str) -> Tensor:
            return self._whole(moment) if part == "rows" else state[moment]

        if _STEPS in state:
            self._model.restore_adam(state[_STEPS], stored)

    def take(self, work: Work, lap: Lap) -> float | Tensor:
        self._loss = 0.0
        for step, span in work:
            gradient = functools.partial(self._differentiate, step, span, lap)
            self._model.descend(gradient, lr=self._context.feeds[span.graph].rates(span)[0])
            lap("deepspeed")
        return self._loss

    def look_ahead(self, work: Work) -> None:
        pass

    def snapshot(self, with_optimiser: bool) -> Snapshot:
        """Return the weights sharded by row, like any other table.

        A checkpoint of them can therefore resume on any number of ranks, at any ZeRO stage.
        """
        world, model, moments = self._context.world, self._model, MOMENTS if with_optimiser else ()

        def share(moment: str | None) -> Tensor:
            return model.read("rows", moment)[world.rank :: world.size].contiguous()

        tensors = {ROWS: share(None)} | {moment: share(moment) for moment in moments}
        table = ShardedTable(world, len(self._context.vocabulary), self._context.layout, tensors)
        state = {moment: model.read("relations", moment) for moment in moments}
        state |= {_STEPS: model.steps} if with_optimiser else {}
        return Snapshot(table, {VALUES: model.read("relations")} | state)

    def close(self) -> None:
        self._model.close()

    def _differentiate(
        self, step: int, span: Span, lap: Lap, table: Tensor, relations: Tensor
    ) -> Gradient:
        feed = self._context.feeds[span.graph]
        batch = feed.take(span, step, lap)
        positions, slots = distinct(batch.slots)
        batch, of_relations = batch._replace(slots=slots), torch.zeros_like(relations)
        loss, of_rows = differentiate(
            self._context.backend, batch, table[positions], Relations(relations, of_relations), lap
        )
        self._loss += loss
        per_example = 1 if is_softmax(feed.settings.loss) else 1 + feed.settings.negatives
        terms = (span.stop - span.start) * per_example  # over all ranks
        return Gradient(positions, of_rows.div_(terms), of_relations.div_(terms))

    def _whole(self, name: str) -> Tensor:
        """Return the whole tensor `name`, float32[n_words, width], as training starts with it."""
        context, layout = self._context, self._context.layout
        whole = torch.empty(len(context.vocabulary), layout.width, device=context.world.device)
        for first, stop in blocks(len(whole), layout.dim):
            ids = np.arange(first, stop)
            if context.start:
                whole[first:stop] = context.start.read(name, ids)
            else:
                whole[first:stop] = initial_rows(context.settings.seed, ids, layout)
        return whole
