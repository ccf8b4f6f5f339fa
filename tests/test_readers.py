import bz2
import csv
import gzip
import io
import lzma
import re
import tarfile
import unicodedata
import zipfile
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import conllu, items_in

from mugdist.config.dialect import Dialect
from mugdist.entailment.items import Item, read_items
from mugdist.errors import MugdistError
from mugdist.evaluate.catalogue import read_benchmarks
from mugdist.evaluate.pairs import SIMILARITY
from mugdist.files.conllu import parse_block, sentence_blocks
from mugdist.files.dependencies import read_dependencies
from mugdist.files.graphs import read_triples
from mugdist.files.splits import find_splits

TRIPLES = "St._Petersburg.n.01\t_hypernym\tcity.n.01\nnan\t_hypernym\tcafé.n.02\n"
SENTENCE = [("Brown", "ADJ", 2, "amod"), ("dog", "NOUN", 0, "root"), ("!", "PUNCT", 2, "punct")]
PLANE = "hypo,hyper,label,Adj_Class,IT\nBig car,vehicle,1,N,2\nfake car,car,0,O,1\n"


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def tarred(name, member):
    content, entry = io.BytesIO(), tarfile.TarInfo(name)
    entry.size = len(member)
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        archive.addfile(entry, io.BytesIO(member))
    return content.getvalue()


