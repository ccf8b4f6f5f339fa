"""`predict`: from a user's names to blocks of a flat table of links."""

import logging
import operator
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.data.words import Ids
from mugdist.errors import MugdistError, first_few, quoted
from mugdist.links.candidates import UNTYPED, only_type, types_on
from mugdist.links.names import (
    RelationName,
    find_names,
    find_relation,
    shortest_name,
    spell_names,
)
from mugdist.links.predictor import Links, Predictor, Scope, has_probabilities, probabilities_of
from mugdist.links.search import groups
from mugdist.model.model import ROOT, Model
from mugdist.model.spelling import unknown_words
from mugdist.use.exclusions import Exclusions

MOST_LINKS = 10**7  # of `top`, which are all in memory
_MOST_NAMES_SHOWN = 5
_log = logging.getLogger(__name__)


class Predictions(NamedTuple):
    """Some rows of the table, by column. Each is [n]."""

    head: NDArray[np.object_]
    relation: NDArray[np.object_]
    tail: NDArray[np.object_]
    score: NDArray[np.float64]
    probability: NDArray[np.float64]  # NaN if there is none
    rank: Ids


NO_PREDICTIONS = Predictions(*(np.empty(0, t) for t in (*[object] * 3, float, float, np.int64)))


@dataclass(frozen=True)
class PredictionRequest:
    """The arguments of `predict`. Words are by name."""

    relations: Sequence[RelationName]
    heads: Sequence[str] | None = None
    tails: Sequence[str] | None = None
    candidates: Sequence[str] | None = None
    count: int = 10
    top: int | None = None
    exclude: Sequence[Path] = ()


def predict(
    model: Model, exclusions: Exclusions, request: PredictionRequest
) -> Iterator[Predictions]:
    """Check the request at once, and return its blocks, which are found as they are asked for."""
    if request.heads is not None and request.tails is not None:
        raise MugdistError("give --heads or --tails, and the other side as --candidates")
    if require_count("count", request.count) != PredictionRequest.count and request.top:
        raise MugdistError("give --count for each name or --top for all, not both")
    if request.top is not None and require_count("top", request.top) > MOST_LINKS:
        raise MugdistError(f"--top can be at most {MOST_LINKS:,}; for more links, give --count")
    if not (relations := [*dict.fromkeys(find_relation(model, r) for r in request.relations)]):
        raise MugdistError("name at least one relation")
    predictor = exclusions.predictor(relations, request.exclude)
    model, is_reversed = predictor.model, request.tails is not None
    asking = _GivenNames(model, request.tails if is_reversed else request.heads)
    candidates = _GivenNames(model, request.candidates)
    scopes = [
        Scope(side, asking.on(side ^ 1, checks_types=True), candidates.on(side))
        for side in (2 * relation + is_reversed for relation in relations)
    ]
    asking.warn("tails" if is_reversed else "heads")
    candidates.warn("candidates")
    if not request.exclude:
        _log.log(
            logging.WARNING if request.top else logging.INFO,
            "the likeliest links are those that the model was trained on; for new ones, give its "
            "dataset as --exclude",
        )
    if not all(has_probabilities(model, relation) for relation in relations):
        _log.info("there are no probabilities, since they are fitted on validation triples")
    heads, tails = (candidates, asking) if is_reversed else (asking, candidates)

    def rows(links: Links, ranks: Ids) -> Predictions:
        head, name, tail = np.empty((3, len(ranks)), object)
        block = Predictions(head, name, tail, links.scores, probabilities_of(model, links), ranks)
        for relation, here in groups(links.triples[:, 1]):
            block.head[here] = heads.spell(links.triples[here, 0], 2 * relation + 1)
            block.relation[here] = shortest_name(model, relation)
            block.tail[here] = tails.spell(links.triples[here, 2], 2 * relation)
        return block

    return (rows(*found) for found in _best_links(predictor, scopes, request))


