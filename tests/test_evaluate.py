import dataclasses
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr
from support import make_dataset, run, scored, small_settings

from mugdist.data.words import Words
from mugdist.entailment.items import Item
from mugdist.errors import MugdistError
from mugdist.evaluate import completion, ranking
from mugdist.evaluate.held_out import load_task
from mugdist.evaluate.pairs import PairSet
from mugdist.evaluate.plane import score_splits
from mugdist.evaluate.predictors import Pair
from mugdist.evaluate.splits import Accuracy, LabelledSplits, read_plane
from mugdist.evaluate.suite import evaluate
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.model import HYPERNYM, Model
from mugdist.model.saved import load_model
from mugdist.train.run import train

PHRASE_KEYS = ["phrases", "phrases_validation", "phrases_test"]
ROTE = ARCHITECTURES["RotE"]
BROKEN = [math.nan, math.inf, 0.0, 0.37]


@pytest.fixture(scope="module")
def model(finished_run):
    return load_model(finished_run)[0]


def filled(model, value):
    return dataclasses.replace(model, rows=torch.full_like(model.rows, value))


def judged(model, splits, composition):
    return LabelledSplits(splits).figures(score_splits(model, splits, [composition])[composition])


def test_plane_by_hand():
    words = {"car": [0, 0, 1, 0], "red": [2, 0, 1, 0], "fake": [4, 0, 1, 0]}
    identity = torch.tensor([[0.0, 0], [1, 0]]).expand(2, 2, 2)
    model = Model(
        ROTE, Words.of(words), torch.tensor([*words.values()]).float(), [HYPERNYM], identity
    )
    on_the_threshold = Item(("red", "car"), ("car",), True, "intersective", 1)  # 1 - 1 = 0: yes
    far = Item(("fake", "car"), ("car",), False, "intensional", 1)  # 1 - 4: no
    unknown = Item(("big", "car"), ("car",), True, "subsective", 2)  # no, and so wrong
    phrases = Item(("fake", "car"), ("fake", "car"), True, "intensional", 3)  # 1 - 0: yes
    splits = {0: [on_the_threshold, far], 7: [on_the_threshold, far, unknown, phrases]}
    figures = judged(model, splits, "add")
    assert figures.splits == {"0": 1.0, "7": 0.75}
    assert (figures.accuracy, figures.standard_error) == pytest.approx((0.875, 0.125))
    assert (figures.coverage, figures.yes_share) == (0.875, 0.5)
    assert figures.by_class["subsective"] == Accuracy(accuracy=0.0)
    assert {key: group.accuracy for key, group in figures.by_type.items()} == {
        "1": 1.0,
        "2": 0.0,
        "3": 1.0,
    }
    assert judged(model, {0: [unknown]}, "add").coverage == 0


def ranks_of(model, task, dataset):
    ids = np.flatnonzero(dataset.vocabulary.member["kg"])
    rows = model.rows[[model.ids.get(word, 0) for word in dataset.vocabulary.words]]
    candidates = ranking.CandidateTails(ids, rows, positions=ids)
    found = ranking.rank_tails(
        task, model.architecture, model.layout, model.relations, rows.__getitem__, candidates
    )
    return found, rows, ids


@pytest.mark.parametrize("value", BROKEN)
def test_a_broken_model_scores_badly(model, dataset, language, value, tmp_path):
    broken = filled(model, value)
    task = load_task(dataset, "kg", "test")
    figures = completion.summarise(task, ranks_of(broken, task, dataset)[0])
    assert figures.mrr < 0.01
    assert figures.hits_at_10 == 0
    assert judged(broken, read_plane(language.benchmarks)["test"], "Rh").accuracy == 0.5
    pairs = [Pair(model.words[i], model.words[i + 1], i) for i in range(30)]
    assert correlate(broken, pairs, tmp_path)["spearman"] is None


def correlate(model, pairs, folder):
    (folder / "own").write_text("w1,w2,score\n" + "".join("{},{},{}\n".format(*p) for p in pairs))
    found = scored(model, folder / "own")["sets"]["own"]
    return {key: found[key] for key in ("spearman", "coverage", "items")}


def test_similarity_is_spearmans_rho_of_cosines_over_known_pairs(model, tmp_path):
    pairs = [Pair(model.words[i], model.words[3 * i + 1], i % 7) for i in range(30)]
    units = torch.nn.functional.normalize(model.rows[:, :-2].double())
    cosines = [float(units[i] @ units[3 * i + 1]) for i in range(30)]
    assert correlate(
        model, pairs + [Pair("unheard", model.words[0], 1)] * 10, tmp_path
    ) == pytest.approx(
        {
            "spearman": spearmanr(cosines, [p.rating for p in pairs])[0],
            "coverage": 0.75,
            "items": 40,
        }
    )


