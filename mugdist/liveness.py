"""Telling whether a process that left its mark in a file is still alive."""

import os
from pathlib import Path
from typing import Any


def describe_process() -> dict[str, Any]:
    return {"machine": _machine(), "pid": os.getpid(), "started": _start_time(os.getpid())}


def is_alive(process: dict[str, Any]) -> bool | None:
    """Tell whether a described process lives. Return None if it ran on another machine."""
    if process.get("machine") != _machine() or not isinstance(process.get("pid"), int):
        return None
    return bool(_start_time(process["pid"]) == process.get("started"))


def _machine() -> str:
    """Return an identifier that two processes share only if each can look up the other's pid."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.getuid()}"


def _start_time(pid: int) -> str | None:
    """Return when the process started, in ticks since boot, or None if it has ended.

    The start time distinguishes a process from a later one with the same pid.
    """
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields[19]
