"""Ranking held-out triples, filtered and in both directions, among one knowledge graph's words.

Ranks hold their own candidates and exchange only queries and counts, so a sharded table is never
gathered. Scores are made a block at a time, whose size does not depend on the graph's.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mugdist.data.vocabulary import Vocabulary
from mugdist.evaluate.held_out import Ints, Task, query_keys
from mugdist.model.geometry import Architecture
from mugdist.model.layout import RowLayout
from mugdist.model.model import Model

_QUERIES_PER_BLOCK = 256
_CANDIDATES_PER_BLOCK = 8192


class CandidateTails(NamedTuple):
    """The knowledge graph's words that this rank holds."""

    ids: Ints  # ascending
    rows: Tensor  # float32[any, width]
    sum_over_ranks: Callable[[Tensor], Tensor] = lambda counts: counts
    # Where each id is in `rows`. If None, `rows` holds just these words, in order.
    positions: Ints | None = None


class _KnownTails(NamedTuple):
    """The true tails of a block's queries, as places among this rank's candidates.

    A query's are kept once, however many of the block's examples ask it.
    """

    queries: Ints  # [n_examples]: the number of each example's query
    owners: Ints  # [n_known]: the query of each true tail
    places: Ints  # [n_known]

    @classmethod
    def among(cls, ids: Ints, examples: Ints, true_tails: list[Ints]) -> "_KnownTails":
        _, firsts, queries = np.unique(query_keys(examples), return_index=True, return_inverse=True)
        distinct = [true_tails[first] for first in firsts]
        owners = np.repeat(np.arange(len(distinct)), list(map(len, distinct)))
        words = np.concatenate(distinct)
        places = np.searchsorted(ids, words)
        is_held = places < np.searchsorted(ids, words, "right")
        return cls(queries, owners[is_held], places[is_held])

    def mask(self, start: int, size: int) -> Tensor:
        """Return which of `size` candidates from `start` on are true, bool[n_examples, size]."""
        is_here = (start <= self.places) & (self.places < start + size)
        is_true = np.zeros((self.queries.max() + 1, size), bool)
        is_true[self.owners[is_here], self.places[is_here] - start] = True
        return torch.from_numpy(is_true[self.queries])


def rank_tails(
    task: Task,
    architecture: Architecture,
    layout: RowLayout,
    relations: Tensor,
    lookup: Callable[[Ints], Tensor],
    candidates: CandidateTails,
    before_block: Callable[[], None] = lambda: None,
) -> NDArray[np.float64]:
    """Return each true tail's rank. Ties get their mean rank, and a NaN counts against the model.

    `relations` are those of the task's graph, and `lookup` gives the rows of word ids.
    `before_block` may raise, to end a long ranking.
    """
    ranks, seen = [], functools.partial(layout.seen_by, task.graph)
    for start in range(0, len(task.examples), _QUERIES_PER_BLOCK):
        before_block()
        block = slice(start, start + _QUERIES_PER_BLOCK)
        (head_ids, relation_ids, tail_ids), true_tails = (
            task.examples[block].T,
            task.true_tails[block],
        )
        heads, tails = seen(lookup(np.concatenate([head_ids, tail_ids]))).chunk(2)
        queries = architecture.queries(heads, relations[relation_ids.copy()])
        score = functools.partial(architecture.metric.score_all, queries)
        known = _KnownTails.among(candidates.ids, task.examples[block], true_tails)
        beaten = _count_beaten(score, seen, tails, known, candidates)
        rivals = task.n_candidates - np.array([len(tails) for tails in true_tails])
        ranks.append(1 + rivals - candidates.sum_over_ranks(beaten).cpu().numpy())
    return np.concatenate(ranks)


def rank_in_model(model: Model, vocabulary: Vocabulary, task: Task) -> NDArray[np.float64]:
    """Rank with a saved model. Words are matched by name, so the dataset's corpus may differ."""
    ids = np.flatnonzero(vocabulary.member[task.graph])
    positions = np.array([model.ids[vocabulary.words[index]] for index in ids])
    numbers = [model.relation_ids[name] for name in vocabulary.relations_of([task.graph])]
    return rank_tails(
        task,
        model.architecture,
        model.layout,
        relations=model.relations[[n + reverse for n in numbers for reverse in (0, 1)]],
        lookup=lambda wanted: model.rows[positions[np.searchsorted(ids, wanted)]],
        candidates=CandidateTails(ids, model.rows, positions=positions),
    )


def _count_beaten(
    score: Callable[[Tensor], Tensor],
    seen: Callable[[Tensor], Tensor],
    tails: Tensor,
    known: _KnownTails,
    held: CandidateTails,
) -> Tensor:
    """Count this rank's candidates that score below each true tail. A tie counts half."""
    n, beaten = len(tails), tails.new_zeros(len(tails), dtype=torch.float64)
    for start in range(0, len(held.ids), _CANDIDATES_PER_BLOCK):
        block = slice(start, start + _CANDIDATES_PER_BLOCK)
        ids, rows = (
            held.ids[block],
            held.rows[block if held.positions is None else held.positions[block]],
        )
        # Score the true tails in the same matrix product as their rivals. Otherwise rounding would
        # break ties.
        scores = score(torch.cat([tails, seen(rows)]))
        target, scores = scores.diagonal()[:, None], scores[:, n:]
        scores.masked_fill_(known.mask(start, len(ids)).to(scores.device), torch.nan)
        # Signs are summed in place, which is several times faster than counting comparisons.
        margins = scores.sub_(torch.where(target.isfinite(), target, torch.nan))
        beaten += (len(ids) - margins.nan_to_num_(nan=1.0).sign_().sum(dim=1)) / 2
    return beaten
