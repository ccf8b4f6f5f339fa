"""Trials as rows, as a leaderboard and as a Tune experiment, from made-up records."""

import csv
import json
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from records import folder_of, rated, record, store
from support import ROOT, import_tune, open_with_tune, run, status_of

from mugdist import api
from mugdist.report.search import heat_maps
from mugdist.sweep.activity import seconds_of_work_left
from mugdist.sweep.comparison import describe_figures
from mugdist.sweep.folder import CurvePoint, Evaluation, SweepFolder
from mugdist.sweep.ledger import Ledger
from mugdist.sweep.results import candidates, flattened
from mugdist.sweep.views import leaderboard

POINT = {"lr": 0.1, "negatives": 2}


def timed(trial, step, seconds):
    curve = [CurvePoint(step, 500.0, 1000)]
    return trial.changed(step=step, total_steps=100, training_seconds=seconds, curve=curve)


def test_rows_have_every_setting_and_validation_figure_and_no_test_figure(tmp_path):
    finished = rated(0, 0.3, 0.4, test=[0.987], milestone=100, point=POINT)
    failed = record(1, [0], state="failed", point=POINT).changed(evaluations=[], error="a\n=1+1")
    folder_of(tmp_path, [timed(finished, 100, 2), failed], objective="mrr")
    first, second = api.trials(tmp_path)
    assert list(first) == list(second)
    assert list(first)[:7] == ["trial", "state", "architecture", "method", *POINT, "seed"]
    expected = {"score": 0.3, "objective": 0.3, "validation_men": 0.4, "plane_validation/add": 0.5}
    expected |= {"loss": 0.5, "examples_per_second": 500, "kg.lr": 0.1, "dim": 128, "step": 100}
    assert first.items() >= expected.items()
    assert 0.987 not in first.values()
    assert (second["score"], second["validation_men"], second["error"]) == (None, None, "=1+1")

    printed = list(csv.DictReader(run("status", tmp_path, "--csv").stdout.splitlines()))
    assert [list(row) for row in printed] == [list(first)] * 2
    assert (printed[0]["score"], printed[1]["score"], printed[1]["error"]) == ("0.3", "", "'=1+1")


@pytest.mark.parametrize(
    ("objective", "expected"),
    [
        ("plane", ["PLANE add 50.0", "PLANE Rh 0.0"]),
        ("men", ["MEN 0.400"]),
        (["mrr", "men"], ["geometric mean 0.200", "MRR 0.100", "MEN 0.400"]),
    ],
)
def test_progress_lines_lead_with_the_real_objective(tmp_path, objective, expected):
    folder, trial = folder_of(tmp_path, [], objective=objective), rated(0, 0.1, 0.4)
    assert describe_figures(folder, trial, brief=True) == expected
    assert describe_figures(folder, trial)[: len(expected)] == expected


def test_the_work_left_follows_each_searchs_pace(tmp_path):
    folder = folder_of(tmp_path, [], trials=2, architecture=["AttE", "RotE", "RefE"])
    running = timed(record(0, [0], state="running").changed(search="RotE-altern"), 50, 15)
    trials = [timed(record(0, [0]), 100, 10), running]
    assert seconds_of_work_left(folder, trials) == pytest.approx(10 + 1.5 * 30 + 2 * 25 / 1.5)
    assert seconds_of_work_left(folder, []) is None


def test_the_leaderboard_counts_trials_and_names_the_best_first(tmp_path):
    trials = [
        timed(record(0, [0.6], [0.7], point=POINT), 100, 60),
        timed(record(1, [0.5], state="running", point=POINT), 50, 30),
        record(2, [0.9], state="failed"),
    ]
    lines = leaderboard(folder_of(tmp_path, trials), trials, concurrency=2).splitlines()
    assert lines[1] == (
        "Trials: 1 done, 1 running, 3 left, 1 failed. Time left: about 2 min. 33 examples a second."
    )
    rows = [" ".join(line.split()) for line in lines if line.startswith("AttE")]
    assert rows == [
        "AttE-altern-Rh AttE-altern-000 lr=0.1 negatives=2 70.0%",
        "AttE-altern-add AttE-altern-000 lr=0.1 negatives=2 60.0%",
        "AttE-altern-001 lr=0.1 negatives=2 PLANE add 50.0, PLANE Rh 0.0 50% 33",
    ]


def test_the_leaderboard_has_no_figure_for_a_model_that_knows_no_item(tmp_path):
    trials = [record(0, [0.5], [0.5]), record(1, [0.5], [0.5], state="running")]
    for trial in trials:
        for figures in trial.evaluations[-1].scores["plane"]["validation"].values():
            figures["coverage"] = 0
    text = leaderboard(folder_of(tmp_path, trials), trials, concurrency=1)
    assert (text.count("AttE-altern-00"), "50.0" in text) == (3, False)
    assert "50.0" not in run("status", tmp_path).stdout


