"""Python as a whole way in: tables in memory, loaded models, and messages that name arguments."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pandas
import polars
import pyarrow as pa
import pytest
from genes import gene_edges
from support import ROOT, named_triples

import mugdist
from mugdist import MugdistError, api
from mugdist.config.wording import as_arguments
from mugdist.data.dataset import Dataset

ROWS = [
    ("dog", "is a", "animal"),
    ("007", "is a", 'a "spy"'),
    (7, "# has", "nan"),
    ("x,y", "is a", 7),
]
FRAME = pandas.DataFrame(ROWS, columns=["head", "relation", "tail"])
TRIPLES = sorted(tuple(map(str, row)) for row in ROWS)


@pytest.mark.parametrize(
    ("kg", "options"),
    [
        (FRAME, {}),
        (FRAME.set_index("head").iloc[::-1], {}),
        (FRAME.astype(str).astype("category"), {}),
        (
            FRAME.set_axis(["a", "b", "c"], axis=1),
            {"columns": {"head": "a", "relation": "b", "tail": "c"}},
        ),
        (FRAME.set_index("head", drop=False).assign(z=1j), {}),
        ([("head", "relation", "tail"), *ROWS], {}),
        (pandas.DataFrame(ROWS), {}),
        (polars.from_pandas(FRAME.astype(str)).cast({"relation": polars.Categorical}), {}),
        (pa.table(FRAME.astype(str)), {}),
        (ROWS, {}),
        (iter(ROWS), {}),
        (np.array(ROWS), {}),
        (FRAME.to_dict("records"), {}),
        ([(*row, "-") for row in ROWS], {"columns": "head,relation,tail,-", "skip_lines": 0}),
        ([FRAME[:2], ROWS[2:]], {}),
        ({"kg": [FRAME[:1], FRAME[1:]]}, {}),
    ],
)
def test_every_kind_of_table_gives_the_same_triples(tmp_path, kg, options):
    dataset = Dataset(api.prepare(tmp_path / "dataset", kg=kg, **options))
    assert sorted(named_triples(dataset, "kg")) == TRIPLES


def test_held_out_triples_pairs_and_a_corpus_are_tables_too(tmp_path):
    arcs = pandas.DataFrame({"governor": ["dog"], "relation": ["amod"], "dependent": ["red"]})
    tables = {"valid": FRAME[:1], "test": {"kg": ROWS[1:2]}, "withhold": [("x,y", "seven")]}
    out = api.prepare(
        tmp_path / "out", kg=[*ROWS, ("seven", "is a", "x,y")], corpus=arcs, min_count=1, **tables
    )
    found = [named_triples(Dataset(out), "kg", split) for split in ("valid", "test", "train")]
    assert [*map(sorted, found)] == [ROWS[:1], ROWS[1:2], [TRIPLES[1], TRIPLES[3]]]
    assert named_triples(Dataset(out), "syntax") == [("dog", "amod", "red")]


@pytest.mark.parametrize(
    ("kg", "message"),
    [
        (FRAME.assign(tail=["a", None, "b", "c"]), "^kg:2: the tail is empty"),
        ([FRAME, FRAME.assign(head=np.nan)], r"^kg\[1\]:1: the head is empty"),
        (FRAME[["head", "tail"]], "give it, like `relation='related_to'`"),
        (FRAME[:0], "^kg: the file is empty"),
        ([ROWS[0], ROWS[1][:2]], "^kg:2: expected a row of 3 fields"),
        (7, "^kg: expected a path, a DataFrame or a list of rows, found int"),
    ],
)
def test_a_mistake_names_the_argument_and_the_row(tmp_path, kg, message):
    with pytest.raises(MugdistError, match=message):
        api.prepare(tmp_path / "dataset", kg=kg)
    assert not list(tmp_path.iterdir())


def test_a_finished_prepare_can_be_repeated_with_the_same_input_only(tmp_path):
    FRAME.to_csv(file := tmp_path / "edges.csv", index=False)
    for name, kg in (("frame", FRAME), ("file", file)):
        manifest = (
            api.prepare(tmp_path / name, kg=kg, valid=[("dog", "is a", "nan")]) / "dataset.json"
        )
        written = manifest.stat().st_mtime_ns
        api.prepare(tmp_path / name, kg=kg, valid=[("dog", "is a", "nan")])
        assert manifest.stat().st_mtime_ns == written
    file.write_text(file.read_text().replace("dog", "Dog"))
    for name, change in [
        ("file", {"kg": file}),
        ("frame", {"kg": FRAME[1:]}),
        ("frame", {"seed": 1}),
    ]:
        with pytest.raises(
            MugdistError, match="other files or with other options; choose another `out`"
        ):
            api.prepare(
                tmp_path / name, **{"kg": FRAME, "valid": [("dog", "is a", "nan")]} | change
            )


def test_a_loaded_model_stands_for_its_folder_while_that_holds_it(genes, tmp_path):
    model = mugdist.load(shutil.copytree(genes / "run/model", tmp_path / "model"))
    pairs = gene_edges(9)[["head", "tail"]].set_axis(["word1", "word2"], axis=1)
    figures = api.evaluate(model, benchmarks=pairs.assign(score=range(len(pairs))))
    assert figures["sets"]["benchmarks"]["items"] == len(pairs)
    shutil.rmtree(tmp_path / "model")
    shutil.copytree(ROOT / "tests/stored/version-2-model", tmp_path / "model")
    with pytest.raises(MugdistError, match="no longer holds the model that was loaded"):
        api.evaluate(model, dataset=genes / "dataset")


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("choose another --out", "choose another `out`"),
        ("give --skip-lines 2 or --from, too", "give `skip_lines=2` or `start_from`, too"),
        ("like --columns head=a,tail=b.", "like `columns='head=a,tail=b'`."),
        ("--columns 'head=a b' --relation is_a", "`columns='head=a b'` `relation='is_a'`"),
        ("--split: give --columns weight=-, or", "`split`: give `columns='weight=-'`, or"),
        ("write --kg NAME=PATH with", "write `kg={NAME: PATH}` with"),
        (
            "the model's word '--out' (see --keep-case)",
            "the model's word '--out' (see `keep_case`)",
        ),
        ("a--b/--c: `robot --input` (sbatch --mem, --nodes)", None),
    ],
)
def test_flags_become_arguments(message, expected):
    assert as_arguments(message) == (expected or message)


def test_warnings_name_arguments_and_show_without_any_logging_set_up(tmp_path):
    script = "from mugdist import api; api.prepare('out', kg=[(1, 'r', 2), (2, 'r', 3)])"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert re.fullmatch("kg: all its words are numbers, .* see `columns`\n", done.stderr)


@pytest.mark.slow
def test_a_sweep_of_a_graph_needs_no_file_and_gives_its_checkpoint(genes, tmp_path, caplog):
    caplog.set_level("INFO", "mugdist")
    dataset, sweep = shutil.copytree(genes / "dataset", tmp_path / "dataset"), tmp_path / "sweep"
    status = api.sweep(dataset=dataset, out=sweep, space={"lr": [0.1, 0.3]}, dim=8, epochs=2)
    assert status["objective"] == "mrr"
    rows = api.trials(sweep)
    assert [row["kg.lr"] for row in rows] == [0.1, 0.3]
    assert not re.search("syntax|plane|hypernym", " ".join(rows[0]) + caplog.text, re.IGNORECASE)

    def has_probabilities(name, **options):
        model = mugdist.load(api.best(sweep, tmp_path / name, **options))
        return model.predict("in_pathway", "Gene1")["probability"].notna().all()

    assert has_probabilities("best", checkpoint=True)
    assert (tmp_path / "best/checkpoint/checkpoint.json").exists()
    dataset.rename(tmp_path / "moved")
    assert not has_probabilities("lost")
    assert "give it as `dataset`" in caplog.text
    assert has_probabilities("found", dataset=tmp_path / "moved")
