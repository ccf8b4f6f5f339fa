import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest
from support import PATIENCE, make_dataset, small_settings, wait_until

from mugdist.disk import lock
from mugdist.disk.lock import Lock
from mugdist.errors import LockedError
from mugdist.train.run import train

HOLD = """
import pathlib, sys
from mugdist.disk.lock import Lock
with Lock(pathlib.Path(sys.argv[1])).held():
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def holder(tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path / "out"], **pipes) as process:
        process.stdout.readline()
        yield process
        process.kill()


def move_to_another_node(out, silent_for=0):
    """Its process id then means nothing here."""
    [claim] = out.glob(".lock/*")
    claim.write_text(json.dumps(json.loads(claim.read_text()) | {"machine": "another"}))
    os.utime(claim, (time.time() - silent_for,) * 2)


def take(out):
    with Lock(out).held():
        return [json.loads(claim.read_text())["pid"] for claim in out.glob(".lock/*")]


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_live_writer_is_not_displaced(holder, tmp_path, is_remote):
    if is_remote:
        move_to_another_node(tmp_path / "out")
    assert Lock(tmp_path / "out").is_held()
    with pytest.raises(LockedError, match=f"out: is being written by process {holder.pid} on"):
        take(tmp_path / "out")
    holder.communicate(timeout=PATIENCE)
    assert (holder.returncode, list(tmp_path.iterdir())) == (0, [])


@pytest.mark.parametrize("silent_for", [None, 3600, lock.STALE_SECONDS - 1])
def test_a_dead_writer_does_not_block(holder, tmp_path, silent_for):
    holder.kill()
    holder.wait()
    if silent_for:
        move_to_another_node(tmp_path / "out", silent_for)
    assert take(tmp_path / "out") == [os.getpid()]


def test_a_copy_of_a_locked_folder_or_a_garbled_lock_goes_stale(holder, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "STALE_SECONDS", 0.3)
    assert take(shutil.copytree(tmp_path / "out", tmp_path / "copy")) == [os.getpid()]
    (tmp_path / "copy/.lock").mkdir()
    (tmp_path / "copy/.lock/cut.json").write_text('{"ho')
    assert take(tmp_path / "copy") == [os.getpid()]


def test_a_frozen_writer_that_was_displaced_ends_when_it_wakes(holder, tmp_path):
    holder.send_signal(signal.SIGSTOP)
    os.waitpid(holder.pid, os.WUNTRACED)
    move_to_another_node(tmp_path / "out", silent_for=3600)
    with Lock(tmp_path / "out").held():
        holder.send_signal(signal.SIGCONT)
        assert holder.wait(PATIENCE) == 1
        assert b"another writer took it over" in holder.stderr.read()
        assert Lock(tmp_path / "out").is_held()


def test_one_of_many_heirs_wins(holder, tmp_path):
    holder.kill()
    holder.wait()
    heirs, outcomes = 16, []
    together = threading.Barrier(heirs)

    def compete():
        together.wait()
        try:
            with Lock(tmp_path / "out").held():
                outcomes.append("won")
                wait_until(lambda: len(outcomes) == heirs)
        except LockedError:
            outcomes.append("refused")

    threads = [threading.Thread(target=compete) for _ in range(heirs)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(outcomes) == ["refused"] * (heirs - 1) + ["won"]


def test_train_and_prepare_refuse_a_second_writer(language, dataset, tmp_path):
    with Lock(tmp_path / "run").held(), pytest.raises(LockedError):
        train(dataset.folder, tmp_path / "run", small_settings(), 1, id)
    with Lock(tmp_path / "data", beside=True).held(), pytest.raises(LockedError):
        make_dataset(tmp_path / "data", language.kg)
    assert not list(tmp_path.iterdir())


def test_prepare_removes_what_a_killed_one_left(language, tmp_path):
    for name in (".data[1].partial-0", ".data1.partial-0"):
        (tmp_path / name).mkdir()
    make_dataset(tmp_path / "data[1]", language.kg)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".data1.partial-0", "data[1]"]
