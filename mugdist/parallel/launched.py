"""Joining the ranks that srun, mpiexec, torchrun or deepspeed has started."""

import contextlib
import hashlib
import json
import logging
import os
import re
import socket
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch.distributed import DistError, PrefixStore, Store

from mugdist.cluster.network import LOOPBACK, internal_address
from mugdist.cluster.processes import Launch
from mugdist.cluster.slurm import expand_hosts, is_in_job
from mugdist.config.settings import Settings
from mugdist.data.mpi import leave_team, require_team
from mugdist.disk.lock import folder_while_used
from mugdist.disk.storage import exists_now
from mugdist.errors import MugdistError, ReportedElsewhereError
from mugdist.parallel import nccl
from mugdist.parallel.devices import choose_device, choose_threads, usable_cores
from mugdist.parallel.world import (
    MEETING_TIMEOUT,
    Endpoint,
    RankPlacement,
    World,
    connect_to_store,
    join_world,
    serve_store,
)

# gloo has no exception class of its own, so its errors are recognised by their text.
_LOST_CONTACT = re.compile(r"Connection (closed|reset) by peer|Broken pipe|Timed out waiting")
_SECONDS_FOR_THE_OTHERS = 1
_log = logging.getLogger(__name__)


class _Member(NamedTuple):
    host: str
    cores: str  # the cores that the launcher has bound the rank to
    gpus: str
    folder: str


