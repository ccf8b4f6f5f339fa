"""The PyTorch back end, which uses autograd. It runs anywhere, and the others must match it."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from mugdist.kernels.added import added_losses
from mugdist.kernels.distinct import rows_in_use
from mugdist.kernels.interface import ADAGRAD_EPSILON, Adagrad, Backend, Batch, Loans, Relations
from mugdist.kernels.stopwatch import PhaseTimer, untimed
from mugdist.model.geometry import LOSSES, Architecture, is_softmax
from mugdist.model.layout import PAIR, VECTOR, with_pair
from mugdist.model.parts import Queries


class TorchBackend(Backend):
    name = "torch"

    def __init__(self, architecture: Architecture) -> None:
        self._architecture = architecture

    def step(
        self,
        batch: Batch,
        table: Tensor,
        relations: Relations,
        adagrad: Adagrad,
        loans: Loans | None = None,
        end_phase: PhaseTimer = untimed,
    ) -> Tensor:
        borrowed = loans.borrowed if loans else table[:0]
        positions, slots = rows_in_use(batch.slots, len(table), loans)
        slots, lent = slots.tensor_split([len(batch.slots)])
        touched = torch.cat([borrowed, table.index_select(0, positions)]).requires_grad_()
        parameters = relations.values.detach().requires_grad_()

        # `index_select`, unlike indexing, sums its gradient in a fixed order on CPU.
        words = with_pair(touched, parameters.shape[-1], batch.head_bias).index_select(0, slots)
        loss = self._loss(batch, words, parameters)
        loss = with_added_losses(loss, self._architecture, batch, words, relations)
        of_rows, of_relations = torch.autograd.grad(loss, (touched, parameters))
        end_phase("kernel")

        relations.gradient.add_(of_relations)
        if loans:
            of_rows.index_add_(0, lent, loans.settle(of_rows[: len(borrowed)]))
            end_phase("exchange")
        self.update(table, positions, of_rows[len(borrowed) :], adagrad)
        end_phase("update")
        return loss.detach()

    def update(self, table: Tensor, positions: Tensor, gradient: Tensor, adagrad: Adagrad) -> None:
        accumulators, (lr, bias_lr) = adagrad
        dim = table.shape[1] - (accumulators.shape[1] - 1)
        squares = gradient.square()
        sums = accumulators.index_select(0, positions)  # [n, 1 + n_biases]
        sums[:, 0] += squares[:, :dim].mean(dim=1)
        sums[:, 1:] += squares[:, dim:]
        accumulators.index_copy_(0, positions, sums)
        scale = (sums + ADAGRAD_EPSILON).rsqrt()
        step = gradient * (lr * scale[:, :1])
        step[:, dim:] = gradient[:, dim:] * (bias_lr * scale[:, 1:])
        table.index_add_(0, positions, step, alpha=-1)

    def _loss(self, batch: Batch, words: Tensor, relations: Tensor) -> Tensor:
        """Return the summed loss. `words` is [n_uses, dim + 2], and `relations` holds them all."""
        own, n, metric = batch.settings, len(batch.relations), self._architecture.metric
        heads, tails, negatives = words.tensor_split([n, 2 * n])
        negatives = negatives.unflatten(0, (len(negatives) // batch.width, batch.width))
        queries = batch_queries(self._architecture, batch, heads, relations)
        if own.sampler == "shared":
            chunks, spare = (len(negatives), batch.chunk), -n % batch.chunk
            chunked = queries.map(lambda x: pad(x, (0, 0, 0, spare), value=1).unflatten(0, chunks))
            negative = metric.score_all(chunked, negatives).flatten(0, 1)[:n]
        else:
            negative = metric.score_each(queries.map(lambda x: x[:, None]), negatives)
        true = metric.score_each(queries, tails)[:: own.group]
        if own.group > 1:
            negative = negative.unflatten(0, (len(true), own.group))[:, 1:].flatten(1)
        losses = LOSSES[own.loss](true, _corrected(negative, batch), own)
        return (losses if batch.weights is None else losses * batch.weights[0, :: own.group]).sum()


def batch_queries(
    architecture: Architecture, batch: Batch, heads: Tensor, relations: Tensor
) -> Queries:
    """Return the queries of rows `heads`, [n, dim + 2], after dropout."""
    if batch.mask is not None:
        heads = heads * pad(batch.mask, (0, PAIR), value=1)
    queries = architecture.queries(heads, relations.index_select(0, batch.relations))
    if is_softmax(batch.settings.loss):
        # The head bias cancels in a softmax, and Adagrad would magnify its gradient's rounding.
        return queries._replace(head_bias=queries.head_bias.detach())
    return queries


def with_added_losses(
    loss: Tensor, architecture: Architecture, batch: Batch, words: Tensor, relations: Relations
) -> Tensor:
    """Add the penalties and relation prediction to `loss`, and to the relations' gradient.

    Autograd carries their gradient from the result to `words`, [n_uses, dim + 2].
    """
    if not batch.settings.has_added_losses:
        return loss
    ends = words[: 2 * len(batch.relations), VECTOR]
    added, d_ends = added_losses(architecture, batch, ends.detach(), relations)
    return loss + added + ((ends - ends.detach()) * d_ends).sum()


def _corrected(scores: Tensor, batch: Batch) -> Tensor:
    """Prepare the negatives' scores, [n, width], as `geometry.softmax` describes."""
    if batch.log_counts is None:
        return scores
    n, is_shared = len(scores), batch.settings.sampler == "shared"
    pools = torch.arange(n, device=scores.device) // (batch.chunk if is_shared else 1)
    negatives, log_counts = (
        each.view(-1, batch.width)[pools] for each in (batch.slots[2 * n :], batch.log_counts)
    )
    return (scores - log_counts).masked_fill(negatives == batch.slots[n : 2 * n, None], -torch.inf)
