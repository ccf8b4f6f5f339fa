"""Graphs as databases export them: several files, types, negated edges, Parquet and JSON Lines."""

import json
import os
import pickle
import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import folder_bytes, make_dataset, named_triples, run
from test_layouts import CASES, advised, graph, saved
from test_readers import zipped

from mugdist import MugdistError, api
from mugdist.config.dialect import Dialect
from mugdist.data import engine, statements
from mugdist.files import text
from mugdist.files.graphs import read_triples

GENES = """\
files:
  - {path: gene_pathway.csv, columns: {head: gene, tail: pathway}, relation: in_pathway}
  - {path: gene_go.csv, columns: {head: gene, relation: ontology, tail: go_id}, tail_type: go_term}
"""


def types_of(dataset):
    types = dataset.vocabulary.types
    return {
        word: types.names[code] if code >= 0 else None
        for word, code in zip(dataset.vocabulary.words, types.of_word, strict=True)
    }


def described(folder, description=GENES, **files):
    files = {
        "gene_pathway": "gene,pathway\nA2M,hsa04610\nNAT1,hsa00232\n",
        "gene_go": "gene,go_id,evidence,ontology\nA2M,GO:1,a,BP\nA2M,GO:1,b,BP\nA1BG,GO:2,a,MF\n",
    } | files
    for name, content in files.items():
        saved(folder, content, f"{name}.csv")
    return saved(folder, description, "genes.yaml")


def test_a_description_joins_files_and_names_their_types(tmp_path):
    dataset = make_dataset(tmp_path / "out", described(tmp_path), keep_case=True)
    assert sorted(named_triples(dataset, "kg")) == [
        ("A1BG", "MF", "GO:2"),
        ("A2M", "BP", "GO:1"),
        ("A2M", "in_pathway", "hsa04610"),
        ("NAT1", "in_pathway", "hsa00232"),
    ]
    assert dataset.manifest.graphs["kg"].types == {"gene": 3, "go_term": 2, "pathway": 2}
    assert types_of(dataset)["hsa00232"] == "pathway"
    assert dataset.vocabulary.types.joins["kg", "BP"] == [("gene", "go_term")]


def test_files_with_one_name_are_one_graph(tmp_path):
    first = saved(tmp_path, "tail,head,relation\nb,a,r\n", "first.csv")
    second = saved(tmp_path, '{"subject": "b", "predicate": "s", "object": 7}\n', "second.jsonl")
    named = ["--kg", f"own={first}", "--kg", f"own={second}"]
    run("prepare", *named, "--out", tmp_path / "command")
    api.prepare(tmp_path / "api", kg={"own": [first, second]})
    assert folder_bytes(tmp_path / "api") == folder_bytes(tmp_path / "command")
    dataset = make_dataset(tmp_path / "out", {"own": [first, second]})
    assert sorted(named_triples(dataset, "own")) == [("a", "r", "b"), ("b", "s", "7")]


def test_a_description_may_name_held_out_files(tmp_path):
    description = GENES + "  - {path: new.csv, split: test, relation: in_pathway, skip-lines: 1}\n"
    found = graph(tmp_path, described(tmp_path, description, new="x,y\nNAT1,hsa00232\n"))
    assert found["test"] == [("nat1", "in_pathway", "hsa00232")]
    assert found["test"][0] not in found["train"]


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ("file: []\n", "genes.yaml:1: unknown key 'file'; did you mean 'files'"),
        ("files: []\n", "genes.yaml:1: expected `files:` and a list"),
        ("files:\n- path: a\n  relaton: r\n", "genes.yaml:3: unknown key 'relaton'; did you mean"),
        ("files:\n- {relation: r}\n", "genes.yaml:2: this file has no path"),
        ("files:\n- {path: absent.csv}\n", "absent.csv: no such file"),
        ("files:\n- {path: a, split: dev}\n", "genes.yaml:2: split: choose from train"),
        ("files:\n- {path: a, separator: '::'}\n", "genes.yaml:2: separator: expected one char"),
        ("files:\n- {path: gene_go.csv, split: test}\n", "names no file to train on"),
        (GENES.replace("head: gene, tail", "head: gen, tail"), "no header has the 'gen' of col"),
    ],
)
def test_a_bad_description_names_its_line(tmp_path, description, message):
    with pytest.raises(MugdistError, match=re.escape(message)):
        graph(tmp_path, described(tmp_path, description))


