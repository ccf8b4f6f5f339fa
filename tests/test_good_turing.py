"""`good_turing`: its offsets, and that every way to a score or a rank has the same ones."""

import shutil

import numpy as np
import pandas
import pytest
from hypothesis import given, strategies
from support import SMALL, named_triples, run, small_settings

import mugdist
from mugdist import MugdistError, api
from mugdist.data.dataset import Dataset
from mugdist.data.good_turing import GoodTuring
from mugdist.data.sides import Sides
from mugdist.train.checkpoint import Checkpoint
from mugdist.train.history import History
from mugdist.train.run import train

HEADS = 1  # the side


def offsets_of_heads(counts, weight=1):
    heads = np.arange(len(counts)).repeat(counts)
    sides = Sides.count([np.stack([heads, 0 * heads, 0 * heads], axis=1)], (2, len(counts)))
    return GoodTuring(sides, len(counts), weight).offsets(HEADS, np.arange(len(counts)))


def test_the_offsets_are_those_of_the_manual():
    found = offsets_of_heads([0] * 15 + [1] * 77 + [2] * 11 + [9], weight=0.5)
    ratios = [(77 / 0.1 + 5) / (15 + 5), (2 * 11 / 1.1 + 5) / (77 + 5), 5 / (11 + 5), 1]
    assert found[[0, 15, 92, 103]] == pytest.approx(0.5 * np.log(ratios))


@given(strategies.lists(strategies.integers(0, 6), min_size=1, max_size=50))
def test_an_offset_is_finite_and_depends_only_on_the_count(counts):
    found = offsets_of_heads(counts)
    assert np.isfinite(found).all()
    assert len({*zip(counts, found, strict=True)}) == len({*counts})


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    """Every child has one parent and one school, and siblings share a house."""
    folder, rows = tmp_path_factory.mktemp("families"), []
    for child in range(300):
        rows += [(f"c{child}", "parent", f"p{child // 10}"), (f"c{child}", "in", f"h{child // 10}")]
        rows += [(f"c{child}", "school", f"s{child // 2}")]
    edges = pandas.DataFrame(rows, columns=["head", "relation", "tail"])
    dataset = api.prepare(folder / "dataset", kg=edges, split=(80, 10, 10))
    for name, weight in (("plain", 0), ("offset", 1)):
        settings = small_settings("kg.epochs=100", f"good_turing={weight}")
        train(dataset, folder / name, settings, 1, id)
    return folder


def test_a_child_that_has_a_school_is_not_given_another(families):
    def judged(name):
        top = mugdist.load(families / name).predict("school", top=20, exclude=[training])
        figures = api.evaluate(families / name, dataset=families / "dataset")["completion"]["test"]
        return top["head"].isin(has_one).mean(), figures["by_relation"]["school"]["by_side"][
            "head"
        ]["mrr"]

    training = named_triples(Dataset(families / "dataset"), "kg")
    has_one = [head for head, relation, _ in training if relation == "school"]
    (plain_seconds, plain_mrr), (seconds, mrr) = judged("plain"), judged("offset")
    assert seconds == 0 < plain_seconds
    assert mrr > plain_mrr + 0.1


def test_a_link_has_one_score_from_either_end(families):
    model, plain = mugdist.load(families / "offset"), mugdist.load(families / "plain")
    assert (model.vector(model.words) == plain.vector(plain.words)).all()
    top = model.predict("parent", top=30)
    assert model.score(top["head"], "parent", top["tail"]) == top["score"].tolist()
    for asked in ({"heads": top["head"].unique()}, {"tails": top["tail"].unique()}):
        each = model.predict("parent", count=1000, **asked)
        assert len(top.merge(each, on=["head", "tail", "score"])) == len(top)


def test_added_words_have_offsets_too(families, tmp_path):
    edges = [("new", "in", "h3"), ("placed", "in", "h3"), ("placed", "school", "s0")]
    model = mugdist.load(api.add(families / "offset", tmp_path / "model", kg=edges))
    top = model.predict("school", heads=["placed", "new"], top=2, exclude=edges)
    assert top["head"].tolist() == ["new", "new"]
    old = [f"c{child}" for child in range(300)], "parent", "p1"
    assert model.score(*old) == mugdist.load(families / "offset").score(*old)
    with pytest.raises(MugdistError, match="cannot change good_turing"):
        api.add(families / "offset", tmp_path / "other", kg=edges, good_turing=0)


@pytest.mark.parametrize(
    ("method", "ranks"), [("kge", 1), pytest.param("altern", 2, marks=pytest.mark.slow)]
)
def test_a_validation_ranks_as_evaluate_does(dataset, tmp_path, method, ranks):
    settings = *SMALL, f"method={method}", "good_turing=1", "validate_every=10", "biases=per_graph"
    run("train", dataset.folder, "--out", tmp_path, "--ranks", ranks, *settings)
    figures = api.evaluate(tmp_path, dataset=dataset.folder)["completion"]["validation"]
    assert History.of(tmp_path).validations[-1].mrr == pytest.approx(figures["mrr"])
    assert figures["note"] == "with the offsets of good_turing=1"


def test_no_model_is_written_without_its_counts(families, tmp_path):
    checkpoint = Checkpoint.open(max((families / "offset/checkpoints").glob("step-*")))
    dataset = Dataset(shutil.copytree(families / "dataset", tmp_path / "dataset"))
    with pytest.raises(MugdistError, match="good_turing needs the counts"):
        checkpoint.export(dataset.vocabulary, tmp_path / "model")
    shutil.rmtree(dataset.folder)
    with pytest.raises(MugdistError, match="dataset"):
        checkpoint.export(dataset.vocabulary, tmp_path / "model", dataset=dataset)
    assert not (tmp_path / "model").exists()
