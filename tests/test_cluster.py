"""The real job scripts on a real two-node Slurm, as an unprivileged user."""

import json
import lzma
import os
import re
import shlex
import shutil
import signal
import tarfile
from pathlib import Path

import pytest
from cluster import DEBIAN13, HOST, NODES, Job, on
from cluster.dashboard import (
    assert_metrics_are_exported,
    assert_token_is_private,
    browsing,
    http_status,
    tunnelled,
)
from mirror import build_mirror
from support import (
    ONE_SEARCH,
    ROOT,
    SMALL,
    assert_as_if_unbroken,
    assert_same_bits,
    folder_bytes,
    has_joined_a_world,
    is_lone_rank,
    is_rank,
    make_dataset,
    newest_step,
    open_with_tune,
    run,
    status_of,
    wait_until,
)

import mugdist
from mugdist.cluster.slurm import expand_hosts
from mugdist.data.dataset import Dataset
from mugdist.parallel.mailboxes import SWITCH
from mugdist.train.checkpoint import Checkpoint

pytestmark = pytest.mark.cluster
pytest_plugins = ["cluster.fixtures"]

SWEEP = ["slurm/sweep.sh", "tune/workstation.yaml", *SMALL, *ONE_SEARCH]
ENDLESS = ["kg.epochs=1000000", "checkpoint_seconds=1"]


def job_of(cluster, sweep="runs/sweep"):
    return json.loads(cluster.mugdist("status", sweep, "--json"))["job"]


@on(DEBIAN13)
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
        [trial] = status_of(out)["trials"].values()
        with browsing(cluster, url, token_file) as see:
            see(r"Trials: 0 done, 1 running, 0 left")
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
    rank.resume()  # at once, since a stop does not wait long for a stalled rank
    cluster.run("scontrol", "update", f"job={job.number}", "TimeLimit=60", root=True)
    job.wait_for("Requeueing job")
    watched = cluster.mugdist("status", "runs/sweep", "--watch")
    log = job.wait()
    [step] = re.findall(r"paused at step ([\d,]+)", log)
    assert f"resuming from step {step}\n" in log
    assert (job.field("Restarts"), log.count("Dashboard: ")) == ("1", 2)
    assert f"Slurm job {job.number} is " in watched
    assert "Winner: " in watched.split("runs/sweep, at")[-1]
    assert sorted(path.name for path in out.iterdir()) == [
        *("counts.safetensors", "index.safetensors", "job.json", "plane.json", "relations.tsv"),
        *("sweep.json", "trials", "tune", "vocabulary.tsv", "words.txt"),
    ]

    cluster.run("mv", "runs/sweep", "runs/moved")
    [result] = open_with_tune(moved := cluster.checkout / "runs/moved")
    assert result.metrics["score"] == status_of(moved)["winner"]["score"]
    assert result.metrics_dataframe["objective"].count() == 8  # from before and after the requeue
    assert Checkpoint.find(Path(result.checkpoint.path)).manifest.step == trial["total_steps"]
    cluster.mugdist("best", "runs/moved", "--checkpoint", "--out", "runs/model")
    assert Checkpoint.find(cluster.checkout / "runs/model").manifest.ranks == 2
    assert_as_if_unbroken(cluster.checkout / "runs/model", dataset, tmp_path, ranks=2)


def test_the_leaderboard_is_one_click_away_and_changes_as_trials_end(cluster):
    out = cluster.checkout / "runs/sweep"
    job = cluster.submit(
        "--time=60",
        *SWEEP,
        "trials=5000",
        "objective=mrr",
        "space.lr={low: 0.1, high: 1}",
        "strategy=random",
        "kg.epochs=300",
    )
    job.wait_for("[1/5000]")
    with tunnelled(cluster, job) as (url, token_file), browsing(cluster, url, token_file) as see:
        first = see(r"validation MRR.* [1-9]\d* done.*Time left: about")
        done = int(re.search(r"(\d+) done", first)[1])
        later = see(rf"Trials: (?!{done} )\d+ done.*examples a second")
    leader = re.search(r"RotE-altern-add (RotE-altern-\d+) lr=\S+ negatives=\d+ (\S+)", later)
    scores = status_of(out)["trials"][leader[1]]["evaluations"][-1]["scores"]
    assert leader[2] == f"{scores['completion']['validation']['mrr']:.3f}"


