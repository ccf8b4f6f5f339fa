"""The best links of a model: for each of some words, or over whole relations.

`predict`, `tails`, the fit of the probabilities and `evaluate` all search through this.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.data.words import Ids
from mugdist.links.candidates import by_type, words_for
from mugdist.links.known import NO_PAIRS, Known
from mugdist.links.scorers import LinkScorer, device_for
from mugdist.links.search import LOWEST, NO_ENTRIES, Entries, blocks, groups, search
from mugdist.model.arrays import Array
from mugdist.model.model import DEPENDENT, ROOT, LinkEnds, Model
from mugdist.progress import Progress

Floats = NDArray[np.float64]

NUMBERS_HELD = 2**22  # of the queries of one search, and of their answers
NUMBERS_PER_BLOCK = 2**17  # so that scoring single links stays in the cache


class Scope(NamedTuple):
    """The links to search: from each of the `asking` words to the `candidates` on one side.

    None stands for a side's usual words. They are listed only when their turn comes, since a
    graph may have thousands of relations.
    """

    side: int  # the row of `Model.relations` that is asked
    asking: Ids | None = None  # distinct words, [m], or phrases by id, [m, 2]
    candidates: Ids | None = None  # [n]
    keeps_types: bool = False  # whether given candidates, too, go only with the types they join
    stride: int = 1  # only every so many of the asking words are asked

    def listed(self, model: Model) -> "Rectangle":
        asking, candidates = self._words(model)
        keeps_types = self.keeps_types or self.candidates is None
        return Rectangle(self.side, _as_phrases(asking), candidates, keeps_types)

    def pairs(self, model: Model) -> int:
        return math.prod(map(len, self._words(model)))

    def _words(self, model: Model) -> tuple[Ids, Ids]:
        asking = words_for(model, self.side ^ 1) if self.asking is None else self.asking
        given = self.candidates
        candidates = words_for(model, self.side) if given is None else np.unique(given)
        return asking[self.stride // 2 :: self.stride].copy(), candidates


class Rectangle(NamedTuple):
    """A scope whose words have been listed."""

    side: int
    asking: Ids  # [m, 2]: phrases by id, as `Model` has them
    candidates: Ids  # [n], ascending
    keeps_types: bool

    @property
    def pairs(self) -> int:
        return len(self.asking) * len(self.candidates)

    def upright(self) -> "Rectangle":
        """Return the same links, asked from the side with fewer words, which are held in memory."""
        if len(self.asking) <= len(self.candidates):
            return self
        words = np.sort(self.asking[:, ROOT])
        return Rectangle(self.side ^ 1, _as_phrases(self.candidates), words, self.keeps_types)


class Links(NamedTuple):
    triples: Ids  # [n, 3]; a relation is its place in `Model.relation_names`
    scores: Floats  # [n]


def _as_phrases(words: Ids) -> Ids:
    return words if words.ndim == 2 else np.stack([np.full(len(words), -1), words], axis=1)


def probabilities_of(model: Model, links: Links) -> Floats:
    """Return each link's probability, or NaN if its graph had no validation triples."""
    found = np.full(len(links.scores), np.nan)
    if model.probabilities is not None:
        for relation, here in groups(links.triples[:, 1]):
            scores, chances = model.probabilities[relation].astype(np.float64)
            found[here] = np.exp(np.interp(links.scores[here], scores, np.log(chances)))
    return found


def has_probabilities(model: Model, relation: int) -> bool:
    return model.probabilities is not None and not np.isnan(model.probabilities[relation]).any()


