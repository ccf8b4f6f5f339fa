"""A private Ray cluster as its driver sees it: one agent per node, this machine's first."""

import contextlib
import logging
import os
import secrets
import socket
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import Self

from mugdist.cluster import steps
from mugdist.cluster.machine import Machine
from mugdist.cluster.network import LOOPBACK, internal_address
from mugdist.cluster.ray import agent
from mugdist.cluster.ray.agent import DONE, STOP, AgentReport, StartRequest
from mugdist.cluster.ray.interface import Cluster, live_nodes
from mugdist.cluster.ray.setup import Head, connected
from mugdist.cluster.slurm import Node
from mugdist.errors import EXIT_NODE_LOST, MugdistError, NodeLostError, StoppedError

_SECONDS_TO_START = 300  # a cold import from a network file system can take minutes
_SECONDS_TO_UNWIND = 5
_SECONDS_TO_END = 10
_FAILURES_WHOSE_LOGS_ARE_KEPT = 3
_log = logging.getLogger(__name__)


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
