"""The gradients of a pool's words.

Most of those words have no other use in the step, so no other program reads their rows. They are
updated here, and their gradients never go to memory. Adagrad needs a gradient's length before it
can move the row, so the gradient is computed twice.
"""

import triton
import triton.language as tl

from mugdist.kernels.gpu import metrics
from mugdist.kernels.gpu.sums import add_bias_to_sum, add_to_sum, find_sum
from mugdist.kernels.gpu.tiles import PRECISION, chunk_and_start, examples_of, load_tile
from mugdist.kernels.gpu.update import begin_update


@triton.jit(do_not_specialize=["n"])
def differentiate_pools(
    sums: tl.tensor,  # [any, stride]: gets the gradients of the words that are not updated here
    targets: tl.tensor,
    slopes: tl.tensor,  # from `score_pools`
    queries: tl.tensor,
    table: tl.tensor,
    used: tl.tensor,
    accumulators: tl.tensor,  # Adagrad's
    rates: tl.tensor,
    n: tl.tensor,
    SPEC: tl.constexpr,
    EXAMPLES: tl.constexpr,
    WORDS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """A program takes WORDS of a chunk's pool."""
    chunk, first_word = chunk_and_start(SPEC.width, WORDS)
    tensors = sums, targets, slopes, queries, table, used, accumulators, rates
    j = first_word + tl.arange(0, WORDS)
    word, of_itself, is_only, size = sum_words(*tensors, n, chunk, j, SPEC, EXAMPLES, COLUMNS)
    for start in range(0, SPEC.dim, COLUMNS):
        k = start + tl.arange(0, COLUMNS)
        move_words(slopes, queries, n, chunk, j, word, of_itself, is_only, size, k, SPEC, EXAMPLES)


@triton.jit
def sum_words(
    sums: tl.tensor,
    targets: tl.tensor,
    slopes: tl.tensor,
    queries: tl.tensor,
    table: tl.tensor,
    used: tl.tensor,
    accumulators: tl.tensor,
    rates: tl.tensor,
    n: tl.tensor,
    chunk: tl.tensor,
    j: tl.tensor,
    SPEC: tl.constexpr,
    EXAMPLES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tl.tuple:
    """Sum the gradients of the words `j` of a chunk's pool, or begin to apply them.

    Return `word`, `of_itself`, `is_only` and `size`, each [WORDS], for `move_words`.
    """
    use, is_word = 2 * n + chunk * SPEC.width + j, j < SPEC.width
    position = tl.load(used + use, is_word, 0)
    word = table + position * SPEC.pitch
    d_word, is_shared = find_sum(sums, targets, use, is_word, SPEC)
    is_summed = is_word & is_shared
    d_bias, of_itself = _slope_totals(slopes, n, chunk, j, SPEC, EXAMPLES)
    add_bias_to_sum(d_word, d_bias, is_summed, is_shared, SPEC, 1)
    own = slopes, queries, n, chunk, j, word, of_itself

    squares = tl.zeros((j.shape[0], COLUMNS), tl.float32)
    for start in range(0, SPEC.dim, COLUMNS):
        k = start + tl.arange(0, COLUMNS)
        gradient = _gradient(*own, is_word, k, SPEC, EXAMPLES)[1]
        mask = is_summed[:, None] & (k < SPEC.dim)[None, :]
        add_to_sum(d_word[:, None] + k[None, :], gradient, mask, is_shared[:, None])
        squares += gradient * gradient

    is_only, state = is_word & ~is_summed, (table, accumulators, rates, position)
    size = begin_update(*state, is_only, tl.sum(squares, axis=1), d_bias, SPEC, 1)
    return word, of_itself, is_only, size


@triton.jit
def move_words(
    slopes: tl.tensor,
    queries: tl.tensor,
    n: tl.tensor,
    chunk: tl.tensor,
    j: tl.tensor,
    word: tl.tensor,  # the address of each row
    of_itself: tl.tensor,  # as `_slope_totals` gives it
    is_only: tl.tensor,  # whether this is the word's only use
    size: tl.tensor,  # of Adagrad's step
    k: tl.tensor,
    SPEC: tl.constexpr,
    EXAMPLES: tl.constexpr,
) -> None:
    """Update the columns `k` of the words that have one use."""
    own = slopes, queries, n, chunk, j, word, of_itself
    e, gradient = _gradient(*own, is_only, k, SPEC, EXAMPLES)
    tl.debug_barrier()  # all threads have read these columns
    mask = is_only[:, None] & (k < SPEC.dim)[None, :]
    tl.store(word[:, None] + k[None, :], e - size[:, None] * gradient, mask)


@triton.jit
def _slope_totals(
    slopes: tl.tensor,
    n: tl.tensor,
    chunk: tl.tensor,
    j: tl.tensor,
    SPEC: tl.constexpr,
    EXAMPLES: tl.constexpr,
) -> tl.tuple:
    """Return the gradient of each word's bias, and its own vector's factor in its gradient."""
    all_slopes = tl.zeros((EXAMPLES, j.shape[0]), tl.float32)
    all_by_word = all_slopes
    for start in range(0, SPEC.chunk, EXAMPLES):
        example, is_example = examples_of(chunk, start, n, SPEC, EXAMPLES)
        own_slopes = slopes + example * (SPEC.planes * SPEC.width)
        all_slopes += load_tile(own_slopes, is_example, j, SPEC.width)
        if SPEC.is_curved:
            all_by_word += load_tile(own_slopes + 2 * SPEC.width, is_example, j, SPEC.width)
    total = tl.sum(all_slopes, axis=0)
    if SPEC.is_curved:
        by_word = tl.sum(all_by_word, axis=0)
    else:
        by_word = metrics.flat_factors(SPEC)[1] * total
    return total, 2 * by_word


@triton.jit
def _gradient(
    slopes: tl.tensor,
    queries: tl.tensor,
    n: tl.tensor,
    chunk: tl.tensor,
    j: tl.tensor,
    word: tl.tensor,
    of_itself: tl.tensor,
    is_wanted: tl.tensor,
    k: tl.tensor,
    SPEC: tl.constexpr,
    EXAMPLES: tl.constexpr,
) -> tl.tuple:
    """Return the columns `k` of the words' vectors and of their gradients, [WORDS, COLUMNS]."""
    pulled = tl.zeros((j.shape[0], k.shape[0]), tl.float32)
    for start in range(0, SPEC.chunk, EXAMPLES):
        example, is_example = examples_of(chunk, start, n, SPEC, EXAMPLES)
        pulls = slopes + (example * SPEC.planes + SPEC.planes // 2) * SPEC.width
        pull = load_tile(pulls, is_example, j, SPEC.width)
        q = load_tile(queries + example * SPEC.stride, is_example, k, SPEC.dim)
        pulled = tl.dot(tl.trans(pull), q, pulled, input_precision=PRECISION)
    if not SPEC.is_curved:
        pulled *= metrics.flat_factors(SPEC)[0]
    e = load_tile(word, is_wanted, k, SPEC.dim)
    return e, pulled + of_itself[:, None] * e
