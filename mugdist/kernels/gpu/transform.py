"""q(x, r), the positive's loss, and their gradients; `model/geometry.py` is the definition.

A program takes EXAMPLES examples, each as its two halves: tiles of [EXAMPLES, PAIRS].
"""

import triton
import triton.language as tl

from mugdist.model import geometry

_PAIR_EPSILON = tl.constexpr(geometry.PAIR_EPSILON)


@triton.jit(do_not_specialize=["n"])
def write_queries(
    queries: tl.tensor,  # [n, DIM + 2]: q, then the head's bias
    table: tl.tensor,
    used: tl.tensor,  # [n_uses]: rows of `table`; heads, then tails, then negatives
    relations: tl.tensor,  # [n_relations, PARTS, DIM]
    relation_ids: tl.tensor,
    n: tl.tensor,
    ARCHITECTURE: tl.constexpr,
    PARTS: tl.constexpr,
    DIM: tl.constexpr,
    EXAMPLES: tl.constexpr,
    PAIRS: tl.constexpr,
) -> None:
    example, is_real, pair, mask = _tile(n, DIM, EXAMPLES, PAIRS)
    head = table + tl.load(used + example, is_real, 0) * (DIM + 2)
    relation = relations + tl.load(relation_ids + example, is_real, 0) * (PARTS * DIM) + pair
    x0, x1 = _load_halves(head + pair, mask, DIM)
    c, s, _ = _unit_pairs(relation + DIM, mask, DIM)
    if ARCHITECTURE == "RefE":
        y0, y1 = _reflect(x0, x1, c, s)
    else:
        y0, y1 = _rotate(x0, x1, c, s)
    if ARCHITECTURE == "AttE":
        c, s, _ = _unit_pairs(relation + 2 * DIM, mask, DIM)
        z0, z1 = _reflect(x0, x1, c, s)
        a0, a1 = _load_halves(relation + 3 * DIM, mask, DIM)
        weight = tl.sigmoid(_dot(a0, a1, y0 - z0, y1 - z1) * DIM**-0.5)
        y0, y1 = z0 + weight * (y0 - z0), z1 + weight * (y1 - z1)
    t0, t1 = _load_halves(relation, mask, DIM)
    query = queries + example * (DIM + 2)
    _store_halves(query + pair, y0 + t0, y1 + t1, mask, DIM)
    tl.store(query + DIM, tl.load(head + DIM, is_real), is_real)


@triton.jit(do_not_specialize=["n"])
def finish_examples(
    d_uses: tl.tensor,  # [n_uses, DIM + 2]: the heads' and tails' rows are written
    d_relations: tl.tensor,  # [n, PARTS, DIM]: each example's own
    losses: tl.tensor,  # [n]: of the positives
    d_queries: tl.tensor,  # [n, DIM + 2]: what the negatives gave
    queries: tl.tensor,
    table: tl.tensor,
    used: tl.tensor,
    relations: tl.tensor,
    relation_ids: tl.tensor,
    n: tl.tensor,
    ARCHITECTURE: tl.constexpr,
    PARTS: tl.constexpr,
    DIM: tl.constexpr,
    EXAMPLES: tl.constexpr,
    PAIRS: tl.constexpr,
) -> None:
    """Score the true tail, and carry the query's gradient back to the head and the relation."""
    example, is_real, pair, mask = _tile(n, DIM, EXAMPLES, PAIRS)
    head = table + tl.load(used + example, is_real, 0) * (DIM + 2)
    tail = table + tl.load(used + n + example, is_real, 0) * (DIM + 2)
    query, d_query = queries + example * (DIM + 2), d_queries + example * (DIM + 2)
    d_head, d_tail = d_uses + example * (DIM + 2), d_uses + (n + example) * (DIM + 2)

    q0, q1 = _load_halves(query + pair, mask, DIM)
    e0, e1 = _load_halves(tail + pair, mask, DIM)
    e0, e1 = q0 - e0, q1 - e1
    biases = tl.load(query + DIM, is_real, 0.0) + tl.load(tail + DIM + 1, is_real, 0.0)
    score = biases - _dot(e0, e1, e0, e1)
    slope = -tl.sigmoid(-score)
    tl.store(losses + example, softplus(-score), is_real)
    _store_halves(d_tail + pair, 2 * slope * e0, 2 * slope * e1, mask, DIM)
    tl.store(d_tail + DIM, 0.0, is_real)
    tl.store(d_tail + DIM + 1, slope, is_real)
    tl.store(d_head + DIM, slope + tl.load(d_query + DIM, is_real, 0.0), is_real)
    tl.store(d_head + DIM + 1, 0.0, is_real)

    g0, g1 = _load_halves(d_query + pair, mask, DIM)
    g0, g1 = g0 - 2 * slope * e0, g1 - 2 * slope * e1
    x0, x1 = _load_halves(head + pair, mask, DIM)
    relation = relations + tl.load(relation_ids + example, is_real, 0) * (PARTS * DIM) + pair
    d_relation = d_relations + example * (PARTS * DIM) + pair
    _store_halves(d_relation, g0, g1, mask, DIM)
    if ARCHITECTURE == "AttE":
        d0, d1 = _attention_backward(x0, x1, g0, g1, relation, d_relation, mask, DIM)
    else:
        d0, d1 = _givens_backward(
            x0, x1, g0, g1, relation + DIM, d_relation + DIM, mask, DIM, ARCHITECTURE == "RefE"
        )
    _store_halves(d_head + pair, d0, d1, mask, DIM)


