"""A trained model in users' hands: `mugdist.load`, its commands, and the exports."""

import dataclasses
import json
import math
import pickle

import numpy as np
import pytest
from gensim.models import KeyedVectors
from support import named_triples, run

import mugdist
from mugdist import MugdistError, UnknownWordError, api
from mugdist.data.words import Words
from mugdist.evaluate.splits import read_plane
from mugdist.model.saved import load_model

ODD_WORDS = ["new york", "new_york", "US", "us", "Café", "nan", "007", "=1+1", "a_b_c", "dog.n.01"]


@pytest.fixture(scope="module")
def model(finished_run):
    return mugdist.load(str(finished_run))


@pytest.fixture(scope="module")
def odd(finished_run):
    inner, manifest = load_model(finished_run)
    words = [*ODD_WORDS, *inner.words[len(ODD_WORDS) :]]
    return mugdist.Embeddings(dataclasses.replace(inner, words=Words.of(words)), manifest)


def test_entailment_is_what_evaluate_scores(model, finished_run, language):
    figures = api.evaluate(finished_run, benchmarks=language.benchmarks)["plane"]["test"]
    items = read_plane(language.benchmarks)["test"][0]
    sides = [[" ".join(item[side]) for item in items] for side in (0, 1)]
    for composition in ("add", "Rh", "Rt", "BiD"):
        answers = model.entails(*sides, composition=composition)
        right = sum(bool(a) == item.entails for a, item in zip(answers, items, strict=True))
        assert right / len(items) == figures[composition]["splits"]["0"]
    one = model.entails(sides[0][3], sides[1][3], composition="BiD")
    assert one.score == pytest.approx(answers[3].score)
    assert one.probability == pytest.approx(1 / (1 + math.exp(-one.score)))


def test_one_text_or_many(model):
    a, b, c = model.words[:3]
    assert model.vector(a).shape == (model.dim,)
    np.testing.assert_allclose(model.vector(f"{a} {b}"), model.vector([a, b]).mean(0), atol=1e-6)
    assert model.similarity(a, iter([b, c])) == [model.similarity(a, b), model.similarity(c, a)]
    assert model.similarity(np.array([b, c]), a) == model.similarity([a, a], (b, c))
    assert model.vector([]).shape == (0, model.dim)
    assert model.entails([], []) == model.neighbours([]) == model.similarity(a, []) == []
    assert len(model.neighbours(f"{a} {b}", 10**9)) == len(model) - 2
    other = next(name for graph, name in model.relations if graph == "syntax" and name != "amod")
    views = (model.joined_by("syntax:amod"), model, model.joined_by(other))
    joined = [view.vector(f"{a} {b}", composition="Rh") for view in views]
    assert (next(iter(model)), model[a].tolist()) == (a, model.vector(a).tolist())
    assert [np.array_equal(joined[0], vector) for vector in joined] == [True, True, False]


def test_tails_are_the_highest_scores(model, dataset):
    heads = [head for head, name, _ in named_triples(dataset, "kg") if name == "_hypernym"][:3]
    texts = [*heads, heads[0], " ".join(heads[1:])]
    every = model.tails(texts, "_hypernym", len(model), composition="Rh")
    best = model.tails(texts, "_hypernym", 3, composition="Rh")
    for text, matches, first in zip(texts, every, best, strict=True):
        words, scores = map(list, zip(*matches, strict=True))
        assert not {*text.split()} & {*words}
        assert scores == sorted(scores, reverse=True)
        assert scores == model.score(text, "_hypernym", words, composition="Rh")
        assert first == matches[:3]
    [(head, score)] = model.tails(heads[0], "_hypernym", 1, reverse=True)
    assert score == model.score(head, "_hypernym", heads[0])
    assert model.tails(heads[0], "kg:_hypernym") == model.tails(heads[0], ("kg", "_hypernym"))


def test_spellings(odd):
    def same(text, word):
        return np.array_equal(odd.vector(text), odd.vector(odd.words)[odd.words.index(word)])

    assert same("New York", "new york")
    assert same("US", "US")
    assert same("Us", "us")
    assert same(" cafe\u0301 ", "Café")
    assert same("a b c", "a_b_c")
    assert ["007 nan" in odd, "7" in odd, "" in odd, 7 in odd] == [True, False, False, False]


