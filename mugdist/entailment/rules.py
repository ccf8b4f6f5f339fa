"""The conditions under which one phrase entails another. docs/entailment.md has examples."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from mugdist.entailment.calibration import Calibration
from mugdist.entailment.facts import NOUN, PARTS_OF_SPEECH, VERB, Facts
from mugdist.entailment.kinds import Context, KindEvidence
from mugdist.entailment.modifiers import ModifierEvidence
from mugdist.entailment.phrases import Analyses, Modifier, Structure
from mugdist.entailment.probability import Condition, Question, Reason
from mugdist.model.model import Model

Conditions = list[Condition]


class Rules:
    def __init__(
        self, model: Model, calibration: Calibration, facts: Facts, use_graph: bool
    ) -> None:
        self._facts = facts
        self._kinds = KindEvidence(model, calibration, facts, use_graph)
        self._modifiers = ModifierEvidence(model, calibration, facts)

    def question(self, premise: Analyses, conclusion: Analyses) -> Question:
        """Read both together: two phrases in one question both have a verb, or neither has."""
        nouns, verbs = (premise.as_noun, conclusion.as_noun), (premise.as_verb, conclusion.as_verb)
        odds = premise.verb_odds + conclusion.verb_odds
        if math.isnan(odds):  # one surely has a verb, and the other surely has none
            own = (r.as_verb if r.verb_odds > 0 else r.as_noun for r in (premise, conclusion))
            return [self._reading(*own)]
        if math.isinf(odds) or nouns == verbs:
            return [self._reading(*(verbs if odds > 0 else nouns))]
        lone = [r.as_noun[0].head for r in (premise, conclusion) if r.as_noun == r.as_verb]
        has_verb = self._modifiers.begins_with_verb(odds, lone)
        sides = (replace(has_verb, is_negated=True), nouns), (has_verb, verbs)
        return [[[chosen, *each] for each in self._reading(*texts)] for chosen, texts in sides]

    def _reading(self, premises: list[Structure], conclusions: list[Structure]) -> list[Conditions]:
        found = []
        for premise, conclusion in itertools.product(premises, conclusions):
            odds = max(premise.sentence_odds, conclusion.sentence_odds)
            doubt = Reason("a text may be a sentence", "vectors")
            is_phrase = [Condition("phrase", -odds, Reason(), doubt)] if math.isfinite(odds) else []
            for derivation in self._of_verbs(premise, conclusion):
                found.append(derivation and [*is_phrase, *derivation])
        return found

    def _of_verbs(self, premise: Structure, conclusion: Structure) -> Iterator[Conditions]:
        kinds, modifiers, verb = self._kinds, self._modifiers, premise.verb
        own, wanted = premise._replace(verb=None), conclusion._replace(verb=None)
        if not verb and not conclusion.verb:
            yield from self._of_nouns(premise, conclusion)
        elif not verb and conclusion.verb and kinds.are_same(premise.head, conclusion.head):
            yield [kinds.implied(conclusion.verb, premise, "a verb")]
        elif not verb:
            yield [kinds.implied(conclusion.head, premise, "an object")]
        elif not conclusion.verb:  # "eat apple" entails "eat", and not "fruit"
            verbs = [
                modifiers.only_narrows(f"{premise.head} is only the verb's object"),
                *(kinds.implied(each.word, premise, "a modifier") for each in conclusion.modifiers),
                *self._kind(verb, conclusion.head, (VERB,), own.words),
            ]
            yield from ([*verbs, *each] for each in self._after_a_verb(premise, conclusion))
        else:
            verbs = self._kind(verb, conclusion.verb, (VERB,), own.words, wanted.words)
            passes = modifiers.passes("object", verb, is_verb=True)
            for nouns in self._of_nouns(own, wanted, (verb,)):
                yield [*verbs, *nouns, passes] if nouns else verbs
            for nouns in self._narrowings(own, wanted, verb):
                yield [*verbs, *nouns, modifiers.reverses(verb, is_verb=True)]

    def _after_a_verb(self, premise: Structure, conclusion: Structure) -> list[Conditions]:
        """Return the derivations of any "with" or "of" after a conclusion's bare verb."""
        if not conclusion.complement:
            return [[]]
        if premise.complement and premise.preposition == conclusion.preposition == "with":
            belongs = self._modifiers.goes_with_verb(premise.complement.head, conclusion.head)
            on_verb = premise._replace(head=premise.verb or "")
            return [[belongs, *each] for each in self._of_complements(on_verb, conclusion)]
        role = f"what follows '{conclusion.head} {conclusion.preposition}'"
        return [[self._kinds.implied(conclusion.complement.head, premise, role)]]

    def _narrowings(self, own: Structure, wanted: Structure, after: str) -> Iterator[Conditions]:
        """Yield the derivations by which the conclusion's noun phrase entails the premise's."""
        for nouns in self._of_nouns(wanted, own, (after,)):
            # The two are swapped here, so "the premise does not say ..." would be a false reason.
            if nouns and all(each.name != "implied" for each in nouns):
                yield nouns

    def _of_complements(self, premise: Structure, conclusion: Structure) -> list[Conditions]:
        """Return the derivations of what follows "of" or "with"."""
        own, wanted, head = premise.complement, conclusion.complement, premise.head
        if not wanted:
            if not own:
                return [[]]
            return [
                [
                    self._modifiers.only_narrows(
                        f"{premise.preposition} {own.head} only narrows {head}"
                    )
                ]
            ]
        if not own or premise.preposition != conclusion.preposition:
            role = f"what follows {conclusion.preposition!r}"
            return [[self._kinds.implied(wanted.head, premise, role)]]
        passes = self._modifiers.passes(premise.preposition or "", head)
        found = [each and [*each, passes] for each in self._of_nouns(own, wanted, (head,))]
        if premise.preposition == "of":  # "lack of fruit" entails "lack of apples"
            reverses = self._modifiers.reverses(head)
            found += [[*each, reverses] for each in self._narrowings(own, wanted, head)]
        return found

    def _of_nouns(
        self, premise: Structure, conclusion: Structure, beside: Context = ()
    ) -> Iterator[Conditions]:
        """Yield the derivations of a noun phrase. `beside` are the words that it follows."""
        own = premise.complement
        for complement in self._of_complements(premise, conclusion):
            lost = own.words if own and complement else ()
            yield [*self._of_heads(premise, conclusion, beside, lost), *complement]
        if own and premise.preposition == "of":  # "cup of tea" entails "drink"
            dropped = self._of_heads(premise, Structure(premise.head), beside, own.words)
            for derivation in self._of_nouns(own, conclusion, (premise.head,)):
                yield [*dropped, self._modifiers.measures(premise.head, own.head), *derivation]

    def _of_heads(
        self, premise: Structure, conclusion: Structure, beside: Context, lost: Context
    ) -> Conditions:
        """Return the conditions on the heads and their modifiers. `lost` follows the head."""
        kinds, head = self._kinds, premise.head
        kept: dict[Modifier, Conditions] = {}  # each with what lets it stand for the conclusion's
        unsaid = []
        for wanted in conclusion.modifiers:
            if own := self._match(premise.modifiers, wanted, conclusion.modifiers):
                link = self._kind(own.word, wanted.word, PARTS_OF_SPEECH, (head,))
                kept[own] = [*kept.get(own, ()), *link]
            else:
                unsaid.append(kinds.implied(wanted.word, premise, "a modifier"))
        is_same = kinds.are_same(head, conclusion.head)
        conditions = [*self._of_modifiers(premise, kept, is_same, lost), *unsaid]
        if premise.name and premise.name != conclusion.name:
            if not kinds.are_linked(premise.name, head):
                conditions.append(kinds.literally(premise, premise.modifiers[-1] in kept))
            elif not is_same:
                # Judge "baseball bat" instead of "bat", since the name lacks the sense "mammal".
                head = premise.name
        if " " in head and not is_same:
            conditions.append(self._modifiers.as_name(head))
        are_words = not beside and premise.is_lone_word and conclusion.is_lone_word
        parts = PARTS_OF_SPEECH if are_words else (NOUN,)
        first, second = (tuple(w for w in s.words if w != s.head) for s in (premise, conclusion))
        kind = self._kind(head, conclusion.head, parts, (*beside, *first), second)
        if premise.complement and not conclusion.complement:
            # A dropped complement may rule a sense out, as in "bank of a river". It must not make a
            # rare one likely: "rice" would choose the sense of "cup" that is a drink.
            before = (*beside, *(each.word for each in premise.modifiers))
            without = self._kind(head, conclusion.head, parts, before, second)
            kind = [min(pair, key=lambda c: c.odds) for pair in zip(kind, without, strict=True)]
        return [*conditions, *kind]

    def _of_modifiers(
        self, premise: Structure, kept: Mapping[Modifier, Conditions], is_same: bool, lost: Context
    ) -> Iterator[Condition]:
        evidence = self._modifiers
        for at, modifier in enumerate(premise.modifiers):
            later = premise.modifiers[at + 1 :]
            if modifier not in kept:
                around = {
                    "before_kept": bool(later and later[0] in kept),
                    "before_superlative": any(
                        evidence.is_superlative(each.word) for each in later if each in kept
                    ),
                    "with_intensional": any(map(evidence.is_intensional, kept)),
                }
                yield evidence.drop(modifier, premise.head, around)
            elif modifier.use != "possessor":
                yield from kept[modifier]
                if not is_same:
                    yield evidence.carry(modifier, premise.head)
                if changed := [*(m.word for m in later if m not in kept or kept[m]), *lost]:
                    yield evidence.narrow(modifier, premise, changed)

    def _kind(self, word: str, kind: str, parts: tuple[int, ...], *beside: Context) -> Conditions:
        if self._kinds.are_same(word, kind, is_verb := parts == (VERB,)):
            return self._kinds.as_forms(word, kind, is_verb)
        return [self._kinds.kind_of(word, kind, parts, *beside)]

    def _match(
        self, modifiers: Sequence[Modifier], wanted: Modifier, all_wanted: Sequence[Modifier]
    ) -> Modifier | None:
        """Return the premise's modifier that may stand for the wanted one.

        "dog food" is "animal food", so a narrower word or a synonym will do. If the graph knows of
        none, the vectors judge the last noun. They know no kinds of adjectives.
        """
        if same := [own for own in modifiers if self._kinds.are_same(own.word, wanted.word)]:
            return min(same, key=lambda own: own.word != wanted.word)
        free = [own for own in modifiers if own.word not in (each.word for each in all_wanted)]
        linked = [own for own in free if self._kinds.are_linked(own.word, wanted.word)]
        linked += [own for own in free if self._kinds.are_opposed(own.word, wanted.word)]
        nouns = [own for own in free if own.use == "noun" and self._facts.has_kinds(own.word)]
        is_judged = wanted.use == "noun" and self._facts.has_kinds(wanted.word)
        return next(iter(linked), nouns[-1] if nouns and is_judged else None)
