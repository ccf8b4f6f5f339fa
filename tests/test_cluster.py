"""The real job scripts on a real two-node Slurm, as an unprivileged user."""

import json
import lzma
import os
import re
import shlex
import shutil
import signal
import stat
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from cluster import NODES, PROGRAMS, Cluster, Job
from mirror import build_mirror
from support import (
    ONE_SEARCH,
    SMALL,
    assert_as_if_unbroken,
    assert_same_bits,
    folder_bytes,
    has_joined_a_world,
    is_rank,
    make_dataset,
    newest_step,
    run,
    status_of,
    wait_until,
)

from mugdist.cluster.slurm import expand_hosts
from mugdist.data.dataset import Dataset
from mugdist.parallel.mailboxes import SWITCH
from mugdist.train.checkpoint import Checkpoint

SWEEP = ["slurm/sweep.sh", "tune/workstation.yaml", *SMALL, *ONE_SEARCH]
ENDLESS = ["kg.epochs=1000000", "checkpoint_seconds=1"]


@pytest.fixture(scope="module")
def booted(language, finished_run, tmp_path_factory):  # the run has compiled the kernels
    path = f"{os.environ['PATH']}:/usr/sbin"
    lacking = [name for name in (*PROGRAMS, "chromium") if not shutil.which(name, path=path)]
    if not lacking and subprocess.run(["unshare", "--net", "--pid", "--fork", "true"]).returncode:
        lacking = ["root, for namespaces"]
    if lacking:
        give_up = pytest.fail if os.environ.get("MUGDIST_TEST_CLUSTER") else pytest.skip
        give_up(f"the test cluster needs {', '.join(lacking)}")
    cluster = Cluster(tmp_path_factory.mktemp("home"))
    try:
        cluster.adopt(language.kg, "data/wn18rr")
        cluster.adopt(language.corpus, "data/parsed/part-00.conllu")
        cluster.adopt(language.benchmarks, "data/benchmarks")
        cluster.adopt(Path(__file__).with_name("cluster") / "browse.py", "browse.py")
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def bare(booted):
    """Without a dataset. Every test must leave the nodes clean, having contacted nobody."""
    yield booted
    booted.run("scancel", "--me")
    booted.wait_until_idle()
    (booted.checkout / "slurm/site.sh").unlink(missing_ok=True)
    shutil.rmtree(booted.checkout / "runs", ignore_errors=True)
    assert booted.packets_sent_outside() == [0, 0]
    for node in NODES:
        wait_until(lambda node=node: not booted.processes(node))
        assert "mug" not in booted.run("ls", "/run/local", on=node)


@pytest.fixture
def cluster(bare, dataset):
    bare.adopt(dataset.folder, "runs/dataset")
    return bare


def job_of(cluster, sweep="runs/sweep"):
    return json.loads(cluster.mugdist("status", sweep, "--json"))["job"]


@contextmanager
def tunnelled(cluster, job):
    """Follows the first lines of its log, on the laptop."""
    url, tunnel, token_file = (line.split(": ")[1] for line in job.log.splitlines()[:3])
    ssh = cluster.start(*shlex.split(tunnel), on="laptop")
    try:
        wait_until(lambda: http_status(cluster, url) == "200", ssh, every=0.5)
        yield url, token_file
    finally:
        cluster.end_process_tree(ssh)


def http_status(cluster, url, token_file=None, on="laptop"):
    script = 'curl -s -o /dev/null -w "%{http_code}" "$1"'
    if token_file:
        script = f'sed "s/^/Authorization: Bearer /" "$2" | {script} -H @-'
    return cluster.run("sh", "-c", script, "sh", url, token_file, on=on, status=None)


