"""Reading a phrase: which word is its head, and what the words before it do."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import SYNTAX
from mugdist.entailment.facts import LABELS, USES, Facts
from mugdist.entailment.inflection import base_forms
from mugdist.files.text import Phrase
from mugdist.model.model import Model

_ADJECTIVE, _NOUN, _VERB = map(USES.index, ("adjective", "noun", "verb"))


class Modifier(NamedTuple):
    word: str
    is_noun: bool = False  # as in "dog food"


class Structure(NamedTuple):
    """A noun with its modifiers, which may be the object of a verb. A lone word is a head."""

    head: str
    modifiers: tuple[Modifier, ...] = ()
    verb: str | None = None


def as_adjectives(phrase: Phrase) -> Structure:
    return Structure(phrase[-1], tuple(map(Modifier, phrase[:-1])))


class PhraseReader:
    """Tells adjectives, nouns and verbs apart by the corpus's counts and the model's scores."""

    def __init__(self, model: Model, facts: Facts) -> None:
        self._model, self._facts = model, facts
        self._relations = {}  # each leads from the first word to the noun
        for column, use in enumerate(USES):
            names = ((SYNTAX, label) for label in LABELS[use])
            if name := next((each for each in names if each in model.relation_ids), None):
                self._relations[column] = model.relation(name, reverse=use != "verb")
        self._evidence: dict[tuple[str, str], NDArray[np.float64]] = {}

    def read(
        self, premise: Phrase, conclusion: Phrase, *, has_verbs: bool
    ) -> tuple[Structure, Structure]:
        """Read both together: two phrases in one question both have a verb, or neither has.

        Unless `has_verbs` says so already, the evidence decides that.
        """
        odds = (self._odds_of_a_verb(phrase) for phrase in (premise, conclusion) if len(phrase) > 1)
        has_verbs = has_verbs or sum(odds) > 0
        return self._structure(premise, has_verbs), self._structure(conclusion, has_verbs)

    def _structure(self, phrase: Phrase, has_verb: bool) -> Structure:
        *before, head = phrase
        verb = before.pop(0) if has_verb and before else None
        evidence = [self._evidence_of(word, head) for word in before]
        is_noun = [bool(each[_NOUN] > each[_ADJECTIVE]) for each in evidence]
        return Structure(head, tuple(map(Modifier, before, is_noun)), verb)

    def _odds_of_a_verb(self, phrase: Phrase) -> float:
        if _VERB not in self._relations:
            return -math.inf
        evidence = self._evidence_of(phrase[0], phrase[-1])
        return float(evidence[_VERB] - np.logaddexp(evidence[_ADJECTIVE], evidence[_NOUN]))

    def _evidence_of(self, word: str, noun: str) -> NDArray[np.float64]:
        """Return the log probability of each of `USES`, up to a constant, [3].

        The count says how likely the word is to have that use. The relation's score says how likely
        this noun is to follow if it has.
        """
        forms = [word, *base_forms(self._facts, word, is_verb=True)]
        if not any(form in self._model.ids for form in forms):  # it has only a label
            return np.where(np.arange(len(USES)) == _ADJECTIVE, 0.0, -np.inf)
        if (word, noun) not in self._evidence:
            first = self._known(forms)
            second = self._known([noun, *base_forms(self._facts, noun), noun.split()[-1]])
            head, tail = self._model.word_rows([first, second], SYNTAX)
            evidence = np.full(len(USES), -np.inf)
            for column, relation in self._relations.items():
                score = float(self._model.architecture.score(head, relation, tail))
                evidence[column] = math.log1p(self._facts.uses(first)[column]) + score
            self._evidence[word, noun] = evidence
        return self._evidence[word, noun]

    def _known(self, forms: Sequence[str]) -> str:
        """Return the first form that the model has, preferably one that the corpus has too."""
        known = [form for form in forms if form in self._model.ids]
        return next((form for form in known if self._facts.uses(form).any()), known[0])
