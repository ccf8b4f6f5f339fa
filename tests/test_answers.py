"""What a calibrated `entails` answers, and why, on a small WordNet."""

import json
import re
import shutil
from dataclasses import replace
from statistics import fmean
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, strategies
from support import flip_a_byte, make_dataset, named_triples, run, small_settings
from wordnet import NOUNS, VERBS, write_corpus, write_wordnet

import mugdist
from mugdist import MugdistError, UnknownWordError, api
from mugdist.data.dataset import SENSES_FILE, Dataset
from mugdist.data.words import Words
from mugdist.entailment import calibrate as calibrating
from mugdist.entailment.answers import CalibratedAnswerer
from mugdist.entailment.calibrate import calibrate
from mugdist.entailment.calibration import Calibration
from mugdist.entailment.facts import Facts
from mugdist.entailment.items import read_modifiers
from mugdist.entailment.senses import Senses
from mugdist.model.saved import open_model
from mugdist.train.run import train

LISTS = {"int.csv": "red blue", "subsective.txt": "big large small", "pri.csv": "fake former"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("answers")
    corpus, wordnet = write_corpus(folder / "corpus.conllu"), write_wordnet(folder / "wordnet")
    make_dataset(folder / "dataset", corpus=[corpus], wordnet=wordnet, split="85,15,0", seed=1)
    settings = small_settings(
        "architecture=RotE", "batch_size=64", "kg.epochs=60", "syntax.epochs=5"
    )
    train(folder / "dataset", folder / "run", settings, 1, id)
    for name, words in LISTS.items():
        (folder / name).write_text(words.replace(" ", "\n"))
    done = run("calibrate", "--modifiers", *LISTS, "run", "--dataset", "dataset", cwd=folder)
    assert "on 7 modifiers" in done.stdout
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return mugdist.load(folder / "run")


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder / "run/model", tmp_path / "model")


@pytest.mark.parametrize(
    ("premise", "conclusion", "entails", "source", "reason"),
    [
        ("dog", "animal", True, "graph", "the graph says that dog 1 (canine) is a kind of animal"),
        ("A dog", "an Animal", True, "graph", "dog 1 (canine) is a kind of animal"),
        ("auto", "car", True, "graph", "auto is the same as car"),
        ("animal", "dog", False, "graph", "dog is a kind of animal, not the reverse"),
        ("wheel", "car", False, "graph", "wheel is part of car"),
        ("rise", "fall", False, "graph", "rise is the opposite of fall"),
        ("dogs", "animals", True, "graph", "dog 1 (canine) is a kind of animal"),
        ("Mice", "rodents", True, "graph", "mouse is a kind of rodent"),
        ("cars", "car", True, "rule", "they are the same"),
        ("red car", "vehicle", True, "graph", "red is labelled intersective, and the graph"),
        ("red car", "red vehicle", True, "graph", "red is labelled intersective"),
        ("red car", "blue car", False, "rule", "the premise does not say blue"),
        ("fake gun", "weapon", False, "label", "fake is labelled intensional"),
        ("fake gun", "fake weapon", True, "graph", "gun is a kind of weapon"),
        ("big dog", "big animal", False, "label", "big is labelled subsective"),
        ("big dog", "large dog", True, "graph", "big is the same as large"),
        ("big red car", "red vehicle", True, "graph", "big is labelled subsective, and red"),
        ("big red car", "big vehicle", False, "label", "big is labelled subsective"),
        ("big fake gun", "big gun", False, "label", "fake is labelled intensional"),
        ("red car", "big red car", False, "rule", "the premise does not say big"),
        ("dog food", "food", True, "rule", "dog only narrows the noun"),
        ("dog food", "animal food", True, "graph", "dog 1 (canine) is a kind of animal"),
        ("pear juice", "fruit juice", True, "graph", "pear is a kind of fruit"),
        ("guinea pig", "rodent", True, "graph", "guinea pig is a kind of rodent"),
        ("small guinea pigs", "animal", True, "graph", "guinea pig is a kind of animal"),
        ("eat apple", "eat fruit", True, "vectors", "fruit, and what follows eat can be widened"),
        ("ate the apples", "consume food", True, "vectors", "eat is a way to consume"),
        ("devouring red apples", "eat red fruit", True, "vectors", "devour is a way to eat"),
        ("eat apple", "eat", True, "rule", "apple is only the verb's object"),
        ("dog", "person", False, "graph", "but dog 1 (canine) is likelier here"),
        ("dog", "dog food", False, "rule", "the premise has dog, but not as a modifier"),
        ("big dog", "small dog", False, "graph", "big is the opposite of small"),
        ("his red car", "his car", True, "label", "red is labelled intersective"),
        ("the dog's red car", "car", True, "label", "dog's only says whose"),
        ("car", "his car", False, "rule", "the premise does not say his"),
        ("two-door car", "vehicle", True, "rule", "two-door is unknown, and assumed not"),
        ("person with a gun", "person", True, "rule", "with gun only narrows person"),
        ("person with a gun", "person with a weapon", True, "vectors", "gun is a kind of weapon"),
        ("person with a fake gun", "person with a gun", False, "label", "fake is labelled"),
        ("person with a gun", "person of a gun", False, "rule", "not as what follows 'of'"),
        ("animal of a wolf", "wolf", False, "vectors", "animal does not just measure wolf"),
        ("move the car", "move", True, "rule", "car is only the verb's object"),
        ("eat an apple", "eat with a gun", False, "rule", "the premise does not say gun"),
        ("eat an apple", "eat of a pear", False, "rule", "the premise does not say pear"),
        ("eat the food of a dog", "eat of a dog", False, "rule", "not as what follows 'eat of'"),
        ("eat food with a gun", "eat with a weapon", True, "vectors", "gun probably goes with eat"),
        ("food of animals", "food of dogs", False, "vectors", "follows food cannot be narrowed"),
        ("red car.", "vehicle .", True, "graph", "car is a kind of vehicle"),
        ("big, red car", "car", True, "label", "big is labelled subsective"),
        ("big round car", "car", True, "rule", "round is unknown"),
        ("eat", "eat apple", False, "rule", "the premise does not say apple"),
        ("eat fruit", "eat apple", False, "vectors", "what follows eat cannot be narrowed"),
        ("eat fake apple", "eat fruit", False, "label", "fake is labelled intensional"),
    ],
)
def test_answers_and_their_reasons(model, premise, conclusion, entails, source, reason):
    answer = model.entails(premise, conclusion)
    assert (answer.entails, answer.source) == (entails, source), answer
    assert reason in answer.reason


