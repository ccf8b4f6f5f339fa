"""What is made of Slurm's answers, for kinds of cluster that the test cluster is not."""

import getpass
import logging
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from mugdist.cluster.machine import Machine, OutOfMemoryWatch
from mugdist.cluster.ray.dashboard import tunnel
from mugdist.cluster.slurm import Allocation, Node, QueuedJob
from mugdist.cluster.steps import JobStep
from mugdist.commands.jobs import Sources, check_sources
from mugdist.config.settings import Settings
from mugdist.errors import MugdistError, StoppedError
from mugdist.model.layout import RowLayout
from mugdist.parallel.gpus import Gpus
from mugdist.parallel.sizes import TableSize
from mugdist.sweep import activity
from mugdist.sweep.definition import SweepDefinition
from mugdist.sweep.resources import announce, lay_out, survey_nodes, trials_on_each_gpu

GIB = 2**30
ANSWER = """JobId=8 ArrayJobId=7 JobName=other
     Nodes=elsewhere CPU_IDs=0 Mem=100 GRES=
JobId=7 ArrayJobId=7 JobName=my Requeue=0 job
   Account=nlp QOS=(null) Requeue=1 Restarts=2
   TimeLimit=1-00:00:00 EndTime=1800000000 Partition=gpu
   BatchHost=g10 NumNodes=4
   JOB_GRES=gpu:a100:7
     Nodes=g[09-10] CPU_IDs=0-3,8 Mem=2048 GRES=gpu:a100:2(IDX:0,3),nic:1(IDX:0)
     Nodes=mixed CPU_IDs=5 Mem=0 GRES=gpu:1g.5gb:1(IDX:0),gpu:v100(CNT:2),gpumem:9(CNT:9)
     Nodes=plain CPU_IDs=0-1 Mem=1 GRES=
   WorkDir=/home/a b
   TresPerNode=gres/gpu:a100:2
"""


def test_an_allocation_is_read_node_by_node():
    job = Allocation.parse("7", ANSWER)
    assert job.nodes == (
        Node("g10", 5, 2, 2 * GIB),
        Node("g09", 5, 2, 2 * GIB),
        Node("mixed", 1, 3, None),
        Node("plain", 2, 0, None),
    )
    assert (job.ends, job.fields["Requeue"]) == (1800000000, "1")


def test_the_resubmission_keeps_the_users_text_as_text(monkeypatch):
    monkeypatch.setenv("SLURM_SUBMIT_DIR", "/home/a b")
    script = ["slurm/sweep.sh", "space.lr=[0.1, 0.2]", "--out", "$(it's); x"]
    words = shlex.split(Allocation.parse("7", ANSWER).resubmission(script))
    assert words[:4] == ["cd", "/home/a b", "&&", "sbatch"]
    assert {"--account=nlp", "--time=1-00:00:00", "--gres=gpu:a100:2"} <= set(words)
    assert words[-4:] == script


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("OverSubscribe=OK", []),
        ("OverSubscribe=NO", ["--exclusive"]),
        ("OverSubscribe=USER", ["--exclusive=user"]),
        ("OverSubscribe=NO Exclusive=NO", []),  # as from Slurm 26.05
        ("OverSubscribe=NO Exclusive=NODE", ["--exclusive"]),
        ("OverSubscribe=NO Exclusive=MCS", ["--exclusive=mcs"]),
        ("TresPerTask=gres:gpu:2", ["--gpus-per-task=2"]),
        ("TresPerTask=cpu=4,gres/gpu:a100=2", ["--gpus-per-task=a100:2"]),
    ],
)
def test_the_resubmission_reads_each_slurms_fields(fields, expected):
    plain = shlex.split(Allocation.parse("7", ANSWER).resubmission([]))
    words = shlex.split(Allocation.parse("7", f"{ANSWER}   {fields}\n").resubmission([]))
    assert [word for word in words if word not in plain] == expected


@pytest.mark.parametrize(
    ("variables", "address", "route"),
    [
        ({}, "127.0.0.1", "-J me@login3 me@g10"),
        (
            {"SSH_CONNECTION": "192.0.2.9 5 192.0.2.1 2222"},
            "127.0.0.1",
            "-J me@192.0.2.1:2222 me@g10",
        ),
        ({"SSH_CONNECTION": "192.0.2.9 5 192.0.2.1 2222"}, "10.0.0.5", "ssh://me@192.0.2.1:2222"),
        ({"MUGDIST_LOGIN": "x@hpc.example"}, "10.0.0.5", "x@hpc.example"),
    ],
)
def test_the_tunnel_goes_through_the_login_node(monkeypatch, variables, address, route):
    monkeypatch.setattr("os.environ", {"SLURM_SUBMIT_HOST": "login3"} | variables)
    monkeypatch.setattr(getpass, "getuser", lambda: "me")
    assert tunnel(address, 99, "g10") == f"ssh -N -L 99:{address}:99 {route}"


