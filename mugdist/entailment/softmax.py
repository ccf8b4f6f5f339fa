"""Softmax regression on a few hundred examples, with its penalty chosen by cross-validation."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from mugdist.entailment.calibration import Classifier
from mugdist.entailment.senses import Floats

Labels = NDArray[np.int64]  # [n], from 0

_FOLDS = 5
_TOLERANCE, _MOST_ITERATIONS = 1e-6, 15_000
_PENALTIES = (1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5)


def fit_classifier(
    features: Floats, labels: Labels, priors: Floats, scalings: Sequence[Floats]
) -> Classifier:
    """Fit a classifier of three or more classes, each of which needs two examples.

    Each class has the total weight that `priors` gives it. Cross-validation chooses the penalty and
    one of the `scalings`, each [n_features]. A feature with a larger scale is penalised less.
    """
    folds = np.empty(len(labels), np.int64)
    folds[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % _FOLDS
    shares = _shares(labels, priors)

    def held_out_loss(choice: tuple[Floats, float]) -> float:
        loss = 0.0
        for held in (folds == fold for fold in np.unique(folds)):
            logits = _fit(features[~held], labels[~held], priors, *choice).logits(features[held])
            loss -= shares[held] @ log_softmax(logits, axis=1)[np.arange(held.sum()), labels[held]]
        return loss

    with threadpool_limits(1):  # on matrices this small, threads only wait for each other
        best = min(itertools.product(scalings, _PENALTIES), key=held_out_loss)
        return _fit(features, labels, priors, *best)


def unit_variance_scaling(features: Floats) -> Floats:
    """Return the scaling that gives each feature a standard deviation of 1."""
    scaling: Floats = 1 / np.maximum(features.std(axis=0), 1e-12)
    return scaling


def _shares(labels: Labels, priors: Floats) -> Floats:
    shares: Floats = priors[labels] / np.bincount(labels)[labels]
    return shares


def _fit(
    features: Floats, labels: Labels, priors: Floats, scaling: Floats, penalty: float
) -> Classifier:
    """Minimise the weighted mean cross-entropy, plus penalty / 2 times the squared weights."""
    centre = features.mean(axis=0)
    regression = LogisticRegression(C=1 / penalty, tol=_TOLERANCE, max_iter=_MOST_ITERATIONS)
    regression.fit((features - centre) * scaling, labels, sample_weight=_shares(labels, priors))
    weights = regression.coef_.T * scaling[:, None]
    return Classifier(
        weights=weights.tolist(),
        intercepts=(regression.intercept_ - centre @ weights).tolist(),
        priors=priors.tolist(),
    )
