"""The benchmarks of tests/cases, and the messages about a user's own graph."""

import pytest
from support import ROOT, SMALL, items_in, make_dataset, run, status_of

import mugdist
from mugdist import MugdistError, api

CASES = ROOT / "tests/cases"


def trained(folder, triples, **options):
    (folder / "graph").write_text(triples)
    dataset = make_dataset(folder / "data", folder / "graph", **options)
    run("train", dataset.folder, "--out", folder / "run", *SMALL, "method=kge")
    return folder / "run"


@pytest.fixture(scope="module")
def pond(tmp_path_factory):
    triples = (CASES / "labelled-negatives/g/train.tsv").read_text()
    return trained(tmp_path_factory.mktemp("pond"), triples, hypernym="kind_of")


def test_pairs_with_labels_and_folds():
    [found] = items_in(CASES / "true-false-pairs/items.tsv")["hypernymy"].values()
    assert [pair.rating for pair in found] == [1, 0, 1, 0]
    assert list(found.in_validation) == [True, True, False, False]


@pytest.mark.parametrize(
    ("case", "items"), [("ragged-ratings/pairs.txt", 4), ("phrase-pairs/pairs.tsv", 3)]
)
def test_ragged_rows_and_phrases_are_covered(pond, case, items):
    assert f"pairs {items} 100.0" in " ".join(
        run("evaluate", pond, "--benchmarks", CASES / case).stdout.split()
    )


def test_own_items_have_their_name_and_the_majority_beside_them(pond):
    path = CASES / "unbalanced-items/items.tsv"
    text = run("evaluate", pond, "--benchmarks", path).stdout
    assert "PLANE" not in text
    assert "items accuracy, %" in text
    assert api.evaluate(pond, benchmarks=path)["controls"]["majority"]["accuracy"] == 0.9


@pytest.mark.parametrize("kind", [list, tuple])
def test_several_relations_in_a_list_or_a_tuple(pond, kind):
    model = mugdist.load(pond)
    found = model.tails(["otter", "heron"], kind(["eats", "kind_of"]))
    assert found == [model.tails("otter", "eats"), model.tails("heron", ("kg", "kind_of"))]
    with pytest.raises(MugdistError, match="no relation 'kq:eats'; did you mean 'kg:eats'"):
        model.tails(["otter"], [("kq", "eats")])


def test_a_cyclic_taxonomy_is_called_that(tmp_path):
    words = [f"w{number}" for number in range(40)]
    triples = "".join(f"{a}\t_hypernym\t{b}\n" for a in words for b in words if a != b)
    model = trained(tmp_path, triples, split="80,20,0")
    with pytest.raises(MugdistError, match=r"its taxonomy is cyclic.* each is a kind of the next"):
        api.calibrate(model, dataset=tmp_path / "data")


def test_best_takes_the_name_that_status_prints(tmp_path):
    sweep = ROOT / "tests/stored/version-1/sweep"
    name = status_of(sweep)["winner"]["trial"]
    assert f" {name} " in run("status", sweep).stdout.partition("Configuration")[2]
    for each in (name, name.rpartition("-")[2]):
        assert name in run("best", sweep, "--trial", each, "--out", tmp_path / each).stdout
