"""Listing the back ends that could run a training. `train/self_check.py` then tests them."""

import os
from collections.abc import Iterable
from typing import Literal, NamedTuple

import torch

from mugdist.config.settings import GraphSettings, Settings
from mugdist.kernels.fused.backend import FusedBackend
from mugdist.kernels.fused.tiles import BFLOAT16_IS_FASTER
from mugdist.kernels.interface import Backend
from mugdist.kernels.known import FusedLoss, fused_loss, fused_query, has_fused_metric
from mugdist.model.geometry import ARCHITECTURES, Architecture

_LEAST_DIM_FOR_BFLOAT16 = 256  # below it, the products are a small part of a step


class Choices(NamedTuple):
    backends: list[Backend]  # the fastest first
    obstacle: str | None = None  # why there are none, unless the user chose PyTorch's


def fused_backends(
    settings: Settings, graphs: Iterable[GraphSettings], device: torch.device, threads: int
) -> Choices:
    """Return the fused back ends that could run this training, or the reason that none can.

    The first has a kernel for the query, if there is one. The last leaves the query to autograd.
    """
    name, architecture = settings.backend, ARCHITECTURES.find(settings.architecture)
    if name == "torch":
        return Choices([])
    if name == "auto":
        name = "numba" if device.type == "cpu" else "triton"
    if obstacle := _obstacle(name, graphs, device):
        return Choices([], obstacle)
    if not has_fused_metric(architecture):
        return Choices([], f"the metric {architecture.metric.name} has no fused form")
    queries = dict.fromkeys([fused_query(architecture), None])
    if name == "numba":
        rounds = _takes_bfloat16(settings, architecture)
        return Choices([FusedBackend(architecture, query, threads, rounds) for query in queries])
    try:
        from mugdist.kernels.gpu.backend import TritonBackend  # CPU builds of torch lack Triton
    except ImportError as error:
        return Choices([], f"Triton cannot be imported ({error}); install the one torch requires")
    return Choices([TritonBackend(architecture, query) for query in queries])


def _takes_bfloat16(settings: Settings, architecture: Architecture) -> bool:
    """A hyperbolic distance magnifies the rounding of its product, so it keeps float32."""
    pays = BFLOAT16_IS_FASTER and settings.dim >= _LEAST_DIM_FOR_BFLOAT16
    return settings.precision == "auto" and pays and not architecture.metric.is_curved


def _obstacle(
    name: Literal["numba", "triton"], graphs: Iterable[GraphSettings], device: torch.device
) -> str | None:
    is_interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    if device.type != ("cpu" if name == "numba" or is_interpreted else "cuda"):
        return f"the {name} back end does not run on {device.type}"
    for own in graphs:
        if (loss := fused_loss(own.loss)) is None:
            return f"the loss {own.loss} has no fused form"
        if loss is FusedLoss.ADVERSARIAL and own.group > 1 and own.sampler == "independent":
            return f"the loss {own.loss} has a fused form for corrupt=both only with a pool"
    return None
