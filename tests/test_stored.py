"""What an earlier release stored still opens. The folders under `stored/` are never regenerated."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import assert_same_bits, relative_error, run, weights

import mugdist
from mugdist.data.dataset import Dataset
from mugdist.evaluate.suite import evaluate
from mugdist.model.geometry import PARTS
from mugdist.model.saved import load_model
from mugdist.sweep.best import export_best
from mugdist.sweep.definition import load_sweep
from mugdist.sweep.results import summarise
from mugdist.sweep.run import sweep
from mugdist.train.checkpoint import Checkpoint
from mugdist.train.run import train


def copy_of(name, folder):
    return shutil.copytree(Path(__file__).with_name("stored") / name, folder / "stored")


@pytest.fixture
def stored(tmp_path):
    return copy_of("version-1", tmp_path)


@pytest.fixture
def calibrated(tmp_path):
    """From 0.3.0. Of its report, only the manifest is kept."""
    return copy_of("version-1-calibrated", tmp_path)


def test_a_stored_model_earns_its_stored_score(stored):
    figures = evaluate(stored / "model", stored / "dataset", stored / "benchmarks")
    selection = load_model(stored / "model")[1].selection
    assert figures["plane"]["validation"]["Rh"]["accuracy"] == selection.score
    assert figures["completion"]["validation"]["triples"] == 1


def test_a_stored_checkpoint_trains_on_to_the_stored_model(stored):
    rounds, settings = [], load_model(stored / "model")[1].settings
    train(stored / "dataset", stored / "paused-run", settings, 1, rounds.append)
    assert [done.step for done in rounds] == [96]
    assert (
        max(map(relative_error, weights(stored / "paused-run"), weights(stored / "model"))) < 1e-3
    )


@pytest.mark.slow
def test_a_stored_sweep_resumes_and_gives_its_model(stored):
    definition = load_sweep(stored / "sweep.yaml", [], PARTS)
    folder = sweep(definition, stored / "dataset", stored / "benchmarks", stored / "sweep")
    assert summarise(folder)["finished"]
    export_best(stored / "sweep", None, stored / "best")
    assert_same_bits(stored / "best", stored / "model")


@pytest.mark.parametrize(("version", "kind"), [(1, "supervised"), (1, "label-free"), (2, "facts")])
def test_an_older_calibration_judges_each_condition_as_it_did(version, kind, tmp_path):
    """Its score was the weakest condition's, and now the doubts of several add up."""
    calibrated = copy_of(f"version-{version}-calibrated", tmp_path)
    model = mugdist.load(calibrated / kind)
    for *pair, score, reason in json.loads((calibrated / "answers.json").read_text())[kind]:
        answer = model.entails(*pair)
        assert answer.score <= max(score, -15) + 1e-6
        if answer.entails == (score >= 0):
            assert reason in answer.reason
        else:
            assert (
                answer.reason.removeprefix("the doubts add up, and the weakest step is that ")
                in reason
            )
        if " " not in pair[0] and abs(score) < 15:  # it has one condition
            assert answer.score == pytest.approx(score)


def test_a_stored_calibration_gives_its_stored_answers(tmp_path):
    calibrated = copy_of("version-3-calibrated", tmp_path)
    model = mugdist.load(calibrated / "weights")
    for *pair, score, reason in json.loads((calibrated / "answers.json").read_text())["weights"]:
        answer = model.entails(*pair)
        assert (answer.score, answer.reason) == (pytest.approx(score, abs=1e-4), reason)


@pytest.mark.slow
def test_stored_parses_are_not_made_again(calibrated, pipeline):
    options = "--parser", pipeline, "--parses", "parses", "--min-count", 1, "--out", "new"
    done = run("prepare", "--corpus", "text.txt", *options, cwd=calibrated)
    assert "0 passages to parse" in done.stderr


@pytest.mark.slow
def test_a_killed_sweep_with_two_objectives_resumes_and_replaces_its_report(calibrated):
    [claim] = calibrated.glob("sweep/.lock/*")
    os.utime(claim, (0, 0))
    status = json.loads(run("status", calibrated / "sweep", "--json").stdout)
    assert (status["job"]["state"], status["counts"]["paused"]) == ("ended", 1)
    assert status["objective"] == ["clean_mrr", "men"]

    data = "--dataset", "dataset", "--benchmarks", "benchmarks"
    resumed = run("sweep", "sweep.yaml", *data, "--out", "sweep", cwd=calibrated)
    assert "trials to run: 1," in resumed.stderr
    assert "resuming from step 64" in resumed.stderr
    assert "On the front" in resumed.stdout
    run("report", "sweep", "--out", "report", cwd=calibrated)
    assert json.loads((calibrated / "report/report.json").read_text())["finished"]


def test_a_stored_weighted_dataset_trains_its_stored_hyperbolic_model(tmp_path):
    stored = copy_of("version-3", tmp_path)
    train(stored / "dataset", tmp_path / "again", load_model(stored / "model")[1].settings, 1, id)
    assert max(map(relative_error, weights(tmp_path / "again"), weights(stored / "model"))) < 1e-3


def test_a_stored_dataset_of_named_graphs_trains_its_stored_model(tmp_path):
    stored = copy_of("version-2", tmp_path)
    model, manifest = load_model(stored / "run")
    assert model.layout.graphs == ("kinds", "places", "syntax")
    train(stored / "dataset", tmp_path / "again", manifest.settings, 1, id)
    assert max(map(relative_error, weights(tmp_path / "again"), weights(stored / "run"))) < 1e-3
    assert Checkpoint.find(stored / "run").manifest.step == manifest.step


def test_a_stored_dataset_keeps_its_types():
    vocabulary = Dataset(Path(__file__).with_name("stored") / "version-3-typed").vocabulary
    assert vocabulary.types.names[vocabulary.types.of_word[vocabulary.ids["dish:2"]]] == "dish"
    assert vocabulary.types.joins == {("kg", "MAKES"): [("cook", "dish")]}


def test_a_stored_model_knows_its_graphs_words():
    stored = Path(__file__).with_name("stored")
    model, dataset = (
        load_model(stored / "version-2-model")[0],
        Dataset(stored / "version-2/dataset"),
    )
    assert_same_bits(stored / "version-2-model", stored / "version-2/run")
    sizes = {graph: entry.words for graph, entry in dataset.manifest.graphs.items()}
    assert {graph: each.sum() for graph, each in model.members.items()} == sizes


def test_a_stored_index_finds_every_word_and_its_type():
    stored = Path(__file__).with_name("stored")
    model = mugdist.load(stored / "version-2-typed-model")
    assert_same_bits(stored / "version-2-typed-model", stored / "version-2/run")
    assert model.type_of(model.words) == [None, "gene", "drug"] * 2 + [None, "gene"]
    assert model.relation_types(model.relations[0]) == [("drug", None)]


def test_a_stored_model_with_added_words_gives_its_stored_links():
    stored = Path(__file__).with_name("stored") / "version-2-added"
    model = mugdist.load(stored / "model")
    found = model.predict(["in_pathway", "has_term"], top=5, exclude=stored / "dataset")
    expected = json.loads((stored / "links.json").read_text())
    assert found.to_dict("records") == [*map(pytest.approx, expected)]
    assert (model.words[-1], model.additions[0].words) == ("chek1", 1)
