"""From the evidence for each condition to one probability, and to its reason.

A question has one or two readings, whose probabilities add up. Under a reading, the likeliest
derivation counts. A derivation holds if all of its conditions do, each by a logistic regression.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from mugdist.entailment.calibration import Weights
from mugdist.entailment.senses import Floats, unit_vectors
from mugdist.model.model import Model

Source = Literal["graph", "label", "rule", "vectors"]
# The face value of what is usual but has no evidence. It is short of sure, which is 19 to 1.
USUAL = math.log(9)
# The conditions that get no weights, so that their face values stand. The classifier of kinds has a
# fit of its own, and judges withheld pairs. The other two have no evidence but their face value.
BY_VECTORS, BY_COUNTS, BY_LABEL = UNWEIGHTED = ("vectors", "counts", "label")
_LEAST_CHANCE = float(np.finfo(np.float32).eps)  # of a "no", so that every score is finite


class Reason(NamedTuple):
    text: str = ""
    source: Source = "rule"


@dataclass(frozen=True, eq=False)
class Condition:
    """One thing that must hold, with the evidence for it."""

    name: str  # conditions with one name share their weights
    odds: float  # the log odds if the evidence is taken at face value
    holds: Reason = field(default=Reason())
    fails: Reason = field(default=Reason())
    features: Mapping[str, float] = field(default_factory=dict)
    word: str | None = None  # whose vector is evidence too
    noun: str | None = None  # with whose vector that one interacts
    is_negated: bool = False  # whether the weighted log odds are those against it

    @property
    def inputs(self) -> dict[str, float]:
        """Return what each weight is multiplied by, under the weight's key."""
        values = {"bias": 1.0, "odds": self.odds, **self.features}
        return {f"{self.name}.{key}": float(value) for key, value in values.items()}

    def vectors(self, model: Model) -> tuple[Floats, Floats]:
        """Return the word's unit vector [dim], and 1 before the noun's, [1 + dim]."""
        ids = [model.ids[each] for each in (self.word, self.noun) if each]
        word, *noun = unit_vectors(model, ids)
        return word, np.append(1.0, noun or np.zeros_like(word))


Derivation = Sequence[Condition]
Reading = Sequence[Derivation]
Question = Sequence[Reading]  # if there are two, a derivation's first condition is its reading


class Verdict(NamedTuple):
    score: float  # the log odds, so that 0 or more means "yes"
    reason: str
    source: Source = "vectors"


def short_of_sure(odds: float) -> float:
    """Bound log odds by `USUAL`, and keep their sign and order."""
    return USUAL * math.tanh(odds / USUAL)


def log_odds(model: Model, weights: Weights, condition: Condition) -> float:
    odds = condition.odds
    odds += sum(weights.features.get(key, 0) * value for key, value in condition.inputs.items())
    if condition.word and (factors := weights.factors.get(condition.name)):
        word, noun = condition.vectors(model)
        odds += float((factors[0] @ word) @ (factors[1] @ noun))
    return -odds if condition.is_negated else odds


def decide(model: Model, weights: Weights, question: Question) -> Verdict:
    conditions = {each for reading in question for derivation in reading for each in derivation}
    odds = {condition: log_odds(model, weights, condition) for condition in conditions}

    def log_chance(derivation: Derivation) -> float:
        return -sum(float(np.logaddexp(0, -odds[each])) for each in derivation)

    best = [max(reading, key=log_chance) for reading in question]
    total = min(float(np.logaddexp.reduce([*map(log_chance, best)])), 0)
    score = total - math.log(max(-math.expm1(total), _LEAST_CHANCE))
    # A "no" is explained under the likelier reading, even if the other comes closer to a "yes".
    shown = max(best, key=lambda each: log_chance(each if score >= 0 else each[:1]))
    return Verdict(score, *_explain(shown, odds, score >= 0))


def _explain(derivation: Derivation, odds: Mapping[Condition, float], is_yes: bool) -> Reason:
    """Give the reasons of all conditions that agree with the answer, and the weakest's source."""
    # Among equally weak conditions the last comes first, which is that on the nouns.
    ranked = sorted(derivation, key=odds.__getitem__, reverse=True)[::-1]
    reasons = {c: c.holds if is_yes else c.fails for c in derivation if is_yes or odds[c] < 0}
    if texts := [*dict.fromkeys(reason.text for reason in reasons.values() if reason.text)]:
        weakest = next(reasons[c] for c in ranked if c in reasons and reasons[c].text)
        return Reason(", and ".join(texts), weakest.source)
    if is_yes:
        return Reason("they are the same")
    # Each condition is likely, but not all of them together.
    step = ranked[0].holds if ranked[0].holds.text else ranked[0].fails
    return Reason(f"the doubts add up, and the weakest step is that {step.text}", step.source)