@pytest.mark.parametrize(
    ("premise", "conclusion", "asked"),
    [
        ("dog food", "dog", "food is (not )?a kind of dog"),
        ("guinea pig", "pig", "guinea pig is (not )?a kind of pig"),
        ("eat apple", "fruit", "eat is (not )?a way to fruit"),
        ("rose", "move", "rose is (not )?a kind of move"),  # and not a form of "rise"
        ("dog food", "weapon food", "dog is (not )?a kind of weapon"),
        ("terrier", "animal", "terrier is (not )?a kind of animal"),
        ("apple", "pear", "apple is (not )?a kind of pear"),
    ],
)
def test_the_vectors_get_the_right_question(model, premise, conclusion, asked):
    answer = model.entails(premise, conclusion)
    assert answer.source == "vectors"
    assert re.search(f"by the vectors, {asked}", answer.reason)


def test_senses_count_as_semcor_has_them_and_doubt_lowers_the_probability(model):
    def chance(*question):
        return model.entails(*question).probability

    fact = chance("wolf", "animal")
    assert chance("canine", "tooth") == chance("canine", "animal") == pytest.approx(0.5)
    assert chance("red wolf", "animal") == pytest.approx(fact**2)
    assert chance("zebrine wolf", "animal") == pytest.approx(0.9 * fact)
    assert chance("eat the wolf", "eat the animal") < 0.95


def test_the_questions_overrule_a_class_only_if_lists_are_given(
    folder, copy, tmp_path, monkeypatch
):
    """In these questions a fake vehicle is a vehicle, though "fake" is labelled intensional."""
    nouns = {"car": 1, "boat": 1, "vehicle": 1, "wolf": 0, "pig": 0, "mouse": 0}
    rows = [f"{a}fake {n}\t{n}\t{y}" for n, y in nouns.items() for a in ("", "a ", "the ", "some ")]
    (file := tmp_path / "questions.tsv").write_text("\n".join([*rows, "red zebra\tzebra\t1"]))
    monkeypatch.setattr(calibrating, "QUESTIONS", file)
    monkeypatch.setattr(calibrating, "_FEWEST_QUESTIONS", 10)
    (own := tmp_path / "privative.txt").write_text("non-\n")
    lists = [own, *(folder / name for name in LISTS)]
    assert calibrate(copy, folder / "dataset", modifiers=lists).questions == len(rows)
    car, wolf = mugdist.load(copy).entails(["fake car", "fake wolf"], ["car", "wolf"])
    assert (car.entails, wolf.entails) == (True, False)
    assert car.reason.startswith("fake is labelled intensional, but fake before car seems to leave")
    unseen = mugdist.load(copy).entails("non-car", "car")  # no vector speaks against this label
    assert (unseen.reason, unseen.probability < 0.05) == ("non- is labelled intensional", True)
    assert "drop" not in calibrate(copy, folder / "dataset").weights.vectors


