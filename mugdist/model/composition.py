"""The paper's four ways to make one row of a two-word phrase."""

from mugdist.config.settings import Composition
from mugdist.model.arrays import Array, join
from mugdist.model.geometry import Architecture
from mugdist.model.layout import BIASES, VECTOR


def compose(
    composition: Composition,
    architecture: Architecture,
    roots: Array,
    relation: Array | None,
    dependents: Array,
) -> Array:
    """Combine the rows of roots and dependents, [n, dim + 2] each, into rows of phrases.

    `relation` is [n_parts, dim]. Only the composition `add` does not need it.
    """
    mean = (roots + dependents) / 2
    if composition == "add":
        return mean
    if relation is None:
        raise ValueError(f"{composition} needs a syntactic relation")
    root, dependent = roots[:, VECTOR], dependents[:, VECTOR]
    root_as_head = (architecture.query(root, relation) + dependent) / 2
    root_as_tail = (root + architecture.query(dependent, relation)) / 2
    vectors = {"Rh": root_as_head, "Rt": root_as_tail, "BiD": root_as_head + root_as_tail}
    return join([vectors[composition], mean[:, BIASES]])
