"""Graphs and corpora in the layouts that the field has. tests/cases holds a small file of each."""

import json
import re
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, SMALL, make_dataset, named_triples, run
from test_readers import SAVED, zipped

import mugdist
from mugdist import MugdistError, api
from mugdist.config.dialect import Dialect
from mugdist.config.preparing import PrepareSettings
from mugdist.data.dataset import Dataset
from mugdist.data.preview import preview
from mugdist.data.words import Words
from mugdist.files.corpus import identify
from mugdist.files.graphs import read_triples
from mugdist.files.passages import read_passages
from mugdist.files.splits import find_splits
from mugdist.files.text import normalise_word

CASES = ROOT / "tests/cases"
POND = [
    tuple(line.split())
    for line in (CASES / "split-names/prefixed/pond_train.tsv").read_text().splitlines()
]


def saved(folder, content, name="input"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def graph(tmp_path, source, **options):
    dataset = make_dataset(tmp_path / "out", source, **options)
    splits = ["train", *dataset.manifest.graphs["kg"].held_out]
    return {split: sorted(named_triples(dataset, "kg", split)) for split in splits}


def corpus(tmp_path, source, **options):
    dataset = make_dataset(tmp_path / "out", None, [source], min_count=1, **options)
    return sorted(named_triples(dataset, "syntax"))


def summary(tmp_path, *options):
    return run("prepare", *options, "--out", tmp_path / "out").stdout


def advised(error):
    """The options of each reading that a message offers."""
    offers = re.findall(r"--columns ('.*?'|\S*[^\s,;])( --relation \w+)?", str(error.value))
    return [
        {"columns": shlex.split(columns)[0], "relation": relation.split()[-1] if relation else None}
        for columns, relation in offers
    ]


@pytest.mark.parametrize("save_as", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize(
    "case",
    [
        *(f"ntriples/{name}" for name in ("plain.nt", "tight.nt", "literals.nt", "flat.ttl")),
        *("primekg/kg.csv", "labelled-negatives/graph.tsv"),
    ],
)
def test_graphs_however_they_are_saved(tmp_path, case, save_as):
    content = (CASES / case).read_text().replace("otter", "ötter")
    expected = [tuple(name.replace("otter", "ötter") for name in triple) for triple in POND]
    assert list(read_triples(saved(tmp_path, save_as(content)))) == expected


@pytest.mark.parametrize("save_as", SAVED.values(), ids=SAVED)
def test_openke_however_it_is_saved(tmp_path, save_as):
    for path in (CASES / "openke-ids/g").iterdir():
        saved(tmp_path, save_as(path.read_text()), path.name)
    found = [list(read_triples(path)) for path in find_splits(tmp_path).values()]
    assert found == [POND[:6], POND[6:7], POND[7:]]


@pytest.mark.parametrize("save_as", SAVED.values(), ids=SAVED)
def test_wikiextractors_tags_are_no_text(tmp_path, save_as):
    content = (CASES / "wikiextractor/wiki_00").read_text()
    path = saved(tmp_path, save_as(content))
    assert identify(path, PrepareSettings()).title == "raw text from WikiExtractor"
    [passage] = read_passages(path)
    assert passage.endswith("\n".join(x for x in content.split("\n") if x and x[0] != "<"))


def test_turtle_with_lists_of_predicates():
    assert list(read_triples(CASES / "ntriples/graph.ttl"))[:3] == [
        ("otter", "type", "mammal"),
        ("otter", "eats", "trout"),
        ("otter", "livesIn", "river"),
    ]


def test_two_iris_never_become_one_word(tmp_path):
    path = saved(tmp_path, "<http://a.org/x> <http://a.org/r> <http://b.org#x> .\n")
    with pytest.raises(MugdistError, match="would both be called 'x'; give --keep-iris"):
        list(read_triples(path))
    assert graph(tmp_path, path, keep_iris=True)["train"] == [
        ("http://a.org/x", "http://a.org/r", "http://b.org#x")
    ]


def test_libkges_ids_get_their_names_also_in_an_archive(tmp_path):
    files = {
        "g/train.del": (CASES / "split-names/libkge/train.del").read_text(),
        "g/train_sample.del": "0\t0\t1\n",
        "g/entity_ids.del": "".join(
            f"{at}\t{word}\n"
            for at, word in enumerate(
                ["otter", "mammal", "heron", "bird", "animal", "trout", "fish"]
            )
        ),
        "g/relation_ids.del": "0\tkind_of\n1\teats\n",
    }
    assert graph(tmp_path, saved(tmp_path, zipped(**files))) == {"train": sorted(POND)}


@pytest.mark.parametrize(
    ("folder", "sizes"), [("libkge", [8, 8, 8]), ("prefixed", [8, 8, 8]), ("partly", [6, 1, 1])]
)
def test_splits_under_other_names(tmp_path, folder, sizes):
    found = graph(tmp_path, CASES / "split-names" / folder, keep_held_out=True)
    assert [len(triples) for triples in found.values()] == sizes
    assert set(found["train"]) <= set(POND)


def test_splits_named_one_by_one(tmp_path, caplog):
    folder = tmp_path / "g"
    folder.mkdir()
    saved(folder, "a r b\n", "train.txt")
    other = saved(folder, "b r a\n", "my_test.txt")
    assert list(graph(tmp_path / "first", folder)) == ["train"]
    assert "my_test.txt: left out; if it is the test set, give it as --test" in caplog.text
    assert graph(tmp_path, folder, test=other)["test"] == [("b", "r", "a")]
    with pytest.raises(MugdistError, match="--valid: no graph 'kq'"):
        graph(tmp_path / "third", folder, valid=f"kq={other}")


@pytest.mark.parametrize(
    ("content", "cause", "first"),
    [
        (CASES / "weighted/four.tsv", "head,relation,tail,weight", POND[0]),
        (CASES / "weighted/three.tsv", "head,tail,weight", ("otter", "related_to", "mammal")),
        (CASES / "weighted/numeric-heads.tsv", "tail,weight", ("5120", "binds", "alphamycin")),
        ("0 binds a 0.5\n1 binds b 0.2\n", "tail,weight", ("0", "binds", "a")),
        ("71 binds a uniprot\n5 binds b chembl\n", "-,head,relation,tail", ("71", "binds", "a")),
        ("a r b 1\na r c 0\n", "label or .*weight", ("a", "r", "b")),
        ("a r x 7 1.5\nb r y 7 2.5\n", "these 5 columns", ("a", "r", "x")),
        ("n,Von,Art,Zu Ziel,x\n7,a,r,c,2\n8,b,r,d,2\n", "by name", ("a", "r", "c")),
        ("source,target,type,label\na,b,r,s\n", "'type' or 'label'", ("a", "r", "b")),
        ("source,target,score\na,b,0.5\nb,c,0.1\n", "tail,weight", ("a", "related_to", "b")),
    ],
)
def test_a_doubt_is_refused_and_its_advice_works(tmp_path, content, cause, first):
    path = saved(tmp_path, content) if isinstance(content, str) else content
    with pytest.raises(MugdistError, match=cause) as error:
        list(read_triples(path))
    readings = [list(read_triples(path, Dialect(**options))) for options in advised(error)]
    assert readings[0][0] == first


def test_advice_on_a_misread_order_has_the_files_width(tmp_path):
    path = saved(tmp_path, "0\tdog\tanimal\tis_a\n1\tcat\tanimal\tis_a\n")
    with pytest.raises(MugdistError, match="stands where a word should") as error:
        graph(tmp_path, path, hypernym="is_a")
    [options] = advised(error)
    assert ("dog", "is_a", "animal") in graph(tmp_path, path, hypernym="is_a", **options)["train"]


@pytest.mark.parametrize(
    ("columns", "first"),
    [
        ("head=x_id,tail=y_id", ("100", "kind_of", "101")),
        ("head=Y Name,tail=x_name,relation=x_type", ("mammal", "taxon", "otter")),
        ("relation,-,-,-,-,head,-,-,-,-,tail,-", POND[0]),
    ],
)
def test_columns_by_name_or_place(tmp_path, columns, first):
    found = list(read_triples(CASES / "primekg/kg.csv", Dialect(columns)))
    assert (found[0], len(found)) == (first, 8)


def test_a_header_in_unknown_words_is_no_triple_under_stated_columns(tmp_path):
    path = saved(tmp_path, (CASES / "primekg/kg.csv").read_text().replace("_name", "_title"))
    assert list(read_triples(path, Dialect("relation,-,-,-,-,head,-,-,-,-,tail,-"))) == POND


@pytest.mark.parametrize(
    ("content", "dialect", "expected"),
    [
        # Neo4j's bulk import, Gephi's and SNAP's edge lists, N-Quads, YAGO and ConceptNet
        (":START_ID,role,:END_ID,:TYPE\na,Neo,b,ACTED_IN\n", Dialect(), ("a", "ACTED_IN", "b")),
        ("Source,Target,Weight\na,b,2\n", Dialect(relation="r"), ("a", "r", "b")),
        ("# FromNodeId\tToNodeId\n0\t1\n0\t2\n", Dialect(relation="r"), ("0", "r", "1")),
        ("<urn:a> <urn:r> <urn:b> <urn:g> .\n", Dialect(), ("a", "r", "b")),
        ("<Ulm>\t<isLocatedIn>\t<Germany>\n", Dialect(), ("<ulm>", "<isLocatedIn>", "<germany>")),
        (
            '/a/[/r/IsA/,/c/en/a/,/c/en/b/]\t/r/IsA\t/c/en/a\t/c/en/b\t{"weight": 1.0, "x": "y"}\n',
            Dialect("-,relation,head,tail,-"),
            ("/c/en/a", "/r/IsA", "/c/en/b"),
        ),
        ("head,relation,tail,label\na,P31,b,instance of\n", Dialect(), ("a", "P31", "b")),
        ("Ulm, DE;near;Linz, AT\n" * 2, Dialect(), ("ulm, de", "near", "linz, at")),
        ("Ulm, DE\tnear\tLinz, AT\n" * 2, Dialect(), ("ulm, de", "near", "linz, at")),
    ],
)
def test_more_layouts_of_graphs(tmp_path, content, dialect, expected):
    assert next(read_triples(saved(tmp_path, content), dialect)) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.nt", "<a:a> <a:r> <a:b> .\n<a:a> <a:r> .\n", "g.nt:2: not valid N-Triples"),
        ("g.ttl", "ex:a ex:r ex:b .\n", "g.ttl:1: not valid Turtle"),
        ("g.nt", '<a:a> <a:r> "text" .\n', "holds no triple that joins two IRIs"),
        ("g.nt", b"<a:\xc3\xa9> <a:r> <a:b> .\n<a:\xe9> <a:r> <a:b> .\n", "g.nt:1: UTF-8 here"),
        ("g.owl", '<?xml version="1.0"?>\n', "holds XML; save the graph as Turtle"),
        ("train2id.txt", "3\n0 1 0\n", "has 1 rows, but its first line says 3"),
        ("train2id.txt", "2\n0 1 0\n0 1\n", "train2id.txt:3: expected 3 fields"),
        ("train2id.txt", "0 1 0\n", "--columns head,tail,relation or --columns head,relation,tail"),
        ("g", "a\tb\nb\tc\n", "give it, like --relation related_to"),
        ("g", "source,target,weight\na,b,1\n", "give it, like --relation related_to"),
        ("g", "head,relation,tail,label\na,r,b,1\na,r,c,1\na,r,d,?\n", "g:4: the label must be"),
        ("g", "a r b -1\n", "holds no true triple"),
    ],
)
def test_bad_graphs_name_file_line_and_cause(tmp_path, name, content, message):
    with pytest.raises(MugdistError, match=re.escape(message)):
        graph(tmp_path, saved(tmp_path, content, name))


