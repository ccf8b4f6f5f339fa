"""Tune's schedulers, shown made-up trial records."""

from statistics import median
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from records import folder_of, record
from support import ROOT, import_tune

from mugdist.errors import MugdistError
from mugdist.model.geometry import PARTS
from mugdist.sweep.definition import load_sweep
from mugdist.sweep.ledger import Ledger


@pytest.fixture(scope="module")
def stops(tmp_path_factory):
    import_tune()
    from mugdist.sweep.stopping import should_stop

    def decide(trial, peers, **options):
        return should_stop(folder_of(tmp_path_factory.mktemp("sweep"), [], **options), trial, peers)

    return decide


def trial(number, add, rh=None):
    """With one accuracy for each milestone so far."""
    pairs = enumerate(zip(add, rh or add, strict=True), 1)
    evaluations = [record(0, [a], [r], milestone=m).evaluations[0] for m, (a, r) in pairs]
    return record(number, [0], state="running", milestone=len(add)).changed(evaluations=evaluations)


@pytest.mark.parametrize(
    "options", [{"early_stopping": True}, {"scheduler": "median"}, {"scheduler": "asha"}], ids=str
)
def test_a_trial_goes_on_while_any_composition_is_in_the_running(stops, options):
    peers = [trial(number, [0.6]) for number in range(3)]
    assert stops(trial(9, [0.5], [0.5]), peers, **options)
    assert not stops(trial(9, [0.5], [0.6]), peers, **options)
    assert not stops(trial(9, [0.7], [0.5]), peers, **options)
    assert not stops(trial(9, [0.5, 0.5, 0.5]), peers, **options)  # no peer has come as far
    assert not stops(trial(9, [0.5]), [], **options)


SCORES = st.integers(0, 8).map(lambda eighths: eighths / 8)


@given(st.lists(st.lists(SCORES, min_size=1, max_size=3), max_size=6), st.tuples(SCORES, SCORES))
def test_early_stopping_compares_with_the_median_of_three_at_the_same_milestone(stops, curves, own):
    peers = [trial(number, curve) for number, curve in enumerate(curves)]
    alike = [curve[1] for curve in curves if len(curve) > 1]
    expected = len(alike) >= 3 and own[1] < median(alike)
    assert stops(trial(9, own), peers, early_stopping=True) == expected


@given(st.lists(st.lists(SCORES, min_size=8, max_size=8), min_size=2, max_size=5))
def test_asha_decides_from_records_as_one_that_lives_through_the_sweep(stops, curves):
    options = {"max_t": 9, "grace_period": 1, "reduction_factor": 3, "stop_last_trials": False}
    live, done = import_tune().schedulers.ASHAScheduler("t", "x", "max", **options), []
    for number, curve in enumerate(curves):
        live.on_trial_add(None, same := SimpleNamespace(trial_id=number))
        for milestone in range(1, 9):
            decision = live.on_trial_result(None, same, {"t": milestone, "x": curve[milestone - 1]})
            so_far = trial(number, curve[:milestone])
            assert stops(so_far, done, scheduler="asha", milestones=9) == (decision == "STOP")
            if decision == "STOP":
                break
        done.append(so_far)


def test_the_median_rule_remembers_a_good_start_and_waits_out_its_grace(stops):
    peers = [trial(number, [0.6, 0.6]) for number in range(3)]
    assert not stops(trial(9, [0.7, 0.5]), peers, scheduler="median")
    assert not stops(trial(9, [0.5]), peers, scheduler="median", grace_milestones=2)
    assert stops(trial(9, [0.5, 0.5]), peers, scheduler="median", grace_milestones=2)


def test_only_a_searching_trial_at_a_milestone_is_judged(tmp_path):
    due = trial(0, [0.5])
    assert not Ledger(folder_of(tmp_path, [])).may_stop_early(due)
    ledger = Ledger(folder_of(tmp_path, [], scheduler="asha"))
    others = [due.changed(step=2), due.changed(repeat=1), due.changed(state="finished")]
    assert [ledger.may_stop_early(each) for each in (due, *others)] == [True, False, False, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("early_stopping=true", "early_stopping: is a scheduler of its own"),
        ("milestones=1", "scheduler: judges trials from milestone 1 on, but they end"),
        ("grace_milestones=16", "set more milestones"),
        ("trackers=comet", "trackers"),
    ],
)
def test_a_scheduler_that_could_do_nothing_is_refused(arguments, message):
    assert load_sweep(ROOT / "tune/asha.yaml", [], PARTS).milestones == 16
    with pytest.raises(MugdistError, match=message):
        load_sweep(ROOT / "tune/asha.yaml", arguments.split(), PARTS)
