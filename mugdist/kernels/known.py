"""The parts of `model/geometry.py` that both fused back ends have kernels for.

A part is recognised by its function, because a plug-in may have taken over its name.
"""

from enum import IntEnum

from mugdist.model import geometry
from mugdist.model.geometry import LOSSES, Architecture
from mugdist.model.parts import TRANSLATION


class FusedQuery(IntEnum):
    ROTATION = 0
    REFLECTION = 1
    ATTENTION = 2
    PRODUCT = 3
    TRANSLATION = 4
    AFFINE = 5
    COMPLEX_PRODUCT = 6


class FusedMetric(IntEnum):
    SQUARED_DISTANCE = 0
    DOT = 1
    POINCARE = 2


class FusedLoss(IntEnum):
    LOGISTIC = 0
    ADVERSARIAL = 1
    SOFTMAX = 2


# A key is the function, followed by the parts in the order that the kernels expect. A curvature
# may follow them.
_QUERIES = {
    (geometry.rotate, "translation", "rotation"): FusedQuery.ROTATION,
    (geometry.reflect, "translation", "reflection"): FusedQuery.REFLECTION,
    (geometry.attend, "translation", "rotation", "reflection", "attention"): FusedQuery.ATTENTION,
    (geometry.multiply, "scale"): FusedQuery.PRODUCT,
    (geometry.keep, "translation"): FusedQuery.TRANSLATION,
    (geometry.multiply, "translation", "scale"): FusedQuery.AFFINE,
    (geometry.multiply_complex, "factor"): FusedQuery.COMPLEX_PRODUCT,
}
_LOSSES: dict[object, FusedLoss] = {
    geometry.logistic: FusedLoss.LOGISTIC,
    geometry.adversarial: FusedLoss.ADVERSARIAL,
    geometry.softmax: FusedLoss.SOFTMAX,
}


def fused_query(architecture: Architecture) -> FusedQuery | None:
    if architecture.metric.is_curved and TRANSLATION not in architecture.parts:
        return None
    key = architecture.transform, *[*architecture.parts][: architecture.arguments.stop]
    return next((query for known, query in _QUERIES.items() if known == key), None)


def has_fused_metric(architecture: Architecture) -> bool:
    return architecture.metric.name.upper() in FusedMetric.__members__


def fused_metric(architecture: Architecture) -> FusedMetric:
    return FusedMetric[architecture.metric.name.upper()]


def fused_loss(name: str) -> FusedLoss | None:
    return _LOSSES.get(LOSSES.find(name))
