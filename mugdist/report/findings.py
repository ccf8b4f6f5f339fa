"""The contents of a sweep's folder, read once for all tables and figures, and what it lacks."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mugdist.config.plugins import VARIABLE
from mugdist.config.settings import METHOD_ROLES, Composition, Method, Settings
from mugdist.data.vocabulary import Vocabulary
from mugdist.errors import DamagedError, MugdistError, quoted, suggestion
from mugdist.evaluate.benchmark import Benchmark
from mugdist.evaluate.catalogue import BENCHMARKS
from mugdist.evaluate.controls import evaluate_controls
from mugdist.evaluate.file_names import PHRASES_FILE, SIMILARITY_FILES
from mugdist.evaluate.measures import mean_and_error
from mugdist.evaluate.objectives import Measure, Measurement, Measures, Objectives
from mugdist.evaluate.pairs import MEN
from mugdist.evaluate.splits import LabelledSplits, PlaneFigures, Scores
from mugdist.report.published import BEST, PLANE_FINGERPRINT, PUBLISHED, Published
from mugdist.sweep import results
from mugdist.sweep.definition import Search
from mugdist.sweep.folder import (
    SweepFolder,
    TrialRecord,
    describe_samples,
    read_kept_plane,
    read_test_scores,
)
from mugdist.sweep.results import Candidate

_MOST_NAMES = 6


class MissingError(Exception):
    """A table or figure cannot be made. The report shows the reason, and goes on."""


class PerSplit(NamedTuple):
    """The results when each test split is scored under the choice of its own validation split."""

    figures: PlaneFigures  # as `LabelledSplits` gives them; without `scores`, only the accuracy
    scores: Scores | None


class Findings:
    def __init__(self, sweep: Path, focus: str | None = None) -> None:
        self.folder = SweepFolder(sweep)
        self.definition = self.folder.definition
        self.objectives = self.definition.objectives
        self.trials = self.folder.read_trials()
        self.status = results.summarise_trials(self.folder, self.trials)
        self.by_configuration = results.candidates(self.folder, self.trials)
        self.with_baselines = results.with_baselines(self.folder, self.trials)
        self.leaders = {
            n: results.leader(rivals) for n, rivals in self.with_baselines.items() if rivals
        }
        self.candidates = results.flattened(self.by_configuration)
        self.vocabulary = Vocabulary.read(sweep, self.folder.manifest)
        self.troubles: dict[str, None] = {}  # messages about damaged files, as an ordered set
        self._judged: dict[tuple[tuple[str, Composition], ...], PerSplit] = {}
        if focus is not None and focus not in self.by_configuration:
            hint = suggestion(focus, self.by_configuration)
            raise MugdistError(f"{sweep}: no configuration {quoted(focus)}; {hint}")
        self._focus = focus
        try:
            self.plane = read_kept_plane(self.folder)
        except DamagedError as error:
            self.plane = None
            self.troubles[f"{error.finding}."] = None

    def search_of(self, trial: TrialRecord) -> Search:
        return self.folder.searches[trial.search]

    def settings_of(self, trial: TrialRecord) -> Settings:
        return self.folder.settings_of(trial)

    @property
    def is_on_plane(self) -> bool:
        """Tell whether the sweep is scored on PLANE, or on items of that kind."""
        scored = (each.accuracies for trial in self.trials for each in trial.evaluations)
        return bool(self.plane) or self.objectives.has_splits or any(scored)

    @property
    def published(self) -> dict[str, Published]:
        """Return the paper's figures, or nothing if the sweep's items are not the paper's."""
        is_the_papers = self.folder.manifest.plane_fingerprint == PLANE_FINGERPRINT
        return PUBLISHED if is_the_papers else {}

    @property
    def methods(self) -> list[Method]:
        return [method for method in METHOD_ROLES if method in self.definition.method]

    def leaders_of(self, method: Method, architecture: str | None = None) -> list[Candidate]:
        """Return one leader for each composition. The paper's error bars are over these."""
        return [c for c in self.leaders.values() if self._is_of(c.trial, method, architecture)]

    def composing(self, method: Method, composition: Composition) -> list[Candidate]:
        """Return each architecture's leader for a composition. A `syg` baseline counts for all."""
        return [
            c for c in self.leaders_of(method) if method == "syg" or c.composition == composition
        ]

    def best_on_men(self, method: Method, architecture: str) -> list[Candidate]:
        """Return the search's best trial on MEN's validation third, if any was scored on it."""
        rivals = [
            Candidate(trial, "add", Objectives((MEN,)))
            for trial in self.finished(method, architecture)
        ]
        scored = [candidate for candidate in rivals if candidate.score is not None]
        return [results.leader(scored)] if scored else []

    def finished(self, method: Method, architecture: str | None = None) -> list[TrialRecord]:
        """Return the finished trials, without reruns."""
        done = (trial for trial in self.trials if trial.state == "finished" and not trial.repeat)
        return [trial for trial in done if self._is_of(trial, method, architecture)]

    @property
    def note_on_samples(self) -> str:
        finals = (trial.evaluations[-1] for trial in self.trials if trial.state == "finished")
        return describe_samples(sample for final in finals for sample in final.samples)

    def measures_of(self, benchmark: Benchmark) -> Measures:
        """Return the columns that a benchmark offers for this sweep's finished trials."""
        finished = (trial for trial in self.trials if trial.state == "finished")
        return benchmark.report_columns([trial.evaluations[-1].scores for trial in finished])

    @cached_property
    def recipe(self) -> dict[str, str]:
        """Return the sampler and the optimiser, which every table names."""
        used = [self.settings_of(trial) for trial in self.trials] or [self.definition.settings]
        samplers = {each.of(graph).sampler for each in used for graph in each.graphs_with_settings}
        return {"sampler": " and ".join(sorted(samplers)), "optimiser": used[0].optimiser}

    @property
    def focus(self) -> Candidate:
        """Return the leader that Figures 1 and 2 show.

        By default it is that of the paper's best configuration.
        """
        name = self._focus or BEST
        if self._focus and name not in self.leaders:
            raise MissingError(f"no trial of {name} has finished")
        self.require_plane()
        return self.leaders.get(name) or results.leader(self.on_plane(self.candidates))

    @cached_property
    def test_splits(self) -> LabelledSplits:
        if not self.plane or "test" not in self.plane:
            raise MissingError("the sweep holds no copy of PLANE's test splits")
        return LabelledSplits(self.plane["test"])

    def on_plane(self, rivals: Iterable[Candidate]) -> list[Candidate]:
        return [candidate for candidate in rivals if candidate.accuracies("test")]

    def require_plane(self) -> None:
        if not self.on_plane(self.candidates):
            raise MissingError("no finished trial was scored on PLANE's test splits")

    def per_split(self, rivals: Sequence[Candidate]) -> PerSplit | None:
        return self.judge_choices(results.chosen_per_split(self.on_plane(rivals)))

    def judge_choices(self, chosen: dict[str, Candidate]) -> PerSplit | None:
        key = tuple((candidate.trial.name, candidate.composition) for candidate in chosen.values())
        if chosen and key not in self._judged:
            scores = self._test_scores(chosen)
            figures = self.test_splits.figures(scores) if scores else _mean_accuracy(chosen)
            self._judged[key] = PerSplit(figures, scores)
        return self._judged.get(key)

    def controls(self, rivals: Sequence[Candidate]) -> dict[str, PlaneFigures]:
        """Score the controls, with as many coin guessers as PLANE had candidates in `rivals`."""
        guessers = len(rivals) if self.objectives.has_splits else 1
        return evaluate_controls(self.plane or {}, self.vocabulary, max(1, guessers))

    def _test_scores(self, chosen: dict[str, Candidate]) -> Scores | None:
        scores = {}
        for split, (trial, composition, _) in chosen.items():
            try:
                kept = read_test_scores(self.folder, trial, composition) if self.plane else None
            except DamagedError as error:
                self.troubles[f"{error}."] = None
                return None
            if kept is None:
                return None
            scores[int(split)] = kept[int(split)]
        return scores

    def _is_of(self, trial: TrialRecord, method: Method, architecture: str | None) -> bool:
        search = self.search_of(trial)
        return search.method == method and architecture in (None, search.architecture)


