"""Ways in which several files, types and false triples could leak into training."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import make_dataset, named_triples, run, small_settings
from test_layouts import CASES, graph, saved

import mugdist
from mugdist import MugdistError
from mugdist.commands.jobs import Sources, check_sources
from mugdist.sweep.estimate import guess_size
from mugdist.train.run import train

TYPED = """head,head_type,relation,tail,tail_type
paris,city,in,france,land
bob,man,knows,paris,man
lyon,city,in,france,land
"""


def test_withholding_covers_a_name_in_every_spelling(tmp_path):
    pairs = saved(tmp_path, "paris\tfrance\nbob\tcity:paris\n", "pairs")
    assert graph(tmp_path, saved(tmp_path, TYPED), withhold=pairs)["train"] == [
        ("bob", "knows", "man:paris"),
        ("lyon", "in", "france"),
    ]


def test_a_false_triple_is_never_trained_on(tmp_path):
    rows = "head,relation,tail,label\na,is,b,1\nb,is,c,1\nc,is,d,1\nx,is,y,1\nx,is,y,0\n"
    test = saved(tmp_path, "head,relation,tail,label\na,is,c,0\nb,is,d,1\n", "other")
    found = graph(tmp_path, saved(tmp_path, rows), test=test, closure="is")
    assert [head + tail for head, _, tail in found["train"]] == ["ab", "ad", "bc", "cd"]


def test_an_entity_stays_one_however_its_type_is_spelt(tmp_path):
    header = "head,head_type,relation,tail,tail_type\n"
    first = saved(tmp_path, header + "TP53,gene,r,D:1,ill\nTP53,gene,r,D:2,ill\n")
    test = saved(tmp_path, header + "TP53,Gene,r,D:1,NamedThing\n", "other")
    found = graph(tmp_path, first, test=test, keep_case=True)
    assert found == {"train": [("TP53", "r", "D:2")], "test": [("TP53", "r", "D:1")]}


def test_any_name_may_be_written_with_its_type(tmp_path):
    test = saved(tmp_path, "head,relation,tail\ncity:lyon,in,land:france\n", "other")
    found = graph(tmp_path, saved(tmp_path, TYPED), test=test)
    assert found["test"] == [("lyon", "in", "france")]
    assert found["test"][0] not in found["train"]


def test_a_file_that_is_named_as_held_out_is_not_trained_on_unasked(tmp_path):
    files = [saved(tmp_path, f"a r {name}\n", f"{name}.tsv") for name in ("train", "test", "more")]
    description = saved(tmp_path, "files: [train.tsv, test.tsv]", "g.yaml")
    for source in ({"kg": files}, description):
        with pytest.raises(MugdistError, match=r"test\.tsv: would be trained on"):
            graph(tmp_path, source)
    description.write_text("files: [train.tsv, {path: test.tsv, split: test}]")
    assert len(graph(tmp_path, description, test=files[2])["test"]) == 2


def test_a_job_notices_an_edited_description(tmp_path):
    saved(tmp_path, "a b\n", "edges")
    description = saved(tmp_path, "files: [{path: edges, relation: r}]", "g.yaml")
    dataset, sources = (
        make_dataset(tmp_path / "out", description),
        Sources(tmp_path, [description], []),
    )
    assert named_triples(dataset, "kg") == [("a", "r", "b")]
    check_sources(sources, dataset.folder)
    description.write_text("files: [{path: edges, relation: r, columns: [tail, head]}]")
    with pytest.raises(MugdistError, match="was prepared from other files"):
        check_sources(sources, dataset.folder)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{path: a, relation: null}", "relation: expected a text"),
        ("{path: a, head: user}", "write `columns: {head: gene"),
        ("g.yaml", "a description cannot name another"),
    ],
)
def test_slips_in_a_description(tmp_path, entry, message):
    with pytest.raises(MugdistError, match=message):
        graph(tmp_path, saved(tmp_path, f"files: [{entry}]", "g.yaml"))


def test_the_size_of_parquet_is_its_rows(tmp_path):
    pq.write_table(pa.table({"head": range(5000)}), path := tmp_path / "edges.parquet")
    assert guess_size(path, []).examples["kg"] == 10_000


def test_typed_ids_are_shown_and_suggested_as_they_are_spelt(tmp_path):
    done = run("prepare", "--kg", CASES / "neo4j-id-spaces/cooks.csv", "--out", tmp_path / "data")
    assert "'cook:1' 'MAKES' 'dish:1'" in done.stdout
    train(tmp_path / "data", tmp_path / "run", small_settings("method=kge"), 1, id)
    with pytest.raises(MugdistError, match="did you mean 'cook:1' or 'dish:1'"):
        mugdist.load(tmp_path / "run").neighbours("1")
