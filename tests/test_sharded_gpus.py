"""The sharded step of GPUs, on real ranks: with NCCL in `tests/gpu.sh`, and otherwise with gloo."""

import functools
import itertools
from contextlib import closing
from unittest import mock

import numpy as np
import pytest
import torch
from support import ON_GPU, Waits, relative_error, small_settings

from mugdist.data.dataset import Dataset
from mugdist.parallel.fixed_routes import FixedRoute, Wanted, capacities_needed, plan_fixed_routes
from mugdist.parallel.launch import run_ranks
from mugdist.train import gpu_steps
from mugdist.train.checkpoint import CheckpointStore
from mugdist.train.schedule import Span
from mugdist.train.trainer import Trainer

RANKS = min(3, torch.cuda.device_count()) if ON_GPU else 3
TINY = ["batch_size=12", "chunk=4", "pool=3", "relation_every=2", "every=1", "dropout=0.1"]
# A batch of 5 leaves a rank idle. The later rounds need more rows than the first has room for.
ROUNDS = [[("kg", 5)], [("kg", 12), ("syntax", 12), ("kg", 12)], [("syntax", 12), ("kg", 5)]]

pytestmark = pytest.mark.skipif(RANKS < 2, reason="needs 2 GPUs")


def routes_deliver(world, seed):
    """A row holds its id, and each rank returns a gradient of 1 for each row that it uses."""
    words, uses = 3 + 7**seed, 9 * seed * (world.rank != seed)
    generator = torch.Generator().manual_seed(seed * 10 + world.rank)
    ids = torch.randint(words, (4, uses), generator=generator).to(world.device)
    table = torch.arange(world.rank, words, world.size, device=world.device)
    wanted = Wanted.of(ids, world.size)
    [capacity] = capacities_needed(world, [wanted])
    for own, packed in zip(ids, plan_fixed_routes(world, wanted, capacity), strict=True):
        route = FixedRoute.unpack(packed, world.size * capacity)
        borrowed = world.exchange_evenly(table[route.lent])
        assert torch.equal(borrowed[route.slots], own)
        returned = world.exchange_evenly(torch.zeros_like(borrowed).index_fill_(0, route.slots, 1))
        summed = torch.zeros_like(returned).index_add_(0, route.targets, returned)
        users = torch.cat(world.each(own.unique().cpu)).bincount(minlength=words)
        users, is_row = users[world.rank :: world.size], route.updated >= 0
        assert sorted(route.updated[is_row].tolist()) == users.nonzero().flatten().tolist()
        assert torch.equal(summed[is_row].cpu(), users[route.updated[is_row].cpu()])


def take_rounds(trainer):
    steps, done, losses = itertools.count(), {"kg": 0, "syntax": 0}, []
    for batches in ROUNDS * (1 + 2 * ON_GPU):
        work = []
        for graph, size in batches:
            work.append((next(steps), Span(graph, 0, done[graph], done[graph] + size)))
            done[graph] += size
        losses.append(float(trainer._learner.take(work, trainer.lap)))
    table = trainer.table
    rows = table.lookup(np.arange(table.sharding.n_rows))
    return torch.tensor(losses), rows, table.accumulators, trainer.relations.values


def compare_backends(dataset, folder, world, report, _wants_stop):
    for seed in (1, 2, 3):
        routes_deliver(world, seed)
    outcomes = []
    for backend in ("torch", "triton"):
        settings = small_settings(*TINY, f"backend={backend}", "order=permuted")
        trainer = Trainer(world, Dataset(dataset), settings, 1, CheckpointStore(folder))
        with closing(trainer), mock.patch.object(gpu_steps, "_SPARE_CAPACITY", 1):
            outcomes.append(take_rounds(trainer))
            if backend == "triton":
                steps = trainer._learner._steps
                assert isinstance(steps, gpu_steps.ShardedGpuSteps)
                losses = steps.take([(n, Span("kg", 0, 12 * n, 12 * n + 12)) for n in range(3)])
                outcomes[-1] = [each.clone() for each in outcomes[-1]]
                next(losses), next(losses)  # the plan waits, and so may a capture
                with Waits() as waits:
                    next(losses)
    report(world.each(lambda: (max(map(relative_error, *outcomes)), waits.seen)))


def test_it_trains_as_pytorch_does_and_never_waits_within_a_step(dataset, tmp_path):
    work, reports = functools.partial(compare_backends, dataset.folder, tmp_path), []
    run_ranks(work, RANKS, "cuda" if ON_GPU else "cpu", reports.append)
    [by_rank] = reports
    assert len(by_rank) == RANKS
    for error, waits in by_rank:
        assert error < 1e-4
        assert waits == []