@pytest.mark.parametrize("columns", [None, "head,relation,tail,label"])
def test_false_triples_are_kept_for_classification(tmp_path, columns):
    dataset = make_dataset(tmp_path / "data", CASES / "labelled-negatives/g", columns=columns)
    assert named_triples(dataset, "kg", "test") == [("otter", "kind_of", "animal")]
    model = api.train(dataset.folder, tmp_path / "run", method="kge", dim=8, device="cpu")
    figures = api.evaluate(model, dataset=dataset.folder)["triple_classification"]
    true, false = mugdist.load(model).score("otter", "kind_of", ["animal", "fish"])
    assert (figures["true"], figures["false"], figures["auc"]) == (1, 1, true > false)
    assert figures["accuracy"] is None


def test_a_split_divides_the_false_triples_too(dataset, tmp_path):
    true = named_triples(dataset, "kg")
    false = {(t, r, h) for h, r, t in true} - {*true}
    rows = [(*triple, 1) for triple in true] + [(*triple, -1) for triple in sorted(false)]
    path = saved(tmp_path, "".join("{}\t{}\t{}\t{}\n".format(*row) for row in rows))
    own = make_dataset(tmp_path / "data", path, split="80,10,10")
    stored = own.manifest.graphs["kg"].false
    assert (list(stored), sum(s.triples for s in stored.values())) == (
        ["valid", "test"],
        len(false),
    )
    run("train", own.folder, "--out", tmp_path / "run", *SMALL, "method=kge", "kg.epochs=60")
    figures = api.evaluate(tmp_path / "run", dataset=own.folder)["triple_classification"]
    assert figures["auc"] > 0.7
    assert figures["accuracy"] > 0.7


