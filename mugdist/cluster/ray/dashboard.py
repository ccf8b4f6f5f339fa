"""Where the dashboard listens, and how its user reaches it from outside the cluster."""

import getpass
import logging
import os
import shlex
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from mugdist.cluster.network import LOOPBACK, internal_address, reserve_port
from mugdist.cluster.slurm import Node
from mugdist.disk.storage import Record

Exposure = Literal["off", "local", "internal"]

TOKEN_FILE = "dashboard.token"

_log = logging.getLogger(__name__)


class Dashboard(Record):
    address: str
    port: int
    url: str  # to open on the user's own computer, through the tunnel
    tunnel: str
    token_file: str


@contextmanager
def announced_dashboard(
    exposure: Exposure, sweep: Path, nodes: Sequence[Node] = ()
) -> Iterator[Dashboard | None]:
    """Log how to reach the dashboard, and yield its details, or None if it is off.

    The port is reserved during the block, so that the address can be shown before Ray starts.
    """
    if exposure == "off":
        yield None
        return
    address = LOOPBACK if exposure == "local" else internal_address([node.name for node in nodes])
    with reserve_port(address) as holder:
        port = holder.getsockname()[1]
        dashboard = Dashboard(
            address=address,
            port=port,
            url=f"http://localhost:{port}",
            tunnel=tunnel(address, port, nodes[0].name if nodes else None),
            token_file=str(sweep.resolve() / TOKEN_FILE),
        )
        _log.info("%s", describe(dashboard.model_dump()))
        yield dashboard


def describe(dashboard: dict[str, str]) -> str:
    return (
        f"Dashboard: {dashboard['url']}\n"
        f"  Tunnel, on your own computer: {dashboard['tunnel']}\n"
        f"  Token, while Ray runs: {dashboard['token_file']}"
    )


def tunnel(address: str, port: int, node: str | None) -> str:
    """Return the ssh command that forwards the dashboard's port to the user's computer.

    `node` is the compute node behind the login node, or None if the user logged in to this machine.
    """
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container may run under a number that has no name
        user = "USER"
    login = _login_node()
    login = login if "@" in login else f"{user}@{login}"
    words = ["ssh", "-N", "-L", f"{port}:{address}:{port}"]
    if node and address == LOOPBACK:
        return shlex.join([*words, "-J", login, f"{user}@{node}"])
    return shlex.join([*words, f"ssh://{login}" if ":" in login else login])


def _login_node() -> str:
    """Return the host through which the user logs in.

    The login node's own name is often unknown outside the cluster, so the address that the user's
    ssh reached is preferred.
    """
    if chosen := os.environ.get("MUGDIST_LOGIN"):
        return chosen
    match os.environ.get("SSH_CONNECTION", "").split():
        case [_, _, address, port] if ":" not in address:
            return address if port == "22" else f"{address}:{port}"
    return os.environ.get("SLURM_SUBMIT_HOST") or socket.gethostname()