def require_count(name: str, count: Any) -> int:
    if isinstance(count, bool) or not hasattr(count, "__index__") or count < 1:
        raise MugdistError(f"{name} must be 1 or more, found {count!r}")
    return operator.index(count)


def _best_links(
    predictor: Predictor, scopes: list[Scope], request: PredictionRequest
) -> Iterator[tuple[Links, Ids]]:
    """Yield links with their ranks."""
    if request.top:
        best = predictor.best_overall(scopes, request.top)
        yield best, np.arange(1, len(best.scores) + 1)
        return
    for scope, found in predictor.best_of_each(scopes, request.count):
        relation, is_reversed = divmod(scope.side, 2)
        columns = (
            scope.asking[found.queries, ROOT],
            np.full(len(found.words), relation),
            found.words,
        )
        triples = np.stack(columns[::-1] if is_reversed else columns, axis=1)
        yield Links(triples, found.scores), found.places_in_query() + 1


class _GivenNames:
    """A user's list of names, if there is one. A name's word may depend on the relation's side."""

    def __init__(self, model: Model, names: Sequence[str] | None) -> None:
        self._model, self._is_given = model, names is not None
        self._names = np.array([*dict.fromkeys(names or ())], object)
        self._ids: dict[int, Ids] = {}  # by type
        self._is_known, self._fits, self._is_first = np.zeros((3, len(self._names)), bool)

    def on(self, side: int, checks_types: bool = False) -> Ids | None:
        """Return the distinct words in the list's order, without any of a type that cannot fit."""
        if not self._is_given:
            return None
        ids, types = self._found(side), self._model.types
        is_used = ids >= 0
        self._is_known |= is_used
        if types and checks_types and (fitting := types_on(self._model, side)) - {UNTYPED}:
            is_used &= np.isin(types.of_word[ids], [*fitting, UNTYPED])
        self._fits |= is_used
        places = np.flatnonzero(is_used)
        firsts = np.sort(places[np.unique(ids[places], return_index=True)[1]])
        self._is_first[firsts] = True
        return ids[firsts]

    def spell(self, ids: Ids, side: int) -> NDArray[np.object_]:
        """Return the names as the list has them, or else as the graph's files had them."""
        if not self._is_given:
            return spell_names(self._model, ids, only_type(self._model, side))
        words, first = np.unique(self._found(side), return_index=True)
        return self._names[first[words.searchsorted(ids)]]

    def warn(self, title: str) -> None:
        def warn(is_left_out: NDArray[np.bool_], cause: Callable[[list[str]], object]) -> None:
            if names := self._names[is_left_out].tolist():
                counts = f"{len(names):,} of the {len(self._names):,} {title}"
                _log.warning("left out %s: %s", counts, cause(names))

        def shown(names: list[str]) -> str:
            return first_few([*map(quoted, names)], _MOST_NAMES_SHOWN)

        warn(~self._is_known, lambda names: f"{unknown_words(self._model, names)}{self._hint()}")
        warn(
            self._is_known & ~self._fits,
            lambda names: f"{shown(names)}, of a type that the relation does not have there",
        )
        warn(
            self._fits & ~self._is_first,
            lambda names: f"{shown(names)}, the same words as earlier names",
        )

    def _hint(self) -> str:
        """Return the likely cause if the model knows none of the names."""
        if self._is_known.any():
            return ""
        if all(re.search("[,;\t]", name) for name in self._names):
            return "; if this is a table, choose its column, like --columns text=gene"
        is_file = len(self._names) == 1 and os.path.isfile(self._names[0])  # noqa: PTH113
        return "; to read that file, give a pathlib.Path" if is_file else ""

    def _found(self, side: int) -> Ids:
        if (kind := only_type(self._model, side)) not in self._ids:
            self._ids[kind] = find_names(self._model, self._names.tolist(), kind)
        return self._ids[kind]