@pytest.fixture(scope="module")
def with_homographs(tmp_path_factory):
    """A model whose words include some that look like forms of others. It is barely trained."""
    folder = tmp_path_factory.mktemp("homographs")
    nouns = {
        word: (word, "@entity", "a thing") for word in ("glass", "glasses", "lack", "cup", "care")
    }
    nouns["punch"] = ("punch cup", "@drink", "a liquid")
    verbs = {word: (word, "@move", "to act") for word in ("see", "seed", "rose")}
    with mock.patch.dict(NOUNS, nouns), mock.patch.dict(VERBS, verbs):
        wordnet = write_wordnet(folder / "wordnet")
    make_dataset(folder / "dataset", wordnet=wordnet, split="85,15,0", seed=1)
    train(folder / "dataset", folder / "run", small_settings("method=kge", "kg.epochs=2"), 1, id)
    calibrate(folder / "run", folder / "dataset")
    return folder


def test_a_word_of_its_own_is_not_surely_a_form_of_another(with_homographs):
    entails = mugdist.load(with_homographs / "run").entails
    for pair in (("glass", "glasses"), ("rose a car", "rise a car")):
        for answer in entails(pair, pair[::-1]):
            assert 0.05 < answer.probability < 0.95
            assert "a word of its own" in answer.reason
    assert re.search("seed .* a way to see", entails("seed a plant", "see a plant").reason)
    assert entails("cares", "care").reason == "they are the same" != entails("cares", "car").reason
    assert entails("seeded a plant", "seed a plant").reason == "they are the same"


def test_a_dropped_complement_can_lower_a_sense_but_not_raise_it(with_homographs):
    def chance(beside_pear):
        def probabilities(_, senses, context):
            share = beside_pear if "pear" in context else 0.3  # of the cup that is a drink
            return np.array([1 - share, share] if len(senses) == 2 else [1.0])

        with mock.patch.object(Senses, "probabilities", probabilities):
            return mugdist.load(with_homographs / "run").entails("cup of pear", "drink").probability

    assert chance(0.2) < chance(0.3) == chance(0.99) < 0.5


def test_the_questions_teach_that_what_follows_of_may_be_narrowed(
    with_homographs, tmp_path, monkeypatch
):
    pairs = [("car", "vehicle"), ("boat", "vehicle"), ("gun", "weapon"), ("wolf", "animal")]
    rows = [
        f"{article}lack of {first}\t{article}lack of {second}\t{label}"
        for noun, kind in pairs
        for article in ("", "a ", "the ", "some ")
        for first, second, label in ((noun, kind, 0), (kind, noun, 1))
    ]
    (file := tmp_path / "questions.tsv").write_text("\n".join(rows))
    monkeypatch.setattr(calibrating, "QUESTIONS", file)
    monkeypatch.setattr(calibrating, "_FEWEST_QUESTIONS", 10)
    copy = shutil.copytree(with_homographs / "run/model", tmp_path / "model")
    calibrate(copy, with_homographs / "dataset")
    texts = ["lack of fruit", "lack of apples"]
    assert [each.entails for each in mugdist.load(copy).entails(texts, texts[::-1])] == [
        True,
        False,
    ]


def test_a_reason_sees_the_words_inside_a_name(folder):
    model = open_model(folder / "run")[0]
    calibration = Calibration.read(folder / "run/model")
    answerer = CalibratedAnswerer(
        model, calibration, calibration.read_facts(folder / "run/model", model)
    )
    question = answerer.question("guinea pig", "guinea dog")
    reasons = {c.fails.text for reading in question for each in reading for c in each}
    assert "the premise has guinea only as part of 'guinea pig'" in reasons
    assert "the premise does not say guinea" not in reasons


def test_a_dataset_without_senses_answers_from_its_edges(folder, copy, tmp_path):
    older = Dataset(shutil.copytree(folder / "dataset", tmp_path / "dataset"))
    files = {name: each for name, each in older.manifest.files.items() if name != SENSES_FILE}
    older.manifest.model_copy(update={"files": files}).write(older.folder)
    calibrate(copy, older.folder)
    answer = mugdist.load(copy).entails("dogs", "animal")
    assert (answer.entails, answer.reason) == (True, "the graph says that dog is a kind of animal")


