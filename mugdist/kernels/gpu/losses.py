"""Scores to losses and slopes; `model/geometry.py` is the definition.

The adversarial loss and the softmax first need `log_total`: the log of the sum of exp(`logits`)
over an example's negatives, and for the softmax over its true tail too.
"""

import triton
import triton.language as tl

LOWEST = tl.constexpr(-1e30)


@triton.jit
def example_weights(
    weights: tl.tensor, example: tl.tensor, is_example: tl.tensor, n: tl.tensor
) -> tl.tuple:
    """Return the weights of the true tail and of the negatives, from `Batch.weights` or None."""
    if weights is None:
        of_true = tl.full(example.shape, 1.0, tl.float32)
        of_negatives = of_true
    else:
        of_true = tl.load(weights + example, is_example, 0.0)
        of_negatives = tl.load(weights + n + example, is_example, 0.0)
    return of_true, of_negatives


@triton.jit
def logits(
    scores: tl.tensor,
    temperature: tl.tensor,
    log_counts: tl.tensor,
    negative: tl.tensor,
    is_negative: tl.tensor,
    is_true_tail: tl.tensor,
    SPEC: tl.constexpr,
) -> tl.tensor:
    """Return what the negatives' softmax is taken over. `negative` indexes `log_counts`."""
    if SPEC.loss == "SOFTMAX":
        corrected = scores - tl.load(log_counts + negative, is_negative, 0.0)
        result = tl.where(is_true_tail, LOWEST, corrected)
    else:
        result = temperature * scores
    return result


@triton.jit
def of_true(score: tl.tensor, log_total: tl.tensor, SPEC: tl.constexpr) -> tl.tuple:
    if SPEC.loss == "SOFTMAX":
        loss, slope = log_total - score, tl.exp(score - log_total) - 1
    else:
        loss, slope = _softplus(-score), -tl.sigmoid(-score)
    return loss, slope


@triton.jit
def of_negatives(
    scores: tl.tensor,
    logits: tl.tensor,
    weight: tl.tensor,
    log_total: tl.tensor,
    SPEC: tl.constexpr,
) -> tl.tuple:
    if SPEC.loss == "SOFTMAX":
        # The true tail has the whole loss. This is NaN for a score that is not finite.
        loss, slope = 0 * scores, tl.exp(logits - log_total)
    else:
        if SPEC.loss == "ADVERSARIAL":
            weight = weight * SPEC.width * tl.exp(logits - log_total)
        loss, slope = weight * _softplus(scores), weight * tl.sigmoid(scores)
    return loss, slope


@triton.jit
def add_to_softmax(
    highest: tl.tensor, totals: tl.tensor, logits: tl.tensor, mask: tl.tensor
) -> tl.tuple:
    """Keep a running maximum, from LOWEST, and sum of exponentials in each cell of a tile."""
    logits = tl.where(mask, logits, LOWEST)
    higher = tl.maximum(highest, logits)
    return higher, totals * tl.exp(highest - higher) + tl.exp(logits - higher)


@triton.jit
def finish_softmax(
    highest: tl.tensor, totals: tl.tensor, true_score: tl.tensor, SPEC: tl.constexpr
) -> tl.tensor:
    """Return `log_total`, from the sums over the last axis."""
    top = tl.max(highest, axis=-1, keep_dims=True)
    total = tl.sum(totals * tl.exp(highest - top), axis=-1)
    log_total = tl.max(highest, axis=-1) + tl.log(total)
    if SPEC.loss == "SOFTMAX":
        log_total = true_score + _softplus(log_total - true_score)
    return log_total


@triton.jit
def _softplus(x: tl.tensor) -> tl.tensor:
    """NaN for NaN, which reveals divergence."""
    return tl.where(x > 0, x, 0.0) + tl.log(1 + tl.exp(-tl.abs(x)))
