"""The field's benchmarks under `sets.NAME`, against computations of their own."""

import csv
import json
import lzma
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import average_precision_score
from support import ONE_SEARCH, items_in, make_dataset, named_triples, run, scored

import mugdist
from mugdist import MugdistError, api
from mugdist.data.words import Words
from mugdist.evaluate.catalogue import read_benchmarks, read_several
from mugdist.evaluate.measures import best_threshold
from mugdist.evaluate.suite import Suite
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.model import HYPERNYM, Model


def scored_at_random(*paths):
    """A model with random rows for all of the files' words, and its figures."""
    suite, generator = Suite(read_several(paths), None), torch.Generator().manual_seed(0)
    words = sorted(word for word in suite.words if " " not in word)
    rows = torch.randn(len(words), 6, generator=generator)
    relations = torch.randn(2, 2, 4, generator=generator)
    model = Model(ARCHITECTURES["RotE"], Words.of(words), rows, [HYPERNYM], relations)
    return model, scored(model, *paths)


def entailment(model, rows, first=0, second=1):
    sides = ([(row[side].lower(),) for row in rows] for side in (first, second))
    return model.entailment_scores(*sides, "add").numpy()


def table(path, separator="\t"):
    return [line.split(separator) for line in path.read_text().splitlines()]


def test_hyperlex_is_scored_by_entailment_from_its_archive_too(real_data):
    path = real_data / "entailment/hyperlex/hyperlex-all.txt"
    model, figures = scored_at_random(path)
    rows, own = table(path, None)[1:], figures["sets"]["hyperlex-all"]
    expected = spearmanr(entailment(model, rows), [float(row[4]) for row in rows]).statistic
    assert (own["kind"], own["items"], own["spearman"]) == ("graded", 2616, pytest.approx(expected))
    assert (own["validation"]["items"], own["test"]["items"]) == (872, 1744)
    assert own["controls"]["cosine"]["spearman"] != own["spearman"]
    packed = items_in(real_data / "archives")["graded"]
    assert packed == items_in(path)["graded"]
    parts = items_in(real_data / "archives/hyperlex-data.zip")["graded"]
    assert parts["hyperlex_dev_all_lexical"].in_validation.all()
    assert not parts["hyperlex_test_all_lexical"].in_validation.any()


def test_the_bless_sets_take_their_thresholds_from_validation(real_data):
    folder = real_data / "entailment/hypernymysuite"
    model, figures = scored_at_random(folder)
    rows, own = table(folder / "wbless.tsv")[1:], figures["sets"]["wbless"]
    scores, is_true = entailment(model, rows), np.array([row[2] == "True" for row in rows])
    is_test = np.array([row[4] == "test" for row in rows])
    is_right = (scores >= own["threshold"]) == is_true
    best = max(((scores >= t) == is_true)[~is_test].mean() for t in scores)
    assert own["validation"]["accuracy"] == is_right[~is_test].mean() == best
    assert own["accuracy"] == own["test"]["accuracy"] == is_right[is_test].mean()
    assert own["average_precision"] == pytest.approx(average_precision_score(is_true, scores))
    assert own["direction"] == (scores > entailment(model, rows, 1, 0))[is_true].mean()
    assert own["controls"]["cosine"]["direction"] == 0.5
    assert figures["sets"]["bless"]["majority"] == pytest.approx(11892 / 13089)

    rows, own = table(folder / "bibless.tsv")[1:], figures["sets"]["bibless"]
    forward, backward = entailment(model, rows), entailment(model, rows, 1, 0)
    answers = (np.maximum(forward, backward) >= own["threshold"]) * np.sign(forward - backward)
    is_test = ~items_in(folder)["hypernymy"]["bibless"].in_validation
    assert own["accuracy"] == (answers == [int(row[3]) for row in rows])[is_test].mean()


def test_simverb_and_birds_composed_phrases(real_data):
    model, figures = scored_at_random(real_data / "similarity")
    sets = figures["sets"]
    assert [sets[f"simverb-{name}"]["items"] for name in ("500-dev", "3000-test")] == [500, 3000]
    assert ("test" in sets["simverb-500-dev"], "test" in sets["simverb-3000-test"]) == (False, True)
    rows = table(real_data / "similarity/BiRD.txt")[1:]
    first, second = (
        torch.stack([model.word_rows(row[side].lower().split()).sum(0)[:-2] for row in rows])
        for side in (1, 2)
    )
    expected = pearsonr(torch.cosine_similarity(first, second), [float(row[6]) for row in rows])
    assert (sets["bird"]["coverage"], sets["bird"]["pearson"]) == (1, pytest.approx(expected[0]))
    assert list(sets["bird"]["controls"]) == ["last_word", "first_word"]


