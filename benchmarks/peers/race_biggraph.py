"""Prints PyTorch-BigGraph's validation MRR as it trains on one worker; see scoring.py.

The time is that of its worker alone, without loading, shuffling or saving.
"""

import functools
import tempfile

import torch
from biggraph_setup import WorkerClock, configuration
from scoring import Race
from torchbiggraph.model import make_model
from torchbiggraph.train import train_and_report_stats
from torchbiggraph.types import Side


def score(model, operator, words, relations):
    """With dynamic relations, each side has an operator, which the known word goes through."""
    table, comparator = model.get_embeddings("word", Side.LHS), model.comparator
    queries = comparator.prepare(operator(table[words], relations))[None]
    candidates = comparator.prepare(table)[None]
    return comparator(queries, queries, candidates[:, :1], candidates)[2][0]


def main():
    race, clock = Race(), WorkerClock()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        settings = race.recipe | {"num_epochs": 100_000}
        config = configuration(folder, race.train, race.words, **settings)
        model = make_model(config)
        score_tails = functools.partial(score, model, model.lhs_operators[0])
        score_heads = functools.partial(score, model, model.rhs_operators[0])
        for _ in train_and_report_stats(config, model):
            if not race.goes_on(clock.seconds, score_tails, score_heads):
                break


if __name__ == "__main__":
    main()
