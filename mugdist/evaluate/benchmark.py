"""What every benchmark is, built in or a user's own. docs/extending.md explains it.

`evaluate` and sweeps know a benchmark only through this class. Its figures are plain JSON, from
which its tables, its objectives and its section of a report are made. Importing a benchmark must
not import torch, which is slow.
"""

import contextlib
import fnmatch
import hashlib
import json
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.config.plugins import blaming, place_of, plugin_of
from mugdist.config.settings import Composition, Role, role_of
from mugdist.data.dataset import Dataset
from mugdist.disk.storage import Json
from mugdist.errors import MugdistError, first_few
from mugdist.evaluate.file_names import is_test, is_validation, stem_of
from mugdist.evaluate.model_view import ModelView
from mugdist.evaluate.objectives import Measures, Objective, mean_of_all, reader
from mugdist.files.archives import open_bytes
from mugdist.files.columns import read_rows, read_table
from mugdist.files.schema import Expectation, Row, Schema
from mugdist.files.text import normalise_word

SETS = "sets"  # the key in the JSON of `evaluate` under which each set has its figures

_FIXED_KEYS = ("kind", "items", "coverage", "controls")
_MOST_NAMES = 8
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Figures:
    """What a benchmark finds on one set."""

    # By name, like {"accuracy": 0.8}. A value may also be a mapping with the figures of a part.
    values: Mapping[str, Any]
    coverage: float = 1.0  # the share of the items whose words the model knows
    # The objective's value, or all the figures, for each predictor that uses no model.
    controls: Mapping[str, Any] = field(default_factory=dict)


class ItemSet(NamedTuple):
    """The items that are scored together, usually those of one file."""

    items: Any
    validation: Any = ()  # those of them that may steer a choice
    paths: Sequence[Path] = ()
    # A checksum for each file's name. A sweep resumes only if they are the same.
    fingerprints: Mapping[str, str] = {}


Sets = dict[str, ItemSet]  # by name
Benchmarks = dict[str, Sets]  # what each benchmark has read, by its name


