"""The manual's own kind of benchmark, as a table, an objective and a section of the report."""

import json
import os
import random
import re
import shutil

import pytest
from gensim.models import KeyedVectors
from support import ONE_SEARCH, ROOT, run

import mugdist
from mugdist import MugdistError
from mugdist.config import plugins
from mugdist.evaluate.model_view import ModelView
from mugdist.model.saved import load_model

QUESTIONS = 40


@pytest.fixture(scope="module")
def home(finished_run, tmp_path_factory):
    """The options of `run`. In each question, three neighbours follow a random word."""
    folder = shutil.copytree(ROOT / "docs/examples", tmp_path_factory.mktemp("user") / "work")
    model, chance = mugdist.load(finished_run), random.Random(0)
    (folder / "sets").mkdir()
    for name in ("Odd_dev.csv", "odd_test.csv"):
        lines = ["some,quite,unheard,words"]
        for word in chance.sample(list(model.words), QUESTIONS - 1):
            near = [match.word for match in model.neighbours(word, 3)]
            odd = chance.choice([each for each in model.words if each not in near])
            lines.append(",".join([odd, *near]))
        (folder / "sets" / name).write_text("\r\n".join(lines), "utf-8-sig")
    return {"cwd": folder, "env": os.environ | {plugins.VARIABLE: "odd_one_out"}}


def test_it_is_a_table_of_evaluate(finished_run, home):
    arguments = "evaluate", finished_run, "--benchmarks", "sets"
    sets = json.loads(run(*arguments, "--json", **home).stdout)["sets"]
    model = load_model(finished_run)[0]
    theirs = KeyedVectors(16)
    theirs.add_vectors(model.words, model.rows[:, :16].numpy())
    lines = (home["cwd"] / "sets/odd_test.csv").read_text().splitlines()[1:]
    right = sum(theirs.doesnt_match(line.split(",")) == line.split(",")[0] for line in lines)
    assert right > QUESTIONS / 2
    assert list(sets) == ["odd_dev", "odd_test"]
    assert sets["odd_test"] == {
        "kind": "odd_one_out",
        "items": QUESTIONS,
        "coverage": 1 - 1 / QUESTIONS,
        "accuracy": right / QUESTIONS,
        "controls": {"chance": 0.25},
    }
    assert "control: chance" in run(*arguments, **home).stdout


def test_its_own_refusal_reaches_the_user(finished_run, home, tmp_path):
    (file := tmp_path / "odd.csv").write_text("a,b,c\nd,e,d\n")
    refused = run("evaluate", finished_run, "--benchmarks", file, status=1, **home)
    assert "odd.csv:2: a word occurs twice" in refused.stderr


def test_a_header_is_pointed_out(finished_run, home, tmp_path):
    (file := tmp_path / "odd.csv").write_text("Odd,Word 1,Word 2\na,b,c\n")
    done = run("evaluate", finished_run, "--benchmarks", file, **home)
    assert "odd.csv:1: is read as an item; if it is a header" in done.stderr


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("yield fields", "yield fields[9]", "odd_one_out.py:.*read sets/Odd_dev.csv, raised Index"),
        ("return item", "return item[1:]", "which its method `words` does not return"),
        ("return Figures(", "return dict(values=", "`score` must return mugdist.Figures"),
        ('objective = "accuracy"', 'objective = "acc"', "must return a figure called acc,"),
    ],
)
def test_a_mistake_stops_a_sweep_before_it_trains(command, home, tmp_path, right, wrong, message):
    shutil.copytree(home["cwd"] / "sets", tmp_path / "sets")
    code = (home["cwd"] / "odd_one_out.py").read_text()
    (tmp_path / "odd_one_out.py").write_text(code.replace(right, wrong))
    arguments = command("never", *ONE_SEARCH, "objective=odd_one_out", "--benchmarks", "sets")
    assert re.search(message, run(*arguments, status=1, **home | {"cwd": tmp_path}).stderr)
    assert not (tmp_path / "never").exists()


def test_a_test_set_never_steers_a_sweep(command, home):
    arguments = "never", *ONE_SEARCH, "objective=odd_one_out.odd_test", "--benchmarks"
    refused = run(*command(*arguments, "sets"), status=1, **home)
    assert "test sets never steer a sweep; there are odd_dev" in refused.stderr
    both = shutil.copy(home["cwd"] / "sets/odd_test.csv", home["cwd"] / "odd_dev_test.csv")
    refused = run(*command(*arguments, both), status=1, **home)
    assert "says both validation and test" in refused.stderr


@pytest.mark.slow
def test_it_is_an_objective_and_a_section_of_the_report(command, home):
    arguments = "sweep", *ONE_SEARCH, "objective=odd_one_out", "space.lr=[0.001,0.2]"
    arguments += "negatives=5", "milestones=2"
    run(*command(*arguments, "ranks=2", "--benchmarks", "sets"), **home)
    status = json.loads(run("status", "sweep", "--json", **home).stdout)
    assert status["winner"]["point"] == {"lr": 0.2}
    *interim, final = status["trials"][status["winner"]["trial"]]["evaluations"]
    assert {name for each in interim for name in each["scores"]["sets"]} == {"odd_dev"}

    run("best", "sweep", "--out", "best", **home)
    sets = json.loads(run("evaluate", "best", "--benchmarks", "sets", "--json", **home).stdout)
    assert sets["sets"] == final["scores"]["sets"]
    assert sets["sets"]["odd_dev"]["accuracy"] == status["winner"]["score"]

    more = shutil.copytree(home["cwd"] / "sets", home["cwd"] / "more")
    shutil.copy(more / "odd_test.csv", more / "odd2_dev.csv")
    refused = run(*command(*arguments, "--benchmarks", more), status=1, **home)
    assert "cannot resume with the new validation set odd2_dev.csv" in refused.stderr

    run("report", "sweep", "--out", "report", **home)
    [table] = (home["cwd"] / "report").rglob("sets-odd_one_out.csv")
    assert "odd_test, accuracy" in table.read_text()
    assert "Odd one out" in (home["cwd"] / "report/index.html").read_text()
    refused = run("report", "sweep", "--out", "other", cwd=home["cwd"], status=1)
    assert "from the plug-in 'odd_one_out'" in refused.stderr


def test_a_benchmark_sees_only_the_words_that_it_named(finished_run):
    model = load_model(finished_run)[0]
    a, b, c = model.words[:3]
    view = ModelView(model, benchmark="mine", words=[a, b, "unheard"])
    expected = mugdist.load(finished_run).entails(f"{a} {b}", b, composition="Rh").score
    assert view.entailment([(a, b)], [b], "Rh") == pytest.approx([expected])
    with pytest.raises(MugdistError, match="which its method `words` does not return"):
        view.vectors([c])
    with pytest.raises(MugdistError, match="'unheard', which the model lacks"):
        view.vectors(["unheard"])


def test_a_built_in_name_or_a_missing_member_is_refused():
    with pytest.raises(ValueError, match="'mrr' is a built-in"):
        mugdist.benchmark("mrr")
    with pytest.raises(ValueError, match="must set files and objective"):
        mugdist.benchmark("mine")(type("Mine", (mugdist.Benchmark,), {"title": "Mine"}))
