"""`predict`: its candidates, its probabilities and its tables."""

import dataclasses
import io
import json
import shutil

import numpy as np
import pandas
import pyarrow as pa
import pytest
from genes import gene_edges
from support import ROOT, named_triples, run, small_settings

import mugdist
from mugdist import MugdistError, api
from mugdist.data.dataset import Dataset
from mugdist.data.sides import Sides
from mugdist.links import fitting, predictor
from mugdist.links.known import DatasetLinks
from mugdist.model.saved import open_model
from mugdist.train.run import train

COLUMNS = ["head", "relation", "tail", "score", "probability", "rank"]


@pytest.fixture(scope="module")
def model(genes):
    return mugdist.load(genes / "run")


def links_of(frame):
    return [*zip(frame["head"], frame["relation"], frame["tail"], strict=True)]


def test_a_link_has_one_score_however_it_is_asked_for(model):
    top = model.predict("in_pathway", top=50)
    assert [*top.columns] == COLUMNS
    assert top["rank"].tolist() == [*range(1, 51)]
    assert top["score"].tolist() == model.score(top["head"], "in_pathway", top["tail"])
    for side in ("head", "tail"):
        asked = {f"{side}s": top[side]}
        each = model.predict("in_pathway", count=1000, **asked)
        assert len(top.merge(each, on=COLUMNS[:5])) == 50
        assert model.predict("in_pathway", top=50, **asked).equals(top)
        assert each[side].unique().tolist() == top[side].unique().tolist()
        assert (each["rank"] == each.groupby(side).cumcount() + 1).all()
    [(word, score)] = model.tails(top["head"][0], "in_pathway", 1)
    assert (word, score) == (top["tail"][0], top["score"][0])


@pytest.mark.parametrize("has_types", [True, False])
def test_candidates_are_of_the_right_kind(genes, model, has_types):
    inner, manifest = open_model(genes / "run")
    asked = (
        model if has_types else mugdist.Embeddings(dataclasses.replace(inner, types=None), manifest)
    )
    every = asked.predict("in_pathway", top=10**5)
    assert [{*model.type_of(every[side])} for side in ("head", "tail")] == [{"gene"}, {"pathway"}]
    parents = asked.predict("part_of", top=10**5)
    pairs = {*zip(model.type_of(parents["head"]), model.type_of(parents["tail"]), strict=True)}
    assert (pairs == {("term", "term"), ("pathway", "pathway")}) == has_types
    assert "GO:59" in {*parents["tail"]}  # it has been no parent, but that side is open
    chosen = asked.predict("in_pathway", "Gene0", candidates=["go:3", "HSA1"])
    assert {*chosen["tail"]} == {"go:3", "HSA1"}


def test_a_side_is_closed_where_new_words_are_rare():
    genes = np.arange(200)
    in_pathway = np.stack([genes, 0 * genes, 200 + genes % 5], axis=1)
    in_paper = np.stack([genes, 0 * genes + 1, 300 + genes], axis=1)  # a paper has no other edge
    few = np.array([[0, 2, 200]] * 10)
    sides = Sides.count([in_pathway, in_paper, few], (6, 500))
    assert sides.is_closed.tolist() == [True, False, True, False, False, False]
    assert sides.counts_of(0, np.array([199, 200, 499])).tolist() == [0, 40, 0]
    assert np.flatnonzero(sides.akin_to(1, 500)).tolist() == genes.tolist()
    assert sides.akin_to(5, 500).all()


def test_a_bad_name_costs_only_its_rows(model, caplog):
    heads = pa.array(["gene1", "Gene1x", "hsa3", " Gene2", "gene1", None, "GENE1"])
    found = model.predict(["in_pathway", "has_term"], heads, count=1)
    assert found["head"].tolist() == ["gene1", " Gene2"] * 2
    assert found["tail"].str[:3].tolist() == ["hsa", "hsa", "GO:", "GO:"]
    assert "left out 1 of the 5 heads: the model does not know 'Gene1x' (did you" in caplog.text
    assert "'hsa3', of a type that the relation does not have there" in caplog.text
    assert "'GENE1', the same words as earlier names" in caplog.text
    for nothing in ({"heads": []}, {"candidates": ["qq"]}, {"tails": "qq", "top": 3}):
        assert model.predict("in_pathway", **nothing).shape == (0, 6)
    for mistake, message in [
        ({"heads": "a", "tails": "b"}, "give `heads` or `tails`"),
        ({"count": 2.5}, "count must be 1 or more"),
        ({"count": 2, "top": 3}, "not both"),
        ({"top": 10**9}, "`top` can be at most"),
        ({"heads": gene_edges()}, "heads: expected one column of names, found 5"),
        ({"exclude": model}, "is a model; `exclude` takes a dataset"),
    ]:
        with pytest.raises(MugdistError, match=message):
            model.predict("in_pathway", **mistake)


