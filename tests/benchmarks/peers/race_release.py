"""Prints the curve of the first release's defaults, a67199e, by that release's own benchmark.

PYTHONPATH=CHECKOUT:CHECKOUT/tests/benchmarks python race_release.py DATASET BENCHMARKS SEED POINTS
"""

import json
import sys
from pathlib import Path

import quality

dataset, benchmarks, seed, points = sys.argv[1:]
quality.POINTS = int(points)
men = quality.read_benchmarks(Path(benchmarks)).similarity["men"]
settings = quality.load_settings(None, [f"seed={seed}"], quality.ARCHITECTURES)
print(json.dumps(list(quality.curve(quality.Dataset(Path(dataset)), men, settings))))
