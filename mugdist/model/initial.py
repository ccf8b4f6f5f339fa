"""Initial values. A row depends only on the seed and its id, not on the rank that holds it."""

import math

import numpy as np
import torch
from torch import Tensor

from mugdist.config.settings import Settings
from mugdist.data.english import ANTONYM
from mugdist.data.vocabulary import Vocabulary
from mugdist.model.geometry import ARCHITECTURES, Architecture, Initial
from mugdist.model.layout import RowLayout
from mugdist.numerics import hashing
from mugdist.numerics.hashing import Purpose
from mugdist.numerics.jit import Ints

_SMALL_DEVIATION = 1e-3
_ROTATION = "rotation"
# A pair is normalised before use, so its length only sets how slowly Adam turns it.
_LENGTH_OF_AN_IDENTITY = 10.0


def initial_rows(seed: int, ids: Ints, layout: RowLayout) -> Tensor:
    """Return the initial rows of these words, float32[len(ids), width]. Biases start at zero."""
    rows, dim = torch.zeros(len(ids), layout.width), layout.dim
    rows[:, :dim] = _sample(Initial.SMALL, hashing.stream_key(seed, Purpose.WORDS), ids, dim)
    return rows


def initial_relations(seed: int, architecture: Architecture, count: int, dim: int) -> Tensor:
    """Return the initial parameters of `count` relations, float32[count, n_parts, dim]."""
    parts = [
        _sample(initial, hashing.stream_key(seed, Purpose.RELATIONS, part), np.arange(count), dim)
        for part, initial in enumerate(architecture.parts.values())
    ]
    return torch.stack(parts, dim=1)


def starting_relations(settings: Settings, vocabulary: Vocabulary) -> Tensor:
    """Return where a training starts its relations and their reciprocals, [2n, n_parts, dim].

    From a random start, a symmetric relation turns about half of the pairs by 180 degrees, so that
    synonyms end up no nearer than strangers. `rotations=identity` leaves that to the antonyms.
    The hypernym relation also starts at random, since a turn tells its two directions apart.
    """
    names = vocabulary.relations_of(vocabulary.graphs_of(settings.method))
    architecture = ARCHITECTURES.find(settings.architecture)
    values = initial_relations(settings.seed, architecture, 2 * len(names), settings.dim)
    is_uniform = [initial is Initial.UNIFORM for initial in architecture.parts.values()]
    values[:, is_uniform] *= settings.relation_scale
    if settings.rotations == "identity" and _ROTATION in architecture.parts:
        turned = ANTONYM, vocabulary.hypernym
        is_unturned = torch.tensor([name not in turned for _, name in names]).repeat_interleave(2)
        identity = torch.tensor([_LENGTH_OF_AN_IDENTITY, 0]).repeat_interleave(settings.dim // 2)
        values[is_unturned, list(architecture.parts).index(_ROTATION)] = identity
    return values


def _sample(initial: Initial, key: np.uint64, ids: Ints, dim: int) -> Tensor:
    if initial is Initial.NEARLY_FLAT:
        # Adagrad's first step makes a vector lr * sqrt(dim) long. Under a curvature near 1, that is
        # already at the largest radius, from which no gradient leads back.
        return torch.full((len(ids), dim), -math.log(dim))
    uniform = torch.from_numpy(hashing.uniform(key, ids, dim))
    if initial is Initial.UNIFORM:
        return (2 * uniform - 1).float()
    deviation = _SMALL_DEVIATION if initial is Initial.SMALL else 1.0
    normal: Tensor = torch.special.ndtri(uniform)
    return (deviation * normal).float()
