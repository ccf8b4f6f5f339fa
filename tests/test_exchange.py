"""The collectives, on real ranks: through shared memory, through gloo and in DeepSpeed's engine."""

import os
import random
import time
from datetime import timedelta
from unittest import mock

import psutil
import pytest
import torch
from support import PATIENCE, WARM

from mugdist.config.settings import Settings
from mugdist.parallel import mailboxes
from mugdist.parallel.launch import run_ranks
from mugdist.parallel.relations import VALUES, ReplicatedRelations
from mugdist.parallel.world import RankPlacement, join_world


def rows_from(sender, receiver, count, width):
    return (
        torch.arange(count * width, dtype=torch.float32).view(count, width)
        + 100 * sender
        + receiver
    )


def exchange_at_random(world):
    chance, me, ranks = random.Random(0), world.rank, range(world.size)
    for turn in range(30):  # sizes grow, so inboxes do
        width = chance.choice([1, 7, 302])
        counts = [[chance.choice([0, 1, 5 * turn]) for _ in ranks] for _ in ranks]
        send, receive = counts[me], [row[me] for row in counts]
        outgoing = torch.cat([rows_from(me, rank, send[rank], width) for rank in ranks])
        expected = torch.cat([rows_from(rank, me, receive[rank], width) for rank in ranks])
        pending = world.start_exchange(outgoing, send, receive)
        lent = world.lend_rows(outgoing.flip(0), send, receive, torch.arange(sum(send)).flip(0))
        assert torch.equal(lent, expected)
        doubled = lent.mul_(2) if turn % 2 else 2 * lent
        assert torch.equal(world.return_rows(doubled, receive, send), 2 * outgoing)
        assert torch.equal(pending(), expected)
        summed = world.sum(torch.arange(turn + 1) * (me + 1))
        assert torch.equal(summed, torch.arange(turn + 1) * sum(rank + 1 for rank in ranks))


def exchange_both_ways(world, report, _wants_stop):
    assert world.shares_memory
    exchange_at_random(world)
    shared, world._mailboxes = world.sent_bytes, None
    exchange_at_random(world)
    assert world.sent_bytes == 2 * shared > 0

    descriptors = psutil.Process().num_fds()
    with pytest.MonkeyPatch.context() as patch:
        if world.rank == 1:
            patch.setenv(mailboxes.SWITCH, "0")
        assert mailboxes.open_mailboxes(world, 1) is None
    if world.rank == 1:  # as if in a container of its own
        mailboxes._identity = lambda path: ("another", 0, 0)
    assert mailboxes.open_mailboxes(world, 1) is None
    assert psutil.Process().num_fds() == descriptors
    report(world.each(lambda: "done"))


def test_shared_memory_and_gloo_agree():
    reports = []
    run_ranks(exchange_both_ways, 3, "cpu", reports.append)
    assert reports == [["done"] * 3]


def outlast_the_timeouts(path, rank):
    """Scaled down, a store waits for 1 second and a collective for 8."""
    store = torch.distributed.FileStore(str(path), 2)
    store.set_timeout(timedelta(seconds=1))
    os.environ[mailboxes.SWITCH] = "0"
    with mock.patch("mugdist.parallel.world._COLLECTIVE_TIMEOUT", timeout := timedelta(seconds=8)):
        import deepspeed  # before the clock starts

        store.set(f"imported {rank}", "")
        store.wait(["imported 0", "imported 1"], timedelta(seconds=PATIENCE))
        world = join_world(RankPlacement(rank, 2, rendezvous=store))
    assert store.timeout == timeout  # NCCL would connect through it only now
    assert deepspeed.utils.groups._clone_world_group() is torch.distributed.group.WORLD
    assert world.patient.leader(lambda: time.sleep(9) or "exported") == "exported"


def test_ranks_wait_for_the_leaders_checksums_and_export(tmp_path):
    ranks = [
        WARM.Process(target=outlast_the_timeouts, args=(tmp_path / "store", r)) for r in (0, 1)
    ]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join(PATIENCE)
        rank.kill()
    assert [rank.exitcode for rank in ranks] == [0, 0]


def reduce_relations(world, report, _wants_stop):
    world._mailboxes, state = None, {VALUES: torch.zeros(4, 1, 2)}
    relations = ReplicatedRelations(world, Settings(), {"kg": 2, "syntax": 2}, state, 0, 8)
    relations.gradient[:2] = 1 + world.rank
    relations.trained.add("kg")
    with mock.patch.object(world, "sum", side_effect=AssertionError):
        relations.update()
    report({name: each.tolist() for name, each in relations.state().items()})


def test_the_engine_sums_the_relations_and_lets_an_untrained_graph_rest():
    run_ranks(reduce_relations, 2, "cpu", (reports := []).append)
    [state] = reports
    assert state["kg.exp_avg"] == [[pytest.approx([0.3, 0.3])]] * 2  # a tenth of 1 + 2
    assert (state["kg.step"], state["syntax.step"]) == (1, 0)