class Rendezvous:
    def __init__(self, launch: Launch, store: Store, address: str | None, folder: Path) -> None:
        """Exchange each rank's host, cores, GPUs and folder through `store`.

        `address` is this node's address, if it is known already.
        """
        self.launch = launch
        self._address = address
        self._store = store
        own = _Member(
            socket.gethostname(),
            str(sorted(os.sched_getaffinity(0))),
            # Slurm may show each task its own GPU, and number each of them 0.
            " ".join(os.environ.get(v, "") for v in ("CUDA_VISIBLE_DEVICES", "SLURM_STEP_GPUS")),
            str(folder),
        )
        store.set(f"member/{launch.rank}", json.dumps(own))
        keys = [f"member/{rank}" for rank in range(launch.size)]
        self._members = [_Member(*json.loads(store.get(key))) for key in keys]
        self._own = own
        store.set(f"informed/{launch.rank}", "")
        if launch.rank == 0:  # rank 0 serves the store, so it must stay until all have read it
            store.wait([f"informed/{rank}" for rank in range(launch.size)])

    @property
    def shares_folder(self) -> bool:
        """Tell whether all ranks have the same folder. If not, each is meant to work alone."""
        return len({member.folder for member in self._members}) == 1

    def join(self, settings: Settings) -> tuple[World, int]:
        """Return the world and this rank's thread count. Every rank must call this together."""
        own, (_, rank, size) = self._own, self.launch
        neighbours = {r: m for r, m in enumerate(self._members) if m.host == own.host}
        sharing_gpus = [r for r, member in neighbours.items() if member.gpus == own.gpus]
        on_gpus = choose_device(settings, len(sharing_gpus)) == "cuda"
        hosts = {member.host for member in self._members}
        placement = RankPlacement(
            rank,
            size,
            f"cuda:{sharing_gpus.index(rank)}" if on_gpus else "cpu",
            PrefixStore("world", self._store),
            (self._address or internal_address(hosts)) if len(hosts) > 1 else None,
        )
        self._require_one_kind_of_device(on_gpus)
        # Slurm hides a node's GPUs from each other if it gives each task its own, and NCCL's direct
        # paths then fail. All ranks have to take the same paths.
        are_hidden = len({(m.host, m.gpus) for m in self._members}) > len(hosts)
        if on_gpus and are_hidden and is_in_job() and nccl.avoid_peer_access() and rank == 0:
            _log.warning(
                "each task sees only its own GPU, so rows travel through the host's memory; "
                "--gpus-per-node in place of --gpus-per-task is faster"
            )
        sharing_cores = sum(member.cores == own.cores for member in neighbours.values())
        return join_world(placement), choose_threads(settings, usable_cores() // sharing_cores)

    def _require_one_kind_of_device(self, on_gpus: bool) -> None:
        """Raise if only some ranks have a GPU, since gloo and NCCL would wait for each other."""
        first = self._store.compare_set("on GPUs", "", str(on_gpus)).decode()
        if first != str(on_gpus):
            raise MugdistError("some ranks have a GPU and some have none; give each rank one")


@contextlib.contextmanager
def meeting(launch: Launch, folder: Path) -> Iterator[Rendezvous]:
    """Connect to the other ranks that the launcher started, and yield the rendezvous.

    All nodes must see `folder`. If several ranks hit the same error, only one reports it.
    """
    store = None
    try:
        with folder_while_used(folder, folder):
            store, address = _open_store(launch, folder)
            yield Rendezvous(launch, store, address, folder)
    except (MugdistError, OSError) as error:
        is_reporter = store is None or _is_first_to_report(store, error)
        # Wait for the other ranks. The launcher may kill them all once one has failed, and the
        # store ends with rank 0.
        time.sleep(_SECONDS_FOR_THE_OTHERS * (2 if is_reporter else launch.rank == 0))
        if is_reporter:
            raise
        raise ReportedElsewhereError from None
    except RuntimeError as error:
        if not (isinstance(error, DistError) or _LOST_CONTACT.search(str(error))):
            raise
        raise MugdistError(
            f"rank {launch.rank} lost contact with the others ({str(error).splitlines()[0]}); "
            "the same command resumes the run"
        ) from None


def _is_first_to_report(store: Store, error: Exception) -> bool:
    try:
        return store.add(f"error/{hashlib.sha256(str(error).encode()).hexdigest()}", 1) == 1
    except DistError:
        return True  # rank 0 has ended; it is better to report twice than never


def _open_store(launch: Launch, folder: Path) -> tuple[Store, str | None]:
    """Return the ranks' store, and this node's address if opening the store needed it."""
    if launch.launcher == "mpiexec":
        return _meet_through_mpi(launch)
    if launch.launcher == "srun":
        return _meet_through_file(launch, folder)
    store, _, _ = next(torch.distributed.rendezvous("env://", timeout=MEETING_TIMEOUT))
    # torchrun keeps its store when it restarts the ranks, so each restart gets its own prefix.
    return PrefixStore(f"mugdist/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}", store), None


def _meet_through_mpi(launch: Launch) -> tuple[Store, str]:
    team = require_team(launch.size)
    hosts = set(team.each(socket.gethostname))
    address = team.each(lambda: _address_among(hosts))[team.rank]
    store, endpoint = serve_store(address) if team.rank == 0 else (None, None)
    shared = team.leader(lambda: endpoint)
    leave_team()
    assert shared
    return store or connect_to_store(shared), address


def _meet_through_file(launch: Launch, folder: Path) -> tuple[Store, str]:
    """Return the store and this node's address.

    Rank 0 writes the store's endpoint to a file. srun names no port, and a port derived from the
    job's id might be taken.
    """
    counters = ("SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_STEP_ID")
    step = "-".join(os.environ.get(name, "0") for name in counters)
    # The working directory serves tasks that each have a folder of their own.
    notes = [place / f".rendezvous-{step}" for place in (folder, Path.cwd())]
    address = _address_among(expand_hosts(os.environ["SLURM_STEP_NODELIST"]))
    if launch.rank > 0:
        store = connect_to_store(_await_endpoint(notes))
        store.set(f"arrived/{launch.rank}", "")
        return store, address
    store, endpoint = serve_store(address)
    try:
        notes[0].write_text(json.dumps(endpoint))
        with contextlib.suppress(OSError):
            notes[1].write_text(json.dumps(endpoint))
        store.wait([f"arrived/{rank}" for rank in range(1, launch.size)])
    finally:
        for note in notes:
            with contextlib.suppress(OSError):
                note.unlink()
    return store, address


def _address_among(hosts: Collection[str]) -> str:
    return internal_address(hosts) if len(hosts) > 1 else LOOPBACK


def _await_endpoint(notes: Sequence[Path]) -> Endpoint:
    deadline = time.monotonic() + MEETING_TIMEOUT.total_seconds()
    while time.monotonic() < deadline:
        for note in notes:
            with contextlib.suppress(OSError, ValueError):
                if exists_now(note):
                    return Endpoint(*json.loads(note.read_text()))
        time.sleep(0.2)
    raise MugdistError(
        f"{notes[0].parent}: rank 0 did not show up here; all nodes must share this folder. For "
        "a task that is to train alone, add --ranks 1"
    )
