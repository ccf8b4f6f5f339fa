"""The tables that `evaluate` prints, made from any benchmark's figures."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mugdist.disk.storage import Json
from mugdist.evaluate.benchmark import Benchmark

# Under each of these keys are the figures of several parts or predictors. This is how they are
# labelled.
_GROUPS = {
    "controls": "control: {}",
    "predictors": "{}",
    "splits": "split {}",
    "by_graph": "{}",
    "by_class": "{}",
    "by_type": "inference type {}",
    "by_side": "{}s",
    "by_relation": "{}",
    "by_probability": "probability {}",
    "graphs": "{}",
}
_TITLES = {
    "coverage": "coverage %",
    "interval": "95% interval",
    "auc": "ROC AUC",
    "brier": "Brier",
    "f1": "F1",
    "mrr": "MRR",
    "popularity_mrr": "popularity's MRR",
    "spearman": "Spearman",
    "pearson": "Pearson",
    "yes_share": 'answered "yes"',
    "one_sided": "its answer to nearly all",
}
_COUNTS = ("items", "coverage", "pairs", "triples")  # these say what was scored, and not how well
_MOST_IN_A_GROUP = 15


class TextTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str]


class _Line(NamedTuple):
    """The figures of a set, or of a part or a predictor below it."""

    labels: tuple[str, ...]
    depth: int
    figures: Json


def tables_of(benchmark: Benchmark, results: Json) -> Iterator[TextTable]:
    blocks = {benchmark.heading(k, results): results.get(k) for k in benchmark.keys}
    for title, block in (blocks or {benchmark.title: benchmark.sets_in(results)}).items():
        if block:
            yield _Layout(benchmark, block).table(title)


def describe_share(share: float | None, error: float | None = None) -> str:
    """Format a share, and its error if given, in percent without the percent sign."""
    if share is None:
        return "-"
    return f"{100 * share:.1f}" + ("" if error is None else f" +/- {100 * error:.1f}")


class _Layout:
    def __init__(self, benchmark: Benchmark, block: Json) -> None:
        self._benchmark, self._notes = benchmark, dict[str, None]()
        every = (k for own in block.values() for k, x in own.items() if isinstance(x, int | float))
        self._shown = benchmark.shown or [*dict.fromkeys(every)]
        tops = {(): block} if benchmark.keys else {(name,): own for name, own in block.items()}
        self._lines = [line for labels, own in tops.items() for line in self._walk(own, labels, 0)]

    def table(self, title: str) -> TextTable:
        cells = (
            self._side_by_side() if self._benchmark.is_side_by_side else self._one_below_another()
        )
        filled = (column for _, row in cells for column, cell in row.items() if cell != "-")
        used = set(filled)
        columns = [c for c in dict.fromkeys(c for _, row in cells for c in row) if c in used]
        rows = [[label, *(row.get(column, "-") for column in columns)] for label, row in cells]
        return TextTable(
            [title, *columns], rows, [*filter(None, [*self._notes, self._benchmark.footnote])]
        )

    def _walk(self, figures: Json, labels: tuple[str, ...], depth: int) -> Iterator[_Line]:
        if any(key in figures and not isinstance(figures[key], dict) for key in self._shown):
            if note := figures.get("note"):
                subject = ", ".join(labels[: -1 if self._benchmark.is_side_by_side else None])
                self._notes[f"{subject}: {note}." if subject else f"{note}."] = None
            if figures.get("coverage", 1) <= self._benchmark.least_coverage:
                yield _Line(labels, depth, {k: figures[k] for k in _COUNTS if k in figures})
                return
            yield _Line(labels, depth, figures)
            labels, depth = (), depth + 1
        for label, part in self._parts(figures):
            yield from self._walk(part, (*labels, label), depth)

    def _parts(self, figures: Json) -> Iterator[tuple[str, Json]]:
        label, objective = self._benchmark.label, self._benchmark.objective
        for key, part in figures.items():
            if not isinstance(part, dict) or key in self._benchmark.hidden:
                continue
            if key not in _GROUPS:
                if part.get("items", -1) != figures.get(
                    "items"
                ):  # or it would repeat its set's row
                    yield label(key, part), part
            else:
                if len(part) > _MOST_IN_A_GROUP:
                    self._notes[f"--json has all of `{key}`."] = None
                for name, each in itertools.islice(part.items(), _MOST_IN_A_GROUP):
                    own = each if isinstance(each, dict) else {objective: each}
                    yield _GROUPS[key].format(label(name, own)), own

    def _one_below_another(self) -> list[tuple[str, dict[str, str]]]:
        return [
            (
                "  " * depth + ", ".join(labels),
                {_title(key): self._cell(figures, key) for key in self._shown},
            )
            for labels, depth, figures in self._lines
        ]

    def _side_by_side(self) -> list[tuple[str, dict[str, str]]]:
        """Give each alternative a column. Its other figures and its parts are the rows below it."""
        rows: dict[tuple[str, str], dict[str, str]] = {}
        for labels, depth, figures in self._lines:
            first, *others = (key for key in self._shown if key in figures)
            if depth:
                cells = {"  " + ", ".join(labels): self._cell(figures, first)}
            else:
                subject, column = ", ".join(labels[:-1]), labels[-1]
                own = f"{subject}, {_title(first)}" if first in _COUNTS else subject
                cells = {own: self._cell(figures, first)}
                cells |= {f"  {_title(key)}": self._cell(figures, key) for key in others}
            for label, cell in cells.items():
                rows.setdefault((subject, label), {})[column] = cell
        return [
            (label, row)
            for (subject, label), row in rows.items()
            if label == subject or {*row.values()} != {"-"}
        ]

    def _cell(self, figures: Json, key: str) -> str:
        value: Any = figures.get(key)
        if value is None or isinstance(value, str):
            return value or "-"
        if isinstance(value, list):
            return " to ".join(map(describe_share, value))
        if key == "coverage":
            return describe_share(value)
        if isinstance(value, int):
            return f"{value:,}"
        if self._benchmark.in_percent:
            return describe_share(
                value, figures.get("standard_error") if "accuracy" in key else None
            )
        return f"{value:.3f}"


def _title(key: str) -> str:
    return _TITLES.get(key, key.replace("_at_", "@").replace("_", " "))