def score_links(model: Model, links: Ids) -> Floats:
    """Return `Model.link_scores` for triples by id, [n, 3]."""
    scores = np.empty(len(links))
    for relation, places in groups(links[:, 1]):
        side = 2 * relation
        for block in blocks(len(places), NUMBERS_PER_BLOCK // model.layout.dim):
            heads, tails = (model.link_ends(links[places[block], end], side) for end in (0, 2))
            scores[places[block]] = model.link_scores(heads, side, tails)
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

    def best_of_each(
        self, scopes: Sequence[Scope], count: int
    ) -> Iterator[tuple[Rectangle, Entries]]:
        """Yield each asking word's `count` best answers, for some words at a time and in order."""
        model = self.model
        with self._progress(scopes) as progress:
            for scope in (each.listed(model) for each in scopes):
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
        model, relations = self.model, {scope.side // 2 for scope in scopes}
        by_chance = len(relations) > 1 and all(has_probabilities(model, r) for r in relations)
        best = _BestLinks(model, count, by_chance)
        with self._progress(scopes) as progress:
            for whole in (scope.listed(model).upright() for scope in scopes):
                relation, is_reversed = divmod(whole.side, 2)
                for block in blocks(len(whole.asking), NUMBERS_HELD // model.layout.width):
                    part = whole._replace(asking=whole.asking[block])
                    for found in self._search(part, count, progress, best.floor(relation)):
                        ends = part.asking[found.queries, ROOT], found.words
                        heads, tails = ends[::-1] if is_reversed else ends
                        triples = np.stack([heads, np.full(len(heads), relation), tails], axis=1)
                        best.offer(Links(triples, found.scores))
        if is_exact:
            triples, best = best.links.triples, _BestLinks(model, count, by_chance)
            best.offer(Links(triples, score_links(model, triples)))
        return best.links

    def _search(
        self, scope: Rectangle, count: int, progress: Progress, floor: float | None = None
    ) -> Iterator[Entries]:
        """Search each group of types. With a `floor`, it is for the best entries overall."""
        model, roots = self.model, scope.asking[:, ROOT]
        device = device_for(model, scope.pairs) if self.may_use_a_gpu else None
        parts = [(np.arange(len(roots)), scope.candidates)]
        if scope.keeps_types:
            parts = [*by_type(model, scope.side, roots, scope.candidates)]
        for places, candidates in parts:
            asking = scope.asking[places]
            found = search(
                LinkScorer(model, scope.side, self._ends(asking, scope.side), device),
                candidates,
                count,
                self._excluded(asking, scope.side, candidates),
                overall=floor is not None,
                floor=LOWEST if floor is None else floor,
                advance=progress.advance,
            )
            progress.advance(len(places) * (len(scope.candidates) - len(candidates)))
            yield found._replace(queries=places[found.queries])

    def _excluded(self, asking: Ids, side: int, candidates: Ids) -> tuple[Ids, Ids]:
        """Pair the places of distinct phrases with their own words and their known answers."""
        places: list[NDArray[np.integer]] = [np.arange(len(asking)).repeat(2)]
        words: list[NDArray[np.integer]] = [asking.ravel()]
        if len(pairs := self.known.get(side // 2, NO_PAIRS)):
            place_of = np.full(len(self.model.words), -1, np.int32)
            single = np.flatnonzero(asking[:, DEPENDENT] < 0)
            place_of[asking[single, ROOT]] = single
            is_candidate = np.zeros(len(self.model.words), bool)
            is_candidate[candidates] = True
            for block in blocks(len(pairs), NUMBERS_PER_BLOCK):
                owners, answers = place_of[pairs[block, side % 2]], pairs[block, 1 - side % 2]
                is_in = (owners >= 0) & is_candidate[answers]
                places.append(owners[is_in])
                words.append(answers[is_in])
        return np.concatenate(places), np.concatenate(words)

    def _exact_scores(self, scope: Rectangle, entries: Entries) -> Floats:
        model, scores = self.model, np.empty(len(entries.words))
        for block in blocks(len(scores), NUMBERS_PER_BLOCK // model.layout.dim):
            asking = self._ends(scope.asking[entries.queries[block]], scope.side)
            answers = model.link_ends(entries.words[block], scope.side)
            scores[block] = model.link_scores(asking, scope.side, answers)
        return scores

    def _ends(self, phrases: Ids, side: int) -> LinkEnds:
        if not self.rows_of:
            return self.model.link_ends(phrases[:, ROOT], side)
        graph = self.model.relation_names[side // 2][0]
        return LinkEnds(phrases[:, ROOT], self.rows_of(phrases, graph))

    def _progress(self, scopes: Sequence[Scope]) -> Progress:
        return Progress("searching", sum(each.pairs(self.model) for each in scopes), "links")


class _BestLinks:
    """The likeliest links so far, in order. Of two that tie, the more frequent words come first."""

    def __init__(self, model: Model, count: int, by_chance: bool) -> None:
        self._model, self._count, self._by_chance = model, count, by_chance
        self.links, self._chances = Links(np.empty((0, 3), np.int64), np.empty(0)), np.empty(0)

    def offer(self, links: Links) -> None:
        if not len(links.scores):
            return
        triples, scores = (
            np.vstack([self.links.triples, links.triples]),
            np.append(self.links.scores, links.scores),
        )
        added = probabilities_of(self._model, links) if self._by_chance else 0 * links.scores
        chances = np.append(self._chances, added)
        order = np.lexsort((*triples.T[::-1], -scores, -chances))[: self._count]
        self.links, self._chances = Links(triples[order], scores[order]), chances[order]

    def floor(self, relation: int) -> float:
        """Return a score below which no link of this relation can displace the worst so far."""
        if len(self._chances) < self._count:
            return LOWEST
        if not self._by_chance or self._model.probabilities is None:
            return float(self.links.scores[-1])
        scores, chances = self._model.probabilities[relation]
        return float(scores[chances < np.float32(self._chances[-1])].max(initial=LOWEST))