@on(DEBIAN13)
def test_two_jobs_share_a_node_and_a_new_dataset_and_scancel_saves(bare, language, tmp_path):
    plain = bare.submit("--nodelist=node1", "slurm/sweep.sh")
    other_folder = ["--out", "runs/other one", "--dashboard=internal", *ENDLESS[:1]]
    other = bare.submit("--nodes=2", *SWEEP, "trials=2", *other_folder)
    out = bare.checkout / "runs/other one"
    plain.wait_for("[1/504] RotE-kge-000")
    other.wait_for(
        lambda: out.exists() and sum(t["step"] > 0 for t in status_of(out)["trials"].values()) == 2
    )
    # A step that starts just after the other has ended finds the dataset, and shows it too.
    both = plain.log + other.log
    assert both.count("Prepared runs/dataset") - both.count("has already been prepared") == 1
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
            for rank in filter(is_lone_rank, cluster.processes(node)):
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
    next(filter(is_lone_rank, cluster.processes("node1"))).suspend()
    assert status_of(out)["counts"]["finished"] == 1
    [finished] = (name for name, t in status_of(out)["trials"].items() if t["state"] == "finished")
    before = folder_bytes(out / "trials" / finished / "checkpoints")

    _, driver = (p for p in cluster.processes("node1") if "mugdist.cli.job" in p.info["cmdline"])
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


def show_steps(cluster, *flags, variables=()):
    submit = ["sbatch", "--parsable", *flags, "--wrap", ".venv/bin/python show_steps.py"]
    job = Job(cluster, cluster.run("env", *variables, *submit).strip())
    return json.loads(job.wait())


@on(HOST, DEBIAN13)
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--nodes=2 --ntasks=3 --gpus=3", "node1=0 node1=0,1 node1=1 node2=0 node2=0"),
        ("--ntasks=2 --cpus-per-task=2 --gpus-per-task=2", "node1=0,1 " * 3 + "node2=0,1 " * 3),
        ("--nodes=2 --gres=gpu:1 --exclusive=user", "node1=0 " * 2 + "node2=0 " * 2),
    ],
)
def test_steps_get_the_jobs_gpus_and_resubmitting_keeps_them(bare, flags, expected):
    shown = show_steps(bare, *flags.split())
    assert shown["gpus"] == expected.split()
    assert set(flags.split()) <= set(shlex.split(shown["resubmission"]))
    assert "--exclusive" not in shlex.split(shown["resubmission"])


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
@pytest.mark.parametrize("system", [DEBIAN13])
def test_steps_get_all_the_jobs_cpus_on_a_site_that_binds_tasks(bare):
    assert bare.run("srun", "--version").startswith("slurm-wlm 24.11.")
    shown = show_steps(bare, "--nodes=2", "--exclusive")
    bound, whole = shown["cpus of a plain srun"], shown["cpus of the script"]
    assert (bound, whole > 1) == (["node1=1", "node2=1"], True)
    assert shown["cpus"] == [f"node1={whole}", *[f"node2={whole}"] * 3]


@on(DEBIAN13)
def test_steps_ignore_the_users_defaults_and_the_shell_that_submitted(bare):
    defaults = ["SLURM_EXACT=1", "SLURM_EXCLUSIVE=", "SRUN_OUTPUT=elsewhere", "SLURM_LABELIO=1"]
    of_a_shell = ["SLURM_PTY_PORT=1", "PMI_SIZE=1", "PMI_RANK=0"]
    shown = show_steps(bare, "--nodes=2", variables=[*defaults, *of_a_shell])
    assert shown["launches"] == ["node1=srun,2,2", "node2=srun,2,2"]


@pytest.mark.parametrize("system", [DEBIAN13])
def test_open_mpi_prepares_with_unequal_tasks_on_the_nodes(bare, dataset):
    bare.write("slurm/site.sh", "export OMPI_MCA_mpi_show_mca_params=enviro")
    log = bare.submit("--ntasks=5", "--nodes=2", "slurm/prepare.sh", "--shard-triples", 700).wait()
    assert "with 5 MPI tasks" in log
    assert "mpi_show_mca_params=enviro" in log  # only Open MPI prints this, once it has started
    assert Dataset(bare.checkout / "runs/dataset").manifest.files == dataset.manifest.files