def test_a_dataset_and_its_table_exclude_the_same_links(genes, model, caplog):
    edges = gene_edges()
    new = model.predict(["in_pathway", "part_of"], top=300, exclude=genes / "dataset")
    assert not {*links_of(new)} & {*links_of(edges)}
    assert new["probability"].is_monotonic_decreasing
    for table in (edges, [pa.table(edges[:99]), links_of(edges[99:])]):
        assert model.predict(["in_pathway", "part_of"], top=300, exclude=table).equals(new)
    pathways = edges.query("relation == 'in_pathway'")[["head", "tail"]].set_axis(
        ["gene", "pathway"], axis=1
    )
    own = model.predict("in_pathway", top=9, exclude=[pathways, new[:0]])
    assert own.equals(model.predict("in_pathway", top=9, exclude=edges))
    assert not caplog.text
    assert {*links_of(model.predict("in_pathway", top=9))} <= {*links_of(edges)}
    assert "for new ones, give its dataset as `exclude`" in caplog.text


def test_ids_of_several_types_are_read_and_written_as_the_file_has_them(tmp_path):
    rows = [(cook, "makes", (cook + n) % 9, "cook", "Dish") for cook in range(5) for n in range(3)]
    edges = pandas.DataFrame(rows, columns=gene_edges(1).columns)
    train(api.prepare(tmp_path / "dataset", kg=edges), tmp_path / "run", small_settings(), 1, id)
    model = mugdist.load(tmp_path / "run")
    found = model.predict("makes", heads=[1, "cook:2"], exclude=edges)
    assert {*links_of(found)} == {
        *(("1", "makes", dish) for dish in "0456"),
        *(("cook:2", "makes", dish) for dish in "0156"),
    }
    assert model.score(found["head"], "makes", found["tail"]) == found["score"].tolist()
    found.to_csv(tmp_path / "found.csv", index=False)
    scored = json.loads(
        run("score", tmp_path / "run", "--file", tmp_path / "found.csv", "--json").stdout
    )
    assert [record["score"] for record in scored] == found["score"].tolist()
    assert found["probability"].isna().all()  # it had no validation triples


def test_predictions_go_back_in_as_exclusions_of_their_own_graph(tmp_path):
    rows = [("@ann", "r", "-5"), ("@bob", "r", "-5"), ("@bob", "r", "=x")]
    dataset = api.prepare(tmp_path / "dataset", kg={"one": rows, "two": rows[:2]})
    train(dataset, tmp_path / "run", small_settings(), 1, id)
    asked = "predict", tmp_path / "run", "--relation", "one:r", "two:r"
    run(*asked, "--out", tmp_path / "all.csv")
    assert "'@ann,one:r,'-5" in (tmp_path / "all.csv").read_text()
    assert run(*asked, "--exclude", tmp_path / "all.csv", "--json").stdout == "[]\n"
    with pytest.raises(MugdistError, match="both graphs have 'r'"):
        mugdist.load(tmp_path / "run").predict(["one:r", "two:r"], exclude=rows)


def test_the_probabilities_add_up_to_the_validation_triples_and_come_true(genes, model):
    dataset, relations = Dataset(genes / "dataset"), ["in_pathway", "has_term", "part_of"]
    stated = [*named_triples(dataset, "kg"), *named_triples(dataset, "kg", "valid")]
    every, test = (
        model.predict(relations, top=10**6, exclude=stated),
        named_triples(dataset, "kg", "test"),
    )
    assert every["probability"].sum() == pytest.approx(len(test), rel=0.15)
    assert every["probability"].between(0, 1, "neither").all()
    figures = api.evaluate(model, dataset=dataset.folder)["reliability"]["test"]
    best = every[: len(test)]
    is_true = [(head.lower(), name, tail.lower()) in test for head, name, tail in links_of(best)]
    assert (figures["links"], figures["found"]) == (len(test), pytest.approx(np.mean(is_true)))
    assert figures["expected"] == pytest.approx(best["probability"].mean(), rel=0.02)
    assert figures["found"] > 0.2
    assert figures["calibration_error"] < 0.1


