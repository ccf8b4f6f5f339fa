"""`add`: new words get good vectors, and all that the model had stays as it is."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas
import pytest
from genes import FAMILIES, gene_edges
from support import ROOT, conllu, folder_bytes, run, small_settings

import mugdist
from mugdist import MugdistError, api
from mugdist.commands import local
from mugdist.links.candidates import words_for
from mugdist.model.saved import open_model
from mugdist.train.run import train

STORED = ROOT / "tests/stored"


def add(model, out, rows=(), corpus=(), overrides=(), **options):
    """`api.add`, in this process."""
    (file := out.with_suffix(".csv")).write_text("".join(f"{row}\n" for row in rows))
    local.add(model, out, file if rows else None, corpus, options, ["threads=1", *overrides])
    return mugdist.load(out)


def assert_keeps(old, new):
    (old, _), (new, _) = open_model(old), open_model(new)
    assert list(new.words)[: len(old.words)] == list(old.words)
    assert new.rows[: len(old.words)].tobytes() == old.rows.tobytes()
    assert new.relations.tobytes() == old.relations.tobytes()
    assert np.isfinite(new.rows).all()


@pytest.fixture(scope="module")
def added(genes, tmp_path_factory):
    """A new gene for each family, with only its terms and no stated type."""
    edges = gene_edges(360 + FAMILIES)
    is_new = edges["head"].isin([f"Gene{360 + n}" for n in range(FAMILIES)])
    new = edges[is_new & (edges["relation"] == "has_term")].iloc[:, :3]
    out = tmp_path_factory.mktemp("added") / "model"
    return mugdist.load(api.add(mugdist.load(genes / "run"), out, kg=new, threads=1)), new


def test_old_rows_stay_and_the_addition_is_recorded(genes, added):
    (model, new), old = added, mugdist.load(genes / "run")
    assert_keeps(genes / "run", Path(model))
    [addition] = model.additions
    assert (addition.words, addition.triples, addition.sources) == (FAMILIES, len(new), ["kg"])
    asked = {"relations": "in_pathway", "heads": ["Gene1", "Gene2"]}
    assert model.predict(**asked).equals(old.predict(**asked))
    assert api.evaluate(model, dataset=genes / "dataset")["completion"]["test"]["mrr"] > 0.3


def test_a_new_gene_gets_its_familys_pathways_and_floods_no_other(added):
    model, new = added
    genes = new["head"].unique()
    assert model.type_of(genes) == ["gene"] * FAMILIES
    best = model.predict("in_pathway", genes, count=1)
    assert (best["tail"].str[3:].astype(int) // 3 == np.arange(FAMILIES)).mean() > 0.9
    members = model.predict("has_term", tails=[f"GO:{n}" for n in range(60)], count=30)
    members = members[members["head"].isin(genes)]
    family = members["tail"].str[3:].astype(int) // 5
    assert len(members) > FAMILIES
    assert (members["head"].str[4:].astype(int) % FAMILIES == family).mean() > 0.9


def test_no_side_is_closed_to_a_new_word_of_its_kind(added):
    model = open_model(Path(added[0]))[0]
    closed = replace(model, sides=replace(model.sides, is_closed=np.ones(6, bool)))
    tails = model.relation_ids["kg", "in_pathway"]
    assert [words_for(closed, side).max() for side in (tails, tails + 1)] == [
        model.sides.of(tails)[0].max(),
        len(model.words) - 1,
    ]


def test_new_entities_may_link_to_each_other_and_be_added_again(genes, tmp_path, caplog):
    rows = ["head,relation,tail", *(f"NewA,has_term,GO:{n}" for n in range(5))]
    rows += ["NewA,in_pathway,hsaNew", "Gene0,in_pathway,hsa0", "Lone,in_pathway,hsaLone"]
    first = add(genes / "run", tmp_path / "first", rows)
    assert "no edges lead from 2 new words to any word of the model" in caplog.text
    assert first.additions[0].triples == 7
    assert "hsaNew" in first.predict("in_pathway", "Gene12", count=99)["tail"].tolist()
    second = add(tmp_path / "first", tmp_path / "second", [rows[0], "NewB,in_pathway,hsanew"])
    assert [each.words for each in second.additions] == [4, 1]
    assert_keeps(tmp_path / "first", tmp_path / "second")
    shutil.rmtree(tmp_path / "first")
    assert mugdist.load(tmp_path / "second").type_of(["NewB", "hsaNew"]) == ["gene", "pathway"]


@pytest.mark.parametrize("step", [1, -1])
def test_a_word_is_one_with_and_without_its_type(genes, tmp_path, step):
    rows = ["WEE1,in_pathway,hsa1", "gene:WEE1,has_term,GO:900", "GO:901,part_of,GO:900"][::step]
    model = add(genes / "run", tmp_path / "out", ["head,relation,tail", *rows])
    assert sorted(model.words[-3:]) == ["go:900", "go:901", "wee1"]
    assert model.type_of(["go:900", "go:901", "wee1"]) == ["term", "term", "gene"]
    assert "WEE1" in {*model.predict("has_term", count=1)["head"]}


@pytest.mark.parametrize(("keeps", "words"), [(True, ("A", "cat.n.02", "E")), (False, ("e",))])
def test_case_and_senses_are_treated_as_they_were_for_the_model(tmp_path, keeps, words):
    rows = [("a", "r", "cat"), ("b", "r", "cat")]
    dataset = api.prepare(tmp_path / "dataset", kg=rows, keep_case=keeps, keep_senses=keeps)
    train(dataset, tmp_path / "run", small_settings(), 1, id)
    model = add(tmp_path / "run", tmp_path / "out", ["head,relation,tail", "A,r,cat.n.02", "E,r,b"])
    assert sorted(model.words[3:]) == sorted(words)
    assert model.predict("r", "cat.n.07").empty == keeps


def test_the_same_edges_give_the_same_model(genes, tmp_path):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        add(genes / "run", tmp_path / name / "model", ["head,relation,tail", "X,has_term,GO:1"])
    add(genes / "run", tmp_path / "two/model", ["head,relation,tail", "X,has_term,GO:1"])
    assert folder_bytes(tmp_path / "one") == folder_bytes(tmp_path / "two")
    with pytest.raises(MugdistError, match="already exists"):
        add(genes / "run", tmp_path / "two/model", ["head,relation,tail", "X,has_term,GO:2"])


@pytest.mark.parametrize(
    ("row", "overrides", "message"),
    [
        ("X,in_pathways,hsa1", [], "out.csv: .* 'in_pathways'; did you mean 'in_pathway'"),
        ("hsa1,in_pathway,X", [], "joins gene to pathway, but here the pathway 'hsa1' to the"),
        ("GO:1,has_term,X", [], "joins gene to term, but here the term 'go:1' to the term 'x'"),
        ("pathway:X,in_pathway,gene:Y", [], "but here the pathway 'x' to the gene 'y'"),
        ("X,part_of,Y", [], "but here the word without a type 'x'"),
        ("Gene1,in_pathway,hsa9", [], "knows every word already"),
        ("X,in_pathway,", [], r"out.csv:2: the tail is empty"),
        ("X,in_pathway,hsa1", ["dim=8"], r"cannot change dim \(was 16, now 8\)"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(genes, tmp_path, row, overrides, message):
    with pytest.raises(MugdistError, match=message):
        add(genes / "run", tmp_path / "out", ["head,relation,tail", row], overrides=overrides)
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]


def test_new_ids_stay_apart_by_the_types_of_their_sides(tmp_path):
    rows = [(cook, "makes", (cook + n) % 9, "cook", "dish") for cook in range(5) for n in range(3)]
    dataset = api.prepare(
        tmp_path / "dataset", kg=pandas.DataFrame(rows, columns=gene_edges(1).columns)
    )
    train(dataset, tmp_path / "run", small_settings(), 1, id)
    model = add(
        tmp_path / "run",
        tmp_path / "out",
        ["head,relation,tail", "6,makes,6", "0,makes,20", "20,makes,20"],
    )
    assert model.words[-3:] == ("cook:6", "cook:20", "dish:20")
    assert {*model.predict("makes", tails=20)["head"]} == {*"012346", "20"}


@pytest.mark.parametrize(
    "overrides",
    [
        "biases=per_graph loss=softmax subsample=0.01",
        "table=zero",
        "architecture=RotH backend=torch",
    ],
)
def test_new_words_learn_from_text_and_edges_together(dataset, tmp_path, overrides, monkeypatch):
    monkeypatch.setattr("mugdist.adding.rehearsal._NEGATIVES", 50)
    train(
        dataset.folder, tmp_path / "run", small_settings("kg.epochs=2", *overrides.split()), 1, id
    )
    adjective, noun = mugdist.load(tmp_path / "run").words[:2]
    sentences = [[(adjective, "ADJ", 2, "amod"), ("Wug", "NOUN", 0, "root")]] * 2
    sentences += [[("typo", "ADJ", 2, "amod"), (noun, "NOUN", 0, "root")]]
    (text := tmp_path / "new.conllu").write_text(conllu(*sentences))
    rows = ["head,relation,tail", f"blicket,_hypernym,{noun}"]
    model = add(tmp_path / "run", tmp_path / "out", rows, [text], ["epochs=2"], min_count=2)
    assert model.words[-2:] == ("blicket", "wug")
    assert_keeps(tmp_path / "run", tmp_path / "out")
    assert np.linalg.norm(model.vector(["blicket", "wug"]), axis=1).min() > 0.05
    members = open_model(tmp_path / "out")[0].members
    assert [members[graph][-2:].tolist() for graph in members] == [[True, False], [False, True]]


def test_a_stored_model_keeps_its_calibration(tmp_path):
    folder = shutil.copytree(STORED / "version-2-calibrated/facts", tmp_path / "old")
    old = mugdist.load(folder)
    (tmp_path / "new.csv").write_text(f"child,parent\nwug,{old.words[0]}\n")
    done = run(
        "add", "old", "--kg", "new.csv", "--relation", "_hypernym", "--out", "new", cwd=tmp_path
    )
    assert "Added 1 word from 1 triple" in done.stdout
    new, pair = mugdist.load(tmp_path / "new"), old.words[1:3]
    assert new.entails(*pair) == old.entails(*pair)
    assert new.entails("wug", old.words[0]).reason
    assert_keeps(folder, tmp_path / "new")
