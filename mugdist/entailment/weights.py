"""Fitting the weights of all conditions at once, to the answers of labelled questions."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from mugdist.entailment.calibration import Interaction, Weights
from mugdist.entailment.probability import UNWEIGHTED, Condition, Question
from mugdist.entailment.senses import Floats
from mugdist.model.model import Model

# The standard deviations of the Gaussian priors: for a feature's weight, and for what a word's
# vector adds to the log odds. Cross-validation on the questions chose them.
_SPREAD_OF_FEATURES, _SPREAD_OF_VECTORS = 1.0, 3.0
_RANK = 8  # of the stored interaction between a word's vector and its noun's
_LEAST_VARIANCE = 1e-6
_MISLABELLED = 0.005  # keeps one wrong label from pulling without limit


def fit_weights(model: Model, questions: Sequence[Question], labels: Sequence[bool]) -> Weights:
    """Maximise the likelihood of the labels under `probability.decide`, with Gaussian priors."""
    readings = [reading for question in questions for reading in question]
    derivations = [derivation for reading in readings for derivation in reading]
    conditions = [*dict.fromkeys(each for derivation in derivations for each in derivation)]
    keys = sorted(
        {key for each in conditions if each.name not in UNWEIGHTED for key in each.inputs}
    )
    names = sorted({each.name for each in conditions if each.word})
    bases = {name: _Basis(model, conditions, name) for name in names}
    blocks = [_table(conditions, keys) * _SPREAD_OF_FEATURES]
    blocks += [basis.inputs * _SPREAD_OF_VECTORS for basis in bases.values()]
    signs = np.array([-1.0 if each.is_negated else 1.0 for each in conditions])
    inputs = sparse.csr_array(np.hstack(blocks) * signs[:, None])  # [n_conditions, n_weights]
    face_values = signs * [each.odds for each in conditions]

    numbers = {condition: number for number, condition in enumerate(conditions)}
    members = sparse.lil_array((len(derivations), len(conditions)))
    for row, derivation in enumerate(derivations):
        for condition in derivation:
            members[row, numbers[condition]] += 1
    members = members.tocsr()
    reading_of = np.arange(len(readings)).repeat([*map(len, readings)])  # [n_derivations]
    question_of = np.arange(len(questions)).repeat([*map(len, questions)])  # [n_readings]
    ends = np.cumsum([*map(len, readings)]) - 1
    towards_label = np.where(labels, 1, -1) * (1 - 2 * _MISLABELLED)

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        odds = face_values + inputs @ weights
        log_chances = members @ log_expit(odds)
        best = np.lexsort((log_chances, reading_of))[ends]
        chances = np.exp(log_chances[best])  # [n_readings]
        of_labels = 0.5 + towards_label * (np.bincount(question_of, chances) - 0.5)
        pulls = np.zeros(len(derivations))
        pulls[best] = (towards_label / of_labels)[question_of] * chances
        gradient = weights - (pulls @ members * expit(-odds)) @ inputs
        return weights @ weights / 2 - np.log(of_labels).sum(), gradient

    found = minimize(
        loss_and_gradient, _start(keys, inputs.shape[1]), jac=True, method="L-BFGS-B"
    ).x
    of_features, *of_vectors = np.split(found, np.cumsum([b.shape[1] for b in blocks[:-1]]))
    return Weights(
        features=dict(zip(keys, (of_features * _SPREAD_OF_FEATURES).tolist(), strict=True)),
        vectors={
            name: basis.interaction(weights * _SPREAD_OF_VECTORS)
            for (name, basis), weights in zip(bases.items(), of_vectors, strict=True)
        },
    )


def _start(keys: list[str], size: int) -> Floats:
    """Begin at half of each face value, since a sure condition would pass on no gradient."""
    start = np.zeros(size)
    start[: len(keys)] = [-0.5 / _SPREAD_OF_FEATURES if k.endswith(".odds") else 0 for k in keys]
    return start


def _table(conditions: list[Condition], keys: list[str]) -> Floats:
    """Return each condition's input for each key, [n_conditions, n_keys]."""
    inputs = [each.inputs for each in conditions]
    return np.array([[each.get(key, 0.0) for key in keys] for each in inputs])


class _Basis:
    """A basis for the outer products of the words' and the nouns' vectors under one name.

    The best weights lie in their span, which is far smaller than dim squared.
    """

    def __init__(self, model: Model, conditions: list[Condition], name: str) -> None:
        own = {at: each for at, each in enumerate(conditions) if each.name == name and each.word}
        distinct = {(each.word, each.noun): each for each in own.values()}
        vectors = [each.vectors(model) for each in distinct.values()]
        self._words, self._nouns = map(np.array, zip(*vectors, strict=True))
        kernel = (self._words @ self._words.T) * (self._nouns @ self._nouns.T)
        variances, directions = np.linalg.eigh(kernel)
        is_kept = variances > _LEAST_VARIANCE
        self._whitening = directions[:, is_kept] / np.sqrt(variances[is_kept])
        coordinates = dict(zip(distinct, kernel @ self._whitening, strict=True))
        self.inputs = np.zeros((len(conditions), is_kept.sum()))
        self.inputs[[*own]] = [coordinates[each.word, each.noun] for each in own.values()]

    def interaction(self, weights: Floats) -> Interaction:
        matrix = self._words.T * (self._whitening @ weights) @ self._nouns  # [dim, 1 + dim]
        left, sizes, right = np.linalg.svd(matrix, full_matrices=False)
        rank = min(_RANK, int((sizes > _LEAST_VARIANCE).sum()))
        return Interaction(words=(left * sizes).T[:rank].tolist(), nouns=right[:rank].tolist())