def test_simlex_and_ml10_have_parts(real_data):
    files = (real_data / "benchmarks" / name for name in ("SimLex-999.txt", "mitchell_data.txt"))
    _, figures = scored_at_random(*files)
    simlex = figures["sets"]["simlex-999"]
    assert [each["items"] for each in (simlex, simlex["validation"], simlex["test"])] == [
        999,
        333,
        666,
    ]
    parts = ("phrases", "phrases_validation", "phrases_test")
    assert [figures[part]["VO"]["add"]["pairs"] for part in parts] == [108, 36, 72]


def test_out_of_distribution_splits_have_their_control(real_data, tmp_path):
    for half in ("train", "test"):
        shutil.copy(real_data / f"entailment/plane-ood/{half}-1.tsv.xz", tmp_path)
    own = scored_at_random(tmp_path)[1]["sets"]["plane-ood"]
    assert (own["items"], own["coverage"]) == (2016, 1)
    assert own["controls"]["inference_type"]["accuracy"] == pytest.approx(0.722, abs=1e-3)
    assert own["accuracy"] < 0.8  # random vectors know nothing of the test's adjectives
    flipped = lzma.decompress((tmp_path / "test-1.tsv.xz").read_bytes()).replace(b"\t1\t", b"\t0\t")
    (tmp_path / "test-1.tsv.xz").write_bytes(flipped)
    assert scored_at_random(tmp_path)[1]["sets"]["plane-ood"]["validation"] == own["validation"]


@given(strategies.lists(strategies.tuples(strategies.integers(-3, 3), strategies.booleans())))
def test_no_threshold_beats_the_chosen_one(items):
    scores, is_true = np.array([s for s, _ in items], float), np.array([t for _, t in items], bool)
    if (chosen := best_threshold(scores, is_true)) is None:
        assert len(set(is_true)) < 2
    else:
        best = max(((scores >= t) == is_true).sum() for t in range(-4, 5))
        assert ((scores >= chosen) == is_true).sum() == best


@pytest.fixture(scope="module")
def own_sets(language, dataset, tmp_path_factory):
    """The demo's benchmarks, and a user's own set of each kind in its folder."""
    folder = shutil.copytree(language.benchmarks, tmp_path_factory.mktemp("own") / "benchmarks")
    edges = sorted((h, t) for h, r, t in named_triples(dataset, "kg") if r == "_hypernym")[:60]
    rows = [(*edge, 1) for edge in edges] + [(edges[i][0], edges[i - 7][1], 0) for i in range(60)]
    files = {
        "graded/mine.csv": [("hyponym", "hypernym", "score"), *((a, b, 6 * y) for a, b, y in rows)],
        "hypernymy/kinds_dev.csv": [("word1", "word2", "label"), *rows[::2]],
        "hypernymy/kinds_test.csv": [("word1", "word2", "label"), *rows[1::2]],
        "similarity/near.csv": [(a, b, 1.5 - y) for a, b, y in rows],
    }
    (folder / "plane-ood").mkdir()
    for part, half in (("validation", "train"), ("test", "test")):
        shutil.copy(folder / f"plane/{part}/split_0.csv", folder / f"plane-ood/{half}-1.csv")
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(content)
    return folder


def test_own_files_are_known_by_their_folder_or_their_header(own_sets, finished_run):
    sets = api.evaluate(finished_run, benchmarks=own_sets)["sets"]
    kinds = {"mine": "graded", "kinds_test": "hypernymy", "near": "similarity"}
    assert {name: sets[name]["kind"] for name in kinds} == kinds
    assert sets["kinds_test"]["threshold"] == sets["kinds_dev"]["threshold"] is not None
    files = [path for kind in kinds.values() for path in (own_sets / kind).iterdir()]
    alone = api.evaluate(finished_run, benchmarks=files)["sets"]
    assert alone == {name: sets[name] for name in alone}
    printed = run("evaluate", finished_run, "--benchmarks", own_sets).stdout
    assert all(text in printed for text in ("Graded entailment", "control: cosine", "plane-ood"))


