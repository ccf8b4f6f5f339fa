"""`calibrate` without labels, on a language whose intensional adjectives are also predicates."""

import json
import shutil

import pytest
import torch
from support import conllu, make_dataset, run, small_settings

import mugdist
from mugdist import MugdistError, api
from mugdist.entailment.calibration import Calibration
from mugdist.evaluate.splits import read_plane
from mugdist.model.saved import load_model
from mugdist.train.run import train

SENTENCES = {
    "acomp": lambda word: [("is", "AUX", 0, "ROOT"), (word, "ADJ", 1, "acomp")],
    "cop": lambda word: [("is", "AUX", 2, "cop"), (word, "ADJ", 0, "root")],
}


@pytest.fixture(scope="module")
def items(language):
    plane = read_plane(language.benchmarks)
    return [item for splits in plane.values() for item in splits[0]]


@pytest.fixture(scope="module", params=SENTENCES)
def trained(request, language, items, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    intensional = sorted({item.adjective for item in items if not item.entails})
    (folder / "more.conllu").write_text(conllu(*map(SENTENCES[request.param], intensional * 30)))
    corpus = [language.corpus, folder / "more.conllu"]
    dataset = make_dataset(folder / "data", language.kg / "train.txt", corpus, split="80,20,0")
    train(dataset.folder, folder / "run", small_settings("syntax.epochs=5"), 1, id)
    return folder / "run/model", dataset.folder


@pytest.mark.slow
def test_usage_alone_finds_the_intensional_adjectives(trained, language):
    arguments = ["evaluate", trained[0], "--dataset", trained[1], "--label-free", "--strict"]
    arguments += ["--benchmarks", language.benchmarks]
    figures = json.loads(run(*arguments, "--json").stdout)
    assert figures["label_free"]["plane"]["adjective"]["auc"] > 0.95
    assert "supervised" not in figures
    assert "Label-free, %" in run(*arguments).stdout


def test_entails_gives_its_reason_and_claims_no_labels(trained, items, tmp_path):
    folder = shutil.copytree(trained[0], tmp_path / "model")
    run("calibrate", folder, "--dataset", trained[1])
    model, usage = load_model(folder)[0], Calibration.read(folder).usage
    odds = usage.odds(model, [item.adjective for item in items])
    assert all(odds[[item.entails for item in items]] > 0)  # "red car" is a car
    adjective, noun = items[odds.argmin()].premise
    answer = mugdist.load(folder).entails(f"{adjective} {noun}", noun)
    assert (answer.entails, answer.supervised) == (False, False)
    assert answer.reason == f"{adjective} is used like an intensional word"
    assert "reason (label-free)" in run("entails", folder, f"{adjective} {noun}", noun).stdout
    assert mugdist.load(folder).entails([], []) == []

    tail, amod = model.word_rows([adjective]), model.relation(("syntax", "amod"))
    chance = model.architecture.score(model.word_rows(usage.nouns), amod, tail).exp().mean()
    number = 2 * model.relation_names.index(("syntax", usage.relation)) + (usage.relation == "cop")
    against = model.architecture.score(model.word_rows(["is"]), model.relations[number], tail)
    assert odds.min() == pytest.approx(float(torch.log(chance) - against) - usage.threshold)
    assert 0.1 <= answer.probability < 0.5  # use alone never makes an answer sure


def test_what_it_needs_is_named(trained, dataset, language, tmp_path):
    with pytest.raises(MugdistError, match="give the model's own dataset"):
        api.calibrate(trained[0], dataset=dataset.folder)
    whole = make_dataset(tmp_path / "whole", language.kg / "train.txt")
    model = train(whole.folder, tmp_path / "run", small_settings("method=kge"), 1, id)
    described = ["--dataset", whole.folder, "--columns", "premise,conclusion,label"]
    refused = run("calibrate", model, *described, status=1).stderr
    assert "with a valid file or --split" in refused
    assert "there is none, so they are ignored" in refused
