"""The benchmarks, and `evaluate`. `benchmark.py` defines one, and `catalogue.py` lists them."""
