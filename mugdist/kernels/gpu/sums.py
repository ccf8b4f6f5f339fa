"""Summing the gradients of each word's uses, without sorting them or counting the words.

The sums are a buffer with one row for each use. Of a word's several uses, one lends its row, and
all add to that row atomically. A word's only use stores its gradient in its own row, or where it
can, applies it at once.
`targets`, int64[n_uses], holds the row that each use adds to, or ONLY_USE.
"""

import triton
import triton.language as tl

ONLY_USE = tl.constexpr(-1)


@triton.jit(do_not_specialize=["n_uses"])
def claim_words(
    lenders: tl.tensor,  # int32[n_words], of which only the used entries are touched
    is_lent: tl.tensor,  # int8[n_uses]
    used: tl.tensor,
    n_uses: tl.tensor,
    USES: tl.constexpr,
) -> None:
    """Every use offers its row to its word. The stores race, and any winner will do."""
    use = tl.program_id(0) * USES + tl.arange(0, USES)
    tl.store(lenders + tl.load(used + use, use < n_uses, 0), use, use < n_uses)
    tl.store(is_lent + use, 0, use < n_uses)


@triton.jit(do_not_specialize=["n_uses"])
def mark_lent_rows(
    targets: tl.tensor,
    is_lent: tl.tensor,
    lenders: tl.tensor,
    used: tl.tensor,
    n_uses: tl.tensor,
    USES: tl.constexpr,
) -> None:
    """A use that lost the race shows that its word has several."""
    use = tl.program_id(0) * USES + tl.arange(0, USES)
    lender = tl.load(lenders + tl.load(used + use, use < n_uses, 0), use < n_uses, 0)
    tl.store(targets + use, tl.where(lender == use, ONLY_USE, lender), use < n_uses)
    tl.store(is_lent + lender, 1, (use < n_uses) & (lender != use))


@triton.jit(do_not_specialize=["n_uses", "n_stored"])
def clear_lent_rows(
    sums: tl.tensor,  # [n_uses, STRIDE]
    positions: tl.tensor,  # int64[n_uses]: the table's row that each sum is for, or -1 for none
    targets: tl.tensor,
    is_lent: tl.tensor,
    used: tl.tensor,
    n_uses: tl.tensor,
    n_stored: tl.tensor,  # a later use that is its word's only one needs no sum
    STRIDE: tl.constexpr,
    USES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Zero the rows that will be added to, and make their lenders add as well."""
    use = tl.program_id(0).to(tl.int64) * USES + tl.arange(0, USES)
    has_won = tl.load(targets + use, use < n_uses, 0) == ONLY_USE
    lends = tl.load(is_lent + use, use < n_uses, 0) != 0
    tl.store(
        positions + use, tl.load(used + use, has_won & (lends | (use < n_stored)), -1), use < n_uses
    )
    tl.debug_barrier()  # all threads have read `targets`
    tl.store(targets + use, use, lends)
    for start in range(0, STRIDE, COLUMNS):
        k = start + tl.arange(0, COLUMNS)[None, :]
        tl.store(sums + use[:, None] * STRIDE + k, 0.0, lends[:, None] & (k < STRIDE))


@triton.jit
def find_sum(
    sums: tl.tensor, targets: tl.tensor, use: tl.tensor, is_use: tl.tensor, SPEC: tl.constexpr
) -> tl.tuple:
    """Return where the gradient of `use` goes, and whether other uses add to it too."""
    target = tl.load(targets + use, is_use, ONLY_USE)
    is_shared = target != ONLY_USE
    return sums + tl.where(is_shared, target, use) * SPEC.stride, is_shared


@triton.jit
def add_to_sum(at: tl.tensor, values: tl.tensor, mask: tl.tensor, is_shared: tl.tensor) -> None:
    tl.store(at, values, mask & ~is_shared)
    tl.atomic_add(at, values, mask & is_shared, sem="relaxed")


@triton.jit
def add_bias_to_sum(
    row: tl.tensor,
    slope: tl.tensor,
    is_use: tl.tensor,
    is_shared: tl.tensor,
    SPEC: tl.constexpr,
    BIAS: tl.constexpr,
) -> None:
    """BIAS is 0 for the head bias and 1 for the tail bias. The others have no gradient."""
    for column in tl.static_range(tl.constexpr(SPEC.dim), tl.constexpr(SPEC.row)):
        if column == SPEC.head_bias + BIAS:
            add_to_sum(row + column, slope, is_use, is_shared)
        else:
            tl.store(row + column, 0.0, is_use & ~is_shared)
