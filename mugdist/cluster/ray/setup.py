"""Starting and joining Ray, so that it contacts only its own nodes.

Import Ray only once `DRIVER_ENVIRONMENT` is set: it reads some of these variables at import.
"""

import logging
import os
import shlex
import site
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from mugdist.cluster.machine import Machine
from mugdist.disk.scratch import USERS_TMPDIR, temporary_folder, user_cache, users_tmpdir
from mugdist.errors import MugdistError

SCRATCH_VARIABLE = "MUGDIST_SCRATCH"  # tells a worker where its own node's scratch folder is

_LONGEST_TEMP_FOLDER = 20  # Ray's socket paths must fit 107 bytes, which leaves 38 for ours
_OBJECT_STORE_BYTES = 128 * 2**20  # only settings and scores pass through it

# This keeps the optional trackers offline. It is set in the driver and in every worker.
OFFLINE_TRACKERS = {
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
}
DRIVER_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Some ways of starting Ray send one report even when statistics are off.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    # Otherwise Ray finds its address from the route to a public DNS server. Here, every node is
    # told its address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    # Ray's handler would take SIGTERM for a crash, and abort.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
    # Tune would return at Ctrl-C, before the trials have saved.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # Tune's loggers run over the trials' records instead, so that they outlast a resume.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # A site's proxy must not see traffic between nodes.
    "no_proxy": "*",
    "NO_PROXY": "*",
    **OFFLINE_TRACKERS,
}
_PRIVATE_ENVIRONMENT = {
    **DRIVER_ENVIRONMENT,
    "RAY_AUTH_MODE": "token",  # other users of a node can reach even its loopback ports
    "RAY_worker_niceness": "0",
    # Ray's memory monitor would kill trials when other users' jobs fill the node's memory.
    "RAY_memory_monitor_refresh_ms": "0",
    # Ray would otherwise start one idle process per core.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # These ports are fixed by default, and a second job on the node would find them taken.
    "DASHBOARD_METRIC_PORT": "0",
    "AUTOSCALER_METRIC_PORT": "0",
}
# A user's own Ray may have set these. They would win over the private Ray's token and address.
_OF_ANOTHER_RAY = dict.fromkeys(("RAY_AUTH_TOKEN", "RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"))
_WITHOUT_DEAD_ACTORS = {"RAY_maximum_gcs_destroyed_actor_cached_count": "0"}


class Head(NamedTuple):
    """Where a cluster's other nodes and its driver connect."""

    address: str
    port: int

    def __str__(self) -> str:
        return f"{self.address}:{self.port}"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder on the node's own disk, which only its owner can access."""
    parent = None if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMP_FOLDER else "/tmp"
    with temporary_folder(parent) as folder:
        yield folder


def logs_of(scratch: Path) -> Path:
    """Return the folder of Ray's logs. The dashboard shows every file in it."""
    return scratch / "session_latest" / "logs"


def write_token(path: Path, token: str) -> None:
    path.unlink(missing_ok=True)  # an old file would keep its permissions
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(token + "\n")


@contextmanager
def started_node(
    scratch: Path,
    machine: Machine,
    address: str,
    token: str,
    head: Head | None,
    dashboard: tuple[str, int] | None,
) -> Iterator[Any]:
    """Run Ray's processes on this node during the block, as the head if `head` is None.

    `ray start` is not used, because it would open a fixed client port, and find its address through
    a public DNS server.
    """
    _set_variables(_PRIVATE_ENVIRONMENT | _OF_ANOTHER_RAY | _private_home(scratch, token))
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class RayNode(Node):
        def start_api_server(self, **options: Any) -> None:
            """Start the dashboard's server only on request.

            Ray would start it in any case, to gather usage statistics.
            """
            if dashboard:
                with _environment(_WITHOUT_DEAD_ACTORS):  # the rest of Ray still needs them
                    super().start_api_server(**options)

    logging.getLogger("ray").setLevel(logging.CRITICAL)
    host, port = dashboard or (address, 0)
    parameters = RayParams(
        node_ip_address=address,
        node_name=machine.name or address,
        gcs_address=str(head) if head else None,
        # Ray ignores CPU affinity and Slurm's limits, and would take a third of the memory.
        num_cpus=machine.cores,
        num_gpus=machine.gpus,
        memory=machine.host_memory or machine.memory,
        object_store_memory=_OBJECT_STORE_BYTES,
        temp_dir=str(scratch),
        # With 0, the kernel picks ports that are free.
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
        include_dashboard=dashboard is not None,
        dashboard_host=host,
        dashboard_port=port,  # type: ignore[arg-type]
        no_monitor=dashboard is None,
        include_log_monitor=False,  # type: ignore[arg-type]
    )
    node = RayNode(parameters, head=head is None, shutdown_at_exit=False, spawn_reaper=True)
    try:
        yield node
    finally:
        node.kill_all_processes(check_alive=False, allow_graceful=False)


