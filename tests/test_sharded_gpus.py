"""The sharded step of GPUs, on real ranks: with NCCL in `tests/gpu.sh`, and otherwise with gloo."""

import functools
import itertools
import os
from contextlib import closing
from unittest import mock

import numpy as np
import torch
from support import ON_GPU, Waits, relative_error, small_settings

from mugdist.data.dataset import Dataset
from mugdist.kernels.replay import Replay
from mugdist.kernels.stopwatch import untimed
from mugdist.parallel import launch
from mugdist.parallel.launch import run_ranks
from mugdist.parallel.routes import plan_fixed_routes
from mugdist.train import backends, loaders, negatives, step
from mugdist.train.checkpoint import CheckpointStore
from mugdist.train.schedule import Span
from mugdist.train.trainer import Trainer

RANKS = 2 if ON_GPU else 3
TINY = ["batch_size=12", "chunk=4", "pool=3", "relation_every=2", "every=1", "dropout=0.1"]
# A batch of 5 leaves a rank idle. The later rounds need more rows than the first has room for.
ROUNDS = [[("kg", 5)], [("kg", 12), ("syntax", 12), ("kg", 12)], [("syntax", 12), ("kg", 5)]]


def as_a_node_of_its_own(work, placement, *rest):
    """NCCL refuses two ranks on one GPU, unless it takes them for two nodes."""
    os.environ["NCCL_HOSTID"] = f"rank-{placement.rank}"
    RANK_MAIN(work, placement._replace(device="cuda:0"), *rest)


RANK_MAIN = launch._rank_main


def on_ranks(work):
    reports, lacks_gpus = [], ON_GPU and torch.cuda.device_count() < RANKS
    with mock.patch.object(launch, "_rank_main", as_a_node_of_its_own if lacks_gpus else RANK_MAIN):
        run_ranks(work, RANKS, "cuda" if ON_GPU else "cpu", reports.append)
    [by_rank] = reports
    assert len(by_rank) == RANKS
    return by_rank


def routes_deliver(world, seed):
    """A row holds its id. Each step lends just the rows that other ranks use, once to each."""
    words, uses = 3 + 7**seed, 9 * seed * (world.rank != seed)
    generator = torch.Generator().manual_seed(seed * 10 + world.rank)
    ids = torch.randint(words, (4, uses), generator=generator).to(world.device)
    table = torch.arange(world.rank, words, world.size, device=world.device)
    capacity = int(plan_fixed_routes(world, len(table), ids, 1).needed)
    sizes = [capacity * (rank != world.rank) for rank in range(world.size)]
    routes = plan_fixed_routes(world, len(table), ids, capacity).steps
    for own, route in zip(ids, routes, strict=True):
        slots, lent = route.tensor_split([uses])
        borrowed = world.exchange_into(torch.empty_like(lent), table[lent], sizes)
        assert torch.equal(torch.cat([table, borrowed])[slots], own)
        used = world.each(own.unique().tolist)
        others = [word for rank, each in enumerate(used) if rank != world.rank for word in each]
        expected = [word for word in others if word % world.size == world.rank]
        assert sorted(table[lent[lent >= 0]].tolist()) == sorted(expected)


def rounds_of_work():
    steps, done = itertools.count(), {"kg": 0, "syntax": 0}
    for batches in ROUNDS * (1 + 2 * ON_GPU):
        work = []
        for graph, size in batches:
            work.append((next(steps), Span(graph, 0, done[graph], done[graph] + size)))
            done[graph] += size
        yield work


def take_rounds(trainer):
    losses = []
    for work, following in itertools.pairwise([*rounds_of_work(), []]):
        losses.append(float(trainer._learner.train(work, trainer.end_phase)))
        trainer._learner.look_ahead(following)
    table = trainer.table
    rows = table.lookup(np.arange(table.sharding.n_rows))
    outcome = torch.tensor(losses), rows, table.accumulators, trainer.relations.values
    return [each.clone() for each in outcome]


def start(dataset, folder, world, backend, *others):
    settings = small_settings(*TINY, f"backend={backend}", "order=permuted", *others)
    return closing(Trainer(world, Dataset(dataset), settings, 1, CheckpointStore(folder)))


def waits_within_a_round(learner):
    work = [(100 + n, Span("kg", 0, 12 * n, 12 * n + 12)) for n in range(4)]
    learner._loader.start(work[:3], untimed)  # the check of the capacity waits
    for early in work[:2]:  # and so may a capture
        learner._step(*early, untimed)
    with Waits() as waits:
        learner._step(*work[2], untimed)
        learner.look_ahead(work[3:])
    return waits.seen


@mock.patch.object(negatives, "_WORDS_PER_NEGATIVE", 4)
@mock.patch.object(loaders, "_SPARE_CAPACITY", 1)
@mock.patch.object(step, "spare_rows", mock.Mock(return_value=2))  # the table has to move
def compare_backends(dataset, folder, world, report, _wants_stop):
    for seed in (1, 2, 3):
        routes_deliver(world, seed)
    with start(dataset, folder, world, "torch") as trainer:
        expected = take_rounds(trainer)
    with start(dataset, folder, world, "triton") as trainer:
        assert (trainer.fallback, trainer.backend.can_replay) == (None, True)
        error = max(map(relative_error, take_rounds(trainer), expected))
        waits, loader = waits_within_a_round(trainer._learner), trainer._learner._loader
        assert loader._captured
        loader._needs.append(("syntax", torch.tensor(100)))
        assert loader._widen_routes()
        assert not loader._captured  # also that of the other graph

    # One graph's rows are routed and replayed, and the other's are not.
    mixed, outcomes = ["kg.sampler=all", "kg.loss=softmax"], []
    for backend in ("torch", "triton"):
        with start(dataset, folder, world, backend, *mixed) as trainer:
            outcomes.append(take_rounds(trainer))
    error = max(error, *map(relative_error, *outcomes))

    right = Replay.capture

    def capture(replay):
        if (
            world.rank == 1
            and "exchange" in replay._work.__qualname__
            and replay._result is not None
        ):
            raise RuntimeError("operation not permitted when stream is capturing")
        right(replay)

    with (
        mock.patch.object(Replay, "capture", capture),
        mock.patch.object(backends._log, "warning") as warning,
        start(dataset, folder, world, "triton") as trainer,
    ):
        assert (trainer.backend.name, trainer.backend.can_replay) == ("triton", False)
        assert trainer.fallback is None
        assert "launched one by one" in warning.call_args.args[0]
        assert next(trainer.train(2)).loss > 0
    report(world.each(lambda: (error, waits)))


def test_it_trains_as_pytorch_does_never_waits_and_can_do_without_replays(dataset, tmp_path):
    for error, waits in on_ranks(functools.partial(compare_backends, dataset.folder, tmp_path)):
        assert error < 1e-4
        assert waits == []
