"""Several knowledge graphs beside a corpus, each with its own relations, settings and biases."""

import itertools
import json
import random
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import (
    ONE_SEARCH,
    SMALL,
    make_dataset,
    named_triples,
    relative_error,
    run,
    small_settings,
    status_of,
    weights,
)

import mugdist
from mugdist import MugdistError
from mugdist.config.settings import Settings
from mugdist.config.sources import load_settings
from mugdist.data.dataset import Dataset
from mugdist.data.inputs import name_graphs
from mugdist.evaluate.held_out import load_task
from mugdist.model.geometry import PARTS
from mugdist.model.saved import load_model
from mugdist.sweep.definition import load_sweep
from mugdist.train.run import train
from mugdist.train.schedule import Schedule

OWN = ["graphs.places.epochs=30", "graphs.places.loss=adversarial", "biases=per_graph"]


@pytest.fixture(scope="module")
def places(dataset, tmp_path_factory):
    """Some of the language's words and some new ones, each in one of four places."""
    folder, chance = tmp_path_factory.mktemp("places"), random.Random(0)
    words = [*dataset.vocabulary.words[20:100], *(f"town{n}" for n in range(40))]
    home = {word: chance.randrange(4) for word in words}
    triples = [f"{word}\tin\tplace{home[word]}\n" for word in words]
    triples += [f"{a}\tnear\t{b}\n" for a in words for b in words if a < b and home[a] == home[b]]
    chance.shuffle(triples)
    for name, part in (
        ("valid", triples[:50]),
        ("test", triples[50:100]),
        ("train", triples[100:]),
    ):
        (folder / f"{name}.txt").write_text("".join(part))
    return folder


@pytest.fixture(scope="module")
def three(language, places, tmp_path_factory):
    out = tmp_path_factory.mktemp("three") / "dataset"
    graphs = "--kg", f"places={places}", "--kg", language.kg, "--corpus", language.corpus
    summary = run("prepare", *graphs, "--shard-triples", 700, "--out", out).stdout
    assert "knowledge graph places" in summary
    return Dataset(out)


