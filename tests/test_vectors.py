"""Another tool's word vectors, as a baseline in `evaluate` and as the start of a training."""

import gzip

import numpy as np
import pytest
from gensim.models import KeyedVectors
from support import ROOT, SMALL, run

import mugdist
from mugdist import MugdistError, api
from mugdist.files.vectors import read_vectors

MEN = "men_dataset_natural_form_full"
WORDS = ["the", "Café", "dog_food", "1984"]
VECTORS = np.random.default_rng(0).normal(size=(4, 5)).astype(np.float32)


def save(path, words=WORDS, vectors=VECTORS, **options):
    keyed = KeyedVectors(vectors.shape[1])
    keyed.add_vectors(words, vectors)
    keyed.save_word2vec_format(str(path), **options)
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("vectors.txt", {}),
        ("vectors.bin.gz", {"binary": True}),
        ("binary.vec", {"binary": True}),
        ("text.bin", {}),
        ("glove.txt", {"write_header": False}),
    ],
)
def test_what_gensim_writes_is_read_exactly(tmp_path, name, options):
    found = read_vectors(
        save(tmp_path / name, **options), {"café", "dog food", "1984"}.__contains__
    )
    assert (found.words, found.words_in_file) == (["Café", "dog food", "1984"], 4)
    assert np.array_equal(found.vectors, VECTORS[1:])


def test_gloves_words_with_spaces_and_windows_line_ends(tmp_path):
    (path := tmp_path / "glove.txt").write_bytes(b"a 1.0 2.0 \r\n. . . 3.0 4.0\r\na 5.0 6.0\r\n")
    found = read_vectors(path, lambda _: True)
    assert (found.words, found.vectors.tolist()) == (["a", ". . ."], [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a 1.0 2.0\nb 1.0\n", ":2: expected a word and 2 numbers"),
        (b"a 1.0 2.0\nb 1.0 2.0 3.0\n", ":2: expected a word and 2 numbers"),
        (b"a 1.0 2.0\nb 1,5 2.0\n", ":2: expected numbers"),
        (b"a 1.0 2.0\nb nan 2.0\n", ":2: .* not finite"),
        (b"3 2\na 1.0 2.0\n", "has 1 words, but its first line says 3"),
        (b"2 2\na \0\0\0\0\0\0\0\0b \0\0", "cut short at word 2 of 2"),
        (b"a,1.0,2.0\n", ":1: not word2vec's or GloVe's format"),
        (gzip.compress(b"a 1.0 2.0\n" * 999, mtime=0)[:-20], "cut short"),
        (b"", "holds no word vectors"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (path := tmp_path / "vectors").write_bytes(content)
    with pytest.raises(MugdistError, match=message):
        read_vectors(path, lambda _: True)


def test_fasttexts_own_model_is_refused_by_name():
    case = ROOT / "tests/cases/fasttext-bin"
    with pytest.raises(MugdistError, match=r"model.bin: fastText's binary model.* \.vec file"):
        api.evaluate(case / "model.bin", benchmarks=case / "pairs.tsv")


def test_a_padded_token_does_not_hide_the_word_itself():
    case = ROOT / "tests/cases/odd-vectors"
    figures = api.evaluate(case / "padded.vec", benchmarks=case / "pairs.tsv")
    assert figures["sets"]["pairs"]["spearman"] == pytest.approx(0.262, abs=5e-4)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("odd", "word", "stands_in"),
    [
        ("newt\xa0", "newt", True),
        ("\u3000newt\x85", "newt", True),
        ("cafe\u0301", "café", True),
        ("_newt", "newt", False),
        ("newt_", "newt", False),
        ("\xa0", "newt", False),
        ("", "newt", False),
        ("\x01", "newt", False),
    ],
)
def test_the_exact_spelling_wins_wherever_it_is(tmp_path, odd, word, stands_in, binary):
    def read(*words):
        path = save(tmp_path / "vectors", words, VECTORS[: len(words)], binary=binary)
        found = read_vectors(path, {word, ""}.__contains__)
        assert found.words_in_file == len(words)
        return found.words, found.vectors.tolist()

    first, second = (([word], [vector.tolist()]) for vector in VECTORS[:2])
    assert (read(word, odd), read(odd, word)) == (first, second)
    assert read(odd, "other") == (first if stands_in else ([], []))


def test_a_name_with_a_space_wins_over_one_with_an_underscore(tmp_path):
    (path := tmp_path / "glove.txt").write_text("new_york 1.0 2.0\nnew york 3.0 4.0\n")
    assert read_vectors(path, "new york".__eq__).vectors.tolist() == [[3, 4]]


def test_exported_vectors_score_as_their_model_does(finished_run, language, dataset, tmp_path):
    model = mugdist.load(finished_run)
    [path] = model.export(tmp_path / "vectors.bin")
    first, second, third = model.words[:3]
    rows = f"hyponym,hypernym,score\n{first},{second},1\n{first},{third},2\n"
    (graded := tmp_path / "graded.csv").write_text(rows)
    data = {"benchmarks": [language.benchmarks, graded], "dataset": dataset.folder}
    own, theirs = api.evaluate(finished_run, **data), api.evaluate(path, **data)
    assert theirs["sets"][MEN] == own["sets"][MEN]
    assert theirs["phrases"]["AN"] == {"add": own["phrases"]["AN"]["add"]}
    assert theirs["sets"]["graded"]["score"] == "cosine"
    assert not theirs.keys() & {"plane", "completion"}
    printed = run("evaluate", path, "--benchmarks", graded).stdout
    assert printed.startswith(f"vectors.bin, dim 16, {len(model)} words")
    assert (
        "cannot answer"
        in run("evaluate", path, "--benchmarks", graded, "--answers", status=1).stderr
    )


@pytest.mark.parametrize("extra", [["--ranks", 2, "bias_lr=0.1"], ["table=zero"]])
def test_a_training_starts_from_them(dataset, tmp_path, extra):
    words = dataset.vocabulary.words[5:9]
    path = save(tmp_path / "glove.txt", [word.upper() for word in words], write_header=False)
    still = ["lr=1e-9", "epochs=1", "device=cpu", *extra]
    done = run("train", dataset.folder, "--from", path, "--out", tmp_path / "run", *still)
    assert "glove.txt has 4 of the" in done.stderr
    model = mugdist.load(tmp_path / "run")
    assert model.dim == 6
    assert model[words][:, :5] == pytest.approx(VECTORS, abs=1e-6)
    refused = run(
        "train", dataset.folder, "--from", path, "--out", tmp_path / "new", *SMALL, status=1
    )
    assert "its vectors need dim=6, not 16" in refused.stderr
