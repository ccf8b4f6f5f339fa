"""Files that invite a wrong reading: each is read rightly, refused, or gets a warning."""

import json

import pytest
from support import make_dataset, run
from test_layouts import CASES, POND, advised, corpus, graph, saved

from mugdist import MugdistError
from mugdist.config.dialect import Dialect
from mugdist.files.graphs import read_triples
from mugdist.files.passages import read_passages

AB = [("a", "r", "b")]


def folder_of(tmp_path, **files):
    (folder := tmp_path / "graph").mkdir()
    for name, content in files.items():
        saved(folder, content, f"{name}.txt")
    return folder


def test_held_out_labels_beside_training_weights(tmp_path):
    train, columns = "a r b 0.5\nb r c 0.7\nc r d 0.2\n", "head,relation,tail,weight"
    folder = folder_of(tmp_path, train=train, test="a r c 1\na r d -1\n")
    entry = make_dataset(tmp_path / "out", folder, columns=columns).manifest.graphs["kg"]
    assert (entry.held_out["test"].triples, entry.false["test"].triples) == (1, 1)
    (folder / "valid.txt").write_text("b r d 1\nd r a 0\n")
    with pytest.raises(MugdistError, match="column 4 may hold weights, or mark false triples"):
        make_dataset(tmp_path / "doubtful", folder, columns=columns)
    (folder / "valid.txt").write_text("head relation tail label\nb r d 1\nd r a 0\n")
    entry = make_dataset(tmp_path / "clear", folder, columns=columns).manifest.graphs["kg"]
    assert (entry.held_out["valid"].triples, entry.false["valid"].triples) == (1, 1)


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("head,relation,tail,label\na,r,b,good\nb,r,c,bad\n", "label=-"),
        ("drug,relation,target,source\na,r,b,DrugBank\nb,r,c,ChEMBL\n", "head=drug"),
    ],
)
def test_a_column_that_could_change_the_triples_is_not_guessed(tmp_path, content, columns):
    with pytest.raises(MugdistError, match=f"--columns {columns}"):
        graph(tmp_path, saved(tmp_path, content))
    assert graph(tmp_path, saved(tmp_path, content), columns=columns)["train"] == [
        *AB,
        tuple("brc"),
    ]


@pytest.mark.parametrize("labels", [("positive", "negative"), ("T", "F"), ("Yes", "no")])
def test_labels_in_words(tmp_path, labels):
    content = "head,relation,tail,label\na,r,b,{}\nb,r,c,{}\n".format(*labels)
    assert list(read_triples(saved(tmp_path, content))) == AB


def test_a_label_may_not_be_blank(tmp_path):
    path = saved(tmp_path, "head,relation,tail,label\na,r,b,\nb,r,c,0\nc,r,d,\n")
    with pytest.raises(MugdistError, match=":2: the label must be"):
        list(read_triples(path))


def test_labels_below_many_blank_ones_are_not_overlooked(tmp_path):
    path = saved(tmp_path, "head,relation,tail,label\n" + "a,r,b,\n" * 300 + "b,r,c,0\n")
    with pytest.raises(MugdistError, match=":302: column 4 is empty in the first rows"):
        list(read_triples(path))


def test_the_dry_run_warns_and_refuses(tmp_path):
    labels = saved(tmp_path, "source,target,label\na,b,yes\nb,c,no\nc,d,yes\n")
    assert "which look like labels" in run("prepare", "--kg", labels, "--dry-run").stderr
    swapped = saved(tmp_path, "".join(f"w{n} w{n // 2} r{n % 3}\n" for n in range(300)))
    refusal = run("prepare", "--kg", swapped, "--dry-run", status=1).stderr
    assert "--columns head,tail,relation" in refusal


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"train": "tail,relation,head\nb,r,a\nc,r,a\n", "test": "c,r,b\n"},
            "test.txt: has no header, so its columns may be head,relation,tail, or tail,relation,",
        ),
        (
            {"train2id": "1\n0 1 0\n", "test2id": "2\n0 1 0 1\n1 0 0 -1\n"},
            "test2id.txt:2: expected only head, tail, relation",
        ),
        ({"train": json.dumps(AB, indent=1)}, "holds JSON"),
    ],
)
def test_refused_graphs(tmp_path, files, message):
    with pytest.raises(MugdistError, match=message):
        graph(tmp_path, folder_of(tmp_path, **files))