@pytest.mark.parametrize("count", [2, 20])
def test_a_header_in_unknown_words_never_becomes_a_triple(tmp_path, count):
    rows = [(f"G{n // 2}", f"hsa{n % 5}") for n in range(count)]
    path = saved(tmp_path, "".join(f"{a},{b}\n" for a, b in [("gene", "pathway"), *rows]))
    with pytest.raises(MugdistError, match="input:1: 'gene', 'pathway' may be a header") as error:
        graph(tmp_path, path, relation="r")
    [options] = advised(error)
    assert len(graph(tmp_path, path, **options | {"relation": "r"})["train"]) == len(rows)
    assert len(graph(tmp_path / "all", path, relation="r", skip_lines=0)["train"]) == len(rows) + 1


def test_ids_that_count_from_one_for_each_type_stay_apart(tmp_path):
    content = (CASES / "neo4j-id-spaces/cooks.csv").read_text()
    dataset = make_dataset(tmp_path / "case", CASES / "neo4j-id-spaces/cooks.csv")
    assert types_of(dataset) == {f"{t}:{n}": t for t in ("cook", "dish") for n in (1, 2, 3)}
    assert dataset.vocabulary.types.joins == {("kg", "MAKES"): [("cook", "dish")]}
    more = make_dataset(tmp_path / "more", saved(tmp_path, content + "1,9,MAKES\n1,pie,MAKES\n"))
    assert types_of(more).items() >= {("dish:9", "dish"), ("pie", "dish")}


