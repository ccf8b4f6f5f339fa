"""Prints PyKEEN's examples per second on one thread. Runs in the peers' environment.

    python time_pykeen.py TRIPLES.npy WORDS DIM NEGATIVES BATCH_SIZE

MuRE is its nearest model: a distance, a translation and two biases. The optimiser is its default,
and the paper's, Adam. The first batches, which allocate, are not timed.
"""

import sys
import time

import numpy as np
import torch
from pykeen.models import MuRE
from pykeen.training import SLCWATrainingLoop
from pykeen.training.callbacks import TrainingCallback
from pykeen.triples import CoreTriplesFactory

UNTIMED, TIMED = 2, 8  # batches


class Clock(TrainingCallback):
    times = []

    def post_batch(self, epoch, batch, **_):
        self.times.append(time.perf_counter())


def main():
    words, dim, negatives, batch_size = map(int, sys.argv[2:])
    triples = torch.from_numpy(np.load(sys.argv[1])).long()
    torch.set_num_threads(1)
    factory = CoreTriplesFactory(
        triples[: (UNTIMED + TIMED) * batch_size], words, int(triples[:, 1].max()) + 1
    )
    loop = SLCWATrainingLoop(
        model=MuRE(triples_factory=factory, embedding_dim=dim, loss="softplus", random_seed=0),
        triples_factory=factory,
        automatic_memory_optimization=False,
        negative_sampler_kwargs={"num_negs_per_pos": negatives, "corruption_scheme": ["tail"]},
    )
    loop.train(factory, batch_size=batch_size, use_tqdm=False, pin_memory=False, callbacks=Clock())
    print(TIMED * batch_size / (Clock.times[-1] - Clock.times[-1 - TIMED]))


if __name__ == "__main__":
    main()
