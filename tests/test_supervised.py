"""`calibrate` and the strict test, on a model whose vectors give the answers away."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path
from support import run

import mugdist
from mugdist import MugdistError, api
from mugdist.entailment import softmax
from mugdist.entailment.items import ADJECTIVE_CLASSES, Item, true_pairs
from mugdist.evaluate.splits import read_plane
from mugdist.evaluate.strict import StrictTest, derive, kinds_in, match_frequencies
from mugdist.model.saved import load_model, save_model


@pytest.fixture(scope="module")
def plane(language):
    return read_plane(language.benchmarks)


@pytest.fixture(scope="module")
def oracle(finished_run, plane, tmp_path_factory):
    """An adjective points along its class's axis, and a noun the same way as its hypernym,
    which has the higher tail bias."""
    model, manifest = load_model(finished_run)
    torch.manual_seed(0)
    rows = 0.02 * torch.randn_like(model.rows)
    items = [item for splits in plane.values() for split in splits.values() for item in split]
    directions = {kind: torch.randn(16).sign() for _, kind in true_pairs(items)}
    for noun, kind in true_pairs(items):
        for word in (noun, kind):
            rows[model.ids[word], :16] = directions[kind] + 0.02 * torch.randn(16)
    rows[[model.ids[kind] for kind in directions], -1] = 1
    for item in items:
        rows[model.ids[item.adjective], ADJECTIVE_CLASSES.index(item.adjective_class)] = 1
    out = tmp_path_factory.mktemp("oracle") / "model"
    save_model(out, manifest, model.words, [rows], model.relations, model.members)
    return out


def kinds_of(edges):
    return kinds_in(lambda word: [kind for noun, kind in edges if noun == word])


def item(adjective, noun, kind, name):
    return Item((adjective, noun), (kind,), name != "intensional", name, 2)


def test_a_split_derived_by_hand():
    items = [
        item("red", "cars", "vehicle", "intersective"),
        item("big", "pear", "fruit", "subsective"),
        item("fake", "pear", "fruit", "intensional"),
        item("big", "plum", "thing", "subsective"),  # true of both others, so it cannot be swapped
        Item(("red", "cars"), ("cars",), True, "intersective", 1),
    ]
    graph = kinds_of([("car", "vehicle"), ("vehicle", "thing"), ("fruit", "thing")])
    sets = derive(items, graph, [("cars", "vehicle")])
    shown = {
        name: [(*map(" ".join, d.item[:2]), d.item.entails, d.is_unseen) for d in each]
        for name, each in sets.items()
    }
    assert shown == {
        "type_3": [
            ("red cars", "red vehicle", True, False),
            ("big pear", "big fruit", False, True),
            ("fake pear", "fake fruit", True, True),
            ("big plum", "big thing", False, True),
        ],
        "false_hypernym": [
            ("red cars", "vehicle", True, False),
            ("red cars", "fruit", False, False),
            ("big pear", "fruit", True, True),
            ("big pear", "vehicle", False, True),
        ],
        "reversed": [
            ("red cars", "vehicle", True, False),
            ("red vehicle", "cars", False, False),
            ("big pear", "fruit", True, True),
            ("big fruit", "pear", False, True),
            ("big plum", "thing", True, True),
            ("big thing", "plum", False, True),
        ],
    }


EDGES = st.tuples(st.integers(0, 19), st.integers(0, 19))


@given(st.lists(EDGES, max_size=20), st.lists(EDGES, max_size=12, unique=True))
def test_a_false_hypernym_is_false_and_tells_nothing(edges, pairs):
    items = [item("red", str(noun), str(kind), "intersective") for noun, kind in pairs]
    graph = kinds_of([(str(a), str(b)) for a, b in edges])
    derived = [each.item for each in derive(items, graph, ())["false_hypernym"]]
    links = np.zeros((20, 20))
    for a, b in edges:
        links[a, b] = 1
    reaches = np.isfinite(shortest_path(links))
    for false in (each for each in derived if not each.entails):
        noun, kind = int(false.premise[1]), int(false.conclusion[0])
        assert not any(reaches[word, kind] for word in [noun, *(k for n, k in pairs if n == noun)])
    true, false = ([i.conclusion for i in derived if i.entails == label] for label in (True, False))
    assert sorted(true) == sorted(false)
    assert {each.item for each in derive(items[::-1], graph, ())["false_hypernym"]} == set(derived)


def test_balanced_accuracy_by_hand():
    classes = ["intersective", "intersective", "intensional", "subsective"]
    items = [item(f"a{n}", f"n{n}", "kind", name) for n, name in enumerate(classes)]
    test = StrictTest({0: items}, kinds_of([("n0", "kind")]), [("n0", "kind")], {})
    figures = test.figures({"p": lambda s: {0: np.resize([1, np.nan, 1, -1], len(s[0]))}})["type_3"]
    assert figures["all"]["p"]["balanced_accuracy"] == pytest.approx((2 / 3 + 1) / 2)
    assert dict(figures["unseen"]["p"]) == {
        "balanced_accuracy": 0.75,
        "standard_error": None,
        "items": 3,
    }


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 40), st.integers(1, 4)), max_size=20))
def test_matched_adjectives_are_as_frequent_and_have_as_many_items(adjectives):
    counts = {f"a{n}": count for n, (_, count, _) in enumerate(adjectives)}
    items = [
        item(f"a{n}", f"n{noun}", "kind", "subsective" if keeps else "intensional")
        for n, (keeps, _, size) in enumerate(adjectives)
        for noun in range(size)
    ]
    matched = match_frequencies(items, counts)
    assert len(set(matched)) == len(matched)
    for false, true in zip(matched[::2], matched[1::2], strict=True):
        assert (false.entails, true.entails) == (False, True)
        assert 1 / 1.51 < counts[false.adjective] / counts[true.adjective] < 1.51
    left = {(i.entails, counts[i.adjective]) for i in items} - {
        (i.entails, counts[i.adjective]) for i in matched
    }
    assert not [count for entails, count in left if count and (not entails, count) in left]
    assert match_frequencies(items[::-1], counts) == matched


def test_the_fit_is_the_minimum_that_autograd_sees():
    toss = np.random.default_rng(0)
    features, labels = toss.normal(3, 2, (40, 5)), toss.integers(3, size=40)
    priors, scaling = np.array([0.5, 0.3, 0.2]), toss.uniform(0.5, 2, 5)
    fitted = softmax._fit(features, labels, priors, scaling, 0.01)
    weights, intercepts = (
        torch.tensor(values, dtype=torch.float64, requires_grad=True)
        for values in (fitted.weights, fitted.intercepts)
    )
    logits, targets = torch.tensor(features) @ weights + intercepts, torch.tensor(labels)
    loss = torch.nn.functional.cross_entropy(
        logits, targets, torch.tensor(priors / np.bincount(labels))
    )
    (loss + 0.005 * (weights / torch.tensor(scaling)[:, None]).square().sum()).backward()
    assert max(weights.grad.abs().max(), intercepts.grad.abs().max()) < 1e-3


@pytest.mark.slow
def test_only_the_full_predictor_solves_the_strict_test(oracle, dataset, language):
    arguments = ["evaluate", oracle, "--dataset", dataset.folder, "--benchmarks"]
    arguments += [language.benchmarks, "--strict", "--supervised"]
    figures = json.loads(run(*arguments, "--json").stdout)
    assert figures["supervised"]["plane"]["adjective"]["accuracy"] == 1
    strict = figures["supervised"]["strict"]
    assert strict["false_hypernym"]["all"]["adjective"]["balanced_accuracy"] == 0.5
    assert all(each["all"]["full"]["balanced_accuracy"] > 0.95 for each in strict.values())
    unsupervised = figures["strict"]["false_hypernym"]["all"]
    assert list(unsupervised) == ["add", "Rh", "Rt", "BiD", "always_yes", "frequency", "in_graph"]
    assert unsupervised["frequency"]["balanced_accuracy"] == 0.5
    assert "Supervised, %" in run(*arguments).stdout


def test_supervised_measures_what_calibrate_stores(
    finished_run, dataset, language, plane, tmp_path
):
    for part in plane:
        (tmp_path / "plane" / part).mkdir(parents=True)
        shutil.copy(language.benchmarks / f"plane/{part}/split_0.csv", tmp_path / "plane" / part)
    folder = shutil.copytree(finished_run / "model", tmp_path / "model")
    data = {"dataset": dataset.folder, "benchmarks": tmp_path, "supervised": True}
    figures = api.evaluate(folder, **data)["supervised"]["plane"]
    api.calibrate(folder, dataset=dataset.folder, items=tmp_path / "plane/validation/split_0.csv")
    items = plane["test"][0]
    texts = [[" ".join(each[side]) for each in items] for side in (0, 1)]
    for name, use_graph in (("full", True), ("vectors", False)):
        answers = mugdist.load(folder).entails(*texts, use_graph=use_graph)
        right = [
            answer.entails == each.entails for answer, each in zip(answers, items, strict=True)
        ]
        assert figures[name]["accuracy"] == pytest.approx(np.mean(right))

    # No test label reaches the fit.
    rows = (f"{p},{c},{int(not i.entails)},S\n" for p, c, i in zip(*texts, items, strict=True))
    (tmp_path / "plane/test/split_0.csv").write_text(
        "premise,conclusion,label,class\n" + "".join(rows)
    )
    lied_to = api.evaluate(folder, **data)["supervised"]["plane"]["full"]
    assert lied_to["accuracy"] == pytest.approx(1 - figures["full"]["accuracy"])


def test_a_calibrated_model_follows_table_1(oracle, dataset, language, plane, tmp_path):
    folder = shutil.copytree(oracle, tmp_path / "model")
    data = {"dataset": dataset.folder, "benchmarks": language.benchmarks}
    before = api.evaluate(folder, **data)
    split = language.benchmarks / "plane/validation/split_0.csv"
    run("calibrate", folder, "--items", split, "--dataset", dataset.folder)
    assert api.evaluate(folder, **data) == before

    model, items = mugdist.load(folder), plane["test"][0]
    (noun, kind), *others = true_pairs(items)
    wrong = next(other for _, other in others if model.similarity(kind, other) < 0.2)
    adjectives = {item.adjective_class: item.adjective for item in items}
    table_1 = {"intersective": "yyy", "subsective": "yyn", "intensional": "nny"}
    for name, expected in table_1.items():
        word = adjectives[name]
        answers = model.entails(f"{word} {noun}", [noun, kind, f"{word} {kind}"])
        assert "".join("y" if answer else "n" for answer in answers) == expected
        for answer, against in zip(answers, ["intensional"] * 2 + ["subsective"], strict=True):
            assert answer.supervised
            assert f"{word} is {'not ' * answer.entails}{against}" in answer.reason
    red, fake = adjectives["intersective"], adjectives["intensional"]
    for premise, conclusion, expected in [
        (f"{red} {noun}", wrong, (False, f"by the vectors, {noun} is not a kind of {wrong}")),
        (noun, kind, (True, f"the graph says that {noun} is a kind of {kind}")),
        (kind, noun, (False, f"the graph says that {noun} is a kind of {kind}, not the reverse")),
        (noun, f"{red} {kind}", (False, f"the premise does not say {red}")),
        (f"{fake} {noun}", f"{fake} {noun}", (True, "they are the same")),
    ]:
        answer = model.entails(premise, conclusion)
        assert (answer.entails, answer.reason) == expected
    assert model.entails([], []) == []
    plain = model.entails(f"{red} {noun}", kind, composition="add")
    assert dataclasses.astuple(plain)[3:] == (False, None, "vectors")
    shown = run("entails", folder, f"{fake} {noun}", noun).stdout
    assert ("supervised" in shown, f"{fake} is intensional" in shown) == (True, True)


def test_refusals(oracle, finished_run, dataset, language, tmp_path):
    folder = shutil.copytree(oracle, tmp_path / "model")
    (tmp_path / "items").write_text("red car,vehicle,yes\n")
    with pytest.raises(MugdistError, match="items: labels no modifier"):
        api.calibrate(folder, items=tmp_path / "items", dataset=dataset.folder)
    with pytest.raises(MugdistError, match="`supervised` and `label_free` need `dataset`"):
        api.evaluate(folder, benchmarks=language.benchmarks, strict=True)
    split = language.benchmarks / "plane/test/split_0.csv"
    with pytest.raises(MugdistError, match="needs validation and test splits"):
        api.evaluate(folder, dataset=dataset.folder, benchmarks=split, supervised=True)
    api.calibrate(folder, items=split, dataset=dataset.folder)
    other = shutil.copytree(finished_run / "model", tmp_path / "other")
    shutil.copy(folder / "calibration.json", other)
    with pytest.raises(MugdistError, match="belongs to another model"):
        mugdist.load(other)