SAVED = {
    "plain": str.encode,
    "crlf": lambda s: s.replace("\n", "\r\n").encode(),
    "cr": lambda s: s.replace("\n", "\r").encode(),
    "bom": lambda s: s.encode("utf-8-sig"),
    "utf-16": lambda s: s.encode("utf-16"),
    "utf-32": lambda s: s.encode("utf-32"),
    "windows-1252": lambda s: s.encode("cp1252"),
    "zip": lambda s: zipped(**{"a/data": s, "a/README.txt": "x", "__MACOSX/a/._data": "x"}),
    "tar.gz": lambda s: tarred("./data", s.encode()),
    "no final newline": lambda s: s.rstrip().encode(),
    "blank lines around": lambda s: f"\n \n{s}\n\t\t\n".encode(),
    "comment": lambda s: f"# a note\n{s}".encode(),
    "gz": lambda s: gzip.compress(s.encode(), mtime=0),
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


def dependencies(path):
    blocks = read_dependencies(path, Dialect(prefix="--corpus-"))
    return [(*arc, n) for b in blocks for arc, n in zip(b.named(), b.counts, strict=True)]


def arcs(path):
    return [arc for block in sentence_blocks(path) for arc in parse_block(path, block).named()]


@pytest.mark.parametrize("save_as", SAVED.values(), ids=SAVED)
def test_every_reader_takes_files_as_people_save_them(saved, save_as):
    assert triples(saved(save_as(TRIPLES))) == [
        ("st._petersburg", "_hypernym", "city"),
        ("nan", "_hypernym", "café"),
    ]
    assert arcs(saved(save_as(conllu(SENTENCE, SENTENCE)))) == [("dog", "amod", "Brown")] * 2
    assert SIMILARITY.read_file(saved(save_as("Tiger\tcat\t7.35\n"))) == [("tiger", "cat", 7.35)]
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
        TRIPLES.replace("\t", " | "),
        "My own graph\n\n" + TRIPLES,
        "Exported by,Kim,,\n,,,\nsubject,predicate,object,\n" + TRIPLES.replace("\t", ","),
        "sep=;\n" + TRIPLES.replace("\t", ";"),
        "#a note\n" + TRIPLES.replace("\n", "\n# another\n#and one more\n"),
        re.sub(r"(?m)^(.*)\t(.*)\t(.*)$", r"\3,\1,9,\2", "head\trelation\ttail\n" + TRIPLES),
        re.sub(r"(?m)^(.*)\t(.*)\t(.*)$", r"\1\t\3\t\2", "# head\trelation\ttail\n" + TRIPLES),
        re.sub(r"(?m)^(?=.)", "\t", TRIPLES),
        "0\t" + TRIPLES.replace("nan", "1\tnan"),
        "\t0\t1\t2\n17\t" + TRIPLES.replace("nan", "4\tnan"),
        "# head relation tail\n" + TRIPLES.replace("\t", " "),
        "Graph of source and target words by type\n" + TRIPLES.replace("\t", " "),
        f"```tsv\n{TRIPLES}```\n",
        "V1\tV2\tV3\n" + TRIPLES,
        "head\trelation\ttail\n1\t" + TRIPLES.replace("nan", "2\tnan"),
        "head\trelation\ttail\n" + TRIPLES.replace("nan", "head\trelation\ttail\nnan"),
        "head\trelation\ttail\tnote\n" + TRIPLES.replace("\n", '\t"two\n\nlines"\n'),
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


@pytest.mark.parametrize(
    "content",
    [
        "word1\tword2\tPOS\tSimLex999\tSD\nold\tnew\tA\t1.58\t9\n",
        ",word1,word2,similarity\n0,old,new,1.58\n",
        "old;new;1,58\n",
        "old new 1.58\n",
        "# word1 word2 score\nold new 1.58\n",
        "# word1, word2 and their mean rating\nold new 1.58\n",
        "old-j new-j 1.58\n",
        '"old","new","1,58"\n',
        "1.58\told\tnew\n",
        "Wort A;Wort B;Wert\nold;new;1,58\n",
        "Ratings of 2024\nword 1,word 2,gold\nold,new,1.58\n",
    ],
)
def test_similarity_layouts(saved, content):
    assert SIMILARITY.read_file(saved(content)) == [("old", "new", 1.58)]


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (triples, "", "input: the file is empty"),
        (triples, "a\tr\tb\n\na\tr\n", "input:3: expected 3 fields separated by tabs"),
        (triples, "a\tr\tb\tc\n", "these 4 columns are: 'a', 'r', 'b', 'c'. If this row is data"),
        (triples, "1\tr\t2\t0.5\n2\tr\t3\t0.1\n", "example --columns head,relation,tail"),
        (triples, "a\tr\nb\tr\tc\nc\tr\td\n", "input:1: expected 3 fields separated by tabs, fo"),
        (triples, "a:r:b\n", "input:1: expected 3 fields or more, found 1: 'a:r:b'; add the"),
        (triples, "a,q,b\nhead,relation,tail\nc,r,d\n", "input:1: has the shape of a row, but"),
        (triples, "a,r,b\nc,r,d\ne, f,r,g\n", "input:3: expected 3 fields separated by commas"),
        (triples, "h;r;t;weight\na;r;b;1,5\na;r;c;1.200\n", "input:3: beside decimal commas a poi"),
        (triples, '// a note\n{"h": "a", "r": "r", "t": "b"}\n', "input:1: expected one JSON obj"),
        (triples, "a\t\tb\n", "input:1: the relation is empty"),
        (triples, 'a,r,b\nc,r,"d\ne"\nf,r,g\n', "input:2: a word or relation may not hold a"),
        (triples, "Wort\tArt\tZiel\n" + TRIPLES * 3, "input:1: 'Wort', 'Art', 'Ziel' may be a hea"),
        (
            triples,
            "head\ttail\tlink\na\tb\tr\n",
            "give --columns relation=NAME, choosing from 'link'",
        ),
        (dependencies, "word,deprel,head\nred,amod,dog\n", "--corpus-columns dependent=NAME"),
        (triples, TRIPLES + "Total\t\t2\n", "input:3: a row of totals"),
        (triples, "h,r,t,weight\nc,r,d,1\nTotal,,,2\n", "input:3: a row of totals"),
        (SIMILARITY.read_file, "word1,word2,score\n,,(0-10)\na,b,1\n", "input:2: a row of units"),
        (triples, "head,relation,tail\n", "a header but no triples"),
        (triples, "source,target,type,label\na,b,c,d\n", "whether 'type' or 'label' is the rel"),
        (triples, "é\tr\tb\n".encode() + b"caf\xe9\tr\tb\n", "input:1: UTF-8 here, but an"),
        (triples, b"caf\xe9\tr\tb\n" + "é\tr\tb\n".encode(), "input:2: UTF-8 here, but an"),
        (triples, b"a\tr\tb\n\x81\tr\tb\n", "input:2: not valid Windows-1252"),
        (triples, zipped(a="x", b="y"), "input: holds a, b; name one, like"),
        (triples, zipped(**{"[Content_Types].xml": ""}), "input: a workbook or document; save"),
        (triples, zipped(a=TRIPLES)[:-9], "input: the archive is damaged or cut short"),
        (dependencies, "dog amod red 2\ncat amod red 1.5\n", "input:2: the count must be a whole"),
        (dependencies, "dog;amod;red;1.000\n", "input:1: the count must be a whole number"),
        (dependencies, f"dog amod red {10**9 + 1}\n", "input:1: the count must be a whole number"),
        (dependencies, "7 dog amod red\n3 cat amod red\n", "--corpus-columns count,governor"),
        (triples, "a\tr\tb\n".encode("utf-16-le"), "input:1: not text, or UTF-16 without"),
        (triples, gzip.compress(TRIPLES.encode(), mtime=0)[:-9], "input:1: damaged or cut short"),
        (triples, lzma.compress(TRIPLES.encode())[:-9], "input:1: damaged or cut short"),
        (triples, "a\tr\tb\n" + "x" * 3_000_000, "input:2: a line holds at most"),
        (arcs, "# only a comment\n\n", "input: the file is empty"),
        (arcs, "Plain text.\n", "input:1: expected the 10 tab-separated fields"),
        (arcs, conllu([("a", "X", 5, "dep")]), "input:1: HEAD is 5, but the sentence ends at 1"),
        (arcs, conllu([("a", "X", 1, "dep")]), "input:1: HEAD is 1, the token itself"),
        (arcs, conllu([("a", "X", "_", "_")]), "input:1: HEAD or DEPREL is missing"),
        (arcs, conllu([("a", "X", -1, "dep")]), "input:1: HEAD must be a token's number"),
        (arcs, conllu(SENTENCE)[:-1] * 2, "input:4: expected token ID 4, found '1'; is a blank"),
        (read_items, PLANE.replace(",0,", ",2,"), "input:3: the label must be one of"),
        (read_items, PLANE.replace("Big", "very big"), "input:2: expected a noun or adjective"),
        (read_items, PLANE.replace("hypo,", "a,"), "input:1: the header lacks the columns premise"),
        (
            SIMILARITY.read_file,
            "a b NA\nc d 1\n",
            "input:1: the rating must be a number, found 'NA'",
        ),
        (SIMILARITY.read_file, "a b #DIV/0!\nc d 1\n", "input:1: the rating must be a number"),
        (SIMILARITY.read_file, "a b 1\nc d nan\n", "input:2: the rating must be a number"),
        (SIMILARITY.read_file, "a b 1 2\n", "input:1: cannot tell what these 4 columns are"),
    ],
    ids=lambda value: str(getattr(value, "__name__", value))[:30],
)
def test_bad_input_names_file_line_and_cause(saved, reader, content, message):
    with pytest.raises(MugdistError, match=re.escape(message)):
        reader(saved(content))


