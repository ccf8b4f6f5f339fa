"""A Ray cluster as a sweep's driver sees it.

`RayCluster` is a private one, with an agent on each node. `JoinedCluster` is the user's own, which
a sweep joins as one more driver and leaves running.
"""

import contextlib
import logging
import os
import queue
import secrets
import shutil
import socket
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import Any, Self
from urllib.parse import urlsplit

from mugdist.cluster import steps
from mugdist.cluster.machine import OUT_OF_MEMORY_REMEDY, Machine
from mugdist.cluster.network import LOOPBACK, internal_address
from mugdist.cluster.ray import agent
from mugdist.cluster.ray.agent import DONE, STOP, AgentReport, StartRequest
from mugdist.cluster.ray.setup import SCRATCH_VARIABLE, Head, connected, joined, scratch_folder
from mugdist.cluster.slurm import Node
from mugdist.disk.storage import exists_now
from mugdist.errors import EXIT_NODE_LOST, MugdistError, NodeLostError, StoppedError, quoted

_SECONDS_TO_START = 300  # a cold import from a network file system can take minutes
_SECONDS_FOR_A_WORKER = 120
_SECONDS_TO_ANSWER = 10
_SECONDS_TO_UNWIND = 5
_SECONDS_TO_END = 10
_FAILURES_WHOSE_LOGS_ARE_KEPT = 3
_log = logging.getLogger(__name__)


class Cluster(ABC):
    """What a sweep needs of a Ray cluster."""

    machines: Sequence[Machine]  # this machine comes first
    dashboard: str | None = None  # its HOST:PORT
    is_stopping = False
    has_failures = False  # the caller sets this to keep the logs

    @property
    @abstractmethod
    def scratch(self) -> Path:
        """Return the scratch folder on this machine."""

    @property
    @abstractmethod
    def node_names(self) -> dict[str, str]:
        """Return the name of each node that may run trials, by Ray's id of it."""

    @property
    def killed_for_memory(self) -> int:
        return 0

    @abstractmethod
    def ask_to_stop(self) -> None:
        """Ask every trial to save and pause. This is safe to call in a signal handler."""

    @abstractmethod
    def lost(self) -> dict[Machine, str]:
        """Return the machines that have left the cluster, each with the reason."""

    def require_visible(self, *paths: Path) -> None:
        """Raise an error unless a Ray worker starts on every node and sees all of `paths`.

        Without this check, Ray would wait for ever for workers that cannot start.
        """

        def find_missing() -> list[Path]:
            return [path for path in paths if not exists_now(path)]

        for node, missing in self.on_each_node(find_missing).items():
            if missing:
                name = self.node_names[node]
                raise MugdistError(f"{missing[0]}: not on {name}; use a folder that nodes share")

    def on_each_node(self, function: Callable[[], Any]) -> dict[str, Any]:
        """Call a function on every node, and return its results by the node's id."""
        import ray

        calls = {node: start_on(node, function) for node in self.node_names}
        results = {}
        for node, call in calls.items():
            try:
                results[node] = ray.get(call, timeout=_SECONDS_FOR_A_WORKER)
            except ray.exceptions.RayError:
                name = self.node_names[node]
                raise MugdistError(
                    f"Ray starts no worker with mugdist on {name}; see raylet.err"
                ) from None
        return results

    def loss_of(self, lost: Mapping[Machine, str]) -> MugdistError:
        """Return the error to raise for the loss of machines that the trials need."""
        if self.killed_for_memory:  # a requeued job would run out of memory too
            return MugdistError(f"{describe(lost)} ran out of memory; {OUT_OF_MEMORY_REMEDY}")
        return NodeLostError(
            f"lost {describe(lost)}, which the trials need; the same command resumes"
        )


def start_on(node: str, function: Callable[[], Any], gpus: int = 0) -> Any:
    """Start a call on the node with this id, and return Ray's reference to its result."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    there = NodeAffinitySchedulingStrategy(node, soft=False)
    task = ray.remote(num_cpus=0, num_gpus=gpus)(function)
    return task.options(scheduling_strategy=there).remote()


def live_nodes() -> dict[str, dict[str, Any]]:
    """Return Ray's description of each node that is alive, by its id."""
    import ray

    return {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}


def describe(lost: Mapping[Machine, str]) -> str:
    return ", ".join(f"{m.name or 'this machine'} ({cause})" for m, cause in lost.items())


