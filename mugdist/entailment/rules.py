"""The conditions under which one phrase entails another. docs/entailment.md has examples."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from mugdist.entailment.calibration import (
    Calibration,
    ModifierClasses,
    adjective_features,
    pair_features,
)
from mugdist.entailment.facts import Facts
from mugdist.entailment.items import ADJECTIVE_CLASSES, CARRYING_OVER, KEEPING_THE_NOUN
from mugdist.entailment.phrases import Modifier, Structure
from mugdist.model.model import Model

Source = Literal["graph", "label", "rule", "vectors"]
CERTAIN = 20.0  # the log odds of an answer that needs no classifier
_RULES = {KEEPING_THE_NOUN: "intensional", CARRYING_OVER: "subsective"}  # with the class left out
_LIKE_INTENSIONAL = "used like an intensional word"
# A closed taxonomy states most true pairs of its own words, so a missing edge lowers the log odds.
_MISSING_EDGE = 1.0
_SIBLINGS = 2.3  # they fall by this much more if the two words share a parent


class Verdict(NamedTuple):
    score: float  # 0 or more means "yes"
    reason: str
    source: Source = "vectors"


HOLDS = Verdict(CERTAIN, "", "rule")  # a condition that goes without saying


def certainly(is_true: bool, reason: str, source: Source) -> Verdict:
    return Verdict(CERTAIN if is_true else -CERTAIN, reason, source)


def all_of(conditions: Sequence[Verdict]) -> Verdict:
    """Return the weakest condition, with the reasons of all that give the same answer."""
    # Among certain conditions the last one stated wins, which is that on the nouns.
    weakest = min(reversed(conditions), key=lambda each: (each.score, not each.reason))
    agreeing = (c.reason for c in conditions if c.reason and (c.score >= 0) == (weakest.score >= 0))
    return weakest._replace(reason=", and ".join(agreeing) or "they are the same")


class Allowed(NamedTuple):
    dropping: Verdict  # whether "red car" entails "car"
    carrying: Verdict  # whether it entails "red vehicle"


def judge_modifiers(
    model: Model, fitted: ModifierClasses, modifiers: Iterable[Modifier]
) -> dict[Modifier, Allowed]:
    """Judge each modifier by its label, or as a noun, or else by its vector."""
    found, others = {}, []
    for modifier in sorted(set(modifiers)):
        if name := fitted.labels.get(word := modifier.word):
            reason = f"{word} is labelled {name}"
            found[modifier] = Allowed(*(certainly(name in r, reason, "label") for r in _RULES))
        elif modifier.is_noun:
            holds = certainly(True, f"{word} only narrows the noun after it", "rule")
            found[modifier] = Allowed(holds, holds)
        elif word in model.ids and (fitted.classes or fitted.usage):
            others.append(modifier)
        else:
            found[modifier] = Allowed(*(_assumed(word, against) for against in _RULES.values()))
    words = [modifier.word for modifier in others]
    return found | dict(zip(others, _by_vectors(model, fitted, words), strict=True))


def _by_vectors(model: Model, fitted: ModifierClasses, words: list[str]) -> list[Allowed]:
    if not words:
        return []
    if fitted.usage:
        dropping = _verdicts(words, fitted.usage.odds(model, words), _LIKE_INTENSIONAL)
        # Usage does not tell subsective adjectives from the rest.
        return [Allowed(v, _assumed(w, "subsective")) for w, v in zip(words, dropping, strict=True)]
    assert fitted.classes
    features, classes = adjective_features(model, words), fitted.classes
    dropping, carrying = (
        _verdicts(words, classes.odds(features, [name in rule for name in ADJECTIVE_CLASSES]), left)
        for rule, left in _RULES.items()
    )
    return list(map(Allowed, dropping, carrying))


def _verdicts(words: list[str], odds: Iterable[float], against: str) -> list[Verdict]:
    return [
        Verdict(float(score), f"{word} is {'not ' if score >= 0 else ''}{against}")
        for word, score in zip(words, odds, strict=True)
    ]


def _assumed(word: str, against: str) -> Verdict:
    return certainly(True, f"{word} is assumed not {against}", "rule")


class KindOf(NamedTuple):
    """The condition that `word` is a kind of `kind`."""

    word: str
    kind: str
    is_verb: bool = False


class KindJudge:
    """Is one word a kind of another? The graph answers if it can, and otherwise the vectors do."""

    def __init__(
        self, model: Model, calibration: Calibration, facts: Facts, use_graph: bool
    ) -> None:
        """Without `use_graph`, the facts give only the base forms."""
        self._model, self._calibration = model, calibration
        self._facts, self._graph = facts, facts if use_graph else Facts.none(model)

    def can_judge(self, question: KindOf) -> bool:
        """Tell whether both words are in the taxonomy, so that the vectors have learnt of them."""
        return all(map(self._facts.in_taxonomy, self._readings(question)[0]))

    def are_same(self, question: KindOf) -> bool:
        return any(word == kind for word, kind in self._readings(question))

    def known(self, question: KindOf) -> Verdict | None:
        """Return the answer, if it is certain without the vectors."""
        if self.are_same(question):
            return HOLDS
        graph, readings, a_kind_of = self._graph, self._readings(question), _a_kind_of(question)
        for word, kind in readings:
            if graph.is_kind_of(word, kind):
                is_synonym = kind in graph.tails("synonyms", word)
                return _stated(
                    True, f"{word} is {'the same as' if is_synonym else a_kind_of} {kind}"
                )
        denials = (_denial(graph, word, kind, a_kind_of) for word, kind in readings)
        return next((_stated(False, denial) for denial in denials if denial), None)

    def judge(self, questions: Iterable[KindOf]) -> dict[KindOf, Verdict]:
        known = {question: self.known(question) for question in dict.fromkeys(questions)}
        verdicts = {question: verdict for question, verdict in known.items() if verdict}
        left = [question for question in known if question not in verdicts]
        pairs = [self._readings(question)[0] for question in left]
        classifier = self._calibration.kinds
        is_true = [number == 0 for number in range(len(classifier.priors))]
        odds = classifier.odds(pair_features(self._model, pairs), is_true).tolist()
        return verdicts | dict(zip(left, map(self._by_vectors, left, odds), strict=True))

    def _by_vectors(self, question: KindOf, odds: float) -> Verdict:
        (word, kind), graph, parent = self._readings(question)[0], self._graph, None
        if self._calibration.is_closed and all(map(graph.in_taxonomy, (word, kind))):
            # Siblings are no proof, since the shared parent may be that of other senses.
            parents = graph.tails("parents", kind)
            parent = next((each for each in graph.tails("parents", word) if each in parents), None)
            odds -= _MISSING_EDGE + _SIBLINGS * bool(parent)
        reason = f"{word} is {'' if odds >= 0 else 'not '}{_a_kind_of(question)} {kind}"
        if parent and odds < 0:
            reason += f"; the graph has both under {parent}"
        return Verdict(odds, f"by the vectors, {reason}" if self._facts.has_taxonomy else reason)

    def _readings(self, question: KindOf) -> list[tuple[str, str]]:
        sides = (self._facts.base_forms(word, question.is_verb) for word in question[:2])
        return [(word, kind) for word, kind in itertools.product(*sides)]


def _denial(graph: Facts, word: str, kind: str, a_kind_of: str) -> str | None:
    if graph.is_kind_of(kind, word):
        return f"{kind} is {a_kind_of} {word}, not the reverse"
    if graph.joins("antonyms", word, kind):
        return f"{word} is the opposite of {kind}"
    if graph.joins("parts", word, kind):
        part, whole = (word, kind) if word in graph.tails("parts", kind) else (kind, word)
        return f"{part} is part of {whole}"
    return None


def _a_kind_of(question: KindOf) -> str:
    return "a way to" if question.is_verb else "a kind of"


def _stated(is_true: bool, fact: str) -> Verdict:
    return certainly(is_true, f"the graph says that {fact}", "graph")


class Allows(NamedTuple):
    """The condition that a modifier may be dropped, or carried over to a wider noun."""

    modifier: Modifier
    is_carried: bool


Condition = Verdict | KindOf | Allows


class Rules:
    def __init__(
        self, model: Model, calibration: Calibration, facts: Facts, use_graph: bool
    ) -> None:
        self._model, self._calibration = model, calibration
        self.kinds = KindJudge(model, calibration, facts, use_graph)

    def judge(self, pairs: Sequence[tuple[Structure, Structure]]) -> list[Verdict]:
        """Judge each premise and conclusion."""
        lists = [self.conditions(premise, conclusion) for premise, conclusion in pairs]
        conditions = [condition for each in lists for condition in each]
        kinds = self.kinds.judge(c for c in conditions if isinstance(c, KindOf))
        modifiers = (c.modifier for c in conditions if isinstance(c, Allows))
        allowed = judge_modifiers(self._model, self._calibration, modifiers)

        def verdict(condition: Condition) -> Verdict:
            if isinstance(condition, Allows):
                dropping, carrying = allowed[condition.modifier]
                return carrying if condition.is_carried else dropping
            return kinds[condition] if isinstance(condition, KindOf) else condition

        return [all_of([*map(verdict, each)]) for each in lists]

    def conditions(self, premise: Structure, conclusion: Structure) -> list[Condition]:
        if premise.verb and not conclusion.verb:  # "eat apple" entails "eat", and not "fruit"
            narrows = certainly(True, f"{premise.head} is only the verb's object", "rule")
            return [narrows, KindOf(premise.verb, conclusion.head, is_verb=True)]
        if conclusion.verb and not premise.verb:
            return [_unsaid(conclusion.head)]
        verbs = [KindOf(premise.verb, conclusion.verb or "", True)] if premise.verb else []
        nouns = KindOf(premise.head, conclusion.head)
        return [*verbs, *self._of_modifiers(premise, conclusion, self.kinds.are_same(nouns)), nouns]

    def _of_modifiers(
        self, premise: Structure, conclusion: Structure, is_same_noun: bool
    ) -> list[Condition]:
        conditions: list[Condition] = []
        kept = set()
        for wanted in conclusion.modifiers:
            if not (match := self._match(premise.modifiers, wanted, conclusion.modifiers)):
                return [_unsaid(wanted.word)]
            kept.add(match[0])
            conditions.append(match[1])
        needed = (m for m in premise.modifiers if m not in kept or not is_same_noun)
        return [*(Allows(modifier, modifier in kept) for modifier in needed), *conditions]

    def _match(
        self, modifiers: Sequence[Modifier], wanted: Modifier, all_wanted: Sequence[Modifier]
    ) -> tuple[Modifier, Condition] | None:
        """Return the premise's modifier that may stand for the wanted one, and the condition.

        "dog food" is "animal food", so a narrower word or a synonym will do. If the graph knows of
        none, the vectors judge the last noun. They know no kinds of adjectives.
        """
        candidates = sorted(modifiers, key=lambda own: own.word != wanted.word)
        questions = {own: KindOf(own.word, wanted.word) for own in candidates}
        for own, question in questions.items():
            if (verdict := self.kinds.known(question)) and verdict.score >= 0:
                return own, verdict
        nouns = [own for own in modifiers if own.is_noun and own not in all_wanted]
        if nouns and wanted.is_noun and self.kinds.can_judge(questions[nouns[-1]]):
            return nouns[-1], questions[nouns[-1]]
        return None


def _unsaid(word: str) -> Verdict:
    return certainly(False, f"the premise does not say {word}", "rule")