def test_mistakes_are_named(odd):
    with pytest.raises(UnknownWordError, match=r"'new_yrok' \(did you mean 'new_york'") as caught:
        odd.entails(["new_yrok us", "us"], ["dog", "qqqq"])
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.words == ["new_yrok", "dog", "qqqq"]
    assert (error.suggestions["dog"], error.suggestions["qqqq"]) == (["dog.n.01"], [])
    for call, message in [
        (lambda: odd.vector("us us us"), "a word or a phrase of two"),
        (lambda: odd.similarity(["us"], ["us", "us"]), "cannot pair 1 texts with 2"),
        (lambda: odd.vector("us", composition="rh"), "did you mean 'Rh'"),
        (lambda: odd.tails("us", "hypernym"), "did you mean '_hypernym'"),
        (lambda: odd.neighbours("us", 0), "count must be 1 or more"),
    ]:
        with pytest.raises(MugdistError, match=message):
            call()


@pytest.mark.parametrize("name", ["vectors.txt", "vectors.bin"])
def test_gensim_agrees(odd, tmp_path, name):
    [path] = odd.export(tmp_path / name)
    theirs = KeyedVectors.load_word2vec_format(path, binary=name.endswith("bin"))
    assert theirs.index_to_key == ["new_york_", *odd.words[1:]]
    assert np.array_equal(theirs.vectors, odd.vector(odd.words))
    words = odd.words[1:40]
    assert odd.similarity(words, words[::-1]) == pytest.approx(
        list(map(theirs.similarity, words, words[::-1])), abs=1e-6
    )
    for word, matches in zip(words, odd.neighbours(words, 3), strict=True):
        cosines = [cosine for _, cosine in theirs.most_similar(word, topn=3)]
        assert [match.score for match in matches] == pytest.approx(cosines, abs=1e-5)


def test_tsv_and_npz_hold_every_word_as_it_is(odd, tmp_path):
    vectors, labels = odd.export(tmp_path / "new/v.tsv")
    assert np.array_equal(np.loadtxt(vectors, np.float32, delimiter="\t"), odd.vector(odd.words))
    assert labels.read_text().splitlines() == list(odd.words)
    arrays = np.load(odd.export(tmp_path / "arrays", "npz")[0], allow_pickle=False)
    assert arrays["words"].tolist() == list(odd.words)
    assert np.array_equal(arrays["vectors"], odd.vector(odd.words))
    assert arrays["head_bias"].shape == arrays["tail_bias"].shape == (len(odd),)


def test_export_overwrites_only_when_told(finished_run, model, tmp_path):
    (tmp_path / "v.words.tsv").write_text("precious")
    arguments = ["export", finished_run, "--out", tmp_path / "v.tsv"]
    assert "v.words.tsv: already exists" in run(*arguments, status=1).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
    run(*arguments, "--overwrite", "--format", "word2vec")
    assert (tmp_path / "v.tsv").read_text().startswith(f"{len(model)} 16\n")


def test_the_commands_take_arguments_or_a_file(finished_run, model, tmp_path):
    a, b, c = model.words[-3:]
    answer = model.entails(f"{a} {b}", c, composition="Rt")
    command = ["entails", finished_run, "--composition", "Rt"]
    record = {"premise": f"{a} {b}", "conclusion": c} | dataclasses.asdict(answer)
    assert json.loads(run(*command, f"{a} {b}", c, "--json").stdout) == record
    assert f"(did you mean '{a}'" in run(*command, f"{a}x", c, status=1).stderr

    (tmp_path / "pairs").write_text(f"Conclusion;Premise\n{c};{a} {b}\n{c};[red]qq\n")
    done = run(*command, "--file", tmp_path / "pairs")
    assert [line.split()[-3] for line in done.stdout.splitlines()[2:4]] == [
        "yes" if answer else "no",
        "unknown",
    ]
    assert "pairs:3: the model does not know '[red]qq'" in done.stderr

    (tmp_path / "pairs").write_text(f"{a} {b} {c}\n")
    assert "separate them by a tab" in run(*command, "--file", tmp_path / "pairs", status=1).stderr

    (tmp_path / "texts").write_text(f"{a} {b}\nqqqq\n{c}\n")
    command = ["neighbours", finished_run, "-n", 2]
    records = json.loads(run(*command, "--file", tmp_path / "texts", "--json").stdout)
    assert [r["matches"] and [match["word"] for match in r["matches"]] for r in records] == [
        [match.word for match in model.neighbours(f"{a} {b}", 2)],
        None,
        [match.word for match in model.neighbours(c, 2)],
    ]
    shown = run(*command, c, "--relation", "_hypernym", "--reverse").stdout.split()
    assert model.tails(c, "_hypernym", reverse=True)[0].word == shown[7]
