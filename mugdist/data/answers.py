"""The tails that a graph has for given heads and relations, as sorted arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import Graph
from mugdist.data.dataset import Dataset

Ints = NDArray[np.int64]

_PARTS = 8  # of a shard, since the search needs several times the memory of its triples


@dataclass(frozen=True, eq=False)
class KnownAnswers:
    """The true tails of n queries. Those of query i are `tails[starts[i]:stops[i]]`.

    A query may have millions, so queries that repeat share one range.
    """

    starts: Ints  # [n]
    stops: Ints  # [n]
    tails: NDArray[np.int32]  # ascending and distinct within each range

    @classmethod
    def read(cls, dataset: Dataset, graph: Graph, queries: NDArray[np.integer]) -> Self:
        """Find the answers in all splits of the graph, in one pass over its shards.

        `queries` is [n, 2]: a head, or -1 for an unknown word, and a relation as `directed` numbers
        it.
        """
        keys, numbers = np.unique(query_keys(queries[:, 0], queries[:, 1]), return_inverse=True)
        is_asked = np.zeros(dataset.manifest.words + 1, bool)  # the last stands for -1
        is_asked[queries[:, 0]] = True
        entry = dataset.manifest.graphs[graph]
        answers = np.empty(0, np.int64)  # each is its query's place in `keys`, and then a tail
        shards = map(dataset.read, (*entry.shards, *entry.held_out.values()))
        for triples in (part for shard in shards for part in np.array_split(shard, _PARTS)):
            for is_reversed, (head, tail) in enumerate([(0, 2), (2, 0)]):
                near = triples.compress(is_asked[triples[:, head]], axis=0)
                own = query_keys(near[:, head], 2 * near[:, 1] + is_reversed)
                places = keys.searchsorted(own)
                found = (places << 32 | near[:, tail])[keys.take(places, mode="clip") == own]
                answers.resize(len(answers) + len(found), refcheck=False)  # which saves a copy
                answers[len(answers) - len(found) :] = found
        answers.sort()
        is_new = np.ones(len(answers), bool)
        np.not_equal(answers[1:], answers[:-1], out=is_new[1:])
        answers = answers if is_new.all() else answers[is_new]
        bounds = answers.searchsorted(np.arange(len(keys) + 1) << 32)
        return cls(bounds[numbers], bounds[numbers + 1], answers.astype(np.int32))

    def tails_of(self, query: int) -> NDArray[np.int32]:
        return self.tails[self.starts[query] : self.stops[query]]

    def of_queries(self, queries: Ints) -> "KnownAnswers":
        """Return the answers of some of the queries. No tail is copied."""
        return KnownAnswers(self.starts[queries], self.stops[queries], self.tails)


def query_keys(heads: NDArray[np.integer], relations: NDArray[np.integer]) -> Ints:
    return heads.astype(np.int64) << 32 | relations
