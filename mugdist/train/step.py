"""A training step, for each of the two ways to hold the weights: `table=sharded` and `table=zero`.

Every rank must call each method of a learner together.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mugdist.config.settings import Graph, Settings
from mugdist.data.vocabulary import Vocabulary
from mugdist.kernels.distinct import distinct
from mugdist.kernels.interface import Adagrad, Backend, Relations, differentiate
from mugdist.kernels.stopwatch import PhaseTimer
from mugdist.model.geometry import ARCHITECTURES, is_softmax
from mugdist.model.initial import initial_rows, starting_relations
from mugdist.model.layout import RowLayout
from mugdist.parallel.dense import MOMENTS, STEPS, Gradient, Part, WholeModel, ZeroModel
from mugdist.parallel.relations import VALUES, ReplicatedRelations
from mugdist.parallel.sizes import spare_rows
from mugdist.parallel.table import ROWS, ShardedTable, blocks
from mugdist.parallel.world import World
from mugdist.train.all_words import FullSoftmax
from mugdist.train.feed import Feed
from mugdist.train.loaders import DeviceLoader, HostLoader, Loss
from mugdist.train.origin import Start
from mugdist.train.schedule import Span, Work


class TrainingContext(NamedTuple):
    """Everything that a learner needs in order to train."""

    world: World
    vocabulary: Vocabulary
    settings: Settings
    feeds: Mapping[Graph, Feed]
    backend: Backend
    draws_on_device: bool
    start: Start | None  # None means that training starts from the initial values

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


class RowLearner:
    """The learner for `table=sharded`.

    It applies row-wise Adagrad to the rows that a step uses, and Adam to the relations every
    `relation_every` steps.
    """

    def __init__(self, context: TrainingContext, first_step: int, total_steps: int) -> None:
        world, vocabulary, settings, feeds, backend, draws_on_device, start = context
        self.period = settings.relation_every  # after so many steps, no update is pending
        self._backend, self._total_steps = backend, total_steps

        words, has_spare_rows = len(vocabulary), draws_on_device and world.size > 1
        spare = spare_rows(settings, words, world.size) if has_spare_rows else 0
        self.table = table = ShardedTable(
            world, words, context.layout, alignment=backend.row_alignment, spare=spare
        )
        world.patient.each(
            lambda: table.fill(start.read) if start else table.initialise(settings.seed)
        )
        counts = {graph: 2 * len(vocabulary.relations[graph]) for graph in feeds}
        self.relations = ReplicatedRelations(
            world, settings, counts, context.relation_state(), first_step, total_steps
        )
        self._relation_tensors = Relations(self.relations.values, self.relations.gradient)

        self._loader = (
            DeviceLoader(feeds, table, backend.can_replay)
            if draws_on_device
            else HostLoader(feeds, table)
        )
        self._full_softmaxes = {
            graph: self._full_softmax(context, graph)
            for graph, feed in feeds.items()
            if feed.settings.sampler == "all"
        }

    def train(self, work: Work, end_phase: PhaseTimer) -> Loss:
        """Take a round of steps, and return the sum of this rank's losses."""
        self._loader.start(work, end_phase)
        loss: Loss = 0.0
        for number, span in work:
            loss += self._step(number, span, end_phase)
        return loss

    def _step(self, number: int, span: Span, end_phase: PhaseTimer) -> Loss:
        table, relations = self.table, self.relations

        def train_rows() -> Loss:
            # The batch: this rank's share of the examples, with their negatives.
            batch, route, rates = self._loader.next_batch(span)
            adagrad, loans = Adagrad(table.accumulators, rates), None
            if batch.settings.sampler == "all":
                loss = self._full_softmaxes[span.graph].step(batch, adagrad)
                end_phase("kernel")
                return loss

            # The exchange: borrow the batch's rows that other ranks own, and lend them ours.
            if route:
                batch, loans = batch._replace(slots=route.slots), table.borrow(route)
                end_phase("exchange")

            # The kernel and the update: compute the gradients, return those of the borrowed rows
            # through `loans`, and apply Adagrad. The relations' gradient is only added up.
            return self._backend.step(
                batch, table.values, self._relation_tensors, adagrad, loans, end_phase
            )

        loss = self._loader.run(train_rows, span, end_phase)  # a GPU replays it as one CUDA graph

        # The relations: DeepSpeed sums their gradient over any other ranks, and Adam applies it.
        relations.trained.add(span.graph)
        if (number + 1) % self.period == 0 or number + 1 == self._total_steps:
            relations.update()
            end_phase("deepspeed")
        return loss

    def look_ahead(self, work: Work) -> None:
        """Start on what the next round needs, while a GPU is still busy with the last."""
        self._loader.look_ahead(work)

    def snapshot(self, with_optimiser: bool) -> Snapshot:
        return Snapshot(self.table, self.relations.state())

    def close(self) -> None:
        self._loader.close()
        self.relations.close()

    def _full_softmax(self, context: TrainingContext, graph: Graph) -> FullSoftmax:
        is_member = context.vocabulary.member[graph][self.table.sharding.ids()]
        candidates = torch.from_numpy(np.flatnonzero(is_member)).to(context.world.device)
        architecture = ARCHITECTURES.find(context.settings.architecture)
        return FullSoftmax(
            self.table, self._relation_tensors, self._backend, architecture, candidates
        )


class DenseLearner:
    """The learner for `table=zero`, which follows the paper.

    It applies Adam to every parameter at every step, and minimises the mean of the loss's terms.
    """

    period = 1

    def __init__(self, context: TrainingContext) -> None:
        self._context = context
        self._loss: Loss = 0.0
        world, state = context.world, context.relation_state()
        weights = self._whole(ROWS), state[VALUES].to(world.device, copy=True)
        stage = context.settings.zero_stage
        self._model = ZeroModel(world, stage, *weights) if world.size > 1 else WholeModel(*weights)

        def stored(part: Part, moment: str) -> Tensor:
            return self._whole(moment) if part == "rows" else state[moment]

        if STEPS in state:
            self._model.restore_adam(state[STEPS], stored)

    def train(self, work: Work, end_phase: PhaseTimer) -> Loss:
        """Take a round of steps, and return the sum of this rank's losses."""
        self._loss = 0.0
        for number, span in work:
            self._step(number, span, end_phase)
        return self._loss

    def _step(self, number: int, span: Span, end_phase: PhaseTimer) -> None:
        feed, backend = self._context.feeds[span.graph], self._context.backend
        per_example = 1 if is_softmax(feed.settings.loss) else 1 + feed.settings.negatives
        terms = (span.stop - span.start) * per_example  # over all ranks

        def gradient(table: Tensor, relations: Tensor) -> Gradient:
            batch = feed.take(span, number, end_phase)
            positions, slots = distinct(batch.slots)
            batch, of_relations = batch._replace(slots=slots), torch.zeros_like(relations)
            loss, of_rows = differentiate(
                backend, batch, table[positions], Relations(relations, of_relations), end_phase
            )
            self._loss += loss
            return Gradient(positions, of_rows.div_(terms), of_relations.div_(terms))

        # ZeRO gathers the weights, calls `gradient`, sums it over the ranks, and applies Adam.
        self._model.descend(gradient, lr=feed.rates(span)[0])
        end_phase("deepspeed")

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
        state |= {STEPS: model.steps} if with_optimiser else {}
        return Snapshot(table, {VALUES: model.read("relations")} | state)

    def close(self) -> None:
        self._model.close()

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