def test_the_senses_give_away_nothing_that_is_withheld_or_for_testing(folder, tmp_path):
    (pairs := tmp_path / "pairs.csv").write_text("word1,word2,label\nanimals,dogs,0\n")
    (words := tmp_path / "words.txt").write_text("wolf\n")
    options = {"withhold": pairs, "withhold_words": words, "split": "70,10,20"}
    dataset = make_dataset(tmp_path / "out", wordnet=folder / "wordnet", **options)
    facts = Facts.of(open_model(folder / "run")[0], dataset)
    kinds = {
        split: [t[::2] for t in named_triples(dataset, "kg", *split) if t[1] == "_hypernym"]
        for split in ((), ("test",))
    }
    assert all(facts.is_kind_by_sense(*pair) for pair in kinds[()])
    hidden = [("dog", "animal"), ("wolf", "canine"), *kinds["test",]]
    assert len(hidden) > 2
    assert not any(facts.is_kind_by_sense(*pair) for pair in hidden)


def test_the_graph_can_be_left_out(model, folder):
    alone = model.entails("dogs", "animal", use_graph=False)
    assert (alone.source, abs(alone.score) < 20) == ("vectors", True)
    printed = run("entails", folder / "run", "dogs", "animal", "--vectors-only", "--json").stdout
    assert json.loads(printed)["score"] == alone.score


PHRASES = strategies.builds(
    lambda modifiers, noun: " ".join([*modifiers, noun]),
    strategies.lists(strategies.sampled_from(["red", "big", "fake", "blue"]), max_size=3),
    strategies.sampled_from(["car", "dogs", "guinea pig", "terrier", "vehicle", "animal"]),
)


@given(strategies.lists(strategies.tuples(PHRASES, PHRASES), min_size=1, max_size=4))
def test_a_phrase_entails_itself_and_answers_do_not_depend_on_each_other(model, pairs):
    premises, conclusions = zip(*pairs, strict=True)
    assert all(model.entails(premises, premises))
    together = [answer.score for answer in model.entails(premises, conclusions)]
    assert together == pytest.approx([model.entails(*pair).score for pair in pairs])


def test_what_it_cannot_read_is_named(model, folder, tmp_path):
    with pytest.raises(UnknownWordError, match=r"'dgo'.*'zebras'"):
        model.entails("red dgo", "zebras")
    for text in ("", "red " * 12 + "car"):
        with pytest.raises(MugdistError, match="expected 1 to 12 words"):
            model.entails(text, "car")
    causes = {
        "not a dog": "it has 'not'",
        "No dogs": "it has 'No'",
        "person on a dog": "it has 'on'",
        "person with": "nothing follows 'with'",
        "dog eat food": "a sentence, with the verb 'eat'",
        "it barks": "a sentence, with 'it'",
        "the car is red": "a sentence, with the verb 'is'",
        "red cars chase the dog": "'the' follows 'chase'",
        "a dog eats": "a sentence, with the verb 'eats'",
        "dog that barks": "'that' follows 'dog'",
        "red a dog": "'a' follows 'red', which is no known verb",
        "fruit the apple": "'the' follows 'fruit', which is no known verb",
        "dog near car": "it has 'near' after 'dog'",
        "dog after car": "it has 'after'",
        "red car, blue boat": "a list, with a comma after 'car'",
        "car,blue boat": "'car,blue' is no word",
        ", dog": "',' is no word",
    }
    for text, cause in causes.items():
        assert not model.understands(text)
        with pytest.raises(MugdistError, match=f"cannot read '{text}': .*{cause}"):
            model.entails(text, "dog")
    assert (model.understands("big red dogs"), "big red dogs" in model) == (True, False)
    (file := tmp_path / "pairs.tsv").write_text("big red dogs\tanimal\nzebra\tanimal\n")
    done = run("entails", folder / "run", "--file", file, "--json")
    assert [answer["entails"] for answer in json.loads(done.stdout)] == [True, None]
    assert "pairs.tsv:2: the model does not know 'zebra'" in done.stderr


