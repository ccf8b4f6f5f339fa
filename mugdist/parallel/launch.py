"""Running one function on several local ranks, so that they end together."""

import contextlib
import logging
import logging.handlers
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Final, cast

import torch

from mugdist.cluster.machine import OUT_OF_MEMORY_REMEDY, OutOfMemoryWatch
from mugdist.cluster.processes import describe_end
from mugdist.disk.scratch import temporary_folder
from mugdist.errors import MugdistError, sendable_error
from mugdist.parallel.devices import DeviceType
from mugdist.parallel.stopping import ignoring_stop_signals, stopping_gently
from mugdist.parallel.world import RankPlacement, World, join_world

Report = Callable[[Any], None]
# Every rank calls this with its world, a function that reports to the caller, and a function that
# tells whether it was asked to stop.
RankWork = Callable[[World, Report, Callable[[], bool]], None]

_START_METHOD: Final = "spawn"  # CUDA does not survive a fork
_SECONDS_TO_FIND_CAUSE = 1.0
_SECONDS_BETWEEN_LOOKS = 0.1


def run_ranks(
    work: RankWork,
    size: int,
    device: DeviceType,
    report: Report,
    apart: bool = False,
    wants_stop: Callable[[], bool] | None = None,
) -> None:
    """Run `work`, which must be picklable, on `size` ranks of this machine.

    A single rank runs in this process, unless `apart` is true. Only the reports of rank 0 are
    passed on. The ranks are asked to stop once `wants_stop` is true, or by default after a signal.
    """
    with contextlib.ExitStack() as stack:
        if wants_stop is None:
            stack.enter_context(stopping_gently((asked := threading.Event()).set))
            wants_stop = asked.is_set
        scratch = stack.enter_context(temporary_folder())
        rendezvous = scratch / "rendezvous" if size > 1 else None
        placements = [
            RankPlacement(rank, size, f"cuda:{rank}" if device == "cuda" else "cpu", rendezvous)
            for rank in range(size)
        ]
        if size == 1 and not apart:
            _work_as_rank(work, placements[0], report, wants_stop)
        else:
            _run_processes(work, placements, report, wants_stop)


def _work_as_rank(
    work: RankWork, placement: RankPlacement, report: Report, wants_stop: Callable[[], bool]
) -> None:
    world = join_world(placement)
    with explaining_lack_of_memory(world):
        work(world, report, wants_stop)


@contextlib.contextmanager
def explaining_lack_of_memory(world: World) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        is_of_host = isinstance(error, MemoryError) or "can't allocate memory" in str(error)
        if not (is_of_host or isinstance(error, torch.OutOfMemoryError)):
            raise
        raise MugdistError(
            f"rank {world.rank} ran out of memory on {world.device}; lower dim, batch_size, pool "
            "or negatives, or spread the table over more ranks"
        ) from None


def _run_processes(
    work: RankWork, placements: list[RankPlacement], report: Report, wants_stop: Callable[[], bool]
) -> None:
    context = multiprocessing.get_context(_START_METHOD)
    stop = context.RawValue("b", False)
    processes: dict[Connection, BaseProcess] = {}
    level = logging.getLogger("mugdist").getEffectiveLevel()
    try:
        for placement in placements:
            receiver, sender = context.Pipe(duplex=False)
            process = context.Process(
                target=_rank_main,
                args=(work, placement, stop, sender, level),
                name=f"rank {placement.rank}",
            )
            # A terminal or Slurm signals every process, but only the parent should react.
            with ignoring_stop_signals():
                process.start()
            processes[receiver] = process
            sender.close()
        _supervise(processes, report, lambda: setattr(stop, "value", wants_stop()))
    finally:
        for started in processes.values():
            started.kill()
            started.join()


def _supervise(
    processes: dict[Connection, BaseProcess], report: Report, pass_on_a_stop: Callable[[], None]
) -> None:
    """Relay messages until all ranks are done, or raise the cause of the first failure."""
    running, memory = dict(processes), OutOfMemoryWatch()
    crash: Exception | None = None
    while running:
        pass_on_a_stop()
        # A crash may be only the result of another rank's end, so wait a little for that cause.
        ready = wait(running, _SECONDS_TO_FIND_CAUSE if crash else _SECONDS_BETWEEN_LOOKS)
        if crash and not ready:
            break
        for connection in cast(list[Connection], ready):
            try:
                message = connection.recv()
            except EOFError:
                raise _sudden_end(running[connection], memory) from None
            if isinstance(message, logging.LogRecord):
                logging.getLogger(message.name).handle(message)
            elif isinstance(message, MugdistError):
                raise message
            elif message is None or isinstance(message, Exception):
                crash = crash or message
                del running[connection]
            else:
                report(message)
    if crash:
        raise crash


def _sudden_end(process: BaseProcess, memory: OutOfMemoryWatch) -> MugdistError:
    process.join()
    status = process.exitcode or 0
    if status == -signal.SIGKILL and memory.kills:
        return MugdistError(f"{process.name} ran out of memory; {OUT_OF_MEMORY_REMEDY}")
    return MugdistError(f"{process.name} {describe_end(status)}; the same command resumes the run")


class _LogRelay(logging.handlers.QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        cast(Connection, self.queue).send(record)


def _rank_main(
    work: RankWork, placement: RankPlacement, stop: Any, parent: Connection, log_level: int
) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    log = logging.getLogger("mugdist")
    log.setLevel(log_level)
    log.addHandler(_LogRelay(cast(Any, parent)) if placement.rank == 0 else logging.NullHandler())
    outcome: Exception | None = None
    try:
        report = parent.send if placement.rank == 0 else lambda _: None
        _work_as_rank(work, placement, report, lambda: bool(stop.value))
    except Exception as error:
        outcome = sendable_error(error, placement.rank)
    parent.send(outcome)
    # Wait for the parent to end this process. Exiting would break the other ranks' collectives.
    threading.Event().wait()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