@pytest.fixture(scope="module")
def trained(three, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    train(three.folder, out, small_settings(*OWN), 1, id)
    return out


def test_each_graph_keeps_its_own_triples(three, dataset, places, tmp_path):
    assert list(three.manifest.graphs) == ["places", "kg", "syntax"]
    assert three.vocabulary.hypernym_relation == ("kg", "_hypernym")
    alone = make_dataset(tmp_path / "alone", places)
    for graph, split, other, name in [
        *(("places", split, alone, "kg") for split in ("train", "valid", "test")),
        *(("kg", split, dataset, "kg") for split in ("train", "valid", "test")),
        ("syntax", "train", dataset, "syntax"),
    ]:
        assert Counter(named_triples(three, graph, split)) == Counter(
            named_triples(other, name, split)
        )
    assert load_task(three, "places", "valid").n_candidates == 124


def test_a_prediction_ranks_the_words_of_the_relations_own_graph(three, trained, tmp_path, caplog):
    vocabulary = three.vocabulary
    own = {*itertools.compress(vocabulary.words, vocabulary.member["places"])} - {"town0"}

    def ranked(path, **options):
        return {m.word for m in mugdist.load(path).tails("town0", "near", 10**6, **options)}

    assert set() < ranked(trained) <= own
    older = shutil.copytree(trained / "model", tmp_path / "model")
    manifest = json.loads((older / "model.json").read_text()) | {"format_version": 1}
    for name in ("graphs", "sides", "probabilities"):
        del manifest["files"][f"{name}.safetensors"]
    (older / "model.json").write_text(json.dumps(manifest))
    assert ranked(older, exclude=three.folder) == ranked(trained, exclude=three.folder) < own
    assert not caplog.text
    assert ranked(older) > own
    assert "does not record which words each graph has" in caplog.text


def test_inherited_settings_of_a_graph_give_way(trained, dataset, tmp_path):
    inherited = load_model(trained)[1].settings
    own = load_settings(None, ["epochs=1"], PARTS, inherited).of("places")
    assert (own.epochs, own.loss) == (1, "adversarial")
    run("train", dataset.folder, "--from", trained, "--out", tmp_path, "epochs=1", "device=cpu")
    assert load_model(tmp_path)[1].settings.graphs == {}


def test_three_ranks_train_the_same_model_as_one(three, trained, tmp_path):
    train(three.folder, tmp_path, small_settings(*OWN), 3, id)
    assert max(map(relative_error, weights(tmp_path), weights(trained))) < 1e-3


def test_each_knowledge_graph_is_evaluated_among_its_own_words(three, trained, language, tmp_path):
    figures = mugdist.api.evaluate(trained, dataset=three.folder)["completion"]
    places, kg = figures["graphs"]["places"], figures["graphs"]["kg"]
    assert (places["test"]["triples"], list(figures)) == (50, ["graphs"])
    assert places["test"]["mrr"] > 0.5
    assert kg["test"]["mrr"] > 0.1
    shown = run("evaluate", trained, "--dataset", three.folder).stdout
    assert all(f"{graph}, test" in shown for graph in ("places", "kg"))


@pytest.mark.slow
def test_a_sweep_on_ranks_scores_each_graph_as_evaluate_does(three, command, tmp_path):
    own = *ONE_SEARCH, *OWN, "lr=0.2", "negatives=5", "--dataset", three.folder
    refused = run(*command(tmp_path / "no", *own, "objective=mrr.place"), status=1)
    assert "did you mean 'places'" in refused.stderr
    run(*command(tmp_path / "sweep", *own, "objective=[mrr.places,mrr.kg]", "ranks=2"))
    [on_front] = status_of(tmp_path / "sweep")["front"]
    best = mugdist.api.best(tmp_path / "sweep", tmp_path / "best")
    graphs = mugdist.api.evaluate(best, dataset=three.folder)["completion"]["graphs"]
    expected = {f"mrr.{name}": own["validation"]["mrr"] for name, own in graphs.items()}
    assert on_front["scores"] == pytest.approx(expected, abs=1e-3)
    page = mugdist.api.report(tmp_path / "sweep", tmp_path / "report").read_text()
    assert all(f"Test MRR of {graph}" in page for graph in ("places", "kg"))


def test_each_graph_trains_its_own_biases(three, trained, tmp_path):
    model, embeddings = load_model(trained)[0], mugdist.load(trained)
    assert model.layout.graphs == ("places", "kg", "syntax")
    head_biases = [float(model.word_rows(["town0"], graph)[0, -2]) for graph in model.layout.graphs]
    assert [bias != 0 for bias in head_biases] == [True, False, False]
    homes = {h: t for h, r, t in named_triples(three, "places") if r == "in"}
    answers = embeddings.tails(list(homes), "places:in", 1)
    assert (
        np.mean([a[0].word == home for a, home in zip(answers, homes.values(), strict=True)]) > 0.9
    )
    with np.load(embeddings.export(tmp_path / "all.npz")[0]) as arrays:
        assert arrays["vectors"].shape == (len(model.words), 16)
        assert arrays["tail_bias.syntax"].tolist() == model.rows[:, -1].tolist()


def test_a_model_with_shared_biases_starts_one_with_its_own(three, finished_run, tmp_path):
    frozen = "epochs=1", "lr=1e-30", "bias_lr=0", "biases=per_graph"
    run("train", three.folder, "--from", finished_run, "--out", tmp_path, *SMALL, *frozen)
    (source, _), (warm, _) = load_model(finished_run), load_model(tmp_path)
    for graph in warm.layout.graphs:
        torch.testing.assert_close(
            warm.word_rows(source.words, graph), source.word_rows(source.words)
        )


def test_a_graphs_own_settings_win_and_are_stored_alone(trained):
    settings = small_settings("graphs.a.lr=0.5", "kg.negatives=7", "lr=0.1")
    assert (settings.of("a").lr, settings.of("a").negatives, settings.of("b").lr) == (0.5, 7, 0.1)
    assert settings.of("syntax").negatives == 35
    assert Settings.model_validate_json(settings.model_dump_json()).flat() == settings.flat()
    assert load_model(trained)[1].settings.flat()["graphs.places.epochs"] == 30


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["graphs.places.lrr=1"], "did you mean 'graphs.places.lr'"),
        (["places.lr=1"], "a graph of that name would be graphs.places.lr"),
        (["graphs.places.pool=0"], "argument 'graphs.places.pool=0': graphs.places.pool: must be"),
        (
            ["graphs.places.loss=hinge"],
            "unknown loss; choose from logistic, adversarial, softmax, or",
        ),
        (
            ["pool=60000", "graphs.places.batch_size=99999"],
            "for the graph places, batch_size times",
        ),
        (["graphs.place.lr=1"], "has no graph place for the settings .*did you mean 'places'"),
    ],
)
def test_mistakes_in_a_graphs_settings(three, tmp_path, settings, message):
    with pytest.raises(MugdistError, match=message):
        train(three.folder, tmp_path, small_settings(*settings), 1, id)


