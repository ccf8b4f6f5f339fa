"""The losses, which turn scores into slopes. `model/geometry.py` defines them."""

import numpy as np

from mugdist.kernels.fused.functions import exp_of_minus, log1p, softplus_and_slope
from mugdist.kernels.fused.packets import Address, row, shift
from mugdist.kernels.fused.state import Buffers, StepData
from mugdist.kernels.known import FusedLoss
from mugdist.numerics.jit import Floats, Index, Real, compiled, inlined

_F = np.float32
_ADVERSARIAL, SOFTMAX = int(FusedLoss.ADVERSARIAL), int(FusedLoss.SOFTMAX)
NO_SCORE = _F(-1e30)  # of a masked word, or in a column that only pads a tile


@inlined
def true_to_slopes(step: StepData, negated: Floats, start: Index) -> Real:
    """Return the loss of the true tails from example `start` on, and write their slopes.

    `negated` holds minus their scores. A softmax needs the negatives too, so it leaves the scores
    there for `negatives_to_slopes`.
    """
    loss: Real = 0.0
    if step.loss != SOFTMAX and step.is_weighted:
        loss = _weighted(
            negated.reshape(1, -1), len(negated), shift(row(step.weights, 0), start), 1
        )
    elif step.loss != SOFTMAX:
        loss = softplus_to_slopes(negated, 1)
    for i in range(len(negated)):
        negated[i] = -negated[i]
    return loss


@inlined
def negatives_to_slopes(
    step: StepData,
    work: Buffers,
    scores: Floats,
    examples: tuple[Index, Index],
    first_use: Index,
    spare: Address,
) -> Real:
    """Return the negatives' loss, and replace each score, [width, columns], by its slope.

    `examples` are the first example and the number of columns that hold one. `first_use` is that of
    the first negative, and `spare` is scratch space of two floats for each column.
    """
    (start, length), n = examples, len(step.relation_ids)
    weights = shift(row(step.weights, 1), start)
    if step.loss == SOFTMAX:
        tails, negatives = step.slots[n + start : n + start + length], step.slots[first_use:]
        _correct(scores, tails, negatives, step.log_counts[first_use - 2 * n :])
        true = shift(row(work.slopes.reshape(1, -1), 0), n + start)
        return softmax_to_slopes(scores, true, length, weights, spare)
    if step.loss == _ADVERSARIAL:
        weight = _F(step.negative_weight * step.width)
        return _adversarial(scores, length, weights, spare, weight, _F(step.temperature))
    if step.is_weighted:
        return _weighted(scores, length, weights, step.negative_weight)
    return softplus_to_slopes(scores.reshape(-1), step.negative_weight)


@inlined
def softplus_to_slopes(scores: Floats, weight: Real) -> Real:
    """Return weight * sum(softplus(scores)), and replace each score by that sum's derivative.

    A NaN among the scores makes the result NaN.
    """
    loss = _F(0)
    for i in range(len(scores)):
        softplus, scores[i] = softplus_and_slope(scores[i], _F(weight))
        loss += softplus
    return _F(weight) * loss


@compiled
def _weighted(scores: Floats, n: Index, weights: Address, weight: Real) -> Real:
    """Do what `softplus_to_slopes` does, with a further weight for each of n columns."""
    loss = _F(0)
    for j in range(len(scores)):
        own = row(scores, j)
        for i in range(n):
            softplus, own[i] = softplus_and_slope(own[i], _F(weight) * weights[i])
            loss += weights[i] * softplus
    return _F(weight) * loss


@compiled
def _adversarial(
    scores: Floats,
    n: Index,
    weights: Address,
    spare: Address,
    weight: np.float32,
    temperature: np.float32,
) -> Real:
    """Return the adversarial loss of the negatives, and replace each score by its slope.

    The weights of one example's negatives are a softmax of their scores, and add up to `weight`.
    """
    highest, totals, loss = spare, shift(spare, n), _F(0)
    for i in range(n):
        highest[i], totals[i] = scores[0, i], 0
    _raise_to_highest(highest, scores, n)
    for j in range(len(scores)):
        for i in range(n):
            totals[i] += exp_of_minus(temperature * (highest[i] - scores[j, i]))
    for i in range(n):
        totals[i] = weight * weights[i] / totals[i]
    for j in range(len(scores)):
        for i in range(n):
            share = totals[i] * exp_of_minus(temperature * (highest[i] - scores[j, i]))
            softplus, slope = softplus_and_slope(scores[j, i], share)
            loss += share * softplus
            scores[j, i] = slope
    return loss


@compiled
def _correct(scores: Floats, tails: np.ndarray, negatives: np.ndarray, log_counts: Floats) -> None:
    """Subtract each negative's log count from its scores, and mask it where it is the true tail."""
    for j in range(len(scores)):
        own, negative, log_count = row(scores, j), negatives[j], log_counts[j]
        for i in range(len(tails)):
            own[i] = NO_SCORE if tails[i] == negative else own[i] - log_count


@compiled
def softmax_to_slopes(
    scores: Floats, true: Address, n: Index, weights: Address, spare: Address
) -> Real:
    """Return the whole softmax loss, and replace the scores, also the `true` ones, by slopes."""
    highest, totals, loss = spare, shift(spare, n), _F(0)
    for i in range(n):
        highest[i], totals[i] = true[i], 0
    _raise_to_highest(highest, scores, n)
    for j in range(len(scores)):
        own = row(scores, j)
        for i in range(n):
            # The second term is NaN for a score that is not finite, which reveals divergence.
            own[i] = exp_of_minus(highest[i] - own[i]) + _F(0) * own[i]
            totals[i] += own[i]
    for i in range(n):
        total = totals[i] + exp_of_minus(highest[i] - true[i])
        loss += weights[i] * (highest[i] - true[i] + log1p(total - _F(1)))
        true[i], totals[i] = -weights[i] * totals[i] / total, weights[i] / total
    for j in range(len(scores)):
        own = row(scores, j)
        for i in range(n):
            own[i] *= totals[i]
    return loss


@inlined
def _raise_to_highest(highest: Address, scores: Floats, n: Index) -> None:
    for j in range(len(scores)):
        own = row(scores, j)
        for i in range(n):
            highest[i] = own[i] if own[i] > highest[i] else highest[i]
