"""The scores and losses that are not in the paper, against their published formulas in float64.

The formulas here share no code with mugdist: they use NumPy, complex numbers and the ball's own
coordinates.
"""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from problems import NAMES, gradients, problem
from scipy.special import expit, log_softmax, logsumexp, softmax

from mugdist.kernels.fused.backend import FusedBackend
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.hyperbolic import MIN_CURVATURE

SEEDS = st.integers(0, 2**32)


def as_complex(x):
    real, imaginary = np.split(x, 2, axis=-1)
    return real + 1j * imaginary


def as_real(z):
    return np.concatenate([z.real, z.imag], axis=-1)


def unit(pairs):
    return as_complex(pairs) / np.abs(as_complex(pairs))


def mobius_sum(x, y, c):
    numerator = (1 + 2 * c * x @ y + c * y @ y) * x + (1 - c * x @ x) * y
    return numerator / (1 + 2 * c * x @ y + c**2 * (x @ x) * (y @ y))


def exp_map(v, c):
    return np.tanh(c**0.5 * np.linalg.norm(v)) * v / (c**0.5 * np.linalg.norm(v))


def published_metric(name, h, relation, t):
    """Of one triple. The hyperbolic ones are equations 8 to 10 of Chami et al. 2020."""
    r = dict(zip(ARCHITECTURES[name].parts, relation, strict=True))
    if name == "ComplEx":
        return (as_complex(h) * as_complex(r["factor"]) * as_complex(t).conj()).real.sum()
    if name == "DistMult":
        return (h * r["scale"] * t).sum()
    candidates = [h * r.get("scale", 1)] if name in ("TransE", "MuRE") else []
    if "rotation" in r:
        candidates.append(as_real(as_complex(h) * unit(r["rotation"])))
    if "reflection" in r:
        candidates.append(as_real(as_complex(h).conj() * unit(r["reflection"])))
    logits = np.array(candidates) @ r.get("attention", h) / len(h) ** 0.5
    moved = softmax(logits) @ candidates
    if "curvature" not in r:
        return -np.square(moved + r["translation"] - t).sum()
    c = np.logaddexp(0, r["curvature"][0]) + MIN_CURVATURE
    query = mobius_sum(exp_map(moved, c), exp_map(r["translation"], c), c)
    gap = np.linalg.norm(mobius_sum(-query, exp_map(t, c), c))
    return -((2 / c**0.5 * np.arctanh(c**0.5 * gap)) ** 2)


def exact(*arguments, **options):
    """Return a problem in float64, whose vectors are short enough never to reach `MAX_RADIUS`."""
    inputs = problem(*arguments, n=6, dim=8, chunk=4, **options)
    table, relations = inputs.table.double() / 3, inputs.relations.double() / 2
    return inputs._replace(table=table, relations=relations)


def published_score(inputs, head, relation, tail, mask=1):
    h, t = inputs.table[head].numpy(), inputs.table[tail].numpy()
    parts = inputs.relations[relation].numpy()
    return h[-2] + t[-1] + published_metric(inputs.name, h[:-2] * mask, parts, t[:-2])


