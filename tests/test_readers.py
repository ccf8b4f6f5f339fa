import bz2
import gzip
import lzma
import re

import pytest
from support import conllu

from mugdist.data import text
from mugdist.data.conllu import parse_block, sentence_blocks
from mugdist.data.triples import find_splits, read_triples
from mugdist.errors import MugdistError
from mugdist.evaluate.benchmarks import Item, read_benchmarks, read_items, read_pairs

TRIPLES = "St._Petersburg.n.01\t_hypernym\tcity.n.01\nnan\t_hypernym\tcafé.n.02\n"
SENTENCE = [("Brown", "ADJ", 2, "amod"), ("dog", "NOUN", 0, "root"), ("!", "PUNCT", 2, "punct")]
PLANE = "hypo,hyper,label,Adj_Class,IT\nBig car,vehicle,1,N,2\nfake car,car,0,O,1\n"

SAVED = {
    "plain": str.encode,
    "crlf": lambda s: s.replace("\n", "\r\n").encode(),
    "cr": lambda s: s.replace("\n", "\r").encode(),
    "bom": lambda s: s.encode("utf-8-sig"),
    "utf-16": lambda s: s.encode("utf-16"),
    "no final newline": lambda s: s.rstrip().encode(),
    "blank lines around": lambda s: f"\n \n{s}\n\t\t\n".encode(),
    "comment": lambda s: f"# a note\n{s}".encode(),
    "gz": lambda s: gzip.compress(s.encode()),
    "bz2": lambda s: bz2.compress(s.encode()),
    "xz": lambda s: lzma.compress(s.encode()),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "input"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def triples(path):
    return list(read_triples(path))


def arcs(path):
    blocks = [parse_block(path, block) for block in sentence_blocks(path)]
    return [a for b in blocks for a in zip(b.governors, b.relations, b.dependents, strict=True)]


@pytest.mark.parametrize("save_as", SAVED.values(), ids=SAVED)
def test_every_reader_takes_files_as_people_save_them(saved, save_as):
    assert triples(saved(save_as(TRIPLES))) == [
        ("st._petersburg", "_hypernym", "city"),
        ("nan", "_hypernym", "café"),
    ]
    assert arcs(saved(save_as(conllu(SENTENCE, SENTENCE)))) == [("dog", "amod", "Brown")] * 2
    assert read_pairs(saved(save_as("Tiger\tcat\t7.35\n"))) == [("tiger", "cat", 7.35)]
    assert read_items(saved(save_as(PLANE))) == [
        Item(("big", "car"), ("vehicle",), True, "subsective", 2),
        Item(("fake", "car"), ("car",), False, "intensional", 1),
    ]


@pytest.mark.parametrize(
    "variant",
    [
        TRIPLES.replace("\t", ","),
        TRIPLES.replace("\t", " ; "),
        TRIPLES.replace("\t", "   "),
        TRIPLES.replace("\n", "\t\n"),
        TRIPLES.replace("é", "e\u0301"),
        "Head\tRelation\tTail\n" + TRIPLES,
        re.sub(r"[^\t\n]+", r'"\g<0>"', TRIPLES),
    ],
)
def test_triples_in_other_layouts(saved, variant):
    assert triples(saved(variant)) == triples(saved(TRIPLES))


def test_plane_as_pandas_and_spreadsheets_save_it(saved):
    content = ";IT;Label;Adj Class;Hypo;Hyper\n0;2.0;1.0;S;big car;vehicle\n"
    assert read_items(saved(content)) == read_items(saved(PLANE))[:1]


def test_only_a_sense_is_stripped(saved):
    content = '#tag\tr\t00260881\nv.1.2\tr\t"a\n.n.01\tr\ta.b.01\n'
    assert [(head, tail) for head, _, tail in triples(saved(content))] == [
        ("#tag", "00260881"),
        ("v.1.2", '"a'),
        (".n.01", "a.b.01"),
    ]


def test_conllu_ranges_empty_nodes_subtypes_and_symbols(saved):
    blank = "\t_" * 8
    lines = conllu(
        [("It", "PRON", 2, "nsubj:pass"), ("won", "VERB", 0, "root"), ("$", "SYM", 2, "obj")]
    ).splitlines()
    content = "\n".join(
        ["# text = x", f"1-2\tItwon{blank}", *lines[:2], f"2.1\tx{blank}", lines[2]]
    )
    assert arcs(saved(content)) == [("won", "nsubj:pass", "It")]


@pytest.mark.parametrize("size", [1, 50, 130])
def test_blocks_keep_sentences_whole_and_lines_numbered(saved, monkeypatch, size):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", size)
    content = conllu(*[SENTENCE] * 9)
    assert len(arcs(saved(content))) == 9
    with pytest.raises(MugdistError, match="input:37: expected the 10"):
        arcs(saved(content + "oops\n"))


@pytest.mark.parametrize(
    "content",
    [
        "word1\tword2\tPOS\tSimLex999\tSD\nold\tnew\tA\t1.58\t9\n",
        ",word1,word2,similarity\n0,old,new,1.58\n",
        "old;new;1,58\n",
        "old new 1.58\n",
    ],
)
def test_similarity_layouts(saved, content):
    assert read_pairs(saved(content)) == [("old", "new", 1.58)]


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (triples, "", "input: the file is empty"),
        (triples, "a\tr\tb\n\na\tr\n", "input:3: expected 3 fields separated by tabs"),
        (triples, "a\tr\tb\tc\n", "input:1: expected head, relation, tail; found 4"),
        (triples, "My own graph\na\tr\tb\n", "input:2: expected 3 fields separated by spaces"),
        (triples, "Graph\na\tr\tb\n", "input:1: expected 3 fields or more, found 1; if this is a"),
        (triples, "a\t\tb\n", "input:1: the relation is empty"),
        (triples, "head,tail,relation\na,b,r\n", "input:1: the columns must be head, relation"),
        (triples, "head,relation,tail\n", "a header but no triples"),
        (triples, b"a\tr\tb\ncaf\xe9\tr\tb\n", "input:2: not valid UTF-8"),
        (triples, "a\tr\tb\n".encode("utf-16-le"), "input:1: holds a NUL byte"),
        (triples, gzip.compress(TRIPLES.encode())[:-9], "input:1: damaged or cut short"),
        (triples, lzma.compress(TRIPLES.encode())[:-9], "input:1: damaged or cut short"),
        (triples, b"PK\x03\x04", "a zip archive"),
        (triples, "a\tr\tb\n" + "x" * 3_000_000, "input:2: a line holds at most"),
        (arcs, "# only a comment\n\n", "input: the file is empty"),
        (arcs, "Plain text.\n", "input:1: expected the 10 tab-separated fields"),
        (arcs, conllu([("a", "X", 5, "dep")]), "input:1: HEAD is 5, but the sentence ends at 1"),
        (arcs, conllu([("a", "X", 1, "dep")]), "input:1: HEAD is 1, the token itself"),
        (arcs, conllu([("a", "X", "_", "_")]), "input:1: HEAD or DEPREL is missing"),
        (arcs, conllu([("a", "X", -1, "dep")]), "input:1: HEAD must be a token's number"),
        (arcs, conllu(SENTENCE)[:-1] * 2, "input:4: expected token ID 4, found '1'; is a blank"),
        (read_items, PLANE.replace(",0,", ",2,"), "input:3: label must be one of"),
        (read_items, PLANE.replace("Big", "very big"), "input:2: expected a noun or adjective"),
        (read_items, PLANE.replace("hypo,", "a,"), "input:1: the header lacks the columns hypo"),
        (read_pairs, "a b x\nc d 1\n", "input:1: the rating must be a number, found 'x'"),
        (read_pairs, "a b 1\nc d nan\n", "input:2: the rating must be a number"),
        (read_pairs, "a b 1 2\n", "input:1: expected word, word, rating"),
    ],
    ids=lambda value: str(getattr(value, "__name__", value))[:30],
)
def test_bad_input_names_file_line_and_cause(saved, reader, content, message):
    with pytest.raises(MugdistError, match=re.escape(message)):
        reader(saved(content))


