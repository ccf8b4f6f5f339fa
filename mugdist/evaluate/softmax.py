"""Softmax regression on a few hundred examples, with its penalty chosen by cross-validation."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from mugdist.model.calibration import Classifier, Floats

Labels = NDArray[np.int64]  # [n], from 0

_FOLDS = 5
_PENALTIES = (1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5)


def fit_classifier(
    features: Floats, labels: Labels, priors: Floats, scalings: Sequence[Floats]
) -> Classifier:
    """Each class weighs as its prior says, and needs two examples.

    `scalings`, each [n_features], are the choices of how much the penalty spares each feature.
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

    with threadpool_limits(1, "blas"):  # on matrices this small, threads only wait for each other
        best = min(itertools.product(scalings, _PENALTIES), key=held_out_loss)
        return _fit(features, labels, priors, *best)


def evenly(features: Floats) -> Floats:
    """The scaling that gives each feature a spread of 1."""
    scaling: Floats = 1 / np.maximum(features.std(axis=0), 1e-12)
    return scaling


def _shares(labels: Labels, priors: Floats) -> Floats:
    shares: Floats = priors[labels] / np.bincount(labels)[labels]
    return shares


def _fit(
    features: Floats, labels: Labels, priors: Floats, scaling: Floats, penalty: float
) -> Classifier:
    centre, shares = features.mean(axis=0), _shares(labels, priors)[:, None]
    inputs = np.hstack([(features - centre) * scaling, np.ones((len(labels), 1))])
    targets, shape = np.eye(len(priors))[labels], (inputs.shape[1], len(priors))
    penalties = np.append(np.full(len(centre), penalty), 0)[:, None]  # none on the intercepts

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(shape)
        logs = log_softmax(inputs @ weights, axis=1)
        loss = (penalties * weights**2).sum() / 2 - (shares * targets * logs).sum()
        return loss, (penalties * weights + inputs.T @ (shares * (np.exp(logs) - targets))).ravel()

    found = minimize(loss_and_gradient, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B")
    scaled, intercepts = found.x.reshape(shape)[:-1], found.x.reshape(shape)[-1]
    weights = scaled * scaling[:, None]
    return Classifier(
        weights=weights.tolist(),
        intercepts=(intercepts - centre @ weights).tolist(),
        priors=priors.tolist(),
    )
