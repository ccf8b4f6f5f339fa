"""A knowledge graph's held-out triples, with the other true answers that ranking filters out."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import Graph, title_of
from mugdist.data.answers import Ints, KnownAnswers
from mugdist.data.clean import is_clean
from mugdist.data.dataset import Dataset, directed
from mugdist.files.triples import Split

PARTS: dict[Split, str] = {"valid": "validation", "test": "test"}

# The default sample has this many triples, divided by the graph's words, within the two limits.
_TRIPLES_TIMES_WORDS = 5 * 10**9
_FEWEST_TRIPLES, _MOST_TRIPLES = 1000, 25_000
_SAMPLE_KEY = np.uint64(0x5A3B1E)  # not the run's seed, so that all runs rank the same triples
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    """One held-out set or a sample of it, in the dataset's ids."""

    graph: Graph
    split: Split
    examples: Ints  # [n, 3]: the triples, and then each in reverse
    is_clean: NDArray[np.bool_]  # [n]
    known: KnownAnswers  # each example's own tail is among its answers
    n_candidates: int
    sampled_from: int | None = None  # the number of triples in the whole set, if this is a sample

    @property
    def title(self) -> str:
        return f"the {PARTS[self.split]} triples of the {title_of(self.graph)}"


@dataclass(frozen=True)
class HeldOutSet:
    """A task that is read only when it is scored."""

    dataset: Dataset
    graph: Graph
    split: Split
    sample: int | None

    def load(self) -> Task:
        return load_task(self.dataset, self.graph, self.split, self.sample)

    @cached_property
    def kept(self) -> Task:
        """Return the task, which stays in memory for a sweep's next trial."""
        return self.load()


def load_task(dataset: Dataset, graph: Graph, split: Split, sample: int | None = 0) -> Task:
    """Read at most `sample` triples. As in `validation_sample`, 0 is all and None the default."""
    entry = dataset.manifest.graphs[graph]
    triples = dataset.read(entry.held_out[split])
    whole, sample = len(triples), default_sample(entry.words) if sample is None else sample
    if 0 < sample < whole:
        triples = triples[_sample_of(whole, sample)]
    examples = directed(triples).astype(np.int64)
    task = Task(
        graph=graph,
        split=split,
        examples=examples,
        is_clean=np.tile(is_clean(dataset, triples), 2),
        known=KnownAnswers.read(dataset, graph, examples[:, :2]),
        n_candidates=entry.words,
        sampled_from=whole if len(triples) < whole else None,
    )
    if task.sampled_from:
        _log.info(
            "%s: only a fixed sample is ranked, %s of %s", task.title, f"{sample:,}", f"{whole:,}"
        )
    return task


def default_sample(words: int) -> int:
    return max(_FEWEST_TRIPLES, min(_TRIPLES_TIMES_WORDS // words, _MOST_TRIPLES))


def _sample_of(total: int, size: int) -> Ints:
    """Return ascending positions. A larger sample holds every smaller one."""
    from mugdist.numerics.hashing import draws  # it imports Numba

    return np.sort(np.argpartition(draws(_SAMPLE_KEY, np.arange(total)), size)[:size])