def test_the_summary_shows_what_was_understood(tmp_path):
    text = summary(tmp_path / "a", "--kg", CASES / "case-merge/graph.tsv")
    assert "graph.tsv (train): a table of head,relation,tail\n    'red_kite' 'kind_of'" in text
    assert re.search(r"2 words merged .* \(see --keep-case\), like .*'CAT = Cat'", text)
    text = summary(tmp_path / "b", "--kg", CASES / "unseen-held-out/g")
    assert re.search(r"1 word in held-out .* 'zed'\n  1 relation in held-out .* 'newrel'", text)
    text = summary(tmp_path / "c", "--kg", CASES / "ntriples/literals.nt")
    assert "7 words" in text
    assert "1 statement left out for ending in a literal" in text


@pytest.mark.parametrize("second", ["dog", "dog.n.02"])
def test_repeats_are_blamed_on_senses_only_where_there_are_some(tmp_path, second):
    text = summary(tmp_path, "--kg", saved(tmp_path, f"dog r cat\n{second} r cat\n"))
    assert "1 that repeat another" in text
    assert ("senses" in text) == (second != "dog")


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("a r a\n", "its only word is 'a'"),
        ("1 r 2\n2 r 3\n", "all its words are numbers"),
        ("a p b\na q b\nb r a\n", "more relations (3) than words (2)"),
    ],
)
def test_an_absurd_result_gets_a_warning(tmp_path, caplog, content, warning):
    preview(saved(tmp_path, content), [], PrepareSettings())
    graph(tmp_path, tmp_path / "input")
    assert caplog.text.count(warning) == 2


