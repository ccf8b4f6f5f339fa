"""A former home of these names."""

from mugdist.evaluate.benchmark import Benchmarks as Benchmarks
from mugdist.evaluate.catalogue import read_benchmarks as read_benchmarks
