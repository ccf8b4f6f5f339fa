"""Before a GPU trains through the Triton kernels, they must agree with PyTorch on that GPU."""

import functools
from collections.abc import Mapping
from typing import cast

import torch
from torch import Tensor

from mugdist.config.settings import Graph, Settings
from mugdist.kernels.distinct import distinct
from mugdist.kernels.interface import ACCUMULATORS, Adagrad, Backend, Batch, DeviceBackend, Rows
from mugdist.kernels.pytorch import TorchBackend
from mugdist.kernels.replay import Replay
from mugdist.model.geometry import BIASES, find_architecture
from mugdist.train.feed import Feed

_MOST_EXAMPLES = 4096  # enough for torch to sort as it does in the largest batches
_MOST_FLOATS = 2**24  # in the negatives' rows
_RELATIONS = 5
_REPEATS = 3  # a plain call, a capture and a replay
_TOLERANCE = 1e-3  # rounding reaches 1e-5
_RATES = 0.01, 0.02


def find_fault(
    backend: Backend, settings: Settings, feeds: Mapping[Graph, Feed], device: torch.device
) -> str | None:
    """One batch with each graph's settings. Its rows are random, since a new table's are tiny."""
    try:
        triton = cast(DeviceBackend, backend)
        faults = (_compare(triton, settings, *feed, device) for feed in feeds.items())
        return next(filter(None, faults), None)
    except Exception as error:  # from Triton's compiler, the driver or a capture
        return f"it fails with {type(error).__name__}: {str(error).strip()[-300:]}"


def _compare(
    backend: DeviceBackend, settings: Settings, graph: Graph, feed: Feed, device: torch.device
) -> str | None:
    own, dim, generator = settings.of(graph), settings.dim, torch.Generator().manual_seed(0)
    architecture = find_architecture(settings.architecture)
    n = min(own.batch_size, _MOST_EXAMPLES)
    while n > 1 and own.negatives_in(n) * dim > _MOST_FLOATS:
        n //= 2

    examples = torch.randint(_RELATIONS, (n, 3), generator=generator, dtype=torch.int32)
    draw = Replay(functools.partial(_words, feed, examples.to(device)))
    on_host = torch.empty(own.negatives_in(n), dtype=torch.int64)
    for step in range(_REPEATS):
        feed.sampler.move_to(step, device)
        feed.sampler.fill(on_host.numpy(), step, 0)
        if not torch.equal((words := draw())[2 * n :].cpu(), on_host):
            return "its negatives differ from the host's"

    unique, slots = distinct(words)
    batch = feed.batch(slots, examples[:, 1].long().to(device))
    table = (torch.randn(len(unique), dim + BIASES, generator=generator) / dim**0.5).to(device)
    relations = torch.randn(_RELATIONS, len(architecture.parts), dim, generator=generator)
    relations[:, 0] /= dim**0.5
    inputs = batch, table, relations.to(device)
    expected = _outcome(TorchBackend(architecture), *inputs)
    for found in (_outcome(backend, *inputs), _outcome(backend, *inputs, replayed=backend)):
        for name, exact in expected.items():
            error = float((found[name] - exact).norm() / exact.norm())
            if not error < _TOLERANCE:
                return f"its {name} differs from PyTorch's by {error:.2%}"
    return None


def _words(feed: Feed, examples: Tensor) -> Tensor:
    return feed.draw_on_device(examples)[0]


def _outcome(
    backend: Backend,
    batch: Batch,
    table: Tensor,
    relations: Tensor,
    replayed: DeviceBackend | None = None,
) -> dict[str, Tensor]:
    rows = Rows(table.clone(), torch.arange(len(table), device=table.device))
    # From 1, so that a step follows the size of its gradient, and not only the direction.
    adagrad = Adagrad(table.new_ones(len(table), ACCUMULATORS), *_RATES)
    gradient = torch.zeros_like(relations)
    if replayed:
        step = Replay(
            lambda: replayed.descend_by_id(batch, rows.values, relations, gradient, adagrad)
        )
        losses = [float(step()) for _ in range(_REPEATS)]
    else:
        inputs = batch, rows, relations, gradient, adagrad
        losses = [float(backend.descend(*inputs)) for _ in range(_REPEATS)]
    return {
        "loss": torch.tensor(losses),
        "update of the rows": rows.values - table,
        "Adagrad state": adagrad.accumulators,
        "gradient of the relations": gradient,
    }