def _mean_accuracy(chosen: dict[str, Candidate]) -> PlaneFigures:
    accuracy, error = mean_and_error(c.accuracies("test")[split] for split, c in chosen.items())
    figures = [chosen[split].plane("test") for split in chosen]
    known = [found.coverage for found in figures if found and found.coverage is not None]
    coverage = sum(known) / len(known) if known else None
    return PlaneFigures(accuracy=accuracy, standard_error=error, coverage=coverage)


def readings_of(trials: Iterable[TrialRecord], measure: Measure) -> list[Measurement]:
    """Return the final figure of each distinct finished trial that has one."""
    finals = {t.name: t.evaluations[-1] for t in trials if t.state == "finished"}
    return [reading for final in finals.values() if (reading := measure(final.scores))]


def values_of(trials: Iterable[TrialRecord], measure: Measure) -> list[float]:
    """Return the values of `readings_of`, except those for which the model knew no item."""
    return [reading.value for reading in readings_of(trials, measure) if reading.coverage != 0]


def leading_values(leaders: Iterable[Candidate], measure: Measure) -> list[float]:
    return values_of((leader.trial for leader in leaders), measure)


def find_gaps(findings: Findings) -> Iterator[str]:
    status, definition = findings.status, findings.definition
    counts = {state: n for state, n in status["counts"].items() if n and state != "finished"}
    if counts.keys() - {"stopped_early"}:  # that is what a scheduler is for
        verdict = "Some trials did not finish" if status["finished"] else "The sweep is unfinished"
        listed = ", ".join(f"{n} {state.replace('_', ' ')}" for state, n in counts.items())
        yield f"{verdict}: {listed}." + ("" if status["finished"] else " Leaders may still change.")
    if empty := [name for name, rivals in findings.with_baselines.items() if not rivals]:
        yield f"No trial has finished for {_some(empty)}."
    if findings.note_on_samples:
        yield findings.note_on_samples
    if definition.seeds == 1:
        yield "Every figure rests on one seed. Resume the sweep with seeds=3 to rerun the winner."
    for name, module in findings.folder.manifest.plugins.items():
        if name not in BENCHMARKS:
            yield f"The benchmark {name} is left out. To show it, name {module} in {VARIABLE}."
    if old := [t.name for t in findings.trials if t.state == "finished" and not t.platform]:
        yield (
            f"A release before 0.3 scored {_some(old)}, and kept only PLANE's accuracies and the "
            "validation MRR. For the rest, delete such a trial's folder and resume the sweep."
        )
    if findings.is_on_plane:
        yield from _beside_the_paper(findings)
    yield from findings.troubles


def _beside_the_paper(findings: Findings) -> Iterator[str]:
    if not findings.published:
        yield "The items are not the paper's splits of PLANE, so no published figure is shown."
    if absent := [name for name in findings.published if name not in findings.with_baselines]:
        yield f"The sweep leaves out {len(absent)} of the paper's configurations: {_some(absent)}."
    if "syg" not in findings.definition.method:
        yield "There is no syg baseline. Add syg to method, and resume the sweep."
    used = findings.folder.manifest.rating_fingerprints
    if unread := [name for name in (*SIMILARITY_FILES.values(), PHRASES_FILE) if name not in used]:
        yield f"The sweep was not scored on {_some(unread)}."
    if findings.plane is None:
        yield "The controls need a copy of PLANE in the sweep. Repeating its command adds one."


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
