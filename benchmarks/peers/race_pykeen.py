"""Prints PyKEEN's validation MRR as it trains on one thread; see scoring.py.

The recipe has the keys of PyKEEN's own `pipeline`, and always has inverse triples. The time is
that of its epochs alone.
"""

import time

import torch
from pykeen.models import model_resolver
from pykeen.training import training_loop_resolver
from pykeen.training.callbacks import TrainingCallback
from pykeen.triples import CoreTriplesFactory
from scoring import Race


def rotate(model, heads, relations):
    table = model.entity_representations[0](None)
    queries = table[heads] * model.relation_representations[0](relations)
    return -torch.cdist(*(torch.view_as_real(each).flatten(1) for each in (queries, table)))


def mure(model, heads, relations):
    table, head_biases, tail_biases = (each(None) for each in model.entity_representations)
    offset, scale = (each(relations) for each in model.relation_representations)
    distances = torch.cdist(table[heads] * scale + offset, table)
    return head_biases[heads, None] + tail_biases - distances**2


# PyKEEN takes minutes to rank with a distance, so these give its scores by a matrix product.
BY_PRODUCT = {"RotatE": rotate, "MuRE": mure}


class Looking(TrainingCallback):
    def __init__(self, race):
        super().__init__()
        self.race, self.seconds, self.began = race, 0, None

    def pre_batch(self, **_):
        self.began = self.began or time.perf_counter()

    def post_epoch(self, epoch, epoch_loss, **_):
        self.seconds += time.perf_counter() - self.began
        if not self.race.goes_on(self.seconds, self.score_tails, self.score_heads):
            raise SystemExit
        self.began = time.perf_counter()

    def score_tails(self, heads, relations):
        return self.score(heads, 2 * relations)

    def score_heads(self, tails, relations):
        return self.score(tails, 2 * relations + 1)  # PyKEEN's number for the inverse

    def score(self, words, relations):
        self.model.eval()
        queries = torch.stack([words, relations], 1)
        if not (by_product := BY_PRODUCT.get(type(self.model).__name__)):
            return self.model.score_t(queries)
        scores, some = by_product(self.model, words, relations), torch.arange(50)
        expected = self.model.score_t(queries[:1], tails=some)
        assert torch.allclose(scores[:1, some], expected, rtol=1e-3, atol=1e-2)
        return scores


def main():
    race = Race()
    recipe = dict(race.recipe)
    torch.set_num_threads(1)
    triples = torch.from_numpy(race.train)
    factory = CoreTriplesFactory(triples, race.words, race.relations, create_inverse_triples=True)
    model = model_resolver.make(
        recipe.pop("model"), recipe.pop("model_kwargs"), triples_factory=factory, random_seed=0
    )
    batch_size = recipe.pop("batch_size")
    loop = training_loop_resolver.make(
        recipe.pop("training_loop"),
        recipe,
        model=model,
        triples_factory=factory,
        automatic_memory_optimization=False,
    )
    loop.train(
        factory,
        num_epochs=100_000,
        batch_size=batch_size,
        use_tqdm=False,
        pin_memory=False,
        callbacks=Looking(race),
    )


if __name__ == "__main__":
    main()
