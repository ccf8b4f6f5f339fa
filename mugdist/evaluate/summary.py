"""Summarising one figure over splits."""

import math
import statistics
from collections.abc import Iterable


def mean_and_error(values: Iterable[float]) -> tuple[float, float | None]:
    """The mean and its standard error, which one value does not have."""
    values = list(values)
    error = statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None
    return statistics.fmean(values), error