def test_mens_validation_third_is_fixed():
    pairs = [Pair(f"a{i}", f"b{i}", i) for i in range(9)]
    thirds = [sorted(PairSet(Path("men"), each).validation_part()) for each in (pairs, pairs[::-1])]
    assert (len(thirds[0]), thirds[0]) == (3, thirds[1])


def test_what_does_not_apply_is_left_out_or_refused(dataset, language, finished_run, tmp_path):
    for method in ("kge", "syg"):
        train(dataset.folder, tmp_path / method, small_settings(f"method={method}"), 1, id)
    [(name, plane)] = evaluate(tmp_path / "kge", None, language.benchmarks)["plane"]["test"].items()
    assert (name, plane["coverage"], plane["accuracy"]) == ("add", 0, None)  # it has no adjective
    assert "knows the words of none" in plane["note"]
    figures = evaluate(tmp_path / "syg", dataset.folder, language.benchmarks)
    assert list(figures) == ["model", "sets", *PHRASE_KEYS]
    with pytest.raises(MugdistError, match="none of the given data"):
        evaluate(tmp_path / "syg", dataset.folder, None)
    with pytest.raises(MugdistError, match="no benchmark here"):
        evaluate(finished_run, None, tmp_path)


def test_completion_refuses_another_graph(language, finished_run, tmp_path):
    trained, test = ((language.kg / f"{split}.txt").read_text() for split in ("train", "test"))
    seen, rest = trained.split("\n", 1)
    (tmp_path / "train.txt").write_text(rest + test)
    (tmp_path / "test.txt").write_text(seen)
    with pytest.raises(MugdistError, match="other training triples"):
        evaluate(finished_run, make_dataset(tmp_path / "resplit", tmp_path).folder, None)
    (tmp_path / "train.txt").write_text(trained)
    (tmp_path / "test.txt").write_text("alien _hypernym being\n")
    with pytest.raises(MugdistError, match=r"does not match the model.*'alien'"):
        evaluate(finished_run, make_dataset(tmp_path / "other", tmp_path).folder, None)


def test_completion_matches_words_by_name(dataset, language, finished_run, tmp_path):
    graph_alone = make_dataset(tmp_path / "kg", language.kg)
    assert graph_alone.vocabulary.words[:20] != dataset.vocabulary.words[:20]
    found, expected = (evaluate(finished_run, d.folder, None) for d in (graph_alone, dataset))
    assert found["completion"]["test"]["mrr"] == pytest.approx(
        expected["completion"]["test"]["mrr"]
    )


@pytest.mark.slow
def test_the_real_data_from_files_to_figures(real_data, tmp_path):
    corpus = real_data / "wikipedia/parsed/part-00.conllu.xz"
    dataset = make_dataset(tmp_path / "data", real_data / "wn18rr", [corpus])
    kg = dataset.manifest.graphs["kg"]
    assert (kg.words, kg.relations, kg.triples) == (31_541, 11, 76_161)
    run(
        "train",
        dataset.folder,
        "--out",
        tmp_path / "run",
        "dim=32",
        "syntax.epochs=1",
        "device=cpu",
    )
    arguments = [
        tmp_path / "run",
        "--dataset",
        dataset.folder,
        "--benchmarks",
        real_data / "benchmarks",
    ]
    figures = json.loads(run("evaluate", *arguments, "--json").stdout)
    test = figures["completion"]["test"]
    assert test["triples"] == 3134
    assert 0.02 < test["clean"]["mrr"] < test["mrr"] <= test["hits_at_10"] + 0.1
    assert figures["sets"]["men_dataset_natural_form_full"]["test"]["items"] == 2000
    assert figures["sets"]["wordsim_similarity_goldstandard"]["spearman"] > 0.2
    assert {"simlex-999", "wordsim_relatedness_goldstandard"} < figures["sets"].keys()
    assert list(figures["plane"]["test"]) == ["add", "Rh", "Rt", "BiD"]
    assert figures["phrases"]["VO"]["Rh"]["relation"] == "dobj"
    assert figures["controls"]["frequency"]["accuracy"] > 0.6
    shown = run("evaluate", *arguments).stdout
    assert all(title in shown for title in ("Controls", "Word similarity", "Phrase similarity"))