def test_a_sweep_across_nodes_is_watched_preempted_resumed_and_pulled(cluster, dataset, tmp_path):
    out = cluster.checkout / "runs/sweep"
    settings = ["trials=1", "ranks=2", "kg.epochs=70", "milestones=8"]
    job = cluster.submit("--nodes=2", "--time=60", *SWEEP, *settings)
    [rank] = job.wait_for(lambda: list(filter(is_rank, cluster.processes("node2"))))
    wait_until(lambda: any(trial["evaluations"] for trial in status_of(out)["trials"].values()))
    rank.suspend()  # holds the trial, however long the rest takes
    assert re.findall(r"(node\d) \(cpu, gloo over eth0\)", job.log) in ([*NODES], [*NODES[::-1]])

    with tunnelled(cluster, job) as (url, token_file):
        assert http_status(cluster, f"{url}/api/v0/actors") == "401"
        assert http_status(cluster, f"{url}/api/v0/actors", token_file) == "200"
        browse = [
            ".venv/bin/python",
            "browse.py",
            url,
            token_file,
            "RotE-altern-Rh\\s\\d",
            "shot.png",
        ]
        seen = json.loads(cluster.run(*browse, on="laptop"))
    [point] = {
        "lr={lr} negatives={negatives}".format(**t["point"])
        for t in status_of(out)["trials"].values()
    }
    card = rf"RotE-altern-000 \d+% {point} RotE-altern-add \d+\.\d RotE-altern-Rh \d+\.\d"
    assert any(re.search(card, row) for row in seen["rows"]), seen
    assert "RotE-altern-000" in seen["log"]
    assert http_status(cluster, url.replace("localhost", "node1"), on="login") == "000"
    assert_token_is_private(cluster, job, out / "dashboard.token")

    shown = job_of(cluster)
    assert (shown["state"], shown["slurm_job"], shown["host"]) == ("running", job.number, "node1")
    assert shown["dashboard"]["tunnel"] in job.log
    assert 0 < shown["seconds_to_limit"] < 3600
    rival = cluster.submit("--nodelist=node2", *SWEEP, *settings)
    assert f"of Slurm job {job.number} on node1" in rival.wait(status=1)

    cluster.run("scontrol", "update", f"job={job.number}", "TimeLimit=3")
    job.wait_for("Slurm warns")
    cluster.run("scontrol", "update", f"job={job.number}", "TimeLimit=60", root=True)
    rank.resume()
    job.wait_for("Requeueing job")
    watched = cluster.mugdist("status", "runs/sweep", "--watch")
    log = job.wait()
    [step] = re.findall(r"paused at step ([\d,]+)", log)
    assert f"resuming from step {step}\n" in log
    assert (job.field("Restarts"), log.count("Dashboard: ")) == ("1", 2)
    assert f"Slurm job {job.number} is " in watched
    assert "Winner: " in watched.split("runs/sweep, at")[-1]
    assert sorted(path.name for path in out.iterdir()) == [
        *("job.json", "plane.json", "relations.tsv", "sweep.json", "trials", "tune"),
        "vocabulary.tsv",
    ]

    cluster.run("mv", "runs/sweep", "runs/moved")
    cluster.mugdist("best", "runs/moved", "--checkpoint", "--out", "runs/model")
    assert Checkpoint.find(cluster.checkout / "runs/model").manifest.ranks == 2
    assert_as_if_unbroken(cluster.checkout / "runs/model", dataset, tmp_path, ranks=2)


def assert_token_is_private(cluster, job, token_file):
    token = token_file.read_text().strip()
    assert stat.S_IMODE(token_file.stat().st_mode) == 0o600
    assert token not in job.log
    for node in NODES:
        assert not [p for p in cluster.processes(node) if token in str((p.cmdline(), p.environ()))]
        search = "grep -rlFf runs/sweep/dashboard.token /run/local/mug* | xargs stat -c '%a %n'"
        assert re.fullmatch(
            r"600 /run/local/mug\w+/token\n", cluster.run("sh", "-c", search, on=node)
        )


def test_two_jobs_share_a_node_and_a_new_dataset_and_scancel_saves(bare, language, tmp_path):
    plain = bare.submit("--nodelist=node1", "slurm/sweep.sh")
    other_folder = ["--out", "runs/other one", "--dashboard=internal", *ENDLESS[:1]]
    other = bare.submit("--nodes=2", *SWEEP, "trials=2", *other_folder)
    out = bare.checkout / "runs/other one"
    plain.wait_for("[1/252] RotE-kge-000")
    other.wait_for(
        lambda: out.exists() and sum(t["step"] > 0 for t in status_of(out)["trials"].values()) == 2
    )
    assert (plain.log + other.log).count("Prepared runs/dataset") == 1
    alone = make_dataset(tmp_path / "alone", language.kg, [language.corpus])
    assert (
        Dataset(bare.checkout / "runs/dataset").manifest.fingerprint == alone.manifest.fingerprint
    )

    assert "-J" not in other.log.splitlines()[1]
    with tunnelled(bare, other) as (url, token_file):
        assert http_status(bare, f"{url}/api/v0/actors", token_file) == "200"
        assert http_status(bare, f"{url}/api/v0/actors", "runs/sweep/dashboard.token") == "403"
    assert_metrics_are_exported(bare, other)

    bare.run("scancel", plain.number, other.number)
    log = other.wait(status=None)
    assert (other.field("JobState"), other.field("Restarts")) == ("CANCELLED", "0")
    for name, trial in status_of(out)["trials"].items():
        assert (trial["state"], trial["step"]) == ("paused", newest_step(out / "trials" / name)), (
            log
        )
    assert job_of(bare, "runs/other one")["state"] == "ended"


