"""What the peers' races share: their arguments, and the filtered MRR of a scoring function.

Each race takes GRAPH.npz RECIPE SECONDS, where the recipe is JSON. It trains for that long, and
prints a line of [seconds, MRR] whenever it looks at the validation triples. Looking is not timed.
"""

import json
import sys
import time
from collections import defaultdict

import numpy as np
import torch

BLOCK = 128  # queries
GROWTH = 1.2  # of the training time between two looks


class Stopwatch:
    seconds = 0

    def start(self):
        self.began = time.perf_counter()

    def stop(self):
        """Return the seconds of all laps so far."""
        self.seconds += time.perf_counter() - self.began
        return self.seconds


class Race:
    def __init__(self):
        graph = np.load(sys.argv[1])
        self.recipe, self.seconds = json.loads(sys.argv[2]), float(sys.argv[3])
        self.words, self.relations = int(graph["words"]), int(graph["relations"])
        self.train, self.valid = graph["train"].astype(np.int64), graph["valid"].astype(np.int64)
        self.known = graph["known"]
        self.true_tails, self.true_heads = defaultdict(list), defaultdict(list)
        for head, relation, tail in self.known.tolist():
            self.true_tails[head, relation].append(tail)
            self.true_heads[tail, relation].append(head)
        self.last_look = self.last_epoch = 0

    def goes_on(self, seconds, score_tails, score_heads):
        """Call this after each epoch. It returns whether another epoch fits into the time."""
        has_time = seconds + (seconds - self.last_epoch) <= self.seconds
        self.last_epoch = seconds
        if seconds >= GROWTH * self.last_look or not has_time:
            self.last_look = seconds
            ranks = [
                *ranks_of(self.valid, score_tails, self.true_tails),
                *ranks_of(self.valid[:, ::-1].copy(), score_heads, self.true_heads),
            ]
            print(json.dumps([seconds, float((1 / torch.cat(ranks)).mean())]), flush=True)
        return has_time


@torch.no_grad()
def ranks_of(triples, score, true):
    """Yield the ranks of the last column's words, a block at a time. Ties get their mean rank."""
    for block in torch.from_numpy(triples).split(BLOCK):
        scores = score(block[:, 0], block[:, 1])  # [BLOCK, words]
        targets = scores.gather(1, block[:, 2:])
        for row, (word, relation, _) in zip(scores, block.tolist(), strict=True):
            row[true[word, relation]] = -torch.inf
        beaten = (len(scores[0]) - scores.sub_(targets).nan_to_num_(nan=1.0).sign_().sum(dim=1)) / 2
        yield len(scores[0]) + 1 - beaten.double()
