"""Scoring a trial on its sharded table. Only the rows that a benchmark names ever travel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mugdist.config.settings import Composition
from mugdist.data.dataset import Dataset
from mugdist.evaluate import completion
from mugdist.evaluate.benchmarks import Part, Splits
from mugdist.evaluate.plane import evaluate_compositions
from mugdist.model.model import Model
from mugdist.train.trainer import Trainer


class Scorer:
    """Its methods are collective, and serve any trial on one dataset."""

    def __init__(self, dataset: Dataset, plane: dict[Part, Splits]) -> None:
        self._vocabulary = dataset.vocabulary
        self._plane = plane
        self._plane_ids = {part: self._word_ids(splits) for part, splits in plane.items()}
        has_validation = "valid" in dataset.manifest.graphs["kg"].held_out
        self._task = completion.load_task(dataset, "valid") if has_validation else None

    def score(self, trainer: Trainer, compositions: Sequence[Composition]) -> dict[str, Any]:
        """Through the code that `evaluate` runs on the saved model, so the two agree."""
        is_final = trainer.step == trainer.schedule.total
        scores: dict[str, Any] = {"plane": {}}
        for part, splits in self._plane.items():
            if is_final or part == "validation":
                model = self._plane_model(trainer, part)
                scores["plane"][part] = evaluate_compositions(model, splits, compositions)
        if is_final and self._task:
            scores["completion"] = {"validation": self._complete(trainer, self._task)}
        return scores

    def _complete(self, trainer: Trainer, task: completion.Task) -> dict[str, Any]:
        table, world = trainer.table, trainer.world
        owned = table.sharding.ids()
        positions = np.flatnonzero(self._vocabulary.member["kg"][owned])
        candidates = completion.Candidates(
            owned[positions], table.values, world.size, world.sum, positions
        )
        # The knowledge graph's relations come first in a trainer's, under the dataset's ids.
        ranks = completion.rank_tails(
            task, trainer.architecture, trainer.relations.values, table.lookup, candidates
        )
        return completion.summarise(task, ranks)

    def _plane_model(self, trainer: Trainer, part: Part) -> Model:
        ids = self._plane_ids[part]
        ids = ids[self._vocabulary.words_of(trainer.settings.graphs)[ids]]
        return Model(
            trainer.architecture,
            [self._vocabulary.words[index] for index in ids],
            trainer.table.lookup(ids).cpu(),
            trainer.relation_names,
            trainer.relations.values.cpu(),
        )

    def _word_ids(self, splits: Splits) -> np.ndarray:
        items = (item for split in splits.values() for item in split)
        words = {word for item in items for word in item.premise + item.conclusion}
        ids = self._vocabulary.ids
        return np.array(sorted(ids[word] for word in words if word in ids), np.int64)
