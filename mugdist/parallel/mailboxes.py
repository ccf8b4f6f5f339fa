"""All-to-all through shared memory, for CPU ranks on one machine.

Gloo would send the rows through TCP, which takes longer than the arithmetic on them. Here each rank
has an inbox in shared memory. It tells each peer, through a pipe, where in that inbox to write, and
the peer answers when it has written. A pipe also ends the wait at once if its writer dies. The
inboxes and pipes have no file names, so nothing is left behind.
"""

import itertools
import math
import mmap
import os
import select
import socket
import struct
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mugdist.cluster.team import Team
from mugdist.errors import MugdistError
from mugdist.kernels.rows import gather_rows
from mugdist.numerics.jit import Ints

SWITCH = "MUGDIST_SHARED_MEMORY"  # set it to 0 to leave all exchanges to gloo

_NOTE = struct.Struct("q")  # a message: the index of a row in the sender's inbox
_SECONDS_OF_SPINNING = 0.002  # waking from sleep takes longer than a peer usually lags


class _Handle(NamedTuple):
    """A file descriptor of one process, in a form that another process can open."""

    path: str
    # This is checked on opening, since in another container the same path is another file.
    identity: tuple[str, int, int]

    @classmethod
    def of(cls, descriptor: int) -> "_Handle":
        path = f"/proc/{os.getpid()}/fd/{descriptor}"
        return cls(path, _identity(path))

    def open(self, mode: int) -> int:
        if _identity(self.path) != self.identity:
            raise FileNotFoundError(self.path)
        return os.open(self.path, mode | os.O_NONBLOCK)


