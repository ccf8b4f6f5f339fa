"""Kills, full disks and damage lose no finished work. Lost nodes are in test_cluster."""

import contextlib
import itertools
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import psutil
import pytest
from records import define
from support import (
    ONE_SEARCH,
    PATIENCE,
    SMALL,
    WARM,
    _run_main,
    assert_as_if_unbroken,
    flip_a_byte,
    folder_bytes,
    is_alive,
    is_lone_rank,
    is_rank,
    newest_step,
    run,
    small_settings,
    start,
    status_of,
    wait_until,
)

from mugdist.cli.status import read_status
from mugdist.cluster import machine
from mugdist.cluster.network import LOOPBACK, reserve_port
from mugdist.errors import DiskFullError, MugdistError, StoppedError
from mugdist.parallel import mailboxes, stopping
from mugdist.parallel.devices import usable_cores
from mugdist.sweep.activity import describe_job
from mugdist.sweep.best import export_best
from mugdist.sweep.run import sweep
from mugdist.train.run import train

pytestmark = pytest.mark.slow

KILLS = 20
ROUNDS_PER_LIFE = 5


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def train_until_killed(dataset, out, settings, life):
    """Even lives end by the clock, odd ones between two file operations of a checkpoint."""
    chance, rounds, operations = random.Random(life), itertools.count(1), itertools.count()
    fatal_operation = chance.randrange(25)

    def on_operation(event, arguments):
        is_on_files = event == "open" or event.startswith(("os.", "shutil."))
        if is_on_files and ".partial-" in str(arguments) and next(operations) == fatal_operation:
            die()

    def on_round(_):
        count = next(rounds)
        if count == 1 and life % 2:
            sys.addaudithook(on_operation)
        elif count == 1:
            threading.Timer(chance.uniform(0, 0.05), die).start()
        elif count == ROUNDS_PER_LIFE:
            threading.Event().wait()  # on a fast machine, too, the run outlasts all lives

    train(dataset, out, settings, 1, on_round)


def test_twenty_kills_change_no_bit(dataset, tmp_path):
    out, settings = tmp_path / "killed", small_settings("kg.epochs=500", "checkpoint_seconds=0")
    steps, interrupted_checkpoints = [], 0
    for life in range(KILLS):
        process = WARM.Process(
            target=train_until_killed, args=(dataset.folder, out, settings, life), daemon=True
        )
        process.start()
        process.join(PATIENCE)
        assert process.exitcode == -signal.SIGKILL
        steps.append(newest_step(out))
        interrupted_checkpoints += any(out.glob("checkpoints/.*.partial-*"))
    assert steps == sorted(set(steps))  # every life went on from the last
    assert interrupted_checkpoints >= 5
    train(dataset.folder, out, settings, 1, id)
    assert sorted(path.name for path in out.glob("**/.*")) == []
    assert_as_if_unbroken(out, dataset, tmp_path / "unbroken")


def both_ranks(driver):
    ranks = list(filter(is_rank, psutil.Process(driver.pid).children(recursive=True)))
    return len(ranks) == 2 and ranks


@pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")
def test_a_dead_rank_a_dead_driver_and_a_corrupt_checkpoint(command, dataset, tmp_path):
    out = tmp_path / "sweep"
    settings = ["trials=1", "ranks=2", "kg.epochs=400", "checkpoint_seconds=0", "threads=1"]
    arguments = command(out, *ONE_SEARCH, *settings)
    driver = start(*arguments)
    try:
        victim, survivor = wait_until(lambda: both_ranks(driver), driver, every=0.2)
        wait_until(lambda: newest_step(out), driver)
        victim.kill()
        wait_until(lambda: not is_alive(survivor))
        reached = newest_step(out)
        wait_until(lambda: newest_step(out) > reached, driver)
        children = psutil.Process(driver.pid).children(recursive=True)
    finally:
        driver.kill()
    _, log = driver.communicate(timeout=PATIENCE)
    assert "crashed, and goes on from its checkpoint: a rank's process was killed" in log
    wait_until(lambda: not any(map(is_alive, children)))
    assert describe_job(out)["state"] == "dead"
    assert len(list(out.glob("logs/*.tar.gz"))) == 1

    *_, older, newer = sorted(out.glob("trials/*/checkpoints/step-*"))
    flip_a_byte(newer / "rows-00001.safetensors")
    log = run(*arguments).stderr
    assert f"warning: RotE-altern-000: {newer}/rows-00001.safetensors: corrupt" in log
    assert f"falling back to {older.name}" in log
    export_best(out, None, tmp_path / "best")
    assert_as_if_unbroken(tmp_path / "best", dataset, tmp_path / "unbroken", ranks=2)


def impatient():
    return mock.patch.multiple(
        stopping, _SECONDS_OF_A_STALL=4, _SECONDS_OF_GRACE=0, _SECONDS_TO_UNWIND=1
    )


