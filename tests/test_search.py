"""A sweep's decisions, from made-up trial records."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from records import GRID, define, folder_of, rated, record, store, with_scores

from mugdist.config.settings import Settings
from mugdist.config.space import Range
from mugdist.errors import MugdistError
from mugdist.evaluate.catalogue import find_objectives
from mugdist.sweep.ledger import Ledger
from mugdist.sweep.resources import Machine, lay_out
from mugdist.sweep.results import Candidate, front, summarise
from mugdist.sweep.search import propose


@pytest.mark.parametrize("search", ["grid", "random", "optuna"])
def test_a_space_of_lists_is_covered_without_repeats(search):
    definition, done = define(strategy=search, trials=100), []
    assert definition.trials_per_search == 6
    for number in range(6):
        done.append(record(number, [number / 10], point=propose(definition, number, done)))
    points = {(trial.point["lr"], trial.point["negatives"]) for trial in done}
    assert points == {(lr, k) for lr in GRID["lr"] for k in GRID["negatives"]}


def test_random_points_are_seeded_typed_and_within_their_ranges():
    space = {"lr": Range(low=0.01, high=1.0, log=True), "negatives": Range(low=1, high=3)}
    points = [propose(define(space, strategy="random"), number, []) for number in range(200)]
    assert points[5] == propose(define(space, strategy="random", trials=7), 5, [])
    assert points[5] != propose(define(space, Settings(seed=1), strategy="random"), 5, [])
    assert {point["negatives"] for point in points} == {1, 2, 3}
    assert all(0.01 <= point["lr"] <= 1 for point in points)
    assert 80 < sum(point["lr"] < 0.1 for point in points) < 120


def test_optuna_follows_the_best_composition():
    definition, done = define({"lr": Range(low=0.0, high=1.0)}, strategy="optuna", trials=40), []
    for number in range(40):
        point = propose(definition, number, done)
        done.append(
            record(number, [0.1 - point["lr"] / 10], [1 - abs(point["lr"] - 0.8)], point=point)
        )
    assert sum(abs(trial.point["lr"] - 0.8) < 0.15 for trial in done[20:]) >= 13


def test_the_per_split_figure_does_not_follow_the_winner(tmp_path):
    trials = [
        record(0, [0.7, 0.7], test=[0.9, 0.9]),
        record(1, [0.8, 0.1], test=[0.5, 1.0]),
        record(2, [0.1, 0.1], [0.1, 0.8], test=[1.0, 0.6]),
        *(
            record(3 + i, [1, 1], state=s)
            for i, s in enumerate(["diverged", "failed", "stopped_early"])
        ),
    ]
    status = summarise(folder_of(tmp_path, trials))
    assert (status["winner"]["trial"], status["winner"]["validation_accuracy"]) == (
        "AttE-altern-000",
        0.7,
    )
    figure = status["winner"]["per_split_test"]
    assert (figure["accuracy"], figure["standard_error"]) == pytest.approx((0.55, 0.05))
    assert figure["splits"]["1"]["configuration"] == "AttE-altern-Rh"
    assert status["configurations"]["AttE-altern-add"]["per_split_test"]["accuracy"] == 0.7
    assert status["leak_free"]
    assert not status["finished"]  # the failed trial is still to be retried


def test_another_objective_chooses_the_trial_and_no_test_figure_does(tmp_path):
    trials = [
        with_scores(
            record(number, *plane), completion={"validation": {"mrr": v}, "test": {"mrr": t}}
        )
        for number, (plane, v, t) in enumerate(
            [(([0.9], [0.9]), 0.1, 0.9), (([0.5], [0.6]), 0.2, 0)]
        )
    ]
    status = summarise(folder_of(tmp_path, trials, objective="mrr", strategy="optuna"))
    winner = status["winner"]
    assert (winner["trial"], winner["score"]) == ("AttE-altern-001", 0.2)
    assert winner["configuration"] == "AttE-altern-Rh"
    assert status["leak_free"]


BOTH = ["mrr", "men"]


def test_several_objectives_choose_by_their_product_and_keep_the_front(tmp_path):
    figures = [(0.4, 0.3), (0.3, 0.6), (0.29, 0.6), (0.1, 0.7), (-0.9, -0.9)]
    trials = [rated(number, *each) for number, each in enumerate(figures)]
    trials += [rated(0, 0.5, 0.9, search="AttE-kge"), rated(1, 0.6, 0, search="AttE-kge")]
    folder = folder_of(tmp_path, trials, objective=BOTH, method=["kge", "altern"])
    status = summarise(folder)
    assert status["winner"]["trial"] == "AttE-altern-001"
    assert status["winner"]["score"] == pytest.approx(0.18**0.5)
    assert [each["scores"] for each in status["front"]] == [
        dict(zip(BOTH, figures[number], strict=True)) for number in (0, 1, 3)
    ]
    baseline = status["baselines"]["AttE-kge-add"]  # chosen on its own graph alone
    assert (baseline["trial"], baseline["score"]) == ("AttE-kge-001", 0.6)
    Ledger(folder).tidy()
    kept = [t.name[5:] for t in trials if folder.checkpoints_folder(t.name).exists()]
    assert kept == ["altern-000", "altern-001", "altern-003", "kge-001"]


def test_the_winner_is_on_the_front_though_every_product_is_zero(tmp_path):
    trials = [rated(0, 0.1, -0.2), rated(1, 0.2, -0.1)]
    status = summarise(folder_of(tmp_path, trials, objective=BOTH[::-1]))
    assert (status["objective"], status["winner"]["trial"]) == (BOTH, "AttE-altern-001")


def test_plane_among_several_objectives_is_still_chosen_per_split(tmp_path):
    trials = [
        rated(0, 0, 0.5, plane=[0.9, 0.2], test=[0.1, 0.2]),
        rated(1, 0, 0.6, plane=[0.5, 0.5], test=[0.3, 0.4]),
    ]
    status = summarise(folder_of(tmp_path, trials, objective=["plane", "men"]))
    chosen = status["winner"]["per_split_test"]["splits"].values()
    assert [split["accuracy"] for split in chosen] == [0.1, 0.4]
    adaptive = folder_of(tmp_path, [], objective=["men", "plane"], strategy="optuna")
    assert not summarise(adaptive)["leak_free"]


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=12))
def test_the_front_is_what_nothing_dominates(figures):
    field = [
        Candidate(rated(n, *each), "add", find_objectives(BOTH)) for n, each in enumerate(figures)
    ]
    assert sorted(candidate.trial.number for candidate in front(field)) == [
        number
        for number, (x, y) in enumerate(figures)
        if not any(a >= x and b >= y and a + b > x + y for a, b in figures)
    ]


def test_what_each_split_chose_is_rerun_and_a_rerun_never_wins(tmp_path):
    trials = [
        record(0, [0.7, 0.7], test=[0.1, 0.2]),
        record(1, [0.8, 0.1], test=[0.3, 0.4]),
        record(2, [0.1, 0.1]),
    ]
    folder = folder_of(tmp_path, trials[:2], trials=3, seeds=2)
    assert Ledger(folder).remaining == 1  # nothing is chosen before the search has settled
    store(folder, trials[2])
    ledger = Ledger(folder)
    reruns = [ledger.start_next() for _ in range(ledger.remaining)]
    assert [trial.name for trial in reruns] == ["AttE-altern-000-rerun1", "AttE-altern-001-rerun1"]
    for trial in reruns:
        ledger.report(record(trial.number, [1, 1], test=[0.5, 0.7]).changed(repeat=1))
    status = summarise(folder)
    assert (status["finished"], status["winner"]["trial"]) == (True, "AttE-altern-000")
    assert status["winner"]["per_split_test"]["accuracy"] == pytest.approx(0.25)
    [rerun] = status["winner"]["reruns"]
    assert rerun["per_split_test"]["accuracy"] == pytest.approx(0.6)


@pytest.mark.parametrize(
    "options", [{"strategy": "optuna"}, {"scheduler": "median"}, {"scheduler": "asha"}]
)
def test_an_adaptive_search_is_not_called_leak_free(tmp_path, options):
    assert not summarise(folder_of(tmp_path, [], **options))["leak_free"]


def test_the_ledger_keeps_leaders_and_unfinished_trials_and_retries_failures(tmp_path):
    trials = [
        record(0, [0.6], [0.1]),
        record(1, [0.6], [0.2]),  # ties for add, where the lower number leads
        record(2, [0.1], [0.7]),
        record(3, [0.9], [0.9], state="diverged"),
        record(4, [0.1], [0.1], state="failed"),
    ]
    folder = folder_of(tmp_path, trials)
    ledger = Ledger(folder)
    ledger.tidy()
    assert [t.number for t in trials if folder.checkpoints_folder(t.name).exists()] == [0, 2, 4]
    assert [ledger.start_next().number for _ in range(ledger.remaining)] == [4, 5]


GIB = 2**30


@pytest.mark.parametrize(
    ("machine", "options", "words", "trials", "expected"),
    [
        (Machine(8, 0, 64 * GIB), {}, 10**5, 100, ("cpu", 1, 1, 8)),
        (Machine(8, 0, 64 * GIB), {}, 10**5, 2, ("cpu", 1, 4, 2)),
        (Machine(8, 0, 64 * GIB), {"ranks": 3}, 10**5, 100, ("cpu", 3, 1, 2)),
        (Machine(8, 0, 64 * GIB), {"concurrency": 4}, 10**5, 100, ("cpu", 1, 2, 4)),
        (Machine(8, 0, 64 * GIB), {}, 2 * 10**7, 100, ("cpu", 1, 4, 2)),
        (Machine(16, 4, 40 * GIB), {}, 10**5, 100, ("cuda", 1, 4, 4)),
        (Machine(16, 4, 40 * GIB), {}, 10**5, 2, ("cuda", 1, 8, 2)),
        (Machine(16, 4, 40 * GIB), {"concurrency": 1}, 10**5, 100, ("cuda", 1, 8, 1)),
        (Machine(16, 8, 40 * GIB), {"settings": Settings(threads=4)}, 10, 1, ("cuda", 1, 4, 1)),
        (Machine(16, 4, 40 * GIB), {}, 10**8, 100, ("cuda", 2, 4, 2)),
    ],
)
def test_dividing_a_machine(machine, options, words, trials, expected):
    assert lay_out([machine], define(**options), words, trials).resources == expected


def test_a_trial_too_large_for_the_machine():
    with pytest.raises(MugdistError, match="needs 3 cores, but there are 2"):
        lay_out([Machine(2, 0, GIB)], define(ranks=3), 100, 1)


def test_a_trial_whose_objective_cannot_be_computed_ranks_last(tmp_path):
    trials = [rated(0, mrr=0.5, men=None), rated(1, mrr=0.1, men=-0.2)]
    for objective in ("men", ["mrr", "men"]):
        status = summarise(folder_of(tmp_path, trials, objective=objective))
        assert status["winner"]["trial"] == "AttE-altern-001"
