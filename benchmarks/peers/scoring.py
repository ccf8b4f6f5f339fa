"""What the peers' races share: their arguments, and the filtered MRR of a scoring function.

Each race takes GRAPH.npz RECIPE SECONDS, where the recipe is JSON. It prints a line of
[seconds, MRR] whenever it looks at the validation triples. Looking is not timed. It trains for that
long, unless it overfits: it ends a fifth of that time after twice the time of its best look.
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
        self.next_look = self.last_epoch = self.best = self.best_at = 0

    def goes_on(self, seconds, score_tails, score_heads):
        """Call this after each epoch. It returns whether to train for another."""
        has_time = seconds + (seconds - self.last_epoch) <= self.seconds
        self.last_epoch = seconds
        if seconds < self.next_look and has_time:
            return True
        began = time.perf_counter()
        ranks = [
            *ranks_of(self.valid, score_tails, self.true_tails),
            *ranks_of(self.valid[:, ::-1].copy(), score_heads, self.true_heads),
        ]
        print(json.dumps([seconds, mrr := float((1 / torch.cat(ranks)).mean())]), flush=True)
        # On a large graph, looking must not take most of the benchmark's time.
        self.next_look = max(GROWTH * seconds, seconds + 5 * (time.perf_counter() - began))
        if mrr > self.best:
            self.best, self.best_at = mrr, seconds
        return has_time and seconds < 2 * self.best_at + self.seconds / 5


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
