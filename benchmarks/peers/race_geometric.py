"""Prints PyTorch Geometric's validation MRR as it trains on one thread; see scoring.py.

It has models and a loader but no trainer, so the loop is a plain one around them. The time is that
of the epochs alone.
"""

import functools

import torch
from scoring import Race, Stopwatch
from torch_geometric.nn import kge


def score(model, sign, words, relations):
    """Score all tails, or with `sign` -1 all heads, by one product. Its own ranking takes hours."""
    table = torch.complex(model.node_emb.weight, model.node_emb_im.weight)
    if is_rotation := isinstance(model, kge.RotatE):
        factors = torch.exp(1j * model.rel_emb(relations))
    else:
        factors = torch.complex(model.rel_emb(relations), model.rel_emb_im(relations))
    queries = table[words] * (factors if sign > 0 else factors.conj())
    queries, table = (torch.view_as_real(each).flatten(1) for each in (queries, table))
    scores = model.margin - torch.cdist(queries, table) if is_rotation else queries @ table.T
    some = torch.arange(len(words))
    expected = model(*(words, relations, some)[::sign])
    assert torch.allclose(scores.diagonal(), expected, rtol=1e-3, atol=1e-2)
    return scores


def main():
    race, watch = Race(), Stopwatch()
    recipe = race.recipe
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = getattr(kge, recipe["model"])(race.words, race.relations, **recipe["model_kwargs"])
    optimiser = getattr(torch.optim, recipe["optimizer"])(model.parameters(), recipe["lr"])
    columns = torch.from_numpy(race.train).unbind(1)
    loader = model.loader(*columns, batch_size=recipe["batch_size"], shuffle=True)
    scorers = [functools.partial(score, model, sign) for sign in (1, -1)]
    while True:
        watch.start()
        for batch in loader:
            optimiser.zero_grad()
            model.loss(*batch).backward()
            optimiser.step()
        if not race.goes_on(watch.stop(), *scorers):
            return


if __name__ == "__main__":
    torch.sparse.check_sparse_tensor_invariants.disable()
    main()
