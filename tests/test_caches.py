"""A cache that is read-only, damaged or shared never stops a run. Triton's is with its compiler."""

import os
import shutil
import subprocess
import sys
from unittest import mock

import pytest
from support import PATIENCE, ROOT, SMALL, assert_same_bits, run

from mugdist.cluster.ray.setup import _private_home, scratch_folder
from mugdist.disk.scratch import temporary_caches
from mugdist.numerics import jit

DRAW = (
    "import numpy as np, sys; from mugdist.numerics.hashing import draws; "
    "print(draws(np.uint64(1), np.arange(3, dtype=sys.argv[1])), len(draws.stats.cache_hits))"
)


def start_drawing(cache, dtype="int64", **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)} | variables
    command = [sys.executable, "-c", DRAW, dtype]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def outcome(process):
    """Return the numbers, and whether their code came from the cache."""
    numbers, _, hits = process.communicate(timeout=PATIENCE)[0].rpartition(" ")
    assert process.returncode == 0
    return numbers, bool(int(hits))


@pytest.mark.slow
def test_a_damaged_file_is_compiled_again_and_replaced(tmp_path):
    numbers, was_cached = outcome(start_drawing(tmp_path))
    assert not was_cached
    [path] = tmp_path.glob("numba/*")
    whole = path.read_bytes()
    for damaged in (b"", whole[:-9], whole[:500] + bytes(9) + whole[509:]):
        path.write_bytes(damaged)
        assert outcome(start_drawing(tmp_path)) == (numbers, False)
    assert outcome(start_drawing(tmp_path)) == (numbers, True)


@pytest.mark.slow
def test_processes_and_types_of_cpu_that_compile_at_once_do_not_collide(tmp_path):
    kinds = [{}, {"dtype": "int32"}, {"NUMBA_CPU_NAME": "generic"}]
    racing = [start_drawing(tmp_path, **kind) for kind in kinds * 2]
    [numbers] = {outcome(process)[0] for process in racing}
    assert len(list(tmp_path.glob("numba/*"))) == len(kinds)
    assert {outcome(start_drawing(tmp_path, **kind)) for kind in kinds} == {(numbers, True)}


def test_an_unusable_folder_gives_way_to_the_nodes_own(tmp_path):
    for was_cached in (False, True):
        assert outcome(start_drawing("/proc/none", TMPDIR=str(tmp_path)))[1] == was_cached
    assert len(list(tmp_path.glob("kernels-mugdist-*/numba/*"))) == 1


def test_a_temporary_folder_that_others_can_write_to_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    own = next(temporary_caches())
    assert own.parent == tmp_path
    own.chmod(0o777)
    assert own not in temporary_caches()
    own.rmdir()
    own.symlink_to(tmp_path)
    assert own not in temporary_caches()


@pytest.mark.parametrize(
    "edited", ["kernels/series.py", "model/hyperbolic.py", "numerics/hashing.py", "train/new.py"]
)
def test_any_source_that_a_kernel_may_use_is_part_of_its_identity(tmp_path, monkeypatch, edited):
    monkeypatch.setattr(jit, "_PACKAGE", tmp_path)
    (tmp_path / edited).parent.mkdir(exist_ok=True)
    digests = set()
    for value in (1, 2):
        (tmp_path / edited).write_text(f"TERMS = {value}")
        digests.add(jit._sources_digest.__wrapped__(tmp_path / "train"))
    assert len(digests) == 2


def test_a_sweeps_workers_cache_where_the_next_job_looks(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with scratch_folder() as scratch, mock.patch.dict(os.environ, _private_home(scratch, "token")):
        assert os.environ["TMPDIR"] == str(scratch)
        (next(temporary_caches()) / "kernel").touch()
    assert (next(temporary_caches()) / "kernel").exists()


@pytest.mark.slow
def test_a_read_only_install_and_home_prepare_train_and_pull(language, finished_run, tmp_path):
    """As in a container's image, which ships the compiled step but not the other kernels."""
    image, work = tmp_path / "image", tmp_path / "work"
    shutil.copytree(ROOT / "mugdist", image / "mugdist", symlinks=True)
    for path in image.glob("mugdist/__pycache__/numba/mugdist.numerics.hashing.*"):
        path.unlink()
    mounting = f'mount --bind -o ro {image} {image} && exec "$@"'
    launcher = ["unshare", "--mount", "sh", "-c", mounting, "sh"]
    if subprocess.run([*launcher, "true"]).returncode:
        pytest.skip("needs the right to mount")
    work.mkdir()
    variables = {"PYTHONPATH": str(image), "HOME": str(image), "TMPDIR": str(work)}
    inherited = {k: v for k, v in os.environ.items() if not k.endswith(("CACHE_HOME", "CACHE_DIR"))}
    where = {"launcher": launcher, "env": inherited | variables, "cwd": work}

    inputs = "--kg", language.kg, "--corpus", language.corpus, "--shard-triples", 700
    run("prepare", *inputs, "--out", "dataset", **where)
    run("train", "dataset", "--out", "run", *SMALL, "threads=1", **where)
    assert_same_bits(work / "run", finished_run)
    run("best", ROOT / "tests/stored/version-1/sweep", "--out", "model", **where)
    assert any(work.glob("kernels-mugdist-*/numba/mugdist.numerics.hashing.*"))
