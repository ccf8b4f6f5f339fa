"""The ranks of one training: where they meet, and the collectives between them."""

import ctypes
import functools
import math
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributed import Store, TCPStore

from mugdist.cluster.network import GLOO_INTERFACE, interface_of
from mugdist.cluster.team import Team
from mugdist.parallel import nccl
from mugdist.parallel.deepspeed_setup import start_communication
from mugdist.parallel.mailboxes import open_mailboxes

MEETING_TIMEOUT = timedelta(minutes=5)  # a cold import from a network file system can take minutes

_COLLECTIVE_TIMEOUT = timedelta(minutes=30)
_TIMEOUT_FOR_FILES = timedelta(days=7)


class RankPlacement(NamedTuple):
    """One rank's place in its world."""

    rank: int = 0
    size: int = 1
    device: str = "cpu"
    # Where the ranks meet: a store, or on one node a local file that does not exist yet. A single
    # rank needs neither.
    rendezvous: Path | Store | None = None
    address: str | None = None  # this rank's network address, if the world spans nodes


class World(Team):
    """The ranks of a training. One rank alone has no `communication`, and so no exchanges."""

    def __init__(self, placement: RankPlacement, communication: Any) -> None:
        super().__init__(placement.rank, placement.size, self._gather_objects)
        self.device = torch.device(placement.device)
        self.spans_nodes = placement.address is not None
        self.sent_bytes = 0  # counts what exchanges have sent to other ranks
        self._communication = communication
        # These are the same ranks with a timeout of a week, for work that grows with the table.
        self.patient = Team()
        if self.size > 1:  # on any device this is gloo, so no GPU spins while its host waits
            group = torch.distributed.new_group(backend="gloo", timeout=_TIMEOUT_FOR_FILES)
            gather = functools.partial(self._gather_objects, group=group)
            self.patient = Team(self.rank, self.size, gather)
        may_share = self.size > 1 and self.device.type == "cpu" and not self.spans_nodes
        patience = _COLLECTIVE_TIMEOUT.total_seconds()
        self._mailboxes = open_mailboxes(self, patience) if may_share else None

    @property
    def shares_memory(self) -> bool:
        return self._mailboxes is not None

    @property
    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu"

    def sum(self, tensor: Tensor) -> Tensor:
        """Sum `tensor` over all ranks, in place. Every rank must call this together."""
        if self._mailboxes:
            self._mailboxes.sum(tensor.numpy())
        elif self.size > 1:
            self._communication.all_reduce(tensor)
        return tensor

    def exchange(self, tensor: Tensor, send: list[int], receive: list[int]) -> Tensor:
        """Send `send[r]` consecutive rows to each rank r, and return the `receive[r]` from each.

        Every rank must call this together.
        """
        return self.start_exchange(tensor, send, receive)()

    def start_exchange(
        self, tensor: Tensor, send: list[int], receive: list[int]
    ) -> Callable[[], Tensor]:
        """Start an `exchange`, and return a function that waits for it and gives its result."""
        if self._mailboxes:
            received = self.lend_rows(tensor, send, receive).clone()
            return lambda: received
        self._count(tensor, send)
        received = tensor.new_empty((sum(receive), *tensor.shape[1:]))
        transfer = self._communication.all_to_all_single(
            received, tensor, receive, send, async_op=True
        )

        def wait() -> Tensor:
            transfer.wait()
            return received

        return wait

    def exchange_into(self, out: Tensor, tensor: Tensor, sizes: list[int]) -> Tensor:
        """Trade `sizes[r]` rows with each rank r, and return `out`. A CUDA graph can capture it.

        A replay runs no Python, so it is the caller who adds to `sent_bytes`.
        """
        self._communication.all_to_all_single(out, tensor, sizes, sizes)
        return out

    def lend_rows(
        self, tensor: Tensor, send: list[int], receive: list[int], positions: Tensor | None = None
    ) -> Tensor:
        """Do an `exchange` of the rows at `positions`, or of all rows if that is None.

        The result is valid only until the next collective.
        """
        if not self._mailboxes:
            rows = tensor if positions is None else tensor.index_select(0, positions)
            return self.exchange(rows, send, receive)
        if positions is not None and not tensor.is_contiguous():  # its rows are padded
            tensor, positions = tensor.index_select(0, positions), None
        self._count(tensor, send)
        index = None if positions is None else positions.numpy()
        return torch.from_numpy(self._mailboxes.lend_rows(tensor.numpy(), send, receive, index))

    def return_rows(self, tensor: Tensor, send: list[int], receive: list[int]) -> Tensor:
        """Answer the `lend_rows` just before, with a row for each that was borrowed.

        If `tensor` is the result of `lend_rows`, overwritten in place, shared memory needs no copy.
        """
        if not self._mailboxes:
            return self.exchange(tensor, send, receive)
        self._count(tensor, send)
        return torch.from_numpy(self._mailboxes.return_rows(tensor.numpy(), send, receive))

    def describe_placement(self) -> str:
        """Describe the node, device and network interface of one of several ranks."""
        if self.device.type == "cuda":
            link = f"NCCL over {nccl.describe_interface()}"
        else:
            link = f"gloo over {os.environ[GLOO_INTERFACE]}"
            link += " and shared memory" if self._mailboxes else ""
        return f"{socket.gethostname()} ({self.device_name}, {link})"

    def _count(self, tensor: Tensor, send: list[int]) -> None:
        row_bytes = math.prod(tensor.shape[1:]) * tensor.element_size()
        self.sent_bytes += row_bytes * (sum(send) - send[self.rank])

    def _gather_objects(self, value: object, group: Any = None) -> list[Any]:
        values = [None] * self.size
        self._communication.all_gather_object(values, value, group)
        return values


