"""A default depends only on the dataset, and a resume keeps what its run began with."""

import logging
import shutil
from types import SimpleNamespace
from unittest import mock

import pytest
from support import ROOT, make_dataset, run

from mugdist.config.defaults import LARGE_TRIPLES, log_defaults, resolve_settings
from mugdist.config.settings import Settings
from mugdist.config.sources import load_settings
from mugdist.data.dataset import Dataset
from mugdist.errors import MugdistError
from mugdist.model.geometry import PARTS
from mugdist.model.manifest import ModelManifest
from mugdist.sweep.definition import load_sweep
from mugdist.sweep.folder import SweepManifest
from mugdist.sweep.run import with_defaults
from mugdist.train.run import train


def graphs(**triples):
    return {name: SimpleNamespace(triples=count) for name, count in triples.items()}


SMALL, LARGE = graphs(kg=1000, syntax=1000), graphs(**LARGE_TRIPLES)


def typed(*arguments, inherited=None):
    return load_settings(None, arguments, PARTS, inherited)


@pytest.mark.parametrize(
    ("data", "method", "batch_size"),
    [
        (SMALL, "altern", 1024),
        (LARGE, "altern", 4096),
        (LARGE | graphs(tiny=9), "altern", 4096),
        (LARGE | graphs(kg=1000), "altern", 1024),
        (LARGE | graphs(syntax=3_000_000), "altern", 1024),
        (graphs(syntax=10**8), "syg", 4096),
        (graphs(genes=10**8, places=5), "kge", 1024),
    ],
)
def test_the_dataset_chooses_the_method_and_the_batches(data, method, batch_size):
    settings = resolve_settings(typed(), data)
    assert (settings.method, settings.syntax.batch_size) == (method, batch_size)


@pytest.mark.parametrize("data", [SMALL, LARGE, graphs(kg=9)], ids=["small", "large", "kg"])
@pytest.mark.parametrize("given", [[], ["table=zero"]], ids=["sharded", "zero"])
def test_typing_a_default_changes_nothing(data, given):
    expected = resolve_settings(typed(*given), data).flat()
    for key, value in expected.items():
        argument = f"{key}={'null' if value is None else value}"
        assert resolve_settings(typed(*given, argument), data).flat() == expected


@pytest.mark.parametrize(
    "argument",
    [
        "device=cuda",
        "kg.loss=softmax",
        "syntax.batch_size=8",
        "syntax.sampler=independent",
        "syntax.subsample=1e-05",
        "kg.epochs=1",
        "kg.lr=0.1",
        "method=kge",
    ],
)
def test_a_setting_changes_no_other(argument):
    usual, found = (resolve_settings(each, LARGE).flat() for each in (typed(), typed(argument)))
    assert [f"{key}={value}" for key, value in found.items() - usual.items()] == [argument]


@pytest.mark.parametrize(
    "preset", sorted(ROOT.glob("mugdist/config/presets/*.yaml")), ids=lambda path: path.stem
)
def test_a_preset_means_the_same_for_any_size(preset):
    asked = typed(f"preset={preset.stem}")
    assert resolve_settings(asked, LARGE).flat() == asked.flat()


def test_vectors_pass_on_only_their_dimension():
    settings = resolve_settings(typed(inherited=Settings(dim=50)), graphs(syntax=10**8))
    assert (settings.dim, settings.method, settings.syntax.batch_size) == (50, "syg", 4096)


def test_a_conflict_with_a_default_is_explained():
    with pytest.raises(MugdistError, match=r"for a large dataset: .*must not exceed pool"):
        resolve_settings(typed("pool_heads=50", "chunk=64"), LARGE)


@pytest.mark.parametrize("given", [[], ["table=zero"], ["dim=8", "kg.lr=0.05"]])
def test_a_resume_takes_what_is_unset_from_the_stored_settings(given):
    stored = typed("table=zero", "dim=8", "lr=0.05", "graphs.kg.pool=3", "device=cuda")
    settings = resolve_settings(typed(*given), LARGE, stored)
    assert (settings.affecting_results(), settings.device) == (stored.affecting_results(), "auto")
    assert resolve_settings(typed("dim=4"), LARGE, stored).dim == 4  # for the resume to refuse


@pytest.mark.parametrize(("data", "words"), [(SMALL, "kg.pool=64"), (LARGE, "kg.pool=42")])
def test_the_defaults_are_always_logged(caplog, data, words):
    with caplog.at_level(logging.INFO, "mugdist"):
        log_defaults(asked := typed("lr=0.1"), resolve_settings(asked, data))
    assert {words, "method=altern"} <= {*caplog.text.split()}
    assert ".lr=" not in caplog.text


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("has_corpus", [False, True])
def test_a_trial_and_train_resolve_the_same_settings(
    dataset, language, tmp_path, is_large, has_corpus
):
    dataset = dataset if has_corpus else make_dataset(tmp_path / "graph", language.kg)
    (file := tmp_path / "sweep.yaml").write_text("objective: mrr\nspace: {kg.lr: [0.1, 0.2]}")
    given = ["dim=4", "epochs=1", "device=cpu", "threads=1"]
    with mock.patch.dict(LARGE_TRIPLES, {"kg": 1, "syntax": 1} if is_large else {}):
        definition = with_defaults(load_sweep(file, given, PARTS), dataset, tmp_path / "sweep")
        model = train(dataset.folder, tmp_path / "run", typed(*given, "kg.lr=0.1"), 1, id)
    [search], settings = definition.searches(), ModelManifest.read(model).settings
    assert definition.trial_settings(search, {"kg.lr": 0.1}).flat() == settings.flat()
    assert settings.method == ("altern" if has_corpus else "kge")
    assert settings.kg.batch_size == (4096 if is_large and has_corpus else 1024)


@pytest.mark.parametrize("given", ["", "dim=4 batch_size=4 epochs=24 pool=3 lr=0.05"])
def test_a_run_of_the_first_release_resumes_with_its_own_values(tmp_path, given):
    stored = shutil.copytree(ROOT / "tests/stored/version-1", tmp_path / "stored")
    run("train", stored / "dataset", "--out", stored / "paused-run", "device=cpu", *given.split())
    own = ModelManifest.read(stored / "paused-run/model").settings.kg
    assert (own.pool, own.chunk, Settings().kg.chunk) == (3, 64, 32)


def test_a_sweep_of_the_first_release_keeps_its_own_values():
    stored = ROOT / "tests/stored/version-1"
    asked = load_sweep(stored / "sweep.yaml", [], PARTS)
    definition = with_defaults(asked, Dataset(stored / "dataset"), stored / "sweep")
    begun = SweepManifest.read(stored / "sweep").definition
    assert definition.affecting_results() == begun.affecting_results() != asked.affecting_results()