def test_a_frozen_rank_is_named_and_one_sigterm_ends_the_run(dataset, tmp_path, caplog):
    def freeze():
        wait_until(lambda: newest_step(tmp_path) and read_status(tmp_path)["progress"])
        [victim] = (each for each in multiprocessing.active_children() if each.name == "rank 1")
        os.kill(victim.pid, signal.SIGSTOP)
        wait_until(lambda: f"rank 1 has stalled: process {victim.pid} on " in caplog.text)
        status = read_status(tmp_path)
        os.kill(os.getpid(), signal.SIGTERM)
        return victim, status

    settings = small_settings("kg.epochs=1000000", "checkpoint_seconds=0.2")
    with impatient(), ThreadPoolExecutor(1) as thread:
        frozen = thread.submit(freeze)
        with pytest.raises(StoppedError, match=r"without waiting for .*rank 1 of"):
            train(dataset.folder, tmp_path, settings, 2, id)
    victim, status = frozen.result()
    assert (1 in status["stalled"], status["progress"], victim.is_alive()) == (True, None, False)
    assert (read_status(tmp_path)["state"], list(tmp_path.glob("**/.*"))) == ("paused", [])


def run_impatiently(arguments, log, variables):
    os.environ.update(variables)
    with impatient():
        _run_main(["mugdist", *map(str, arguments)], ".", [os.devnull, log])


def start_impatiently(arguments, log, **variables):
    log.touch()
    (process := WARM.Process(target=run_impatiently, args=(arguments, log, variables))).start()
    return process


def test_a_launchers_rank_names_a_frozen_one_and_stops_inside_a_collective(dataset, tmp_path):
    out, logs = tmp_path / "run", [tmp_path / "log0", tmp_path / "log1"]
    endless = [*SMALL, "threads=1", "kg.epochs=1000000", "checkpoint_seconds=0.2"]
    with reserve_port(LOOPBACK) as port:
        world = {"WORLD_SIZE": "2", "MASTER_ADDR": LOOPBACK, mailboxes.SWITCH: "0"}
        world["MASTER_PORT"] = str(port.getsockname()[1])
        arguments = ["train", dataset.folder, "--out", out, *endless]
        ranks = [start_impatiently(arguments, logs[r], RANK=str(r), **world) for r in (0, 1)]
        try:
            wait_until(lambda: newest_step(out) or not ranks[0].is_alive())
            os.kill(ranks[0].pid, signal.SIGSTOP)
            wait_until(lambda: "rank 0 has stalled" in logs[1].read_text())
            ranks[1].terminate()
            ranks[1].join(PATIENCE)
        finally:
            for rank in ranks:
                rank.kill()
    assert ranks[1].exitcode == 130, logs[1].read_text()


def test_a_frozen_trial_is_named_and_one_sigterm_ends_the_sweep(command, tmp_path):
    out, endless = tmp_path / "sweep", ["trials=1", "kg.epochs=1000000", "checkpoint_seconds=1"]
    driver = start_impatiently(command(out, *ONE_SEARCH, *endless), log := tmp_path / "log")
    try:
        wait_until(lambda: newest_step(out) or not driver.is_alive())
        [rank] = filter(is_lone_rank, psutil.Process(driver.pid).children(recursive=True))
        rank.suspend()
        wait_until(lambda: "RotE-altern-000: rank 0 has stalled" in log.read_text())
        with impatient():
            status = read_status(out)
        driver.terminate()
        driver.join(PATIENCE)
    finally:
        driver.kill()
    assert status["stalled"] == {"RotE-altern-000": [0]}
    assert (status["seconds_of_work_left"], status["examples_per_second"]) == (None, None)
    assert (driver.exitcode, status_of(out)["counts"]["paused"]) == (130, 1), log.read_text()
    wait_until(lambda: not is_alive(rank))


def is_raylet(process):
    with contextlib.suppress(psutil.Error):
        return process.name() == "raylet"


def test_a_sweep_whose_ray_dies_ends_and_says_so(command, tmp_path):
    driver = start(*command(tmp_path, *ONE_SEARCH, "trials=1", "kg.epochs=1000000"))
    try:
        wait_until(lambda: any(tmp_path.glob("tune/*")), driver)
        children = psutil.Process(driver.pid).children(recursive=True)
        next(filter(is_raylet, children)).kill()
        _, log = driver.communicate(timeout=PATIENCE)
    finally:
        driver.kill()
    assert driver.returncode == 75, log
    assert "(Ray's raylet was killed by SIGKILL)" in log
    wait_until(lambda: not any(map(is_alive, children)))


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "none", disk]).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk, leaving):
    space = os.statvfs(disk)
    (disk / "filler").write_bytes(bytes(space.f_bavail * space.f_frsize - leaving))


