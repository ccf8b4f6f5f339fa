"""The inner loop of ranking on a CPU: counting the candidates that score below each true tail.

Scores are counted while they are in the cache, a band of queries by a panel of candidates at a
time. A score depends only on its query and its word, and true tails go through the same code as
their rivals, so equal rows tie exactly. What a query adds to all of its scores is left out.

In hyperbolic space a score is bias - acosh(1 + x)^2 / c, with x as in `model/hyperbolic.py`. A
rival is beaten if its x exceeds the x at which it would tie, which needs no logarithm.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from mugdist.kernels.fused.hyperbolic import lift
from mugdist.kernels.fused.packets import (
    PACKET,
    PACKET_IR,
    Address,
    Packet,
    instruction,
    load,
    row,
    splat,
    store,
    total,
)
from mugdist.kernels.fused.products import BLOCK_DEPTH, add_product
from mugdist.kernels.known import FusedMetric
from mugdist.model.hyperbolic import TINY
from mugdist.numerics.jit import Floats, Index, Ints, compiled, inlined

_F = np.float32
_PANEL = 352  # candidates, a multiple of `products.COLUMNS`
# Short vectors leave room in the first cache for the scores of a few queries.
_SHORT_DIM, _SHORT_BAND, _BAND = 32, 12, 48
_NORM, _BIAS, _OFFSET, _STRETCH, _RISE, _SCRATCH = range(6)  # the offset is added to products
_TINY, _SHRINK = _F(TINY), _F(1 / 8**2)
_INTEGERS = ir.VectorType(ir.IntType(32), PACKET)
_SQUARED_DISTANCE, _POINCARE = int(FusedMetric.SQUARED_DISTANCE), int(FusedMetric.POINCARE)


class QueryBlock(NamedTuple):
    metric: int  # a `FusedMetric`
    vectors: Floats  # [n, dim]
    # [n, 3], from `lift_queries`. Each change of curvature costs as much as a few queries.
    lifts: Floats


class WordRows(NamedTuple):
    """Some rows of a table, which is not copied."""

    numbers: Floats  # the table's memory, flat
    stride: int  # the distance between its rows
    tail_bias: int  # the column
    positions: Ints  # [n]


class _Panel(NamedTuple):
    vectors: Floats  # [dim, _PANEL]
    packed: Floats  # [BLOCK_DEPTH, _PANEL]: room for `add_product`
    terms: Floats  # [6, _PANEL], in the order of `_NORM` and the rest
    curvature: Floats  # [1]: that of the stretches and rises
    scores: Floats  # [band, _PANEL]; in hyperbolic space they hold x


@compiled
def lift_queries(squared_norms: Floats, curvatures: Floats) -> Floats:
    """Return each query's curvature, stretch and rise, [n, 3]."""
    lifts = np.empty((len(curvatures), 3), np.float32)
    for i, c in enumerate(curvatures):
        own = lift(_F(4) * c * squared_norms[i])
        lifts[i, 0], lifts[i, 1], lifts[i, 2] = c, own.stretch, own.rise
    return lifts


@compiled
def score_targets(queries: QueryBlock, tails: WordRows) -> Floats:
    """Return [n, 3] for each query's own tail: the score or x, the bias, and acosh(1 + x)^2."""
    n, panel = len(tails.positions), _new_panel(queries)
    targets = np.zeros((n, 3), np.float32)
    for first in range(0, n, len(panel.scores)):
        size = _fill(panel, queries.metric, tails, first, min(first + len(panel.scores), n))
        _score_band(panel, queries, first, size)
        for i in range(size):
            x = np.float64(panel.scores[i, i])
            targets[first + i, 0], targets[first + i, 1] = x, panel.terms[_BIAS, i]
            targets[first + i, 2] = np.log1p(x + np.sqrt(x * (x + 2))) ** 2
    return targets


@compiled
def count_beaten(
    queries: QueryBlock,
    examples: Ints,
    targets: Floats,
    known: tuple[Ints, Ints, NDArray[np.int32]],
    ids: Ints,
    words: WordRows,
) -> NDArray[np.float64]:
    """Count the `words` that are no known answer and score below each target. A tie counts half.

    Query q has the targets `examples[q]` to `examples[q + 1]`, and the answers that `known` gives
    as starts, stops and tails. `ids` are the words' own, and ascend.
    """
    (starts, stops, tails), panel = known, _new_panel(queries)
    beaten, upcoming = np.zeros(len(targets)), np.empty_like(starts)
    for q in range(len(starts)):
        upcoming[q] = starts[q] + np.searchsorted(tails[starts[q] : stops[q]], ids[0])
    for first in range(0, len(ids), _PANEL):
        size = _fill(panel, queries.metric, words, first, min(first + _PANEL, len(ids)))
        last_id = ids[first + size - 1]
        for band in range(0, len(starts), len(panel.scores)):
            end = min(band + len(panel.scores), len(starts))
            _score_band(panel, queries, band, end - band)
            for q in range(band, end):
                scores, j = row(panel.scores, q - band), 0
                while upcoming[q] < stops[q] and tails[upcoming[q]] <= last_id:
                    while ids[first + j] < tails[upcoming[q]]:
                        j += 1
                    if ids[first + j] == tails[upcoming[q]]:
                        scores[j] = _F(np.nan)
                    upcoming[q] += 1
                for i in range(examples[q], examples[q + 1]):
                    if queries.metric == _POINCARE:
                        c = queries.lifts[q, 0]
                        beaten[i] += _count_curved(scores, panel.terms, row(targets, i), c)
                    else:
                        beaten[i] += _count_flat(scores, targets[i, 0])
    return beaten / 2


