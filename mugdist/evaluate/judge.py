"""A former home of these names."""

from mugdist.evaluate.splits import Scores as Scores