@pytest.mark.parametrize("leaving", [0, 16_384, 40_960], ids=["nothing", "some rows", "all rows"])
def test_a_disk_that_fills_during_a_checkpoint(dataset, small_disk, tmp_path, leaving):
    out, settings, saved = small_disk / "run", small_settings("checkpoint_seconds=0"), {}

    def fill_after_two_rounds(done):
        if done.step == 64:
            saved.update(folder_bytes(out / "checkpoints"))
            fill(small_disk, leaving)

    with pytest.raises(DiskFullError, match=r"step-000000096.*no space is left"):
        train(dataset.folder, out, settings, 1, fill_after_two_rounds)
    assert folder_bytes(out / "checkpoints") == saved
    (small_disk / "filler").unlink()
    train(dataset.folder, out, settings, 1, id)
    assert_as_if_unbroken(out, dataset, tmp_path / "unbroken")


def test_a_run_is_refused_only_if_its_disk_cannot_hold_its_end(dataset, small_disk, caplog):
    out, table = small_disk / "run", 4 * dataset.manifest.words * (128 + 2)
    fill(small_disk, leaving=int(1.5 * table))
    with pytest.raises(DiskFullError, match=r"MiB for a checkpoint, .* for the model\), and has"):
        train(dataset.folder, out, small_settings("dim=128"), 1, pytest.fail)
    assert not out.exists()
    (small_disk / "filler").unlink()
    fill(small_disk, leaving=int(2.9 * table))
    assert train(dataset.folder, out, small_settings("dim=128"), 1, id).exists()
    assert "for 3 checkpoints" in caplog.text


@pytest.mark.parametrize("file", ["memory.max", "memory.limit_in_bytes"])
def test_a_run_or_a_sweep_beyond_its_control_group_is_refused(dataset, tmp_path, monkeypatch, file):
    monkeypatch.setattr(machine, "_control_groups", lambda: [tmp_path / "step", tmp_path])
    monkeypatch.setattr(psutil, "swap_memory", lambda: mock.Mock(total=0))
    (tmp_path / file).write_text(f"{64 * 2**20}\n")
    with pytest.raises(MugdistError, match=r"MiB of memory for its table .* allows 64.0 MiB"):
        train(dataset.folder, tmp_path / "run", small_settings(), 1, pytest.fail)
    with pytest.raises(MugdistError, match=r"does not fit in 0.1 GiB"):
        sweep(
            define(settings=small_settings(), objective="mrr"),
            dataset.folder,
            None,
            tmp_path / "sweep",
        )
    assert [path.name for path in tmp_path.iterdir()] == [file]


def run_as_if_the_disk_filled_later(arguments, log):
    with mock.patch("mugdist.sweep.run.require_disk_for_trials"):
        _run_main(["mugdist", *map(str, arguments)], ".", [os.devnull, log])


def test_a_full_disk_ends_a_sweep_at_once_and_keeps_its_leader(command, small_disk, tmp_path):
    out = small_disk / "sweep"
    arguments = command(out, *ONE_SEARCH, "dim=128", "concurrency=1")
    run(*arguments, "trials=1")
    fill(small_disk, leaving=100_000)  # enough for records, but not for a table
    assert "MiB for a trial's " in run(*arguments, "trials=9", status=1).stderr
    args = [*arguments, "trials=9"], (log := tmp_path / "log")
    (driver := WARM.Process(target=run_as_if_the_disk_filled_later, args=args)).start()
    driver.join(PATIENCE)
    assert (driver.exitcode, "no space is left" in log.read_text().splitlines()[-1]) == (1, True)
    counts = status_of(out)["counts"]
    assert (counts["finished"], counts["paused"], counts["pending"]) == (1, 1, 7)
    assert export_best(out, None, tmp_path / "best").trial.number == 0


# Gathering these negatives takes 7 GB.
GREEDY = ["dim=512", "batch_size=2048", "sampler=independent", "negatives=2000", "backend=torch"]


def test_a_trial_or_rank_that_is_killed_for_memory_is_called_that(
    command, dataset, memory_limit, tmp_path
):
    limited = ["sh", "-c", f'echo $$ > {memory_limit(megabytes=2000)} && exec "$@"', "sh"]
    arguments = command(tmp_path / "sweep", *ONE_SEARCH, "trials=1", *GREEDY)
    run(*arguments, launcher=limited, status=1)
    [trial] = status_of(tmp_path / "sweep")["trials"].values()
    assert "a rank ran out of memory" in trial["error"].splitlines()[-1]
    arguments = ["train", dataset.folder, "--out", tmp_path / "run", "--ranks", 2, *SMALL, *GREEDY]
    assert "ran out of memory; ask" in run(*arguments, launcher=limited, status=1).stderr
