"""No figure that is called clean gains from an answer that the model was given."""

import itertools
import json
import random
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path
from support import ROOT, make_dataset, named_triples, run, small_settings

import mugdist
from mugdist import MugdistError, api
from mugdist.data.clean import is_clean
from mugdist.train.history import History
from mugdist.train.origin import Origin
from mugdist.train.run import train

CASES = ROOT / "tests/cases"
WORDS = 200
CHANCE = sum(1 / rank for rank in range(1, WORDS + 1)) / WORDS
MEMORISING = ["architecture=TransE", "dim=32", "negatives=5", "kg.epochs=20", "syntax.epochs=80"]


def write(path, triples):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join("\t".join(triple) + "\n" for triple in triples))
    return path


def leaking(way, folder, seed):
    """Return the options of a random graph, 60 of whose 120 test triples leak."""
    chance = random.Random(seed)
    pairs = chance.sample([*itertools.combinations(map("w{}".format, range(WORDS)), 2)], 520)
    triples = [(a, "r", b) if chance.random() < 0.5 else (b, "r", a) for a, b in pairs]
    trained, test, options = triples[120:], triples[:120], {"kg": folder / "kg"}
    # The rest of the graph follows the same pattern, so that a model can learn to use the leak.
    told = trained + test[:60]
    if way == "the same triple":
        trained, options["keep_held_out"] = told, True
    elif way == "another sense":
        trained = [(f"{h}.n.01", r, f"{t}.n.02") for h, r, t in told]
        options["keep_held_out"] = True
    elif way in ("its reverse", "an inverse relation"):
        trained += [(t, r if way == "its reverse" else "s", h) for h, r, t in told]
    elif way == "another graph":
        options["kg"] = {"kg": folder / "kg", "other": write(folder / "other.tsv", told)}
    elif way == "the corpus":
        corpus = [write(folder / "arcs.tsv", told)]
        options |= {"corpus": corpus, "corpus_format": "triples", "min_count": 1}
    elif way == "a closure":
        chains = [[f"c{n}-{at}" for at in range(3)] for n in range(120)]
        trained += [(c[at], "under", c[at + 1]) for c in chains for at in range(2)]
        test[:60], options["closure"] = [(c[0], "under", c[2]) for c in chains[:60]], "under"
    for name, part in (("train", trained), ("valid", test), ("test", test)):
        write(folder / f"kg/{name}.tsv", part)
    return options, told


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "way",
    [
        *("the same triple", "another sense", "its reverse", "an inverse relation"),
        *("another graph", "the corpus", "a closure", "an earlier model", "word vectors"),
    ],
)
def test_on_a_random_graph_no_clean_figure_is_above_chance(way, seed, tmp_path):
    options, told = leaking(way, tmp_path, seed)
    dataset, origin = make_dataset(tmp_path / "data", **options), None
    method = "altern" if way == "the corpus" else "kge"
    settings = small_settings(*MEMORISING, f"method={method}", f"seed={seed}")
    if way in ("an earlier model", "word vectors"):
        earlier = make_dataset(tmp_path / "earlier", write(tmp_path / "all.tsv", told))
        path = train(earlier.folder, tmp_path / "first", settings, 1, id)
        if way == "word vectors":
            [path] = mugdist.load(path).export(tmp_path / "vectors.txt")
        origin, settings = Origin.find(path), settings.replace({"kg.epochs": 1, "kg.lr": 0.01})
    settings = settings.replace({"validate_every": 40})
    train(dataset.folder, tmp_path / "run", settings, 1, id, origin)
    found = api.evaluate(tmp_path / "run", dataset=dataset.folder)["completion"]
    test = found.get("graphs", {"kg": found})["kg"]["test"]
    validation = History.of(tmp_path / "run").validations[-1].graphs["kg"].model_dump()
    for figures in (test, validation):
        assert figures["mrr"] > 2.5 * CHANCE  # so the leak is real
        assert figures["clean"]["triples"] == (0 if origin else 60)
        assert (figures["clean"]["mrr"] or 0) < 2 * CHANCE


PAIRS = st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), min_size=1, max_size=14)


@given(chained=PAIRS, others=PAIRS, asked=PAIRS)
def test_clean_is_what_a_plain_search_finds(tmp_path_factory, chained, others, asked):
    folder = tmp_path_factory.mktemp("clean")
    named = [
        [(f"w{a}", name, f"w{b}") for a, b in pairs]
        for name, pairs in (("under", chained), ("r", others), ("under", asked))
    ]
    write(folder / "kg/train.tsv", named[0] + named[1])
    write(folder / "kg/test.tsv", named[2])
    options = {"closure": "under", "columns": "head,relation,tail", "keep_held_out": True}
    dataset = make_dataset(folder / "data", folder / "kg", **options)
    links = np.zeros((12, 12))
    links[tuple(zip(*chained, strict=True))] = 1
    joined = np.isfinite(shortest_path(links))
    joined[tuple(zip(*others, strict=True))] = True
    found = is_clean(dataset, dataset.read(dataset.manifest.graphs["kg"].held_out["test"]))
    assert found.tolist() == [not (joined[a, b] or joined[b, a]) for a, b in asked]


