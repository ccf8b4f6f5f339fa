"""Answers come from NumPy and from single rows, and equal those of PyTorch and the whole table."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from problems import NAMES
from support import ROOT

import mugdist
from mugdist import MugdistError
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.manifest import ModelManifest


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("scale", [0, 0.3, 5])
def test_numpy_and_pytorch_give_the_same_scores(name, scale):
    architecture, random = ARCHITECTURES.find(name), np.random.default_rng(0)
    heads, tails = scale * random.normal(size=(2, 5, 10))
    inputs = heads, random.normal(size=(5, len(architecture.parts), 8)), tails
    for score in (architecture.score, architecture.score_all):
        np.testing.assert_allclose(score(*inputs), score(*map(torch.tensor, inputs)), rtol=1e-8)


@pytest.fixture
def folder(finished_run, tmp_path):
    return shutil.copytree(finished_run / "model", tmp_path / "model")


def test_a_lazy_model_gives_the_same_answers(folder):
    whole, lazy = mugdist.load(folder), mugdist.load(folder, lazy=True)
    a, b = whole.words[0], whole.words[-1]
    assert lazy.entails(b, a) == whole.entails(b, a)
    assert "whole" not in vars(lazy._model.rows)
    assert lazy.tails(a, "_hypernym") == whole.tails(a, "_hypernym")
    assert lazy.neighbours(a) == whole.neighbours(a)
    assert torch.equal(lazy.to_torch().biases, whole.to_torch().biases)
    assert np.array_equal(mugdist.load(folder, lazy=True)[whole.words], whole[whole.words])


@pytest.mark.parametrize("place", [0, 20, -1], ids=["length", "header", "last bias"])
def test_a_lazy_model_never_answers_from_a_damaged_row(folder, place):
    words = mugdist.load(folder).words
    file = folder / ModelManifest.read(folder).row_files[-1]
    content = bytearray(file.read_bytes())
    content[place] ^= 1
    file.write_bytes(content)
    with pytest.raises(MugdistError, match=f"{file.name}: corrupt"):
        mugdist.load(folder, lazy=True).vector(words[-1])


@pytest.mark.parametrize("model", ["version-1/model", "version-2-calibrated/facts"])
def test_the_commands_that_answer_import_no_torch(model):
    path = ROOT / "tests/stored" / model
    a, b = mugdist.load(path).words[:2]
    for question in (["entails", path, a, b], ["neighbours", path, a]):
        command = [sys.executable, "-X", "importtime", "-m", "mugdist", *question]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        imported = {line.split()[-1] for line in done.stderr.splitlines()}
        assert imported & {"numpy", "torch", "numba", "scipy", "h5py"} == {"numpy"}
