"""Ranking held-out triples, filtered and in both directions, among one knowledge graph's words.

Ranks hold their own candidates and exchange only queries and counts, so a sharded table is never
gathered. The work goes by blocks of examples and spans of candidates, whose sizes do not depend on
the graph's. `_count_with_torch` defines the result, and on a CPU `counting.py` computes it.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mugdist.config.settings import KNOWLEDGE, Graph
from mugdist.data.answers import Ints, KnownAnswers
from mugdist.data.vocabulary import Vocabulary
from mugdist.evaluate import counting
from mugdist.evaluate.held_out import Task
from mugdist.kernels.known import fused_metric, has_fused_metric
from mugdist.model.geometry import Architecture
from mugdist.model.layout import PAIR, RowLayout
from mugdist.model.model import Model
from mugdist.model.parts import Queries
from mugdist.parallel.sizes import return_freed_memory
from mugdist.progress import Progress

_EXAMPLES_PER_BLOCK = 2048
_NUMBERS_PER_SPAN = 2**24  # a block takes a core about a second for these
_CANDIDATES_PER_PRODUCT = 4096
_CANDIDATES_PER_THREAD = 1024  # the fewest that are worth one
_GOLDEN_RATIO = 1.618033988749895

Offsets = Callable[[int, Ints], NDArray[np.float32]]  # of some words, on the side of one relation


class CandidateTails(NamedTuple):
    """The knowledge graph's words that this rank holds."""

    ids: Ints  # [n], ascending
    rows: Tensor  # float32[any, width]
    positions: Ints  # [n]: where each is in `rows`
    sum_over_ranks: Callable[[Tensor], Tensor] = lambda counts: counts

    def split(self, parts: int) -> list["CandidateTails"]:
        pieces = zip(*(np.array_split(x, parts) for x in (self.ids, self.positions)), strict=True)
        return [self._replace(ids=ids, positions=positions) for ids, positions in pieces]

    def shifted(self, column: int, amounts: NDArray[np.float32]) -> "CandidateTails":
        """Return a copy of the words, with these amounts, [n], added to one column."""
        rows = self.rows[self.positions]
        rows[:, column] += rows.new_tensor(amounts)
        return self._replace(rows=rows, positions=np.arange(len(rows)))


class _Examples(NamedTuple):
    """A block of n examples. Those that ask the same query are adjacent."""

    architecture: Architecture
    layout: RowLayout
    graph: Graph
    queries: Queries  # of the m distinct queries
    known: KnownAnswers  # of those too
    asked: Ints  # [n], ascending: each example's query
    tails: Tensor  # [n, width]