def test_held_out_triples_are_taken_out_of_training_and_counted(tmp_path):
    options = "--kg", CASES / "repeated-test", "--columns", "head,relation,tail,-,-"
    done = run("prepare", *options, "--out", tmp_path / "data")
    assert "2 that a held-out file has too" in done.stdout
    assert "false" not in done.stderr  # the column of zeros was left out on purpose


@pytest.mark.parametrize("closure", [(), "r"])
def test_that_includes_those_that_stripping_senses_makes(tmp_path, closure):
    write(tmp_path / "kg/train.tsv", [("a.n.01", "r", "b.n.01"), ("b.n.01", "r", "c.n.01")])
    write(tmp_path / "kg/test.tsv", [("a.n.02", "r", "b.v.01")])
    honest, as_the_paper = (
        make_dataset(tmp_path / str(keep), tmp_path / "kg", closure=closure, keep_held_out=keep)
        for keep in (False, True)
    )
    assert named_triples(honest, "kg") == [("b", "r", "c")]
    assert ("a", "r", "b") in named_triples(as_the_paper, "kg")


def test_a_training_file_that_is_all_held_out_is_refused(tmp_path):
    for name in ("train", "test"):
        write(tmp_path / f"kg/{name}.tsv", [("a", "r", "b")])
    with pytest.raises(MugdistError, match="training triples are in the held-out files too"):
        make_dataset(tmp_path / "data", tmp_path / "kg")


def test_the_clean_figure_is_shown_though_no_triple_is_clean(tmp_path, caplog):
    dataset = make_dataset(tmp_path / "data", CASES / "reverse-leak")
    assert "30 of the 30 test triples of the knowledge graph are not clean" in caplog.text
    train(dataset.folder, tmp_path / "run", small_settings("method=kge"), 1, id)
    clean = api.evaluate(tmp_path / "run", dataset=dataset.folder)["completion"]["test"]["clean"]
    assert (clean["triples"], clean["mrr"]) == (0, None)
    printed = run("evaluate", tmp_path / "run", "--dataset", dataset.folder).stdout
    assert " ".join(printed.split()).count("clean 0 - - - -") == 2


def test_an_older_model_that_began_from_anything_is_not_trusted(tmp_path):
    stored = shutil.copytree(ROOT / "tests/stored/version-1", tmp_path / "stored")
    manifest = json.loads((stored / "model/model.json").read_text())
    (stored / "model/model.json").write_text(json.dumps(manifest | {"origin": "of vectors"}))
    figures = api.evaluate(stored / "model", dataset=stored / "dataset")["completion"]["validation"]
    assert figures["clean"]["triples"] == 0
    assert "began from other weights" in figures["clean"]["note"]


def test_answers_neither_look_up_test_triples_nor_call_a_given_fact_unstated(language, tmp_path):
    dataset = make_dataset(tmp_path / "data", language.kg / "train.txt", split="70,15,15")
    model = train(dataset.folder, tmp_path / "run", small_settings("method=kge"), 1, id)
    api.calibrate(model, dataset=dataset.folder)
    for split, source, part in (("test", "vectors", "no_edge"), ("valid", "graph", "edge")):
        edges = [(h, t) for h, r, t in named_triples(dataset, "kg", split) if r == "_hypernym"]
        assert {a.source for a in mugdist.load(model).entails(*zip(*edges, strict=True))} == {
            source
        }
        rows = [("word1", "word2", "label"), *((*edge, "1") for edge in edges)]
        data = {"dataset": dataset.folder, "benchmarks": write(tmp_path / "edges.tsv", rows)}
        parts = api.evaluate(model, **data, answers=True)["sets"]["edges"]["by_graph"]
        assert parts.keys() - {"outside"} == {part}


def test_a_corpus_that_only_the_origin_saw_is_not_forgotten(tmp_path):
    options, _ = leaking("the corpus", tmp_path, 0)
    both, alone = (
        make_dataset(tmp_path / "both", **options),
        make_dataset(tmp_path / "alone", options["kg"]),
    )
    first = train(both.folder, tmp_path / "first", small_settings(), 1, id)
    train(both.folder, tmp_path / "run", small_settings("method=kge"), 1, id, Origin.find(first))
    found = (api.evaluate(tmp_path / "run", dataset=each.folder) for each in (both, alone))
    assert [each["completion"]["test"]["clean"]["triples"] for each in found] == [60, 0]
