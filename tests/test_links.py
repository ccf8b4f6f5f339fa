"""A graph model in use: scores, new predictions, figures in detail, and the PyTorch module."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from sklearn.metrics import accuracy_score, f1_score
from support import named_triples, run, small_settings

import mugdist
from mugdist import MugdistError, UnknownWordError, api
from mugdist.model.geometry import ARCHITECTURES
from mugdist.train.run import train


@pytest.fixture(scope="module")
def folder(dataset, tmp_path_factory):
    out = tmp_path_factory.mktemp("links")
    train(dataset.folder, out, small_settings("biases=per_graph"), 1, id)
    return out


@pytest.fixture(scope="module")
def model(folder):
    return mugdist.load(folder)


@pytest.fixture(scope="module")
def triples(dataset):
    """From both graphs, which have different biases."""
    return named_triples(dataset, "kg")[:20] + named_triples(dataset, "syntax")[:20]


def columns(triples):
    return [list(column) for column in zip(*triples, strict=True)]


def one_way(model, head, name, tails):
    """The scores that training and `evaluate` use, without the reciprocal's."""
    module = model.to_torch()
    ids = module.word_ids([head]), module.relation_ids([name]), module.word_ids(tails)
    return module(*ids).detach().numpy()


@given(strategies.lists(strategies.integers(0, 39), min_size=1, max_size=6))
def test_every_way_to_a_score_agrees(model, triples, places):
    heads, names, tails = columns([triples[place] for place in places])
    scores = model.score(heads, names, tails)
    assert scores == pytest.approx([model.score(*triples[place]) for place in places])
    module = model.to_torch()
    ids = module.word_ids(heads), module.relation_ids(names), module.word_ids(tails)
    there, back = module(*ids), module(ids[2], module.relation_ids(names, reverse=True), ids[0])
    assert ((there + back) / 2).tolist() == pytest.approx(scores, abs=1e-3)
    every = module.score_tails(*ids[:2])
    assert every[range(len(places)), ids[2]].tolist() == pytest.approx(there.tolist(), abs=1e-3)
    for head, name, [best] in zip(heads, names, model.tails(heads, names, 1), strict=True):
        assert model.score(head, name, best.word) == best.score


def test_one_goes_with_many_and_mistakes_are_named(model, triples):
    head, name, tail = triples[0]
    assert model.score(head, ("kg", name), [tail, head])[0] == model.score(head, name, tail)
    best = model.tails(head, name, 1)[0].word
    assert [match.word for [match] in model.tails(head, [name, name], 1)] == [best, best]
    assert model.score([], name, []) == model.tails([], []) == []
    with pytest.raises(MugdistError, match="cannot pair 2 texts with 1"):
        model.score([head, tail], [name], tail)
    with pytest.raises(MugdistError, match="no relation 'likes'"):
        model.score(head, "likes", tail)
    with pytest.raises(UnknownWordError, match="'zebra'"):
        model.to_torch().word_ids([head, "zebra"])


@pytest.mark.parametrize("reverse", [False, True])
def test_predictions_leave_out_exactly_the_known_triples(model, dataset, triples, reverse):
    held_out = [each for split in ("valid", "test") for each in named_triples(dataset, "kg", split)]
    known = {*named_triples(dataset, "kg"), *held_out, *named_triples(dataset, "syntax")}
    step = -1 if reverse else 1
    texts, names, _ = columns([each[::step] for each in triples + held_out[:5]])
    every = model.tails(texts, names, len(model), reverse=reverse)
    new = model.tails(texts, names, 5, reverse=reverse, exclude=dataset.folder)
    for text, name, matches, found in zip(texts, names, every, new, strict=True):
        expected = [m.word for m in matches if (text, name, m.word)[::step] not in known]
        assert [match.word for match in found] == expected[:5]
    assert new != [matches[:5] for matches in every]


def test_the_module_trains_and_leaves_the_model_alone(model, triples):
    module, (heads, names, tails) = model.to_torch(), columns(triples)
    ids = module.word_ids(heads), module.relation_ids(names), module.word_ids(tails)
    before = model.score(heads, names, tails)
    (-(total := module(*ids).sum())).backward()
    assert all(parameter.grad.any() for parameter in module.parameters())
    torch.optim.SGD(module.parameters(), 1e-3).step()
    assert module(*ids).sum() > total
    assert model.score(heads, names, tails) == before
    assert module(ids[0][:, None], ids[1][:, None], ids[2][:3]).shape == (len(triples), 3)


def test_exported_relations_give_the_models_scores(model, triples, tmp_path):
    arrays = np.load(model.export(tmp_path / "all.npz")[0], allow_pickle=False)
    assert (
        tuple(zip(arrays["relation_graphs"], arrays["relation_names"], strict=True))
        == model.relations
    )
    head, name, tail = triples[0]
    first, second = map(arrays["words"].tolist().index, (head, tail))
    architecture, at = ARCHITECTURES["AttE"], model.relations.index(("kg", name))
    parts = np.stack([arrays[f"relation.{part}"][at, 0] for part in architecture.parts])
    query = architecture.query(torch.tensor(arrays["vectors"][first]), torch.tensor(parts)).numpy()
    biases = arrays["head_bias"][first] + arrays["tail_bias"][second]
    expected = biases - np.square(query - arrays["vectors"][second]).sum()
    assert one_way(model, head, name, [tail]) == pytest.approx([expected], abs=1e-3)


