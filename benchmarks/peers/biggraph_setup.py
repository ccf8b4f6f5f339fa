"""PyTorch-BigGraph's files and settings for one graph on one worker, and its clock."""

import logging
import re
from pathlib import Path

import h5py
import numpy as np
from torchbiggraph.config import parse_config

ONE_WORKER = {
    "global_emb": False,
    "comparator": "dot",
    "workers": 1,
    "hogwild_delay": 0.0,
    "eval_fraction": 0.0,
}


class WorkerClock(logging.Handler):
    """Adds up the edges and seconds of training, which BigGraph reports only in its log."""

    def __init__(self):
        super().__init__()
        self.edges = self.seconds = 0
        log = logging.getLogger("torchbiggraph")
        log.setLevel(logging.INFO)
        log.addHandler(self)

    def emit(self, record):
        if found := re.search(r"Processed (\d+) edges in ([\d.]+) s", record.getMessage()):
            self.edges += int(found[1])
            self.seconds += float(found[2])


def configuration(folder, triples, words, operator="complex_diagonal", **settings):
    Path(folder, "entity_count_word_0.txt").write_text(str(words))
    Path(folder, "dynamic_rel_count.txt").write_text(str(triples[:, 1].max() + 1))
    with h5py.File(Path(folder, "edges_0_0.h5"), "w") as file:
        file.attrs["format_version"] = 1
        file["lhs"], file["rel"], file["rhs"] = triples.T.astype(np.int64)
    common = {
        "entities": {"word": {"num_partitions": 1}},
        "relations": [{"name": "all", "lhs": "word", "rhs": "word", "operator": operator}],
        "dynamic_relations": True,
        "entity_path": folder,
        "edge_paths": [folder],
        "checkpoint_path": f"{folder}/model",
    }
    return parse_config(ONE_WORKER | common | settings)
