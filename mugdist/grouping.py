"""Grouping queries."""

from collections import defaultdict
from collections.abc import Sequence


def places_by_id(ids: Sequence[int]) -> dict[int, list[int]]:
    """Return where each id occurs, so that the queries of one relation are answered together."""
    places = defaultdict(list)
    for place, number in enumerate(ids):
        places[number].append(place)
    return places
