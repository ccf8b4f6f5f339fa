"""A lock that allows one writer per output, also on a network file system.

A lock is a folder with one file in it, the claim. The holder keeps touching that file as a
heartbeat. The folder is put in place by a rename, which fails if the lock's folder is not empty. A
dead holder's claim is deleted by its own random name, so two processes that try to take over cannot
both succeed. Nothing relies on `flock`, on a clock other than the file server's, or on a process id
from another machine.
"""

import contextlib
import errno
import json
import logging
import os
import secrets
import shutil
import socket
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mugdist.disk.storage import (
    refresh,
    remove_leftovers_of,
    require_vacant,
    staged_folder,
    staging_path,
)
from mugdist.errors import LockedError, MugdistError, naming_full_disk

HEARTBEAT_SECONDS = 2.0
STALE_SECONDS = 60.0
_FORMAT = {"format": "mugdist-lock", "format_version": 1}
_log = logging.getLogger(__name__)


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


class Lock:
    def __init__(self, output: Path, beside: bool = False) -> None:
        """Describe the lock of `output`, without taking it.

        With `beside`, the lock lies next to the output and not inside it. Use that for an output
        that is created by a rename.
        """
        self._output = output
        folder = output.resolve()
        self._path = folder.with_name(f".{folder.name}.lock") if beside else folder / ".lock"

    def is_held(self, except_by_job: str | None = None) -> bool:
        """Tell quickly whether a live process holds the lock, ignoring Slurm job `except_by_job`.

        This writes nothing, so it has to trust this machine's clock.
        """
        for claim in self._claims():
            holder, touched = _read(claim)
            if except_by_job and holder.get("job") == except_by_job:
                continue
            alive = self._is_alive_here(holder)
            if time.time() - touched < STALE_SECONDS if alive is None else alive:
                return True
        return False

    def is_beating(self) -> bool:
        """Tell whether the holder is still touching its claim.

        This is more reliable than `is_held`, but may take a few seconds.
        """
        seconds = 3 * HEARTBEAT_SECONDS
        return any(_beats_within(seconds, claim, _read(claim)[1]) for claim in self._claims())

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Hold the lock during the block. Raise `LockedError` if another writer is alive."""
        with folder_while_used(self._path.parent, self._output):
            claim = self._acquire()
            released = threading.Event()
            heart = threading.Thread(target=self._beat, args=(claim, released), daemon=True)
            heart.start()
            try:
                with naming_full_disk(self._output):
                    yield
            finally:
                released.set()
                heart.join()
                with contextlib.suppress(OSError):  # another writer may have taken over already
                    claim.unlink()
                    self._path.rmdir()

    def _acquire(self) -> Path:
        staging, name = staging_path(self._path), f"{secrets.token_hex(8)}.json"
        try:
            staging.mkdir()
            (staging / name).write_text(json.dumps(self._describe_self()))
            while True:
                try:
                    staging.rename(self._path)
                    return self._path / name
                except OSError as error:
                    if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                        raise
                for claim in self._claims():
                    self._require_dead(claim, own=staging / name)
                    claim.unlink(missing_ok=True)
                os.utime(staging / name)
        except OSError as error:
            raise MugdistError(f"{self._output}: cannot be written ({error.strerror})") from None
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _require_dead(self, claim: Path, own: Path) -> None:
        holder, touched = _read(claim)
        alive = self._is_alive_here(holder)
        if alive is None:
            patience = min(STALE_SECONDS - (own.stat().st_mtime - touched), STALE_SECONDS)
            at_first = min(patience, 2 * HEARTBEAT_SECONDS)
            alive = _beats_within(at_first, claim, touched)
            if not alive and (left := patience - at_first) > 0 and claim.exists():
                _log.info("%s: waiting %.0f s to be sure its writer is dead", self._output, left)
                alive = _beats_within(left, claim, touched)
        if alive:
            job = f" of Slurm job {holder['job']}" if holder.get("job") else ""
            raise LockedError(
                f"{self._output}: is being written by process {holder.get('pid', '?')}{job} on "
                f"{holder.get('host', 'another machine')}; wait for it, stop it, or choose "
                "another --out"
            )

    def _is_alive_here(self, holder: dict[str, Any]) -> bool | None:
        """Tell whether the holder is alive, by looking up its process on this machine.

        Return None if only its heartbeat can tell, because it ran on another machine or this folder
        is a copy.
        """
        if not (alive := is_alive(holder)):
            return alive
        return True if holder.get("lock") == str(self._path) else None

    def _beat(self, claim: Path, released: threading.Event) -> None:
        while not released.wait(HEARTBEAT_SECONDS):
            try:
                os.utime(claim)
            except FileNotFoundError:
                # This process may have been frozen so long that another took the lock. A normal
                # exit would clean up, and so delete the new holder's files.
                reason = "it was moved, or another writer took it over"
                print(f"error: {self._output}: ending at once, since {reason}", file=sys.stderr)
                os._exit(1)
            except OSError:
                continue  # the file server may be back for the next beat

    def _claims(self) -> list[Path]:
        refresh(self._path)
        try:
            return list(self._path.iterdir())
        except (FileNotFoundError, NotADirectoryError):
            return []

    def _describe_self(self) -> dict[str, Any]:
        return _FORMAT | {
            "host": socket.gethostname(),
            "job": os.environ.get("SLURM_JOB_ID"),
            **describe_process(),
            "lock": str(self._path),
        }


@contextlib.contextmanager
def sole_writer(target: Path) -> Iterator[None]:
    """Keep other writers from an output that a rename creates, and clear what dead ones left."""
    with Lock(target, beside=True).held():
        remove_leftovers_of(target)
        yield


@contextlib.contextmanager
def sole_folder(target: Path) -> Iterator[Path]:
    """Yield a temporary folder that becomes `target`, as its sole writer."""
    require_vacant(target)
    with sole_writer(target), staged_folder(target) as staging:
        yield staging


@contextlib.contextmanager
def folder_while_used(folder: Path, output: Path) -> Iterator[None]:
    """Create `folder` for `output`, and afterwards remove what was created and is still empty."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MugdistError(f"{output}: cannot be created ({error.strerror})") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            for path in created:
                path.rmdir()


def _beats_within(seconds: float, claim: Path, touched: float) -> bool:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(HEARTBEAT_SECONDS / 8)
        if (latest := _read(claim)[1]) != touched:
            return bool(latest)
    return False


def _read(claim: Path) -> tuple[dict[str, Any], float]:
    """Return the claim's description of its holder, and when it was last touched.

    The time is 0 if the claim is gone.
    """
    try:
        with claim.open("rb") as file:  # opening makes NFS ask the server, where `stat` may not
            content, touched = file.read(), os.fstat(file.fileno()).st_mtime
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ESTALE):
            raise
        return {}, 0
    try:
        return dict(json.loads(content)), touched
    except (ValueError, TypeError):
        return {}, touched
