"""The process that runs Ray on one node, and cleans up however the driver ends.

It reads a `StartRequest` and then commands from its standard input, and writes `AgentReport` to
its standard output. Each message is one line. Slurm carries both streams between nodes, so the
token appears on no command line.
"""

import contextlib
import os
import queue
import signal
import socket
import sys
import tarfile
import threading
from pathlib import Path
from typing import Any, TextIO

from mugdist.cluster.machine import Machine, OutOfMemoryWatch
from mugdist.cluster.network import internal_address
from mugdist.cluster.processes import adopt_orphans, describe_end, end_descendants
from mugdist.cluster.ray.setup import Head, logs_of, scratch_folder, started_node
from mugdist.disk.storage import Record
from mugdist.errors import MugdistError

STOP = "stop"  # makes trials save and pause; also the name of the file that tells them to
DONE = "done"  # all went well; if the input ends without this, the logs are kept

_SECONDS_BETWEEN_LOOKS = 0.1
_VITAL_PROCESSES = ("gcs_server", "raylet")
_MOST_BYTES_PER_LOG = 2**20


class StartRequest(Record):
    """The driver's first message to an agent, which says how to start Ray."""

    machine: Machine
    token: str
    address: str | None  # None: use the node's address on the route to the head
    head: Head | None  # None: become the head
    dashboard: tuple[str, int] | None
    logs: Path | None  # the archive in which to keep Ray's logs after a failure


class AgentReport(Record):
    """A message from an agent to the driver."""

    head: Head | None = None  # `head`, `node` and `scratch` are sent once Ray runs
    node: str | None = None
    scratch: Path | None = None
    killed_for_memory: int = 0
    error: str | None = None


def main() -> None:
    # Slurm sends SIGTERM to every process of a job, and Ray would end before the trials have saved.
    # So the signal is blocked here, and Ray's processes inherit the mask.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGUSR1])
    adopt_orphans()
    to_driver = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if not (line := sys.stdin.readline()):
        return
    order, is_done = StartRequest.model_validate_json(line), False
    with scratch_folder() as scratch:
        try:
            is_done = _serve(order, scratch, to_driver)
        except Exception as error:
            _tell(to_driver, AgentReport(error=str(error)))
        finally:
            end_descendants()
            if order.logs and not is_done:
                _keep_logs(logs_of(scratch), order.logs)


def _serve(order: StartRequest, scratch: Path, to_driver: TextIO) -> bool:
    """Run Ray until the driver is done or gone, and return whether it said that all went well."""
    commands: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(commands,), daemon=True).start()
    address = order.address or internal_address([order.head.address] if order.head else [])
    memory, kills = OutOfMemoryWatch(), 0
    with started_node(
        scratch, order.machine, address, order.token, order.head, order.dashboard
    ) as node:
        head = Head(address, int(node.gcs_address.rpartition(":")[2]))
        _tell(to_driver, AgentReport(head=order.head or head, node=node.node_id, scratch=scratch))
        while True:
            try:
                command = commands.get(timeout=_SECONDS_BETWEEN_LOOKS)
            except queue.Empty:
                command = ""
            if command == STOP or signal.SIGTERM in signal.sigpending():
                (scratch / STOP).touch()
            if memory.kills > kills:
                kills = memory.kills
                _tell(to_driver, AgentReport(killed_for_memory=kills))
            if command in (DONE, None):
                return command == DONE
            _require_alive(node)


def _listen(commands: "queue.SimpleQueue[str | None]") -> None:
    for line in sys.stdin:
        commands.put(line.strip())
    commands.put(None)


def _require_alive(node: Any) -> None:
    for name, process in node.dead_processes():
        if name in _VITAL_PROCESSES:
            raise MugdistError(f"Ray's {name} {describe_end(process.returncode)}")


def _tell(to_driver: TextIO, news: AgentReport) -> None:
    with contextlib.suppress(OSError):  # if the driver is gone, standard input will end too
        os.write(to_driver.fileno(), f"{news.model_dump_json()}\n".encode())


def _keep_logs(logs: Path, archive: Path) -> None:
    """Pack the end of each log into one archive, since a quota may count files as well as bytes."""
    try:
        archive.parent.mkdir(exist_ok=True)
        with tarfile.open(archive, "w:gz") as packed:
            for path in sorted(filter(Path.is_file, logs.rglob("*"))):
                entry = packed.gettarinfo(path, str(path.relative_to(logs)))
                with path.open("rb") as file:
                    entry.size -= file.seek(max(0, entry.size - _MOST_BYTES_PER_LOG))
                    packed.addfile(entry, file)
    except OSError as error:
        archive.unlink(missing_ok=True)
        print(f"warning: Ray's logs on {socket.gethostname()} are lost ({error})", file=sys.stderr)


if __name__ == "__main__":
    main()
    os._exit(0)  # the thread that listens would keep the interpreter from closing its input
