"""Tune's schedulers, shown made-up trial records, and a trial that stops and resumes."""

import shutil
from contextlib import closing
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from records import folder_of, record
from support import ROOT, import_tune, newest_step, small_settings

from mugdist.cluster.machine import Resources
from mugdist.errors import MugdistError
from mugdist.evaluate import ranking
from mugdist.evaluate.catalogue import read_benchmarks
from mugdist.model.geometry import PARTS
from mugdist.sweep.definition import load_sweep
from mugdist.sweep.folder import TrialRecord
from mugdist.sweep.ledger import Ledger


@pytest.fixture(scope="module")
def stops(tmp_path_factory):
    import_tune()
    from mugdist.sweep.tuning import should_stop

    def decide(trial, peers, **options):
        return should_stop(folder_of(tmp_path_factory.mktemp("sweep"), [], **options), trial, peers)

    return decide


def trial(number, add, rh=None):
    """With one accuracy for each milestone so far."""
    pairs = enumerate(zip(add, rh or add, strict=True), 1)
    evaluations = [record(0, [a], [r], milestone=m).evaluations[0] for m, (a, r) in pairs]
    return record(number, [0], state="running", milestone=len(add)).changed(evaluations=evaluations)


@pytest.mark.parametrize("options", [{"scheduler": "median"}, {"scheduler": "asha"}], ids=str)
def test_a_trial_goes_on_while_any_composition_is_in_the_running(stops, options):
    peers = [trial(number, [0.6]) for number in range(3)]
    assert stops(trial(9, [0.5], [0.5]), peers, **options)
    assert not stops(trial(9, [0.5], [0.6]), peers, **options)
    assert not stops(trial(9, [0.7], [0.5]), peers, **options)
    assert not stops(trial(9, [0.5, 0.5, 0.5]), peers, **options)  # no peer has come as far
    assert not stops(trial(9, [0.5]), [], **options)


SCORES = st.integers(0, 8).map(lambda eighths: eighths / 8)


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
    ledger.report(due)
    assert not ledger.may_stop_early(due)  # as when a resumed trial comes by again
    assert ledger.may_stop_early(trial(0, [0.5, 0.5]))


@pytest.fixture
def take_turn(dataset, language, tmp_path):
    """Advances a real trial of three milestones, as a new rank that knows only its files."""
    folder = folder_of(tmp_path, [], settings=small_settings(), milestones=3)
    folder.manifest.model_copy(update={"dataset": dataset.manifest}).write(tmp_path)
    import_tune()
    from mugdist.sweep.trial import RECORD, Job, Rank

    sets = read_benchmarks(language.benchmarks)
    job = Job(tmp_path, dataset.folder, sets, Resources("cpu", 1, 1, 1), scratch=tmp_path)

    def take(trial, until):
        folder.write_trial(trial.changed(state="running"))
        (tmp_path / "stop").unlink(missing_ok=True)
        with mock.patch("logging.Logger.addHandler"):
            rank, seen = Rank(job, 0), []
        rank.join(None)
        with closing(rank):
            while not seen or (seen[-1].state == "running" and not until(seen[-1])):
                seen.append(rank.advance(trial.name)[RECORD])
        return seen

    return take


NEW = TrialRecord(search="AttE-altern", number=0, point={}, dataset_fingerprint="")


def test_a_resumed_trial_keeps_the_milestones_that_it_has_passed(take_turn, tmp_path):
    killed = take_turn(NEW, until=lambda trial: len(trial.evaluations) == 2)[-1]
    assert newest_step(tmp_path) == killed.step  # it saved before it was scored
    shutil.rmtree(tmp_path / "trials" / NEW.name / "checkpoints")
    seen = take_turn(killed, until=lambda _: False)
    assert all(each.evaluations[:2] == killed.evaluations for each in seen)
    assert (seen[-1].state, len(seen[-1].evaluations)) == ("finished", 3)


def test_a_stop_ends_a_trials_ranking_and_its_resume_scores_first(take_turn, tmp_path):
    def count_beaten(*arguments, right=ranking._count_fused):
        (tmp_path / "stop").touch()
        return right(*arguments)

    with mock.patch.multiple(ranking, _EXAMPLES_PER_BLOCK=2, _count_fused=count_beaten):
        paused = take_turn(NEW, until=lambda _: False)[-1]
    assert (paused.state, newest_step(tmp_path)) == ("paused", paused.step)
    resumed = take_turn(paused, until=lambda _: False)
    assert len(resumed[0].evaluations) == len(paused.evaluations) + 1
    assert (resumed[0].evaluations[-1].step, resumed[-1].state) == (paused.step, "finished")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("milestones=1", "scheduler: judges trials from milestone 1 on, but they end"),
        ("grace_milestones=16", "set more milestones"),
        ("trackers=comet", "trackers"),
    ],
)
def test_a_scheduler_that_could_do_nothing_is_refused(arguments, message):
    assert load_sweep(ROOT / "tune/asha.yaml", [], PARTS).milestones == 16
    with pytest.raises(MugdistError, match=message):
        load_sweep(ROOT / "tune/asha.yaml", arguments.split(), PARTS)