class Benchmark(ABC):
    """Subclass this, set the attributes, write `read`, `words` and `score`, and register it."""

    name: str  # set when it is registered
    title: str
    files: str  # a pattern for the names of its files in lower case, like "analogies*"
    objective: str  # the figure that a sweep maximises on the validation items
    columns: int = 2  # the fewest that its files have, by which their separator is found
    role: Role | None = None  # "kg" or "syntax", if only a model trained on that can be scored

    # The rest has defaults that suit a user's benchmark.
    schema: Schema | None = None  # if set, `read` gets these columns, found by their header
    is_quick = False  # whether a trial is scored at each milestone even if its objective is another
    # If set, its values go under these keys of the JSON and not under `sets.NAME`. Each key has a
    # table, whose title is given here.
    keys: Mapping[str, str] = {}
    shown: Sequence[str] = ()  # the figures in its table; by default all
    hidden: Sequence[str] = ()  # the parts that only --json has
    in_percent = False
    is_side_by_side = False  # whether the table has a column for each composition or predictor
    least_coverage = 0.0  # up to this coverage, the table shows no figures
    footnote = ""

    @abstractmethod
    def read(self, path: Path, rows: Iterator[Row]) -> Iterable[Any]:
        """Return the items of a file. `rows` yields (line, fields) if the file is a table."""

    @abstractmethod
    def words(self, item: Any) -> Iterable[str]:
        """Return the words that scoring this item needs."""

    @abstractmethod
    def score(self, model: ModelView, items: Any, validation: Any) -> Figures:
        """Score one set. Fit anything that needs fitting, such as a threshold, on `validation`."""

    # Finding its sets.

    def claims(self, path: Path) -> bool:
        """Tell whether a file is this benchmark's by its name alone."""
        return fnmatch.fnmatchcase(path.name.lower(), self.files.lower())

    def read_folder(self, folder: Path, files: list[Path]) -> Sets:
        """Read its sets among the files of a folder or an archive."""
        return self.read_files(filter(self.claims, files))

    def read_files(self, paths: Iterable[Path], dialect: Dialect = UNSTATED) -> Sets:
        sets: Sets = {}
        for path in paths:
            if is_validation(name := stem_of(path).lower()) and is_test(name):
                raise MugdistError(f"{path}: its name says both validation and test; rename it")
            found = self.as_set(path, self.read_file(path, dialect))
            if (first := sets.setdefault(name, found)).items != found.items:
                raise MugdistError(
                    f"{path}: the set {name} is also {first.paths[0].name}; keep one"
                )
        return sets

    def read_file(self, path: Path, dialect: Dialect = UNSTATED) -> Any:
        """Give a file's rows to `read`, and return its items."""
        if self.schema:
            return self.read(path, read_table(path, self.schema, dialect))
        if dialect.columns:
            raise MugdistError(f"{path}: {self.name} reads its own columns; leave out --columns")
        taken: list[Row] = []

        def rows() -> Iterator[Row]:
            for row in read_rows(path, Expectation(self.columns), dialect):
                taken.append(row)
                yield row

        with self._blaming(self.read, f", while it read {path},"):
            items = list(self.read(path, rows()))
        if len(items) == len(taken):
            _warn_of_header(path, taken)
        if not items:
            raise MugdistError(f"{path}: has no items for {self.name}")
        return items

    def as_set(self, path: Path, items: Any) -> ItemSet:
        """Return the set of what `read` found. The file's name says if it is for validation."""
        with open_bytes(path) as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        validation = items if is_validation(stem_of(path).lower()) else ()
        return ItemSet(items, validation, [path], {path.name: digest})

    def sets(self, read: Benchmarks, dataset: Dataset | None) -> Sets:
        """Return the sets to score. They may also come from the dataset, or another's files."""
        return read.get(self.name, {})

    def needed_words(self, sets: Sets) -> set[str]:
        """Return the words whose rows a sweep must fetch from its ranks."""
        items = (item for each in sets.values() for item in each.items)
        with self._blaming(self.words):
            return {normalise_word(word) for item in items for word in self.words(item)}

    # Scoring.

    def applies_to(self, model: ModelView) -> bool:
        return self.role in (None, *map(role_of, model.model.graphs))

    def figures(self, model: ModelView, name: str, items: Any, validation: Any) -> Json:
        """Score one set, and return what it adds to the JSON of `evaluate`."""
        with self._blaming(self.score, f", while it scored {name},"):
            found = self.score(model, items, validation)
            if not isinstance(found, Figures):
                raise MugdistError(f"{place_of(self.score)}: `score` must return mugdist.Figures")
            values: Json = _plain(found.values)
            if self.keys:
                return values
            if self.objective not in values or values.keys() & _FIXED_KEYS:
                raise MugdistError(
                    f"the benchmark {self.name} must return a figure called {self.objective}, and "
                    f"none called {', '.join(_FIXED_KEYS)}"
                )
            about = {"kind": self.name, "items": len(items), "coverage": _plain(found.coverage)}
            return {SETS: {name: about | values | {"controls": _plain(found.controls)}}}

    def sets_in(self, results: Json) -> dict[str, Json]:
        """Return the figures of its own sets under `sets`."""
        return {
            name: own for name, own in results.get(SETS, {}).items() if own["kind"] == self.name
        }

    def heading(self, key: str, results: Json) -> str:
        return self.keys[key]

    def label(self, name: str, figures: Json) -> str:
        """Return how a table calls a part or a predictor."""
        return name

    def report_columns(self, trials: Sequence[Json]) -> Measures:
        """Return a report's columns: the figures of each set, or of its test part if it has one."""
        columns = {}
        for name, own in (each for results in trials for each in self.sets_in(results).items()):
            part = ("test",) if "test" in own else ()
            figures = own["test"] if part else own
            for key in self.shown or (key for key, x in figures.items() if isinstance(x, float)):
                if key not in _FIXED_KEYS:
                    title = " ".join((*part, key.replace("_", " ")))
                    columns[f"{name}, {title}"] = reader(SETS, name, *part, key)
            for key in (key for key, x in figures.get("controls", {}).items() if type(x) is float):
                columns[f"{name}, control: {key}"] = reader(SETS, name, "controls", key)
        return columns

    # Steering a sweep.

    def objectives(self, within: str = "") -> list[Objective]:
        """Return the mean over the validation items of all sets, or those of the set `within`."""

        def read(results: Json, _: Composition, _split: str | None) -> float | None:
            values = [
                own.get("validation", own).get(self.objective)
                for name, own in self.sets_in(results).items()
                if within in ("", name) and ("validation" in own or is_validation(name))
            ]
            return mean_of_all(values)

        objective = Objective(
            name=f"{self.name}.{within}" if within else self.name,
            benchmark=self.name,
            title=f"{within or self.title} validation {self.objective.replace('_', ' ')}",
            label=within or self.name,
            key=f"{SETS}.{within or '*'}.{self.objective}",
            read=read,
            role=self.role,
        )
        return [objective]

    def chosen_on(self, objective: Objective, sets: Sets) -> list[ItemSet]:
        """Return the sets over which an objective is the mean."""
        return [s for name, s in sets.items() if s.validation and objective.within in ("", name)]

    def check_files(self, objective: Objective, sets: Sets) -> None:
        """Raise if a sweep's benchmarks lack what one of its objectives needs."""
        if not self.chosen_on(objective, sets):
            names = [name for name, each in sets.items() if each.validation]
            hint = (
                f"there are {first_few(names, _MOST_NAMES)}"
                if names
                else f"add {self.files}, with val or dev in its name unless it is a published set"
            )
            raise MugdistError(
                f"the objective {objective.name} needs validation items in --benchmarks, since "
                f"test sets never steer a sweep; {hint}"
            )

    def check_dataset(  # noqa: B027 (most benchmarks need nothing of it)
        self, objective: Objective, dataset: Dataset, compositions: set[Composition]
    ) -> None:
        """Raise if a sweep's dataset lacks what one of its objectives needs."""

    def _blaming(
        self, method: Callable[..., object], when: str = ""
    ) -> contextlib.AbstractContextManager[None]:
        if not plugin_of(self):
            return contextlib.nullcontext()
        return blaming(method, f"the benchmark {self.name}{when}")


class Derived(Benchmark):
    """A benchmark that takes its items from the dataset, or from another benchmark's files."""

    files = ""

    def read(self, path: Path, rows: Iterator[Row]) -> Iterable[Any]:
        return ()

    def words(self, item: Any) -> Iterable[str]:
        return ()

    def objectives(self, within: str = "") -> list[Objective]:
        return []


def digest_of(items: object) -> str:
    return hashlib.sha256(json.dumps(items).encode()).hexdigest()


def _plain(value: Any) -> Any:
    """Return figures as JSON holds them. A number that is not finite becomes None."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, int | np.integer):
        return int(value)
    if value is None or isinstance(value, str):
        return value
    return float(value) if math.isfinite(value) else None


def _warn_of_header(path: Path, rows: Sequence[Row]) -> None:
    """Warn if the first row is the only one with capitals, as a spreadsheet's header often is."""
    has_capitals = [any(field != field.lower() for field in row.fields) for row in rows]
    if len(rows) > 1 and has_capitals[0] and not any(has_capitals[1:]):
        _log.warning(
            "%s:%d: is read as an item; if it is a header, delete it or begin it with '# '",
            path,
            rows[0].line,
        )
