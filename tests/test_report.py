"""`report`, on a real sweep whose graph has hostile names."""

import csv
import hashlib
import json
import re
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text
from playwright.sync_api import sync_playwright
from support import (
    PATIENCE,
    ROOT,
    SMALL,
    flip_a_byte,
    folder_bytes,
    make_dataset,
    run,
    start,
    status_of,
    wait_until,
)

from mugdist.errors import MugdistError
from mugdist.evaluate.splits import encode_plane, read_plane
from mugdist.evaluate.suite import evaluate
from mugdist.report.cells import Table, as_csv, as_latex, shown
from mugdist.report.comparisons import _tried_at_every_rate
from mugdist.report.drawing import own_style
from mugdist.report.findings import Findings
from mugdist.report.run import sections_of, write_report
from mugdist.sweep.best import export_best

pytestmark = pytest.mark.slow

RELATION = r"<img/src=x/onerror=alert(1)>&$\input{x}%_"
ADJECTIVE = "=1+1<b>#"
SWEEP = ["architecture=AttE", "space.negatives=[2,6]", "lr=0.2", "seeds=2", "threads=1"]
# Heat maps need two searched settings, and are in test_comparison.
EXHIBITS = [e for section in sections_of([]).values() for e in section if e.name != "heat-maps"]
CHARTS = [
    "overview",
    "trade-off",
    "learning-curves",
    "by-setting",
    *(f"figure-{number}" for number in range(1, 9)),
]


