"""Summing the gradients of each word's uses, without sorting them or counting the words.

The sums are a buffer with one row for each use. Of a word's several uses, one holds the sum, and
all add to its row atomically. A word's only use stores its gradient in its own row, or where it
can, applies it at once. `targets`, int64[n_uses], holds the row that each use adds to, or ONLY_USE.

In a sharded step, each lent row counts as a further use, so it is not changed before its gradient
has come back. The sums of the borrowed rows come last in the buffer, ready to be sent.
"""

import triton
import triton.language as tl

ONLY_USE = tl.constexpr(-1)


@triton.jit(do_not_specialize=["n_uses", "n_own"])
def claim_words(
    holders: tl.tensor,  # int32[n_own], of which only the used entries are touched
    is_shared: tl.tensor,  # int8[n_uses]
    used: tl.tensor,
    n_uses: tl.tensor,
    n_own: tl.tensor,
    USES: tl.constexpr,
) -> None:
    """Every use offers to hold its word's sum. The stores race, and any winner will do."""
    use = tl.program_id(0) * USES + tl.arange(0, USES)
    word = tl.load(used + use, use < n_uses, -1)
    tl.store(holders + word, use, (word >= 0) & (word < n_own))
    tl.store(is_shared + use, 0, use < n_uses)


@triton.jit(do_not_specialize=["n_uses", "n_own"])
def find_holders(
    targets: tl.tensor,
    is_shared: tl.tensor,
    holders: tl.tensor,
    used: tl.tensor,
    n_uses: tl.tensor,
    n_own: tl.tensor,
    USES: tl.constexpr,
) -> None:
    """A use that lost the race shows that its word has several."""
    use = tl.program_id(0) * USES + tl.arange(0, USES)
    word = tl.load(used + use, use < n_uses, -1)
    holder = tl.load(holders + word, (word >= 0) & (word < n_own), use)
    target = tl.where(holder == use, ONLY_USE, holder)
    tl.store(targets + use, tl.where(word < n_own, target, n_uses + word - n_own), use < n_uses)
    tl.store(is_shared + holder, 1, holder != use)


@triton.jit(do_not_specialize=["n_uses", "n_stored"])
def clear_sums(
    sums: tl.tensor,  # [n_uses or more, STRIDE]
    positions: tl.tensor,  # int64[n_uses]: the table's row that each sum is for, or -1 for none
    targets: tl.tensor,
    is_shared: tl.tensor,
    used: tl.tensor,
    n_uses: tl.tensor,
    n_stored: tl.tensor,  # from this use on, a word's only use needs no sum
    STRIDE: tl.constexpr,
    USES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Zero the rows that will be added to, and make their holders add as well."""
    use = tl.program_id(0).to(tl.int64) * USES + tl.arange(0, USES)
    has_won = tl.load(targets + use, use < n_uses, 0) == ONLY_USE
    holds = tl.load(is_shared + use, use < n_uses, 0) != 0
    tl.store(
        positions + use, tl.load(used + use, has_won & (holds | (use < n_stored)), -1), use < n_uses
    )
    tl.debug_barrier()  # all threads have read `targets`
    tl.store(targets + use, use, holds)
    for start in range(0, STRIDE, COLUMNS):
        k = start + tl.arange(0, COLUMNS)[None, :]
        tl.store(sums + use[:, None] * STRIDE + k, 0.0, holds[:, None] & (k < STRIDE))


@triton.jit(do_not_specialize=["n"], do_not_specialize_on_alignment=["targets", "lent"])
def add_returned(
    sums: tl.tensor,
    alone: tl.tensor,  # int64[n]: gets the position of each row with no other use, and otherwise -1
    targets: tl.tensor,  # [n]: those of the lent rows
    lent: tl.tensor,
    returned: tl.tensor,  # [n, PITCH]: the lent rows' gradient
    n: tl.tensor,
    ROW: tl.constexpr,
    PITCH: tl.constexpr,
    STRIDE: tl.constexpr,
    USES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Add to the sums of the lent rows that have other uses too. The rest need no sum."""
    use = tl.program_id(0).to(tl.int64) * USES + tl.arange(0, USES)
    target = tl.load(targets + use, use < n, ONLY_USE)
    tl.store(alone + use, tl.load(lent + use, (use < n) & (target == ONLY_USE), -1), use < n)
    for start in range(0, ROW, COLUMNS):
        k = start + tl.arange(0, COLUMNS)[None, :]
        mask = (target != ONLY_USE)[:, None] & (k < ROW)
        gradient = tl.load(returned + use[:, None] * PITCH + k, mask, 0.0)
        tl.atomic_add(sums + target[:, None] * STRIDE + k, gradient, mask, sem="relaxed")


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
