"""Each figure against a calculation that shares no code with it."""

import csv
import itertools
import random

import numpy as np
import pytest
import torch
from gensim.models import KeyedVectors
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cosine
from scipy.stats import bootstrap, mannwhitneyu, spearmanr
from support import scored

from mugdist.config.settings import COMPOSITIONS
from mugdist.data.vocabulary import Vocabulary
from mugdist.data.words import Words
from mugdist.entailment.items import Item
from mugdist.evaluate.controls import evaluate_controls
from mugdist.evaluate.splits import LabelledSplits, read_plane
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.model import Model

DIM = 6


def item(adjective, entails, noun="car"):
    return Item((adjective, noun), (noun,), entails, "subsective" if entails else "intensional", 1)


def random_model(words, labels=()):
    generator = torch.Generator().manual_seed(0)
    rows = torch.randn(len(words), DIM + 2, generator=generator)
    relations = torch.randn(2 * len(labels), 2, DIM, generator=generator)
    names = [("syntax", label) for label in labels]
    return Model(ARCHITECTURES["RotE"], Words.of(words), rows, names, relations)


def counted(counts, in_graph=()):
    member = {"kg": np.array([w in in_graph for w in counts]), "syntax": np.ones(len(counts), bool)}
    return Vocabulary(
        Words.of(counts), np.array([*counts.values()]), member, {}, {"kg": ["r"], "syntax": ["s"]}
    )


@pytest.mark.parametrize(
    ("name", "columns"),
    [("simlex", (0, 1, 3)), ("men_all", (0, 1, 2)), ("ws353_sim", (0, 1, 2))],
)
def test_word_similarity_matches_gensim(real_data, tmp_path, name, columns):
    files = {"simlex": "SimLex*", "men_all": "MEN*", "ws353_sim": "wordsim_sim*"}
    [path] = (real_data / "benchmarks").glob(files[name])
    rows = [[line.split()[c] for c in columns] for line in path.read_text().splitlines()]
    rows = rows[name == "simlex" :]
    (tmp_path / "pairs.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    words = sorted({word.lower() for row in rows for word in row[:2]})
    model = random_model([word for number, word in enumerate(words) if number % 9])
    vectors = KeyedVectors(DIM)
    vectors.add_vectors(model.words, model.rows[:, :DIM].numpy())

    _, expected, unknown_percent = vectors.evaluate_word_pairs(tmp_path / "pairs.tsv")
    found = scored(model, path)["sets"][path.name.removesuffix(".txt").lower()]
    assert found["spearman"] == pytest.approx(expected.statistic, abs=1e-4)
    assert found["coverage"] == pytest.approx(1 - unknown_percent / 100)


@pytest.mark.parametrize("labels", [("amod", "dobj", "compound"), ("compound", "obj", "amod")])
def test_phrase_similarity_matches_complex_numbers_and_scipy(real_data, labels):
    with (real_data / "benchmarks/mitchell_data.txt").open() as file:
        rows = list(csv.DictReader(file, delimiter=" "))
    keys = ("s1lemma1", "s1lemma2", "s2lemma1", "s2lemma2")
    words = sorted({row[key] for row in rows for key in keys})
    model = random_model(words[20:], labels)
    found = scored(model, real_data / "benchmarks/mitchell_data.txt")["phrases"]

    def as_complex(values):
        values = values.double().numpy()
        return values[: DIM // 2] + 1j * values[DIM // 2 : DIM]

    def composed(dependent, root, label, composition):
        shift, turn = map(as_complex, model.relations[2 * labels.index(label)])
        d, r = (as_complex(model.rows[model.ids[word]]) for word in (dependent, root))
        head, tail = r * turn / abs(turn) + shift + d, r + d * turn / abs(turn) + shift
        return {"add": r + d, "Rh": head, "Rt": tail, "BiD": head + tail}[composition].view(float)

    kinds = {"AN": "adjectivenouns", "VO": "verbobjects", "NN": "compoundnouns"}
    for (kind, name), label in zip(kinds.items(), ("amod", labels[1], "compound"), strict=True):
        rated = [
            ([row[k] for k in keys], int(row["rating"])) for row in rows if row["type"] == name
        ]
        known = [(tuple(four), rating) for four, rating in rated if model.knows(four)]
        for composition in COMPOSITIONS:
            cosines = {
                four: 1
                - cosine(*(composed(*two, label, composition) for two in (four[:2], four[2:])))
                for four in dict(known)
            }
            expected = spearmanr([round(cosines[f], 12) for f, _ in known], [r for _, r in known])
            figures = found[kind][composition]
            assert figures["spearman"] == pytest.approx(expected.statistic)
            assert (figures["pairs"], figures["coverage"]) == (108, len(known) / len(rated))
            assert figures["relation"] == (None if composition == "add" else label)


def test_without_its_relation_a_kind_of_phrase_is_only_added(language):
    path = language.benchmarks / "mitchell_data.txt"
    found = scored(random_model(sorted({*path.read_text().split()}), ["amod"]), path)["phrases"]
    assert (tuple(found["AN"]), tuple(found["VO"])) == (COMPOSITIONS, ("add",))


@given(st.lists(st.tuples(st.sampled_from([-2, -1, 0, 1.5, np.nan]), st.booleans()), min_size=1))
def test_the_area_is_mann_whitneys_statistic(given_scores):
    items = [item(f"a{number}", entails) for number, (_, entails) in enumerate(given_scores)]
    figures = LabelledSplits({0: items}).figures(
        {0: np.array([score for score, _ in given_scores], float)}
    )
    true, false = (
        np.nan_to_num([score for score, entails in given_scores if entails == side], nan=-9)
        for side in (True, False)
    )
    if len(true) and len(false):
        expected = mannwhitneyu(true, false).statistic / (len(true) * len(false))
        assert figures.auc == pytest.approx(expected)
    else:
        assert figures.auc is None
    assert figures.accuracy == sum((s >= 0) == entails for s, entails in given_scores) / len(
        given_scores
    )


def test_the_interval_is_scipys_bootstrap_over_adjectives():
    generator = np.random.default_rng(1)
    sizes, says_yes = generator.integers(1, 30, (2, 40)), generator.random((2, 40)) < 0.7
    units = list(itertools.product(range(2), range(40)))
    items = [item(f"a{c}-{a}", bool(c)) for c, a in units for _ in range(sizes[c, a])]
    scores = np.array([says_yes[c, a] - 0.5 for c, a in units for _ in range(sizes[c, a])])
    found = LabelledSplits({0: items}).figures({0: scores}).interval

    def accuracy(*drawn):
        each = (np.average(says_yes[c, a] == c, weights=sizes[c, a]) for c, a in enumerate(drawn))
        return np.average(list(each), weights=sizes.sum(axis=1))

    expected = bootstrap(
        [np.arange(40)] * 2, accuracy, n_resamples=2000, method="percentile", random_state=0
    )
    assert found == pytest.approx(expected.confidence_interval, abs=0.012)

    # Rows are not independent, so ten copies of each teach nothing new.
    repeated = LabelledSplits({0: items * 10, 1: items}).figures(
        {0: np.tile(scores, 10), 1: scores}
    )
    assert repeated.interval == pytest.approx(found)


@pytest.mark.parametrize(
    ("yes", "flag"), [(10, "yes"), (9, "yes"), (8, None), (2, None), (1, "no")]
)
def test_one_sided_answers_are_flagged(yes, flag):
    judge = LabelledSplits({0: [item(f"a{number}", number % 2 == 0) for number in range(10)]})
    assert judge.figures({0: yes - 0.5 - np.arange(10)}).one_sided == flag


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=1, max_size=12))
def test_the_frequency_threshold_is_the_best_on_its_validation_split(adjectives):
    items = [item(f"a{number}", entails) for number, (_, entails) in enumerate(adjectives)]
    vocabulary = counted({"car": 9} | {f"a{n}": count for n, (count, _) in enumerate(adjectives)})
    best = max(
        np.mean([((count > threshold) == side) == entails for count, entails in adjectives])
        for threshold in range(-1, 7)
        for side in (True, False)
    )
    for labels_agree in (True, False):  # the test labels must not move it
        test = [each._replace(entails=each.entails == labels_agree) for each in items]
        found = evaluate_controls({"validation": {0: items}, "test": {0: test}}, vocabulary, 1)
        assert found["frequency"].accuracy == pytest.approx(best if labels_agree else 1 - best)


