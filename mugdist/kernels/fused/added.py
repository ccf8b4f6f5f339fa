"""The penalties and relation prediction, fused. `kernels/added.py` is the definition.

They read the heads and tails from the table, and so without dropout. No head or tail of the
chunk has been updated yet when they do.
"""

import numpy as np

from mugdist.kernels.fused import packets, products, vectors
from mugdist.kernels.fused.losses import NO_SCORE, softmax_to_slopes
from mugdist.kernels.fused.negatives import Chunk
from mugdist.kernels.fused.packets import PACKET, Address, Packet, load, row, shift, splat, store
from mugdist.kernels.fused.products import FactorBuffers, Operands
from mugdist.kernels.fused.queries import rotate, rotate_back
from mugdist.kernels.fused.state import Buffers, StepData, own_relation, row_of_use
from mugdist.numerics.jit import Floats, Index, Ints, Real, compiled, inlined

_ONE = np.float32(1)


@compiled
def penalise_relations(step: StepData, parts: Ints, d_relations: Floats) -> float:
    """Return the penalty of these parts of the batch's relations, and add to `d_relations`."""
    uses, half, loss = np.zeros(len(step.relations), np.float32), step.dim // 2, 0.0
    for example in range(len(step.relation_ids)):
        uses[step.relation_ids[example]] += step.weights[0, example]
    for relation in np.flatnonzero(uses):
        for part in parts:
            x = shift(row(step.relations, relation), part * step.dim)
            out, total = shift(row(d_relations, relation), part * step.dim), splat(0)
            for i in range(0, half, PACKET):
                penalty, g0, g1 = _penalty(step, uses[relation], x, i)
                d0, d1 = vectors.load_halves(out, i, half)
                vectors.store_halves(out, i, half, d0 + g0, d1 + g1)
                total += penalty
            loss += float(packets.total(total))
    return loss


@inlined
def penalise_words(step: StepData, chunk: Chunk, size: Index) -> Real:
    """Return the penalty of the chunk's heads and tails, and add to their gradients."""
    total = splat(0)
    for gradients, first_use in ((chunk.heads, 0), (chunk.tails, len(step.relation_ids))):
        for example in range(chunk.start, chunk.start + chunk.length):
            x, weight = row_of_use(step, first_use + example), step.weights[0, example]
            out = shift(gradients, (example - chunk.start) * size)
            for i in range(0, step.dim // 2, PACKET):
                penalty, g0, g1 = _penalty(step, weight, x, i)
                _add_halves(out, i, size, g0, g1)
                total += penalty
    return packets.total(total)


@inlined
def predict_relations(
    step: StepData, work: Buffers, lane: Index, block: Index, chunk: Chunk, room: FactorBuffers
) -> Real:
    """Return the loss of the softmax over the relations, and add to all its gradients.

    A score is (conjugate(head) tail) . relation. So the products of the heads and tails are scored
    like queries, against the graph's relations as their pool.
    """
    n, size, half = len(step.relation_ids), work.queries.shape[1], step.dim // 2
    first, length, scores = step.first_choice, chunk.length, work.relation_scores[lane]
    features, d_features, weights = chunk.moved, chunk.d_queries, chunk.spare
    for i in range(length):
        head, tail = row_of_use(step, chunk.start + i), row_of_use(step, n + chunk.start + i)
        weights[i] = step.relation_prediction * step.weights[0, chunk.start + i]
        for k in range(0, half, PACKET):
            h, t = vectors.load_halves(head, k, half), vectors.load_halves(tail, k, half)
            f0, f1 = _multiply(step, h, t, conjugates=True)
            store(features, i * size + k, f0)
            store(features, i * size + size // 2 + k, f1)

    operands = Operands(
        features, own_relation(step, work.normalised, lane, first), scores, length, size
    )
    vectors.clear(row(scores, 0), scores.size)
    products.add_scores(operands, _ONE, room)
    true, labels = shift(weights, length), step.relation_ids[chunk.start :]
    for i in range(length):
        true[i], scores[labels[i] - first, i] = scores[labels[i] - first, i], NO_SCORE
    loss = softmax_to_slopes(scores, true, length, weights, shift(true, length))
    for i in range(length):
        scores[labels[i] - first, i] = true[i]
    vectors.clear(d_features, length * size)
    products.add_to_queries(d_features, operands, _ONE, room)
    products.add_to_words(own_relation(step, work.d_relations, block, first), operands, _ONE, room)

    for i in range(length):
        head, tail = row_of_use(step, chunk.start + i), row_of_use(step, n + chunk.start + i)
        for k in range(0, half, PACKET):
            h, t = vectors.load_halves(head, k, half), vectors.load_halves(tail, k, half)
            g = load(d_features, i * size + k), load(d_features, i * size + size // 2 + k)
            _add_halves(shift(chunk.heads, i * size), k, size, *_multiply(step, g, t, True))
            _add_halves(shift(chunk.tails, i * size), k, size, *_multiply(step, g, h, False))
    return loss


@inlined
def _penalty(step: StepData, weight: Real, x: Address, i: Index) -> tuple[Packet, Packet, Packet]:
    """Return the penalty of a packet from each half of the unpadded x, and their gradients."""
    x0, x1 = vectors.load_halves(x, i, step.dim // 2)
    n3, l2 = splat(weight * step.n3), splat(weight * step.l2)
    squares0, squares1 = x0 * x0, x1 * x1
    if step.in_pairs:
        moduli0 = moduli1 = packets.root(squares0 + squares1)
    else:
        moduli0, moduli1 = packets.root(squares0), packets.root(squares1)
    cubic0, cubic1, two, three = n3 * moduli0, n3 * moduli1, splat(2), splat(3)
    penalty = (cubic0 + l2) * squares0 + (cubic1 + l2) * squares1
    return penalty, (three * cubic0 + two * l2) * x0, (three * cubic1 + two * l2) * x1


@inlined
def _multiply(
    step: StepData, x: tuple[Packet, Packet], y: tuple[Packet, Packet], conjugates: bool
) -> tuple[Packet, Packet]:
    """Return x y, or conjugate(x) y. Pairs of coordinates are complex numbers."""
    (x0, x1), (y0, y1) = x, y
    if not step.in_pairs:
        return x0 * y0, x1 * y1
    return rotate_back(y0, y1, x0, x1) if conjugates else rotate(y0, y1, x0, x1)


@inlined
def _add_halves(out: Address, i: Index, size: Index, first: Packet, second: Packet) -> None:
    store(out, i, load(out, i) + first)
    store(out, size // 2 + i, load(out, size // 2 + i) + second)
