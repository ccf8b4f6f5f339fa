"""What a calibrated `entails` answers, and why, on a small WordNet."""

import json
import re
import shutil
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given, strategies
from support import flip_a_byte, make_dataset, run, small_settings
from wordnet import write_corpus, write_wordnet

import mugdist
from mugdist import MugdistError, UnknownWordError, api
from mugdist.entailment.calibrate import calibrate
from mugdist.entailment.calibration import Calibration
from mugdist.entailment.items import read_modifiers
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
        ("dog", "animal", True, "graph", "the graph says that dog is a kind of animal"),
        ("A dog", "an Animal", True, "graph", "dog is a kind of animal"),
        ("auto", "car", True, "graph", "auto is the same as car"),
        ("animal", "dog", False, "graph", "dog is a kind of animal, not the reverse"),
        ("wheel", "car", False, "graph", "wheel is part of car"),
        ("rise", "fall", False, "graph", "rise is the opposite of fall"),
        ("dogs", "animals", True, "graph", "dog is a kind of animal"),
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
        ("dog food", "animal food", True, "graph", "dog is a kind of animal"),
        ("pear juice", "fruit juice", True, "graph", "pear is a kind of fruit"),
        ("guinea pig", "rodent", True, "graph", "guinea pig is a kind of rodent"),
        ("small guinea pigs", "animal", True, "graph", "guinea pig is a kind of animal"),
        ("eat apple", "eat fruit", True, "graph", "apple is a kind of fruit"),
        ("ate the apples", "consume food", True, "graph", "eat is a way to consume"),
        ("devouring red apples", "eat red fruit", True, "graph", "devour is a way to eat"),
        ("eat apple", "eat", True, "rule", "apple is only the verb's object"),
        ("frump", "dog", True, "graph", "frump is the same as dog"),
        ("dog", "frump", False, "graph", "not the reverse"),  # since that sense of "dog" is rare
        ("wheel the car", "wheel", True, "rule", "car is only the verb's object"),
        ("eat", "eat apple", False, "rule", "the premise does not say apple"),
        ("eat fruit", "eat apple", False, "graph", "not the reverse"),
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
    for text in ("not a dog", "No dogs", "person with a dog"):
        assert not model.understands(text)
        with pytest.raises(MugdistError, match=r"cannot read '(not|No|with)'"):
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
        assert (found["accuracy"], found["coverage"]) == (sum(right) / 5, 5 / 6)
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
    assert (len(published), published[0]) == (124, ("former", "intensional"))
    for content, message in (("red\n", ":1: 'red' has no class"), ("word,class\nred,X\n", ":2: ")):
        (file := tmp_path / "mine.csv").write_text(content)
        with pytest.raises(MugdistError, match=message):
            read_modifiers(file)
