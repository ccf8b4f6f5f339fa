"""Input of an unusual size costs what its job needs, or is refused. Nothing here is timed."""

import shutil
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import make_dataset

from mugdist import MugdistError
from mugdist.config.sources import read_layers
from mugdist.data.words import Words
from mugdist.evaluate.held_out import load_task
from mugdist.evaluate.ranking import rank_in_model
from mugdist.links.names import relation_ids
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.model import Model
from mugdist.use.export import export_vectors


class CountedName(str):
    comparisons = 0
    __hash__ = str.__hash__

    def __eq__(self, other):
        CountedName.comparisons += 1
        return str.__eq__(self, other)


def model_of(words, relations):
    generator, architecture = torch.Generator().manual_seed(0), ARCHITECTURES.find("DistMult")
    rows = torch.randn(len(words), 6, generator=generator)
    table = torch.randn(2 * len(relations), len(architecture.parts), 4, generator=generator)
    return Model(
        architecture, Words.of(words), rows, [("kg", CountedName(r)) for r in relations], table
    )


def ranked(folder, train, test):
    (folder / "g").mkdir()
    for name, rows in (("train", train), ("test", test)):
        (folder / "g" / name).write_text("".join("\t".join(row) + "\n" for row in rows))
    dataset = make_dataset(folder / "data", folder / "g")
    vocabulary = dataset.vocabulary
    model = model_of(vocabulary.words, vocabulary.relations["kg"])
    return model, lambda: rank_in_model(model, vocabulary, load_task(dataset, "kg", "test"))


def peak_megabytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_a_relation_is_found_without_comparing_it_to_all_others(tmp_path):
    names = [f"r{number}" for number in range(2000)]
    model, rank = ranked(tmp_path, [("a", name, "b") for name in names], [("b", "r7", "a")])
    CountedName.comparisons = 0
    assert len(rank()) == 2
    assert len({*relation_ids(model, names, reverse=False)}) == len(names)
    assert CountedName.comparisons < 10 * len(names)


def test_the_tails_of_a_hub_are_not_copied_for_each_query(tmp_path):
    triples = [("hub", "r", f"w{number}") for number in range(20_000)]
    _, rank = ranked(tmp_path, triples[300:], triples[:300])
    assert set(rank()[:300]) <= {1, 2}  # only the hub itself is a rival
    assert peak_megabytes(rank) < 20  # a copy for each query of a block is 41 MB


def test_an_unknown_relation_lists_only_a_few():
    model = model_of(["a"], [f"r{number}" for number in range(100_000)])
    with pytest.raises(MugdistError, match=r"r49, \.\.\. \(100,000 in all\)$"):
        relation_ids(model, ["unheard"], reverse=False)


@pytest.mark.parametrize("leaf", ["1", "{}", "[" + "1," * 500 + "]"])
def test_aliases_cannot_multiply_a_settings_file(tmp_path, leaf):
    def mapping(value):
        return "{" + ", ".join(f"k{number}: {value}" for number in range(200)) + "}"

    lines = [f"z: &z {leaf}", f"a: &a {mapping('*z')}", f"b: &b {mapping('*a')}"]
    (tmp_path / "a.yaml").write_text("\n".join([*lines, f"c: {mapping('*b')}"]))

    def read():
        with pytest.raises(MugdistError, match=r"a.yaml:\d: .* at most 1,048,576 characters"):
            read_layers(tmp_path / "a.yaml", [])

    assert peak_megabytes(read) < 60


def test_counts_that_would_fill_the_disk_are_refused_before_writing(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=50e9))
    (tmp_path / "arcs").write_text(f"dog amod red {10**9}\ncat amod red {10**9}\n")
    with pytest.raises(MugdistError, match=r"2,000,000,000 triples .* 64.0 GB .* 50.0 GB free"):
        make_dataset(tmp_path / "data", None, [tmp_path / "arcs"])


def test_one_long_word_does_not_swell_an_npz(tmp_path):
    words = ["x" * 5000, *(f"w{number}" for number in range(10_000))]
    out = tmp_path / "vectors.npz"
    assert peak_megabytes(lambda: export_vectors(model_of(words, ["r"]), out, None, False)) < 20
    assert out.stat().st_size < 2e6
    assert np.load(out)["words"].tolist() == words
    with pytest.raises(MugdistError, match="over the limit of 4 GB; choose another --format"):
        export_vectors(model_of(["x" * 200_000, *words], ["r"]), out, None, True)
