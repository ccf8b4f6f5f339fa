"""The best links of a model: for each of some words, or over whole relations.

`predict`, `tails`, the fit of the probabilities and `evaluate` all search through this.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.data.words import Ids
from mugdist.links.candidates import by_type, words_for
from mugdist.links.known import NO_PAIRS, Known
from mugdist.links.scorers import LinkScorer, device_for
from mugdist.links.search import LOWEST, NO_ENTRIES, Entries, blocks, search
from mugdist.model.arrays import Array
from mugdist.model.model import DEPENDENT, ROOT, Model
from mugdist.progress import Progress

Floats = NDArray[np.float64]

NUMBERS_HELD = 2**22  # of the queries of one search, and of their answers
NUMBERS_PER_BLOCK = 2**17  # so that scoring single links stays in the cache


class Scope(NamedTuple):
    """The links to search: from each of the `asking` words to the `candidates` on one side."""

    side: int  # the row of `Model.relations` that is asked
    asking: Ids  # [m, 2]: phrases by id, as `Model` has them
    candidates: Ids  # [n], ascending
    keeps_types: bool = True  # whether a word gets only the types that its own is joined to

    @classmethod
    def of(
        cls, model: Model, side: int, asking: Ids | None = None, candidates: Ids | None = None
    ) -> "Scope":
        """Take words, [m], or phrases, [m, 2]. What is None becomes the side's usual words."""
        asking = words_for(model, side ^ 1) if asking is None else asking
        if candidates is None:
            return cls(side, as_phrases(asking), words_for(model, side))
        return cls(side, as_phrases(asking), np.unique(candidates), keeps_types=False)

    @property
    def pairs(self) -> int:
        return len(self.asking) * len(self.candidates)


class Links(NamedTuple):
    triples: Ids  # [n, 3]; a relation is its place in `Model.relation_names`
    scores: Floats  # [n]


def as_phrases(words: Ids) -> Ids:
    return words if words.ndim == 2 else np.stack([np.full(len(words), -1), words], axis=1)


def probabilities_of(model: Model, links: Links) -> Floats:
    """Return each link's probability, or NaN if its graph had no validation triples."""
    found = np.full(len(links.scores), np.nan)
    for relation in np.unique(links.triples[:, 1]) if model.probabilities is not None else ():
        assert model.probabilities is not None
        (scores, chances), here = model.probabilities[relation], links.triples[:, 1] == relation
        found[here] = np.exp(np.interp(links.scores[here], scores, np.log(chances, dtype=float)))
    return found


def has_probabilities(model: Model, relation: int) -> bool:
    return model.probabilities is not None and not np.isnan(model.probabilities[relation]).any()


