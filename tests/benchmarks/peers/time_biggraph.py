"""Prints PyTorch-BigGraph's examples per second on one worker. Runs in the peers' environment.

    python time_biggraph.py TRIPLES.npy WORDS DIM NEGATIVES BATCH_SIZE uniform|batch

An edge is scored on both sides, so it counts as two examples, in the batch size too. The time is
that of its workers alone, without loading, shuffling or saving.
"""

import logging
import re
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from torchbiggraph.config import parse_config
from torchbiggraph.train import train


class Rates(logging.Handler):
    """It reports its time only in its log."""

    def emit(self, record):
        if found := re.search(r"Processed (\d+) edges in ([\d.]+) s", record.getMessage()):
            print(2 * int(found[1]) / float(found[2]))


def main():
    triples = np.load(sys.argv[1])
    words, dim, negatives, batch_size = map(int, sys.argv[2:6])
    is_uniform = sys.argv[6] == "uniform"  # in-batch negatives cost it no further rows
    edges = batch_size // 2
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "entity_count_word_0.txt").write_text(str(words))
        Path(folder, "dynamic_rel_count.txt").write_text(str(triples[:, 1].max() + 1))
        with h5py.File(Path(folder, "edges_0_0.h5"), "w") as file:
            file.attrs["format_version"] = 1
            file["lhs"], file["rel"], file["rhs"] = triples.T.astype(np.int64)
        config = {
            "entities": {"word": {"num_partitions": 1}},
            "relations": [
                {"name": "all", "lhs": "word", "rhs": "word", "operator": "complex_diagonal"}
            ],
            "dynamic_relations": True,
            "entity_path": folder,
            "edge_paths": [folder],
            "checkpoint_path": f"{folder}/model",
            "dimension": dim,
            "global_emb": False,
            "comparator": "dot",
            "loss_fn": "ranking",  # its default, and its fastest
            "lr": 0.1,
            "batch_size": edges
            if is_uniform
            else -(-edges // negatives) * negatives,  # as it demands
            "num_batch_negs": 0 if is_uniform else negatives,
            "num_uniform_negs": negatives if is_uniform else 0,
            "workers": 1,
            "hogwild_delay": 0.0,
            "eval_fraction": 0.0,
        }
        log = logging.getLogger("torchbiggraph")
        log.setLevel(logging.INFO)
        log.addHandler(Rates())
        train(parse_config(config))


if __name__ == "__main__":
    main()