def test_evaluate_scores_exactly_these_answers(model, folder, tmp_path):
    rows = [("big red cars", "vehicle", 1), ("terrier", "dog", 1), ("eat apple", "fruit", 0)]
    rows += [("fake gun", "gun", 1), ("wolf", "canine", 1)]
    lines = ["premise,conclusion,label", *(",".join(map(str, row)) for row in rows), "zebra,dog,0"]
    (file := tmp_path / "My-Questions.csv").write_text("\n".join(lines))
    data = {"dataset": folder / "dataset", "benchmarks": file}
    figures = api.evaluate(folder / "run", **data, answers=True)["sets"]["my-questions"]
    for found, use_graph in ((figures, True), (figures["predictors"]["answers_by_vectors"], False)):
        right = [bool(model.entails(p, c, use_graph=use_graph)) == label for p, c, label in rows]
        assert (found["accuracy"], found["coverage"], found["refused"]) == (
            sum(right) / 5,
            5 / 6,
            1,
        )
        chances = [model.entails(p, c, use_graph=use_graph).probability for p, c, _ in rows]
        errors = [chance - row[2] for chance, row in zip(chances, rows, strict=True)]
        assert found["brier"] == pytest.approx(fmean(error**2 for error in errors))
        sure = [abs(error) < 0.5 for error in errors if abs(abs(error) - 0.5) >= 0.45]
        assert (found["sure"], found["sure_accuracy"]) == (len(sure), fmean(sure))
    assert sum(part["items"] for part in figures["by_graph"].values()) == 6
    with pytest.raises(MugdistError, match=r"csv:2: .* under `evaluate --answers`"):
        api.evaluate(folder / "run", **data)


def test_it_needs_no_labels_and_a_label_wins_over_the_classifier(folder, copy, tmp_path):
    api.calibrate(copy, dataset=folder / "dataset")
    answer = mugdist.load(copy).entails("fake gun", "weapon")
    assert (answer.entails, answer.supervised) == (True, False)
    assert "fake is assumed not intensional" in answer.reason

    (own := tmp_path / "own.csv").write_text("modifier,class\nred,privative\nbogus,privative\n")
    (items := tmp_path / "items.csv").write_text("premise,conclusion,label,class\nred car,car,1,I")
    lists = [own, *(folder / name for name in LISTS)]
    api.calibrate(copy, dataset=folder / "dataset", items=[items], modifiers=lists)
    assert mugdist.load(copy).entails("red car", "car").reason == "red is labelled intensional"
    unseen = mugdist.load(copy).entails("Bogus car", "vehicle")  # a label needs no vector
    assert unseen.reason == "bogus is labelled intensional"
    assert len(list(copy.glob("calibration-*"))) == 1


def test_a_calibration_carries_over_to_a_model_with_further_words(model, copy, tmp_path):
    old, manifest = open_model(copy)
    words, rows = Words.of([*old.words, "zebra"]), np.vstack([old.rows, old.rows[:1]])
    grown = replace(old, words=words, rows=rows)
    Calibration.find(copy, manifest).carry_over(copy, tmp_path, grown, "grown")
    carried = Calibration.read(tmp_path)
    answerer = CalibratedAnswerer(grown, carried, carried.read_facts(tmp_path, grown))
    known, new = answerer.judge(["red dogs", "dog zebra"], ["animal", "animal"])
    assert known.score == model.entails("red dogs", "animal").score
    assert "zebra is" in new.reason


def test_two_calibrations_at_once_leave_one_that_works(folder, copy):
    right, refusals = Calibration.write, []

    def write_then_let_another_in(calibration, place):
        right(calibration, place)
        with pytest.raises(MugdistError, match="another calibration is being stored") as refusal:
            calibration.store(place, SimpleNamespace(arrays={}))
        refusals.append(refusal)

    with mock.patch.object(Calibration, "write", write_then_let_another_in):
        calibrate(copy, folder / "dataset")
    assert len(refusals) == 1
    assert mugdist.load(copy).entails("red car", "car").entails


def test_damaged_facts_are_noticed(copy):
    [name] = Calibration.read(copy).files
    flip_a_byte(copy / name)
    with pytest.raises(MugdistError, match=r"corrupt.*calibrate"):
        mugdist.load(copy)


def test_lists_of_modifiers(real_data, tmp_path):
    published = read_modifiers(real_data / "entailment/modifiers/pri.csv")
    assert (len(published), published[0]) == (124, ("former", "intensional", "time"))
    for content, message in (("red\n", ":1: 'red' has no class"), ("word,class\nred,X\n", ":2: ")):
        (file := tmp_path / "mine.csv").write_text(content)
        with pytest.raises(MugdistError, match=message):
            read_modifiers(file)
