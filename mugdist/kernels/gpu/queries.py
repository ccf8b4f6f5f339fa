"""q(x, r) and its gradients; `model/geometry.py` is the definition.

In memory, a query is followed by its head bias, and in hyperbolic space by k2. Its gradient is
followed by those of the head bias and of log(k2).
"""

import triton
import triton.language as tl

from mugdist.kernels.gpu import hyperbolic, transforms
from mugdist.kernels.gpu.halves import dot, plus, times
from mugdist.kernels.gpu.sums import add_bias_to_sum, add_to_sum, find_sum
from mugdist.kernels.gpu.update import begin_update


@triton.jit
def write_queries(
    queries: tl.tensor,  # [n, stride]
    table: tl.tensor,
    used: tl.tensor,
    relations: tl.tensor,  # [n_relations, parts, dim]
    relation_ids: tl.tensor,
    dropout: tl.tensor,  # `Batch.mask`
    SPEC: tl.constexpr,
    PAIRS: tl.constexpr,
) -> None:
    """A program takes one example."""
    example, pair = tl.program_id(0).to(tl.int64), tl.arange(0, PAIRS)
    write_query(queries, table, used, relations, relation_ids, dropout, example, pair, SPEC)


@triton.jit
def write_query(
    queries: tl.tensor,
    table: tl.tensor,
    used: tl.tensor,
    relations: tl.tensor,
    relation_ids: tl.tensor,
    dropout: tl.tensor,
    example: tl.tensor,  # one, or a column of several
    pair: tl.tensor,  # [PAIRS], or for several examples [1, PAIRS]
    SPEC: tl.constexpr,
) -> None:
    mask = pair < SPEC.dim // 2
    head = table + tl.load(used + example) * SPEC.pitch
    relation = relations + tl.load(relation_ids + example) * (SPEC.parts * SPEC.dim)
    x = _dropped(_load_halves(head + pair, mask, SPEC), dropout, example, pair, SPEC)
    t, first, second, attention = _load_relation(relation + pair, mask, SPEC)
    q, query = (
        transforms.forward(x, first, second, attention, SPEC),
        queries + example * SPEC.stride,
    )
    if SPEC.is_curved:
        k2, _ = hyperbolic.k2_of(tl.load(relation + (SPEC.parts - 1) * SPEC.dim))
        q = hyperbolic.translate(q, t, k2)
        tl.store(query + SPEC.dim + 1, k2)
    elif SPEC.translates:
        q = plus(q, t)
    tl.store(query + pair, q[0], mask)
    tl.store(query + pair + SPEC.dim // 2, q[1], mask)
    tl.store(query + SPEC.dim, tl.load(head + SPEC.head_bias))


@triton.jit(do_not_specialize=["n"])
def order_by_relation(
    order: tl.tensor,  # int32[n]
    relation_ids: tl.tensor,
    n: tl.tensor,
    EXAMPLES: tl.constexpr,
    GROUP: tl.constexpr,
) -> None:
    """Sort each GROUP of consecutive examples. An example's place is the count of earlier ones."""
    example = tl.program_id(0) * EXAMPLES + tl.arange(0, EXAMPLES)[:, None]
    first = tl.program_id(0) * EXAMPLES // GROUP * GROUP
    other = first + tl.arange(0, GROUP)[None, :]
    own = tl.load(relation_ids + example, example < n, 0).to(tl.int32)
    others = tl.load(relation_ids + other, other < n, 2**31 - 1).to(tl.int32)
    is_earlier = others < own + (other < example)
    place = first + tl.sum(is_earlier.to(tl.int32), axis=1, keep_dims=True)
    tl.store(order + place, example, example < n)


@triton.jit(do_not_specialize=["n"])
def differentiate_queries(
    sums: tl.tensor,  # [any, stride]: gets the heads' gradients
    d_relations: tl.tensor,  # [n_relations, parts, dim]: is added to
    targets: tl.tensor,
    d_queries: tl.tensor,  # [n, stride]
    order: tl.tensor,  # from `order_by_relation`
    table: tl.tensor,
    used: tl.tensor,
    relations: tl.tensor,
    relation_ids: tl.tensor,
    dropout: tl.tensor,
    accumulators: tl.tensor,  # Adagrad's, or None if no head may be updated here
    rates: tl.tensor,
    n: tl.tensor,
    SPEC: tl.constexpr,
    PAIRS: tl.constexpr,
    EXAMPLES: tl.constexpr,
) -> None:
    """A program takes EXAMPLES of `order`, one after another.

    While the relation stays the same, its gradient is summed in registers. A frequent relation
    therefore takes few atomic adds.
    """
    pair = tl.arange(0, PAIRS)
    mask = pair < SPEC.dim // 2
    place = tl.program_id(0) * EXAMPLES
    stop = tl.minimum(place + EXAMPLES, n)
    example, relation_id = _example_at(order, relation_ids, place, stop)
    while place < stop:
        current, start = relation_id, relation_id * (SPEC.parts * SPEC.dim)
        t, first, second, attention = _load_relation(relations + start + pair, mask, SPEC)
        curvature = start + (SPEC.parts - 1) * SPEC.dim
        k2, by_parameter = hyperbolic.k2_of(tl.load(relations + curvature, SPEC.is_curved, 0.0))
        zeros = tl.zeros((PAIRS,), tl.float32), tl.zeros((PAIRS,), tl.float32)
        d_t, d_first, d_second, d_attention, d_log_k2 = zeros, zeros, zeros, zeros, 0.0

        while relation_id == current:
            own, d_query = example, d_queries + example * SPEC.stride
            g = _load_halves(d_query + pair, mask, SPEC)
            position, d_bias = tl.load(used + example), tl.load(d_query + SPEC.dim)
            head = table + position * SPEC.pitch
            vector = _load_halves(head + pair, mask, SPEC)
            x = _dropped(vector, dropout, example, pair, SPEC)
            d_head, is_shared = find_sum(sums, targets, example, place < stop, SPEC)
            is_summed = place < stop if accumulators is None else is_shared
            add_bias_to_sum(d_head, d_bias, is_summed, is_shared, SPEC, 0)
            place += 1
            example, relation_id = _example_at(order, relation_ids, place, stop)

            of_t = g
            if SPEC.is_curved:
                y = transforms.forward(x, first, second, attention, SPEC)
                g, of_t, of_k2 = hyperbolic.translate_backward(g, y, t, k2)
                d_log_k2 += of_k2 + tl.load(d_query + SPEC.dim + 1)
            of_x, of_first, of_second, of_attention = transforms.backward(
                x, g, first, second, attention, SPEC
            )
            d_t, d_attention = plus(d_t, of_t), plus(d_attention, of_attention)
            d_first, d_second = plus(d_first, of_first), plus(d_second, of_second)
            of_x = _dropped(of_x, dropout, own, pair, SPEC)
            add_to_sum(d_head + pair, of_x[0], mask & is_summed, is_shared)
            add_to_sum(d_head + pair + SPEC.dim // 2, of_x[1], mask & is_summed, is_shared)
            if accumulators is not None:
                state = table, accumulators, rates, position
                size = begin_update(*state, ~is_shared, dot(of_x, of_x), d_bias, SPEC, 0)
                is_moved = mask & ~is_shared
                tl.store(head + pair, vector[0] - size * of_x[0], is_moved)
                tl.store(head + pair + SPEC.dim // 2, vector[1] - size * of_x[1], is_moved)

        at = start + pair
        if SPEC.translates:
            _add_halves(d_relations + at, d_t, mask, SPEC)
            at += SPEC.dim
        if SPEC.turns:
            d_first = transforms.unit_pairs_backward(
                _load_halves(relations + at, mask, SPEC), d_first[0]
            )
        if SPEC.query != "TRANSLATION":
            _add_halves(d_relations + at, d_first, mask, SPEC)
        if SPEC.query == "ATTENTION":
            d_second = transforms.unit_pairs_backward(
                _load_halves(relations + at + SPEC.dim, mask, SPEC), d_second[0]
            )
            _add_halves(d_relations + at + SPEC.dim, d_second, mask, SPEC)
            _add_halves(d_relations + at + 2 * SPEC.dim, d_attention, mask, SPEC)
        if SPEC.is_curved:
            tl.atomic_add(d_relations + curvature, by_parameter * d_log_k2, sem="relaxed")


@triton.jit
def add_heads(
    sums: tl.tensor,
    targets: tl.tensor,
    d_heads: tl.tensor,  # [n, stride]: from autograd, laid out like `d_queries`
    SPEC: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """A program takes one example."""
    example, k = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    gradient, is_example = d_heads + example * SPEC.stride, example >= 0
    d_head, is_shared = find_sum(sums, targets, example, is_example, SPEC)
    add_to_sum(d_head + k, tl.load(gradient + k, k < SPEC.dim), k < SPEC.dim, is_shared)
    add_bias_to_sum(d_head, tl.load(gradient + SPEC.dim), is_example, is_shared, SPEC, 0)


@triton.jit
def _example_at(
    order: tl.tensor, relation_ids: tl.tensor, place: tl.tensor, stop: tl.tensor
) -> tl.tuple:
    """Return the example and its relation. From `stop` on, the relation is -1."""
    example = tl.load(order + place, place < stop, 0).to(tl.int64)
    return example, tl.load(relation_ids + example, place < stop, -1)


@triton.jit
def _dropped(
    x: tl.tuple, dropout: tl.tensor, example: tl.tensor, pair: tl.tensor, SPEC: tl.constexpr
) -> tl.tuple:
    if dropout is not None:
        kept = _load_halves(dropout + example * SPEC.dim + pair, pair < SPEC.dim // 2, SPEC)
        x = times(x, kept)
    return x


@triton.jit
def _load_relation(at: tl.tensor, mask: tl.tensor, SPEC: tl.constexpr) -> tl.tuple:
    """Return the translation and G's three arguments. One that a relation lacks is not used."""
    t = _load_halves(at, mask, SPEC)
    first, second, attention = t, t, t
    if SPEC.translates and SPEC.query != "TRANSLATION":
        first = _load_halves(at + SPEC.dim, mask, SPEC)
    if SPEC.turns:
        first = transforms.unit_pairs(first)
    if SPEC.query == "ATTENTION":
        second = transforms.unit_pairs(_load_halves(at + 2 * SPEC.dim, mask, SPEC))
        attention = _load_halves(at + 3 * SPEC.dim, mask, SPEC)
    return t, first, second, attention


@triton.jit
def _load_halves(first: tl.tensor, mask: tl.tensor, SPEC: tl.constexpr) -> tl.tuple:
    return tl.load(first, mask, 0.0), tl.load(first + SPEC.dim // 2, mask, 0.0)


@triton.jit
def _add_halves(first: tl.tensor, x: tl.tuple, mask: tl.tensor, SPEC: tl.constexpr) -> None:
    tl.atomic_add(first, x[0], mask, sem="relaxed")
    tl.atomic_add(first + SPEC.dim // 2, x[1], mask, sem="relaxed")
