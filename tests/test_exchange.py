"""The collectives give the same through shared memory as through gloo, on real ranks."""

import random

import psutil
import pytest
import torch

from mugdist.parallel import mailboxes
from mugdist.parallel.launch import run_ranks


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