def gpu_node(gpus, cores=32):
    return Machine(cores, gpus, 40 * GIB, 256 * GIB, "node")


def cpu_node(cores, gib):
    return Machine(cores, 0, gib * GIB, gib * GIB, "node")


def define(threads=None, **options):
    return SweepDefinition(settings=Settings(threads=threads), space={}, **options)


@pytest.mark.parametrize(
    ("machines", "options", "words", "trials", "expected", "on_one_node"),
    [
        ([gpu_node(4)] * 2, {}, 10**5, 100, ("cuda", 1, 8, 8), True),
        ([gpu_node(3)] * 2, {"ranks": 2}, 10**5, 100, ("cuda", 2, 8, 2), True),
        ([gpu_node(4)] * 2, {}, 10**5, 1, ("cuda", 1, 8, 1), True),
        ([gpu_node(2)] * 4, {"ranks": 4}, 10**5, 100, ("cuda", 4, 8, 2), False),
        ([gpu_node(2)] * 2, {}, 16 * 10**7, 100, ("cuda", 4, 8, 1), False),
        ([cpu_node(8, 64), gpu_node(2)], {}, 10**5, 100, ("cuda", 1, 8, 2), True),
        ([cpu_node(32, 4)], {}, 10**5, 100, ("cpu", 1, 8, 2), True),
        ([cpu_node(8, 16)] * 2, {}, 2 * 10**7, 100, ("cpu", 2, 8, 1), False),
    ],
)
def test_laying_out_nodes(machines, options, words, trials, expected, on_one_node):
    layout = lay_out(machines, define(**options), words, trials)
    assert (layout.resources, layout.on_one_node) == (expected, on_one_node)


@pytest.mark.parametrize(
    ("options", "words", "trials", "expected", "on_each"),
    [
        ({}, 10**5, 100, ("cuda", 1, 4, 8), 4),
        ({}, 10**5, 3, ("cuda", 1, 8, 3), 2),
        ({"concurrency": 2}, 10**5, 100, ("cuda", 1, 8, 2), 1),
        ({}, 2 * 10**7, 100, ("cuda", 1, 8, 4), 2),  # only two such tables fit
        ({"ranks": 2}, 10**5, 100, ("cuda", 2, 8, 1), 1),
    ],
)
def test_small_trials_share_a_gpu(options, words, trials, expected, on_each):
    layout = lay_out([gpu_node(2)._replace(trials_per_gpu=4)], define(**options), words, trials)
    assert (layout.resources, trials_on_each_gpu(layout)) == (expected, on_each)


@pytest.mark.parametrize(
    ("options", "words", "trials", "notices"),
    [
        ({}, 10**5, 100, []),
        ({}, 10**5, 1, ["3 GPUs stay idle with only 1 trial left, since sharding would slow"]),
        ({}, 10**8, 100, ["sharded over 2 ranks, since its 49.5 GiB and a step do not fit"]),
        ({"ranks": 4}, 10**8, 100, ["sharded over 4 ranks, as asked"]),
        ({"ranks": 4}, 10**5, 100, ["fits one GPU, but is sharded over 4 as asked"]),
    ],
)
def test_a_sweep_says_why_it_shards_or_leaves_gpus_idle(caplog, options, words, trials, notices):
    with caplog.at_level(logging.INFO):
        layout = lay_out([gpu_node(4)], define(**options), words, trials)
        announce(layout, define(**options), words, trials)
    assert all(text in said for text, said in zip(notices, caplog.messages[1:], strict=True))


@pytest.mark.parametrize("can_be_shared", [True, False])
def test_a_gpu_in_exclusive_mode_is_not_shared(monkeypatch, caplog, can_be_shared):
    node, found = Node("g1", 8, GIB, 1), Gpus(["H100"], 80 * GIB, None, can_be_shared)
    monkeypatch.setattr("mugdist.sweep.resources.require_usable", lambda *_, **__: {node: found})
    [machine] = survey_nodes([node], "auto", trials_per_gpu=3)
    assert machine.trials_per_gpu == (3 if can_be_shared else 1)
    assert ("take one process each" in caplog.text) != can_be_shared


