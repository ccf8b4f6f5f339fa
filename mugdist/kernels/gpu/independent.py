"""Scoring the queries against their tails and independent negatives, with the gradients."""

import triton
import triton.language as tl

from mugdist.kernels.gpu import losses, metrics
from mugdist.kernels.gpu.sums import add_bias_to_sum, add_to_sum, find_sum


@triton.jit(do_not_specialize=["n"])
def score_independent(
    example_losses: tl.tensor,  # [n]
    d_queries: tl.tensor,  # [n, stride]
    sums: tl.tensor,  # [any, stride]: gets the gradients of the tails and the negatives
    targets: tl.tensor,
    queries: tl.tensor,
    table: tl.tensor,
    used: tl.tensor,  # its negatives are [n, width]
    weights: tl.tensor,  # this and the next are as in `Batch`
    log_counts: tl.tensor,
    n: tl.tensor,
    weight: tl.tensor,
    temperature: tl.tensor,
    SPEC: tl.constexpr,
    WORDS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """A program takes one example: its negatives and then its tail, WORDS at a time.

    COLUMNS covers the dimension.
    """
    example, k = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    query, d_query = queries + example * SPEC.stride, d_queries + example * SPEC.stride
    q, tail = tl.load(query + k, k < SPEC.dim, 0.0)[None, :], tl.load(used + n + example)
    own = q, tl.load(query + SPEC.dim), tl.load(query + SPEC.dim + 1, SPEC.is_curved, 0.0)
    true_weight, negatives_weight = losses.example_weights(weights, example, example >= 0, n)

    log_total = 0.0
    if SPEC.loss != "LOGISTIC":
        highest = tl.full((WORDS,), losses.LOWEST, tl.float32)
        totals = tl.zeros((WORDS,), tl.float32)
        for start in range(0, SPEC.width, WORDS):
            j = start + tl.arange(0, WORDS)
            negative, is_word = example * SPEC.width + j, j < SPEC.width
            words = tl.load(used + 2 * n + negative, is_word, 0)
            scores = _word_scores(*own, table, words, is_word, SPEC)[1]
            logits = losses.logits(
                scores, temperature, log_counts, negative, is_word, words == tail, SPEC
            )
            highest, totals = losses.add_to_softmax(highest, totals, logits, is_word)
        alone = tl.zeros((1,), tl.int64)
        true_score = tl.sum(_word_scores(*own, table, tail + alone, alone == 0, SPEC)[1])
        log_total = losses.finish_softmax(highest, totals, true_score, SPEC)

    of_query = tl.zeros((WORDS, COLUMNS), tl.float32)
    all_slopes, all_losses = tl.zeros((WORDS,), tl.float32), tl.zeros((WORDS,), tl.float32)
    d_log_k2 = tl.zeros((WORDS,), tl.float32)
    for start in range(0, SPEC.width + 1, WORDS):
        j = start + tl.arange(0, WORDS)
        negative, is_word, is_tail = example * SPEC.width + j, j <= SPEC.width, j == SPEC.width
        use = tl.where(is_tail, n + example, 2 * n + negative)
        words = tl.load(used + use, is_word, 0)
        e, scores, found = _word_scores(*own, table, words, is_word, SPEC)
        logits = losses.logits(
            scores, temperature, log_counts, negative, j < SPEC.width, words == tail, SPEC
        )
        true_loss, true_slope = losses.of_true(scores, log_total, SPEC)
        loss, slope = losses.of_negatives(scores, logits, weight, log_total, SPEC)
        loss = tl.where(is_tail, true_weight * true_loss, negatives_weight * loss)
        slope = tl.where(is_tail, true_weight * true_slope, negatives_weight * slope)
        slope = tl.where(is_word, slope, 0.0)
        all_losses += tl.where(is_word, loss, 0.0)
        all_slopes += slope

        _, by_product, by_query, by_word, by_log_k2 = found
        pull = (slope * by_product)[:, None]
        d_word, is_shared = find_sum(sums, targets, use, is_word, SPEC)
        of_word = pull * q + (2 * slope * by_word)[:, None] * e
        mask = is_word[:, None] & (k < SPEC.dim)[None, :]
        add_to_sum(d_word[:, None] + k[None, :], of_word, mask, is_shared[:, None])
        add_bias_to_sum(d_word, slope, is_word, is_shared, SPEC, 1)
        of_query += pull * e + (2 * slope * by_query)[:, None] * q
        d_log_k2 += slope * by_log_k2
    tl.store(d_query + k, tl.sum(of_query, axis=0), k < SPEC.dim)
    # The head bias cancels in a softmax.
    tl.store(d_query + SPEC.dim, 0.0 if SPEC.loss == "SOFTMAX" else tl.sum(all_slopes))
    if SPEC.is_curved:
        tl.store(d_query + SPEC.dim + 1, tl.sum(d_log_k2))
    tl.store(example_losses + example, tl.sum(all_losses))


@triton.jit
def _word_scores(
    q: tl.tensor,
    head_bias: tl.tensor,
    k2: tl.tensor,
    table: tl.tensor,
    words: tl.tensor,
    is_word: tl.tensor,
    SPEC: tl.constexpr,
) -> tl.tuple:
    """Score q, [1, COLUMNS], against the words.

    Return their vectors, [WORDS, COLUMNS], their scores, and what `metrics.of_terms` has found.
    """
    word, k = table + words * SPEC.pitch, tl.arange(0, q.shape[1])[None, :]
    e = tl.load(word[:, None] + k, is_word[:, None] & (k < SPEC.dim), 0.0)
    total = tl.sum(metrics.terms(q, e, SPEC), axis=1)
    found = metrics.of_terms(total, tl.sum(q * q), tl.sum(e * e, axis=1), k2, SPEC)
    return e, head_bias + tl.load(word + SPEC.head_bias + 1, is_word, 0.0) + found[0], found
