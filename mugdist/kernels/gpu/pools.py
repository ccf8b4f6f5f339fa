"""Scoring the queries against their tails and shared pools, with the gradients."""

import triton
import triton.language as tl

from mugdist.kernels.gpu import losses, metrics
from mugdist.kernels.gpu.pool_words import move_words, sum_words
from mugdist.kernels.gpu.queries import write_query
from mugdist.kernels.gpu.sums import add_bias_to_sum, add_to_sum, find_sum
from mugdist.kernels.gpu.tails import measure_tails, squared_gradients
from mugdist.kernels.gpu.tiles import PRECISION, chunk_and_start, examples_of, load_tile
from mugdist.kernels.gpu.update import begin_update


@triton.jit(do_not_specialize=["n"])
def score_pools(
    example_losses: tl.tensor,  # [n]
    # [n, planes, width]: the negatives' slopes. In hyperbolic space, two more planes hold them
    # times the metric's derivatives by q.e and by |e|^2.
    slopes: tl.tensor,
    d_queries: tl.tensor,  # [n, stride]; if TAKES_POOL, this may be `queries` itself
    sums: tl.tensor,  # [any, stride]: gets the tails' gradients
    targets: tl.tensor,
    queries: tl.tensor,  # [n, stride]
    table: tl.tensor,
    used: tl.tensor,  # its negatives are [n_chunks, width]
    relations: tl.tensor,  # None if `queries` is filled already
    relation_ids: tl.tensor,  # this and the next are as in `write_queries`
    dropout: tl.tensor,
    weights: tl.tensor,  # this and the next are as in `Batch`
    log_counts: tl.tensor,
    accumulators: tl.tensor,  # this and the next are as in `differentiate_pools`
    rates: tl.tensor,
    n: tl.tensor,
    weight: tl.tensor,
    temperature: tl.tensor,
    SPEC: tl.constexpr,
    EXAMPLES: tl.constexpr,
    WORDS: tl.constexpr,
    COLUMNS: tl.constexpr,
    PAIRS: tl.constexpr,
    QUERIES: tl.constexpr,  # how many are computed at a time
    TAKES_POOL: tl.constexpr,  # whether to do the work of `differentiate_pools`, for one tile
    UPDATES_TAILS: tl.constexpr,  # those that have one use
) -> None:
    """A program takes EXAMPLES of a chunk. Its later passes find their rows in the cache."""
    chunk, first_example = chunk_and_start(SPEC.chunk, EXAMPLES)
    example, is_example = examples_of(chunk, first_example, n, SPEC, EXAMPLES)
    if relations is not None:
        first, pair = chunk * SPEC.chunk + first_example, tl.arange(0, PAIRS)[None, :]
        last = tl.max(tl.where(is_example, example, first))
        for start in range(0, tl.minimum(last + 1, n) - first, QUERIES):
            # Past the end, the last query is written again.
            some = tl.minimum(first + start + tl.arange(0, QUERIES), last)[:, None]
            write_query(queries, table, used, relations, relation_ids, dropout, some, pair, SPEC)
        tl.debug_barrier()  # the queries are read by other threads than wrote them
    query, pool = queries + example * SPEC.stride, used + 2 * n + chunk * SPEC.width
    tail_word = tl.load(used + n + example, is_example, 0)
    tail, own_slopes = table + tail_word * SPEC.pitch, slopes + example * (SPEC.planes * SPEC.width)
    head_bias = tl.load(query + SPEC.dim, is_example, 0.0)
    k2 = tl.load(query + SPEC.dim + 1, is_example & SPEC.is_curved, 1.0)
    true_weight, negatives_weight = losses.example_weights(weights, example, is_example, n)

    q_norms, of_tail = measure_tails(query, tail, is_example, k2, SPEC, COLUMNS)
    true_score = head_bias + tl.load(tail + SPEC.head_bias + 1, is_example, 0.0) + of_tail[0]
    own = query, is_example, head_bias, q_norms, k2, tail_word, table, used + 2 * n, log_counts

    log_total = tl.zeros((EXAMPLES,), tl.float32)
    if SPEC.loss != "LOGISTIC":
        highest = tl.full((EXAMPLES, WORDS), losses.LOWEST, tl.float32)
        totals = tl.zeros((EXAMPLES, WORDS), tl.float32)
        for first_word in range(0, SPEC.width, WORDS):
            j = first_word + tl.arange(0, WORDS)
            logits = _pool_scores(*own, temperature, chunk, j, SPEC, COLUMNS)[1]
            is_word = (j < SPEC.width)[None, :]
            highest, totals = losses.add_to_softmax(highest, totals, logits, is_word)
        log_total = losses.finish_softmax(highest, totals, true_score, SPEC)
    true_loss, true_slope = losses.of_true(true_score, log_total, SPEC)
    true_slope *= true_weight

    all_slopes = tl.zeros((EXAMPLES, WORDS), tl.float32)
    all_losses, all_by_query, all_by_log_k2 = all_slopes, all_slopes, all_slopes
    for first_word in range(0, SPEC.width, WORDS):
        j = first_word + tl.arange(0, WORDS)
        scores, logits, found = _pool_scores(*own, temperature, chunk, j, SPEC, COLUMNS)
        loss, slope = losses.of_negatives(scores, logits, weight, log_total[:, None], SPEC)
        mask = is_example[:, None] & (j < SPEC.width)[None, :]
        slope, at = tl.where(mask, negatives_weight[:, None] * slope, 0.0), own_slopes[:, None] + j
        tl.store(at, slope, mask)
        all_slopes += slope
        all_losses += tl.where(mask, loss, 0.0)
        if SPEC.is_curved:
            tl.store(at + SPEC.width, slope * found[1], mask)
            tl.store(at + 2 * SPEC.width, slope * found[3], mask)
            all_by_query += slope * found[2]
            all_by_log_k2 += slope * found[4]
    loss = true_weight * true_loss + negatives_weight * tl.sum(all_losses, axis=1)
    tl.store(example_losses + example, loss, is_example)

    d_query, total = d_queries + example * SPEC.stride, tl.sum(all_slopes, axis=1) + true_slope
    tl.debug_barrier()  # all threads have read the head biases and written the slopes
    # The head bias cancels in a softmax.
    tl.store(d_query + SPEC.dim, 0.0 if SPEC.loss == "SOFTMAX" else total, is_example)
    if SPEC.is_curved:
        by_product, of_itself = 1.0, tl.sum(all_by_query, axis=1) + true_slope * of_tail[2]
        d_log_k2 = tl.sum(all_by_log_k2, axis=1) + true_slope * of_tail[4]
        tl.store(d_query + SPEC.dim + 1, d_log_k2, is_example)
    else:
        by_product, of_itself = of_tail[1], total * of_tail[2]
    d_tail, is_shared = find_sum(sums, targets, n + example, is_example, SPEC)
    is_summed = is_example & is_shared if UPDATES_TAILS else is_example
    add_bias_to_sum(d_tail, true_slope, is_summed, is_shared, SPEC, 1)
    true_pull = (true_slope * of_tail[1])[:, None]
    tail_itself = (2 * true_slope * of_tail[3])[:, None]
    if UPDATES_TAILS:
        is_only = is_example & ~is_shared
        squares = squared_gradients(query, tail, is_only, true_pull, tail_itself, SPEC, COLUMNS)
        size = begin_update(
            table, accumulators, rates, tail_word, is_only, squares, true_slope, SPEC, 1
        )
    if TAKES_POOL:
        tensors = sums, targets, slopes, queries, table, used, accumulators, rates
        words = sum_words(*tensors, n, chunk, tl.arange(0, WORDS), SPEC, EXAMPLES, COLUMNS)

    for start in range(0, SPEC.dim, COLUMNS):
        k = start + tl.arange(0, COLUMNS)
        pulled = tl.zeros((EXAMPLES, COLUMNS), tl.float32)
        for first_word in range(0, SPEC.width, WORDS):
            j = first_word + tl.arange(0, WORDS)
            word = table + tl.load(pool + j, j < SPEC.width, 0) * SPEC.pitch
            pull = load_tile(own_slopes + SPEC.planes // 2 * SPEC.width, is_example, j, SPEC.width)
            e = load_tile(word, j < SPEC.width, k, SPEC.dim)
            pulled = tl.dot(pull, e, pulled, input_precision=PRECISION)
        q, t = load_tile(query, is_example, k, SPEC.dim), load_tile(tail, is_example, k, SPEC.dim)
        of_query = by_product * pulled + true_pull * t + 2 * of_itself[:, None] * q
        gradient, is_column = true_pull * q + tail_itself * t, (k < SPEC.dim)[None, :]
        if TAKES_POOL:
            move_words(slopes, queries, n, chunk, tl.arange(0, WORDS), *words, k, SPEC, EXAMPLES)
        else:
            tl.debug_barrier()  # as in `move_words`, all threads have read these columns
        tl.store(d_query[:, None] + k[None, :], of_query, is_example[:, None] & is_column)
        at = d_tail[:, None] + k[None, :]
        add_to_sum(at, gradient, is_summed[:, None] & is_column, is_shared[:, None])
        if UPDATES_TAILS:
            moved = t - size[:, None] * gradient
            tl.store(tail[:, None] + k[None, :], moved, is_only[:, None] & is_column)


@triton.jit
def _pool_scores(
    query: tl.tensor,
    is_example: tl.tensor,
    head_bias: tl.tensor,
    q_norms: tl.tensor,
    k2: tl.tensor,
    tail_word: tl.tensor,
    table: tl.tensor,
    negatives: tl.tensor,
    log_counts: tl.tensor,
    temperature: tl.tensor,
    chunk: tl.tensor,
    j: tl.tensor,
    SPEC: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tl.tuple:
    """Score the pool's words `j`.

    Return the scores and the logits, [EXAMPLES, WORDS], and what `metrics.of_products` has found.
    """
    negative, is_word = chunk * SPEC.width + j, j < SPEC.width
    words = tl.load(negatives + negative, is_word, 0)
    word = table + words * SPEC.pitch
    products = tl.zeros((query.shape[0], j.shape[0]), tl.float32)
    squares = tl.zeros((j.shape[0], COLUMNS), tl.float32)
    for start in range(0, SPEC.dim, COLUMNS):
        k = start + tl.arange(0, COLUMNS)
        q, e = load_tile(query, is_example, k, SPEC.dim), load_tile(word, is_word, k, SPEC.dim)
        products = tl.dot(q, tl.trans(e), products, input_precision=PRECISION)
        squares += e * e
    biases = head_bias[:, None] + tl.load(word + SPEC.head_bias + 1, is_word, 0.0)[None, :]
    e_norms = tl.sum(squares, axis=1)[None, :]
    found = metrics.of_products(products, q_norms[:, None], e_norms, k2[:, None], SPEC)
    scores, is_tail = biases + found[0], tail_word[:, None] == words[None, :]
    logits = losses.logits(
        scores, temperature, log_counts, negative[None, :], is_word[None, :], is_tail, SPEC
    )
    return scores, logits, found