@settings(max_examples=15)
@given(st.lists(st.tuples(*[st.sampled_from("abcd"), st.sampled_from("XY")] * 2), min_size=1))
def test_an_entity_is_a_name_and_a_type(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("typed")
    lines = ["head,head_type,tail,tail_type", *map(",".join, rows)]
    dataset = make_dataset(folder / "out", saved(folder, "\n".join(lines)), relation="r")
    types = types_of(dataset)
    found = {
        (h[-1], types[h].upper(), t[-1], types[t].upper())
        for h, _, t in named_triples(dataset, "kg")
    }
    assert found == {*rows}
    assert len(types) == len({entity for row in rows for entity in (row[:2], row[2:])})


def test_doubtful_types_are_refused(tmp_path):
    description = "files:\n- {path: a.csv, columns: {head: user, tail: item}, relation: r%s}\n"
    path = described(tmp_path, description % "", a="user,item\n1,2\n2,1\n")
    with pytest.raises(MugdistError, match="'1' is a name of 'item' and of 'user', by the titles"):
        graph(tmp_path, path)
    path.write_text(description % ", head_type: person, tail_type: person")
    assert graph(tmp_path, path)["train"] == [("1", "r", "2"), ("2", "r", "1")]
    cooks, test = CASES / "neo4j-id-spaces/cooks.csv", saved(tmp_path, "h r t\n1 MAKES 3\n")
    with pytest.raises(MugdistError, match=r"input: '1' is .* has no type here; .* 'cook:1'"):
        graph(tmp_path / "untyped", cooks, test=test)
    test.write_text("h r t\ncook:1 MAKES dish:3\n")
    assert make_dataset(tmp_path / "spelt", cooks, test=test).manifest.words == 6


def test_one_column_of_types_is_a_provenance(tmp_path):
    path = saved(tmp_path, "source,relation,target,source_type\na,r,b,curated\na,r,c,mined\n")
    assert make_dataset(tmp_path / "out", path).vocabulary.types is None


def test_withholding_finds_a_word_under_its_type(tmp_path):
    path = saved(tmp_path, "head,head_type,tail,tail_type\nparis,city,paris,man\nrome,city,x,y\n")
    words = saved(tmp_path, "Paris\n", "words")
    found = graph(tmp_path, path, relation="r", withhold_words=words)
    assert found["train"] == [("rome", "r", "x")]


@pytest.mark.parametrize(
    ("content", "true", "false"),
    [
        ((CASES / "kgx-negated/edges.tsv").read_text(), 4, 2),
        ((CASES / "kgx-empty-relation/edges.tsv").read_text(), 3, 0),
        ("subject,predicate,object,qualifier\na,r,b,\na,r,c,NOT\na,r,d,mild\n", 2, 1),
        (
            '{"subject": "a", "predicate": "r", "object": "b"}\n' * 300
            + '{"subject": "a", "predicate": "r", "object": "c", "negated": true}\n',
            1,
            1,
        ),
    ],
    ids=["negated", "empty relation", "qualifier", "JSON Lines"],
)
def test_negated_edges_are_false(tmp_path, content, true, false):
    entry = make_dataset(tmp_path / "out", saved(tmp_path, content)).manifest.graphs["kg"]
    finding = entry.account.findings.get("false_triples")
    assert (entry.triples, finding.count if finding else 0) == (true, false)


def test_predicate_beside_relation_is_not_settled_silently(tmp_path):
    path = saved(tmp_path, "subject,predicate,relation,object\na,biolink:treats,RO:2,b\n")
    with pytest.raises(MugdistError, match="whether 'predicate' or 'relation' is the") as error:
        [*read_triples(path)]
    readings = [next(read_triples(path, Dialect(**options)))[1] for options in advised(error)]
    assert readings == ["biolink:treats", "RO:2"]


def test_relations_in_the_first_column(tmp_path):
    with pytest.raises(MugdistError, match="the first column may hold the relations") as error:
        graph(tmp_path, CASES / "relation-first")
    dataset = make_dataset(tmp_path / "out", CASES / "relation-first", **advised(error)[0])
    assert (dataset.manifest.words, dataset.manifest.graphs["kg"].relations) == (30, 5)


def test_parquet_and_json_lines_read_like_text(tmp_path):
    rows = pq.read_table(CASES / "parquet/edges.parquet").to_pylist()
    as_text = "\n".join("\t".join(map(str, row)) for row in [rows[0], *map(dict.values, rows)])
    expected = [*read_triples(saved(tmp_path, as_text))]
    assert len(expected) == len(rows)
    assert [*read_triples(CASES / "parquet/edges.parquet")] == expected
    assert [*read_triples(saved(tmp_path, "\n".join(map(json.dumps, rows))))] == expected


def test_parquet_of_any_types_names_a_bad_row(tmp_path):
    columns = {"head": [7, 8, 9], "notes": [[1], [], None], "tail": ["007", "nan", None]}
    pq.write_table(pa.table(columns).slice(0, 2), path := tmp_path / "[a]*.parquet")
    assert [*read_triples(path, Dialect(relation="r"))] == [("7", "r", "007"), ("8", "r", "nan")]
    pq.write_table(pa.table(columns), path)
    with pytest.raises(MugdistError, match="parquet:3: the tail is empty"):
        [*read_triples(path, Dialect(relation="r"))]
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(MugdistError, match="cannot be read as Parquet"):
        [*read_triples(path)]


def test_values_keep_their_spelling(tmp_path):
    lines = '{"head": 1.10, "tail": 1e5}\n{"head": "[Ca2+]", "tail": true, "notes": [1]}\n'
    found = read_triples(saved(tmp_path, lines), Dialect(relation="r"))
    assert [*found] == [("1.10", "r", "1e5"), ("[ca2+]", "r", "true")]
    pq.write_table(pa.table({"head": [b"a"], "tail": [12345678901.0]}), path := tmp_path / "p")
    assert [*read_triples(path, Dialect(relation="r"))] == [("a", "r", "12345678901")]


@pytest.mark.parametrize("tails", [[None, ["b", "c"]], [None, {"id": "x"}], [b"b", b"\xff"]])
def test_a_value_that_is_no_text_never_becomes_a_word(tmp_path, tails):
    pq.write_table(pa.table({"head": ["a", "b"], "tail": tails}), path := tmp_path / "p")
    with pytest.raises(MugdistError, match=r"p:[12]: the tail is a list, a record or bytes"):
        [*read_triples(path, Dialect(relation="r"))]
    lines = '{"head": "a", "tail": "b"}\n' + json.dumps({"head": "b", "tail": [*tails[1]]})
    with pytest.raises(MugdistError, match="input:2: the tail is a list"):
        [*read_triples(saved(tmp_path, lines), Dialect(relation="r"))]


def test_a_late_key_of_json_lines_is_not_overlooked(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 1000)
    start = '{"h": "a", "r": "r", "t": "b"}\n' * 300 + '{"h": "c", "r": "r", "t": "d", '
    assert len([*read_triples(saved(tmp_path, start + '"qualifier": "NOT"}'))]) == 300
    with pytest.raises(MugdistError, match="input:301: label is empty in the first rows"):
        [*read_triples(saved(tmp_path, start + '"label": false}'))]


def test_a_stated_relation_does_not_replace_a_column_silently(tmp_path, caplog):
    [*read_triples(saved(tmp_path, "head,relation,tail\na,r,b\n"), Dialect(relation="s"))]
    assert "the column 'relation' is left out, and every relation becomes s" in caplog.text


def test_a_header_for_neo4j_may_name_its_ids(tmp_path):
    path = saved(tmp_path, "id:START_ID(Cook),since:int,dish:END_ID(Dish),:TYPE\n1,2020,2,MAKES\n")
    assert [*read_triples(path)] == [("1", "MAKES", "2")]


def test_advice_for_a_described_file_is_yaml(tmp_path):
    path = described(tmp_path, "files: [{path: a.csv, relation: r}]", a="a,b,c\n")
    with pytest.raises(MugdistError, match=re.escape("`columns: [head, tail, '-']`")):
        graph(tmp_path, path)


def test_total_is_a_word_in_a_list_of_ids(tmp_path):
    path = saved(tmp_path, "dog,1\ntotal,2\n")
    assert [*read_triples(path, Dialect(relation="r"))][-1] == ("total", "r", "2")


def test_json_lines_name_a_bad_line(tmp_path):
    line = '{"head": "a", "relation": "r", "tail": "b"}\n'
    with pytest.raises(MugdistError, match="input:302: expected one JSON object a line"):
        [*read_triples(saved(tmp_path, line * 300 + "\n" + line[:20]))]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ((CASES / "obo/pond.obo").read_bytes(), "an OBO ontology; convert it"),
        ('<?xml version="1.0"?>\n<rdf:RDF xmlns:owl="http://w3.org/owl#">\n', "an OWL ontology"),
        ("Prefix(:=<http://a.org/>)\nOntology(<http://a.org>\n", "an OWL ontology"),
        ('<?xml version="1.0"?>\n<graphml>\n', "GraphML"),
        ("graph [\n node [ id 1 ]\n]\n", "GML"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", "a workbook"),
        (zipped(**{"[Content_Types].xml": ""}), "a workbook"),
        (pickle.dumps([("a", "r", "b")]), "a pickle"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_other_formats_are_refused_by_name(tmp_path, content, name):
    with pytest.raises(MugdistError, match=name):
        [*read_triples(saved(tmp_path, content))]


def test_the_advice_for_gaf_works(tmp_path):
    row = "Uni\tP1\t{}\t{}\tGO:1\tPMID:1\tIDA\t\tF\tname\t\tprotein\ttaxon:9606\t2020\tX\t{}\t\n"
    rows = row.format("A2M", "enables", "") + row.format("NAT1", "NOT|enables", "part_of(X)")
    path = saved(tmp_path, "!gaf-version: 2.2\n!generated-by: someone\n" + rows)
    with pytest.raises(MugdistError, match="GO annotations in GAF") as error:
        [*read_triples(path)]
    skipped, columns = re.search(r"--skip-lines (\d+) --columns=(\S+-)", str(error.value)).groups()
    assert [*read_triples(path, Dialect(columns, skip_lines=int(skipped)))] == [
        ("a2m", "enables", "go:1"),
        ("nat1", "NOT|enables", "go:1"),
    ]


@pytest.mark.parametrize("columns", [None, "word1,word2,rating"])
def test_a_mean_before_any_number_of_ratings(columns):
    folder = CASES / "ragged-raters"
    figures = api.evaluate(folder / "vectors.txt", benchmarks=folder / "rare.txt", columns=columns)
    assert figures["sets"]["rare"]["items"] == 14
    assert figures["sets"]["rare"]["spearman"] == pytest.approx(-0.097, abs=5e-4)


@pytest.mark.parametrize("size", [7, 40, 2**20])
def test_lines_are_counted_through_quoted_cells_and_blocks(tmp_path, monkeypatch, size):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", size)
    content = "head,relation,tail,note\n" + 'a,r,b,"x\n\ny"\n# note\n"c,d",r,e"f,\n' * 3
    assert [*read_triples(saved(tmp_path, content))] == [("a", "r", "b"), ("c,d", "r", 'e"f')] * 3
    with pytest.raises(MugdistError, match="input:17: the tail is empty"):
        [*read_triples(saved(tmp_path, content + "a,r,,\n"))]


def test_the_dataset_is_the_same_for_any_threads_and_blocks(tmp_path, monkeypatch):
    toss, names = random.Random(0), [f"W{n}.n.0{n % 3}" for n in range(3000)]
    rows = (f"{toss.choice(names)}\tr{n % 7}\t{toss.choice(names)}\n" for n in range(150_000))
    tree = (f"{name}\tis_a\t{names[n // 4]}\n" for n, name in enumerate(names))
    path = saved(tmp_path, "".join([*rows, *tree]))
    options = {"split": "8,1,1", "closure": "is_a", "shard_triples": 50_000}
    for threads, block in ((1, 2**19), (4, 1)):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, n=threads: range(n))
        monkeypatch.setattr(statements, "_ROWS_PER_BLOCK", block)
        make_dataset(tmp_path / str(threads), path, **options)
    assert folder_bytes(tmp_path / "1") == folder_bytes(tmp_path / "4")


def test_names_and_paths_stay_text(tmp_path):
    (folder := tmp_path / "it's *[a]?").mkdir()
    name = "x'); drop table names; --"
    path = saved(folder, f"head\trelation\ttail\n{name}\t{name}\tb\nb\t{name}\tc\n", "*.tsv")
    saved(folder, "other\tr\tfile\n", "other.tsv")
    found = graph(folder, path, closure=name, withhold_words=saved(folder, "b\n"))
    assert found["train"] == [(name, name, "c")]


def test_the_database_opens_no_file_and_loads_no_extension(tmp_path):
    import duckdb

    path = saved(tmp_path, "a,b\n", "table.csv")
    with engine.connect(tmp_path / "scratch") as database:
        with pytest.raises(duckdb.PermissionException):
            database.execute("from read_csv(?)", [str(path)])
        names = "autoinstall_known_extensions", "autoload_known_extensions"
        query = "select current_setting(?), current_setting(?)"
        assert database.execute(query, names).fetchall() == [(False, False)]