def assert_metrics_are_exported(cluster, job):
    script = """
        for scratch in /run/local/mug*; do
          sed "s/^/Authorization: Bearer /" $scratch/token > $scratch/header
          for target in $(grep -o '10[0-9.:]*' $scratch/prom_metrics_service_discovery.json); do
            curl -s -H @$scratch/header http://$target/metrics
          done
        done"""
    metric = re.compile(r'^ray_mugdist_progress\{.*trial="RotE-altern-001"', re.MULTILINE)
    job.wait_for(lambda: metric.search(cluster.run("sh", "-c", script, on="node1", status=None)))


def test_a_lost_node_and_then_a_killed_driver_lose_no_finished_work(cluster, dataset, tmp_path):
    out = cluster.checkout / "runs/sweep"
    # Ray otherwise takes a minute to give a node up.
    cluster.write(
        "slurm/site.sh",
        "export RAY_health_check_timeout_ms=4000 RAY_health_check_failure_threshold=3",
    )
    settings = ["trials=2", "kg.epochs=1000", "checkpoint_seconds=0.1", "threads=1"]
    arguments = [*SWEEP, *settings, "--dashboard=off"]
    job = cluster.submit("--nodes=2", *arguments)
    ranks = {}

    def hold_new_ranks():  # before they train
        for node in set(NODES) - ranks.keys():
            for rank in filter(is_rank, cluster.processes(node)):
                ranks[node] = rank
                rank.suspend()
        return len(ranks) == 2

    job.wait_for(hold_new_ranks)
    ranks["node2"].resume()
    wait_until(lambda: newest_step(out))
    cluster.cut_power("node2")
    try:
        job.wait_for("lost node2")
    finally:
        cluster.reboot("node2")
    ranks["node1"].resume()
    wait_until(lambda: "resuming from step" in job.log)
    next(filter(is_rank, cluster.processes("node1"))).suspend()
    assert status_of(out)["counts"]["finished"] == 1
    [finished] = (name for name, t in status_of(out)["trials"].items() if t["state"] == "finished")
    before = folder_bytes(out / "trials" / finished / "checkpoints")

    _, driver = (p for p in cluster.processes("node1") if "mugdist.cli.job" in p.cmdline())
    driver.kill()
    log = job.wait(status=137)
    assert "main process was killed by SIGKILL" in log
    [archive] = out.glob("logs/*.node1.tar.gz")
    with tarfile.open(archive) as logs:
        assert "raylet.out" in logs.getnames()
    assert folder_bytes(out / "trials" / finished / "checkpoints") == before
    assert job_of(cluster)["state"] == "dead"

    again = cluster.submit("--hold", "--nodelist=node1", *arguments)
    assert job_of(cluster) | {"state": "pending", "slurm_job": again.number} == job_of(cluster)
    cluster.run("scontrol", "release", again.number)
    assert "trials to run: 1," in again.wait()
    cluster.mugdist("best", "runs/sweep", "--out", "runs/model")
    assert_as_if_unbroken(cluster.checkout / "runs/model", dataset, tmp_path)