def test_always_yes_and_membership():
    items = [item("red", True), item("big", True), item("fake", False), item("red", True, "cars")]
    vocabulary = counted({"red": 1, "big": 1, "car": 1, "cars": 1}, in_graph={"red", "car"})
    found = evaluate_controls({"test": {0: items}}, vocabulary, 1)
    assert {name: each.accuracy for name, each in found.items()} == {
        "always_yes": 0.75,
        "in_graph": 0.5,
    }


def test_coin_guessers_match_a_plain_simulation(language):
    plane, toss = read_plane(language.benchmarks), random.Random(0)
    adjectives = sorted(
        {i.adjective for s in plane.values() for items in s.values() for i in items}
    )
    labels = {p: [{i.adjective: i.entails for i in s} for s in plane[p].values()] for p in plane}

    def accuracies(coins, part):  # every adjective of a split has as many items
        return [np.mean([coins[a] == label for a, label in s.items()]) for s in labels[part]]

    per_split, by_mean = [], []
    for _ in range(150):
        guessers = [{a: toss.random() < 0.5 for a in adjectives} for _ in range(8)]
        validation, test = (np.array([accuracies(g, part) for g in guessers]) for part in plane)
        per_split.append(test[validation.argmax(axis=0), range(5)].mean())
        by_mean.append(test[validation.mean(axis=1).argmax()].mean())
    found = evaluate_controls(plane, None, 8)
    for name, expected in (("coins_per_split", per_split), ("coins_by_mean", by_mean)):
        assert found[name].accuracy == pytest.approx(np.mean(expected), abs=0.012)
        assert found[name].interval == pytest.approx(
            np.quantile(expected, [0.025, 0.975]), abs=0.03
        )


def test_choosing_by_the_mean_leaks_on_the_real_splits(real_data):
    found = evaluate_controls(read_plane(real_data / "benchmarks"), None, 100)
    assert found["coins_per_split"].accuracy == pytest.approx(0.5, abs=0.01)
    assert found["coins_by_mean"].accuracy > 0.57
