"""Times the real training loop on one GPU, on made-up triples with a corpus's skew.

    python benchmarks/gpu.py [--words N] [--ranks N...] [--kernels] [KEY=VALUE...]

The settings start from `method=syg dim=300` and 16,384 examples for each rank. With `--ranks`, the
GPU does one rank's whole work, and a copy in its own memory stands for each exchange. The cost
model then adds the time on the links. `--kernels` lists where the GPU's time goes.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import torch
from gpu_model import NVLINK, Link, step_seconds
from lone_rank import lone_rank

from mugdist.bench.synthetic import WORDS, write_synthetic
from mugdist.config.sources import load_settings
from mugdist.model.geometry import PARTS
from mugdist.parallel.world import RankPlacement, join_world

SHARE, PROFILED_STEPS, REPEATS = 16_384, 256, 5
FREE_LINK = Link("", float("inf"), 0)


def examples_per_second(trainer):
    began, examples = time.perf_counter(), 0
    while time.perf_counter() - began < 0.4:
        examples += sum(done.examples for done in trainer.train(trainer.step + 256))
    return examples / (time.perf_counter() - began)


def list_kernels(trainer):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        list(trainer.train(trainer.step + PROFILED_STEPS))
    kernels = sorted(profile.key_averages(), key=lambda kernel: -kernel.device_time_total)
    for kernel in kernels[:12]:
        microseconds, count = (n / PROFILED_STEPS for n in (kernel.device_time_total, kernel.count))
        print(f"  {microseconds:6.1f} us in {count:4.1f} launches: {kernel.key[:60]}")
    print(f"  {sum(k.device_time_total for k in kernels) / PROFILED_STEPS:6.1f} us in all")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--words", type=int, default=WORDS)
    parser.add_argument("--ranks", type=int, nargs="+", default=[1])
    parser.add_argument("--kernels", action="store_true")
    options, world = parser.parse_args(), join_world(RankPlacement(device="cuda:0"))
    with tempfile.TemporaryDirectory() as folder:
        dataset = write_synthetic(Path(folder, "set"), options.words, max(2, *options.ranks))
        for ranks in options.ranks:
            usual = {"method": "syg", "dim": 300, "order": "permuted", "batch_size": ranks * SHARE}
            settings = load_settings(None, options.settings, PARTS).with_defaults(usual)
            with lone_rank(world, ranks, dataset, settings) as trainer:
                assert not trainer.fallback, trainer.fallback
                _, *rates = (examples_per_second(trainer) for _ in range(1 + REPEATS))
                size, step = settings.syntax.batch_size, (dataset.vocabulary, settings, "syntax")
                model, linked = (step_seconds(*step, ranks, link) for link in (FREE_LINK, NVLINK))
                seconds = size / statistics.median(rates)
                print(
                    f"{world.device_name}, {options.words:,} words, rank 0 of {ranks}",
                    *options.settings,
                    f"\n  {seconds * 1e6:.0f} us a step ({size / max(rates) * 1e6:.0f} to "
                    f"{size / min(rates) * 1e6:.0f}), where the model has {model * 1e6:.0f} and "
                    f"{(linked - model) * 1e6:.0f} for NVLink: "
                    f"{size / (seconds + linked - model) / 1e6:.1f} million examples a second, in "
                    f"{torch.cuda.max_memory_reserved() / 2**30:.2f} GiB",
                )
                if options.kernels:
                    list_kernels(trainer)


if __name__ == "__main__":
    main()