@compiled
def _new_panel(queries: QueryBlock) -> _Panel:
    vectors = np.zeros((queries.vectors.shape[1], _PANEL), np.float32)
    band = _SHORT_BAND if len(vectors) <= _SHORT_DIM else _BAND
    terms, scores = np.zeros((6, _PANEL), np.float32), np.zeros((band, _PANEL), np.float32)
    packed = np.empty((BLOCK_DEPTH, _PANEL), np.float32)
    return _Panel(vectors, packed, terms, np.zeros(1, np.float32), scores)


@compiled
def _fill(panel: _Panel, metric: int, words: WordRows, first: Index, stop: Index) -> Index:
    """Copy words into the panel, and return their number. Its other columns will score NaN."""
    vectors, terms, numbers = panel.vectors, panel.terms, words.numbers
    panel.curvature[0] = np.nan
    for j in range(stop - first):
        start, norm = np.uint64(words.positions[first + j] * words.stride), _F(0)
        for k in range(len(vectors)):
            vectors[k, j] = numbers[start + np.uint64(k)]
        for k in range(len(vectors)):
            norm += numbers[start + np.uint64(k)] ** 2
        bias = numbers[start + np.uint64(words.tail_bias)]
        terms[_NORM, j], terms[_BIAS, j] = norm, bias
        if metric == _SQUARED_DISTANCE:
            terms[_OFFSET, j] = bias - norm
        else:
            terms[_OFFSET, j] = 0 if metric == _POINCARE else bias
    for j in range(stop - first, _PANEL):
        terms[_OFFSET, j] = np.nan
    return stop - first


@compiled
def _score_band(panel: _Panel, queries: QueryBlock, first: Index, size: Index) -> None:
    scores, terms, dim = panel.scores, panel.terms, len(panel.vectors)
    for i in range(size):
        for j in range(0, _PANEL, PACKET):
            store(row(scores, i), j, load(row(terms, _OFFSET), j))
    scale = _F(2 if queries.metric == _SQUARED_DISTANCE else 1)
    band, words = row(queries.vectors, first), row(panel.vectors, 0)
    add_product(
        row(scores, 0),
        scale,
        band,
        (dim, 1),
        words,
        (size, dim, _PANEL),
        row(panel.packed, 0),
        False,
    )
    if queries.metric != _POINCARE:
        return
    norms, stretches, rises = row(terms, _NORM), row(terms, _STRETCH), row(terms, _RISE)
    for i in range(size):
        own, x = row(queries.lifts, first + i), row(scores, i)
        c = own[0]
        if c != panel.curvature[0]:
            panel.curvature[0] = c
            for j in range(_PANEL):
                stretches[j], rises[j], _, _ = lift(_F(4) * c * norms[j])
        factor, rise, height = splat(_F(-4) * c * own[1]), splat(own[2]), splat(_F(1) + own[2])
        for j in range(0, _PANEL, PACKET):
            found = factor * load(stretches, j) * load(x, j) + (height * load(rises, j) + rise)
            store(x, j, _at_least(found, splat(_TINY)))


@inlined
def _count_flat(scores: Address, target: np.float32) -> np.float32:
    tally = splat(_F(0))
    for j in range(0, _PANEL, PACKET):
        tally = _tally_below(tally, load(scores, j), splat(target))
    return total(_as_count(tally))


@inlined
def _count_curved(x: Address, terms: Floats, target: Address, c: np.float32) -> np.float32:
    """Two short loops are faster than one, whose instructions would wait for each other."""
    biases, starts, scale = row(terms, _BIAS), row(terms, _SCRATCH), splat(c * _SHRINK)
    own_x, own_bias, own_angle = splat(target[0]), splat(target[1]), splat(target[2] * _SHRINK)
    for j in range(0, _PANEL, PACKET):
        angle = scale * (load(biases, j) - own_bias) + own_angle
        store(starts, j, _chord(_at_least(angle, splat(-_SHRINK))))  # below 0, any x is too far
    # The limit is twice the x that would tie. Comparing ratios cancels the 2 and keeps ties exact.
    own_limit, tally = _eightfold(_chord(own_angle)), splat(_F(0))
    for j in range(0, _PANEL, PACKET):
        tally = _tally_below(tally, _eightfold(load(starts, j)) * own_x, load(x, j) * own_limit)
    return total(_as_count(tally))


@inlined
def _chord(squared_angle: Packet) -> Packet:
    """Return 2 (cosh(angle) - 1) for an angle up to 1.5, which is an eighth of the largest."""
    series = squared_angle * splat(_F(1 / 20160)) + splat(_F(1 / 360))
    series = series * squared_angle + splat(_F(1 / 12))
    return (series * squared_angle + splat(_F(1))) * squared_angle


@inlined
def _eightfold(chord: Packet) -> Packet:
    """Turn the `_chord` of an angle into that of eight times the angle."""
    for _ in range(3):
        chord = chord * (chord + splat(_F(4)))
    return chord


@instruction(Packet, Packet, Packet, Packet)
def _tally_below(builder: Any, tally: Any, first: Any, second: Any) -> Any:
    """Add 2 where the first is less, and 1 where they are equal. A tally holds integers."""
    tally = builder.bitcast(tally, _INTEGERS)
    for test in ("<", "<="):
        passes = builder.fcmp_ordered(test, first, second)
        tally = builder.add(tally, builder.zext(passes, _INTEGERS))
    return builder.bitcast(tally, PACKET_IR)


@instruction(Packet, Packet)
def _as_count(builder: Any, tally: Any) -> Any:
    return builder.sitofp(builder.bitcast(tally, _INTEGERS), PACKET_IR)


@instruction(Packet, Packet, Packet)
def _at_least(builder: Any, packet: Any, least: Any) -> Any:
    """Clip from below. A NaN stays."""
    return builder.select(builder.fcmp_ordered(">", least, packet), least, packet)
