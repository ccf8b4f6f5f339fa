"""Scoring a chunk against its negatives, which are a shared pool or independent.

Both functions write `d_queries`, the heads' slopes, and in hyperbolic space `d_log_k2`.
"""

from typing import NamedTuple

import numpy as np

from mugdist.kernels.fused import curved_pool, metrics, products, vectors
from mugdist.kernels.fused.curved_pool import Partials
from mugdist.kernels.fused.losses import NO_SCORE, negatives_to_slopes
from mugdist.kernels.fused.packets import Address, row, shift
from mugdist.kernels.fused.products import FactorBuffers, Operands
from mugdist.kernels.fused.state import Buffers, StepData, is_final, row_of_use
from mugdist.kernels.fused.update import (
    PREFETCH_DISTANCE,
    GradientTarget,
    apply_gradient,
    prefetch_state,
)
from mugdist.numerics.jit import Floats, Index, Real, inlined


class Chunk(NamedTuple):
    """The buffers of the examples that a lane is working on.

    A word's vector is copied in, and is later replaced by its gradient.
    """

    start: int
    length: int
    queries: Address  # [columns, size]; columns is the length rounded up to whole tiles
    d_queries: Address  # [length, size]
    spare: Address  # [columns, size]
    heads: Address  # [length, size]
    tails: Address  # [length, size]: at first, what `negated_metric` keeps
    # [width, size]: the pool, or what `negated_metric` keeps of one example's negatives.
    negatives: Address
    # [columns, size]: in hyperbolic space, G(x, r) before its translation. Relation prediction
    # reuses this and `d_queries`.
    moved: Address


class PoolScratch(NamedTuple):
    terms: Floats  # [columns]: the part of a score that depends on the query alone
    scores: Floats  # [width, columns]
    word_terms: Floats  # [width]: the part of a score that depends on the word alone
    partials: Partials


@inlined
def score_pool(
    step: StepData, work: Buffers, chunk: Chunk, scratch: PoolScratch, room: FactorBuffers
) -> Real:
    """Score the chunk against its shared pool, compute the gradients, and return the loss.

    This takes three matrix products.
    """
    n, size, scores = len(step.relation_ids), work.queries.shape[1], scratch.scores
    width, start, length = len(scores), chunk.start, chunk.length
    first_use, (a, b) = 2 * n + start // step.chunk * width, metrics.factors(step.metric)
    operands = Operands(chunk.queries, chunk.negatives, scores, length, size)

    _take_pool(step, chunk, scratch, first_use, size)
    products.add_scores(operands, a, room)
    if step.metric == metrics.POINCARE:
        k2 = work.k2[start : start + length]
        curved_pool.to_metrics(scores, scratch.partials, chunk.queries, chunk.negatives, k2, size)
        for j in range(width):
            for i in range(length):
                scores[j, i] += scratch.terms[i] + scratch.word_terms[j]
    loss = negatives_to_slopes(step, work, scores, (start, length), first_use, chunk.spare)
    head_slopes = work.slopes[start : start + length]
    for i in range(length):
        head_slopes[i] = 0
    for j in range(width):
        total = np.float32(0)
        for i in range(length):
            head_slopes[i] += scores[j, i]
            total += scores[j, i]
        work.slopes[first_use + j] = total

    # A gradient is a multiple of the vector itself, plus a weighted sum of those that it met.
    of_queries, of_words = scratch.terms, scratch.word_terms
    if step.metric == metrics.POINCARE:
        d_log_k2 = work.d_log_k2[start : start + length]
        curved_pool.to_weights(scores, scratch.partials, of_queries, of_words, d_log_k2)
    else:
        for i in range(length):
            of_queries[i] = -(b + b) * head_slopes[i]
        for j in range(width):
            of_words[j] = -(b + b) * work.slopes[first_use + j]
    for i in range(length):
        d_query, query = shift(chunk.d_queries, i * size), shift(chunk.queries, i * size)
        vectors.scale(d_query, of_queries[i], query, size)
    products.add_to_queries(chunk.d_queries, operands, a, room)
    for j in range(width):
        word = shift(chunk.negatives, j * size)
        vectors.scale(word, of_words[j], word, size)
    products.add_to_words(chunk.negatives, operands, a, room)
    return loss


@inlined
def _take_pool(
    step: StepData, chunk: Chunk, scratch: PoolScratch, first_use: Index, size: Index
) -> None:
    """Copy the pool into the chunk, and start its scores with all but the products."""
    (_, b), is_curved = metrics.factors(step.metric), step.metric == metrics.POINCARE
    # In flat space, score = head_bias - b |q|^2 + a q.e + tail_bias - b |e|^2.
    for j in range(len(scratch.scores)):
        word = row_of_use(step, first_use + j)
        ahead = row_of_use(step, first_use + j + PREFETCH_DISTANCE)
        norm = vectors.pad(shift(chunk.negatives, j * size), word, step.dim // 2, ahead)
        scratch.word_terms[j] = term = word[step.head_bias + 1] - b * norm
        _start_scores(row(scratch.scores, j), scratch.terms, term, chunk.length, is_curved)


@inlined
def _start_scores(
    scores: Address, terms: Floats, word_term: np.float32, length: Index, is_curved: bool
) -> None:
    """Write what one word's products are added to. A curved metric needs the bare products."""
    for i in range(len(terms)):
        start = np.float32(0) if is_curved else terms[i] + word_term
        scores[i] = start if i < length else NO_SCORE


@inlined
def score_independent(step: StepData, work: Buffers, target: GradientTarget, chunk: Chunk) -> Real:
    """Score each example against its own negatives, compute the gradients, and return the loss.

    A negative whose row has no other use is updated at once. `merge.py` recomputes the gradients of
    the others, unless they are stored.
    """
    n, dim, size = len(step.relation_ids), step.dim, work.queries.shape[1]
    loss: Real = 0.0
    for i in range(chunk.length):
        example = chunk.start + i
        query, d_query = shift(chunk.queries, i * size), shift(chunk.d_queries, i * size)
        first_use, head_bias = (
            2 * n + example * step.width,
            row_of_use(step, example)[step.head_bias],
        )
        slopes, k2 = work.slopes[first_use : first_use + step.width], work.k2[example]
        for j in range(step.width):
            word, kept = row_of_use(step, first_use + j), shift(chunk.negatives, j * size)
            ahead = row_of_use(step, first_use + j + PREFETCH_DISTANCE)
            prefetch_state(target, step.slots[first_use + j])
            negated = metrics.negated_metric(step.metric, kept, query, word, k2, dim // 2, ahead)
            slopes[j] = head_bias + word[step.head_bias + 1] - negated
        scores = slopes.reshape(-1, 1)
        loss += negatives_to_slopes(step, work, scores, (example, 1), first_use, chunk.spare)
        vectors.clear(d_query, size)
        total, work.d_log_k2[example] = np.float32(0), 0
        for j in range(step.width):
            use, d_word = first_use + j, shift(chunk.negatives, j * size)
            work.d_log_k2[example] += metrics.pass_back(
                step.metric, d_word, slopes[j], query, d_query, k2, size
            )
            total += slopes[j]
            if is_final(step, work, use):
                ahead = row_of_use(step, use + step.width)
                d_biases = np.float32(0), slopes[j]
                apply_gradient(target, step.slots[use], d_word, step.head_bias, d_biases, ahead)
            elif use < len(work.d_uses):
                vectors.copy(row(work.d_uses, use), d_word, size)
        work.slopes[example] = total
    return loss
