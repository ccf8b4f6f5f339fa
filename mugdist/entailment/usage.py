"""Detecting intensional adjectives from their use, without labels. This is not in the paper."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import SYNTAX
from mugdist.model.arrays import Array
from mugdist.model.model import ADJECTIVE_MODIFIER, Model
from mugdist.storage import Record


class Usage(Record):
    """A test for intensional adjectives, by how often they are predicates rather than modifiers.

    An adjective that describes a whole statement often follows a copula: "it is possible".
    """

    nouns: list[str]  # a sample of the nouns that adjectives modify
    copula: str
    relation: str  # between the copula and a predicate
    is_reversed: bool  # whether the predicate governs
    threshold: float = 0.0

    def odds(self, model: Model, adjectives: Sequence[str]) -> NDArray[np.float64]:
        """Return each adjective's log odds of being a modifier rather than a predicate, [n].

        The threshold is subtracted. Each score is a log probability minus a term for the
        adjective's frequency, and that term cancels in the odds.
        """
        tails = model.word_rows(adjectives, SYNTAX)

        def scores(words: Sequence[str], relation: Array) -> NDArray[np.float64]:
            heads = model.word_rows(words, SYNTAX)
            each = model.architecture.score_all(heads, relation, tails)  # [n_heads, n]
            total: NDArray[np.float64] = np.logaddexp.reduce(np.asarray(each), axis=0)
            return total - math.log(len(words))

        as_modifier = scores(self.nouns, model.relation(ADJECTIVE_MODIFIER))
        as_predicate = scores(
            [self.copula], model.relation((SYNTAX, self.relation), self.is_reversed)
        )
        return as_modifier - as_predicate - self.threshold
