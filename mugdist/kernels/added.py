"""The losses that are added to a graph's own: the N3 and L2 penalties, and relation prediction.

They need only the true triples, so any back end can run this PyTorch form of them, and add its
gradient to that of the heads and tails. The CPU's fuses them for the built-in architectures, except
for relation prediction under one that is not bilinear.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from mugdist.config.settings import GraphSettings
from mugdist.kernels.interface import Batch, Relations
from mugdist.model import geometry
from mugdist.model.geometry import Architecture

# These parts set an angle or a curvature, which has no size to keep small.
_UNPENALISED_PARTS = {"rotation", "reflection", "curvature"}
_PARTS_IN_PAIRS = {"rotation", "reflection", "factor"}
_NUMBERS_PER_BLOCK = 2**22


def penalised_parts(architecture: Architecture) -> list[int]:
    return [part for part, name in enumerate(architecture.parts) if name not in _UNPENALISED_PARTS]


def is_in_pairs(architecture: Architecture) -> bool:
    """Tell whether two coordinates make one complex number."""
    return not _PARTS_IN_PAIRS.isdisjoint(architecture.parts)


def is_bilinear(architecture: Architecture) -> bool:
    """Tell whether the score is (conjugate(head) tail) . relation, as in DistMult and ComplEx."""
    return (
        architecture.transform in (geometry.multiply, geometry.multiply_complex)
        and architecture.metric.name == "dot"
        and len(architecture.parts) == 1
    )


def added_losses(
    architecture: Architecture, batch: Batch, ends: Tensor, relations: Relations
) -> tuple[Tensor, Tensor]:
    """Return the summed loss and the gradient of `ends`, and add to the relations' gradient.

    `ends` holds the vectors of the batch's heads and then of its tails, [2n, dim].
    """
    if (group := batch.settings.group) == 1:
        return _of_true_triples(architecture, batch, ends, relations)
    assert batch.weights is not None
    true = batch._replace(relations=batch.relations[::group], weights=batch.weights[:, ::group])
    d_ends = torch.zeros_like(ends)  # the copies with a random head have none
    loss, d_ends[::group] = _of_true_triples(architecture, true, ends[::group], relations)
    return loss, d_ends


def _of_true_triples(
    architecture: Architecture, batch: Batch, ends: Tensor, relations: Relations
) -> tuple[Tensor, Tensor]:
    own, n = batch.settings, len(batch.relations)
    weights = ends.new_ones(n) if batch.weights is None else batch.weights[0].to(ends.dtype)
    if own.n3 or own.l2:
        in_pairs = is_in_pairs(architecture)
        loss, d_ends = _penalty(ends, weights.repeat(2), own, in_pairs)
        uses = weights.new_zeros(len(relations.values)).index_add_(0, batch.relations, weights)
        for part in penalised_parts(architecture):
            of_part, d_part = _penalty(relations.values[:, part], uses, own, in_pairs)
            relations.gradient[:, part] += d_part
            loss += of_part
    else:
        loss, d_ends = ends.new_zeros(()), torch.zeros_like(ends)
    if own.relation_prediction:
        weights = own.relation_prediction * weights
        loss += _predict_relations(architecture, batch, ends, d_ends, weights, relations)
    return loss, d_ends


def _penalty(
    x: Tensor, weights: Tensor, own: GraphSettings, in_pairs: bool
) -> tuple[Tensor, Tensor]:
    """Return the weighted sum of n3 |z|^3 + l2 |z|^2 over x, [m, dim], and its gradient.

    z is a pair of coordinates or a single one. N3 is from Lacroix et al. 2018. The gradient is
    written out, since autograd would take longer than the rest of the step.
    """
    z = x.unflatten(1, (2 if in_pairs else 1, -1))
    squares = z[:, 0].square()
    if in_pairs:
        squares.addcmul_(z[:, 1], z[:, 1])
    moduli = squares.sqrt()
    loss = own.l2 * squares.sum(1) + own.n3 * squares.mul_(moduli).sum(1)
    factors = moduli.mul_(3 * own.n3 * weights[:, None]).add_(2 * own.l2 * weights[:, None])
    return loss @ weights, (z * factors[:, None]).flatten(1)


def _predict_relations(
    architecture: Architecture,
    batch: Batch,
    ends: Tensor,
    d_ends: Tensor,
    weights: Tensor,
    relations: Relations,
) -> Tensor:
    """Return the loss of a softmax over the graph's relations, as in Chen et al. 2021.

    Its gradient is added to `d_ends` and to that of the relations.
    """
    choices = relations.values[batch.own_relations].detach()  # [m, n_parts, dim]
    labels, loss = batch.relations - batch.own_relations.start, ends.new_zeros(())
    predict, each = (
        (_by_one_product, 1) if is_bilinear(architecture) else (_by_queries, ends.shape[1])
    )
    size = max(1, _NUMBERS_PER_BLOCK // (len(choices) * each))
    (heads, tails), (d_heads, d_tails) = ends.chunk(2), d_ends.chunk(2)
    d_choices = relations.gradient[batch.own_relations]
    for block in (slice(start, start + size) for start in range(0, len(labels), size)):
        values = _Triples(heads[block], choices, tails[block])
        gradients = _Triples(d_heads[block], d_choices, d_tails[block])
        loss += predict(architecture, values, gradients, labels[block], weights[block])
    return loss


class _Triples(NamedTuple):
    heads: Tensor  # [n, dim]
    relations: Tensor  # [m, n_parts, dim]: all that may be predicted
    tails: Tensor  # [n, dim]


def _by_queries(
    architecture: Architecture,
    values: _Triples,
    gradients: _Triples,
    labels: Tensor,
    weights: Tensor,
) -> Tensor:
    heads, choices, tails = inputs = [each.detach().requires_grad_() for each in values]
    queries = architecture.query(heads[:, None], choices)  # [n, m, dim]
    scores = architecture.metric.each(queries, tails[:, None], architecture.curvature(choices))
    loss = cross_entropy(scores, labels, reduction="none") @ weights
    found = torch.autograd.grad(loss, inputs, materialize_grads=True)
    for target, gradient in zip(gradients, found, strict=True):
        target += gradient
    return loss.detach()


def _by_one_product(
    architecture: Architecture,
    values: _Triples,
    gradients: _Triples,
    labels: Tensor,
    weights: Tensor,
) -> Tensor:
    """Do the same for a bilinear architecture.

    The gradient is written out, since autograd would take longer than the rest of the step.
    """
    heads, choices, tails = values.heads, values.relations[:, 0], values.tails
    in_pairs = architecture.transform is geometry.multiply_complex
    features = torch.zeros_like(heads)
    _add_product(features, heads, tails, in_pairs, conjugates=True)
    log_chances, label = (features @ choices.T).log_softmax(1), labels[:, None]  # [n, m], [n, 1]
    loss = -log_chances.gather(1, label)[:, 0] @ weights
    slopes = log_chances.exp_().mul_(weights[:, None]).scatter_add_(1, label, -weights[:, None])
    gradients.relations[:, 0] += slopes.T @ features
    d_features = torch.mm(slopes, choices, out=features)
    _add_product(gradients.heads, d_features, tails, in_pairs, conjugates=True)
    _add_product(gradients.tails, d_features, heads, in_pairs, conjugates=False)
    return loss


def _add_product(out: Tensor, x: Tensor, y: Tensor, in_pairs: bool, conjugates: bool) -> None:
    """Add x y, or conjugate(x) y, to `out`. Pairs of coordinates are complex numbers."""
    if not in_pairs:
        out.addcmul_(x, y)
        return
    (x0, x1), (y0, y1), (real, imaginary) = x.chunk(2, -1), y.chunk(2, -1), out.chunk(2, -1)
    sign = -1 if conjugates else 1
    real.addcmul_(x0, y0).addcmul_(x1, y1, value=-sign)
    imaginary.addcmul_(x0, y1).addcmul_(x1, y0, value=sign)
