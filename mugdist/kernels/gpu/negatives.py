"""Scoring the negatives, and their gradients. A slope is the derivative of the loss by a score."""

import triton
import triton.language as tl

from mugdist.kernels.gpu.transform import softplus

# Three tensor-core products in place of one keep float32's digits. With one, |q|^2 - 2 q.e + |e|^2
# would lose the small distances.
_PRECISION = tl.constexpr("tf32x3")


@triton.jit(do_not_specialize=["n"])
def score_pools(
    slopes: tl.tensor,  # [n, WIDTH]
    losses: tl.tensor,  # [n_programs]
    queries: tl.tensor,
    table: tl.tensor,
    negatives: tl.tensor,  # [n_chunks, WIDTH]: rows of `table`
    n: tl.tensor,
    weight: tl.tensor,
    DIM: tl.constexpr,
    CHUNK: tl.constexpr,
    WIDTH: tl.constexpr,
    EXAMPLES: tl.constexpr,
    WORDS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """A program scores EXAMPLES of a chunk against WORDS of its pool."""
    chunk, first_example = _chunk_and_start(CHUNK, EXAMPLES)
    example, is_example = _examples(chunk, first_example, n, CHUNK, EXAMPLES)
    j = tl.program_id(1) * WORDS + tl.arange(0, WORDS)
    query = queries + example * (DIM + 2)
    word = table + tl.load(negatives + chunk * WIDTH + j, j < WIDTH, 0) * (DIM + 2)
    products = tl.zeros((EXAMPLES, WORDS), tl.float32)
    query_terms = tl.load(query + DIM, is_example, 0.0)
    word_terms = tl.load(word + DIM + 1, j < WIDTH, 0.0)
    for start in range(0, DIM, COLUMNS):
        k = start + tl.arange(0, COLUMNS)
        q, e = _load_tile(query, is_example, k, DIM), _load_tile(word, j < WIDTH, k, DIM)
        products = tl.dot(q, tl.trans(e), products, input_precision=_PRECISION)
        query_terms -= tl.sum(q * q, axis=1)
        word_terms -= tl.sum(e * e, axis=1)
    scores = query_terms[:, None] + 2 * products + word_terms[None, :]
    mask = is_example[:, None] & (j < WIDTH)[None, :]
    tl.store(slopes + example[:, None] * WIDTH + j[None, :], weight * tl.sigmoid(scores), mask)
    program = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)
    tl.store(losses + program, weight * tl.sum(tl.where(mask, softplus(scores), 0.0)))