def test_prepare_then_train_and_resubmit_where_requeueing_is_forbidden(bare, tmp_path):
    prepared = bare.submit("--nodes=2", "--ntasks=3", "slurm/prepare.sh", "--shard-triples", 700)
    flags = ["--nodes=2", "--ntasks=3", "--no-requeue", f"--dependency=afterok:{prepared.number}"]
    settings = [*SMALL, "kg.epochs=50", "checkpoint_seconds=0"]
    job = bare.submit(*flags, "slurm/train.sh", "--out", "runs/a run", *settings)
    out = bare.checkout / "runs/a run"
    held = job.wait_for(lambda: next(filter(has_joined_a_world, bare.processes("node2")), None))
    wait_until(lambda: newest_step(out))
    held.suspend()
    bare.run("scancel", "--batch", "--signal=USR1", job.number)
    wait_until(lambda: is_pending(held, signal.SIGUSR1))
    held.resume()
    log = job.wait(status=130)
    assert "with 3 MPI tasks" in prepared.wait()
    assert f"stopped and saved at step {newest_step(out):,}" in log
    assert "cannot be requeued" in log
    again = Job(bare, bare.run("sh", "-c", log.splitlines()[-1]).split()[-1])
    assert "3 x cpu" in again.wait()
    assert sorted(path.name for path in out.iterdir()) == ["checkpoints", "model"]
    unbroken = ["train", bare.checkout / "runs/dataset", "--out", tmp_path, "--ranks", 3, *settings]
    # Shared memory adds up three ranks' gradients in another order than gloo.
    assert "through gloo" in run(*unbroken, env=os.environ | {SWITCH: "0"}).stderr
    assert_same_bits(out, tmp_path)


def test_a_preempted_training_saves_and_leaves_requeueing_to_slurm(cluster):
    out = cluster.checkout / "runs/train"
    job = cluster.submit("--nodes=2", "slurm/train.sh", *SMALL, *ENDLESS)
    job.wait_for(lambda: newest_step(out))
    urgent = cluster.submit("--partition=urgent", "--nodes=2", "--exclusive", "--wrap=sleep 600")
    urgent.wait_for(lambda: urgent.field("JobState") == "RUNNING")
    assert (job.field("JobState"), job.field("Restarts")) == ("PENDING", "1")
    assert f"stopped and saved at step {newest_step(out):,}" in job.log
    assert "waiting for Slurm" in job.log
    assert "Requeueing" not in job.log


def test_tasks_with_folders_of_their_own_train_alone(cluster):
    train = shlex.join([".venv/bin/python", "-m", "mugdist", "train", "runs/dataset", *SMALL])
    train += " --out runs/$SLURM_PROCID"
    assert cluster.run("srun", "--nodes=2", "sh", "-c", train).count("1 x cpu") == 2
    assert len(list(cluster.checkout.glob("runs/[01]/model/model.json"))) == 2


def is_pending(process, number):
    pending = re.search(r"ShdPnd:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    return int(pending, 16) >> (number - 1) & 1


def test_a_warning_in_the_first_second_requeues_but_not_for_ever(cluster):
    cluster.write("slurm/site.sh", "kill -USR1 $$")
    job = cluster.submit("slurm/train.sh", *SMALL)
    assert "3 runs in a row saved nothing new" in job.wait(status=130)
    assert (job.field("Restarts"), job.log.count("That is early")) == ("2", 3)
    assert [path.name for path in (cluster.checkout / "runs").iterdir()] == ["dataset"]


def test_mistakes_end_a_job_with_their_remedy_before_it_prepares_anything(bare):
    mistakes = {
        "nowhere/wn18rr: not found": ["slurm/sweep.sh", "--data", "nowhere"],
        "did you mean 'negatives'": ["slurm/sweep.sh", "negatvies=3"],
        "needs 3 cores, but there are 2 cores; lower ranks": [
            "--nodes=2",
            "slurm/sweep.sh",
            "ranks=3",
        ],
        "does not fit in 0.5 GiB": ["--mem=500", "slurm/sweep.sh"],
        "has 1 GPUs on node., and torch can use 0: .*install a": ["--gpus=1", "slurm/sweep.sh"],
        "the job has no GPUs; add --gpus": ["slurm/train.sh", "device=cuda"],
    }
    jobs = {message: bare.submit(*words) for message, words in mistakes.items()}
    for message, job in jobs.items():
        assert re.fullmatch(f"error: .*{message}.*\n", job.wait(status=1))
    assert not (bare.checkout / "runs").exists()
    assert "read why in slurm-" in bare.mugdist("status", "runs/sweep", status=1)
    assert "go before the script" in bare.submit("slurm/sweep.sh", "--time=9").wait(status=2)


def test_an_out_of_memory_kill_is_called_one(cluster, memory_limit):
    cluster.write("slurm/site.sh", f"echo $$ > {memory_limit(megabytes=120)}")
    assert "main process ran out of memory; ask for more" in cluster.submit(*SWEEP).wait(status=137)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--nodes=2 --ntasks=3 --gpus=3", "node1=0 node1=0,1 node1=1 node2=0 node2=0"),
        ("--ntasks=2 --cpus-per-task=2 --gpus-per-task=2", "node1=0,1 " * 3 + "node2=0,1 " * 3),
    ],
)
def test_steps_get_the_jobs_gpus_however_it_asked(bare, flags, expected):
    bare.write(
        "gpus.py",
        "from mugdist.cluster import slurm, steps\n"
        "ranks = {node: node.gpus for node in slurm.Allocation.current().nodes}\n"
        "show = ['sh', '-c', 'echo $SLURMD_NODENAME=$CUDA_VISIBLE_DEVICES']\n"
        "for tasks in (*({node: 1} for node in ranks), ranks):\n"
        "    steps.Step('', steps.srun(tasks, show, gpus=True)).run()\n",
    )
    lines = bare.submit(*flags.split(), "--wrap", ".venv/bin/python gpus.py").wait().split()
    assert sorted(lines) == expected.split()


