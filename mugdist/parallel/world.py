"""The ranks of one training, and the collectives between them."""

import functools
import os
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mugdist.parallel.deepspeed_setup import start_communication
from mugdist.team import Team

_COLLECTIVE_TIMEOUT = timedelta(minutes=30)  # outlasts the slowest rank's checkpoint


class Seat(NamedTuple):
    """One rank's place in its world."""

    rank: int = 0
    size: int = 1
    device: str = "cpu"
    rendezvous: Path | None = None  # a file that does not exist yet; one rank needs none


class World(Team):
    def __init__(self, seat: Seat, communication: Any) -> None:
        super().__init__(seat.rank, seat.size, self._gather_objects)
        self.device = torch.device(seat.device)
        self._communication = communication

    def sum(self, tensor: Tensor) -> Tensor:
        """Over all ranks, in place."""
        if self.size > 1:
            self._communication.all_reduce(tensor)
        return tensor

    def exchange(self, tensor: Tensor, send: list[int], receive: list[int]) -> Tensor:
        """All-to-all: `send[r]` consecutive rows go to rank r, and `receive[r]` come from it."""
        received = tensor.new_empty((sum(receive), *tensor.shape[1:]))
        self._communication.all_to_all_single(received, tensor, receive, send)
        return received

    def _gather_objects(self, value: object) -> list[Any]:
        values = [None] * self.size
        self._communication.all_gather_object(values, value)
        return values


@functools.cache
def join_world(seat: Seat) -> World:
    """A process takes one seat for life: DeepSpeed caches its process group."""
    device = torch.device(seat.device)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # Ranks meet through a file and talk over loopback. torch's TCP store would listen on every
    # interface and query DNS.
    for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        os.environ.setdefault(variable, "lo")
    distributed = torch.distributed
    store = (
        distributed.FileStore(str(seat.rendezvous), seat.size)
        if seat.rendezvous
        else distributed.HashStore()
    )
    distributed.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        store=store,
        rank=seat.rank,
        world_size=seat.size,
        timeout=_COLLECTIVE_TIMEOUT,
    )
    return World(seat, start_communication(seat.rank, seat.size, device))
