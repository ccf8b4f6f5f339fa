"""A knowledge graph's held-out triples, with the other true answers that ranking filters out."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import Graph
from mugdist.data.clean import is_clean
from mugdist.data.dataset import Dataset, Shard, directed
from mugdist.files.triples import Split

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Task:
    """One held-out set, in the dataset's ids."""

    graph: Graph
    split: Split
    examples: Ints  # [n, 3]: the triples, and then each in reverse
    is_clean: NDArray[np.bool_]  # [n]
    # For each example, the tails that are true in any split. Its own tail is among them.
    true_tails: list[Ints]
    n_candidates: int


def load_task(dataset: Dataset, graph: Graph, split: Split) -> Task:
    entry = dataset.manifest.graphs[graph]
    triples = dataset.read(entry.held_out[split])
    examples = directed(triples).astype(np.int64)
    queries = query_keys(examples)
    trained = answers_in(dataset, entry.shards, queries)
    held_out = answers_in(dataset, entry.held_out.values(), queries)
    true = np.unique(np.concatenate([trained, held_out]), axis=0)
    starts, stops = (np.searchsorted(query_keys(true), queries, side) for side in ("left", "right"))
    return Task(
        graph=graph,
        split=split,
        examples=examples,
        is_clean=np.tile(is_clean(dataset, triples), 2),
        true_tails=[true[start:stop, 2] for start, stop in zip(starts, stops, strict=True)],
        n_candidates=entry.words,
    )


def answers_in(dataset: Dataset, shards: Iterable[Shard], queries: Ints) -> Ints:
    """Return the shards' examples that answer one of the `query_keys`, [n, 3].

    Only one shard is held whole at a time.
    """
    examples = (directed(dataset.read(shard)).astype(np.int64) for shard in shards)
    return np.concatenate([each[np.isin(query_keys(each), queries)] for each in examples])


def query_keys(examples: Ints) -> Ints:
    """Return one number for each example's head and relation."""
    return examples[:, 0] << 32 | examples[:, 1]