@pytest.mark.parametrize("system", [DEBIAN13])
def test_without_pmix_one_process_prepares_and_the_doctor_says_why(bare, dataset):
    check = (
        "from mugdist.doctor.checks import _Doctor; doctor = _Doctor(); "
        "doctor.check_slurm('Slurm'); print(doctor.check_mpi('MPI'))"
    )
    doctor = ["--nodes=2", "--wrap", shlex.join([".venv/bin/python", "-c", check])]
    assert re.search("'ok'.*Open MPI v5.*2 tasks met", bare.submit(*doctor).wait())
    [plugin] = bare.run("sh", "-c", "realpath /usr/lib/*/slurm-wlm/mpi_pmix.so").split()
    for node in NODES:
        bare.run("mount", "--bind", "/dev/null", plugin, on=node, root=True)
    try:
        log = bare.submit("--nodes=2", "slurm/prepare.sh", "--shard-triples", 700).wait()
        finding = bare.submit(*doctor).wait()
    finally:
        for node in NODES:
            bare.run("umount", plugin, on=node, root=True)
    assert re.search("no working pmix plug-in.*so one process prepares", log)
    assert Dataset(bare.checkout / "runs/dataset").manifest.files == dataset.manifest.files
    assert re.search("'note'.*no working pmix plug-in.*pip install mpich", finding)


@on(DEBIAN13)
def test_trainings_that_start_together_from_one_checkout_stay_apart(cluster):
    # The first job's rank 0 waits for its rank 1, while the second's rank 1 looks for a rank 0.
    def submit(name, late_rank):
        train = [".venv/bin/python", "-m", "mugdist", "train", "runs/dataset", *SMALL, "threads=1"]
        script = f"until [ $SLURM_PROCID != {late_rank} -o -e runs/go ]; do sleep 0.2; done; "
        script += shlex.join(["exec", *train, f"seed={late_rank}", "--out", f"runs/{name}"])
        return cluster.submit("--nodes=2", "--wrap", shlex.join(["srun", "sh", "-c", script]))

    first, second = submit("first", late_rank=1), submit("second", late_rank=0)
    [note] = first.wait_for(lambda: list(cluster.checkout.glob(".rendezvous-*")))
    second.wait_for((cluster.checkout / "runs/second").exists)
    assert note.name == f".rendezvous-{first.number}-0-0"
    cluster.write("runs/go", "")
    for job, name, seed in ((first, "first", 1), (second, "second", 0)):
        assert job.wait().count("2 x cpu") == 1
        assert Checkpoint.find(cluster.checkout / "runs" / name).manifest.settings.seed == seed
    assert not list(cluster.checkout.glob(".rendezvous-*"))


def test_the_smoke_test_proves_two_nodes(bare):
    log = bare.submit("--nodes=2", "slurm/smoke.sh").wait()
    assert "node2, cpu: the numba step agrees with PyTorch's" in log
    assert "2 tasks met, on node1, node2" in log
    assert "rank 1 on node2 (cpu, gloo over eth0)" in log
    assert re.search(r"ranks on node\d \(cpu, gloo over eth0\), node\d", log)
    assert log.endswith("This cluster can run sweeps.\n")


@on(HOST, DEBIAN13)
def test_host_lists_expand_as_slurm_expands_them(booted):
    for hosts in ("a", "gpu[08-11,20],fat", "r[1-2]n[009-010]", "n[9-11],m-[1,3],x1"):
        assert expand_hosts(hosts) == booted.run("scontrol", "show", "hostnames", hosts).split()


def test_mpi_starts_whatever_the_heap_holds(bare):
    script = (
        "import os; from mugdist.data import mpi; mpi.library(); "
        "litter = [os.urandom(size) for size in range(100, 9000, 16)][::2]; "
        "print(mpi.require_team(2).each(os.uname)[1].nodename, os.environ['MPIR_CVAR_CH4_NETMOD'])"
    )
    with_mpich = ["env", "--unset=MPI4PY_LIBMPI", "timeout", "-k1", 120]
    met = bare.run(*with_mpich, "srun", "--nodes=2", "--mpi=pmi2", ".venv/bin/python", "-c", script)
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