def test_finding_a_graphs_files(tmp_path):
    with pytest.raises(MugdistError, match="no training triples"):
        find_splits(tmp_path)
    for name in ("train.tsv.gz", "dev.txt", "README"):
        (tmp_path / name).touch()
    assert find_splits(tmp_path) == {
        "train": tmp_path / "train.tsv.gz",
        "valid": tmp_path / "dev.txt",
    }
    (tmp_path / "train.txt").touch()
    with pytest.raises(MugdistError, match="could each be the train set"):
        find_splits(tmp_path)


def test_the_published_benchmarks(real_data):
    sets = read_benchmarks(real_data / "benchmarks")
    sizes = {name: len(pairs) for name, pairs in sets.similarity.items()}
    assert sizes == {"simlex": 999, "men": 3000, "ws353_sim": 203, "ws353_rel": 252}
    assert sets.similarity["simlex"][0] == ("old", "new", 1.58)
    assert [len(items) for items in sets.plane["test"].values()] == [3400, 3400, 3408, 3416, 3400]
    assert read_pairs(real_data / "other-forms/simlex999.txt") == sets.similarity["simlex"]


def test_a_universal_dependencies_treebank(real_data):
    found = arcs(real_data / "other-forms/en_ewt-ud-dev.conllu")
    assert found[:2] == [("AP", "case", "From"), ("AP", "det", "the")]
