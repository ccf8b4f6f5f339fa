"""The definition of the maths. Every training checks its fused back end against this file.

    q(x, r)        = G(x, r) + translation[r]                                the architecture
    score(h, r, t) = head_bias[h] + tail_bias[t] + metric(q(e[h], r), e[t])  its metric
    loss(score of the true tail, scores of the negatives)                    the loss

A relation is [n_parts, dim]: its translation, then its architecture's parameters. Coordinate i
pairs with i + dim / 2, so that loops over the two halves vectorise. In hyperbolic space a relation
also has a curvature, and `hyperbolic.py` gives the sum and the distance. The penalties and relation
prediction, which are added to the loss, are in `kernels/added.py`.
"""

import math
from collections.abc import Mapping

from mugdist.config.settings import GraphSettings
from mugdist.model import hyperbolic
from mugdist.model.arrays import Array, halves, join, lerp, sigmoid, softplus, sum_last
from mugdist.model.parts import (
    ARCHITECTURES,
    LOSSES,
    METRICS,
    Architecture,
    Initial,
    Metric,
    architecture,
    loss,
)

# Import these from here, where the built-in parts have been registered.
__all__ = ["ARCHITECTURES", "LOSSES", "PARTS", "Architecture", "Initial", "architecture", "loss"]

PARTS: dict[str, Mapping[str, object]] = {"architecture": ARCHITECTURES, "loss": LOSSES}
PAIR_EPSILON = 1e-30  # avoids a division by zero when a pair of zeros is normalised


def _poincare_each(q: Array, e: Array, c: Array) -> Array:
    dot = hyperbolic.dot
    return -hyperbolic.squared_distance(dot(q, e), dot(q, q), dot(e, e), c)[..., 0]


def _poincare_terms(q: Array, e: Array, c: Array) -> tuple[Array, float, float]:
    dot = hyperbolic.dot
    return -hyperbolic.squared_distance(q @ e.mT, dot(q, q), dot(e, e).mT, c), 0.0, 0.0


METRICS["squared_distance"] = Metric(
    "squared_distance",
    each=lambda q, e, _: -((q - e) ** 2).sum(-1),
    terms=lambda q, e, _: ((2 * q) @ e.mT, -(q**2).sum(-1), -(e**2).sum(-1)),
    product_weight=2,
)
METRICS["dot"] = Metric(
    "dot",
    each=lambda q, e, _: (q * e).sum(-1),
    terms=lambda q, e, _: (q @ e.mT, 0.0, 0.0),
    product_weight=1,
)
METRICS["poincare"] = Metric("poincare", _poincare_each, _poincare_terms, is_curved=True)


@architecture("RotH", metric="poincare", rotation=Initial.UNIFORM)
@architecture("RotE", rotation=Initial.UNIFORM)
def rotate(x: Array, rotation: Array) -> Array:
    c, s = _unit_pairs(rotation)
    return _multiply_pairs(x, c, s)


@architecture("RefH", metric="poincare", reflection=Initial.UNIFORM)
@architecture("RefE", reflection=Initial.UNIFORM)
def reflect(x: Array, reflection: Array) -> Array:
    (x0, x1), (c, s) = halves(x), _unit_pairs(reflection)
    return join([c * x0 + s * x1, s * x0 - c * x1])


_ATTENTIVE = {
    "rotation": Initial.UNIFORM,
    "reflection": Initial.UNIFORM,
    "attention": Initial.NORMAL,
}


@architecture("AttH", metric="poincare", **_ATTENTIVE)
@architecture("AttE", **_ATTENTIVE)
def attend(x: Array, rotation: Array, reflection: Array, attention: Array) -> Array:
    rotated, reflected = rotate(x, rotation), reflect(x, reflection)
    logit = sum_last(attention * (rotated - reflected)) / math.sqrt(x.shape[-1])
    return lerp(reflected, rotated, sigmoid(logit))


@architecture("TransE")
def keep(x: Array) -> Array:
    """Leave the translation to move the head, as in Bordes et al. 2013."""
    return x


@architecture("MuRE", scale=Initial.UNIFORM)
@architecture("DistMult", metric="dot", translation=None, scale=Initial.UNIFORM)
def multiply(x: Array, scale: Array) -> Array:
    """Scale each coordinate, as in Yang et al. 2015 and Balazevic et al. 2019."""
    return x * scale


@architecture("ComplEx", metric="dot", translation=None, factor=Initial.UNIFORM)
def multiply_complex(x: Array, factor: Array) -> Array:
    """Multiply pairs as complex numbers, as in Trouillon et al. 2016."""
    c, s = halves(factor)
    return _multiply_pairs(x, c, s)


@loss("logistic")
def logistic(true: Array, negative: Array, settings: GraphSettings) -> Array:
    """Return the paper's loss for each example.

    The negatives are weighted so that a pool of any size counts as `settings.negatives` independent
    ones.
    """
    return softplus(-true) + settings.negative_weight * softplus(negative).sum(-1)


@loss("adversarial")
def adversarial(true: Array, negative: Array, settings: GraphSettings) -> Array:
    """Return a loss in which a negative weighs more the higher it scores.

    This is the loss of Sun et al. 2019, and is not in the paper.
    """
    weights = (settings.temperature * negative.detach()).softmax(-1)
    return softplus(-true) + settings.negatives * (weights * softplus(negative)).sum(-1)


@loss("softmax")
def softmax(true: Array, negative: Array, settings: GraphSettings) -> Array:
    """Return minus the log of the true tail's chance among itself and the negatives.

    A back end first subtracts from each negative's score the log of its word's expected count among
    them, and masks the true tail. Their sum then estimates that over all other words without bias.
    """
    return join([true[:, None], negative]).logsumexp(1) - true


def is_softmax(name: str) -> bool:
    return LOSSES.find(name) is softmax


def _multiply_pairs(x: Array, c: Array, s: Array) -> Array:
    x0, x1 = halves(x)
    return join([c * x0 - s * x1, s * x0 + c * x1])


def _unit_pairs(pairs: Array) -> tuple[Array, Array]:
    c, s = halves(pairs)
    scale = (c * c + s * s + PAIR_EPSILON) ** -0.5
    return c * scale, s * scale
