"""Scoring a trial on its sharded table. Only the rows that a benchmark names ever travel."""

from collections.abc import Sequence

import numpy as np

from mugdist.config.settings import Composition
from mugdist.data.dataset import Dataset
from mugdist.evaluate import completion
from mugdist.evaluate.benchmarks import Part, Splits
from mugdist.evaluate.plane import coverage, split_accuracies
from mugdist.model.model import Model
from mugdist.sweep.folder import Accuracies
from mugdist.train.trainer import Trainer


class Scorer:
    """Its methods are collective, and serve any trial on one dataset."""

    def __init__(self, dataset: Dataset, plane: dict[Part, Splits]) -> None:
        self._vocabulary = dataset.vocabulary
        self._plane = plane
        self._plane_ids = {part: self._word_ids(splits) for part, splits in plane.items()}
        has_validation = "valid" in dataset.manifest.graphs["kg"].held_out
        self._task = completion.load_task(dataset, "valid") if has_validation else None

    def plane(
        self, trainer: Trainer, part: Part, compositions: Sequence[Composition]
    ) -> Accuracies:
        """Through the code that `evaluate` runs on the saved model, so the two agree exactly."""
        if part not in self._plane:
            return {}
        model = self._plane_model(trainer, part)
        return {name: split_accuracies(model, self._plane[part], name) for name in compositions}

    def validation_coverage(self, trainer: Trainer) -> float:
        return coverage(self._plane_model(trainer, "validation"), self._plane["validation"])

    def validation_mrr(self, trainer: Trainer) -> float | None:
        if self._task is None:
            return None
        table, world = trainer.table, trainer.world
        owned = table.sharding.ids()
        positions = np.flatnonzero(self._vocabulary.member["kg"][owned])
        candidates = completion.Candidates(
            owned[positions], table.values[positions], world.size, world.sum
        )
        # The knowledge graph's relations come first in a trainer's, under the dataset's ids.
        ranks = completion.rank_tails(
            self._task, trainer.architecture, trainer.relations.values, table.lookup, candidates
        )
        return float(completion.summarise(self._task, ranks)["mrr"])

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
