"""Whole sweeps, with real Ray."""

import contextlib
import ipaddress
import json
import re
import shutil
import signal
import subprocess

import psutil
import pytest
from support import (
    PATIENCE,
    ROOT,
    SMALL,
    assert_same_bits,
    flip_a_byte,
    folder_bytes,
    run,
    start,
    wait_until,
)

from mugdist.errors import MugdistError
from mugdist.evaluate.suite import evaluate
from mugdist.model.saved import load_model
from mugdist.parallel.devices import usable_cores
from mugdist.sweep.best import export_best
from mugdist.sweep.folder import SweepFolder
from mugdist.sweep.results import summarise
from mugdist.train.run import train

needs_two_cores = pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")


@pytest.fixture(scope="module")
def command(language, dataset):
    def arguments(out, *overrides, file="workstation"):
        data = ["--dataset", dataset.folder, "--benchmarks", language.benchmarks]
        return ["sweep", ROOT / f"tune/{file}.yaml", *data, "--out", out, *SMALL, *overrides]

    return arguments


ONE_SEARCH = ["architecture=RotE", "method=altern"]
WITH_DIVERGENCE = ["architecture=AttE", "space.lr=[0.05,0.2,1e25]", "negatives=5", "threads=1"]


@pytest.fixture(scope="module")
def swept(command, tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep") / "first"
    run(*command(out, *WITH_DIVERGENCE, "milestones=3"))
    return out.rename(out.with_name("moved"))


def status_of(path):
    return summarise(SweepFolder(path))


def assert_best_reproduces(sweep, configuration, language, out):
    status = status_of(sweep)
    standing = status["configurations"][configuration]
    export_best(sweep, configuration, out)
    figures = evaluate(out, language.dataset, language.benchmarks)
    composition, trial = figures["model"]["composition"], status["trials"][standing["trial"]]
    assert configuration.endswith(f"-{composition}")
    assert (
        figures["plane"]["validation"][composition]["accuracy"] == standing["validation_accuracy"]
    )
    assert figures["plane"] == trial["evaluations"][-1]["scores"]["plane"]
    coverage = figures["plane"]["validation"][composition]["coverage"]
    assert coverage == standing["validation_coverage"]
    mrr = figures["completion"]["validation"]["mrr"]
    assert mrr == pytest.approx(standing["validation_mrr"], abs=0.005)


def test_diverged_trials_are_recorded_and_never_win(swept):
    status = json.loads(run("status", swept, "--json").stdout)
    assert status["finished"]
    assert (status["counts"]["finished"], status["counts"]["diverged"]) == (6, 3)
    assert len(status["configurations"]) == 9
    assert all(best["point"]["lr"] < 1 for best in status["configurations"].values())
    assert "training diverged" in run("status", swept).stdout


def test_only_the_leaders_weights_are_kept(swept):
    leaders = {best["trial"] for best in status_of(swept)["configurations"].values()}
    kept = [path.parent.parent.name for path in swept.glob("trials/*/checkpoints/*")]
    assert sorted(kept) == sorted(leaders)


def test_static_is_judged_in_its_knowledge_phase(swept):
    trials = status_of(swept)["trials"].values()
    static = next(t for t in trials if t["search"] == "AttE-static" and t["state"] == "finished")
    # 71 syntax steps, then thirds of 70 knowledge steps, each up to the next relation update.
    assert [(e["milestone"], e["step"]) for e in static["evaluations"]] == [
        (1, 96),
        (2, 120),
        (3, 141),
    ]


def test_every_configurations_best_model_earns_its_score(swept, language, tmp_path):
    for configuration in status_of(swept)["configurations"]:
        assert_best_reproduces(swept, configuration, language, tmp_path / configuration)


def test_the_winner_is_what_train_gives_with_its_settings(swept, dataset, tmp_path):
    winner = status_of(swept)["winner"]
    assert winner["configuration"] in run("best", swept, "--out", tmp_path / "best").stdout
    _, manifest = load_model(tmp_path / "best")
    assert (manifest.selection.trial, manifest.settings.kg.lr) == (
        winner["trial"],
        winner["point"]["lr"],
    )
    train(dataset.folder, tmp_path / "again", manifest.settings, 1, id)
    assert_same_bits(tmp_path / "best", tmp_path / "again")


def test_best_refuses_clearly_and_writes_nothing(swept, tmp_path):
    with pytest.raises(MugdistError, match="did you mean 'AttE-altern-Rh'"):
        export_best(swept, "atte-altern-rh", tmp_path / "out")
    copy = shutil.copytree(swept, tmp_path / "copy")
    for path in copy.glob("trials/*/checkpoints/*/rows-*"):
        flip_a_byte(path)
    with pytest.raises(MugdistError, match="corrupt"):
        export_best(copy, None, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["copy"]


def test_a_resume_refuses_a_changed_setting_by_name(command, swept):
    before = folder_bytes(swept)
    same = command(swept, *WITH_DIVERGENCE, "milestones=3")
    assert "dim (was 16, now 8)" in run(*same, "dim=8", status=1).stderr
    assert "space.lr (was" in run(*same, "space.lr=[0.1]", status=1).stderr
    assert "Finished sweep" in run(*same).stdout
    assert folder_bytes(swept) == before


@needs_two_cores
def test_two_rank_trials_then_more_trials_on_one(command, language, tmp_path):
    out = tmp_path / "sweep"
    run(*command(out, "trials=2", file="sharded"))
    assert len(list(out.glob("trials/*/checkpoints/*/rows-00001.safetensors"))) >= 1
    assert_best_reproduces(out, "AttE-altern-Rt", language, tmp_path / "model")
    before = status_of(out)["trials"]
    run(*command(out, "trials=3", "ranks=1", file="sharded"))
    after = status_of(out)["trials"]
    assert [trial["ranks"] for trial in after.values()] == [2, 2, 1]
    assert before.items() <= after.items()


def test_optuna_with_early_stopping(command, tmp_path):
    options = [
        "strategy=optuna",
        "early_stopping=true",
        "milestones=4",
        "trials=10",
        "concurrency=1",
    ]
    space = ["space.lr={low: 0.01, high: 1, log: true}", "composition=Rt", "threads=1"]
    done = run(*command(tmp_path, *ONE_SEARCH, *options, *space))
    counts = status_of(tmp_path)["counts"]
    assert counts["stopped_early"] >= 1
    assert counts["stopped_early"] + counts["finished"] == 10
    assert "NOT leak-free" in done.stdout


def test_a_failed_trial_is_recorded_and_retried_by_the_same_command(command, tmp_path):
    out = tmp_path / "sweep"
    run(*command(out, *ONE_SEARCH, "trials=1"))
    obstacle = out / "trials/RotE-altern-001/checkpoints"
    obstacle.parent.mkdir()
    obstacle.write_text("not a folder")
    assert "some trials failed" in run(*command(out, *ONE_SEARCH, "trials=3"), status=1).stderr
    trials = list(status_of(out)["trials"].values())
    assert [trial["state"] for trial in trials] == ["finished", "failed", "finished"]
    assert "checkpoints" in trials[1]["error"].splitlines()[-1]
    obstacle.unlink()
    run(*command(out, *ONE_SEARCH, "trials=3"))
    assert status_of(out)["counts"]["finished"] == 3


def test_a_signal_pauses_the_sweep_and_the_same_command_goes_on(command, tmp_path):
    endless = ["kg.epochs=1000000", "checkpoint_seconds=1", "trials=3", "concurrency=1"]
    steps = [0]

    for number in (signal.SIGINT, signal.SIGTERM):
        process = start(*command(tmp_path, *ONE_SEARCH, *endless))
        try:
            wait_until(lambda: newest_step(tmp_path) > steps[-1], process)
            assert status_of(tmp_path)["counts"]["running"] == 1
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(number)
            _, log = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
        assert process.returncode == 130, log
        [trial] = status_of(tmp_path)["trials"].values()
        assert (trial["state"], trial["step"]) == ("paused", newest_step(tmp_path))
        steps.append(trial["step"])
        wait_until(lambda children=children: not any(map(is_alive, children)))


def test_a_killed_trial_is_retried_and_a_killed_sweep_resumes(command, dataset, tmp_path):
    out = tmp_path / "sweep"
    settings = ["kg.epochs=6000", "checkpoint_seconds=0.2", "threads=1"]
    arguments = command(out, *ONE_SEARCH, "trials=1", *settings)
    process, children = start(*arguments), []
    try:
        wait_until(lambda: newest_step(out), process)
        children = psutil.Process(process.pid).children(recursive=True)
        [actor] = filter(is_training, children)
        actor.kill()
        wait_until(lambda: not is_alive(actor))
        reached = newest_step(out)
        wait_until(lambda: newest_step(out) > reached, process)
        children = psutil.Process(process.pid).children(recursive=True)
    finally:
        for victim in (process, *children):
            with contextlib.suppress(psutil.NoSuchProcess):
                victim.kill()
        process.communicate()
    assert status_of(out)["counts"]["running"] == 1
    run(*arguments)
    export_best(out, None, tmp_path / "best")
    train(dataset.folder, tmp_path / "unbroken", load_model(tmp_path / "best")[1].settings, 1, id)
    assert_same_bits(tmp_path / "best", tmp_path / "unbroken")


def newest_step(sweep):
    names = sweep.glob("trials/*/checkpoints/step-*")
    return max((int(path.name.removeprefix("step-")) for path in names), default=0)


def is_training(process):
    return is_alive(process) and any("llvmlite" in part.path for part in process.memory_maps())


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_sweep_contacts_and_listens_on_nothing_but_loopback(command, tmp_path):
    """In a network namespace, so that a regression shows without reaching anyone."""
    if not all(map(shutil.which, ("strace", "ip", "unshare"))):
        pytest.skip("needs strace, ip and unshare")
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make a network namespace")
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    calls = "trace=connect,sendto,sendmsg,sendmmsg,bind"
    traced = ["strace", "-f", "--seccomp-bpf", "-s", 0, "-e", calls, "-o", tmp_path / "calls"]
    ranks = f"ranks={min(2, usable_cores())}"
    run(*command(tmp_path / "out", *ONE_SEARCH, "trials=1", ranks), launcher=isolated + traced)
    found = re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', (tmp_path / "calls").read_text())
    addresses = {ipaddress.ip_address(text.removeprefix("::ffff:")) for text in found}
    assert addresses
    assert [address for address in addresses if not address.is_loopback] == []


def test_the_demo_runs_and_runs_again(tmp_path):
    first = run("demo", tmp_path / "my demo")
    assert "synthetic" in first.stdout.splitlines()[0]
    assert status_of(tmp_path / "my demo/sweep")["winner"]["validation_accuracy"] > 0.55
    assert "Already prepared" in run("demo", tmp_path / "my demo").stdout
    assert "holds other files" in run("demo", tmp_path, status=1).stderr
