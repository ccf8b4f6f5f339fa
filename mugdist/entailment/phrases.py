"""Reading a phrase: which of the model's words it has, which is its head, and what the rest do."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import SYNTAX
from mugdist.data import english
from mugdist.entailment.facts import ADJECTIVE, LABELS, NOUN, USES, Facts
from mugdist.entailment.items import MOST_WORDS
from mugdist.errors import MugdistError, quoted
from mugdist.model.model import Model
from mugdist.model.spelling import spelling_of

_ADJECTIVE, _NOUN, _VERB = map(USES.index, ("adjective", "noun", "verb"))
_DETERMINERS = english.ARTICLES | english.POSSESSIVES
_APOSTROPHE = "['\N{RIGHT SINGLE QUOTATION MARK}]"
_POSSESSOR = re.compile(f".+({_APOSTROPHE}s|s{_APOSTROPHE})")
_NEGATED = re.compile(f".+n{_APOSTROPHE}t|cannot")
_SEPARATOR = re.compile(r";|,(?!\d)")  # "1,000" has none
_WHAT_A_PHRASE_IS = (
    "a phrase is a noun with its modifiers and any 'of' or 'with', perhaps after a verb"
)


class Modifier(NamedTuple):
    word: str
    use: Literal["adjective", "noun", "possessor"] = "adjective"


class Structure(NamedTuple):
    """A noun with its modifiers, which may be the object of a verb. A lone word is a head."""

    head: str
    modifiers: tuple[Modifier, ...] = ()
    name: str | None = None  # what the last modifier and the head are called as one word, if any
    preposition: str | None = None
    complement: "Structure | None" = None  # what follows the preposition
    verb: str | None = None
    article: Literal["definite", "indefinite"] | None = None
    sentence_odds: float = -math.inf  # the log odds that it is a subject and its verb instead

    @property
    def is_lone_word(self) -> bool:
        return not (self.modifiers or self.complement or self.verb or self.article)

    @property
    def words(self) -> tuple[str, ...]:
        before = (*filter(None, [self.verb]), *(each.word for each in self.modifiers))
        return *before, self.head, *(self.complement.words if self.complement else ())

    @property
    def heads(self) -> tuple[str, ...]:
        """Return the words that the model must know. A modifier may be unknown."""
        below = self.complement.heads if self.complement else ()
        return *filter(None, [self.verb]), self.head, *below


class Analyses(NamedTuple):
    """A text's structures, with each name as one word or word by word.

    A lone word is in both lists, and so is a phrase like "cut with a knife".
    """

    as_noun: list[Structure]
    as_verb: list[Structure]
    verb_odds: float  # the log odds that it begins with a verb


class _UnreadableError(MugdistError):
    """Ends one way to read a text. Its message is the cause."""


class PhraseReader:
    """Tells adjectives, nouns and verbs apart by the corpus's counts and the model's scores."""

    def __init__(self, model: Model, facts: Facts, labelled: Collection[str]) -> None:
        self._model, self._facts, self._labelled = model, facts, labelled
        self._relations = {}  # each leads from the first word to the noun
        for column, use in enumerate(USES):
            names = ((SYNTAX, label) for label in LABELS[use])
            name = next((each for each in names if each in model.relation_ids), None)
            if name and facts.arrays["uses"][:, column].any():
                self._relations[column] = model.relation(name, reverse=use != "verb")

    def read(self, text: str) -> Analyses:
        """Raise if the text is no phrase. Its words may be unknown."""
        parts = self._without_full_stop(text).split()
        if not (0 < len(parts) <= MOST_WORDS or spelling_of(self._model, text) in self._model.ids):
            raise MugdistError(f"expected 1 to {MOST_WORDS} words, found {quoted(text)}")
        first, *rest = (part.lower() for part in parts)
        has_object = len(rest) > 1 and rest[0] in _DETERMINERS - {"that"}  # "dog that barks"
        must_be_verb = has_object and first not in _DETERMINERS
        may_be_verb = rest and first not in _DETERMINERS and rest[0] not in english.PREPOSITIONS
        causes: list[str] = []
        nouns = self._known_ones(self._noun_phrases(parts), causes)
        verbs = self._known_ones(self._verb_phrases(parts), causes) if may_be_verb else []
        lone = [each for each in nouns if each.is_lone_word]
        if must_be_verb and verbs and not self._can_be_verb(verbs[0].verb or ""):
            causes.append(f"{quoted(parts[1])} follows {quoted(parts[0])}, which is no known verb")
            verbs = []
        if must_be_verb or not nouns:
            # If the text is no noun phrase, its first word counts as a verb only before an article.
            # Otherwise "dogs chase cats" would be read as the verb "dog" and its object.
            if lone or (must_be_verb and verbs):
                return Analyses(lone, lone + verbs, math.inf if verbs else 0.0)
            cause = causes[-1 if must_be_verb else 0]
            raise MugdistError(f"cannot read {quoted(text)}: {cause}; {_WHAT_A_PHRASE_IS}")
        if not verbs or not self._knows_heads(verbs[-1]):
            either = [each for each in nouns if each.is_lone_word or self._may_lack_object(each)]
            return Analyses(nouns, either, 0.0 if nouns == either else -math.inf)
        return Analyses(nouns, lone + verbs, self._odds_of_a_verb(verbs[-1]))

    def knows(self, word: str) -> bool:
        return self._facts.base_forms(word)[0] in self._model.ids

    def _without_full_stop(self, text: str) -> str:
        """Remove a final full stop, unless it belongs to a known word like "Jr."."""
        if not text.rstrip().endswith("."):
            return text
        last = text.split()[-1]
        is_known = self.knows(self._spelling(text)) or (
            last != "." and self.knows(self._spelling(last))
        )
        return text if is_known else text.rstrip().removesuffix(".")

    def _can_be_verb(self, word: str) -> bool:
        """Tell by the graph, or by the word's commonest use. An unknown word has its own error."""
        facts = self._facts
        if not (facts.has_taxonomy and self.knows(word)):
            return True
        is_used_so = word in self._model.ids and facts.uses(word).argmax() == _VERB
        return is_used_so or any(map(facts.is_verb, facts.base_forms(word, is_verb=True)))

    def _may_lack_object(self, phrase: Structure) -> bool:
        """Tell whether the head may be a verb without an object, as in "cut with a knife"."""
        is_bare = phrase._replace(complement=None).is_lone_word
        return is_bare and phrase.preposition == "with" and self._can_be_verb(phrase.head)

    def _is_adjective(self, word: str) -> bool:
        """Tell by the word alone: by SemCor's counts, or else by a label or the corpus."""
        facts = self._facts
        as_noun = facts.frequency(facts.base_forms(word)[0], NOUN)
        if (as_adjective := facts.frequency(word, ADJECTIVE)) or as_noun:
            return as_adjective >= as_noun
        uses = facts.uses(word) if word in self._model.ids else np.zeros(len(USES))
        return word in self._labelled or bool(uses.any() and uses.argmax() == _ADJECTIVE)

    def _refuse_second_phrase(self, before: Sequence[str]) -> None:
        """Refuse a comma or a preposition among the modifiers, unless it follows an adjective."""
        for part, following in itertools.pairwise([*before, ""]):
            if _SEPARATOR.search(bare := part.removesuffix(",")) or not any(map(str.isalnum, bare)):
                raise _UnreadableError(f"{quoted(part)} is no word")
            if bare != part and not self._is_adjective(self._spelling(bare)):
                raise _UnreadableError(f"it seems to be a list, with a comma after {quoted(bare)}")
            is_preposition = following.lower() in english.AMBIGUOUS_PREPOSITIONS
            if is_preposition and not self._is_adjective(self._spelling(bare)):
                raise _UnreadableError(f"it has {quoted(following)} after {quoted(part)}")

    def _knows_heads(self, structure: Structure) -> bool:
        return all(map(self.knows, structure.heads))

    def _known_ones(self, structures: Iterator[Structure], causes: list[str]) -> list[Structure]:
        """Return the structures without an unknown head, or else all. Add any refusal's cause."""
        found: list[Structure] = []
        try:
            found.extend(structures)
        except _UnreadableError as error:
            causes.append(str(error))
        return [each for each in found if self._knows_heads(each)] or found

    def _verb_phrases(self, parts: list[str]) -> Iterator[Structure]:
        _refuse_function_words(parts[:1])
        verb = self._spelling(parts[0])
        yield from (each._replace(verb=verb) for each in self._noun_phrases(parts[1:]))

    def _noun_phrases(self, parts: list[str]) -> Iterator[Structure]:
        """Yield the reading in which the longest known ending is one word, and then the others."""
        lower = [part.lower() for part in parts]
        joint = next((at for at in range(1, len(parts)) if lower[at] in english.PREPOSITIONS), 0)
        names = ((at, self._name(parts[at:])) for at in range(joint or len(parts) - 1))
        start, name = next(((at, name) for at, name in names if name), (0, None))
        if name:
            yield self._noun_phrase(parts[:start], name)
        if not joint:
            *before, head = [*parts[:-1], *self._without_prefix(parts[-1])]
            yield self._noun_phrase(before, self._spelling(head))._replace(name=name)
        elif joint == len(parts) - 1:
            raise _UnreadableError(f"nothing follows {quoted(parts[joint])}")
        else:
            sides = self._noun_phrases(parts[:joint]), self._noun_phrases(parts[joint + 1 :])
            for noun, complement in itertools.product(*sides):
                odds = max(noun.sentence_odds, complement.sentence_odds)
                yield noun._replace(
                    preposition=lower[joint], complement=complement, sentence_odds=odds
                )

    def _noun_phrase(self, before: list[str], head: str) -> Structure:
        lower = [part.lower() for part in before]
        first = lower[0] if lower else ""
        start = int(first in english.ARTICLES)
        _refuse_function_words(before[start:])
        if before[start:]:
            _refuse_later_words([*before[start + 1 :], head], before[start:])
        owners = [at + 1 for at, word in enumerate(lower) if _POSSESSOR.fullmatch(word)]
        end = max([start, first in english.POSSESSIVES, *owners])
        self._refuse_second_phrase(before[end:])
        words = [self._spelling(part.removesuffix(",")) for part in before[end:]]
        modifiers = [Modifier(" ".join(lower[start:end]), "possessor")] if end > start else []
        for word in words:
            evidence = self._evidence_of(word, head)
            is_noun = evidence[_NOUN] > evidence[_ADJECTIVE]
            modifiers.append(Modifier(word, "noun" if is_noun else "adjective"))
        # After "a" and a noun, a word in -s is a verb: "a dog barks". After an adjective it may be
        # a plural: "a few dogs".
        follows_a_noun = bool(modifiers) and modifiers[-1].use == "noun"
        if first in ("a", "an") and follows_a_noun and self._is_verb_with_s(head):
            raise _UnreadableError(f"it seems to be a sentence, with the verb {quoted(head)}")
        is_definite = first in english.DEFINITE or end > start
        return Structure(
            head,
            tuple(modifiers),
            article="definite" if is_definite else "indefinite" if start else None,
            sentence_odds=self._odds_of_a_sentence([*words, head]),
        )

    def _odds_of_a_sentence(self, words: list[str]) -> float:
        """Return the log odds that a word is the subject of the next. Refuse if that is likely."""
        facts, greatest = self._facts, -math.inf
        for at, (first, second) in enumerate(itertools.pairwise(words), 2):
            if not self._model.knows((first, second)):
                continue
            before, after = facts.roles(first), facts.roles(second)
            subject, verb = before.subject, after.predicate
            other = after.noun  # the second word would otherwise be the head, or else a modifier
            if at < len(words):
                # A rare form like "smokes" counts as seen once if its base is a verb.
                bases = {*facts.base_forms(second, is_verb=True)} - {second}
                verb += any(facts.roles(base).predicate for base in bases)
                other = after.modifier
            against = (before.modifier + 1) * (other + 1)
            if subject * verb > against:
                raise _UnreadableError(f"it seems to be a sentence, with the verb {quoted(second)}")
            if subject * verb:
                greatest = max(greatest, math.log(subject * verb / against))
        return greatest

    def _odds_of_a_verb(self, structure: Structure) -> float:
        verb = structure.verb or ""
        form = self._in_corpus([verb, *self._facts.base_forms(verb, is_verb=True)])
        uses = self._facts.uses(form or verb)
        if _VERB not in self._relations or (uses.any() and not uses[_VERB]):
            return -math.inf
        evidence = self._evidence_of(verb, structure.head)
        return float(evidence[_VERB] - np.logaddexp(evidence[_ADJECTIVE], evidence[_NOUN]))

    def _evidence_of(self, word: str, noun: str) -> NDArray[np.float64]:
        """Return the log probability of each of `USES`, up to a constant, [3].

        The count says how likely the word is to have that use. The relation's score says how likely
        this noun is to follow if it has.
        """
        first = self._in_corpus([word, *self._facts.base_forms(word, is_verb=True)])
        second = self._in_corpus([noun, *self._facts.base_forms(noun), noun.split()[-1]])
        if not (first and second):
            return np.where(np.arange(len(USES)) == _ADJECTIVE, 0.0, -np.inf)
        head, tail = self._model.word_rows([first, second], SYNTAX)
        evidence = np.full(len(USES), -np.inf)
        for column, relation in self._relations.items():
            score = float(self._model.architecture.score(head, relation, tail))
            evidence[column] = math.log1p(self._facts.uses(first)[column]) + score
        return evidence

    def _in_corpus(self, forms: Sequence[str]) -> str | None:
        """Return the first form that the model has, preferably one that the corpus has too."""
        known = [form for form in forms if form in self._model.ids]
        return next(
            (form for form in known if self._facts.uses(form).any()), next(iter(known), None)
        )

    def _is_verb_with_s(self, word: str) -> bool:
        base = self._facts.base_forms(word)[0]
        return base in english.singulars(word) and self._facts.roles(base).predicate > 0

    def _without_prefix(self, head: str) -> list[str]:
        """Split an unknown word like "ex-soldier" into a modifier and a known noun."""
        prefix, hyphen, noun = head.rpartition("-")
        splits = prefix and not self.knows(self._spelling(head)) and self.knows(noun.lower())
        return [prefix + hyphen, noun] if splits else [head]

    def _name(self, parts: list[str]) -> str | None:
        if parts[0].lower() in english.ARTICLES and self.knows(self._spelling(parts[-1])):
            return None
        spellings = (self._spelling(joint.join(parts)) for joint in " _")
        return next(filter(self.knows, spellings), None)

    def _spelling(self, text: str) -> str:
        """Return the model's own spelling, which may lack a hyphen, or that of a label."""
        word = spelling_of(self._model, text)
        if word in self._model.ids:
            return self._model.words[self._model.ids[word]]
        lower = word.lower()
        forms = (lower, lower.replace("-", ""), lower.replace("-", " "))
        return next((each for each in forms if each in self._labelled or self.knows(each)), word)


def _refuse_function_words(parts: Sequence[str]) -> None:
    for part in parts:
        word = part.lower().removesuffix(",")
        if re.split(_APOSTROPHE, word)[0] in english.PRONOUNS:
            raise _UnreadableError(f"it seems to be a sentence, with {quoted(part)}")
        if word in english.UNREADABLE | english.PREPOSITIONS or _NEGATED.fullmatch(word):
            raise _UnreadableError(f"it has {quoted(part)}")


def _refuse_later_words(parts: Sequence[str], previous: Sequence[str]) -> None:
    """Refuse the words that a noun phrase has only at its start. "Tin can" may end in one."""
    for at, (part, before) in enumerate(zip(parts, previous, strict=True), 1):
        if part.lower() in _DETERMINERS:
            raise _UnreadableError(f"{quoted(part)} follows {quoted(before)}, as in a sentence")
        if part.lower() in english.AUXILIARIES and at < len(parts):
            raise _UnreadableError(f"it seems to be a sentence, with the verb {quoted(part)}")
