"""A Ray cluster that the user runs. A sweep joins it as one more driver, and leaves it running."""

import contextlib
import os
import queue
import shutil
import socket
import threading
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from mugdist.cluster.machine import Machine
from mugdist.cluster.ray.agent import STOP
from mugdist.cluster.ray.interface import Cluster, live_nodes
from mugdist.cluster.ray.setup import SCRATCH_VARIABLE, joined, scratch_folder
from mugdist.errors import MugdistError, quoted

_SECONDS_TO_ANSWER = 10


class JoinedCluster(Cluster):
    def __init__(self, scratch: Path, dashboard: str | None) -> None:
        import ray

        self.dashboard = dashboard
        self._scratch = scratch
        self._requests_to_stop: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self.nodes: dict[str, Machine] = {}  # by Ray's id
        own = ray.get_runtime_context().get_node_id()
        for name, node in sorted(live_nodes().items(), key=lambda item: item[0] != own):
            offered = (node["Resources"].get(kind, 0) for kind in ("CPU", "GPU", "memory"))
            cores, gpus, memory = map(int, offered)
            if cores or name == own:  # a head often offers no cores
                # Ray does not say how much memory a GPU has, so the host's stands for it too.
                self.nodes[name] = Machine(cores, gpus, memory, memory, node["NodeManagerHostname"])
        self.machines = list(self.nodes.values())

    @property
    def scratch(self) -> Path:
        return self._scratch

    @property
    def node_names(self) -> dict[str, str]:
        alive = live_nodes()
        return {node: machine.name for node, machine in self.nodes.items() if node in alive}

    def ask_to_stop(self) -> None:
        self.is_stopping = True
        self._requests_to_stop.put(True)  # a signal handler may not call Ray, so a thread does

    def lost(self) -> dict[Machine, str]:
        alive, machines = live_nodes(), zip(self.nodes, self.machines, strict=True)
        return {machine: "it does not answer" for node, machine in machines if node not in alive}

    @contextlib.contextmanager
    def with_scratch_on_every_node(self) -> Iterator[None]:
        """Make the scratch folder on every node, and pass a request to stop on to it."""
        scratch = self.scratch
        self.on_each_node(lambda: _make_private(scratch))
        relay = threading.Thread(target=self._relay_stop, daemon=True)
        relay.start()
        try:
            yield
        finally:
            self._requests_to_stop.put(False)
            relay.join()
            with contextlib.suppress(MugdistError):
                self.on_each_node(lambda: shutil.rmtree(scratch, ignore_errors=True))

    def _relay_stop(self) -> None:
        stop_file = self.scratch / STOP
        if self._requests_to_stop.get():
            with contextlib.suppress(MugdistError):  # the monitor reports a lost node
                self.on_each_node(lambda: stop_file.touch())


@contextlib.contextmanager
def join(address: str) -> Iterator[JoinedCluster]:
    """Join the Ray at HOST:PORT, or with `auto` the one that this machine belongs to."""
    if address != "auto":
        _require_listener(address)
    with scratch_folder() as scratch, contextlib.ExitStack() as stack:
        try:
            dashboard = stack.enter_context(joined(address, _for_workers(scratch)))
        except MugdistError:
            raise
        except Exception as error:  # Ray has no error type of its own for these
            cause = str(error).strip().partition("\n")[0]
            raise MugdistError(
                f"--address {address}: cannot join Ray ({cause}). Run this on one of that "
                "cluster's nodes, with its version of Ray and its token"
            ) from None
        cluster = JoinedCluster(scratch, dashboard)
        stack.enter_context(cluster.with_scratch_on_every_node())
        yield cluster


def _require_listener(address: str) -> None:
    """Refuse a mistaken address at once. Ray would try it for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port) or "/" in address:
        raise MugdistError(
            f"--address {quoted(address)}: give auto, or the HOST:PORT that `ray start --head` "
            "printed, and not a ray:// or http:// address"
        )
    try:
        socket.create_connection((host, port), _SECONDS_TO_ANSWER).close()
    except OSError as error:
        cause = error.strerror or "no answer"
        raise MugdistError(f"--address {address}: no Ray listens there ({cause})") from None


def _for_workers(scratch: Path) -> dict[str, str]:
    """Return the variables that workers need, since they do not descend from this process."""
    variables = {name: text for name, text in os.environ.items() if name.startswith("MUGDIST_")}
    if paths := os.environ.get("PYTHONPATH"):
        absolute = (str(Path(path).resolve()) for path in paths.split(os.pathsep))
        variables["PYTHONPATH"] = os.pathsep.join(absolute)
    return variables | {SCRATCH_VARIABLE: str(scratch)}


def _make_private(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user")
