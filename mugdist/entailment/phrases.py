"""Reading a phrase: which of the model's words it has, which is its head, and what the rest do."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import SYNTAX
from mugdist.entailment.facts import LABELS, USES, Facts
from mugdist.entailment.items import MOST_WORDS
from mugdist.errors import MugdistError, quoted
from mugdist.files.text import Phrase
from mugdist.model.model import Model
from mugdist.model.spelling import spelling_of

_ARTICLES = ("a", "an", "the")
# Taken for modifiers, these would make "not a dog" and "man with a dog" certain to be dogs.
_UNREADABLE = {
    *("no", "not", "never", "without", "all", "every", "and", "or"),
    *("of", "in", "on", "at", "to", "for", "from", "with", "by"),
}
_ADJECTIVE, _NOUN, _VERB = map(USES.index, ("adjective", "noun", "verb"))


class Splitter:
    def __init__(self, model: Model, facts: Facts, labelled: Collection[str]) -> None:
        self._model, self._facts, self._labelled = model, facts, labelled

    def with_name(self, text: str) -> Phrase:
        """Split a text so that its longest known ending is one word. Refuse what has no reading."""
        parts = self._parts(text)
        names = ((at, self._name(parts[at:])) for at in range(len(parts) - 1))
        at, name = next(((at, name) for at, name in names if name), (len(parts) - 1, None))
        if word := next((part for part in parts[:at] if part.lower() in _UNREADABLE), None):
            raise MugdistError(
                f"cannot read {quoted(word)} in {quoted(text)}; a phrase is a noun with its "
                "modifiers, perhaps after a verb"
            )
        return *self._words(parts[:at]), name or self._spelling(parts[-1])

    def word_by_word(self, text: str) -> Phrase:
        *before, last = self._parts(text)
        return *self._words(before), self._spelling(last)

    def unknown_in(self, phrase: Phrase) -> list[str]:
        """Return the words that cannot be judged. A modifier with a label needs no vector."""
        needed = (*(word for word in phrase[:-1] if word not in self._labelled), phrase[-1])
        return [word for word in needed if not self._knows(word)]

    def is_idiom(self, name: str) -> bool:
        """Tell whether a name is no kind of its last word, as a guinea pig is no pig."""
        facts = self._facts
        kinds = {kind for form in facts.base_forms(name) for kind in facts.tails("kinds", form)}
        return kinds.isdisjoint(facts.base_forms(name.split()[-1]))

    def _parts(self, text: str) -> list[str]:
        if not isinstance(text, str):
            raise TypeError(f"expected a word or a phrase as str, found {text!r}")
        parts = text.split()
        if 0 < len(parts) <= MOST_WORDS or spelling_of(self._model, text) in self._model.ids:
            return parts
        raise MugdistError(f"expected 1 to {MOST_WORDS} words, found {quoted(text)}")

    def _words(self, parts: list[str]) -> list[str]:
        return [self._spelling(part) for part in parts if part.lower() not in _ARTICLES]

    def _name(self, parts: list[str]) -> str | None:
        if parts[0].lower() in _ARTICLES and self._knows(self._spelling(parts[-1])):
            return None
        spellings = (self._spelling(joint.join(parts)) for joint in " _")
        return next(filter(self._knows, spellings), None)

    def _spelling(self, text: str) -> str:
        """Return the model's own spelling, or lower case if only that is of any use."""
        word = spelling_of(self._model, text)
        if word in self._model.ids:
            return self._model.words[self._model.ids[word]]
        return lower if self._knows(lower := word.lower()) or lower in self._labelled else word

    def _knows(self, word: str) -> bool:
        return self._facts.base_forms(word)[0] in self._model.ids


def has_an_object(text: str) -> bool:
    """Tell whether an article follows the first word, which then must be a verb."""
    parts = text.lower().split()
    return len(parts) > 2 and parts[1] in _ARTICLES


class Modifier(NamedTuple):
    word: str
    is_noun: bool = False  # as in "dog food"


class Structure(NamedTuple):
    """A noun with its modifiers, which may be the object of a verb. A lone word is a head."""

    head: str
    modifiers: tuple[Modifier, ...] = ()
    verb: str | None = None


class PhraseReader:
    """Tells adjectives, nouns and verbs apart by the corpus's counts and the model's scores."""

    def __init__(self, model: Model, facts: Facts) -> None:
        self._model, self._facts = model, facts
        self._relations = {}  # each leads from the first word to the noun
        for column, use in enumerate(USES):
            names = ((SYNTAX, label) for label in LABELS[use])
            name = next((each for each in names if each in model.relation_ids), None)
            if name and facts.arrays["uses"][:, column].any():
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
        forms = [word, *self._facts.base_forms(word, is_verb=True)]
        if not any(form in self._model.ids for form in forms):  # it has only a label
            return np.where(np.arange(len(USES)) == _ADJECTIVE, 0.0, -np.inf)
        if (word, noun) not in self._evidence:
            first = self._known(forms)
            second = self._known([noun, *self._facts.base_forms(noun), noun.split()[-1]])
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