@triton.jit
def softplus(x: tl.tensor) -> tl.tensor:
    """NaN for NaN, which reveals divergence."""
    return tl.where(x > 0, x, 0.0) + tl.log(1 + tl.exp(-tl.abs(x)))


@triton.jit
def _attention_backward(
    x0: tl.tensor,
    x1: tl.tensor,
    g0: tl.tensor,
    g1: tl.tensor,
    relation: tl.tensor,
    d_relation: tl.tensor,
    mask: tl.tensor,
    DIM: tl.constexpr,
) -> tl.tuple:
    c, s, _ = _unit_pairs(relation + DIM, mask, DIM)
    y0, y1 = _rotate(x0, x1, c, s)
    c, s, _ = _unit_pairs(relation + 2 * DIM, mask, DIM)
    z0, z1 = _reflect(x0, x1, c, s)
    e0, e1 = y0 - z0, y1 - z1
    a0, a1 = _load_halves(relation + 3 * DIM, mask, DIM)
    weight = tl.sigmoid(_dot(a0, a1, e0, e1) * DIM**-0.5)
    d_logit = _dot(g0, g1, e0, e1) * weight * (1 - weight) * DIM**-0.5
    _store_halves(d_relation + 3 * DIM, d_logit * e0, d_logit * e1, mask, DIM)
    r0, r1 = weight * g0 + d_logit * a0, weight * g1 + d_logit * a1
    u0, u1 = _givens_backward(x0, x1, r0, r1, relation + DIM, d_relation + DIM, mask, DIM, False)
    v0, v1 = _givens_backward(
        x0, x1, g0 - r0, g1 - r1, relation + 2 * DIM, d_relation + 2 * DIM, mask, DIM, True
    )
    return u0 + v0, u1 + v1


@triton.jit
def _givens_backward(
    x0: tl.tensor,
    x1: tl.tensor,
    g0: tl.tensor,
    g1: tl.tensor,
    pairs: tl.tensor,
    d_pairs: tl.tensor,
    mask: tl.tensor,
    DIM: tl.constexpr,
    REFLECTS: tl.constexpr,
) -> tl.tuple:
    """Returns the gradient of x. Only what turns a pair passes through its normalisation."""
    c, s, scale = _unit_pairs(pairs, mask, DIM)
    if REFLECTS:
        d0, d1 = _reflect(g0, g1, c, s)
        turn = (x1 * d0 - x0 * d1) * scale
    else:
        d0, d1 = _rotate(g0, g1, c, -s)
        turn = (x0 * d1 - x1 * d0) * scale
    _store_halves(d_pairs, -turn * s, turn * c, mask, DIM)
    return d0, d1


@triton.jit
def _tile(n: tl.tensor, DIM: tl.constexpr, EXAMPLES: tl.constexpr, PAIRS: tl.constexpr) -> tl.tuple:
    example = tl.program_id(0).to(tl.int64) * EXAMPLES + tl.arange(0, EXAMPLES)[:, None]
    pair = tl.arange(0, PAIRS)[None, :]
    return example, example < n, pair, (example < n) & (pair < DIM // 2)


@triton.jit
def _rotate(x0: tl.tensor, x1: tl.tensor, c: tl.tensor, s: tl.tensor) -> tl.tuple:
    return c * x0 - s * x1, s * x0 + c * x1


@triton.jit
def _reflect(x0: tl.tensor, x1: tl.tensor, c: tl.tensor, s: tl.tensor) -> tl.tuple:
    return c * x0 + s * x1, s * x0 - c * x1


@triton.jit
def _unit_pairs(pairs: tl.tensor, mask: tl.tensor, DIM: tl.constexpr) -> tl.tuple:
    c, s = _load_halves(pairs, mask, DIM)
    scale = tl.rsqrt(c * c + s * s + _PAIR_EPSILON)
    return c * scale, s * scale, scale


@triton.jit
def _dot(x0: tl.tensor, x1: tl.tensor, y0: tl.tensor, y1: tl.tensor) -> tl.tensor:
    return tl.sum(x0 * y0 + x1 * y1, axis=1, keep_dims=True)


@triton.jit
def _load_halves(first: tl.tensor, mask: tl.tensor, DIM: tl.constexpr) -> tl.tuple:
    return tl.load(first, mask, 0.0), tl.load(first + DIM // 2, mask, 0.0)


@triton.jit
def _store_halves(
    first: tl.tensor, x0: tl.tensor, x1: tl.tensor, mask: tl.tensor, DIM: tl.constexpr
) -> None:
    tl.store(first, x0, mask)
    tl.store(first + DIM // 2, x1, mask)
