"""Times what the host does for each step of one GPU, with subsampling. It needs no GPU.

    python benchmarks/gpu_host.py DATASET [KEY=VALUE...]

The real training loop runs at `preset=gpu`, and its kernels and replays return at once.
Copies, the sum of the losses and the relations' Adam are done by the CPU. That takes longer than
queueing them for the large ones, and less for the small ones. Each further call to CUDA is charged
an assumed time. The exit status is 1 below the target.
"""

import os
import statistics
import sys
import time
from pathlib import Path
from unittest import mock

os.environ["TRITON_INTERPRET"] = "1"

import torch

from mugdist.config.sources import load_settings
from mugdist.data.dataset import Dataset
from mugdist.kernels.gpu import examples
from mugdist.model.geometry import PARTS
from mugdist.parallel.world import RankPlacement, join_world
from mugdist.train import loaders
from mugdist.train.feed import Feed
from mugdist.train.trainer import timing_trainer

TARGET = 150e6
SECONDS_PER_CALL = 10e-6
CALLS_PER_STEP = 1 + 1 / 16  # the replay, and pinning the numbers of 16 steps
CALLS_PER_SHARD = 20  # two kernels of ours, and PyTorch's for topk, sort and indexing
STEPS, REPEATS = 2048, 7


def main():
    given = ["method=syg", "dim=300", "subsample=0.00001", "backend=triton", *sys.argv[2:]]
    settings = load_settings(None, ["preset=gpu", *given], PARTS)
    dataset, loss = Dataset(Path(sys.argv[1])), torch.ones(())
    permuted = torch.zeros(2 * dataset.manifest.graphs["syntax"].shards[0].triples + 10**5, 3).int()
    visits = []

    def permute(_, places, *__):
        visits.append(places)
        return permuted[: len(places)]

    with (
        timing_trainer(join_world(RankPlacement()), dataset, settings, 1) as trainer,
        mock.patch.object(loaders, "Replay", return_value=lambda: loss),
        mock.patch.object(Feed, "on_device"),  # for the short batches, which are not replayed
        mock.patch.object(trainer.backend, "step", return_value=loss),
        mock.patch.object(examples, "subsample", lambda triples, _, size, __: triples[:size]),
        mock.patch.object(examples, "permuted_examples", permute),
    ):
        list(trainer.train(STEPS))  # after which all shards are on the device
        turns = []
        for _ in range(REPEATS):
            visits.clear()
            began = time.perf_counter()
            done = sum(each.examples for each in trainer.train(trainer.step + STEPS))
            calls = CALLS_PER_STEP * STEPS + CALLS_PER_SHARD * len(visits)
            turns.append((time.perf_counter() - began, calls * SECONDS_PER_CALL, done))
    measured, assumed, done = map(statistics.median, zip(*turns, strict=True))
    rate = done / (measured + assumed)
    print(
        f"microseconds a step: {measured / STEPS * 1e6:.0f} measured, {assumed / STEPS * 1e6:.0f} "
        f"assumed; that allows {rate / 1e6:.0f} million examples a second"
    )
    sys.exit(rate < TARGET)


if __name__ == "__main__":
    main()
