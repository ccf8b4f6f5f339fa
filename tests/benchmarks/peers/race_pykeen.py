"""Prints PyKEEN's validation MRR as it trains on one thread; see scoring.py.

The recipe has the keys of PyKEEN's own `pipeline`. The time is that of its epochs alone.
"""

import time

import torch
from pykeen.models import model_resolver
from pykeen.training import training_loop_resolver
from pykeen.training.callbacks import TrainingCallback
from pykeen.triples import CoreTriplesFactory
from scoring import Race

SLICE = 2048  # candidates at a time, which bounds the memory of models without a matrix product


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
        return self.model.predict_t(torch.stack([heads, relations], 1), slice_size=SLICE)

    def score_heads(self, tails, relations):
        return self.model.predict_h(torch.stack([relations, tails], 1), slice_size=SLICE)


def main():
    race = Race()
    recipe = dict(race.recipe)
    torch.set_num_threads(1)
    factory = CoreTriplesFactory(
        torch.from_numpy(race.train),
        race.words,
        race.relations,
        create_inverse_triples=recipe.pop("create_inverse_triples", False),
    )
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
