"""The vocabulary's arrays, against a list and a dictionary."""

import json
import random
import zlib

import numpy as np
import pytest
import safetensors.numpy

from mugdist.data import vocabulary as vocabulary_module
from mugdist.data import words as words_module
from mugdist.data.vocabulary import EntityTypes, Vocabulary
from mugdist.data.words import Words
from mugdist.disk import storage
from mugdist.errors import DamagedError
from mugdist.files.text import normalise_word
from mugdist.model import spelling


class Listing(storage.Manifest):
    KIND = "listing"


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for module in (words_module, vocabulary_module):
        monkeypatch.setattr(module, "WORDS_PER_BLOCK", 7)
    monkeypatch.setattr(Words.blocks, "__defaults__", (7,))
    monkeypatch.setattr(storage, "_LEAST_BYTES_MAPPED", 1)


def random_words(seed, count):
    choose = random.Random(seed)
    letters = "aAbBİiΣ\u03c3ςéÉ語 \x85\u2028"
    spelt = ("".join(choose.choices(letters, k=choose.randint(1, 3))) for _ in range(count))
    return list(dict.fromkeys(filter(None, (normalise_word(w, keep_case=True) for w in spelt))))


@pytest.mark.parametrize("collides", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_words_are_found_as_in_a_dictionary(seed, collides, monkeypatch):
    if collides:
        monkeypatch.setattr(zlib, "crc32", lambda text: (2**32 - 1) * (len(text) % 2))
    listed = random_words(seed, 100 * seed)
    ids = {word: at for at, word in enumerate(listed)}
    for at, word in enumerate(listed):
        ids.setdefault(normalise_word(word), at)
    words, asked = Words.of(listed), [*ids, *random_words(9, 200), "", "a\nb", "\udc80"]
    expected = [ids.get(word, -1) for word in asked]
    assert words.find(asked).tolist() == words.find(Words.of(asked)).tolist() == expected
    assert [words.ids.get(word, -1) for word in asked] == expected
    assert [word in words for word in asked] == [word in listed for word in asked]
    assert list(Words.of(asked)) == asked
    alike = [at for at, word in enumerate(listed) if normalise_word(word) in asked[::2]]
    assert words.spelt_like(asked[::2]).tolist() == alike


def test_words_are_indexed_like_a_list():
    words = Words.of(listed := random_words(0, 60))
    assert [words[at] for at in range(-len(listed), len(listed))] == listed * 2
    assert words[50:2:-3] == listed[50:2:-3]
    ids = np.random.default_rng(0).integers(len(listed), size=40)
    assert words.take(ids) == [listed[at] for at in ids]
    with pytest.raises(IndexError):
        words[len(listed)]
    encoded = [word.encode() for word in listed]
    offsets = np.cumsum([0, *map(len, encoded)])
    data = np.frombuffer(b"".join(encoded), np.uint8)
    assert Words.from_buffers(offsets[3:], data) == Words.of(listed[3:])


@pytest.fixture
def written(tmp_path):
    listed, numbers = random_words(1, 60), np.random.default_rng(0)
    counts = numbers.integers(10 ** numbers.integers(12, size=(3, len(listed))))
    graphs = "kg", "syntax"
    vocabulary = Vocabulary(
        Words.of(listed),
        counts[0],
        {graph: counts[1 + at] % 2 > 0 for at, graph in enumerate(graphs)},
        dict(zip(graphs, counts[1:], strict=True)),
        {"kg": ["r"], "syntax": []},
        types=EntityTypes(
            ["gene", "é"], (counts[0] % 3 - 1).astype(np.int16), {("kg", "r"): [("gene", "")]}
        ),
    )
    return vocabulary, Listing(files=vocabulary.write(tmp_path))


def table_of(vocabulary):
    columns = vocabulary.corpus_count, *vocabulary.member.values(), *vocabulary.degree.values()
    rows = zip(vocabulary.words, *(column.astype(int) for column in columns), strict=True)
    header = ["word", "corpus_count", "in_kg", "in_syntax", "kg_degree", "syntax_degree"]
    return "".join("\t".join(map(str, row)) + "\n" for row in (header, *rows))


def test_a_vocabulary_is_read_as_it_was_written(written, tmp_path):
    vocabulary, manifest = written
    assert (tmp_path / "vocabulary.tsv").read_bytes().decode() == table_of(vocabulary)
    older = Listing(files={name: manifest.files[name] for name in manifest.files if ".tsv" in name})
    for each in (older, manifest):
        read = Vocabulary.read(tmp_path, each)
        assert (table_of(read), read.relations) == (table_of(vocabulary), vocabulary.relations)
        assert read.words.find(list(vocabulary.words)).tolist() == [*range(len(read))]
    assert (read.types.names, read.types.joins) == (vocabulary.types.names, vocabulary.types.joins)
    with safetensors.safe_open(tmp_path / "types.safetensors", "np") as file:
        assert json.loads(file.metadata()["joins"]) == [["kg", "r", "gene", ""]]
        assert file.get_tensor("type").tolist() == read.types.of_word.tolist()
    assert read.types.of_word.tolist() == vocabulary.types.of_word.tolist()


@pytest.mark.parametrize(
    "name", ["words.txt", "index.safetensors", "counts.safetensors", "types.safetensors"]
)
def test_a_mapped_file_is_verified(written, tmp_path, name):
    content = bytearray((tmp_path / name).read_bytes())
    content[-2] ^= 1
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DamagedError, match=name):
        Vocabulary.read(tmp_path, written[1])


def test_a_rare_word_is_suggested_if_it_is_one_edit_away(monkeypatch):
    monkeypatch.setattr(spelling, "_WORDS_SEARCHED", 50)
    monkeypatch.setattr(spelling, "_WORDS_COMPARED", 3)
    fillers = [f"taxon {number}" for number in range(99)]
    words = Words.of([*fillers[:30], "hippopotamus", *fillers[30:], "escherichia coli"])
    assert spelling._near_spellings(words, "hipopotomus") == ["hippopotamus"]
    assert spelling._near_spellings(words, "Escherichia colli") == ["escherichia coli"]
