"""The record of a run's validations. `status` reads it, so this module does not import torch."""

from pathlib import Path
from statistics import fmean

from mugdist.config.settings import Graph
from mugdist.evaluate.completion import RankFigures
from mugdist.storage import Manifest, Record


class Validation(Record):
    step: int
    graphs: dict[Graph, RankFigures]

    @property
    def mrr(self) -> float:
        return fmean(figures.mrr for figures in self.graphs.values())


class History(Manifest):
    """A run's validations so far. It may be ahead of the checkpoint from which the run resumes."""

    KIND = "validation"
    FORMAT_VERSION = 1
    REMEDY = "delete it, and the same command validates from its checkpoint on"

    validations: list[Validation] = []

    @classmethod
    def of(cls, run: Path) -> "History":
        return cls.read(run) if cls.path(run).exists() else cls()

    @property
    def last_step(self) -> int:
        return self.validations[-1].step if self.validations else 0

    @property
    def best(self) -> Validation:
        """Return the earliest validation with the highest MRR."""
        return max(self.validations, key=lambda each: each.mrr)

    def is_out_of(self, patience: int) -> bool:
        latest = self.validations[-patience:]
        return bool(patience and latest) and self.best not in latest
