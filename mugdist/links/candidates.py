"""The words that may stand on a side of a relation. Sides are numbered as in `data/sides.py`."""

from collections.abc import Iterator

import numpy as np

from mugdist.data.words import Ids
from mugdist.model.model import Model

UNTYPED = -1


def joined_types(model: Model, side: int) -> list[tuple[int, int]]:
    """Return the types that the relation joins, by number: the other side's, then this one's."""
    if not (types := model.types):
        return []
    numbers = {name: at for at, name in enumerate(types.names)} | {"": UNTYPED}
    pairs = types.joins.get(model.relation_names[side // 2], [])
    return [(numbers[pair[side % 2]], numbers[pair[1 - side % 2]]) for pair in pairs]


def types_on(model: Model, side: int) -> set[int]:
    return {own for _, own in joined_types(model, side)}


def only_type(model: Model, side: int) -> int:
    """Return the type of all of the side's words, or UNTYPED if there is no such type."""
    return types.pop() if len(types := types_on(model, side)) == 1 else UNTYPED


def words_for(model: Model, side: int) -> Ids:
    """Return the candidates, ascending: a closed side's own words, or else all of its kind.

    A word from `add` came with only some of its edges, so no side is closed to it.
    """
    if not (model.sides and model.sides.is_closed[side]):
        return _of_its_kind(model, side)
    own, [judged] = model.sides.of(side)[0].astype(np.int64), model.sides.judged
    if judged == len(model.words):
        return own
    others = _of_its_kind(model, side)
    return np.union1d(own, others[others >= judged])


def _of_its_kind(model: Model, side: int) -> Ids:
    members = model.members.get(model.relation_names[side // 2][0])
    fits = np.ones(len(model.words), bool) if members is None else members
    if model.types and (types := types_on(model, side)) - {UNTYPED}:
        return np.flatnonzero(fits & np.any([model.types.of_word == t for t in types], axis=0))
    return np.flatnonzero(fits & model.sides.akin_to(side, len(fits)) if model.sides else fits)


def by_type(model: Model, side: int, asking: Ids, candidates: Ids) -> Iterator[tuple[Ids, Ids]]:
    """Yield places among the `asking` words, each with the candidates that their type is joined to.

    A word of a type that the relation has not had gets all candidates.
    """
    partners: dict[int, set[int]] = {}
    for other, own in joined_types(model, side):
        partners.setdefault(other, set()).add(own)
    narrower = {kind: own for kind, own in partners.items() if own != types_on(model, side)}
    is_left = np.ones(len(asking), bool)
    for kind, joined in narrower.items():
        assert model.types
        if len(places := np.flatnonzero(model.types.of_word[asking] == kind)):
            is_left[places] = False
            yield places, candidates[np.isin(model.types.of_word[candidates], [*joined])]
    if is_left.any():
        yield np.flatnonzero(is_left), candidates
