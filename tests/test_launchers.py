"""`train` and `doctor` under real launchers. srun is in test_cluster."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from support import (
    MUGDIST,
    PATIENCE,
    SMALL,
    assert_same_bits,
    newest_step,
    run,
    small_settings,
    start,
    wait_until,
)

from mugdist.cluster.network import LOOPBACK, reserve_port
from mugdist.cluster.processes import Launch, find_launch
from mugdist.config.settings import Settings
from mugdist.errors import MugdistError
from mugdist.parallel import launched
from mugdist.train.run import train

pytestmark = pytest.mark.slow

BIN = Path(sys.executable).parent
MPIEXEC = [BIN / "mpiexec", "-n", 2]


@pytest.fixture(scope="module")
def on_two_ranks(dataset, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    train(dataset.folder, out, small_settings(), 2, id)
    return out


@pytest.mark.parametrize("launcher", ["mpiexec", "torchrun", "deepspeed"])
def test_a_launchers_ranks_train_like_local_ones(dataset, on_two_ranks, tmp_path, launcher):
    arguments = ["train", dataset.folder, "--out", tmp_path, *SMALL, "threads=1"]
    with reserve_port(LOOPBACK) as port:
        master = ["--master_addr", LOOPBACK, "--master_port", port.getsockname()[1]]
        command = {
            "mpiexec": [*MPIEXEC, *MUGDIST],
            "torchrun": [BIN / "torchrun", *master, "--nproc_per_node", 2, "--module", "mugdist"],
            "deepspeed": [BIN / "deepspeed", *master, "--num_gpus", 2, "--module", "mugdist"],
        }[launcher]
        done = subprocess.run(
            list(map(str, [*command, *arguments])), capture_output=True, text=True, timeout=PATIENCE
        )
    assert done.returncode == 0, done.stderr
    assert (done.stdout.count("The model is in"), done.stderr.count("2 x cpu")) == (1, 1)
    assert_same_bits(tmp_path, on_two_ranks)


def test_a_mistake_is_told_once(dataset, tmp_path):
    failed = run(
        "train", dataset.folder, "--out", tmp_path / "run", "dim=7", launcher=MPIEXEC, status=1
    )
    assert failed.stderr.count("must be even") == 1
    assert not list(tmp_path.iterdir())


def test_a_rank_whose_launcher_leaves_it_alone_ends_when_another_dies(dataset, tmp_path):
    arguments = ["train", dataset.folder, "--out", tmp_path, *SMALL, "kg.epochs=1000000"]
    with reserve_port(LOOPBACK) as port:
        world = [
            "env",
            "WORLD_SIZE=2",
            f"MASTER_ADDR={LOOPBACK}",
            f"MASTER_PORT={port.getsockname()[1]}",
        ]
        ranks = [
            start(*arguments, "checkpoint_seconds=0.2", launcher=[*world, f"RANK={r}"])
            for r in (0, 1)
        ]
        try:
            wait_until(lambda: newest_step(tmp_path), ranks[0])
            ranks[1].kill()
            _, log = ranks[0].communicate(timeout=PATIENCE)
        finally:
            for rank in ranks:
                rank.kill()
                rank.communicate()
    assert ranks[0].returncode == 1
    assert log.splitlines()[-1].startswith("error: rank 0 lost contact")


SRUN = {"SLURM_PROCID": "2", "SLURM_STEP_NUM_TASKS": "4", "SLURM_STEP_NODELIST": "n[1-2]"}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, None),  # a batch script
        (SRUN, ("srun", 2, 4)),
        (SRUN | {"PMI_RANK": "2", "PMI_SIZE": "4"}, ("srun", 2, 4)),
        (SRUN | {"SLURM_PTY_PORT": "1"}, None),
        (SRUN | {"RANK": "5", "WORLD_SIZE": "8", "MASTER_ADDR": "n1"}, ("torchrun", 5, 8)),
        (SRUN | {"OMPI_COMM_WORLD_RANK": "5", "OMPI_COMM_WORLD_SIZE": "8"}, ("mpiexec", 5, 8)),
        ({"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "n1"}, None),
    ],
)
def test_the_innermost_launcher_counts(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", variables)
    assert find_launch() == expected


@pytest.mark.parametrize(
    ("visible", "devices"),
    [
        (["0,1", "0,1"], ["cuda:0", "cuda:1"]),
        (["0", "1"], ["cuda:0", "cuda:0"]),
        (["0", "0"], None),
    ],
)
def test_ranks_divide_the_gpus_that_they_see_and_avoid_those_they_do_not(
    monkeypatch, visible, devices
):
    store, seen = torch.distributed.HashStore(), threading.local()

    class Environment(dict):
        def get(self, name, default=None):
            return seen.gpus if name == "CUDA_VISIBLE_DEVICES" else default

    def place_rank(rank):
        seen.gpus = visible[rank]
        met = launched.Rendezvous(Launch("srun", rank, 2), store, None, Path())
        return met.join(Settings())[0].device

    monkeypatch.setattr(os, "environ", variables := Environment(SLURM_JOB_ID="7"))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(seen.gpus.split(",")))
    monkeypatch.setattr(launched, "join_world", lambda seat: seat)
    with ThreadPoolExecutor(2) as ranks:
        if devices:
            assert list(ranks.map(place_rank, (0, 1))) == devices
            hidden = {"NCCL_P2P_DISABLE": "1", "NCCL_NVLS_ENABLE": "0"} if visible[0] == "0" else {}
            assert variables == {"SLURM_JOB_ID": "7"} | hidden
        else:
            with pytest.raises(MugdistError, match="each rank needs its own GPU"):
                list(ranks.map(place_rank, (0, 1)))


def test_the_doctor_tries_this_machine():
    report = run("doctor").stdout
    assert "cpu: the numba step agrees with PyTorch's" in report
    assert "2 tasks met" in report
    assert "all-reduce and all-to-all are right" in report


def test_the_doctor_says_how_to_mend_what_fails(tmp_path):
    (tmp_path / "h5py-2.0.dist-info").mkdir()
    (tmp_path / "h5py-2.0.dist-info/METADATA").write_text("Name: h5py\nVersion: 2.0\n")
    faults = {"PYTHONPATH": tmp_path, "MPI4PY_LIBMPI": tmp_path / "none.so"}
    faults |= {"GLOO_SOCKET_IFNAME": "ib9", "CUDA_VISIBLE_DEVICES": ""}
    failed = run("doctor", status=1, env=os.environ | {k: str(v) for k, v in faults.items()})
    for words in ("h5py is 2.0, but must be", "load your site's MPI", "ib9", "set GLOO_SOCKET_"):
        assert words in failed.stdout
    assert "failed checks: Python, " in failed.stderr