def test_the_training_file_is_no_test_set(tmp_path):
    path = saved(tmp_path, "a r b\n")
    with pytest.raises(MugdistError, match="is the training file"):
        graph(tmp_path, path, test=[str(path)])


def test_a_separator_does_not_hide_openke(tmp_path):
    assert graph(tmp_path, CASES / "openke-ids/g", separator="space")["train"] == sorted(POND[:6])


@pytest.mark.parametrize(
    ("content", "relation"),
    [
        ("id_1,id_2\na,b\n", "r"),
        ("parent,child\nb,a\n", "r"),
        ("head_id,relation,tail_id\na,r,b\n", None),
        (":START_ID(Person),role,:END_ID(Movie),:TYPE\na,Neo,b,r\n", None),
    ],
)
def test_headers_are_no_triples(tmp_path, content, relation):
    assert list(read_triples(saved(tmp_path, content), Dialect(relation=relation))) == AB


def test_any_names_over_ids_are_a_header(tmp_path):
    path = saved(tmp_path, "gene,protein\n7,1\n3,2\n")
    assert list(read_triples(path, Dialect(relation="r"))) == [("7", "r", "1"), ("3", "r", "2")]


def test_advice_for_numbered_edges_names_both_readings(tmp_path):
    path = saved(tmp_path, "1 2 3\n2 3 1\n3 4 2\n4 1 5\n")
    with pytest.raises(MugdistError) as error:
        list(read_triples(path, Dialect(relation="r")))
    assert [each["columns"] for each in advised(error)] == [
        "head,tail,weight",
        "head,tail,-",
        "-,head,tail",
    ]


def test_a_table_that_does_not_show_its_columns_has_its_first_row_shown(tmp_path):
    edges = [("/c/en/dog", "/r/IsA", "/c/en/pet"), ("/c/en/cat", "/r/IsA", "/c/en/animal")]
    rows = (f'/a/[{r}/,{h}/,{t}/]\t{r}\t{h}\t{t}\t{{"weight": {len(t)}}}\n' for h, r, t in edges)
    path = saved(tmp_path, "".join(rows))
    with pytest.raises(MugdistError, match=r"5 columns are: '/a/.*', '/r/IsA', '/c/en/dog', "):
        list(read_triples(path))
    assert list(read_triples(path, Dialect("-,relation,head,tail,-"))) == edges


def test_names_of_dbpedia(tmp_path):
    band, place = (f"<http://dbpedia.org/resource/{name}>" for name in ("AC/DC", "Caf%C3%A9"))
    path = saved(tmp_path, f"{band} <http://dbpedia.org/ontology/at> {place} .\n")
    assert list(read_triples(path)) == [("ac/dc", "at", "café")]


def test_wikiextractors_escapes_are_no_text(tmp_path):
    text = 'The &lt;a href="Dog"&gt;dog&lt;/a&gt; of AT&amp;T.'
    record = {"id": "1", "url": "u", "title": "Dog", "text": text}
    for content, field in (
        (f'<doc id="1" url="u" title="Dog">\n{text}\n</doc>\n', None),
        (json.dumps(record), "text"),
    ):
        [passage] = read_passages(saved(tmp_path, content), Dialect(field=field))
        assert passage.strip() == "The dog of AT&T."


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps([{"text": "A dog."}, {"text": "A cat."}], indent=1), "holds JSON"),
        ('{"url": "u", "text": ""}\n', "--corpus-field text"),
    ],
)
def test_refused_corpora(tmp_path, content, message):
    with pytest.raises(MugdistError, match=message):
        corpus(tmp_path, saved(tmp_path, content))


@pytest.mark.parametrize(
    "tokens",
    [
        ("1 ` _ `` _ _ _", "2 red _ JJ O 3 amod", "3 car _ NN O 0 root", "4 . _ . _ _ _"),
        ("1 red _ _ JJ _ 2 amod _ _", "2 car _ _ NN _ 0 root _ _", "3 . _ _ . _ 2 P _ _"),
        ("1 red _ _ _ JJ _ _ _ 2 _ amod _ _", "2 car _ _ _ NN _ _ _ 0 _ root _ _"),
    ],
    ids=["CoreNLP", "CoNLL-X", "CoNLL-2009"],
)
def test_parses_with_empty_columns(tmp_path, tokens):
    path = saved(tmp_path, "\n".join(tokens).replace(" ", "\t"), "parsed.conll")
    assert corpus(tmp_path, path) == [("car", "amod", "red")]
