"""Choosing the back end."""

import importlib.util
import logging
import os

import torch

from mugdist.config.settings import Settings
from mugdist.kernels.fused.backend import FUSED_ARCHITECTURES, FusedBackend
from mugdist.kernels.interface import Backend
from mugdist.kernels.pytorch import TorchBackend
from mugdist.model.geometry import find_architecture

_log = logging.getLogger(__name__)


def select_backend(settings: Settings, device: torch.device, threads: int) -> Backend:
    """The fused one where it applies. What it lacks falls back to PyTorch, with a notice."""
    name = settings.backend
    if name == "auto":
        name = "numba" if device.type == "cpu" else "triton"
    if name != "torch" and (obstacle := _obstacle(name, settings.architecture, device)):
        _log.info("%s; using PyTorch's", obstacle)
    elif name == "numba":
        return FusedBackend(settings.architecture, threads)
    elif name == "triton":
        from mugdist.kernels.gpu.backend import TritonBackend  # CPU builds of torch lack Triton

        return TritonBackend(settings.architecture)
    return TorchBackend(find_architecture(settings.architecture))


def _obstacle(name: str, architecture: str, device: torch.device) -> str | None:
    is_interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    if architecture not in FUSED_ARCHITECTURES:
        return f"the fused back end lacks {architecture}"
    if device.type != ("cpu" if name == "numba" or is_interpreted else "cuda"):
        return f"the {name} back end does not run on {device.type}"
    if not importlib.util.find_spec(name):
        return f"the {name} back end is not installed"
    return None