def test_the_smoke_test_proves_two_nodes(bare):
    log = bare.submit("--nodes=2", "slurm/smoke.sh").wait()
    assert "2 tasks met, on node1, node2" in log
    assert "rank 1 on node2 (cpu, gloo over eth0)" in log
    assert re.search(r"ranks on node\d \(cpu, gloo over eth0\), node\d", log)
    assert log.endswith("This cluster can run sweeps.\n")


def test_host_lists_expand_as_slurm_expands_them(booted):
    for hosts in ("a", "gpu[08-11,20],fat", "r[1-2]n[009-010]", "n[9-11],m-[1,3],x1"):
        assert expand_hosts(hosts) == booted.run("scontrol", "show", "hostnames", hosts).split()


def test_mpi_starts_whatever_the_heap_holds(bare):
    script = (
        "import os; from mugdist.data import mpi; mpi.library(); "
        "litter = [os.urandom(size) for size in range(100, 9000, 16)][::2]; "
        "print(mpi.require_team(2).each(os.uname)[1].nodename, os.environ['MPIR_CVAR_CH4_NETMOD'])"
    )
    met = bare.run(
        "timeout", "-k1", 120, "srun", "--nodes=2", "--mpi=pmi2", ".venv/bin/python", "-c", script
    )
    assert met.split() == ["node2", "ofi"] * 2


def test_the_papers_path_from_a_mirror_to_a_model(bare, real_data, pipeline, tmp_path):
    whole = lzma.decompress((real_data / "wikipedia/text8-style.txt.xz").read_bytes())
    text = whole[:1_500_000]  # four rounds of parsing, so that the warning comes between two
    bare.write("sums", build_mirror(tmp_path / "mirror", real_data, pipeline, text))
    bare.adopt(tmp_path / "mirror", "mirror")
    (bare.checkout / "data").rename(aside := bare.checkout / "data-of-other-tests")
    try:
        serve = ["-m", "http.server", "--bind", "127.0.0.1", "--directory", "mirror", 8080]
        server = bare.start(".venv/bin/python", *serve)
        try:
            fetch = ["fetch", "data", "--mirror", "http://127.0.0.1:8080", "--checksums", "sums"]
            assert "data is complete" in bare.mugdist(*fetch, "--retries", 9)
        finally:
            bare.end_process_tree(server)
        shutil.rmtree(bare.checkout / "mirror")

        sizes = ["dim=8", "epochs=1", "negatives=2", "trials=1", "milestones=1"]
        job = bare.submit("--nodes=2", "slurm/sweep.sh", *sizes)
        job.wait_for("parsed ")
        bare.run("scancel", "--batch", "--signal=USR1", job.number)
        log = job.wait()
    finally:
        shutil.rmtree(bare.checkout / "data", ignore_errors=True)
        aside.rename(bare.checkout / "data")
    before, after = map(int, re.findall(r"and (\d+) already in", log))
    assert (before, after > 0) == (0, True)
    read = Dataset(bare.checkout / "runs/dataset").manifest.graphs["syntax"].read
    assert read["tokens"] >= len(text.split())
    status = status_of(bare.checkout / "runs/sweep")
    assert (status["finished"], len(status["configurations"])) == (True, 27)
    bare.mugdist("best", "runs/sweep", "--out", "runs/model")
    assert "vehicle" in bare.mugdist("entails", "runs/model", "red car", "vehicle")