@pytest.mark.parametrize(
    ("content", "dialect"),
    [
        ("ж:b:r\n".encode("cp1251"), Dialect("head,tail,relation", ":", None, "cp1251")),
        ("x\ty\tz\nж\tr\tb\n".encode("utf-16-le"), Dialect(None, "tab", 1, "utf-16-le")),
        ("0.5,ж,r,b\n", Dialect("-,head,relation,tail")),
    ],
)
def test_options_settle_what_a_file_leaves_open(saved, content, dialect, caplog):
    assert list(read_triples(saved(content), dialect)) == [("ж", "r", "b")]
    assert not caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "head,relaton,tail"}, "did you mean 'relation'"),
        ({"columns": "head,head,tail"}, "head is named twice"),
        ({"columns": "head,-,tail"}, "must name relation too"),
        ({"columns": "-,head,relation,tail"}, "input:1: 3 fields, but --columns names 4"),
        ({"separator": "::"}, "--separator: expected one character"),
        ({"encoding": "base64"}, "--encoding: unknown encoding"),
    ],
)
def test_bad_options_are_named(saved, options, message):
    with pytest.raises(MugdistError, match=message):
        list(read_triples(saved(TRIPLES), replace(Dialect(), **options)))


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("My graph\n" + TRIPLES, "input:1: skipped as a title: 'My graph'"),
        (TRIPLES.encode("cp1252"), "input:2: not UTF-8, so it is read as Windows-1252: 'nan"),
        (TRIPLES + "# a\tr\tb\n", "input:3: skipped as a comment, though it has the shape"),
    ],
)
def test_no_guess_is_silent(saved, content, warning, caplog):
    triples(saved(content))
    assert warning in caplog.text


