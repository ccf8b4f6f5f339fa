"""Entity types go from a dataset through a run or a sweep to the model."""

import dataclasses
import shutil

import numpy as np
import pytest
from support import ROOT

import mugdist
from mugdist.data.dataset import Dataset
from mugdist.data.vocabulary import EntityTypes, Vocabulary
from mugdist.sweep.best import export_best
from mugdist.sweep.folder import SweepManifest
from mugdist.train.checkpoint import Checkpoint

STORED = ROOT / "tests/stored"


def typed(vocabulary):
    """Give the words two types and none in turn. Return it with the type of each word."""
    of_word = (np.arange(len(vocabulary)) % 3 - 1).astype(np.int16)
    names = vocabulary.relations_of(vocabulary.relations)
    types = EntityTypes(["gene", "drug"], of_word, {name: [("drug", "")] for name in names})
    by_word = {word: [*types.names, None][of_word[at]] for at, word in enumerate(vocabulary.words)}
    return dataclasses.replace(vocabulary, types=types), by_word


def test_best_gives_the_types_that_the_sweep_keeps(tmp_path):
    sweep = shutil.copytree(STORED / "version-2-sweep", tmp_path / "sweep")
    manifest = SweepManifest.read(sweep)
    vocabulary, by_word = typed(Vocabulary.read(sweep, manifest))
    manifest.model_copy(update={"files": manifest.files | vocabulary.write(sweep)}).write(sweep)
    export_best(sweep, None, tmp_path / "best")
    model = mugdist.load(tmp_path / "best")
    assert model.types == ("gene", "drug")
    assert model.type_of(model.words) == [by_word[word] for word in model.words]
    assert model.type_of(f"{model.words[1]} {model.words[2]}") == by_word[model.words[2]]
    assert model.relation_types("_hypernym") == [("drug", None)]
    with pytest.raises(mugdist.UnknownWordError):
        model.type_of("qqqq")


def test_a_model_keeps_the_types_of_only_its_own_words(tmp_path):
    vocabulary, by_word = typed(Dataset(STORED / "version-2/dataset").vocabulary)
    is_kept = np.arange(len(vocabulary)) != 1
    member = {graph: each & is_kept for graph, each in vocabulary.member.items()}
    smaller = dataclasses.replace(vocabulary, member=member)
    Checkpoint.find(STORED / "version-2/run").export(smaller, tmp_path / "model")
    model = mugdist.load(tmp_path / "model", lazy=True)
    assert vocabulary.words[1] not in model
    assert model.type_of(model) == [by_word[word] for word in model]


def test_a_model_without_types_has_none():
    model = mugdist.load(STORED / "version-1/model")
    assert model.types == ()
    assert (model.type_of(model.words[0]), model.relation_types("_hypernym")) == (None, [])
