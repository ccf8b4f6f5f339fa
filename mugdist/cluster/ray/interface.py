"""What a sweep needs of a Ray cluster, whether that is its own or the user's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mugdist.cluster.machine import Machine
from mugdist.cluster.memory import OUT_OF_MEMORY_REMEDY
from mugdist.errors import MugdistError, NodeLostError
from mugdist.storage import exists_now

_SECONDS_FOR_A_WORKER = 120


class Cluster(ABC):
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
