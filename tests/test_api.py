"""The commands of `mugdist.api` that run in a child process."""

import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import PATIENCE, assert_same_bits, is_alive, newest_step, wait_until

from mugdist import MugdistError, StoppedError, api
from mugdist.commands.child import call_in_child

TINY = {"dim": 16, "batch_size": 256, "device": "cpu", "threads": 1}


def test_values_come_and_go_whatever_their_size():
    values = [Path("a b"), range(3), "x" * 2**22]
    assert call_in_child(list, values) == values


@pytest.mark.parametrize(
    ("code", "kind", "message"),
    [
        ("import mugdist; raise mugdist.UnknownWordError('no', ['a'], {})", LookupError, "^no$"),
        ("open('/nowhere')", MugdistError, "^/nowhere: No such file"),
        ("import os; os.kill(os.getpid(), 15); os.wait()", StoppedError, "same call resumes"),
        ("1 / 0", RuntimeError, "(?s)Traceback.*ZeroDivisionError"),
        ("import os; os.write(2, b'why'); os._exit(9)", MugdistError, "status 9\nwhy$"),
    ],
)
def test_every_failure_is_raised_in_the_caller(code, kind, message):
    with pytest.raises(kind, match=message):
        call_in_child(exec, code)


def test_the_log_keeps_its_loggers_and_levels(caplog):
    caplog.set_level("WARNING", "mugdist")
    call_in_child(logging.getLogger("mugdist.train").warning, "%d%% sure", 99)
    call_in_child(logging.getLogger("mugdist.train").info, "too low")
    assert caplog.record_tuples == [("mugdist.train", logging.WARNING, "99% sure")]


def test_training_from_a_thread_is_the_commands(dataset, finished_run, tmp_path, caplog):
    caplog.set_level("INFO", "mugdist")
    settings = TINY | {"kg": {"epochs": np.int64(10)}, "syntax.epochs": 1}
    with ThreadPoolExecutor() as pool:  # where no signal handler may be set
        model = pool.submit(api.train, dataset.folder, tmp_path / "run", **settings).result()
    assert_same_bits(model, finished_run)
    assert "training AttE-altern" in caplog.text
    assert "examples/s" in caplog.text
    with pytest.raises(MugdistError, match=r"^argument 'dims=8': unknown key 'dims'; did you"):
        api.train(dataset.folder, tmp_path / "other", dims=8)


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "send"), [(1, os.kill), (2, os.killpg)], ids=["alone", "group"])
def test_an_interrupt_saves_and_stops_a_script_without_a_main_guard(dataset, tmp_path, ranks, send):
    """A notebook interrupts its own process, and a terminal the whole group."""
    out, settings = tmp_path / "run", TINY | {"epochs": 10**5, "checkpoint_seconds": 0.5}
    (tmp_path / "script.py").write_text(
        "import signal; from mugdist import api\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler); print('begun')\n"
        f"api.train({str(dataset.folder)!r}, {str(out)!r}, ranks={ranks}, **{settings})\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    script = subprocess.Popen([sys.executable, tmp_path / "script.py"], process_group=0, **pipes)
    wait_until(lambda: newest_step(out), script)
    send(script.pid, signal.SIGINT)
    output, log = script.communicate(timeout=PATIENCE)
    assert (output, log.splitlines()[-1]) == ("begun\n", "KeyboardInterrupt")
    assert f"stopped and saved at step {newest_step(out):,}" in log
    assert [path.name for path in out.iterdir()] == ["checkpoints"]


@pytest.mark.slow
def test_a_training_saves_and_stops_when_its_caller_is_killed(dataset, tmp_path):
    out, settings = tmp_path / "run", TINY | {"epochs": 10**5, "checkpoint_seconds": 0.5}
    call = f"api.train({str(dataset.folder)!r}, {str(out)!r}, **{settings})"
    script = subprocess.Popen([sys.executable, "-c", f"from mugdist import api; {call}"])
    wait_until(lambda: newest_step(out), script)
    [child] = psutil.Process(script.pid).children()
    script.kill()
    script.wait()
    wait_until(lambda: not is_alive(child))
    assert [path.name for path in out.iterdir()] == ["checkpoints"]
