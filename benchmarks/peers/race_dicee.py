"""Prints dicee's validation MRR as it trains on one thread; see scoring.py.

The recipe has the keys of dicee's own `Namespace`. `NegSample` adds no inverse triples, so here it
goes only with ComplEx. The time is that of its epochs alone.
"""

import concurrent.futures
import contextlib
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from dicee.abstracts import AbstractCallback
from dicee.config import Namespace
from dicee.executer import Execute
from scoring import Race, Stopwatch


class Looking(AbstractCallback):
    def __init__(self, race, execution):
        super().__init__()
        self.race, self.execution, self.watch = race, execution, Stopwatch()

    def on_train_epoch_start(self, *_):
        # It builds its evaluation's filters in the background, which would slow the first epoch.
        graph = self.execution.knowledge_graph
        concurrent.futures.wait([graph.er_vocab, graph.re_vocab, graph.ee_vocab])
        self.watch.start()

    def on_train_epoch_end(self, _trainer, model):
        seconds, graph = self.watch.stop(), self.execution.knowledge_graph
        words = ids_of(graph.entity_to_idx, "w{}", self.race.words)

        def scorer(form):
            relations = ids_of(graph.relation_to_idx, form, self.race.relations)
            return lambda x, r: model(torch.stack([words[x], relations[r]], 1))[:, words]

        def by_conjugates(tails, r):
            relations = ids_of(graph.relation_to_idx, "r{}", self.race.relations)
            real, imaginary = model.relation_embeddings(relations[r]).chunk(2, dim=1)
            rows = model.entity_embeddings(words)
            return model.k_vs_all_score(rows[tails], torch.cat([real, -imaginary], 1), rows)

        has_inverses = self.race.recipe["scoring_technique"] != "NegSample"
        score_heads = scorer("r{}_inverse") if has_inverses else by_conjugates
        model.eval()
        with contextlib.redirect_stdout(sys.__stdout__):
            if not self.race.goes_on(seconds, scorer("r{}"), score_heads):
                raise SystemExit
        model.train()


def ids_of(table, form, count):
    """Return dicee's number for each of ours."""
    numbers = {name: number for number, name in enumerate(table.iloc[:, 0])}
    return torch.tensor([numbers[form.format(ours)] for ours in range(count)])


def main():
    race, settings = Race(), Namespace()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        # It takes its vocabulary from all three files, and trains on the first.
        for name, triples in (("train", race.train), ("valid", race.valid), ("test", race.known)):
            np.savetxt(Path(folder, f"{name}.txt"), triples, "w%d\tr%d\tw%d")
        places = {"dataset_dir": folder, "path_to_store_single_run": f"{folder}/run"}
        vars(settings).update(race.recipe | places, num_epochs=100_000)
        execution = Execute(settings)
        callbacks = [Looking(race, execution)]
        with (
            mock.patch("dicee.trainer.dice_trainer.get_callbacks", return_value=callbacks),
            # It would download a tokenizer, which these models do not use.
            mock.patch("tiktoken.get_encoding", return_value=mock.Mock(n_vocab=0, encode=list)),
        ):
            execution.start()


if __name__ == "__main__":
    main()
