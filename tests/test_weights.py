"""The fits behind an answer's probability, on evidence that is made up to have a known answer."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from support import ROOT

from mugdist.entailment.calibrate import QUESTIONS
from mugdist.entailment.calibration import Weights
from mugdist.entailment.compounds import fit_compounds
from mugdist.entailment.facts import Facts
from mugdist.entailment.items import MOST_WORDS, read_items
from mugdist.entailment.probability import Condition, Reason, decide
from mugdist.entailment.senses import Senses
from mugdist.entailment.weights import fit_weights
from mugdist.model.model import Model


def model_of(vectors):
    return Model.of_vectors([*vectors], np.array([*vectors.values()], np.float32))


def chance(model, weights, question):
    return expit(decide(model, weights, question).score)


def condition(name, probability):
    odds = math.log(probability / (1 - probability))
    return Condition(name, odds, Reason(f"{name} holds"), Reason(f"{name} fails", "graph"))


def test_conditions_multiply_the_best_derivation_counts_and_readings_add_up():
    a, b, c, verb = map(condition, "abcv", (0.7, 0.6, 0.2, 0.25))
    noun = replace(verb, is_negated=True)
    assert chance(None, Weights(), [[[a, b], [c]]]) == pytest.approx(0.42)
    assert chance(None, Weights(), [[[noun, c]], [[verb, a]]]) == pytest.approx(0.15 + 0.175)
    reasons = {
        "a holds": [[[a], [c]]],
        "the doubts add up, and the weakest step is that b holds": [[[a, b]]],
        "c fails": [[[noun, a, c]], [[verb, a]]],  # the likelier reading, though it is further off
        "they are the same": [[[]]],
    }
    assert [decide(None, Weights(), each).reason for each in reasons.values()] == [*reasons]
    assert math.isfinite(decide(None, Weights(), [[[]]]).score)


def test_the_fit_finds_how_often_each_certain_condition_holds():
    toss, shares = np.random.default_rng(0), {"a": 0.9, "b": 0.7, "c": 0.3}
    a, b, c = (condition(name, 0.9999) for name in shares)
    derivations = [[a], [a, b], [b, c]] * 1500  # b and c are never seen alone
    labels = [all(toss.random() < shares[x.name] for x in each) for each in derivations]
    weights = fit_weights(None, [[[each]] for each in derivations], labels)
    found = [chance(None, weights, [[[each]]]) for each in (a, b, c)]
    assert found == pytest.approx([*shares.values()], abs=0.04)


def test_a_modifier_is_judged_with_its_noun_even_if_both_are_new():
    toss, groups = np.random.default_rng(0), ("material", "colour", "animal", "artefact")
    axes = dict(zip(groups, np.eye(8), strict=False))
    model = model_of({f"{g}{n}": toss.normal(axes[g], 0.1) for g in groups for n in range(9)})

    def question(first, second):
        return [[[Condition("drop", 0.0, word=first, noun=second)]]]

    truth = {(m, n): (m, n) != ("material", "animal") for m in groups[:2] for n in groups[2:]}
    seen = [(m, n, i, j) for m, n in truth for i in range(8) for j in range(8)]
    questions = [question(f"{m}{i}", f"{n}{j}") for m, n, i, j in seen]
    weights = fit_weights(model, questions, [truth[each[:2]] for each in seen])
    unseen = [chance(model, weights, question(f"{m}8", f"{n}8")) for m, n in truth]
    assert unseen == pytest.approx([*map(float, truth.values())], abs=0.1)


def test_compounds_teach_which_sense_a_modifier_chooses():
    """Each head has a sense about the sea and one about the land, with a compound under each."""
    axes, topics, heads = np.eye(4), ("sea", "land"), [f"head{n}" for n in range(500)]
    vectors = {"sea": axes[0], "water": axes[0], "land": axes[1], "soil": axes[1], "odd": axes[2]}
    vectors |= dict.fromkeys(heads, axes[3])
    vectors |= {f"{word} {head}": axes[3] for head in heads for word in (*topics, "odd")}
    model = model_of(vectors)
    ids, tables = model.ids, {"senses": [], "hypernyms": [], "glosses": []}
    for first, head in zip(range(0, 2500, 5), heads, strict=True):
        for rank, (topic, gloss) in enumerate(zip(topics, ("water", "soil"), strict=True)):
            tables["senses"].append([ids[head], first + rank, 0, rank, 0, 0])
            tables["senses"].append([ids[f"{topic} {head}"], first + 2 + rank, 0, 0, 0, 0])
            tables["hypernyms"].append([first + 2 + rank, first + rank])
            tables["glosses"].append([first + rank, ids[gloss]])
        tables["senses"].append([ids[f"odd {head}"], first + 4, 0, 0, 0, 0])
    arrays = {name: np.array(sorted(rows), np.int32) for name, rows in tables.items()}
    arrays["synsets"] = np.tile(np.array([-1, 0, 0, 0], np.int32), (2500, 1))
    facts = Facts(model, Facts.none(model).arrays | arrays)
    fit = fit_compounds(model, facts)
    assert (fit.accuracy, fit.first_sense) == (1, 0.5)
    senses = Senses(model, facts, fit.senses)
    beside = [senses.probabilities(senses.of(heads[:1]), [word])[0] for word in ("sea", "soil")]
    assert beside == pytest.approx([1, 0], abs=0.05)
    sea, odd = (np.array([[*vectors[word], *axes[3], 0]]) for word in ("sea", "odd"))
    assert fit.is_filed.odds(odd, (True, False)) < 0 < fit.is_filed.odds(sea, (True, False))


def test_no_question_that_is_fitted_is_in_a_set_that_measures():
    def pairs(path):
        return {item[:2] for item in read_items(path, most_words=MOST_WORDS)}

    measuring = [pairs(path) for path in ROOT.glob("docs/examples/*.tsv")]
    assert len(measuring) == 3
    assert not pairs(QUESTIONS) & set().union(*measuring)


def test_no_question_that_is_fitted_is_a_pair_of_a_benchmark(real_data):
    folder = real_data / "entailment"
    files = [*folder.glob("hypernymysuite/*bless.tsv"), folder / "hyperlex/hyperlex-all.txt"]
    pairs = {tuple(line.split()[:2]) for file in files for line in file.read_text().splitlines()}
    assert len(files) == 4
    assert ("cat", "animal") in pairs
    assert not pairs & {tuple(line.split("\t")[:2]) for line in QUESTIONS.read_text().splitlines()}