class _Inbox:
    """A file in shared memory, which only its owner may grow."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._bytes = np.empty(0, np.uint8)

    def reserve(self, size: int) -> None:
        if size > len(self._bytes):
            os.ftruncate(self.descriptor, 2 * size)  # unwritten pages cost nothing
            self._map()

    def rows(self, start: int, count: int, like: np.ndarray) -> np.ndarray:
        first, stop = (_row_bytes(like) * row for row in (start, start + count))
        if stop > len(self._bytes):
            self._map()
        return self._bytes[first:stop].view(like.dtype).reshape(count, *like.shape[1:])

    def _map(self) -> None:
        self._bytes = np.frombuffer(mmap.mmap(self.descriptor, 0), np.uint8)


class _Peer(NamedTuple):
    inbox: _Inbox
    to_it: int
    from_it: int


class Mailboxes:
    def __init__(self, rank: int, inbox: _Inbox, peers: dict[int, _Peer], patience: float) -> None:
        self._rank = rank
        self._inbox = inbox
        self._peers = peers
        self._inboxes = [peers[r].inbox if r in peers else inbox for r in range(len(peers) + 1)]
        self._patience = patience

    def lend_rows(
        self, array: np.ndarray, send: list[int], receive: list[int], positions: Ints | None = None
    ) -> np.ndarray:
        """Do `World.lend_rows`, and return a view of this rank's inbox.

        Every rank must call this together.
        """
        starts, places = ([0, *itertools.accumulate(sizes)] for sizes in (send, receive))
        self._inbox.reserve(places[-1] * _row_bytes(array))
        for rank, place in enumerate(self._trade(places)):
            out, part = (
                self._inboxes[rank].rows(place, send[rank], array),
                slice(*starts[rank : rank + 2]),
            )
            if positions is None:
                out[:] = array[part]
            else:
                gather_rows(out, array, positions[part])
        self._trade(places)
        return self._inbox.rows(0, places[-1], array)

    def return_rows(self, array: np.ndarray, send: list[int], receive: list[int]) -> np.ndarray:
        """Do `World.return_rows`. With one sender, the result is a view of its inbox.

        Every rank must call this together. `array` is copied into this rank's inbox for the peers
        to read, unless it is there already.
        """
        own = self._inbox.rows(0, len(array), array)
        if own.ctypes.data != array.ctypes.data:
            own[:] = array
        places = self._trade([0, *itertools.accumulate(send)])
        senders = zip(self._inboxes, places, receive, strict=True)
        parts = [inbox.rows(place, count, array) for inbox, place, count in senders if count]
        return parts[0] if len(parts) == 1 else np.concatenate([own[:0], *parts])

    def sum(self, array: np.ndarray) -> None:
        """Replace `array` by its sum over all ranks.

        Every rank must call this together. Each rank adds up one part of the array, and sends the
        result to all.
        """
        ranks, flat = len(self._peers) + 1, array.flatten()
        sizes = [len(part) for part in np.array_split(flat, ranks)]
        own = [sizes[self._rank]] * ranks
        total = (
            self.lend_rows(flat, sizes, own).reshape(ranks, own[0]).sum(axis=0, dtype=flat.dtype)
        )
        array[...] = self.lend_rows(np.tile(total, ranks), own, sizes).reshape(array.shape)

    def _trade(self, notes: list[int]) -> list[int]:
        """Send `notes[r]` to each rank r, and return the number that each rank sent back."""
        for rank, peer in self._peers.items():
            try:
                os.write(peer.to_it, _NOTE.pack(notes[rank]))
            except BrokenPipeError:
                raise _gone(rank) from None
        ranks = range(len(self._inboxes))
        return [notes[rank] if rank == self._rank else self._await_note(rank) for rank in ranks]

    def _await_note(self, rank: int) -> int:
        pipe, began = self._peers[rank].from_it, time.perf_counter()
        arrival = select.poll()
        arrival.register(pipe, select.POLLIN)
        while not arrival.poll(0) and time.perf_counter() - began < _SECONDS_OF_SPINNING:
            os.sched_yield()  # ranks may outnumber cores
        if not arrival.poll(1000 * self._patience):
            raise RuntimeError(f"Timed out waiting for rank {rank}")
        if not (note := os.read(pipe, _NOTE.size)):
            raise _gone(rank)
        return int(_NOTE.unpack(note)[0])


def open_mailboxes(team: Team, patience: float) -> Mailboxes | None:
    """Return the mailboxes, or None unless every rank can reach every other's memory.

    Every rank must call this together. `patience` is how many seconds a rank waits for a peer.
    """
    places = team.each(lambda: (socket.gethostname(), os.environ.get(SWITCH) != "0"))
    if set(places) != {(socket.gethostname(), True)} or not hasattr(os, "memfd_create"):
        return None
    others = [rank for rank in range(team.size) if rank != team.rank]
    kept: list[int] = []  # open descriptors; the first is this rank's inbox
    pipes: dict[int, tuple[int, int]] = {}
    peers: dict[int, _Peer] = {}

    def offer() -> tuple[_Handle, dict[int, _Handle]]:
        kept.append(os.memfd_create("mugdist-inbox"))
        for rank in others:
            pipes[rank] = os.pipe()
            kept.append(pipes[rank][1])
        return _Handle.of(kept[0]), {rank: _Handle.of(pipe[0]) for rank, pipe in pipes.items()}

    def take(handle: _Handle, mode: int) -> int:
        kept.append(handle.open(mode))
        return kept[-1]

    def connect() -> None:
        for rank in others:
            its_inbox, its_pipes = offers[rank]
            from_it = take(its_pipes[team.rank], os.O_RDONLY)
            peers[rank] = _Peer(_Inbox(take(its_inbox, os.O_RDWR)), pipes[rank][1], from_it)

    try:
        offers = team.each(offer)
        team.each(connect)
    except MugdistError:  # `each` turns an OSError on any rank into this
        for descriptor in kept:
            os.close(descriptor)
        return None
    finally:
        for read_end, _ in pipes.values():
            os.close(read_end)
    return Mailboxes(team.rank, _Inbox(kept[0]), peers, patience)


def _row_bytes(array: np.ndarray) -> int:
    return array.itemsize * math.prod(array.shape[1:])


def _identity(path: str) -> tuple[str, int, int]:
    status = Path(path).stat()
    return Path("/proc/sys/kernel/random/boot_id").read_text(), status.st_dev, status.st_ino


def _gone(rank: int) -> RuntimeError:
    return RuntimeError(f"Connection closed by peer: rank {rank} has ended")
