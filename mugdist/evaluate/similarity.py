"""A former home of these names."""

from mugdist.evaluate.pairs import MEN as MEN