@triton.jit(do_not_specialize=["n"])
def pull_queries(
    d_queries: tl.tensor,  # [n, DIM + 2]
    slopes: tl.tensor,
    queries: tl.tensor,
    table: tl.tensor,
    negatives: tl.tensor,
    n: tl.tensor,
    DIM: tl.constexpr,
    CHUNK: tl.constexpr,
    WIDTH: tl.constexpr,
    EXAMPLES: tl.constexpr,
    WORDS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """2 sum over the pool of slope * (e - q), for COLUMNS of EXAMPLES."""
    chunk, first_example = _chunk_and_start(CHUNK, EXAMPLES)
    example, is_example = _examples(chunk, first_example, n, CHUNK, EXAMPLES)
    k = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    pulled, total = tl.zeros((EXAMPLES, COLUMNS), tl.float32), tl.zeros((EXAMPLES,), tl.float32)
    for start in range(0, WIDTH, WORDS):
        j = start + tl.arange(0, WORDS)
        word = table + tl.load(negatives + chunk * WIDTH + j, j < WIDTH, 0) * (DIM + 2)
        slope = _load_tile(slopes + example * WIDTH, is_example, j, WIDTH)
        e = _load_tile(word, j < WIDTH, k, DIM)
        pulled = tl.dot(slope, e, pulled, input_precision=_PRECISION)
        total += tl.sum(slope, axis=1)
    own, out = queries + example * (DIM + 2), d_queries + example * (DIM + 2)
    _store_gradient(out, own, is_example, k, pulled, total, DIM, DIM)


@triton.jit(do_not_specialize=["n"])
def pull_pools(
    d_negatives: tl.tensor,  # [n_chunks * WIDTH, DIM + 2]
    slopes: tl.tensor,
    queries: tl.tensor,
    table: tl.tensor,
    negatives: tl.tensor,
    n: tl.tensor,
    DIM: tl.constexpr,
    CHUNK: tl.constexpr,
    WIDTH: tl.constexpr,
    EXAMPLES: tl.constexpr,
    WORDS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """2 sum over the chunk of slope * (q - e), for COLUMNS of WORDS."""
    chunk, first_word = _chunk_and_start(WIDTH, WORDS)
    j = first_word + tl.arange(0, WORDS)
    k = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    pulled, total = tl.zeros((WORDS, COLUMNS), tl.float32), tl.zeros((WORDS,), tl.float32)
    for start in range(0, CHUNK, EXAMPLES):
        example, is_example = _examples(chunk, start, n, CHUNK, EXAMPLES)
        slope = _load_tile(slopes + example * WIDTH, is_example, j, WIDTH)
        q = _load_tile(queries + example * (DIM + 2), is_example, k, DIM)
        pulled = tl.dot(tl.trans(slope), q, pulled, input_precision=_PRECISION)
        total += tl.sum(slope, axis=0)
    own = table + tl.load(negatives + chunk * WIDTH + j, j < WIDTH, 0) * (DIM + 2)
    out = d_negatives + (chunk * WIDTH + j) * (DIM + 2)
    _store_gradient(out, own, j < WIDTH, k, pulled, total, DIM, DIM + 1)


@triton.jit
def score_independent(
    d_queries: tl.tensor,  # [n, DIM + 2]
    d_negatives: tl.tensor,  # [n * WIDTH, DIM + 2]
    losses: tl.tensor,  # [n]
    queries: tl.tensor,
    table: tl.tensor,
    negatives: tl.tensor,  # [n, WIDTH]
    weight: tl.tensor,
    DIM: tl.constexpr,
    WIDTH: tl.constexpr,
    WORDS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """A program takes one example, and its negatives WORDS at a time. COLUMNS covers DIM."""
    example, k = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    query, d_query = queries + example * (DIM + 2), d_queries + example * (DIM + 2)
    q, head_bias = tl.load(query + k, k < DIM, 0.0), tl.load(query + DIM)
    pulled = tl.zeros((WORDS, COLUMNS), tl.float32)
    total, loss = tl.zeros((WORDS,), tl.float32), tl.zeros((WORDS,), tl.float32)
    for start in range(0, WIDTH, WORDS):
        j = start + tl.arange(0, WORDS)
        word = table + tl.load(negatives + example * WIDTH + j, j < WIDTH, 0) * (DIM + 2)
        difference = q[None, :] - _load_tile(word, j < WIDTH, k, DIM)
        tail_bias = tl.load(word + DIM + 1, j < WIDTH, 0.0)
        score = head_bias + tail_bias - tl.sum(difference * difference, axis=1)
        slope = tl.where(j < WIDTH, weight * tl.sigmoid(score), 0.0)
        gradient = 2 * slope[:, None] * difference
        d_word = d_negatives + (example * WIDTH + j) * (DIM + 2)
        tl.store(d_word[:, None] + k[None, :], gradient, (j < WIDTH)[:, None] & (k < DIM)[None, :])
        tl.store(d_word + DIM, 0.0, j < WIDTH)
        tl.store(d_word + DIM + 1, slope, j < WIDTH)
        pulled -= gradient
        total += slope
        loss += tl.where(j < WIDTH, softplus(score), 0.0)
    tl.store(d_query + k, tl.sum(pulled, axis=0), k < DIM)
    tl.store(d_query + DIM, tl.sum(total))
    tl.store(losses + example, weight * tl.sum(loss))


@triton.jit
def _chunk_and_start(PER_CHUNK: tl.constexpr, TILE: tl.constexpr) -> tl.tuple:
    """The first axis of programs runs over chunks, and within each over its tiles."""
    tiles: tl.constexpr = (PER_CHUNK + TILE - 1) // TILE
    return (tl.program_id(0) // tiles).to(tl.int64), tl.program_id(0) % tiles * TILE


@triton.jit
def _examples(
    chunk: tl.tensor, start: tl.tensor, n: tl.tensor, CHUNK: tl.constexpr, EXAMPLES: tl.constexpr
) -> tl.tuple:
    i = start + tl.arange(0, EXAMPLES)
    return chunk * CHUNK + i, (i < CHUNK) & (chunk * CHUNK + i < n)


@triton.jit
def _load_tile(rows: tl.tensor, is_row: tl.tensor, k: tl.tensor, LIMIT: tl.constexpr) -> tl.tensor:
    return tl.load(rows[:, None] + k[None, :], is_row[:, None] & (k < LIMIT)[None, :], 0.0)


@triton.jit
def _store_gradient(
    out: tl.tensor,
    own: tl.tensor,
    is_row: tl.tensor,
    k: tl.tensor,
    pulled: tl.tensor,
    total: tl.tensor,
    DIM: tl.constexpr,
    BIAS: tl.constexpr,
) -> None:
    """Column BIAS gets the summed slopes, and the other bias zero."""
    gradient = 2 * (pulled - total[:, None] * _load_tile(own, is_row, k, DIM))
    tl.store(out[:, None] + k[None, :], gradient, is_row[:, None] & (k < DIM)[None, :])
    if tl.program_id(1) == 0:
        tl.store(out + BIAS, total, is_row)
        tl.store(out + (2 * DIM + 1 - BIAS), 0.0, is_row)
