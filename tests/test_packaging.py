"""A wheel and an install from git, used outside the checkout."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from support import PATIENCE, ROOT, folder_bytes, run, status_of

pytestmark = pytest.mark.slow

OFFLINE = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]


def call(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installs(tmp_path_factory):
    """Folders that hold the package alone; its dependencies are the tests' own."""
    folder = tmp_path_factory.mktemp("packaging")
    source = folder / "source"
    for name in ("mugdist", "slurm", "tune"):
        shutil.copytree(ROOT / name, source / name, True, shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    (source / "slurm/site.sh").write_text("# private\n")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], ["commit", "--message", "All"]):
        call("git", *identity, *words, cwd=source)
    pip = [sys.executable, "-m", "pip"]
    call(*pip, "wheel", *OFFLINE, "--wheel-dir", folder, source)
    ways = {"wheel": next(folder.glob("*.whl")), "git": f"git+file://{source}"}
    for name, what in ways.items():
        call(*pip, "install", *OFFLINE, "--no-compile", "--target", folder / name, what)
    shutil.rmtree(source)
    return [folder / name for name in ways]


def installed(site, *words, cwd):
    environment = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": ""}
    return call(site / "bin/mugdist", *words, cwd=cwd, env=environment)


def test_both_hold_the_whole_package(installs):
    wheel, git = (folder_bytes(site / "mugdist") for site in installs)
    assert wheel == git
    own = {name for name in folder_bytes(ROOT / "mugdist") if "__pycache__" not in name}
    shipped = [*ROOT.glob("slurm/*.sh"), *ROOT.glob("tune/*.yaml")]
    own |= {f"shipped/{path.relative_to(ROOT)}" for path in shipped if path.name != "site.sh"}
    assert set(wheel) == own


def test_init_writes_scripts_that_run_and_keeps_changes(installs, tmp_path):
    site, work = installs[1], tmp_path / "my work"
    installed(site, "init", work, cwd=tmp_path)
    assert folder_bytes(work / "tune") == folder_bytes(ROOT / "tune")
    environment = {"PYTHONPATH": str(site), "PATH": "/usr/bin:/bin"}
    assert "tune/paper.yaml" in call("slurm/sweep.sh", "--help", cwd=work, env=environment)
    (work / "tune/paper.yaml").write_text("mine")
    assert "kept      tune/paper.yaml" in installed(site, "init", cwd=work)
    assert (work / "tune/paper.yaml").read_text() == "mine"


def lend_compiled_kernels(site):
    """The cache goes by the sources' content, so it holds for a copy of them."""
    cache = "mugdist/__pycache__/numba"
    shutil.copytree(ROOT / cache, site / cache, dirs_exist_ok=True)


def test_the_demo_runs_and_runs_again(installs, finished_run, tmp_path):
    demo = tmp_path / "my demo"
    lend_compiled_kernels(installs[0])  # which the run has compiled
    shown = installed(installs[0], "demo", demo, cwd=tmp_path)
    assert "synthetic" in shown
    answers = " ".join(shown.split("$ mugdist entails")[1].split())
    assert re.search("red car vehicle yes .* fake gun weapon no .* dogs animals yes", answers)
    assert list(installs[0].glob("mugdist/sweep/__pycache__/trial.*"))  # it was that copy
    assert status_of(demo / "sweep")["winner"]["validation_accuracy"] > 0.55
    assert (demo / "report/figures/figure-8.png").exists()
    assert "Already prepared" in run("demo", demo).stdout
    assert "holds other files" in run("demo", tmp_path, status=1).stderr
