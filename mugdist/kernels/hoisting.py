"""Rewriting a query so that what depends only on the relation is computed once for each.

A batch has far more examples than relations, and much of a typical query, such as normalising a
rotation, never looks at the head.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx

from mugdist.kernels.rows import add_rows
from mugdist.model.geometry import Architecture

# It takes the heads' vectors, [n, dim], their relations' ids, int64[n], and then each part of all
# relations, [n_relations, dim]. It returns G of `geometry.py`, [n, dim].
Transform = Callable[..., Tensor]

_TRIAL_IDS = [2, 0, 0, 1, 2, 0, 1]


def hoisted(architecture: Architecture, dim: int, device: torch.device) -> Transform | None:
    """Return the rewritten G, or None unless it can be traced and agrees with the original."""
    ids, generator = torch.tensor(_TRIAL_IDS, device=device), torch.Generator().manual_seed(0)
    arguments = 1 + len(architecture.arguments)
    inputs = torch.randn(arguments, len(ids), dim, generator=generator).to(device)
    heads, few = inputs[0], inputs[1:, : max(_TRIAL_IDS) + 1]
    try:
        rewritten = _rewrite(fx.symbolic_trace(architecture.transform))
        found = rewritten(heads.clone(), ids, *few.clone())
        expected = architecture.transform(heads.clone(), *few[:, ids])
        return rewritten if torch.allclose(found, expected, atol=1e-5) else None
    except Exception:  # tracing a user's function can raise anything, and it then runs as written
        return None


def per_example(value: Any, ids: Tensor) -> Any:
    """Turn a tensor [n_relations, ...] into [n, ...]. Anything else, such as a size, stays."""
    if not isinstance(value, Tensor):
        return value
    return _Gather.apply(value, ids)  # type: ignore[no-untyped-call]


def _rewrite(traced: fx.GraphModule) -> fx.GraphModule:
    """Gather each value of the relations only where it first meets one of the heads."""
    graph = traced.graph
    head, *parts = (node for node in graph.nodes if node.op == "placeholder")
    with graph.inserting_after(head):
        ids = graph.placeholder("relation_ids")
    of_heads, of_relations = {head}, set(parts)
    gathered: dict[fx.Node, fx.Node] = {}
    for node in list(graph.nodes):
        inputs = [each for each in node.all_input_nodes if each in of_relations]
        if of_heads.intersection(node.all_input_nodes) or node.op == "output":
            of_heads.add(node)
            for each in inputs:
                if each not in gathered:
                    with graph.inserting_before(node):
                        gathered[each] = graph.call_function(per_example, (each, ids))
                node.replace_input_with(each, gathered[each])
        elif inputs:
            of_relations.add(node)
    traced.recompile()
    return traced


class _Gather(torch.autograd.Function):
    """`index_select` along the first dimension, with a faster gradient on CPU."""

    @staticmethod
    def forward(context: Any, values: Tensor, ids: Tensor) -> Tensor:
        context.ids, context.shape = ids, values.shape
        return values.contiguous().index_select(0, ids)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        sums = gradient.new_zeros(context.shape)
        add_rows(sums.view(len(sums), -1), context.ids, gradient.reshape(len(gradient), -1))
        return sums, None
