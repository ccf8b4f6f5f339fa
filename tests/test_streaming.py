"""Files of queries are answered a block at a time, and give what one query at a time gives."""

import json
import shutil

import numpy as np
import pytest
from support import ROOT, run

import mugdist
from mugdist import MugdistError
from mugdist.cli import queries, terminal
from mugdist.data.words import Words
from mugdist.files.tables import Row
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.model import Model
from mugdist.use.export import export_vectors

STORED = ROOT / "tests/stored/version-1-calibrated"


def model_of(words):
    rows = np.zeros((len(words), 4), np.float32)
    return Model(ARCHITECTURES.find("DistMult"), Words.of(words), rows, [], np.zeros((0, 1, 2)))


def test_many_texts_are_read_like_one():
    model = mugdist.load(STORED / "supervised")
    a, b = model.words[:2]
    texts = [a, f" {b.upper()} ", f"{a} {b}", f"{a} qqq", "qqq", "", f"{a} {a} {a}", f"{a}\n{b}"]
    assert model.knows(texts) == [text in model for text in texts]
    known = [text for text in texts if text in model]
    assert len(known) == 4
    assert model.vector(known).tolist() == [model.vector(text).tolist() for text in known]


def answered(rows):
    def accepts(asked):
        return [text != "?" for text in asked[0]]

    return queries._answer_file("f", rows, accepts, lambda asked: [*map(len, asked[0])], size=2)


def test_a_block_is_printed_before_the_next_is_read(capsys):
    def rows():
        yield from (Row(1, ["a"]), Row(2, ["?"]))
        first = capsys.readouterr().out
        assert '"n": null' in first
        print(first, end="")
        yield Row(3, ["ccc"])

    queries._say_records(["text", "n"], answered(rows()), int)
    assert [record["n"] for record in json.loads(capsys.readouterr().out)] == [1, None, 3]


def test_output_that_a_late_error_cut_short_does_not_look_complete(capsys):
    def rows():
        yield from (Row(line, ["a"]) for line in (1, 2, 3))
        raise MugdistError("f:4: bad")

    with pytest.raises(MugdistError):
        queries._say_records(["text", "n"], answered(rows()), int)
    with pytest.raises(json.JSONDecodeError):
        json.loads(capsys.readouterr().out)
    blocks = (zip(*asked, map(str, found), strict=True) for asked, found in answered(rows()))
    with pytest.raises(MugdistError):
        terminal.say_rows(["text", "n"], blocks)
    assert capsys.readouterr().out.splitlines()[2:] == ["a     1", "a     1", terminal.INCOMPLETE]


def test_a_file_of_several_blocks_keeps_its_order(tmp_path):
    model = mugdist.load(folder := shutil.copytree(STORED / "supervised", tmp_path / "model"))
    pairs = np.random.default_rng(0).choice(model.words, (2, queries._ROWS_PER_BLOCK + 9)).tolist()
    expected = model.score(pairs[0], "_hypernym", pairs[1])
    pairs[1][-2], expected[-2] = "qqqq", None
    lines = (f"{head}\t_hypernym\t{tail}\n" for head, tail in zip(*pairs, strict=True))
    (tmp_path / "triples").write_text("".join(lines))
    done = run("score", folder, "--file", tmp_path / "triples", "--json")
    assert [record["score"] for record in json.loads(done.stdout)] == pytest.approx(expected)
    assert f"triples:{len(expected) - 1}: the model does not know 'qqqq'" in done.stderr


def test_renamed_words_stay_distinct_in_word2vec(tmp_path):
    words = ["a b_c", "a_b c", "a b c", "a_b_c_", "X_y", "x y", "p q", "p_q"]
    export_vectors(model_of(words), tmp_path / "out", None, False)
    names = [line.split()[0] for line in (tmp_path / "out").read_text().splitlines()[1:]]
    assert names == ["a_b_c", "a_b_c__", "a_b_c___", "a_b_c_", "X_y", "x_y", "p_q_", "p_q"]
