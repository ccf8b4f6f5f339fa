"""Two fits to WordNet's compounds: which sense of Y an "X Y" has, and whether it is a Y at all.

"Fruit bat" is filed under one sense of "bat", and "sea lion" under no sense of "lion".
"""

import itertools
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from mugdist.entailment.calibration import Classifier, CompoundFit, compound_features
from mugdist.entailment.facts import IS_NAME, NOUN, RANK, SYNSET, WORD, Facts
from mugdist.entailment.items import shuffle_key
from mugdist.entailment.senses import FEATURES, Floats, Rows, Senses
from mugdist.model.model import Model

_SEED = "compounds-1"  # changing this changes which head nouns are held out
_HELD_OUT_OF_256 = 64
_FEWEST_COMPOUNDS = 200
_PENALTY = 1.0  # on the squared weights, beside the summed loss


class Compound(NamedTuple):
    modifier: str
    head: str
    senses: Rows  # those of the head
    filed_under: list[int]  # positions in `senses`


class SenseChoices(NamedTuple):
    """The senses of many compounds' heads, one after another."""

    features: Floats  # [n_senses, n_features]
    starts: list[int]  # [n_compounds]: where each compound's senses begin
    right: list[int]  # [n_compounds]: the row of the sense that it is filed under


def fit_compounds(model: Model, facts: Facts) -> CompoundFit | None:
    """Return None if the dataset has no senses, or too few compounds."""
    senses = Senses(model, facts, {})
    compounds = _compounds(model, facts, senses)
    telling = [each for each in compounds if len(each.senses) > len(each.filed_under) == 1]
    held_out = [each for each in telling if _is_held_out(each)]
    fitting = [each for each in telling if not _is_held_out(each)]
    is_filed = np.array([bool(each.filed_under) for each in compounds], bool)
    if min(len(fitting), len(held_out), (~is_filed).sum()) < _FEWEST_COMPOUNDS:
        return None
    weights, unseen = _fit_choices(_choices(senses, fitting)), _choices(senses, held_out)
    scores = np.split(unseen.features @ weights, unseen.starts[1:])
    chosen = [int(each.argmax()) for each in scores]
    features = compound_features(model, [each[:2] for each in compounds])
    regression = LogisticRegression(C=1 / _PENALTY, max_iter=1000).fit(features, is_filed)
    return CompoundFit(
        senses=dict(zip(FEATURES, weights.tolist(), strict=True)),
        is_filed=Classifier(
            weights=[[weight, 0.0] for weight in regression.coef_[0].tolist()],
            intercepts=[float(regression.intercept_[0]), 0.0],
            priors=[is_filed.mean(), 1 - is_filed.mean()],
        ),
        held_out=len(held_out),
        accuracy=fmean([at] == e.filed_under for at, e in zip(chosen, held_out, strict=True)),
        first_sense=fmean(each.senses[each.filed_under[0], RANK] == 0 for each in held_out),
    )


def _compounds(model: Model, facts: Facts, senses: Senses) -> list[Compound]:
    """Return the common nouns of two known words, sorted by their head."""
    table, found = facts.arrays["senses"], []
    names = model.words.take(np.unique(table[table[:, IS_NAME] == 0, WORD]))
    pairs = sorted(name.split()[::-1] for name in names if name.count(" ") == 1)
    for head, group in itertools.groupby(pairs, lambda pair: pair[0]):
        kinds = senses.of([head], [NOUN])
        for _, modifier in group if len(kinds) else ():
            name = f"{modifier} {head}"
            own = senses.of([name], [NOUN])
            if len(own) and modifier in model.ids and not facts.withholds(name, head):
                links = senses.links(own, kinds)
                # A name that shares a synset with its head, like "baseball bat", is among the words
                # that describe that sense. It would give the answer away.
                if set(own[:, SYNSET].tolist()).isdisjoint(kinds[:, SYNSET].tolist()):
                    filed_under = np.flatnonzero(links.any(axis=0)).tolist()
                    found.append(Compound(modifier, head, kinds, filed_under))
    return found


def _is_held_out(compound: Compound) -> bool:
    return shuffle_key(_SEED, (compound.head, ""))[0] < _HELD_OUT_OF_256


def _choices(senses: Senses, compounds: list[Compound]) -> SenseChoices:
    features = [senses.features(each.senses, [each.modifier]) for each in compounds]
    starts = [0, *itertools.accumulate(map(len, features[:-1]))]
    right = [start + each.filed_under[0] for start, each in zip(starts, compounds, strict=True)]
    return SenseChoices(np.concatenate(features), starts, right)


def _fit_choices(choices: SenseChoices) -> Floats:
    """Fit a softmax over each head's senses, and return the weight of each feature."""
    features, starts, right = choices
    sizes = np.diff([*starts, len(features)])

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        scores = features @ weights
        log_chances = scores - np.logaddexp.reduceat(scores, starts).repeat(sizes)
        gradient = np.exp(log_chances) @ features - features[right].sum(axis=0)
        loss = _PENALTY / 2 * weights @ weights - log_chances[right].sum()
        return loss, gradient + _PENALTY * weights

    weights: Floats = minimize(
        loss_and_gradient, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B"
    ).x
    return weights
