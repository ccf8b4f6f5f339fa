"""NCCL's settings: the network interface of its sockets, and its paths between a node's GPUs."""

import contextlib
import os
import pwd
import re
from pathlib import Path

from mugdist.cluster.network import has_infiniband, interface_of

_INTERFACE = "NCCL_SOCKET_IFNAME"
_PEER_ACCESS = "NCCL_P2P_DISABLE"
_SITE_FILE = Path("/etc/nccl.conf")


def choose_interface(address: str | None) -> None:
    """Tell NCCL which network interface to use, unless the site has chosen one.

    `address` is this rank's own address, or None if all ranks are on one node. NCCL prefers
    InfiniBand. Without it, NCCL takes the first interface that it finds, even one that does not
    lead to the other nodes.
    """
    if address is None:
        os.environ.setdefault(_INTERFACE, "lo")
    elif not (os.environ.get(_INTERFACE) or _is_chosen_in_a_file() or has_infiniband()):
        os.environ[_INTERFACE] = f"={interface_of(address)}"  # a bare eth1 would match eth10 too


def avoid_peer_access() -> bool:
    """Keep NCCL off the direct paths between GPUs, and tell whether the site had left them on."""
    is_unset = _PEER_ACCESS not in os.environ
    os.environ.setdefault(_PEER_ACCESS, "1")
    os.environ.setdefault("NCCL_NVLS_ENABLE", "0")
    return is_unset


def describe_interface() -> str:
    return os.environ.get(_INTERFACE, "").removeprefix("=") or "its own choice"


def _is_chosen_in_a_file() -> bool:
    """Tell whether an NCCL configuration file names an interface.

    Setting the environment variable would override that choice.
    """
    files = [_SITE_FILE]
    if named := os.environ.get("NCCL_CONF_FILE"):
        files.append(Path(named))
    else:
        with contextlib.suppress(KeyError):  # a container may not know the user
            files.append(Path(pwd.getpwuid(os.getuid()).pw_dir, ".nccl.conf"))
    for file in files:
        with contextlib.suppress(OSError):
            if re.search(rf"^{_INTERFACE}=.", file.read_text(errors="replace"), re.MULTILINE):
                return True
    return False
