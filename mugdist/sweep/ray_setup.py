"""Starting a private, one-node Ray that contacts nothing but loopback, with every workaround."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mugdist.errors import MugdistError
from mugdist.sweep.resources import Machine

_LONGEST_TEMP_FOLDER = 20  # Ray's socket paths must fit 107 bytes, which leaves 38 for ours
_OBJECT_STORE_BYTES = 128 * 2**20  # only settings and scores pass through it

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Some ways of starting Ray send one report even when statistics are off.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    # Read at import. Otherwise Ray finds its address through a public DNS server's.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",  # other users of this node can reach loopback
    "RAY_worker_niceness": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    # Tune would exit as if done, with trials unsaved. The driver pauses them instead.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}


@contextmanager
def local_ray(machine: Machine) -> Iterator[Path]:
    """Yields a scratch folder. Import Ray only inside this block."""
    constants = sys.modules.get("ray._private.ray_constants")
    if constants and constants.ENABLE_RAY_CLUSTER:
        raise MugdistError("Ray was imported before mugdist could confine it to this machine")
    parent = None if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMP_FOLDER else "/tmp"
    with tempfile.TemporaryDirectory(prefix="mug", dir=parent, ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        with _environment(ENVIRONMENT | _private_home(scratch)):
            import ray

            try:
                ray.init(
                    address="local",  # never a cluster that happens to be running
                    # Ray ignores CPU affinity, and would take a third of the memory for its store.
                    num_cpus=machine.cores,
                    num_gpus=machine.gpus,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    include_dashboard=False,
                    logging_level=logging.CRITICAL,
                    log_to_driver=False,
                    _temp_dir=name,
                )
                yield scratch
            finally:
                ray.shutdown()


def _private_home(scratch: Path) -> dict[str, str]:
    """Ray probes cloud metadata addresses unless it finds this file at home; there is no switch."""
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    (scratch / "token").write_text(secrets.token_hex(32))  # the folder is its owner's alone
    # Workers inherit the new home, and must still find what the real one holds.
    cache = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    packages = os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local"))
    return {
        "HOME": str(scratch),
        "RAY_AUTH_TOKEN_PATH": str(scratch / "token"),
        "XDG_CACHE_HOME": cache,
        "PYTHONUSERBASE": packages,
    }


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