def rank_tails(
    task: Task,
    architecture: Architecture,
    layout: RowLayout,
    relations: Tensor,
    lookup: Callable[[Ints], Tensor],
    candidates: CandidateTails,
    between_spans: Callable[[], None] = lambda: None,
    offsets: Offsets | None = None,
) -> NDArray[np.float64]:
    """Return each true tail's rank. Ties get their mean rank, and a NaN counts against the model.

    `relations` are those of the task's graph, and `lookup` gives the rows of word ids. All ranks
    call `between_spans` together, about once a second. It may raise, to end a long ranking.
    `offsets` are added to the tails' scores. Each block then has just one relation.
    """
    rows = candidates.rows
    is_fused = rows.is_cpu and rows.dtype == torch.float32 and _has_kernel(architecture)
    count = _count_fused if is_fused else _count_with_torch
    spans = candidates.split(-(-task.n_candidates * layout.width // _NUMBERS_PER_SPAN))
    ranks = 1.0 + task.n_candidates - (task.known.stops - task.known.starts)
    tail_bias = layout.head_bias(task.graph) + 1
    with Progress(f"ranking {task.title}", len(ranks), "queries") as progress:
        for block in _blocks(task, by_relation=bool(offsets)):
            examples = _examples_of(task, block, architecture, layout, relations, lookup)
            side = int(task.examples[block[0], 1])
            if offsets:
                own = offsets(side, task.examples[block, 2])
                examples.tails[:, tail_bias] += rows.new_tensor(own)
            beaten = rows.new_zeros(len(block), dtype=torch.float64)
            for span, share in zip(spans, np.array_split(block, len(spans)), strict=True):
                between_spans()
                if len(span.ids):
                    rivals = span.shifted(tail_bias, offsets(side, span.ids)) if offsets else span
                    beaten += count(examples, rivals)
                progress.advance(len(share))
            tails = layout.seen_by(task.graph, examples.tails)
            beaten *= architecture.metric.score_each(_of_each(examples), tails).isfinite()
            ranks[block] -= candidates.sum_over_ranks(beaten).cpu().numpy()
    return ranks


def rank_in_model(model: Model, vocabulary: Vocabulary, task: Task) -> NDArray[np.float64]:
    """Rank with a saved model. Words are matched by name, so the dataset's corpus may differ."""
    return_freed_memory(len(model.words))
    ids = np.flatnonzero(is_member := vocabulary.member[task.graph])
    positions = model.words.find(vocabulary.words.where(is_member))
    numbers = [model.relation_ids[name] for name in vocabulary.relations_of([task.graph])]
    sides = [number + reverse for number in numbers for reverse in (0, 1)]

    def offsets(side: int, wanted: Ints) -> NDArray[np.float32]:
        return model.offsets(sides[side], positions[np.searchsorted(ids, wanted)])

    return rank_tails(
        task,
        model.architecture,
        model.layout,
        relations=model.relations[sides],
        lookup=lambda wanted: model.rows[positions[np.searchsorted(ids, wanted)]],
        candidates=CandidateTails(ids, model.rows, positions),
        offsets=offsets if task.graph in model.good_turing else None,
    )


def _has_kernel(architecture: Architecture) -> bool:
    """Tell whether `counting.py` agrees with the metric, which a researcher may have edited."""
    if not has_fused_metric(architecture):
        return False
    words, layout, generator = np.arange(32), RowLayout(8), torch.Generator().manual_seed(0)
    rows = torch.randn(len(words), layout.width, generator=generator) / 2
    curvature = rows[:, :1].abs() if architecture.metric.is_curved else None
    queries = Queries(rows[:, PAIR:], rows[:, :1], curvature)
    known = KnownAnswers(words, words + 1, words.astype(np.int32))
    probe = _Examples(architecture, layout, KNOWLEDGE, queries, known, words, rows)
    span = CandidateTails(words, rows, words)
    return _count_fused(probe, span).equal(_count_with_torch(probe, span))


def _blocks(task: Task, by_relation: bool) -> list[Ints]:
    """Return the places of each block's examples, sorted by relation and head."""
    order = np.lexsort((task.examples[:, 0], task.examples[:, 1]))
    changes = np.flatnonzero(np.diff(task.examples[order, 1])) + 1
    blocks = [
        block
        for part in (np.split(order, changes) if by_relation else [order])
        for block in np.split(part, range(_EXAMPLES_PER_BLOCK, len(part), _EXAMPLES_PER_BLOCK))
    ]
    # A block of repeated queries is quick. Mixing the blocks makes the time left a fair estimate.
    return [blocks[at] for at in np.argsort(np.arange(len(blocks)) * _GOLDEN_RATIO % 1)]


def _examples_of(
    task: Task,
    block: Ints,
    architecture: Architecture,
    layout: RowLayout,
    relations: Tensor,
    lookup: Callable[[Ints], Tensor],
) -> _Examples:
    head_ids, relation_ids, tail_ids = task.examples[block].T
    is_new = np.append(True, (np.diff(head_ids) | np.diff(relation_ids)) != 0)
    rows = lookup(np.concatenate([head_ids[is_new], tail_ids]))
    heads, tails = layout.seen_by(task.graph, rows[: -len(block)]), rows[-len(block) :]
    queries = architecture.queries(heads, relations[relation_ids[is_new]])
    known = task.known.of_queries(block[is_new])
    return _Examples(architecture, layout, task.graph, queries, known, is_new.cumsum() - 1, tails)


def _of_each(examples: _Examples) -> Queries:
    return examples.queries.map(lambda part: part[examples.asked])


def _count_with_torch(examples: _Examples, span: CandidateTails) -> Tensor:
    """Count the candidates that are no known answer and score below each tail. A tie is a half."""
    queries, n = _of_each(examples), len(examples.tails)
    owners, places = _known_among(span.ids, examples.known)
    beaten = examples.tails.new_zeros(n, dtype=torch.float64)
    for start in range(0, len(span.ids), _CANDIDATES_PER_PRODUCT):
        rows = span.rows[span.positions[start : start + _CANDIDATES_PER_PRODUCT]]
        # The true tails are in the same matrix product as their rivals. Otherwise rounding would
        # break ties.
        both = examples.layout.seen_by(examples.graph, torch.cat([examples.tails, rows]))
        scores = examples.architecture.metric.score_all(queries, both)
        own, scores = scores.diagonal()[:, None], scores[:, n:]
        here = slice(*places.searchsorted([start, start + len(rows)]))
        is_known = rows.new_zeros((len(examples.known.starts), len(rows)), dtype=torch.bool)
        is_known[owners[here], places[here] - start] = True
        scores.masked_fill_(is_known[examples.asked], torch.nan)
        beaten += ((scores < own).sum(dim=1) + (scores <= own).sum(dim=1)) / 2
    return beaten


def _known_among(ids: Ints, known: KnownAnswers) -> tuple[Ints, Ints]:
    """Return the query and the place in `ids` of each answer that is there, by ascending place."""
    limits = np.array([ids[0], ids[-1] + 1], known.tails.dtype)
    each = map(known.tails_of, range(len(known.starts)))
    parts = [tails[slice(*tails.searchsorted(limits))] for tails in each]
    owners, words = np.repeat(np.arange(len(parts)), [*map(len, parts)]), np.concatenate(parts)
    places = ids.searchsorted(words)
    held = np.flatnonzero(ids[places] == words)
    held = held[places[held].argsort()]
    return owners[held], places[held]


def _count_fused(examples: _Examples, span: CandidateTails) -> Tensor:
    def word_rows(rows: Tensor, positions: Ints) -> counting.WordRows:
        size = (len(rows) - 1) * rows.stride(0) + rows.shape[1]  # rows may be padded
        numbers = rows.as_strided((size,), (1,)).numpy(force=True)
        tail_bias = examples.layout.head_bias(examples.graph) + 1
        return counting.WordRows(numbers, rows.stride(0), tail_bias, positions)

    known, asked, (moved, _, curvature) = examples.known, examples.asked, examples.queries
    vectors, lifts = moved.contiguous().numpy(force=True), np.zeros((len(moved), 3), np.float32)
    if curvature is not None:
        curvatures = curvature.numpy(force=True).flatten()
        lifts = counting.lift_queries(np.vecdot(vectors, vectors), curvatures)
    queries = counting.QueryBlock(int(fused_metric(examples.architecture)), vectors, lifts)
    of_each = counting.QueryBlock(queries.metric, vectors[asked], lifts[asked])
    targets = counting.score_targets(of_each, word_rows(examples.tails, np.arange(len(asked))))
    firsts = asked.searchsorted(np.arange(len(known.starts) + 1))

    def count(part: CandidateTails) -> NDArray[np.float64]:
        answers, words = (
            (known.starts, known.stops, known.tails),
            word_rows(part.rows, part.positions),
        )
        return counting.count_beaten(queries, firsts, targets, answers, part.ids, words)

    threads = min(torch.get_num_threads(), -(-len(span.ids) // _CANDIDATES_PER_THREAD))
    with ThreadPoolExecutor(threads) as pool:
        return torch.from_numpy(np.sum([*pool.map(count, span.split(threads))], axis=0))