@functools.cache
def join_world(placement: RankPlacement) -> World:
    """Start the process group, and return this rank's world.

    A process can join only one world of several ranks, because DeepSpeed caches its process group.
    """
    device = torch.device(placement.device)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if placement.size == 1:  # it has nobody to talk to, and DeepSpeed takes seconds to import
        return World(placement, None)
    # Keep the interface that the site has set, if any.
    os.environ.setdefault(
        GLOO_INTERFACE, interface_of(placement.address) if placement.address else "lo"
    )
    nccl.choose_interface(placement.address)
    distributed, store = torch.distributed, placement.rendezvous
    if isinstance(store, Path):
        store = distributed.FileStore(str(store), placement.size)
    assert store is not None
    # The store keeps its own timeout, and each of NCCL's groups connects through it at first use.
    store.set_timeout(_COLLECTIVE_TIMEOUT)
    distributed.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        store=store,
        rank=placement.rank,
        world_size=placement.size,
        timeout=_COLLECTIVE_TIMEOUT,
    )
    return World(placement, start_communication(placement.rank, placement.size, device))


class Endpoint(NamedTuple):
    address: str
    port: int


def serve_store(address: str) -> tuple[TCPStore, Endpoint]:
    """Open the store in which ranks on several nodes first meet."""
    # If the store bound its own socket, it would listen on every interface.
    listener = socket.create_server((address, 0), backlog=socket.SOMAXCONN)
    endpoint = Endpoint(*listener.getsockname())
    with _without_reverse_dns():
        store = TCPStore(
            *endpoint,
            is_master=True,
            timeout=MEETING_TIMEOUT,
            wait_for_workers=False,
            master_listen_fd=listener.detach(),
        )
    return store, endpoint


def connect_to_store(endpoint: Endpoint) -> TCPStore:
    with _without_reverse_dns():
        return TCPStore(*endpoint, timeout=MEETING_TIMEOUT)


@contextmanager
def _without_reverse_dns() -> Iterator[None]:
    """Stop DNS look-ups in this process, and hide standard error inside the block.

    The store asks DNS for its peers' names, only to log them, and warns once when that fails. After
    this call, the process finds host names only in /etc/hosts.
    """
    if configure := getattr(ctypes.CDLL(None), "__nss_configure_lookup", None):
        configure(b"hosts", b"files")
    errors = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(errors, 2)
        os.close(errors)
