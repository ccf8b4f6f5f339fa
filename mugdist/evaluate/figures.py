"""A former home of these names."""

from mugdist.evaluate.tables import describe_share as describe_share
