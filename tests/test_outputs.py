"""An output has one writer, names itself when the disk is full, and clears what the dead left."""

import os
import subprocess
import sys
import tempfile

import pytest
from support import PATIENCE, ROOT, run

from mugdist.disk.lock import sole_writer
from mugdist.disk.scratch import temporary_folder
from mugdist.disk.storage import staging_path

STORED = ROOT / "tests/stored/version-1"
WRITERS = {
    "best": ["best", STORED / "sweep", "--out"],
    "export": ["export", STORED / "model", "--out"],
    "report": ["report", STORED / "sweep", "--out"],
    "prepare": ["prepare", "--kg", ROOT / "tests/cases/ntriples/plain.nt", "--out"],
}
writers = pytest.mark.parametrize("command", WRITERS.values(), ids=WRITERS)


@writers
def test_a_second_writer_is_refused_and_a_rerun_clears_leftovers(tmp_path, command):
    with sole_writer(out := tmp_path / "out"):
        assert f"is being written by process {os.getpid()}" in run(*command, out, status=1).stderr
        staging_path(out).mkdir()
    run(*command, out)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@writers
def test_a_full_disk_names_the_output(tmp_path, command):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    # The lock takes the only page.
    mount = 'mount -t tmpfs -o size=4k tmpfs "$0" && exec "$@"'
    launcher = "unshare", "--mount", "sh", "-c", mount, tmp_path
    log = run(*command, tmp_path / "out", launcher=launcher, status=1).stderr
    assert f"error: {tmp_path / 'out'}: no space is left" in log


def test_only_a_dead_processs_temporary_folder_is_cleared(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (users := tmp_path / "mugs").mkdir()
    killed = (
        "import os; from mugdist.disk.scratch import temporary_folder as t\n"
        f"with t({str(tmp_path)!r}): os._exit(0)"
    )
    with temporary_folder() as living:
        subprocess.run([sys.executable, "-c", killed], check=True, timeout=PATIENCE)
        assert len([*tmp_path.iterdir()]) == 3
        with temporary_folder() as new:
            assert {*tmp_path.iterdir()} == {users, living, new}
