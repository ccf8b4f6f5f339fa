"""The PyTorch back end: autograd over the geometry. Runs anywhere, and defines what is right."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from mugdist.kernels.interface import ADAGRAD_EPSILON, Backend, Batch, Rows
from mugdist.model import geometry
from mugdist.model.geometry import BIASES, HEAD_BIAS, VECTOR, Architecture


class TorchBackend(Backend):
    name = "torch"

    def __init__(self, architecture: Architecture) -> None:
        self._architecture = architecture

    def gradients(
        self, batch: Batch, rows: Rows, relations: Tensor, relation_gradient: Tensor
    ) -> tuple[Tensor, Tensor]:
        touched = rows.values.index_select(0, rows.positions).requires_grad_()
        relations = relations.detach().requires_grad_()
        loss = self._loss(batch, touched, relations)
        row_gradient, gradient = torch.autograd.grad(loss, (touched, relations))
        relation_gradient += gradient
        return loss.detach(), row_gradient

    def update(
        self, rows: Rows, accumulators: Tensor, gradient: Tensor, lr: float, bias_lr: float
    ) -> None:
        squares = gradient.square()
        sums = accumulators.index_select(0, rows.positions)  # [n_slots, 3]
        sums[:, 0] += squares[:, VECTOR].mean(dim=1)
        sums[:, 1:] += squares[:, -BIASES:]
        accumulators.index_copy_(0, rows.positions, sums)
        scale = (sums + ADAGRAD_EPSILON).rsqrt()
        step = gradient * (lr * scale[:, :1])
        step[:, -BIASES:] = gradient[:, -BIASES:] * (bias_lr * scale[:, 1:])
        rows.values.index_add_(0, rows.positions, step, alpha=-1)

    def _loss(self, batch: Batch, touched: Tensor, relations: Tensor) -> Tensor:
        n, row_width = len(batch.relations), touched.shape[1]
        # `index_select`, unlike indexing, sums its gradient in a fixed order on CPU.
        heads, tails, negatives = touched.index_select(0, batch.slots).tensor_split([n, 2 * n])
        negatives = negatives.view(len(negatives) // batch.width, batch.width, row_width)
        head_bias = heads[:, HEAD_BIAS]
        queries = self._architecture.query(
            heads[:, VECTOR], relations.index_select(0, batch.relations)
        )
        if batch.shared:
            chunks, spare = len(negatives), -n % batch.chunk
            negative_scores = geometry.score_all(
                pad(queries, (0, 0, 0, spare)).view(chunks, batch.chunk, row_width - BIASES),
                pad(head_bias, (0, spare)).view(chunks, batch.chunk),
                negatives,
            ).flatten(0, 1)[:n]
        else:
            negative_scores = geometry.score_each(queries[:, None], head_bias[:, None], negatives)
        positive_scores = geometry.score_each(queries, head_bias, tails)
        return geometry.loss(positive_scores, negative_scores, batch.negative_weight)