@contextmanager
def connected(head: Head, scratch: Path) -> Iterator[None]:
    """Connect this process to a private Ray as its driver. `scratch` is the head's folder."""
    variables = _PRIVATE_ENVIRONMENT | _OF_ANOTHER_RAY | _home_variables(scratch)
    with _driving(str(head), variables, {}, _node_ip_address=head.address, _temp_dir=str(scratch)):
        yield


@contextmanager
def joined(address: str, for_workers: Mapping[str, str]) -> Iterator[str | None]:
    """Connect this process to a user's Ray as a driver, and yield its dashboard's HOST:PORT."""
    variables = {"env_vars": {**for_workers, **OFFLINE_TRACKERS}}
    # That Ray's own Python may lack mugdist.
    with _driving(address, DRIVER_ENVIRONMENT, variables | this_python()) as context:
        yield context.dashboard_url or None


def this_python() -> dict[str, str]:
    """Return the runtime environment that runs Ray's workers with this process's Python.

    Left to itself, Ray passes Python's path to a shell without quoting it.
    """
    return {"py_executable": shlex.quote(sys.executable)}


@contextmanager
def _driving(
    address: str, variables: Mapping[str, str | None], runtime: dict[str, Any], **options: Any
) -> Iterator[Any]:
    constants = sys.modules.get("ray._private.ray_constants")
    if constants and constants.ENABLE_RAY_CLUSTER:
        raise MugdistError("Ray was imported before mugdist could confine it to this machine")
    if shlex.quote(sys.executable) != sys.executable:
        runtime = runtime | this_python()
    options |= {"logging_level": logging.CRITICAL, "log_to_driver": False}
    with _environment(variables):
        import ray
        from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

        AuthenticationTokenLoader.instance().reset_cache()  # forget an earlier cluster's token
        try:
            # In the main thread, Ray would install a handler that exits at SIGTERM, before the
            # trials have saved.
            with ThreadPoolExecutor(1) as thread:
                started = thread.submit(ray.init, address, runtime_env=runtime or None, **options)
            yield started.result()
        finally:
            ray.shutdown()


def _private_home(scratch: Path, token: str) -> dict[str, str]:
    """Set up `scratch` as Ray's home folder, and return the environment variables for that.

    Ray probes cloud metadata addresses unless it finds ray_bootstrap_config.yaml in its home. It
    has no setting that turns this off.
    """
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    write_token(scratch / "token", token)
    return _home_variables(scratch) | dict.fromkeys((SCRATCH_VARIABLE, "TMPDIR"), str(scratch))


def _home_variables(scratch: Path) -> dict[str, str]:
    # Workers inherit the new home, and must still find what the real one holds.
    return {
        "HOME": str(scratch),
        "RAY_AUTH_TOKEN_PATH": str(scratch / "token"),
        "XDG_CACHE_HOME": str(user_cache().parent),
        USERS_TMPDIR: users_tmpdir(),
        "PYTHONUSERBASE": site.getuserbase(),
    }


@contextmanager
def _environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    _set_variables(variables)
    try:
        yield
    finally:
        _set_variables(before)


def _set_variables(variables: Mapping[str, str | None]) -> None:
    """Set environment variables, and remove those whose value is None."""
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
