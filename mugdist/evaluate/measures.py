"""The statistics that benchmarks share. Each is None where the scores leave it undefined."""

import math
import statistics
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]  # [n], one for each item
Flags = NDArray[np.bool_]  # [n]


def spearman(scores: Floats, ratings: Floats) -> float | None:
    from scipy.stats import spearmanr

    return float(spearmanr(scores, ratings).statistic) if _both_vary(scores, ratings) else None


def pearson(scores: Floats, ratings: Floats) -> float | None:
    return float(np.corrcoef(scores, ratings)[0, 1]) if _both_vary(scores, ratings) else None


def average_precision(scores: Floats, is_true: Flags) -> float | None:
    from sklearn.metrics import average_precision_score  # it takes a second to import

    if is_true.all() or not is_true.any() or not np.isfinite(scores).all():
        return None
    return float(average_precision_score(is_true, scores))


def area_under_roc(scores: Floats, is_true: Flags) -> float | None:
    """Return the chance that a true item outscores a false one. A NaN scores lowest."""
    from sklearn.metrics import roc_auc_score

    if is_true.all() or not is_true.any():
        return None
    # scikit-learn refuses infinite scores, and only their order matters.
    _, order = np.unique(np.where(np.isnan(scores), -np.inf, scores), return_inverse=True)
    return float(roc_auc_score(is_true, order))


def share(flags: Flags) -> float | None:
    return float(flags.mean()) if len(flags) else None


def majority(labels: Floats) -> float | None:
    """Return the accuracy of always giving the commonest answer."""
    counts = np.unique(labels, return_counts=True)[1]
    return float(counts.max() / len(labels)) if len(labels) else None


def best_threshold(scores: Floats, is_true: Flags) -> float | None:
    """Return the threshold from which "yes" is most often right, halfway between two scores."""
    if is_true.all() or not is_true.any():
        return None
    values, positions = np.unique(scores, return_inverse=True)
    wrong_if_no = np.bincount(positions, np.where(is_true, 1, -1)).cumsum()
    thresholds = np.concatenate([values[:1] - 1, (values[1:] + values[:-1]) / 2, values[-1:] + 1])
    return float(thresholds[np.concatenate([[0], wrong_if_no]).argmin()])


def _both_vary(scores: Floats, ratings: Floats) -> bool:
    return bool(np.isfinite(scores).all()) and len(set(scores)) > 1 and len(set(ratings)) > 1


def mean_and_error(values: Iterable[float]) -> tuple[float, float | None]:
    """Return the mean and its standard error, which one value does not have."""
    values = list(values)
    error = statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None
    return statistics.fmean(values), error


def central_range(values: NDArray[np.float64]) -> tuple[float, float]:
    """Return the ends of the middle 95%."""
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)
