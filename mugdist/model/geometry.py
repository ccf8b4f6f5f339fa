"""The one definition of the maths. Every back end is tested against this file.

    score(h, r, t) = head_bias[h] + tail_bias[t] - || q(e[h], r) - e[t] ||^2
    q(x, r)        = G(x, r) + translation[r]

A word is a row of dim + 2 numbers: its vector e, its head bias and its tail bias. A relation is
[n_parts, dim]: its translation, then its architecture's parameters. Coordinate i pairs with
i + dim / 2, so that loops over the two halves vectorise.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import torch
from torch import Tensor
from torch.nn.functional import softplus

from mugdist.errors import MugdistError, quoted, suggestion

VECTOR, HEAD_BIAS, TAIL_BIAS = slice(0, -2), -2, -1
BIASES = 2
PAIR_EPSILON = 1e-30  # lets a pair of zeros normalise


class Initial(Enum):
    SMALL = auto()  # N(0, 0.001^2)
    UNIFORM = auto()  # U(-1, 1)
    NORMAL = auto()  # N(0, 1)


@dataclass(frozen=True)
class Architecture:
    name: str
    parts: dict[str, Initial]
    transform: Callable[..., Tensor]  # G

    def query(self, vectors: Tensor, relations: Tensor) -> Tensor:
        """q: [..., dim] and [..., n_parts, dim] to [..., dim]."""
        translation, *parameters = relations.unbind(-2)
        return self.transform(vectors, *parameters) + translation

    def score(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        """[n, dim + 2], [n, n_parts, dim] and [n, dim + 2] to [n]."""
        return score_each(self.query(heads[..., VECTOR], relations), heads[..., HEAD_BIAS], tails)


ARCHITECTURES: dict[str, Architecture] = {}


def architecture(
    name: str, **parameters: Initial
) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Register G(x, *parameters), where every argument is [..., dim]."""

    def register(transform: Callable[..., Tensor]) -> Callable[..., Tensor]:
        parts = {"translation": Initial.SMALL} | parameters
        ARCHITECTURES[name] = Architecture(name, parts, transform)
        return transform

    return register


@architecture("RotE", rotation=Initial.UNIFORM)
def rotate(x: Tensor, rotation: Tensor) -> Tensor:
    (x0, x1), (c, s) = x.chunk(2, -1), _unit_pairs(rotation)
    return torch.cat([c * x0 - s * x1, s * x0 + c * x1], -1)


@architecture("RefE", reflection=Initial.UNIFORM)
def reflect(x: Tensor, reflection: Tensor) -> Tensor:
    (x0, x1), (c, s) = x.chunk(2, -1), _unit_pairs(reflection)
    return torch.cat([c * x0 + s * x1, s * x0 - c * x1], -1)


@architecture(
    "AttE", rotation=Initial.UNIFORM, reflection=Initial.UNIFORM, attention=Initial.NORMAL
)
def attend(x: Tensor, rotation: Tensor, reflection: Tensor, attention: Tensor) -> Tensor:
    rotated, reflected = rotate(x, rotation), reflect(x, reflection)
    logit = (attention * (rotated - reflected)).sum(-1, keepdim=True) / math.sqrt(x.shape[-1])
    return torch.lerp(reflected, rotated, logit.sigmoid())


def score_each(queries: Tensor, head_bias: Tensor, tails: Tensor) -> Tensor:
    """Each query against its own tail: [..., dim], [...] and [..., dim + 2] to [...]."""
    return head_bias + tails[..., TAIL_BIAS] - (queries - tails[..., VECTOR]).square().sum(-1)


def score_all(queries: Tensor, head_bias: Tensor, tails: Tensor) -> Tensor:
    """Every query against every tail: [..., n, dim], [..., n], [..., m, dim + 2] to [..., n, m]."""
    vectors = tails[..., VECTOR]
    scores = (2 * queries) @ vectors.mT
    scores += (head_bias - queries.square().sum(-1)).unsqueeze(-1)
    scores += (tails[..., TAIL_BIAS] - vectors.square().sum(-1)).unsqueeze(-2)
    return scores


def loss(positive_scores: Tensor, negative_scores: Tensor, negative_weight: float) -> Tensor:
    """Summed, not averaged, over the batch."""
    return softplus(-positive_scores).sum() + negative_weight * softplus(negative_scores).sum()


def find_architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise MugdistError(
            f"unknown architecture {quoted(name)}; {suggestion(name, ARCHITECTURES)}"
        )
    return ARCHITECTURES[name]


def _unit_pairs(pairs: Tensor) -> tuple[Tensor, Tensor]:
    c, s = pairs.chunk(2, -1)
    scale = (c * c + s * s + PAIR_EPSILON).rsqrt()
    return c * scale, s * scale