def test_a_sweep_searches_and_pins_a_graphs_settings(tmp_path):
    (file := tmp_path / "sweep.yaml").write_text(
        "strategy: random\nspace:\n  graphs:\n    a:\n      lr: {low: 0.1, high: 1}\n"
        "pinned:\n  AttE-altern-Rh:\n    graphs.a.pool: 8\n"
    )
    definition = load_sweep(file, ["graphs.a.epochs=3"], PARTS)
    [search] = definition.searches()
    point = {"graphs.a.lr": 0.25} | definition.pinned["AttE-altern-Rh"]
    own = definition.trial_settings(search, point).of("a")
    assert (list(definition.space), own.lr, own.pool, own.epochs) == (["graphs.a.lr"], 0.25, 8, 3)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("a/x.tsv", {"kg": "a/x.tsv"}),
        (["x", "a/FB15k-237.tar.gz"], {"kg": "x", "fb15k_237": "a/FB15k-237.tar.gz"}),
        (["one.tsv", "kg=two.tsv"], {"one": "one.tsv", "kg": "two.tsv"}),
        (["runs/lr=1/x"], {"kg": "runs/lr=1/x"}),
        (["x", "a/train.txt", "b/train.txt"], "would be called train, like another graph"),
        (["syntax=x"], "cannot be called 'syntax'"),
        ({"a.b": "x"}, "cannot be called 'a.b'"),
    ],
)
def test_how_graphs_are_named(given, expected):
    if isinstance(expected, str):
        with pytest.raises(MugdistError, match=expected):
            name_graphs(given)
    else:
        assert name_graphs(given) == {name: [Path(path)] for name, path in expected.items()}


@given(
    examples=st.lists(st.integers(1, 60), min_size=2, max_size=5),
    method=st.sampled_from(["kge", "static", "altern"]),
    first_step=st.integers(0, 300),
)
def test_the_schedule_interleaves_all_graphs_evenly(examples, method, first_step):
    sizes = dict(zip(["syntax", *"abcd"], examples, strict=False))
    own = {"method": method, "batch_size": 4, "epochs": 3, "graphs.a.batch_size": 7}
    schedule = Schedule(Settings().replace(own), sizes)
    spans = list(schedule.spans())
    assert (len(spans), list(schedule.spans(first_step))) == (schedule.total, spans[first_step:])
    knowledge = [span.graph for span in spans if span.graph != "syntax"]
    for graph in sizes.keys() - {"syntax"}:
        seen = [(s.epoch, i) for s in spans if s.graph == graph for i in range(s.start, s.stop)]
        assert seen == [(epoch, i) for epoch in range(3) for i in range(sizes[graph])]
        share = knowledge.count(graph) / len(knowledge)
        assert all(abs(knowledge[:n].count(graph) - n * share) < 4 for n in range(len(knowledge)))
