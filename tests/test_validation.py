"""`validate_every` and `patience`, and evaluating a checkpoint."""

import errno
import signal
import threading
from unittest import mock

import pytest
from hypothesis import given, strategies
from support import (
    PATIENCE,
    ROOT,
    SMALL,
    assert_same_bits,
    make_dataset,
    newest_step,
    run,
    small_settings,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mugdist import MugdistError, StoppedError, api
from mugdist.cli.status import read_status
from mugdist.evaluate import ranking
from mugdist.evaluate.completion import CompletionFigures
from mugdist.model.geometry import PARTS
from mugdist.model.saved import load_model
from mugdist.sweep.definition import load_sweep
from mugdist.train.history import History, Validation
from mugdist.train.origin import Origin
from mugdist.train.run import train

# The graph is small, so the MRR soon stops rising.
PATIENT = "method=kge", "kg.epochs=2000", "validate_every=10", "patience=2"


def trained(dataset, out, *overrides, stop_after=None):
    def report(done):
        if stop_after is not None and done.step - done.steps < stop_after <= done.step:
            signal.raise_signal(signal.SIGTERM)

    train(dataset.folder, out, small_settings(*overrides), 1, report)
    return History.of(out)


def validation_mrr(path, dataset):
    return api.evaluate(path, dataset=dataset.folder)["completion"]["validation"]["mrr"]


@pytest.fixture(scope="module")
def patient(dataset, tmp_path_factory):
    trained(dataset, out := tmp_path_factory.mktemp("patient"), *PATIENT)
    return out


def test_validating_leaves_the_weights_alone_and_draws_curves(dataset, finished_run, tmp_path):
    history = trained(dataset, tmp_path, "validate_every=3")
    assert_same_bits(tmp_path, finished_run)
    assert len(history.validations) == 4  # after 3, 6, 9 and 10 epochs
    assert history.validations[-1].mrr == pytest.approx(validation_mrr(tmp_path, dataset))
    curves = EventAccumulator(str(tmp_path / "curves")).Reload()
    drawn = [(point.step, point.value) for point in curves.Scalars("kg/validation_mrr")]
    assert drawn == [(each.step, pytest.approx(each.mrr)) for each in history.validations]
    assert curves.Scalars("loss")[0].value > curves.Scalars("loss")[-1].value


def test_a_sample_is_the_same_in_a_run_and_in_evaluate(dataset, tmp_path, caplog):
    caplog.set_level("INFO")
    whole = dataset.manifest.graphs["kg"].held_out["valid"].triples
    history = trained(dataset, tmp_path, "validate_every=10", "validation_sample=7", "seed=3")
    figures = history.best.graphs["kg"]
    assert (figures.triples, figures.sampled_from) == (7, whole)
    assert f"only a fixed sample is ranked, 7 of {whole}" in caplog.text
    assert f"MRR {figures.mrr:.4f} on the sample" in caplog.text
    sampled, everything = (
        api.evaluate(tmp_path, dataset=dataset.folder, sample=size)["completion"]["validation"]
        for size in (7, None)
    )
    assert (sampled["mrr"], sampled["sampled_from"]) == (figures.mrr, whole)
    assert (everything["triples"], everything["sampled_from"]) == (whole, None)
    printed = run("evaluate", tmp_path, "--dataset", dataset.folder, "--sample", 7).stdout
    assert f"validation: a fixed sample of its {whole} triples" in printed
    with pytest.raises(MugdistError, match="1 or more, found 0"):
        api.evaluate(tmp_path, dataset=dataset.folder, sample=0)


def test_patience_stops_early_and_keeps_the_best(patient, dataset):
    history = History.of(patient)
    assert history.best == history.validations[-3]
    assert len(history.validations) < 200
    assert load_model(patient)[1].step == history.best.step
    assert validation_mrr(patient, dataset) == pytest.approx(history.best.mrr)
    assert len(list((patient / "best").iterdir())) == 1
    assert '"finished": true' in run("status", patient, "--json").stdout


def test_a_new_run_starts_from_the_weights_that_patience_kept(patient):
    assert Origin.find(patient).checkpoint.manifest.step == History.of(patient).best.step


def test_slurms_warning_ends_a_validation_and_loses_no_step(patient, dataset, tmp_path):
    first, blocks = History.of(patient).validations[0], []

    def examples_of(*arguments, right=ranking._examples_of):
        blocks.append(signal.raise_signal(signal.SIGUSR1))
        return right(*arguments)

    with (
        mock.patch.multiple(ranking, _EXAMPLES_PER_BLOCK=2, _examples_of=examples_of),
        pytest.raises(StoppedError, match=f"saved at step {first.step}"),
    ):
        trained(dataset, tmp_path, *PATIENT)
    assert (len(blocks), History.of(tmp_path).validations) == (1, [])
    assert trained(dataset, tmp_path, *PATIENT) == History.of(patient)


def test_a_validation_that_dies_loses_no_step(patient, dataset, tmp_path):
    with (
        mock.patch.object(ranking, "_examples_of", side_effect=SystemExit),
        pytest.raises(SystemExit),
    ):
        trained(dataset, tmp_path, *PATIENT)
    assert newest_step(tmp_path) == History.of(patient).validations[0].step


@pytest.mark.parametrize(
    "step",
    [
        "data.dataset.Dataset.verify",
        "train.validation.load_task",
        "parallel.table.ShardedTable.initialise",
        "train.checkpoint.Checkpoint.export",
    ],
)
def test_a_stop_ends_a_long_step_that_does_not_look_for_one(dataset, tmp_path, step):
    def endless(*_, **__):
        signal.raise_signal(signal.SIGUSR1)
        threading.Event().wait(PATIENCE)

    with (
        mock.patch("mugdist.parallel.stopping._SECONDS_OF_GRACE", 0),
        mock.patch(f"mugdist.{step}", endless),
        pytest.raises(StoppedError, match="with nothing new to save"),
    ):
        trained(dataset, tmp_path, "validate_every=10")
    assert list(tmp_path.glob("**/.*")) == []


def test_curves_need_no_shared_memory_and_never_end_a_run(dataset, tmp_path, caplog):
    with mock.patch("multiprocessing.Queue", side_effect=OSError(errno.ENOSPC, "No space")):
        trained(dataset, tmp_path / "full", "validate_every=10")
    assert EventAccumulator(str(tmp_path / "full/curves")).Reload().Scalars("kg/validation_mrr")
    (tmp_path / "blocked").mkdir()
    (tmp_path / "blocked/curves").touch()
    assert len(trained(dataset, tmp_path / "blocked", "validate_every=5").validations) == 2
    assert "curves lacks this validation" in caplog.text


def test_a_run_that_is_stopped_at_every_validation_ends_the_same(patient, dataset, tmp_path):
    expected, stops = History.of(patient), 0
    for validation in expected.validations:
        try:
            trained(dataset, tmp_path, *PATIENT, stop_after=validation.step)
        except StoppedError:
            stops += 1
    assert stops > 1
    assert trained(dataset, tmp_path, *PATIENT) == expected
    assert_same_bits(tmp_path, patient)


@pytest.mark.slow
def test_three_ranks_validate_like_one(patient, dataset, tmp_path):
    done = run("train", dataset.folder, "--out", tmp_path, "--ranks", 3, *SMALL[:2], *PATIENT)
    history = History.of(tmp_path)
    assert done.stderr.count(": validation MRR") == len(history.validations)
    assert history.validations[0].mrr == pytest.approx(
        History.of(patient).validations[0].mrr, abs=0.01
    )
    assert validation_mrr(tmp_path, dataset) == pytest.approx(history.best.mrr, abs=1e-3)


@given(strategies.lists(strategies.integers(0, 3), max_size=8), strategies.integers(0, 4))
def test_patience_counts_the_validations_since_the_first_best(values, patience):
    figures = ({"kg": CompletionFigures(mrr=value)} for value in values)
    history = History(validations=[Validation(step=n, graphs=f) for n, f in enumerate(figures)])
    since = len(values) - 1 - values.index(max(values)) if values else 0
    assert history.is_out_of(patience) == (0 < patience <= since)


def test_a_stored_history_opens():
    history = History.of(ROOT / "tests/stored/version-1-validation")
    assert (len(history.validations), history.best.step) == (4, history.last_step)


def test_a_checkpoint_and_an_unfinished_run_are_evaluated(patient, dataset, language, tmp_path):
    [best] = (patient / "best").iterdir()
    assert validation_mrr(best, dataset) == validation_mrr(patient, dataset)
    with pytest.raises(StoppedError):
        trained(dataset, tmp_path / "paused", stop_after=1)
    done = run("evaluate", tmp_path / "paused", "--dataset", dataset.folder)
    assert "the checkpoint of step 64" in done.stderr
    with pytest.raises(MugdistError, match="give `dataset`"):
        api.evaluate(best, benchmarks=language.benchmarks)
    with pytest.raises(MugdistError, match="another dataset"):
        api.evaluate(best, dataset=make_dataset(tmp_path / "other", language.kg).folder)


def test_what_cannot_be_validated_is_refused_before_training(dataset, tmp_path):
    with pytest.raises(MugdistError, match="needs a knowledge graph that is trained"):
        trained(dataset, tmp_path / "run", "method=syg", "validate_every=1")
    assert not (tmp_path / "run").exists()
    with pytest.raises(MugdistError, match=r"patience.*needs validate_every"):
        small_settings("patience=3")
    with pytest.raises(MugdistError, match="a sweep validates at its milestones"):
        load_sweep(ROOT / "tune/workstation.yaml", ["validate_every=1"], PARTS)


def test_status_follows_a_training_from_its_first_step(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("mugdist.train.history._SECONDS_BETWEEN_RECORDS", 0)
    seen, out = [], tmp_path / "run"
    settings = small_settings("method=kge", "validate_every=2")
    train(dataset.folder, out, settings, 1, lambda done: seen.append((done, read_status(out))))
    (_, first), *later = seen
    assert (first["state"], first["step"], first["progress"]["step"]) == ("running", None, 0)
    for done, status in later:
        assert status["progress"]["step"] == done.step
        assert status["progress"]["loss"] == pytest.approx(done.loss / done.examples)
    final = read_status(out)
    assert (final["state"], final["progress"], len(final["validations"])) == ("finished", None, 5)
    assert "Its validation MRR is 0." in run("status", out).stdout
