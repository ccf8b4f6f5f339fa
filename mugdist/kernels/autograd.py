"""Queries that no kernel knows, such as a plug-in's. A fused back end does the rest of the step."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from mugdist.kernels.hoisting import hoisted, per_example
from mugdist.kernels.interface import Batch, Relations
from mugdist.kernels.rows import add_rows
from mugdist.model import hyperbolic
from mugdist.model.geometry import Architecture
from mugdist.model.parts import TRANSLATION

# It takes the queries' gradient, [n, dim], adds to the relations', and returns the heads'.
Backward = Callable[[Tensor], Tensor]


class AutogradQueries:
    def __init__(self, architecture: Architecture) -> None:
        self._architecture = architecture
        # In flat space the translation is a sum, whose gradient needs no autograd.
        is_flat = not architecture.metric.is_curved
        self._adds_translation = is_flat and TRANSLATION in architecture.parts
        self._hoisted = functools.cache(functools.partial(hoisted, architecture))

    def __call__(
        self, heads: Tensor, relations: Relations, batch: Batch
    ) -> tuple[Tensor, Backward]:
        """Return the queries, [n, dim], and the function that carries their gradient back.

        `heads` are the vectors of the batch's heads, [n, dim].
        """
        if not len(heads):  # a short batch leaves this rank no examples
            return heads, lambda d_queries: d_queries
        ids, first = batch.relations, int(self._adds_translation)
        inputs = [heads, *relations.values.unbind(1)[first:]]
        inputs = [each.detach().requires_grad_() for each in inputs]
        dropped = inputs[0] if batch.mask is None else inputs[0] * batch.mask
        move = (
            self._move_in_curved_space if self._architecture.metric.is_curved else self._transform
        )
        moved = move(ids, dropped, *inputs[1:])
        queries = moved.detach()
        if self._adds_translation:
            queries = relations.values[:, 0].contiguous().index_select(0, ids).add_(queries)

        def backward(d_queries: Tensor) -> Tensor:
            d_heads, *d_parts = torch.autograd.grad(
                moved, inputs, d_queries, materialize_grads=True
            )
            for sums, d_part in zip(relations.gradient.unbind(1)[first:], d_parts, strict=True):
                sums += d_part
            if self._adds_translation:
                add_rows(relations.gradient[:, 0], ids, d_queries)
            return d_heads

        return queries, backward

    def _move_in_curved_space(self, ids: Tensor, heads: Tensor, *parts: Tensor) -> Tensor:
        moved = self._transform(ids, heads, *(parts[at] for at in self._architecture.arguments))
        if TRANSLATION not in self._architecture.parts:
            return moved
        curvature = per_example(hyperbolic.curvature(parts[-1]), ids)
        return hyperbolic.translate(moved, per_example(parts[0], ids), curvature)

    def _transform(self, ids: Tensor, heads: Tensor, *parts: Tensor) -> Tensor:
        has_few_relations = bool(parts) and len(parts[0]) < len(heads)
        if has_few_relations and (rewritten := self._hoisted(heads.shape[1], heads.device)):
            return rewritten(heads, ids, *parts)
        return self._architecture.transform(heads, *(per_example(part, ids) for part in parts))
