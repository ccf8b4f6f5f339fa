import json

import numpy as np
import pytest
from support import run, small_settings

from mugdist.bench.costs import step_costs
from mugdist.bench.run import list_cases
from mugdist.bench.synthetic import write_synthetic
from mugdist.cli.training import show_bench
from mugdist.config.settings import Settings
from mugdist.kernels.stopwatch import PHASES

QUICK = ["--seconds", 0.2, "--repeats", 1, "dim=16", "device=cpu", "threads=1"]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def figures():
    fixed = ["backend=numba", "--ranks", 2, "batch_size=256"]
    return json.loads(run("bench", "--json", *QUICK, *fixed).stdout)


def test_it_reports_rates_phases_memory_and_limits(figures):
    assert [result["sampler"] for result in figures["results"]] == ["shared", "independent"]
    for result in figures["results"]:
        assert result["repeats"] == [result["examples_per_second"]]
        assert tuple(result["phases"]) == PHASES
        assert min(result["phases"].values()) > 0
        assert sum(result["phases"].values()) == pytest.approx(1)
        assert result["peak_bytes"] > figures["dataset"]["words"] * 16 * 4 / 2
        assert all(result[limit]["share"] > 0 for limit in ("compute", "bandwidth"))


def test_the_cost_model_predicts_the_bytes_exchanged(figures):
    for result in figures["results"]:
        sent = result["sent_bytes_per_step"]
        assert sent["measured"] == pytest.approx(sent["predicted"], rel=0.05)


def test_the_table_shows_the_same(figures, capsys):
    show_bench(figures)
    shown = capsys.readouterr().out
    assert "92,000 made-up words" in shown
    assert f"{figures['results'][0]['examples_per_second']:,.0f}" in shown


def test_a_users_own_dataset(dataset, tmp_path):
    own = ["--dataset", dataset.folder, "--ranks", 1, "method=kge", "sampler=shared"]
    done = run("bench", "--json", *QUICK, *own, "backend=torch", cwd=tmp_path)
    [result] = json.loads(done.stdout)["results"]
    assert (result["backend"], result["phases"]["exchange"]) == ("torch", 0)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("given", "ranks", "expected"),
    [
        ({"backend": "numba", "sampler": "shared"}, None, "1x1 2x1 4x1 6x1 1x2 1x4 1x6"),
        ({"backend": "torch", "sampler": "shared", "threads": 3}, None, "3x1 3x2"),
        ({"threads": 1}, 8, "1x8 1x8 1x8 1x8"),
    ],
)
def test_what_is_not_given_is_varied(monkeypatch, given, ranks, expected):
    monkeypatch.setattr("mugdist.bench.run.usable_cores", lambda: 6)
    cases = list(list_cases(Settings(method="syg").replace(given), "cpu", ranks))
    assert " ".join(f"{case.threads}x{case.ranks}" for case in cases) == expected
    assert len(set(cases)) == len(cases)


def test_costs_by_hand(tmp_path):
    """So few words that every step uses all six, on each of three ranks."""
    vocabulary = write_synthetic(tmp_path / "set", words=6, syntax_shards=0).vocabulary
    costs = step_costs(vocabulary, small_settings("method=kge", "batch_size=960"), "kg", 3)
    row = 4 * (16 + 2)
    assert costs.own_rows == pytest.approx([2, 2, 2])
    assert costs.borrowed_rows == pytest.approx(2 - 2 * np.eye(3))
    assert costs.sent_bytes == pytest.approx(np.full(3, 4 * row + 4 * (row + 8) + 2 * 8))
    assert costs.table_bytes == pytest.approx(2 * 6 * row)


def test_a_sampler_that_the_settings_rule_out_is_not_tried():
    cases = list_cases(small_settings("preset=wn18rr"), "cpu", ranks=1)
    assert {case.sampler for case in cases} == {"shared"}
