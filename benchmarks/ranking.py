"""The rate of ranking, beside that of its matrix product alone, on one core."""

import time

import numpy as np
import torch

from mugdist.data.answers import KnownAnswers
from mugdist.evaluate.held_out import Task
from mugdist.evaluate.ranking import CandidateTails, rank_tails
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.layout import RowLayout

QUERIES, RELATIONS, NUMBERS = 2048, 8, 2**22
CASES = [(name, dim) for dim in (16, 256) for name in ("AttE", "AttH")]


def share_of_product(name, dim):
    """Return the scores per CPU second of ranking, and their share of the product's rate.

    No query repeats, since repeats would share their product.
    """
    torch.set_num_threads(1)
    torch.manual_seed(0)
    architecture, words = ARCHITECTURES.find(name), NUMBERS // dim
    rows = torch.randn(words, dim + 2) / dim**0.5
    relations = torch.randn(RELATIONS, len(architecture.parts), dim) / dim**0.5
    ids, asked = np.arange(words), np.arange(QUERIES)
    examples = np.stack([asked, asked % RELATIONS, asked * 7919 % words], axis=1)
    known = KnownAnswers(asked, asked + 1, examples[:, 2].astype(np.int32))
    task = Task("kg", "test", examples, np.ones(QUERIES, bool), known, words)
    candidates = CandidateTails(ids, rows, ids)
    vectors, out = rows[:, :dim].contiguous(), torch.empty(512, 512)

    def rank():
        rank_tails(task, architecture, RowLayout(dim), relations, rows.__getitem__, candidates)

    def multiply():  # in tiles that stay in the cache, which is its best rate
        for queries in vectors[:QUERIES].split(len(out)):
            for tails in vectors.split(len(out)):
                torch.mm(queries, tails.T, out=out)

    ranking, product = map(least_seconds, (rank, multiply))
    return QUERIES * words / ranking, product / ranking


def least_seconds(work, repeats=5):
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return min(seconds)


def ranking(_places):
    """Ranking at half the rate of its matrix product or better."""
    for name, dim in CASES:
        rate, share = share_of_product(name, dim)
        print(f"{name} dim={dim}: {rate / 1e6:,.0f} million scores/s, {share:.2f} of the product's")
        yield share >= 0.5