@pytest.mark.parametrize("separator", "\t ")
@pytest.mark.parametrize(
    "rows",
    [
        [("verb", "type", "word"), ("subject", "type", "object")],
        [("head", "has_part", "tail"), ("dog", "has_part", "leg")],
        [("inch", "symbol", '"'), ("ditto", "symbol", '"')],
    ],
)
def test_rows_that_look_like_something_else(saved, rows, separator):
    assert triples(saved("".join(separator.join(row) + "\n" for row in rows))) == rows


def test_counts_in_falling_order_are_no_index(saved):
    content = "90 dog det the\n41 cat det the\n40 dog det a\n"
    assert [row[3] for row in dependencies(saved(content))] == [90, 41, 40]


def test_planes_own_names_win(saved):
    content = "class,type,hypernym,hypo,hyper,label,Adj_Class,IT\nO,x,y,big car,vehicle,1,N,2\n"
    assert read_items(saved(content)) == read_items(saved(PLANE))[:1]


def test_senses_and_case_can_be_kept(saved):
    kept = read_triples(saved(TRIPLES), keep_senses=True, keep_case=True)
    assert next(kept) == ("St._Petersburg.n.01", "_hypernym", "city.n.01")


def test_own_items_need_only_three_columns(saved):
    content = "red car;car;yes\nred car;vehicle;1,0\nfake car;fake vehicle;TRUE\ncar;fruit;no\n"
    items = items_in(saved(content))["plane"]["test"].splits[0]
    assert [item[2:] for item in items] == [
        (label, "unclassified", kind) for label, kind in [(1, 1), (1, 2), (1, 3), (0, 2)]
    ]
    with pytest.raises(MugdistError, match="whether 0 and 1 are labels or ratings"):
        items_in(saved("car,vehicle,1\ncar,fruit,0\n"))
    assert list(items_in(saved("word1,word2,label\ncar,vehicle,1\n"))["hypernymy"]) == ["input"]
    with pytest.raises(MugdistError, match="input:4: the label must be"):
        items_in(saved("red car,vehicle,1\n" * 3 + "red car,car,11\n"))
    assert len(read_items(saved("phrase,noun,answer\nred car,car,yes\n"))) == 1
    pairs = items_in(saved("car,vehicle,1\n"), Dialect("word1,word2,rating"))["similarity"]
    assert pairs == {"input": [("car", "vehicle", 1)]}


WORDS = st.sampled_from(
    ["nan", "null", "NA", "007", "1e5", "café", "o'clock", 'd"', "x y", "e,f", "g;h", "#c", "head"]
)
RATINGS = st.integers(-400, 1000).map(lambda hundredths: hundredths / 100)


