"""Scoring a trial on its sharded table. Only the rows that a benchmark names ever travel."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mugdist.config.settings import Composition
from mugdist.data.dataset import Dataset
from mugdist.evaluate.benchmark import Benchmarks
from mugdist.evaluate.model_view import ModelView
from mugdist.evaluate.objectives import Goal
from mugdist.evaluate.results import Results
from mugdist.evaluate.splits import Scores
from mugdist.evaluate.suite import Suite
from mugdist.files.text import normalise_word
from mugdist.model.model import Model
from mugdist.parallel.relations import VALUES
from mugdist.train.learners import Snapshot
from mugdist.train.trainer import Trainer
from mugdist.train.validation import rank_in_training


class Scorer:
    """A scorer for any trial on one dataset. Every rank must call `score` together."""

    def __init__(self, dataset: Dataset, sets: Benchmarks) -> None:
        self._dataset, self._vocabulary = dataset, dataset.vocabulary
        self._suite = Suite(sets, dataset)
        # Match words in any letter case, since which spelling stands for a word depends on the
        # method.
        spellings, needed = enumerate(self._vocabulary.words), self._suite.words
        self._ids = np.array([i for i, w in spellings if normalise_word(w) in needed], np.int64)

    def score(
        self,
        trainer: Trainer,
        compositions: Sequence[Composition],
        goal: Goal,
        keep_test_scores: Callable[[dict[Composition, Scores]], None] | None = None,
        wants_stop: Callable[[], bool] = lambda: False,
    ) -> Results:
        """Score a trial with the code that `evaluate` runs on a saved model, so the two agree.

        Before the last step it measures only validation figures: the cheap ones and the goal.
        """
        weights = trainer.snapshot()
        model = self._model(trainer, weights)
        view = ModelView(
            model=model,
            dataset=self._dataset,
            compositions=[name for name in compositions if name in model.compositions],
            rank_tails=partial(rank_in_training, trainer, weights, wants_stop),
            interim_goal=None if trainer.step == trainer.schedule.total else goal,
            keep_test_scores=keep_test_scores,
        )
        return Results(self._suite.run(view))

    def _model(self, trainer: Trainer, weights: Snapshot) -> Model:
        """Return a model that has just the words of the benchmarks."""
        ids = self._ids[self._vocabulary.words_of(trainer.graphs)[self._ids]]
        return Model(
            architecture=trainer.architecture,
            words=[self._vocabulary.words[index] for index in ids],
            rows=weights.table.lookup(ids).cpu(),
            relation_names=trainer.relation_names,
            relations=weights.relations[VALUES].cpu(),
            hypernym=self._vocabulary.hypernym_relation,
        )