@pytest.fixture(scope="module")
def inputs(language, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    kg = shutil.copytree(language.kg, folder / "kg")
    benchmarks = shutil.copytree(language.benchmarks, folder / "benchmarks")
    for path in kg.iterdir():
        path.write_text(path.read_text().replace("_similar_to", RELATION))
    with (benchmarks / "plane/test/split_0.csv").open("a") as split:
        split.write(f"{ADJECTIVE} car,car,0,O,1\n" * 50)
    return make_dataset(folder / "dataset", kg, [language.corpus]).folder, benchmarks


@pytest.fixture(scope="module")
def swept(inputs, tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep") / "<i>sweep"
    data = ["--dataset", inputs[0], "--benchmarks", inputs[1]]
    run("sweep", ROOT / "tune/workstation.yaml", *data, "--out", out, *SMALL, *SWEEP)
    return out


@pytest.fixture(scope="module")
def report(swept):
    assert "index.html" in run("report", swept, "--out", swept.with_name("report")).stdout
    return swept.with_name("report")


def rows_of(report, name):
    with (report / f"tables/{name}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_every_exhibit_comes_in_every_form(report):
    tables = [exhibit.name for exhibit in EXHIBITS if exhibit.name not in CHARTS]
    assert sorted(folder_bytes(report)) == sorted(
        ["index.html", "report.json", "tables/learning-curves.csv"]
        + [f"figures/{name}.{kind}" for name in CHARTS for kind in ("pdf", "png")]
        + [f"tables/{name}.{kind}" for name in tables for kind in ("csv", "tex")]
    )
    for name in tables:
        assert {(r["sampler"], r["optimiser"]) for r in rows_of(report, name)} == {
            ("shared", "row-wise Adagrad")
        }
        assert "Sampler: shared" in (report / f"tables/{name}.tex").read_text()


def test_table_2_leads_with_the_per_split_figure_of_status(report, swept):
    rows, standings = rows_of(report, "table-2"), status_of(swept)["configurations"]
    assert list(rows[0])[:2] == ["Configuration", "Per-split test %"]
    found = {row["Configuration"]: row["Per-split test %"] for row in rows}
    assert found.pop("AttE-kge-add") == ""  # the knowledge graph has none of the adjectives
    assert {name: float(figure) for name, figure in found.items()} == pytest.approx(
        {name: 100 * standings[name]["per_split_test"]["accuracy"] for name in found}
    )


def test_other_items_are_not_set_beside_the_published_figures(report):
    assert not [column for column in rows_of(report, "table-2")[0] if "Published" in column]
    page = re.sub(r'base64,[^"]*', "", (report / "index.html").read_text())
    assert ("not the paper&#39;s splits" in page, "paper&#39;s best" in page) == (True, False)


def test_the_number_of_clean_triples_stands_beside_the_mrr(report):
    assert {float(row["Clean test triples"]) for row in rows_of(report, "completion")} == {40}


def test_the_papers_own_items_are(swept, real_data, tmp_path):
    sweep = shutil.copytree(swept, tmp_path / "sweep")
    manifest = json.loads((sweep / "sweep.json").read_text())
    digest = hashlib.sha256(encode_plane(read_plane(real_data / "benchmarks"))).hexdigest()
    (sweep / "sweep.json").write_text(json.dumps(manifest | {"plane_fingerprint": digest}))
    [table] = (each for each in EXHIBITS if each.name == "table-2")
    rows = {row["Configuration"]: row for row in table.make(Findings(sweep)).rows}
    assert rows["AttE-altern-Rh"]["Published %"].value == 56.2


def test_a_baselines_figures_are_those_of_evaluate(report, swept, inputs, tmp_path):
    export_best(swept, "AttE-syg-add", tmp_path / "model")
    figures = evaluate(tmp_path / "model", *inputs)
    [words] = (row for row in rows_of(report, "word-similarity") if row["Method"] == "syg")
    assert float(words["MEN"]) == pytest.approx(
        figures["sets"]["men_dataset_natural_form_full"]["test"]["spearman"]
    )
    phrases = [row for row in rows_of(report, "phrase-similarity") if row["Method"] == "syg"]
    assert {row["Composition"]: float(row["ML10 VO"]) for row in phrases} == pytest.approx(
        {name: each["spearman"] for name, each in figures["phrases"]["VO"].items()}
    )


def test_controls_have_as_many_guessers_as_the_search_had_candidates(
    report, swept, inputs, tmp_path
):
    export_best(swept, None, tmp_path / "model")
    controls = evaluate(tmp_path / "model", *inputs)["controls"]
    assert controls["coins_per_split"]["guessers"] == 2 * 9
    found = {
        row["Predictor"]: float(row["Per-split test %"]) for row in rows_of(report, "controls")
    }
    for name, title in (
        ("frequency", "threshold on the adjective's frequency"),
        ("coins_per_split", "best of 18 coin guessers, chosen per split"),
    ):
        assert found[f"Control: {title}"] == pytest.approx(100 * controls[name]["accuracy"])


def test_no_figure_shows_markup_or_squeezes_its_panels(swept):
    findings = Findings(swept)
    with own_style():
        for exhibit in (each for each in EXHIBITS if each.name in CHARTS):
            figure = exhibit.make(findings).figure
            figure.draw_without_rendering()
            assert not any("$" in text.get_text() for text in figure.findobj(Text)), exhibit.name
            widths = [axes.get_position().width * figure.get_figwidth() for axes in figure.axes]
            assert min(widths) > 1.5, exhibit.name


def test_negative_rates_are_compared_at_equal_other_settings():
    points = {"a": (10, 0.1), "b": (40, 0.1), "c": (10, 0.2)}
    trials = [
        SimpleNamespace(name=name, search="s", point={"negatives": k, "lr": lr})
        for name, (k, lr) in points.items()
    ]
    assert _tried_at_every_rate(trials, {name: k for name, (k, _) in points.items()}) == {"a", "b"}


def test_the_winner_is_rerun_under_the_next_seed(report, swept):
    first, second = rows_of(report, "seeds")
    assert (first["Seed"], second["Seed"]) == ("0", "1")
    assert second["Trial"] == status_of(swept)["winner"]["trial"] + "-rerun1"
    assert first["MEN"] != second["MEN"]


def test_every_finished_trial_has_every_metric_though_its_weights_are_gone(swept):
    trials = status_of(swept)["trials"]
    assert any(not (swept / "trials" / name / "checkpoints").exists() for name in trials)
    for trial in trials.values():
        *earlier, final = (evaluation["scores"] for evaluation in trial["evaluations"])
        knowledge = set() if "syg" in trial["search"] else {"plane", "completion"}
        phrases = {"phrases", "phrases_validation", "phrases_test"}
        assert final.keys() == {"sets"} | phrases | knowledge
        assert '"test"' not in json.dumps(earlier)


def test_a_browser_shows_the_page_alone_with_names_as_text(report, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    alone, requests = Path(shutil.copy(report / "index.html", tmp_path)), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.goto(alone.as_uri())
        widths = page.locator("img").evaluate_all("all => all.map(image => image.naturalWidth)")
        assert (len(widths), min(widths) > 500) == (len(CHARTS), True)
        assert page.locator("h1").inner_text().endswith("<i>sweep")
        assert RELATION in page.locator("#data").inner_text()
        page.locator("#adjectives summary").click()
        assert page.locator("#adjectives td").first.inner_text() == ADJECTIVE
        trials = page.locator("#trials")
        for is_descending in (True, False):
            trials.get_by_role("button", name="Objective").click()
            cells = trials.locator("td:nth-child(3)").all_inner_texts()
            assert cells[-2:] == ["-", "-"]  # the baselines
            assert cells[:-2] == sorted(cells[:-2], key=float, reverse=is_descending)
        page.reload()
        assert trials.locator("td:nth-child(3)").all_inner_texts() == cells
    assert {url for url in requests if not url.startswith("data:")} == {alone.as_uri()}


def test_latex_compiles_every_table_and_prints_names_as_they_are(report, tmp_path):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext")
    tables = "".join(path.read_text() + "\\clearpage\n" for path in report.glob("tables/*.tex"))
    packages = re.search(r"\\usepackage.*", tables)[0]
    (tmp_path / "all.tex").write_text(
        f"\\documentclass{{article}}{packages}\\begin{{document}}{tables}\\end{{document}}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, check=True)
    text = subprocess.check_output(["pdftotext", "all.pdf", "-"], cwd=tmp_path, text=True)
    assert ADJECTIVE in text
    assert r"onerror=alert(1)>&$\input{x}%" in text


@given(st.text(st.sampled_from(list('=+-@ \t\r\n",\\{}%&$#_^~a\x1b')), min_size=1))
def test_any_text_stays_text(text):
    table = Table([{"Name": text}])
    [row] = csv.DictReader(as_csv(table, {}).splitlines())
    assert row["Name"].removeprefix("'") == shown(text)
    assert not row["Name"].lstrip().startswith(("=", "+", "-", "@"))
    cell = as_latex(table, "label", "caption").split("\\midrule\n")[1].split(" \\\\\n")[0]
    commands = r"\\text(backslash|asciitilde|asciicircum)\{\}|\\texttt\{\\char34\}|\\[&%$#_{}]|\{\}"
    assert not set(re.sub(commands, "", cell)) & set("\\{}%&$#_^~\n")


def test_an_unfinished_sweep_says_what_is_missing_and_replaces_a_report(swept, report, tmp_path):
    sweep, out = (shutil.copytree(path, tmp_path / path.name) for path in (swept, report))
    (out / "tables/mine.csv").write_text("kept")
    for trial in sweep.glob("trials/*"):
        if trial.name != "AttE-kge-000":
            shutil.rmtree(trial)
    flip_a_byte(sweep / "trials/AttE-kge-000/plane-test.safetensors")
    missing = " ".join(write_report(sweep, out).missing)
    for words in ("unfinished: 7 pending", "No trial has finished for AttE-static-add", "corrupt"):
        assert words in missing
    assert "Left out figure-6: every finished trial has" in missing
    assert not (out / "figures/figure-6.png").exists()
    assert (out / "tables/mine.csv").read_text() == "kept"
    assert [bool(row["Coverage %"]) for row in rows_of(out, "table-2")] == [True] + [False] * 8

    shutil.rmtree(sweep / "trials")
    assert "no trial has started" in " ".join(write_report(sweep, out).missing)


def test_the_curves_are_those_of_the_records(report, swept):
    name, trial = next(iter(status_of(swept)["trials"].items()))
    rows = [row for row in rows_of(report, "learning-curves") if row["trial"] == name]
    assert [(int(row["step"]), float(row["loss"])) for row in rows] == [
        (step, pytest.approx(loss / examples)) for step, loss, examples in trial["curve"]
    ]


def test_a_sweep_without_plane_is_watched_and_reported_without_the_paper(dataset, tmp_path):
    sweep, page = tmp_path / "sweep", tmp_path / "report/index.html"
    space = ["space.negatives={low: 2, high: 30}", "space.lr={low: 0.01, high: 1, log: true}"]
    options = ["strategy=random", "trials=6", "method=kge", "scheduler=none", "milestones=2"]
    arguments = ["sweep", ROOT / "tune/asha.yaml", "--dataset", dataset.folder, "--out", sweep]
    sweeping = start(*arguments, *SMALL, *space, *options, "threads=1")
    try:
        wait_until(lambda: any(sweep.glob("trials/*/trial.json")), sweeping)
        sweeping.send_signal(signal.SIGSTOP)
        watching = start("report", sweep, "--out", page.parent, "--watch")
        wait_until(page.exists, watching)
        assert 'http-equiv="refresh"' in page.read_text()
    finally:
        sweeping.send_signal(signal.SIGCONT)
    for process in (sweeping, watching):
        _, log = process.communicate(timeout=PATIENCE)
        assert process.returncode == 0, log
    text = re.sub(r'base64,[^"]*', "", page.read_text())
    assert [word for word in ("refresh", "PLANE", "Left out", "Figure ") if word in text] == []
    assert {"by-setting", "heat-maps"} < {path.stem for path in page.parent.glob("figures/*")}
    [leader] = rows_of(page.parent, "leaders")
    assert float(leader["Objective"]) == pytest.approx(status_of(sweep)["winner"]["score"])


def test_a_sweep_of_an_earlier_release_is_reported(tmp_path):
    sweep = ROOT / "tests/stored/version-1/sweep"
    before = folder_bytes(sweep)
    assert "A release before 0.3" in " ".join(write_report(sweep, tmp_path / "out").missing)
    assert (tmp_path / "out/tables/table-3.csv").exists()
    assert folder_bytes(sweep) == before


def test_mistakes_are_refused_before_anything_is_written(swept, tmp_path):
    with pytest.raises(MugdistError, match="did you mean 'AttE-altern-Rh'"):
        write_report(swept, tmp_path / "out", "atte-altern-rh")
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(MugdistError, match="already"):
        write_report(swept, tmp_path)
    assert list(folder_bytes(tmp_path)) == ["thesis.tex"]