def test_a_dry_run_reads_only_the_start_and_writes_nothing(tmp_path):
    rows = "".join(f"w{n}\tr\tw{n + 1}\n" for n in range(200_000))
    saved(tmp_path, rows + "a damaged line\n", "train.txt")
    saved(tmp_path, "w150000\tr\tw1\n", "test.txt")
    parse = CASES / "corenlp-7col/parsed.conll"
    text = run("prepare", "--kg", tmp_path, "--corpus", parse, "--dry-run", cwd=tmp_path).stdout
    assert "parsed.conll: CoreNLP's 7 columns\n    'heron' 'det' 'the'" in text
    assert "100,001 triples" in text
    assert "held-out" not in text
    assert len([*tmp_path.iterdir()]) == 2


def test_turkish_dotted_i_has_one_spelling(tmp_path):
    assert corpus(tmp_path, CASES / "turkish-case/tr.conllu")[0][0] == "ince"
    assert Dataset(tmp_path / "out").manifest.words == 3
    stored = "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}zmir".lower()
    assert Words.of(["a", stored]).ids[normalise_word("İzmir")] == 1


def test_json_lines_need_their_field_named(tmp_path, pipeline):
    records = [{"id": "7", "body": "The grey heron waits.\nIt eats."}, {"id": "8", "body": None}]
    path = saved(tmp_path, "\n".join(map(json.dumps, records)))
    with pytest.raises(MugdistError, match=r"like --corpus-field body;"):
        corpus(tmp_path, path)
    with pytest.raises(MugdistError, match="input:1: no field 'bod'; did you mean 'body'"):
        list(read_passages(path, Dialect(field="bod")))
    assert ("heron", "det", "the") in corpus(
        tmp_path, path, corpus_field="body", parser=str(pipeline)
    )


