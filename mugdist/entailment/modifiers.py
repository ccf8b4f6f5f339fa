"""The evidence on how words combine: what a modifier, a verb or a preposition does to its noun."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

from mugdist.entailment.calibration import Calibration, compound_features
from mugdist.entailment.facts import Facts
from mugdist.entailment.phrases import Modifier, Structure
from mugdist.entailment.probability import BY_LABEL, USUAL, Condition, Reason, Source, short_of_sure
from mugdist.model.model import Model

# The conditions whose weights come from labelled modifiers, like the classes themselves.
OF_MODIFIERS = ("drop", "carry", "narrow")
_CACHED_WORDS = 2**14


class ModifierEvidence:
    """Makes the conditions. Each method's first sentence says what holds if its condition does."""

    def __init__(self, model: Model, calibration: Calibration, facts: Facts) -> None:
        self._model, self._calibration, self._facts = model, calibration, facts
        self._certain, self._compounds = calibration.certainty, calibration.compounds
        self._class_odds = functools.lru_cache(_CACHED_WORDS)(lambda w: calibration.odds(model, w))

    def is_superlative(self, word: str) -> bool:
        """Tell by the corpus's lemmas, which have "large" for "largest" but none for "honest"."""
        last = word.rpartition("-")[2]
        has_lemma = bool(self._facts.tails("forms", last))
        return last in ("most", "least") or (last.endswith("st") and has_lemma)

    def is_intensional(self, modifier: Modifier) -> bool:
        odds = self._class_odds(modifier.word)
        is_judged = modifier.use == "adjective" or modifier.word in self._calibration.labels
        return is_judged and odds.dropping is not None and odds.dropping < 0

    def drop(self, modifier: Modifier, noun: str, around: dict[str, bool]) -> Condition:
        """Without the modifier, the noun still holds: a red car is a car."""
        if modifier.use == "possessor":
            return Condition("possessor", self._certain, Reason(f"{modifier.word} only says whose"))
        condition, noun = self._by_class("drop", modifier, noun), self._facts.base_forms(noun)[0]
        group = "intensional" if self.is_intensional(modifier) else "other"
        features = {**condition.features, **{f"{group} {k}": value for k, value in around.items()}}
        if self._compounds and condition.word:
            pair = compound_features(self._model, [(condition.word, noun)])
            features["compounds"] = float(self._compounds.is_filed.odds(pair, (True, False))[0])
        return replace(condition, features=features, noun=noun)

    def carry(self, modifier: Modifier, noun: str) -> Condition:
        """The modifier holds of a wider noun too: a red car is a red vehicle."""
        return self._by_class("carry", modifier, noun)

    def narrow(self, modifier: Modifier, phrase: Structure, dropped: Sequence[str]) -> Condition:
        """The modifier holds without the words after it: a first real job may be no first job."""
        word, lost = modifier.word, " ".join(dropped)
        features = {**self._by_class("carry", modifier, phrase.head).features}
        features["definite"] = phrase.article == "definite"
        odds = -USUAL if features["superlative"] else USUAL
        no = Reason(f"{word} may hold only together with {lost}", "vectors")
        return Condition("narrow", odds, Reason(), no, features, self._facts.known_form(word))

    def as_name(self, name: str) -> Condition:
        """Words that the graph has as one name are meant so, which "paper flower" may not be."""
        features = {"intensional": self.is_intensional(Modifier(name.split()[0]))}
        no = Reason(f"{name} may be meant word by word", "vectors")
        return Condition("name", self._certain, Reason(), no, features)

    def only_narrows(self, reason: str) -> Condition:
        """A verb's object, or what follows a preposition, may be left out."""
        return Condition("omitted", self._certain, Reason(reason))

    def passes(self, name: str, word: str, is_verb: bool = False) -> Condition:
        """What follows a verb or a noun's preposition may be widened, as after "buy"."""
        base = self._facts.base_forms(word, is_verb)[0]
        yes, no = (
            Reason(f"what follows {base} {can} be widened", "vectors") for can in ("can", "cannot")
        )
        return Condition(name, USUAL, yes, no, word=base)

    def goes_with_verb(self, complement: str, verb: str) -> Condition:
        """What follows "with" belongs to the verb: "cut bread with a knife", not "with seeds"."""
        yes, no = (
            Reason(f"with {complement} {does} with {verb}")
            for does in ("probably goes", "may not go")
        )
        return Condition("attached", USUAL, yes, no)

    def reverses(self, word: str, is_verb: bool = False) -> Condition:
        """What follows a verb or "of" may be narrowed: to avoid animals is to avoid dogs."""
        base = self._facts.base_forms(word, is_verb)[0]
        yes, no = (
            Reason(f"what follows {base} {can} be narrowed", "vectors") for can in ("can", "cannot")
        )
        return Condition("reverses", -self._certain, yes, no, word=base)

    def measures(self, noun: str, complement: str) -> Condition:
        """The noun only measures what follows "of": a cup of tea is tea."""
        base = self._facts.base_forms(noun)[0]
        yes = Reason(f"{base} only measures {complement}", "vectors")
        no = Reason(f"{base} does not just measure {complement}", "vectors")
        return Condition("measures", -USUAL, yes, no, word=base)

    def begins_with_verb(self, odds: float, heads: Sequence[str]) -> Condition:
        """The phrases begin with a verb.

        `heads` are the question's lone words. If the corpus has them mostly as verbs, that is
        evidence that the other phrase begins with a verb too.
        """
        counts = [self._facts.roles(word) for word in heads if word in self._model.ids]
        lone = sum(math.log((each.predicate + 1) / (each.noun + 1)) for each in counts)
        doubt = Reason("it is unclear whether a phrase begins with a verb", "vectors")
        return Condition("verb", odds, Reason(), doubt, {"lone_word": lone})

    def _by_class(self, name: str, modifier: Modifier, noun: str) -> Condition:
        """Judge a modifier by its label, or as a noun, or else by its vector."""
        word, fitted, is_dropped = modifier.word, self._calibration, name == "drop"
        against = "intensional" if is_dropped else "subsective"
        odds, known = self._class_odds(word)[not is_dropped], self._facts.known_form(word)
        features: dict[str, float] = {modifier.use: 1, "superlative": self.is_superlative(word)}
        source: Source = "rule"
        if label := fitted.labels.get(word):
            features |= dict.fromkeys([label, *fitted.attributes.get(word, ())], 1.0)
            odds, source = math.copysign(self._certain, odds or 0), "label"
            said = f"{word} is labelled {label}"
            if not known:  # without a vector, nothing can speak against the label
                name = BY_LABEL
        elif modifier.use == "noun":
            odds, said = USUAL, f"{word} only narrows the noun after it"
        elif odds is None:
            features["unknown"] = not known
            assumed = "assumed" if known else "unknown, and assumed"
            odds, said = USUAL, f"{word} is {assumed} not {against}"
        else:
            features["classifier"], source = odds, "vectors"
            if fitted.usage:  # it misses every adjective that is never a predicate
                odds, against = short_of_sure(odds), "used like an intensional word"
            said = f"{word} is not {against}" if odds >= 0 else f"{word} is {against}"
        # The fit may overrule the class, and then the reason must say so.
        effect = "leave the noun true" if is_dropped else "hold of a wider noun"
        seems = "seems not" if odds >= 0 else "seems"
        overruled = f"{word} before {noun} {seems} to {effect}"
        other = Reason(
            f"{said}, but {overruled}" if label else overruled, "vectors" if known else "rule"
        )
        own = Reason(said, source)
        yes, no = (own, other) if odds >= 0 else (other, own)
        return Condition(name, odds, yes, no, features, known)