def test_each_pair_is_an_edge_no_edge_or_outside_the_graph(language, own_sets, tmp_path):
    file = own_sets / "hypernymy/kinds_test.csv"
    true = [row[:2] for row in table(file, ",") if row[2] == "1"]
    (tmp_path / "pairs").write_text("".join(f"{a}\t{b}\n" for a, b in true[:5]))
    (tmp_path / "words").write_text(true[-1][0])
    withheld = {"withhold": tmp_path / "pairs", "withhold_words": tmp_path / "words"}
    dataset = make_dataset(tmp_path / "dataset", language.kg, [language.corpus], **withheld)
    model = api.train(dataset.folder, tmp_path / "run", dim=8, epochs=1, device="cpu")
    figures = api.evaluate(model, dataset=dataset.folder, benchmarks=[file, language.benchmarks])
    linked = {frozenset(triple[::2]) for triple in named_triples(dataset, "kg")}
    inside = set().union(*linked)
    assert true[-1][0] not in inside
    pairs = [frozenset(row[:2]) for row in table(file, ",")[1:]]
    edges, outside = sum(p in linked for p in pairs), sum(not p <= inside for p in pairs)
    parts = figures["sets"]["kinds_test"]["by_graph"]
    expected = {"edge": edges, "no_edge": 60 - edges - outside, "outside": outside}
    assert {name: part["items"] for name, part in parts.items()} == expected
    assert {"edge", "no_edge"} <= figures["plane"]["test"]["add"]["by_graph"].keys()


def test_no_coverage_is_explained_and_never_half_right(finished_run, tmp_path):
    (pairs := tmp_path / "pairs.csv").write_text("word1,word2,label\nHund,Tier,1\nTier,Hund,0\n")
    done = run("evaluate", finished_run, "--benchmarks", pairs)
    assert "knows the words of none of the items. It lacks 'hund', 'tier'" in done.stdout
    assert api.evaluate(finished_run, benchmarks=pairs)["sets"]["pairs"]["accuracy"] is None
    rows = "premise,conclusion,label\n" + "roter hund,tier,1\nfalscher hund,tier,0\n" * 10
    (items := tmp_path / "items.csv").write_text(rows)
    printed = run("evaluate", finished_run, "--benchmarks", items).stdout.partition("Controls")[0]
    assert ("It lacks" in printed, "interval" in printed) == (True, False)
    word = mugdist.load(finished_run).words[0]
    items.write_text(f"{rows}{word},{word},1\n")
    printed = run("evaluate", finished_run, "--benchmarks", items).stdout
    assert "only 4.8% of the items" in printed
    assert "interval" not in printed.partition("Controls")[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bless.tsv", "word1\tword2\tlabel\na\tb\tmaybe\n", ":2: the label must be one of"),
        ("bless.tsv", "word1\tword2\tlabel\tfold\na\tb\t1\t3\n", ":2: the fold must be val or"),
        ("hyperlex.txt", "WORD1 WORD2 AVG_SCORE SCORES..\na b\nc d 1 1 1\n", ":2: expected 4"),
        ("hyperlex_dev_test.txt", "hyponym hypernym score\na b 1\n", "both validation and test"),
    ],
)
def test_a_bad_set_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(MugdistError, match=message):
        read_benchmarks(tmp_path / name)


@pytest.mark.slow
def test_each_kind_steers_a_sweep_by_its_validation_part(command, own_sets, dataset, tmp_path):
    objectives = "objective=[graded,hypernymy.kinds_dev,similarity.near,phrases,plane_ood]"
    out, data = tmp_path / "sweep", ["--benchmarks", own_sets]
    run(*command(out, *ONE_SEARCH, "trials=1", "milestones=2", objectives, *data))
    figures = api.evaluate(api.best(out, tmp_path / "model"), benchmarks=own_sets)
    sets, phrases = figures["sets"], figures["phrases_validation"].values()
    values = [
        sets["mine"]["validation"]["spearman"],
        sets["kinds_dev"]["validation"]["average_precision"],
        sets["near"]["validation"]["spearman"],
        np.mean([each["add"]["spearman"] for each in phrases]),
        sets["plane-ood"]["validation"]["accuracy"],
    ]
    selection = json.loads((tmp_path / "model/model.json").read_text())["selection"]
    assert selection["score"] == pytest.approx(np.prod(values) ** 0.2)
    [trial] = out.glob("trials/*/trial.json")
    interim = json.dumps(json.loads(trial.read_text())["evaluations"][0])
    assert ("kinds_dev" in interim, '"test"' in interim, "kinds_test" in interim) == (1, 0, 0)
    assert "kinds_test, test average precision" in api.report(out, tmp_path / "report").read_text()
    refused = run(*command(tmp_path / "new", "objective=hypernymy.kinds_test", *data), status=1)
    assert "test sets never steer a sweep; there are kinds_dev" in refused.stderr