def examples_of(inputs):
    """Yield each example's head, relation and tail, and where its negatives are among the uses."""
    batch, n = inputs.batch, len(inputs.batch.relations)
    for i in range(n):
        first = batch.width * (i // batch.chunk if batch.settings.sampler == "shared" else i)
        triple = batch.slots[i], batch.relations[i], batch.slots[n + i]
        yield *map(int, triple), np.arange(first, first + batch.width)


def loss_of(inputs):
    return gradients(inputs.backend(), inputs)[0]


@pytest.mark.parametrize("name", NAMES)
@given(seed=SEEDS)
def test_scores(name, seed):
    inputs = exact(name, True, seed)
    rows, relation, architecture = inputs.table, inputs.relations[0], ARCHITECTURES[name]
    expected = [[published_score(inputs, h, 0, t) for t in range(5)] for h in range(3)]
    np.testing.assert_allclose(
        architecture.score_all(rows[:3], relation, rows[:5]), expected, atol=1e-9
    )
    np.testing.assert_allclose(
        architecture.score(rows[:3, None], relation, rows[:5]), expected, atol=1e-9
    )


@pytest.mark.parametrize("shared", [True, False])
@given(seed=SEEDS, name=st.sampled_from(NAMES))
def test_a_weighted_softmax_with_dropout(shared, seed, name):
    inputs = exact(name, shared, seed, loss="softmax", words=4, weighted=True, dropout=0.2)
    batch, expected = inputs.batch, 0.0
    negatives, log_counts = batch.slots[12:].numpy(), batch.log_counts.double().numpy()
    if not batch.mask.any(dim=1).all():  # the ball's formulas divide by the head's length
        return
    for i, (h, r, t, uses) in enumerate(examples_of(inputs)):
        uses, mask = uses[negatives[uses] != t], batch.mask[i].numpy()
        scores = np.array([published_score(inputs, h, r, w, mask) for w in [t, *negatives[uses]]])
        expected -= float(batch.weights[0, i]) * log_softmax(scores - [0, *log_counts[uses]])[0]
    assert loss_of(inputs) == pytest.approx(expected, rel=1e-9)


def test_a_large_pool_gives_the_softmax_over_all_words():
    inputs = exact("ComplEx", True, loss="softmax", width=32_000)
    inputs.table[:, -1] *= 20  # so that the words differ, as their chances to be drawn do
    expected = 0.0
    for h, r, t, _ in examples_of(inputs):
        scores = [published_score(inputs, h, r, word) for word in range(12)]
        expected += logsumexp(scores) - scores[t]
    assert loss_of(inputs) == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize("shared", [True, False])
def test_a_negative_keeps_only_the_relation_under_corrupt_both(shared):
    inputs, plain = (exact("RotE", shared, words=500, corrupt=c) for c in ("both", "tail"))
    heads = inputs.batch.slots[: len(inputs.batch.relations)].view(6, -1).numpy()
    negatives, own, expected = plain.batch.slots[12:].numpy(), plain.batch.settings, 0.0
    for (h, r, t, uses), (_, *drawn) in zip(examples_of(plain), heads, strict=True):
        pairs = zip(np.resize(drawn, len(uses)), negatives[uses], strict=True)
        scores = np.array([published_score(inputs, head, r, tail) for head, tail in pairs])
        expected -= np.log(expit(published_score(inputs, h, r, t)))
        expected -= own.negative_weight * np.log(expit(-scores)).sum()
    assert heads.shape[1] == (2 if shared else 1 + own.negatives)
    assert len(np.unique(heads)) > 0.8 * heads.size
    assert loss_of(inputs) == pytest.approx(expected, rel=1e-9)


def published_additions(inputs):
    """N3 as in Lacroix et al. 2018, L2, and relation prediction as in Chen et al. 2021."""
    own, table, total = inputs.batch.settings, inputs.table[:, :-2].numpy(), 0.0
    parts = list(ARCHITECTURES[inputs.name].parts)
    sized = [
        at
        for at, part in enumerate(parts)
        if part in ("translation", "scale", "factor", "attention")
    ]
    for weight, (h, r, t, _) in zip(
        inputs.batch.weights[0].tolist(), examples_of(inputs), strict=True
    ):
        factors = np.array([table[h], table[t], *inputs.relations[r, sized].numpy()])
        moduli = np.abs(
            factors if inputs.name in ("DistMult", "TransE", "MuRE") else as_complex(factors)
        )
        scores = [published_score(inputs, h, rival, t) for rival in range(1, 5)]
        total += weight * (own.n3 * (moduli**3).sum() + own.l2 * (moduli**2).sum())
        total -= weight * own.relation_prediction * log_softmax(scores)[r - 1]
    return total


@pytest.mark.parametrize("name", NAMES)
def test_added_losses_and_their_gradients(name):
    plain = exact(name, True, weighted=True, words=3)
    added = exact(name, True, weighted=True, words=3, n3=0.3, l2=0.2, relation_prediction=0.7)
    loss, *found = (
        with_them - without
        for with_them, without in zip(
            *(gradients(x.backend(), x) for x in (added, plain)), strict=True
        )
    )
    assert loss == pytest.approx(published_additions(added), rel=1e-9)
    order = list(dict.fromkeys(added.batch.slots.tolist()))
    for field, gradient in zip(("table", "relations"), found, strict=True):
        values = getattr(added, field)
        step = 1e-6 * torch.randn_like(values)
        ahead, behind = (
            published_additions(added._replace(**{field: values + s})) for s in (step, -step)
        )
        along = step[order] if field == "table" else step
        assert float((gradient * along).sum()) == pytest.approx((ahead - behind) / 2, rel=1e-5)


@pytest.mark.parametrize("name", ["RotH", "RefH", "AttH"])
@pytest.mark.parametrize("shared", [True, False])
@given(
    size=st.sampled_from([0, 1e-20, 1e-4, 1, 30, 1e4]),
    curvature=st.sampled_from([-100, -10, 0, 50]),
    words=st.sampled_from([1, 12]),
)
def test_hyperbolic_gradients_stay_finite_in_float32(name, shared, size, curvature, words):
    inputs = problem(name, shared, n=20, words=words)
    inputs.table.mul_(size)
    inputs.relations[:, 0] *= size
    inputs.relations[:, -1] = curvature
    for backend in (inputs.backend(), inputs.backend(FusedBackend, 1)):
        loss, *found = gradients(backend, inputs)
        assert np.isfinite(loss)
        assert all(gradient.isfinite().all() for gradient in found)
