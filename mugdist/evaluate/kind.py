"""What every kind of benchmark does. Importing a kind must not import torch, which is slow."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mugdist.config.dialect import Dialect
from mugdist.config.settings import Composition
from mugdist.data.dataset import Dataset
from mugdist.evaluate.held_out import Task
from mugdist.evaluate.judge import Scores
from mugdist.evaluate.objectives import Goal, Objective
from mugdist.evaluate.results import Json, Measures
from mugdist.files.columns import Schema

if TYPE_CHECKING:
    from mugdist.entailment.answers import Answerer
    from mugdist.model.manifest import ModelManifest
    from mugdist.model.model import Model

SETS = "sets"  # the key in the JSON of `evaluate` under which each file has its figures

Data = dict[Any, Any]  # the sets that one kind has read, each under a key of its own
_Result = TypeVar("_Result")


class FoundSets(NamedTuple):
    data: Data
    paths: Sequence[Path] = ()  # the files that it came from


class TextTable(NamedTuple):
    """A table for the terminal."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


class ExtraTests(NamedTuple):
    """The flags of `evaluate` that add what is not in the paper."""

    strict: bool = False
    supervised: bool = False
    label_free: bool = False


@dataclass(frozen=True, kw_only=True)
class Subject:
    """What is being scored: a saved model, or a trial of a sweep."""

    model: "Model"  # in a trial, it has only the words that the benchmarks name
    dataset: Dataset | None
    compositions: Sequence[Composition]  # those under which to judge entailment
    # In a trial, every rank must call this together.
    rank_tails: Callable[[Task], NDArray[np.float64]]
    manifest: "ModelManifest | None" = None  # only a saved model has one
    answerer: "Answerer | None" = None  # set if what `entails` answers is to be scored too
    extras: ExtraTests = ExtraTests()  # noqa: RUF009 (it is immutable)
    # Set while a trial is still training. Test data is then left alone, and slow validation
    # figures are measured only if this goal needs them.
    interim_goal: Goal | None = None
    keep_test_scores: Callable[[dict[Composition, Scores]], None] | None = None

    @property
    def is_final(self) -> bool:
        return self.interim_goal is None

    def wants(self, benchmark: str) -> bool:
        """Tell whether a slow benchmark should be scored now."""
        return self.interim_goal is None or self.interim_goal.needs(benchmark)


class BenchmarkKind(ABC, Generic[_Result]):
    """A kind of benchmark. `evaluate`, sweeps and reports know kinds only through these methods."""

    name: str
    usual_files: Sequence[str] = ()  # what it looks for in a folder
    schema: Schema | None = None  # a lone file with these columns is of this kind
    needs_files = True  # whether its objectives need --benchmarks
    borrows_from: str | None = None  # the kind whose data it runs on, if it reads none itself

    def read_folder(self, folder: Path, files: list[Path]) -> FoundSets:
        """Read this kind's sets among the files of a folder or an archive."""
        return FoundSets({})

    def claims(self, path: Path) -> bool:
        """Tell whether a lone file is of this kind by its name alone."""
        return False

    def read_file(self, path: Path, dialect: Dialect) -> Data:
        return {}

    def fingerprints(self, data: Data) -> dict[str, str]:
        """Return a checksum for each file's name. A sweep resumes only if they are the same."""
        return {}

    def needed_words(self, data: Data) -> Iterable[str]:
        """Return the words whose rows a sweep must fetch from its ranks."""
        return ()

    def prepare(self, data: Data, dataset: Dataset | None) -> Any:
        """Return what `run` takes, after any work that is the same for every model."""
        return data

    @abstractmethod
    def run(self, prepared: Any, subject: Subject) -> _Result | None:
        """Return the figures and controls, or None if the kind does not apply."""

    @abstractmethod
    def dump(self, result: _Result) -> Json:
        """Return its keys in the JSON of `evaluate`."""

    @abstractmethod
    def load(self, stored: Json) -> _Result | None:
        """Return its result from that JSON, if it has one."""

    @abstractmethod
    def tables(self, result: _Result) -> Iterable[TextTable]:
        """Return what `evaluate` prints."""

    def objectives(self, within: str = "") -> list[Objective]:
        """Return its objectives. `within` follows the dot in a name like `mrr.wordnet`."""
        return []

    def steering_files(self, objective: Objective, data: Data) -> list[str]:
        """Return the files, as `fingerprints` names them, over which an objective is the mean."""
        return []

    def check_files(self, objective: Objective, data: Data, source: Path | None) -> None:
        """Raise if a sweep's benchmarks lack what one of this kind's objectives needs."""

    def check_dataset(
        self, objective: Objective, dataset: Dataset, compositions: set[Composition]
    ) -> None:
        """Raise if a sweep's dataset lacks what one of this kind's objectives needs."""

    def measures(self, results: Sequence[_Result]) -> Measures:
        """Return the columns of its table in a report on trials with these results."""
        return {}


def digest_of(sets: object) -> str:
    return hashlib.sha256(json.dumps(sets).encode()).hexdigest()