NAMES = st.text("abé_-.0", min_size=1, max_size=5).map("x{}".format)
GRAPHS = st.lists(st.tuples(NAMES, NAMES, NAMES), min_size=1, max_size=8)


@settings(max_examples=100)
@given(GRAPHS, st.sampled_from(sorted(SAVED)), st.sampled_from(["\t", " ", ","]))
def test_any_numbered_graph_reads_back(tmp_path_factory, triples, how, gap):
    folder = tmp_path_factory.mktemp("openke")
    words, relations = (sorted({t[at] for t in triples for at in ats}) for ats in ((0, 2), (1,)))
    files = {
        "train2id.txt": [
            (words.index(h), words.index(t), relations.index(r)) for h, r, t in triples
        ],
        "entity2id.txt": [(name, at) for at, name in enumerate(words)][::-1],
        "relation2id.txt": [(name, at) for at, name in enumerate(relations)],
    }
    for name, rows in files.items():
        lines = [str(len(rows)), *(gap.join(map(str, row)) for row in rows)]
        saved(folder, SAVED[how]("\n".join(lines) + "\n"), name)
    assert list(read_triples(folder / "train2id.txt")) == triples


@settings(max_examples=150)
@given(GRAPHS, st.data())
def test_a_last_column_of_numbers_never_becomes_a_word(tmp_path_factory, triples, data):
    numbers = st.sampled_from(["0.5", "1", "0", "-1", "17", "2e-3"])
    heads = data.draw(st.lists(st.integers(0, 999), min_size=8, max_size=8, unique=True))
    rows = [
        (str(head), r, t, data.draw(numbers))
        for head, (_, r, t) in zip(heads, triples, strict=False)
    ]
    path = saved(tmp_path_factory.mktemp("weighted"), "".join("\t".join(r) + "\n" for r in rows))
    try:
        found = list(read_triples(path))
    except MugdistError as error:
        assert "--columns" in str(error)  # noqa: PT017
    else:
        is_numbered = heads[: len(rows)] == [*range(heads[0], heads[0] + len(rows))]
        assert is_numbered or found == [row[:3] for row in rows if row[3] == "1"]


@settings(max_examples=300)
@given(st.text('01<>:_@"{}.I# \t\nab', max_size=50), st.sampled_from(["g", "g.nt", "train2id.txt"]))
def test_no_text_gives_a_traceback(tmp_path_factory, content, name):
    path = saved(tmp_path_factory.mktemp("noise"), content, name)
    for inputs in ((path, []), (None, [path])):
        try:
            assert preview(*inputs, PrepareSettings(parser="absent"))
        except MugdistError as error:
            assert "absent" in str(error) or str(path) in str(error)  # noqa: PT017