GENES = """files:
  - {path: gene_pathway.csv.xz, columns: {head: gene, tail: pathway}, relation: in_pathway}
  - {path: gene_disease.csv.xz, columns: {head: gene, tail: disease}, relation: has_disease}
  - {path: gene_paper.csv.xz, columns: {head: gene, tail: paper}, relation: in_paper}
  - {path: gene_go.csv.xz, columns: {head: gene, relation: ontology, tail: go_id}, tail_type: go}
"""


def test_the_gene_graph_from_its_four_files_to_a_model(bare, real_data):
    bare.adopt(real_data / "graphs/genes", "runs/genes")
    bare.write("runs/genes.yaml", GENES.replace("path: ", "path: genes/"))
    options = "--kg", "runs/genes.yaml", "--keep-case", "--split", "98,1,1"
    bare.submit("slurm/prepare.sh", *options).wait()
    sizes = "architecture=RotE", "dim=8", "epochs=1", "milestones=1", "validation_sample=500"
    bare.submit("slurm/sweep.sh", "tune/graph.yaml", *sizes).wait()
    assert "sample" in bare.mugdist("best", "runs/sweep", "--out", "runs/model")
    model = mugdist.load(bare.checkout / "runs/model")
    assert (model.type_of("A2M"), model.type_of("hsa04610")) == ("gene", "pathway")
    assert model.relation_types("BP") == [("gene", "go")]


def offered_line(job):
    """The command in a job's first lines that replaces it."""
    job.wait_for(":\n  cd ")
    first_lines = job.log.splitlines()[:6]
    return next(line for line in first_lines if line.startswith("  cd "))


@on(DEBIAN13)
def test_a_bare_sweep_tells_its_time_and_the_line_that_gets_gpus(bare):
    job = bare.submit("slurm/sweep.sh", "space.seed=[1, 2]")
    line = offered_line(job)
    assert re.search(r"1 core, training takes roughly .* min, after \d+ s of preparing", job.log)
    better = Job(bare, bare.run("sh", "-c", line).split()[-1])
    # Slurm gave it the GPUs, which here are not real.
    assert re.match("error: the job has 2 GPUs on node", better.wait(status=1))
    assert job.field("JobState") == "CANCELLED"


def test_gpus_do_not_wait_for_parsing_without_a_notice(bare, pipeline):
    bare.adopt(pipeline, "own/en_core_web_sm")
    bare.write("own/text.txt", "A red car is a vehicle. The old dog sleeps.\n" * 20)
    bare.write(
        "waiting.py",
        "import time; from pathlib import Path\n"
        "from mugdist.commands.jobs import Advice, Sources\n"
        "from mugdist.cluster.slurm import Allocation\n"
        "sources = Sources(Path('data'), [], [Path('own/text.txt')])\n"
        "script = ['slurm/train.sh', 'runs/a set', 'method=syg', 'device=cpu', 'dim=4']\n"
        "job = Allocation.current()\n"
        "Advice(job, script, sources, Path('runs/a set')).warn_of_waiting_gpus()\n"
        "time.sleep(3600)\n",
    )
    job = bare.submit("--gpus=1", "--wrap", ".venv/bin/python waiting.py")
    line = offered_line(job)
    assert "this job leaves 1 GPU idle for roughly" in job.log
    training = Job(bare, bare.run("sh", "-c", line).split()[-1])
    assert "The model is in runs/train/model" in training.wait()
    assert "Prepared runs/a set" in Job(bare, str(int(training.number) - 1)).log
    assert "preparing" not in training.log


def test_a_plugin_trains_across_nodes(cluster):
    cluster.adopt(ROOT / "docs/examples/stretch.py", "stretch.py")
    cluster.write("slurm/site.sh", "export MUGDIST_PLUGINS=stretch")
    log = cluster.submit("--nodes=2", "slurm/train.sh", *SMALL, "architecture=StretchE").wait()
    assert re.search("training StretchE-altern.* 2 x cpu, numba back end", log)