@pytest.mark.parametrize("sample", ["version-1/sweep", "version-2-sweep"])
def test_a_stored_sweep_has_its_winner_and_its_trials_dataset(sample):
    folder = SweepFolder(ROOT / "tests/stored" / sample)
    [trial], status = folder.read_trials(), status_of(folder.path)
    assert trial.dataset_fingerprint == folder.manifest.dataset_fingerprint
    assert (status["finished"], status["winner"]["trial"]) == (True, trial.name)


def test_a_stored_sweeps_early_stopping_becomes_the_median_rule(tmp_path):
    path = shutil.copytree(ROOT / "tests/stored/version-1/sweep", tmp_path / "sweep") / "sweep.json"
    content = json.loads(path.read_text())
    content["definition"]["early_stopping"] = True
    path.write_text(json.dumps(content))
    assert SweepFolder(path.parent).definition.scheduler == "median"


def write_experiment(folder, scratch):
    import_tune()
    from mugdist.sweep.experiment import Experiment

    Experiment(Ledger(folder), scratch).refresh()


STATES = st.sampled_from(["finished", "stopped_early", "paused", "diverged"])
ACCURACIES = st.sampled_from([0.5, 0.6, 0.7])


@settings(max_examples=10)
@given(st.lists(st.tuples(STATES, ACCURACIES, ACCURACIES), min_size=1, max_size=4))
def test_tune_finds_the_winner_among_ties_reruns_and_unfinished_trials(others):
    trials = [record(n, [add], [rh], state=state) for n, (state, add, rh) in enumerate(others)]
    trials += [record(5, [0.6]), record(5, [0.9]).changed(repeat=1)]
    with tempfile.TemporaryDirectory() as sweep, tempfile.TemporaryDirectory() as scratch:
        write_experiment(folder_of(Path(sweep), trials), Path(scratch))
        grid, winner = open_with_tune(Path(sweep)), status_of(Path(sweep))["winner"]
        best = grid.get_best_result("score", "max")
        assert (best.metrics["trial_id"], best.metrics["score"]) == (
            winner["trial"],
            winner["score"],
        )
        assert Path(best.checkpoint.path, "checkpoint.json").exists()
        assert list(grid.errors) == ["why" for trial in trials if trial.state == "diverged"]


def test_a_trial_that_went_back_to_its_checkpoint_has_one_curve(tmp_path):
    (sweep := tmp_path / "sweep").mkdir()
    trial = record(0, [0.5], state="paused").changed(evaluations=[], total_steps=100)
    folder = folder_of(sweep, [trial.changed(curve=[CurvePoint(s, 1.0, 1) for s in (10, 20, 30)])])
    write_experiment(folder, tmp_path / "first")
    store(folder, trial.changed(curve=[CurvePoint(s, 1.0, 1) for s in (10, 15)]))
    write_experiment(folder, tmp_path / "second")
    [result] = open_with_tune(sweep)
    assert result.metrics_dataframe["timesteps_total"].tolist() == [10, 15]
    assert len(list(sweep.glob("tune/*/events.*"))) == 1


def test_a_heat_map_has_the_best_trial_of_each_negative_rate_and_learning_rate(tmp_path):
    space = {"dim": [8, 16], "lr": [0.2, 0.1], "negatives": [1, 2]}
    tried = [(8, 0.1, 1, 0.5), (16, 0.1, 1, 0.6), (8, 0.2, 2, 0.7)]
    trials = [
        record(number, [accuracy], [0.1], point=dict(zip(space, point, strict=True)))
        for number, (*point, accuracy) in enumerate(tried)
    ]
    folder = folder_of(tmp_path, trials, space=space)
    field = flattened(candidates(folder, trials))
    findings = SimpleNamespace(
        definition=folder.definition, objectives=folder.definition.objectives, candidates=field
    )
    add, rh, _ = heat_maps(findings).figure.axes
    assert (add.get_title(), add.get_xlabel(), add.get_ylabel()) == (
        "AttE-altern-add",
        "lr",
        "negatives",
    )
    assert [label.get_text() for label in add.get_xticklabels()] == ["0.1", "0.2"]
    assert add.images[0].get_array().tolist() == [[60, None], [None, 70]]
    assert rh.images[0].get_array().tolist() == [[10, None], [None, 10]]


def test_the_sampled_sets_of_a_trial_are_named():
    parts = {"validation": {"triples": 7, "sampled_from": 1200}, "test": {"triples": 5}}

    def samples(completion):
        return Evaluation(milestone=1, step=1, scores={"completion": completion}).samples

    assert samples(parts) == ["7 of the 1,200 validation triples"]
    assert samples({"graphs": {"genes": parts}}) == ["7 of the 1,200 validation triples of genes"]
    assert samples(None) == []
