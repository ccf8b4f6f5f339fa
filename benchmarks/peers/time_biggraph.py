"""Prints PyTorch-BigGraph's examples per second on one worker. Runs in the peers' environment.

    python time_biggraph.py TRIPLES.npy WORDS DIM NEGATIVES BATCH_SIZE uniform|batch

An edge is scored on both sides, so it counts as two examples, in the batch size too. The time is
that of its workers alone, without loading, shuffling or saving. The first epoch is not timed,
since it imports modules and allocates.
"""

import sys
import tempfile

import numpy as np
from biggraph_setup import WorkerClock, configuration
from torchbiggraph.train import train_and_report_stats


def main():
    triples, clock = np.load(sys.argv[1]), WorkerClock()
    words, dim, negatives, batch_size = map(int, sys.argv[2:6])
    is_uniform = sys.argv[6] == "uniform"  # in-batch negatives cost it no further rows
    edges = batch_size // 2
    if not is_uniform:
        edges = -(-edges // negatives) * negatives  # as it demands
    with tempfile.TemporaryDirectory() as folder:
        config = configuration(
            folder,
            triples,
            words,
            dimension=dim,
            loss_fn="ranking",  # its default, and its fastest
            lr=0.1,
            num_epochs=2,
            batch_size=edges,
            num_batch_negs=0 if is_uniform else negatives,
            num_uniform_negs=negatives if is_uniform else 0,
        )
        for epoch, *_ in train_and_report_stats(config):
            if epoch == 0:
                clock.edges = clock.seconds = 0
    print(2 * clock.edges / clock.seconds)


if __name__ == "__main__":
    main()