def score_links(model: Model, links: Ids) -> Floats:
    """Return `Model.link_scores` for triples by id, [n, 3]."""
    scores = np.empty(len(links))
    for relation in np.unique(links[:, 1]).tolist():
        graph, places = model.relation_names[relation][0], np.flatnonzero(links[:, 1] == relation)
        for block in blocks(len(places), NUMBERS_PER_BLOCK // model.layout.dim):
            heads, tails = (model.rows_at(links[places[block], end], graph) for end in (0, 2))
            scores[places[block]] = model.link_scores(heads, 2 * relation, tails)
    return scores


@dataclass
class Predictor:
    """It never links a word to itself, and never gives a `known` link.

    The search runs in float32, and what it finds is scored again in float64. So a link has the same
    score however it was asked for.
    """

    model: Model
    known: Known = field(default_factory=dict)
    may_use_a_gpu: bool = True
    rows_of: Callable[[Ids, str], Array] | None = None  # composes phrases, with a graph's biases

    def best_of_each(self, scopes: Sequence[Scope], count: int) -> Iterator[tuple[Scope, Entries]]:
        """Yield each asking word's `count` best answers, for some words at a time and in order."""
        model = self.model
        with self._progress(scopes) as progress:
            for scope in scopes:
                size = NUMBERS_HELD // max(model.layout.width, min(count, len(scope.candidates)))
                for block in blocks(len(scope.asking), size):
                    part = scope._replace(asking=scope.asking[block])
                    found = NO_ENTRIES, *self._search(part, count, progress)
                    entries = Entries(*map(np.concatenate, zip(*found, strict=True)))
                    entries = entries._replace(scores=self._exact_scores(part, entries))
                    order = np.lexsort((entries.words, -entries.scores, entries.queries))
                    entries = entries.take(order)
                    yield scope, entries._replace(queries=entries.queries + block.start)

    def best_overall(self, scopes: Sequence[Scope], count: int, is_exact: bool = True) -> Links:
        """Return the `count` likeliest links: by probability, or by score if any lacks one."""
        model, best = self.model, Links(np.empty((0, 3), np.int64), np.empty(0))
        relations = {scope.side // 2 for scope in scopes}
        by_chance = len(relations) > 1 and all(has_probabilities(model, r) for r in relations)

        def first(links: Links) -> Links:
            chances = [-probabilities_of(model, links)] if by_chance else []
            order = np.lexsort((*links.triples.T[::-1], -links.scores, *chances))[:count]
            return Links(links.triples[order], links.scores[order])

        def floor(relation: int) -> float:
            """Return a score below which no link of this relation can displace the worst so far."""
            if len(best.scores) < count:
                return LOWEST
            if not by_chance:
                return float(best.scores[-1])
            assert model.probabilities is not None
            scores, chances = model.probabilities[relation]
            least = probabilities_of(model, Links(best.triples[-1:], best.scores[-1:]))
            return float(scores[chances < least.astype(np.float32)].max(initial=LOWEST))

        with self._progress(scopes) as progress:
            for scope in map(_asked_from_the_smaller_side, scopes):
                relation, is_reversed = divmod(scope.side, 2)
                for block in blocks(len(scope.asking), NUMBERS_HELD // model.layout.width):
                    part = scope._replace(asking=scope.asking[block])
                    for found in self._search(part, count, progress, floor(relation)):
                        ends = part.asking[found.queries, ROOT], found.words
                        heads, tails = ends[::-1] if is_reversed else ends
                        triples = np.stack([heads, np.full(len(heads), relation), tails], axis=1)
                        scores = np.append(best.scores, found.scores)
                        best = first(Links(np.concatenate([best.triples, triples]), scores))
        return first(best._replace(scores=score_links(model, best.triples))) if is_exact else best

    def _search(
        self, scope: Scope, count: int, progress: Progress, floor: float | None = None
    ) -> Iterator[Entries]:
        """Search each group of types. With a `floor`, it is for the best entries overall."""
        model, roots = self.model, scope.asking[:, ROOT]
        device = device_for(model, scope.pairs) if self.may_use_a_gpu else None
        groups = [(np.arange(len(roots)), scope.candidates)]
        if scope.keeps_types:
            groups = [*by_type(model, scope.side, roots, scope.candidates)]
        for places, candidates in groups:
            asking = scope.asking[places]
            found = search(
                LinkScorer(model, scope.side, self._rows(asking, scope.side), device),
                candidates,
                count,
                self._excluded(asking, scope.side),
                overall=floor is not None,
                floor=LOWEST if floor is None else floor,
                advance=progress.advance,
            )
            progress.advance(len(places) * (len(scope.candidates) - len(candidates)))
            yield found._replace(queries=places[found.queries])

    def _excluded(self, asking: Ids, side: int) -> tuple[Ids, Ids]:
        """Pair the places of distinct phrases with their own words and their known answers."""
        places, words = np.arange(len(asking)).repeat(2), asking.ravel()
        if not len(pairs := self.known.get(side // 2, NO_PAIRS)):
            return places, words
        place_of = np.full(len(self.model.words), -1, np.int32)
        single = np.flatnonzero(asking[:, DEPENDENT] < 0)
        place_of[asking[single, ROOT]] = single
        owners = place_of.take(pairs[:, side % 2])
        answers = pairs[:, 1 - side % 2][owners >= 0]
        return np.append(places, owners[owners >= 0]), np.append(words, answers)

    def _exact_scores(self, scope: Scope, entries: Entries) -> Floats:
        model, scores = self.model, np.empty(len(entries.words))
        for block in blocks(len(scores), NUMBERS_PER_BLOCK // model.layout.dim):
            asking = self._rows(scope.asking[entries.queries[block]], scope.side)
            answers = model.rows_at(entries.words[block], model.relation_names[scope.side // 2][0])
            scores[block] = model.link_scores(asking, scope.side, answers)
        return scores

    def _rows(self, phrases: Ids, side: int) -> Array:
        graph = self.model.relation_names[side // 2][0]
        if self.rows_of:
            return self.rows_of(phrases, graph)
        return self.model.rows_at(phrases[:, ROOT], graph)

    def _progress(self, scopes: Sequence[Scope]) -> Progress:
        return Progress("searching", sum(scope.pairs for scope in scopes), "links")


def _asked_from_the_smaller_side(scope: Scope) -> Scope:
    """The candidates pass through the cache once for each block of asking words, so have few."""
    if len(scope.asking) <= len(scope.candidates):
        return scope
    words = np.sort(scope.asking[:, ROOT])
    return Scope(scope.side ^ 1, as_phrases(scope.candidates), words, scope.keeps_types)