class _Agent:
    def __init__(self, machine: Machine, node: Node | None, environment: Mapping[str, str]) -> None:
        """Start an agent on the Slurm node `node`, or on this machine if that is None."""
        self.machine = machine
        self.name = machine.name or socket.gethostname()
        self.started: AgentReport | None = None
        self.error: str | None = None
        self.killed_for_memory = 0
        command = steps.python_module(agent.__name__)
        if node:
            command = steps.srun({node: 1}, command, gpus=bool(machine.gpus))
        self._process = steps.start(
            command, environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def has_ended(self) -> bool:
        return self.error is not None or not self._listener.is_alive()

    def tell(self, line: str) -> None:
        assert self._process.stdin
        # The write is unbuffered, so that a signal handler may call this.
        with contextlib.suppress(OSError, ValueError):
            os.write(self._process.stdin.fileno(), f"{line}\n".encode())

    def await_start(self, deadline: float) -> AgentReport:
        while self.started is None:
            if self.has_ended or time.monotonic() > deadline:
                cause = self.error or ("see above" if self.has_ended else "no answer")
                raise MugdistError(f"Ray did not start on {self.name} ({cause})")
            time.sleep(0.05)
        return self.started

    def await_silence(self) -> None:
        self._listener.join()

    def dismiss(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def await_end(self, deadline: float) -> None:
        try:
            self._process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                if not line.startswith("{"):
                    continue  # a site's task prolog may print other lines
                news = AgentReport.model_validate_json(line)
                if news.head:
                    self.started = news
                if news.killed_for_memory:
                    self.killed_for_memory = news.killed_for_memory
                    _log.warning("the kernel killed a process on %s for lack of memory", self.name)
                self.error = self.error or news.error


class RayCluster(Cluster):
    """A private Ray cluster that runs for the length of a `with` block.

    Inside the block, this process is the cluster's driver, and may import Ray.
    """

    def __init__(
        self,
        machines: Sequence[Machine],
        nodes: Sequence[Node] = (),
        dashboard: tuple[str, int] | None = None,
        logs: Path | None = None,
        threads: int = 1,
    ) -> None:
        """Describe the cluster, without starting it.

        `nodes` are the Slurm nodes of `machines`, in the same order. After a failure, Ray's logs
        are kept in the folder `logs`.
        """
        self.token = secrets.token_hex(32)
        self.machines = machines
        self.dashboard = dashboard and "{}:{}".format(*dashboard)
        self._remote = [None, *nodes[1:]]
        self._dashboard = dashboard
        self._logs = logs
        # A site's OMP_NUM_THREADS is meant for the whole node.
        pools = ("OMP", "MKL", "OPENBLAS", "NUMBA")
        self._environment = {f"{pool}_NUM_THREADS": str(threads) for pool in pools}
        self._agents: list[_Agent] = []
        self._stack = contextlib.ExitStack()
        self._has_disconnected = threading.Event()

    def __enter__(self) -> Self:
        with self._stack as stack:
            stack.push(self._shut_down)
            head = self._start()
            threading.Thread(target=self._exit_if_stuck_without_head, daemon=True).start()
            stack.enter_context(connected(head, self.scratch))
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        at: TracebackType | None,
    ) -> None:
        lost = self.lost() if self._agents[0].has_ended else None
        self.has_failures |= bool(lost)
        self._stack.__exit__(kind, error, at)
        if lost:  # any other error is a consequence of losing the head
            raise self.loss_of(lost) from None

    @property
    def scratch(self) -> Path:
        started = self._agents[0].started
        assert started
        assert started.scratch
        return started.scratch

    @property
    def node_names(self) -> dict[str, str]:
        return {a.started.node: a.name for a in self._agents if a.started and a.started.node}

    @property
    def killed_for_memory(self) -> int:
        return sum(each.killed_for_memory for each in self._agents)

    def ask_to_stop(self) -> None:
        self.is_stopping = True
        for each in self._agents:
            if each.started:
                each.tell(STOP)

    def lost(self) -> dict[Machine, str]:
        lost = {a.machine: a.error or "its agent ended" for a in self._agents if a.has_ended}
        if self.machines[0] in lost or len(self._agents) == 1:
            return lost
        alive = live_nodes()
        silent = [a.machine for a in self._agents if a.started and a.started.node not in alive]
        return dict.fromkeys(silent, "it does not answer") | lost

    def _start(self) -> Head:
        for machine, node in zip(self.machines, self._remote, strict=True):
            self._agents.append(_Agent(machine, node, self._environment))
        first, *others = self._agents
        address = internal_address([a.name for a in others]) if others else LOOPBACK
        stamp = datetime.now(UTC).strftime("%Y-%m-%d-%H%M%S")
        deadline = time.monotonic() + _SECONDS_TO_START

        def order(to: _Agent, head: Head | None) -> str:
            return StartRequest(
                machine=to.machine,
                token=self.token,
                address=None if head else address,
                head=head,
                dashboard=None if head else self._dashboard,
                logs=self._logs and self._logs / f"{stamp}.{to.name}.tar.gz",
            ).model_dump_json()

        first.tell(order(first, None))
        head = first.await_start(deadline).head
        assert head
        self._require_no_stop()
        for other in others:
            other.tell(order(other, head))
        for other in others:
            other.await_start(deadline)
        self._require_no_stop()
        return head

    def _exit_if_stuck_without_head(self) -> None:
        """Exit the process if the head's agent has ended and the driver does not shut down soon.

        Once the head is gone, Ray's calls block, even those that clean up.
        """
        self._agents[0].await_silence()
        if not self._has_disconnected.wait(_SECONDS_TO_UNWIND):
            _log.error("%s", error := self.loss_of(self.lost()))
            os._exit(EXIT_NODE_LOST if isinstance(error, NodeLostError) else 1)

    def _require_no_stop(self) -> None:
        if self.is_stopping:
            raise StoppedError("stopped before any trial ran; the same command resumes")

    def _shut_down(self, kind: object, error: BaseException | None, at: object) -> None:
        self._has_disconnected.set()
        was_asked = isinstance(error, StoppedError | KeyboardInterrupt)
        has_failed = self.has_failures or (error is not None and not was_asked)
        deadline = time.monotonic() + _SECONDS_TO_END
        # The head is stopped last, since the other nodes need it in order to leave.
        for group in (self._agents[1:], self._agents[:1]):
            for each in group:
                if each.started and not has_failed:
                    each.tell(DONE)
                each.dismiss()
            for each in group:
                each.await_end(deadline)
            deadline = time.monotonic() + _SECONDS_TO_END
        if has_failed and self._logs and self._logs.exists():
            _log.info("Ray's logs are in %s", self._logs)
            _prune_logs(self._logs)


def _prune_logs(folder: Path) -> None:
    archives = list(folder.glob("*.tar.gz"))
    stamps = sorted({path.name.partition(".")[0] for path in archives})
    for path in archives:
        if path.name.partition(".")[0] not in stamps[-_FAILURES_WHOSE_LOGS_ARE_KEPT:]:
            path.unlink()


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
