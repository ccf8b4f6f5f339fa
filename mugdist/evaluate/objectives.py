"""Reading figures from the JSON of `evaluate`: for a report, and for a sweep to choose on.

Each objective is a validation figure, and higher is better.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from mugdist.config.settings import COMPOSITIONS, METHOD_ROLES, Composition, Method, Role
from mugdist.disk.storage import Json


class Measurement(NamedTuple):
    value: float
    coverage: float | None  # the share of the items whose words the model knows, if that varies


Measure = Callable[[Json], Measurement | None]
Measures = dict[str, Measure]  # by title


def figure_at(figures: Json, *path: str) -> Any:
    """Return what lies under these keys, or None if it was not measured."""
    found: Any = figures
    for key in path:
        found = (found or {}).get(key)
    return found


def mean_of_all(values: Sequence[float | None]) -> float | None:
    """Return the mean, or None unless every value was measured. Such a trial ranks last."""
    known = [value for value in values if value is not None]
    return fmean(known) if known and len(known) == len(values) else None


def reader(*path: str) -> Measure:
    """Return a function that reads the figure under these keys, with the coverage beside it."""

    def read(results: Json) -> Measurement | None:
        value, coverage = (figure_at(results, *path[:-1], key) for key in (path[-1], "coverage"))
        return None if value is None else Measurement(value, coverage)

    return read


@dataclass(frozen=True, kw_only=True)
class Objective:
    """One figure that a benchmark offers."""

    name: str  # in the setting `objective`
    benchmark: str  # its name
    title: str
    label: str  # a shorter title, for progress lines
    # Where `evaluate --json` prints it, with {} for the composition. A saved model records this.
    key: str
    # This returns its value under a composition, on one validation split or on all. It returns None
    # if the value was not measured.
    read: Callable[[Json, Composition, str | None], float | None] = field(compare=False)
    role: Role | None = None  # the role of the graphs that a model learns it from
    needs_role: bool = True  # if not, any method may compete when this is the only objective
    # If true, each validation split chooses a trial and a composition for its own test split.
    is_per_split: bool = False

    @property
    def within(self) -> str:
        """Return what follows the dot in a name like `mrr.wordnet`."""
        return self.name.partition(".")[2]


@dataclass(frozen=True)
class Objectives:
    """What a sweep maximises: one objective, or the geometric mean of several."""

    parts: tuple[Objective, ...]

    @property
    def several(self) -> bool:
        return len(self.parts) > 1

    @property
    def title(self) -> str:
        *others, last = (part.title for part in self.parts)
        return f"the geometric mean of {', '.join(others)} and {last}" if others else last

    @property
    def has_splits(self) -> bool:
        """Tell whether any part is chosen per split."""
        return any(part.is_per_split for part in self.parts)

    @property
    def is_per_split(self) -> bool:
        """Tell whether the only part is chosen per split."""
        return self.has_splits and not self.several

    def needs(self, benchmark: str) -> bool:
        return any(part.benchmark == benchmark for part in self.parts)

    def key(self, composition: Composition) -> str:
        return " ".join(part.key.replace("{}", composition) for part in self.parts)

    def taught_by(self, method: Method) -> list[Objective]:
        return [part for part in self.parts if part.role in (None, *METHOD_ROLES[method])]

    def applies_to(self, method: Method) -> bool:
        is_open_to_all = not self.several and not self.parts[0].needs_role
        return is_open_to_all or len(self.taught_by(method)) == len(self.parts)

    def score(
        self, results: Json, composition: Composition, split: str | None = None
    ) -> float | None:
        """Return the objective's value, or None unless every part was measured.

        A product ranks trials the same whatever each part's scale, and whoever else competes.
        """
        values = (part.read(results, composition, split) for part in self.parts)
        scores = [value for value in values if value is not None]
        if len(scores) < len(self.parts):
            return None
        if not self.several:
            return scores[0]
        return math.pow(math.prod(max(score, 0.0) for score in scores), 1 / len(scores))

    def scores(self, results: Json) -> dict[Composition, float]:
        """Return the objective's value under each composition that was measured.

        If the objective does not depend on the composition, only `add` is returned.
        """
        names = COMPOSITIONS if self.has_splits else COMPOSITIONS[:1]
        return {name: x for name in names if (x := self.score(results, name)) is not None}

    def describe(self, score: float | None) -> str:
        if score is None:
            return "no figure"
        return f"{100 * score:.1f}%" if self.is_per_split else f"{score:.3f}"