def test_the_commands_read_a_relation_on_each_line(folder, model, dataset, triples, tmp_path):
    rows = [triples[0], triples[-1], (triples[0][0], "likes", triples[0][2])]
    (file := tmp_path / "queries.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    done = run("score", folder, "--file", file, "--json")
    scores = [record["score"] for record in json.loads(done.stdout)]
    assert scores == [*map(pytest.approx, model.score(*columns(rows[:2]))), None]
    assert "queries.tsv:3: the model has no relation 'likes'" in done.stderr
    assert f"{scores[0]:.3f}" in run("score", folder, *rows[0]).stdout
    assert "a head, a relation and a tail" in run("score", folder, "dog", status=1).stderr

    options = "--file", file, "--columns", "text,relation,-", "--exclude", dataset.folder, "-n", 1
    records = json.loads(run("neighbours", folder, *options, "--json").stdout)
    [best] = model.tails(*rows[1][:2], 1, exclude=dataset.folder)
    assert (records[1]["relation"], records[1]["matches"][0]["word"]) == (rows[1][1], best.word)
    assert records[2]["matches"] is None
    shown = " ".join(run("neighbours", folder, *options).stdout.split())
    assert " ".join([*rows[1][:2], best.word]) in shown
    refused = run("neighbours", folder, "dog", "--exclude", dataset.folder, status=1)
    assert "--exclude needs --relation" in refused.stderr


def test_figures_by_side_and_relation_add_up(folder, model, dataset):
    figures = api.evaluate(folder, dataset=dataset.folder)["completion"]["test"]
    test = named_triples(dataset, "kg", "test")
    sizes = {name: each["triples"] for name, each in figures["by_relation"].items()}
    assert sizes == {name: columns(test)[1].count(name) for _, name, _ in test}
    for parts in (figures["by_side"].values(), figures["by_relation"].values()):
        mean = np.average([p["mrr"] for p in parts], weights=[p["triples"] for p in parts])
        assert mean == pytest.approx(figures["mrr"])
    graph_words = {
        dataset.vocabulary.words[i] for i in dataset.vocabulary.member["kg"].nonzero()[0]
    }
    known = {t for split in ("train", "valid", "test") for t in named_triples(dataset, "kg", split)}
    ranks, popular = [], []
    counts = Counter(triple[1:] for triple in named_triples(dataset, "kg"))
    for head, name, tail in test:
        rivals = [word for word in graph_words if (head, name, word) not in known]
        own, *others = one_way(model, head, name, [tail, *rivals])
        ranks.append(1 + (np.array(others) > own).sum())
        ahead = np.sign([counts[name, word] - counts[name, tail] for word in rivals])
        popular.append(1 + (ahead + 1).sum() / 2)
    for name, own in figures["by_relation"].items():
        expected = np.mean(1 / np.array(popular)[np.array(columns(test)[1]) == name])
        assert own["by_side"]["tail"]["popularity_mrr"] == pytest.approx(expected)
    assert figures["by_side"]["tail"]["mrr"] == pytest.approx(
        np.mean(1 / np.array(ranks)), abs=1e-3
    )
    assert "Ties get their mean rank" in run("evaluate", folder, "--dataset", dataset.folder).stdout


def test_triples_are_classified_by_thresholds_from_validation(folder, model, dataset, tmp_path):
    sets = {}
    for split in ("valid", "test"):
        true = named_triples(dataset, "kg", split)
        false = [(*each[:2], true[at - 7][0]) for at, each in enumerate(true)][::2]
        lines = ("\t".join([head.upper(), *rest]) + "\n" for head, *rest in false)
        (tmp_path / f"{split}_negatives.txt").write_text("".join(lines))
        heads, names, tails = columns(true + false)
        labels = np.arange(len(heads)) < len(true)
        sets[split] = np.array(names), np.array(model.score(heads, names, tails)), labels

    def threshold(name):
        names, scores, labels = sets["valid"]
        own = names == name if len(set(labels[names == name])) == 2 else slice(None)
        edges = np.unique(scores[own])
        options = [edges[0] - 1, *(edges[1:] + edges[:-1]) / 2, edges[-1] + 1]
        return max(options, key=lambda at: ((scores[own] >= at) == labels[own]).sum())

    names, scores, labels = sets["test"]
    said = scores >= [threshold(name) for name in names]
    data = {"dataset": dataset.folder, "benchmarks": tmp_path}
    figures = api.evaluate(folder, **data)["triple_classification"]
    assert figures["accuracy"] == pytest.approx(accuracy_score(labels, said))
    assert figures["f1"] == pytest.approx(f1_score(labels, said))
    assert (figures["true"], figures["false"]) == (labels.sum(), (~labels).sum())

    (tmp_path / "test_negatives.txt").write_text("zebra\t_hypernym\tanimal\n")
    with pytest.raises(MugdistError, match=r"test_negatives.txt: .* lacks .*zebra"):
        api.evaluate(folder, **data)
