"""The fixtures that boot the cluster, and leave it clean after each test."""

import functools
import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import wait_until

from cluster import DEBIAN13, FOR_ALL_TESTS, HOST, NODES, PROGRAMS, Cluster


@pytest.fixture
def system():
    return FOR_ALL_TESTS or HOST


def find_system(system):
    """Its folder, or None for the host's. Ends the test if that cluster cannot boot here."""
    assert system in (HOST, DEBIAN13), "MUGDIST_TEST_SYSTEM names no system"
    path, folder = f"{os.environ['PATH']}:/usr/sbin", os.environ.get("MUGDIST_TEST_DEBIAN13")
    lacking = [name for name in (*PROGRAMS, "chromium") if not shutil.which(name, path=path)]
    if not lacking and subprocess.run(["unshare", "--net", "--pid", "--fork", "true"]).returncode:
        lacking = ["root, for namespaces"]
    if system == DEBIAN13 and not (folder and Path(folder, "usr/sbin/slurmd").exists()):
        lacking.append("MUGDIST_TEST_DEBIAN13, a folder that tests/cluster/debian13.sh has built")
    if lacking:
        give_up = pytest.fail if os.environ.get("MUGDIST_TEST_CLUSTER") else pytest.skip
        give_up(f"the test cluster needs {', '.join(lacking)}")
    return folder if system == DEBIAN13 else None


@pytest.fixture(scope="module")
def boot(language, finished_run, tmp_path_factory):  # the run has compiled the kernels
    """Each system boots once, when a test first needs it."""
    with ExitStack() as running:

        @functools.cache
        def cluster_of(system):
            folder = find_system(system)
            cluster = Cluster(tmp_path_factory.mktemp("home"), folder)
            running.callback(cluster.close)
            cluster.adopt(language.kg, "data/wn18rr")
            cluster.adopt(language.corpus, "data/parsed/part-00.conllu")
            cluster.adopt(language.benchmarks, "data/benchmarks")
            for script in ("browse.py", "show_steps.py"):
                cluster.adopt(Path(__file__).with_name(script), script)
            return cluster

        yield cluster_of


@pytest.fixture
def booted(boot, system):
    return boot(system)


@pytest.fixture
def bare(booted):
    """Without a dataset. Every test must contact nobody, and leave only caches on the nodes."""
    yield booted
    booted.run("scancel", "--me")
    booted.wait_until_idle()
    (booted.checkout / "slurm/site.sh").unlink(missing_ok=True)
    shutil.rmtree(booted.checkout / "runs", ignore_errors=True)
    assert booted.packets_sent_outside() == [0, 0]
    for node in NODES:
        wait_until(lambda node=node: not booted.processes(node))
        left = booted.run("ls", "/run/local", on=node).split()
        assert [name for name in left if "mug" in name and not name.startswith("kernels-")] == []


@pytest.fixture
def cluster(bare, dataset):
    bare.adopt(dataset.folder, "runs/dataset")
    return bare
