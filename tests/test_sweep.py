"""Whole sweeps, with real Ray."""

import ipaddress
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from safetensors.torch import load_file
from support import (
    ONE_SEARCH,
    PATIENCE,
    ROOT,
    SMALL,
    assert_same_bits,
    flip_a_byte,
    folder_bytes,
    is_alive,
    newest_step,
    open_with_tune,
    relative_error,
    run,
    start,
    status_of,
    wait_until,
    weights,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata as hparams_data

from mugdist.cluster.ray.setup import OFFLINE_TRACKERS
from mugdist.config.space import describe_point
from mugdist.errors import MugdistError
from mugdist.evaluate.suite import evaluate
from mugdist.model.geometry import PARTS
from mugdist.model.saved import load_model
from mugdist.parallel.devices import usable_cores
from mugdist.sweep.best import export_best
from mugdist.sweep.definition import load_sweep
from mugdist.sweep.estimate import estimate
from mugdist.sweep.folder import SweepFolder, TrialRecord
from mugdist.sweep.ledger import Ledger
from mugdist.train.checkpoint import Checkpoint
from mugdist.train.run import train

pytestmark = pytest.mark.slow

needs_two_cores = pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")


WITH_DIVERGENCE = ["architecture=AttE", "space.lr=[0.05,0.2,1e25]", "negatives=5", "threads=1"]


@pytest.fixture(scope="module")
def swept(command, tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep") / "first"
    run(*command(out, *WITH_DIVERGENCE, "milestones=3"))
    return out.rename(out.with_name("moved"))


def assert_best_reproduces(sweep, configuration, language, out):
    status = status_of(sweep)
    standing = status["configurations"][configuration]
    export_best(sweep, configuration, out)
    figures = evaluate(out, language.dataset, language.benchmarks)
    composition, trial = figures["model"]["composition"], status["trials"][standing["trial"]]
    assert configuration.endswith(f"-{composition}")
    chosen = figures["plane"]["validation"][composition]
    assert chosen["coverage"] == standing["validation_coverage"]
    if chosen["coverage"]:
        assert chosen["accuracy"] == standing["validation_accuracy"]
        for each in (each for part in figures["plane"].values() for each in part.values()):
            del each["by_graph"], each["note"]  # only `evaluate` adds these
        assert figures["plane"] == trial["evaluations"][-1]["scores"]["plane"]
    else:
        assert chosen["accuracy"] is None
    mrr = figures["completion"]["validation"]["mrr"]
    assert mrr == pytest.approx(standing["validation_mrr"], abs=0.005)


def test_diverged_trials_are_recorded_and_never_win(swept):
    status = json.loads(run("status", swept, "--json").stdout)
    assert status["finished"]
    assert (status["counts"]["finished"], status["counts"]["diverged"]) == (8, 4)
    assert list(status["baselines"]) == ["AttE-syg-add"]
    assert len(status["configurations"]) == 9
    assert all(best["point"]["lr"] < 1 for best in status["configurations"].values())
    assert "training diverged" in run("status", swept).stdout


def test_only_the_leaders_weights_are_kept(swept):
    status = status_of(swept)
    leaders = {best["trial"] for best in (status["configurations"] | status["baselines"]).values()}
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


def test_all_leaders_come_in_one_command(swept, tmp_path):
    copy = shutil.copytree(swept, tmp_path / "copy")
    for trial in copy.glob("trials/AttE-kge-*"):
        shutil.rmtree(trial)
    assert "Left out AttE-kge-add" in run("best", copy, "--all", "--out", tmp_path / "all").stdout
    pulled = {path.name: load_model(path)[1].selection for path in (tmp_path / "all").iterdir()}
    leaders = status_of(copy)["configurations"].items()
    assert {name: chosen.trial for name, chosen in pulled.items()} == {
        name: best["trial"] for name, best in leaders if best
    }
    assert not list(tmp_path.glob("all/*/checkpoint"))


def test_a_pulled_checkpoint_trains_on(swept, dataset, tmp_path):
    pulled, longer = tmp_path / "pulled", tmp_path / "longer"
    run("best", swept, "--checkpoint", "--configuration", "AttE-altern-Rh", "--out", pulled)
    run("train", dataset.folder, "--from", pulled, "--out", longer, "kg.epochs=3")
    before, after = Checkpoint.find(pulled), Checkpoint.find(longer)
    assert after.manifest.settings == before.manifest.settings.replace(
        {"kg.epochs": 3, "threads": None, "device": "auto"}
    )
    assert load_model(longer)[1].origin == before.digest
    assert after.relation_state()["kg.step"] > before.relation_state()["kg.step"]
    old, new = (load_file(c.folder / "rows-00000.safetensors") for c in (before, after))
    assert (new["accumulators"] >= old["accumulators"]).all()
    assert 0 < relative_error(new["rows"], old["rows"]) < 0.5


def test_best_follows_a_leader_that_is_overtaken_while_it_copies(swept, tmp_path, monkeypatch):
    sweep = SweepFolder(shutil.copytree(swept, tmp_path / "sweep"))
    name = status_of(sweep.path)["configurations"]["AttE-kge-add"]["trial"]
    old = TrialRecord.read(sweep.trial_folder(name))
    new = old.model_copy(update={"number": 7}, deep=True)
    new.evaluations[-1].scores["plane"]["validation"]["add"]["accuracy"] = 1.0
    shutil.copytree(sweep.checkpoints_folder(name), sweep.checkpoints_folder(new.name))
    copy_file = shutil.copyfile

    def copy_then_overtake(source, target):
        monkeypatch.undo()
        copy_file(source, target)
        Ledger(sweep).report(new)
        return target

    monkeypatch.setattr(shutil, "copyfile", copy_then_overtake)
    assert export_best(sweep.path, "AttE-kge-add", tmp_path / "best", True).trial.name == new.name
    assert not sweep.checkpoints_folder(name).exists()
    assert Checkpoint.find(tmp_path / "best").manifest.step == new.step


def test_tensorboard_reads_each_trials_curves_and_settings(swept):
    best = status_of(swept)["configurations"]["AttE-static-Rh"]
    evaluations = status_of(swept)["trials"][best["trial"]]["evaluations"]
    curves = EventAccumulator(str(swept / "tune" / best["trial"])).Reload()
    assert [(p.step, p.value) for p in curves.Scalars("ray/tune/plane_validation/Rh")] == [
        (e["step"], pytest.approx(e["scores"]["plane"]["validation"]["Rh"]["accuracy"]))
        for e in evaluations
    ]
    assert curves.Scalars("ray/tune/loss")[-1].value < curves.Scalars("ray/tune/loss")[0].value
    stored = curves.PluginTagToContent("hparams")
    start = hparams_data.parse_session_start_info_plugin_data(
        stored["_hparams_/session_start_info"]
    )
    assert start.hparams["lr"].number_value == best["point"]["lr"]
    assert start.hparams["method"].string_value == "static"
    experiment = hparams_data.parse_experiment_plugin_data(stored["_hparams_/experiment"])
    assert "ray/tune/score" in [metric.name.tag for metric in experiment.metric_infos]


def test_tunes_own_classes_open_the_moved_sweep(swept):
    status, grid = status_of(swept), open_with_tune(swept)
    assert sorted(result.metrics["trial_id"] for result in grid) == list(status["trials"])
    assert (grid.num_errors, grid.num_terminated) == (4, 8)
    assert sorted(grid.get_dataframe()["state"]) == ["diverged"] * 4 + ["finished"] * 8
    best, winner = grid.get_best_result("score", "max"), status["winner"]
    assert (best.metrics["trial_id"], best.metrics["score"]) == (winner["trial"], winner["score"])
    assert best.config["kg.lr"] == best.config["lr"] == winner["point"]["lr"]
    assert best.metrics_dataframe["objective"].count() == 3
    assert (
        Checkpoint.find(Path(best.checkpoint.path)).manifest.step == best.metrics["timesteps_total"]
    )
    assert sum(result.checkpoint is not None for result in grid) == len(
        list(swept.glob("trials/*/checkpoints/*"))
    )
    assert not [key for key in grid.get_dataframe() if "test" in key]
    assert not list(swept.rglob("*.pkl"))


def test_repeating_a_finished_sweep_brings_back_tunes_folder_and_adds_a_tracker(
    command, swept, tmp_path, monkeypatch
):
    copy = shutil.copytree(swept, tmp_path / "copy", ignore=shutil.ignore_patterns("tune"))
    records = folder_bytes(copy / "trials")
    for _ in range(2):
        run(*command(copy, *WITH_DIVERGENCE, "milestones=3", "trackers=mlflow"))
    assert folder_bytes(copy / "trials") == records
    assert len(open_with_tune(copy)) == 12

    for name, value in OFFLINE_TRACKERS.items():
        monkeypatch.setenv(name, value)
    from mlflow import MlflowClient

    client, winner = MlflowClient((copy / "mlflow").as_uri()), status_of(copy)["winner"]
    experiment = client.get_experiment_by_name("mugdist").experiment_id
    runs = client.search_runs([experiment], order_by=["metrics.score DESC"])
    assert sorted(each.info.run_name for each in runs) == list(status_of(copy)["trials"])
    assert [each.info.status for each in runs].count("FAILED") == 4
    assert runs[0].data.metrics["score"] == winner["score"]
    assert len(client.get_metric_history(runs[0].info.run_id, "objective")) == 3
    assert runs[0].data.params["dim"] == "16"


def test_a_dry_run_foretells_trials_and_disk_and_writes_nothing(command, swept, tmp_path):
    arguments = [*WITH_DIVERGENCE, "milestones=3", "--dry-run"]
    table = run(*command(tmp_path / "new", *arguments)).stdout
    assert not list(tmp_path.iterdir())
    for name, trial in status_of(swept)["trials"].items():
        point = re.escape(describe_point(trial["point"]))
        assert re.search(rf"^{name} +{point} +pending +{trial['total_steps']} ", table, re.M)
    assert "device-hours of training" in table

    _, file, _, dataset, _, benchmarks, _, _, *overrides = command(swept, *arguments[:-1])
    found = estimate(load_sweep(file, overrides, PARTS), dataset, benchmarks, swept)
    assert {trial.seconds_left for trial in found.trials} == {0}
    kept = [path.stat().st_size for path in swept.glob("trials/*/checkpoints/*/rows-*")]
    assert kept[0] == pytest.approx(found.trials[0].checkpoint_bytes, rel=0.01)
    assert sum(kept) <= found.kept_bytes * 1.01


def test_watching_a_finished_sweep_ends_at_once(swept):
    assert "Winner: " in run("status", swept, "--watch").stdout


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


def test_several_objectives_keep_and_draw_their_front(command, dataset, language, tmp_path):
    out, sizes = tmp_path / "sweep", ["trials=3", "syntax.subsample=0.01", "threads=1"]
    assert "On the front" in run(*command(out, *sizes, file="balanced")).stdout
    status = status_of(out)
    assert status["baselines"]["RotE-kge-add"]["chosen_on"] == "clean validation MRR"
    assert status["winner"]["trial"] in [each["trial"] for each in status["front"]]
    last = status["front"][-1]
    run("best", out, "--trial", last["trial"], "--out", tmp_path / "model")
    figures = evaluate(tmp_path / "model", dataset.folder, language.benchmarks)
    found = {
        "clean_mrr": figures["completion"]["validation"]["clean"]["mrr"],
        "men": figures["sets"]["men_dataset_natural_form_full"]["validation"]["spearman"],
    }
    assert found == pytest.approx(last["scores"], abs=1e-3)
    refusal = run("best", out, "--trial", "RotE-altern-099", "--out", tmp_path / "no", status=1)
    assert last["trial"] in refusal.stderr
    run("report", out, "--out", tmp_path / "report")
    rows = (tmp_path / "report/tables/front.csv").read_text().splitlines()[1:]
    assert [row.partition(",")[0] for row in rows] == [each["trial"] for each in status["front"]]


@needs_two_cores
def test_the_papers_recipe_on_two_ranks_by_mrr_then_one_more_method(dataset, tmp_path):
    out, only = tmp_path / "sweep", ["architecture=RotE", "composition=add", "objective=mrr"]
    sweep = ["sweep", ROOT / "tune/table3.yaml", "--dataset", dataset.folder, "--out", out]
    run(*sweep, *SMALL, *only, "lr=0.01", "method=kge", "ranks=2", "zero_stage=3")
    run(*sweep, *SMALL, *only, "lr=0.01", "method=[kge,altern]", "ranks=1", "threads=1")
    status = status_of(out)
    assert {name: (t["point"], t["ranks"]) for name, t in status["trials"].items()} == {
        "RotE-altern-000": ({"negatives": 40}, 1),
        "RotE-kge-000": ({"negatives": 10}, 2),
    }
    export_best(out, "RotE-kge-add", tmp_path / "best")
    mrr = evaluate(tmp_path / "best", dataset.folder, None)["completion"]["validation"]["mrr"]
    assert mrr == pytest.approx(status["configurations"]["RotE-kge-add"]["score"], abs=0.005)
    train(dataset.folder, tmp_path / "alone", load_model(tmp_path / "best")[1].settings, 1, id)
    assert max(map(relative_error, weights(tmp_path / "best"), weights(tmp_path / "alone"))) < 1e-3


def test_optuna_with_asha(command, tmp_path):
    options = ["strategy=optuna", "scheduler=asha", "milestones=4", "trials=10", "concurrency=1"]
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
    options = "trials=1", ranks, "trackers=[mlflow,wandb]", "--dashboard=local"
    run(*command(tmp_path / "out", *ONE_SEARCH, *options), launcher=isolated + traced)
    [logged] = tmp_path.glob("out/wandb/offline-run-*/*.wandb")
    assert b"plane_validation/Rh" in logged.read_bytes()
    found = re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', (tmp_path / "calls").read_text())
    addresses = {ipaddress.ip_address(text.removeprefix("::ffff:")) for text in found}
    assert addresses
    assert [address for address in addresses if not address.is_loopback] == []


PEEK = """
import os
from mugdist.cluster.ray.driver import RayCluster
from mugdist.sweep.resources import Machine

with RayCluster([Machine(cores=6, gpus=2, memory=2**33)]):
    import ray
    from mugdist.cluster.machine import Resources
    from mugdist.sweep.trial import placement

    names = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "NCCL_IB_HCA")
    print(*ray.get(ray.remote(num_gpus=2)(lambda: [os.environ[n] for n in names]).remote()))
    three_on_each_gpu = [placement(Resources("cuda", 1, 1, 6), False, 3)() for _ in range(6)]
    assert all(group.wait(60) for group in three_on_each_gpu)
"""


def test_workers_get_slurms_gpus_and_the_sites_nccl_but_not_its_threads():
    site = {"CUDA_VISIBLE_DEVICES": "3,5", "OMP_NUM_THREADS": "64", "NCCL_IB_HCA": "mlx5"}
    seen = subprocess.check_output([sys.executable, "-c", PEEK], env=os.environ | site, text=True)
    gpus, *others = seen.split()
    assert (sorted(gpus.split(",")), others) == (["3", "5"], ["1", "mlx5"])


def test_a_fallback_to_pytorch_is_in_every_result(command, dataset, tmp_path):
    """Without its interpreter, Triton's back end cannot run on a CPU."""
    where = {"env": os.environ | {"TRITON_INTERPRET": "0"}, "cwd": tmp_path}
    said = re.compile("fell back to a slower step: .*does not run on cpu")
    swept = run(*command("sweep", *ONE_SEARCH, "trials=1", "backend=triton"), **where)
    trained = run("train", dataset.folder, "--out", "run", *SMALL, "backend=triton", **where)
    shown = [run("status", tmp_path / name) for name in ("sweep", "run")]
    assert all(said.search(done.stdout) for done in (swept, trained, *shown))
    assert list(status_of(tmp_path / "sweep")["fallbacks"]) == ["RotE-altern-000"]
    export_best(tmp_path / "sweep", None, tmp_path / "best")
    assert "does not run on cpu" in load_model(tmp_path / "best")[1].fallback