@st.composite
def resaved(draw, header, rows):
    """As some program may write the table."""
    separator = draw(st.sampled_from("\t,;| "))
    if draw(st.booleans()):
        rows = [[str(f).replace(".", ",") if isinstance(f, float) else f for f in r] for r in rows]
    rows = [list(row) for row in rows]
    has_header, has_index = draw(st.booleans()), draw(st.booleans())
    if has_header:
        order = draw(st.permutations(range(len(header))))
        rows = [[row[column] for column in order] for row in (header, *rows)]
    if has_index:
        numbers = ["id"] * has_header + [*range(len(rows) - has_header)]
        rows = [[number, *row] for number, row in zip(numbers, rows, strict=True)]
    if draw(st.booleans()):
        rows.insert(draw(st.integers(0, len(rows))), [])
    if draw(st.booleans()):
        rows.insert(0, ["Collected in 2024"])
    content = io.StringIO()
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    csv.writer(content, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(rows)
    name = draw(st.sampled_from(sorted(SAVED)))
    form = "NFC" if name == "windows-1252" else draw(st.sampled_from(["NFC", "NFD"]))
    return SAVED[name](unicodedata.normalize(form, content.getvalue()))


def read_resaved(folders, data, reader, header, rows):
    path = folders.mktemp("resaved") / "input"
    path.write_bytes(data.draw(resaved(header, rows)))
    return reader(path)


@settings(max_examples=300)
@given(st.data(), st.lists(st.tuples(WORDS, st.just("is_a"), WORDS), min_size=3, max_size=9))
def test_any_saving_of_triples_reads_the_same(tmp_path_factory, data, rows):
    found = read_resaved(tmp_path_factory, data, triples, ["Head", "Relation", "Tail"], rows)
    assert found == [(head.lower(), relation, tail.lower()) for head, relation, tail in rows]


@settings(max_examples=300)
@given(st.data(), st.lists(st.tuples(WORDS, WORDS, RATINGS), min_size=3, max_size=9))
def test_any_saving_of_pairs_reads_the_same(tmp_path_factory, data, rows):
    rows = [*rows, *[("old", "new", 1.5)] * 2]
    found = read_resaved(
        tmp_path_factory, data, SIMILARITY.read_file, ["word1", "word2", "score"], rows
    )
    assert found == [(first.lower(), second.lower(), rating) for first, second, rating in rows]


@settings(max_examples=200)
@given(st.data(), st.lists(st.tuples(WORDS, st.booleans()), min_size=3, max_size=9))
def test_any_saving_of_items_reads_the_same(tmp_path_factory, data, drawn):
    rows = [("red nan", word, int(label), "I", 2) for word, label in drawn]
    header = ["hypo", "hyper", "label", "Adj_Class", "IT"]
    assert read_resaved(tmp_path_factory, data, read_items, header, rows) == [
        Item(("red", "nan"), tuple(word.lower().split()), label, "intersective", 2)
        for word, label in drawn
    ]


@given(st.text('ab1#",;\t \n\ré', max_size=60), st.sampled_from([triples, read_benchmarks, arcs]))
@settings(max_examples=600)
def test_no_text_gives_a_traceback(tmp_path_factory, content, reader):
    path = tmp_path_factory.mktemp("noise") / "input"
    path.write_text(content)
    try:
        assert reader(path) is not None
    except MugdistError as error:
        assert str(path) in str(error)  # noqa: PT017


def test_an_archive_stands_for_a_folder(saved):
    archive = saved(zipped(**{"g/train.txt": TRIPLES, "g/dev.txt": "a r b", "g/notes": ""}))
    splits = find_splits(archive)
    assert splits == {"train": archive / "g/train.txt", "valid": archive / "g/dev.txt"}
    assert triples(splits["valid"]) == [("a", "r", "b")]
    with pytest.raises(MugdistError, match="input/g/test: no such file"):
        find_splits(archive / "g/test")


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
    sets = items_in(real_data / "benchmarks")
    sizes = {name: len(pairs) for name, pairs in sets["similarity"].items()}
    assert sizes == {"simlex": 999, "men": 3000, "ws353_sim": 203, "ws353_rel": 252}
    assert sets["similarity"]["simlex"][0] == ("old", "new", 1.58)
    assert [len(items) for items in sets["plane"]["test"].splits.values()] == [
        3400,
        3400,
        3408,
        3416,
        3400,
    ]


def test_other_forms_and_archives_hold_the_published_pairs(real_data):
    clean = items_in(real_data / "benchmarks")
    assert items_in(real_data / "archives")["similarity"] == clean["similarity"]
    for archive in ("MEN.zip", "SimLex-999.zip", "ws353simrel.tar.gz"):
        found = items_in(real_data / "archives" / archive)["similarity"]
        assert found
        assert found == {key: clean["similarity"][key] for key in found}

    other = items_in(real_data / "other-forms")
    assert other["phrases"] == clean["phrases"]
    for key in ("simlex", "ws353_rel"):
        assert other["similarity"][key] == clean["similarity"][key]
    halves = {*clean["similarity"]["ws353_sim"], *clean["similarity"]["ws353_rel"]}
    assert halves <= set(other["similarity"]["ws353"])
    lemmas, forms = other["similarity"]["men"], clean["similarity"]["men"]
    assert [pair.rating for pair in lemmas] == [pair.rating for pair in forms]
    assert (lemmas[0], lemmas[3][0], forms[3][0]) == (forms[0], "stair", "stairs")
