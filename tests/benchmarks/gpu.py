"""The targets on an H100: 100 million examples a second, and 5 times the PyTorch back end."""

import sys

from measuring import bench

from mugdist.cli.bench_views import show_results

results = bench("device=cuda", "--ranks", 1, "--seconds", 1, "--repeats", 3)
show_results(results)
fused, torch = (result for result in results if result["sampler"] == "shared")
rate = fused["examples_per_second"]
print(f"{rate / 1e6:.1f} million a second, {rate / torch['examples_per_second']:.1f} times PyTorch")
sys.exit(
    0
    if fused["backend"] == "triton" and rate >= 100e6 and rate >= 5 * torch["examples_per_second"]
    else "Missed a target"
)