@given(
    st.lists(st.builds(cpu_node, st.integers(1, 16), st.integers(1, 64)), min_size=1, max_size=4)
    | st.lists(st.builds(gpu_node, st.integers(1, 4), st.integers(1, 16)), min_size=1, max_size=4),
    st.none() | st.integers(1, 6),
    st.none() | st.integers(1, 4),
    st.sampled_from([10**3, 10**7, 10**8]),
    st.integers(1, 50),
)
def test_a_layout_never_promises_more_than_ray_can_place(machines, ranks, threads, words, trials):
    try:
        resources, offered, on_one_node = lay_out(
            machines, define(threads, ranks=ranks), words, trials
        )
    except MugdistError as error:
        assert "one trial needs" in str(error)  # noqa: PT017
        return
    seats = [machine.cores // resources.threads for machine in offered]
    placeable = (
        sum(n // resources.ranks for n in seats) if on_one_node else sum(seats) // resources.ranks
    )
    assert 1 <= resources.concurrency <= min(placeable, trials)
    assert (resources.ranks, resources.threads) == (
        ranks or resources.ranks,
        threads or resources.threads,
    )
    for machine, count in zip(machines, seats, strict=True):
        assert count * resources.threads <= machine.cores
        assert count <= (machine.gpus or count)
        assert count * TableSize(
            words, RowLayout(128)
        ).bytes / resources.ranks <= machine.memory * (machine.gpus or 1)


def test_a_dataset_from_other_files_is_not_taken_for_the_one_asked_for(language, dataset):
    check_sources(Sources(Path("data"), [str(language.kg)], [language.corpus]), dataset.folder)
    with pytest.raises(MugdistError, match="was prepared from other files"):
        check_sources(Sources(Path("data"), [str(language.kg)], []), dataset.folder)


def test_another_jobs_kill_does_not_turn_a_stop_into_a_failure(monkeypatch):
    monkeypatch.setattr(OutOfMemoryWatch, "kills", 1)
    with pytest.raises(StoppedError):
        JobStep("training", ["sh", "-c", "exit 130"]).run()
    for ending in ("exit 137", "echo 'srun: error: n1: task 0: Out Of Memory' >&2; exit 1"):
        with pytest.raises(MugdistError, match="training ran out of memory"):
            JobStep("training", ["sh", "-c", ending]).run()


@pytest.mark.parametrize(
    ("command", "submitted", "folder"),
    [
        ("/c/slurm/sweep.sh", "", "runs/sweep"),
        ("/c/slurm/sweep.sh --out a b x.yaml dim=8", "", "a b"),
        ("/c/slurm/sweep.sh", "sbatch --output=log slurm/sweep.sh --out=a --data d", "a"),
        ("/c/slurm/train.sh --out a", "", None),
    ],
)
def test_a_pending_job_is_found_by_its_folder(monkeypatch, tmp_path, command, submitted, folder):
    queue = [QueuedJob("7", "PENDING", "Priority", str(tmp_path), command)]
    monkeypatch.setattr(activity, "own_jobs", lambda: queue)
    monkeypatch.setattr(activity, "submit_line", lambda _: submitted)
    found = [name for name in ("runs/sweep", "a", "a b") if activity.describe_job(tmp_path / name)]
    assert found == ([folder] if folder else [])


def test_a_silent_controller_does_not_make_a_job_dead(monkeypatch, tmp_path):
    record = {"folder": str(tmp_path), "host": "n1", "started": 0, "concurrency": 1}
    activity.JobRecord(slurm_job="7", **record).write(tmp_path)
    for queue, state in ((None, "unknown"), ([], "dead")):
        monkeypatch.setattr(activity, "own_jobs", lambda queue=queue: queue)
        assert activity.describe_job(tmp_path)["state"] == state


@pytest.mark.parametrize(
    ("site", "expected"),
    [
        ("export SEEN=yes\n", "yes sweep a b"),
        (
            "\ufeff# caf\xe9\r\nexport SEEN=yes\r\nset -- other\r\n[ -d /none ] && SEEN=no",
            "yes sweep a b",
        ),
        ("export SEEN=yes\nsource harmless.sh\n", "yes sweep a b"),
        ("true\nfalse\ntrue\n", "error: slurm/site.sh:2: this line failed"),
        ("if true\n", "error: slurm/site.sh is not valid bash; see above"),
    ],
)
def test_the_site_file_as_people_save_it(tmp_path, site, expected):
    shutil.copytree(ROOT / "slurm", tmp_path / "slurm")
    (tmp_path / "slurm/site.sh").write_bytes(site.encode())
    (tmp_path / "harmless.sh").write_text("false\ntrue\n")
    (tmp_path / "python").write_text('#!/bin/sh\n[ "$1" = -c ] || echo "$SEEN $3 $4"\n')
    (tmp_path / "python").chmod(0o755)
    variables = {"PATH": os.environ["PATH"], "MUGDIST_PYTHON": "./python"}
    done = subprocess.run(
        ["slurm/sweep.sh", "a b"], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert (done.stdout + done.stderr).splitlines()[-1] == expected
    assert done.returncode == expected.startswith("error")