def test_samples_of_words_estimate_a_links_place_in_the_whole_list(genes, monkeypatch):
    model = open_model(genes / "run")[0]
    relation = model.relation_names.index(("kg", "has_term"))
    searching = predictor.Predictor(
        model, DatasetLinks(Dataset(genes / "dataset"), model).pairs([relation])
    )
    whole = searching.best_overall([predictor.Scope(2 * relation)], 10**6).scores
    monkeypatch.setattr(fitting, "_LINKS_PER_SAMPLE", 600)
    scores, places = fitting._estimate_list(searching, relation, len(whole) // 2)
    assert len(scores) <= 3 * 600
    assert places[100:] == pytest.approx((-whole).searchsorted(-scores[100:]), rel=0.35)


def test_the_smallest_of_very_many_relations_take_the_others_curve(genes, monkeypatch):
    model = open_model(genes / "run")[0]
    monkeypatch.setattr(fitting, "_MOST_RELATIONS", 2)
    monkeypatch.setattr(fitting, "_FEWEST_RELATIONS", 2)
    knots = fitting.fit_probabilities(model, DatasetLinks(Dataset(genes / "dataset"), model))
    curves = dict(zip((name for _, name in model.relation_names), knots.tolist(), strict=True))
    assert curves["part_of"] == curves["in_pathway"] != curves["has_term"]


def test_the_command_gives_the_same_table_in_every_format(genes, model, tmp_path):
    (tmp_path / "heads.txt").write_text("Gene3\nNope\nGene4\n")
    asked = "--relation", "in_pathway", "has_term", genes / "run", "--heads", "heads.txt", "-n", 2
    asked = "predict", *asked, "--exclude", genes / "dataset"
    expected = model.predict(
        ["in_pathway", "has_term"], ["Gene3", "Gene4"], None, None, 2, None, genes / "dataset"
    )
    printed = run(*asked, "--csv", cwd=tmp_path)
    assert "does not know 'Nope'" in printed.stderr
    run(*asked, "--out", "new.parquet", cwd=tmp_path)
    records = json.loads(run(*asked, "--json", cwd=tmp_path).stdout)
    for found in (
        pandas.read_csv(io.StringIO(printed.stdout)),
        pandas.read_parquet(tmp_path / "new.parquet"),
        pandas.DataFrame(records),
    ):
        pandas.testing.assert_frame_equal(found, expected)
    assert run(*asked, cwd=tmp_path).stdout.split()[12:15] == [*links_of(expected)[0]]
    refused = run(*asked, "--out", "new.parquet", cwd=tmp_path, status=1)
    assert "already exists; choose another name, or give --overwrite" in refused.stderr


def test_a_graph_alone_is_told_nothing_of_entailment_or_syntax(genes, tmp_path):
    gene_edges(60).to_csv(tmp_path / "edges.csv", index=False)
    said = ""
    for command in (
        "prepare --kg edges.csv --split 80,10,10 --out dataset",
        "train dataset --out run dim=8 epochs=1 threads=1",
        "status run",
        "evaluate run --dataset dataset",
        "predict run --relation in_pathway --top 3",
    ):
        done = run(*command.split(), cwd=tmp_path)
        said += done.stdout + done.stderr
    assert "popularity's MRR" in said
    assert [word for word in ("hypernym", "PLANE", "syntax", "entail") if word in said] == []


def test_a_model_from_before_the_sides_takes_them_from_its_dataset(tmp_path):
    stored = shutil.copytree(ROOT / "tests/stored/version-1", tmp_path / "stored")
    model, dataset = mugdist.load(stored / "model"), Dataset(stored / "dataset")
    found = model.predict("_hypernym", top=1000, exclude=dataset.folder)
    in_graph = {*dataset.vocabulary.words.where(dataset.vocabulary.member["kg"])}
    assert {*found["head"], *found["tail"]} == in_graph
    assert found["probability"].isna().all()
