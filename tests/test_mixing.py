"""A dataset, a checkpoint and a sweep that do not belong together, and trials that were deleted."""

import json
import shutil

import pytest
from support import (
    ONE_SEARCH,
    PATIENCE,
    assert_as_if_unbroken,
    assert_same_bits,
    make_dataset,
    newest_step,
    run,
    small_settings,
    start,
    status_of,
    wait_until,
)

from mugdist.errors import DatasetReplacedError, MugdistError
from mugdist.sweep.best import export_best
from mugdist.train import run as training

pytestmark = pytest.mark.slow

THREE_TRIALS = [*ONE_SEARCH, "space.lr=[0.01,0.05,0.2]", "negatives=5", "threads=1"]


@pytest.fixture(scope="module")
def other(language, tmp_path_factory):
    """The same files, with other ids and shards."""
    out = tmp_path_factory.mktemp("other") / "dataset"
    return make_dataset(out, language.kg, [language.corpus], shard_triples=700, min_count=40)


@pytest.fixture(scope="module")
def finished(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    run(*command(folder / "sweep", *THREE_TRIALS))
    export_best(folder / "sweep", None, folder / "winner")
    return folder


@pytest.fixture
def sweep(finished, tmp_path):
    return shutil.copytree(finished / "sweep", tmp_path / "sweep")


def replace(folder, by):
    shutil.rmtree(folder)
    shutil.copytree(by.folder, folder)


def test_a_dataset_that_is_replaced_before_the_ranks_open_it(dataset, other, tmp_path, monkeypatch):
    folder, run_ranks = shutil.copytree(dataset.folder, tmp_path / "dataset"), training.run_ranks
    monkeypatch.setattr(
        training, "run_ranks", lambda *a, **k: (replace(folder, other), run_ranks(*a, **k))
    )
    with pytest.raises(DatasetReplacedError, match="dataset: was replaced by another dataset"):
        training.train(folder, tmp_path / "run", small_settings(), 1, id)


def test_a_dataset_that_is_removed_during_a_training(dataset, finished_run, tmp_path):
    folder = shutil.copytree(dataset.folder, tmp_path / "dataset")
    arguments = folder, tmp_path / "run", small_settings("checkpoint_seconds=0"), 1
    with pytest.raises(DatasetReplacedError, match="dataset: was removed while it was in use"):
        training.train(*arguments, lambda _: shutil.rmtree(folder, ignore_errors=True))
    shown = json.loads(run("status", tmp_path / "run", "--json").stdout)
    assert (shown["state"], shown["step"]) == ("paused", newest_step(tmp_path / "run"))
    shutil.copytree(dataset.folder, folder)
    training.train(*arguments, id)
    assert_same_bits(tmp_path / "run", finished_run)


def test_a_dataset_that_is_replaced_during_a_sweep(command, dataset, other, tmp_path):
    folder, out = shutil.copytree(dataset.folder, tmp_path / "dataset"), tmp_path / "sweep"
    arguments = command(out, *THREE_TRIALS, "--dataset", folder)
    driver = start(*arguments)
    try:
        # The driver has checked the dataset, and no worker has opened it yet.
        wait_until((out / "job.json").exists, driver)
        replace(folder, other)
        _, log = driver.communicate(timeout=PATIENCE)
    finally:
        driver.kill()
    assert driver.returncode == 1
    assert log.splitlines()[-1].startswith(f"error: {folder}: was replaced by another dataset")
    assert "crashed" not in log
    assert status_of(out)["counts"]["failed"] == 0
    assert "cannot resume with another dataset" in run(*arguments, status=1).stderr

    replace(folder, dataset)
    run(*arguments)
    export_best(out, None, tmp_path / "best")
    assert_as_if_unbroken(tmp_path / "best", dataset, tmp_path / "unbroken")


@pytest.mark.parametrize("manifest", ["trial.json", "checkpoints/*/checkpoint.json"])
def test_a_trial_of_another_dataset_is_never_taken(command, sweep, other, tmp_path, manifest):
    winner = status_of(sweep)["winner"]["trial"]
    [path] = (sweep / "trials" / winner).glob(manifest)
    foreign = {"dataset_fingerprint": other.manifest.fingerprint}
    path.write_text(json.dumps(json.loads(path.read_text()) | foreign))
    refusal = f"{winner}: was trained on another dataset than its sweep; delete this trial's"
    with pytest.raises(MugdistError, match=refusal):
        export_best(sweep, None, tmp_path / "best")
    assert refusal in run(*command(sweep, *THREE_TRIALS), status=1).stderr


def test_a_deleted_leader_is_named_and_run_again(command, finished, sweep, tmp_path):
    before = status_of(sweep)
    winner = before["winner"]["trial"]
    shutil.rmtree(sweep / "trials" / winner)
    for number, options in enumerate([[], ["--configuration", before["winner"]["configuration"]]]):
        done = run("best", sweep, *options, "--out", tmp_path / f"{number}", status=None)
        [message] = done.stderr.splitlines()
        assert f"no result is there for {winner}" in message
        assert message.startswith("error" if done.returncode else "warning")

    assert "trials to run: 1," in run(*command(sweep, *THREE_TRIALS)).stderr
    assert run("best", sweep, "--out", tmp_path / "best").stderr == ""
    assert_same_bits(tmp_path / "best", finished / "winner")


def test_a_runner_up_without_weights_is_not_blamed(sweep, tmp_path):
    winner = status_of(sweep)["winner"]["trial"]
    for folder in [*sweep.glob("trials/*/checkpoints"), sweep / "trials" / winner]:
        shutil.rmtree(folder)
    with pytest.raises(MugdistError, match=f"no result is there for {winner}, and among the"):
        export_best(sweep, None, tmp_path / "best")


@pytest.mark.parametrize("lost", ["checkpoints", "checkpoints/*/rows-00000.safetensors"])
def test_a_leader_without_weights_is_trained_again(command, finished, sweep, tmp_path, lost):
    winner = status_of(sweep)["winner"]["trial"]
    [path] = (sweep / "trials" / winner).glob(lost)
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    shown = run("status", sweep).stdout
    assert "Unfinished sweep" in shown
    assert f"The weights of {winner} are gone" in shown
    failed = run("best", sweep, "--out", tmp_path / "best", status=1)
    assert f"{winner} leads, but its weights are gone; repeat the sweep's" in failed.stderr

    resumed = run(*command(sweep, *THREE_TRIALS))
    assert "trials to run: 1," in resumed.stderr
    assert "Finished sweep" in resumed.stdout
    export_best(sweep, None, tmp_path / "best")
    assert_same_bits(tmp_path / "best", finished / "winner")
