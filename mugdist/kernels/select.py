"""Choosing the back end."""

import logging

import torch

from mugdist.config.settings import Settings
from mugdist.kernels.fused.backend import FUSED_ARCHITECTURES, FusedBackend
from mugdist.kernels.interface import Backend
from mugdist.kernels.pytorch import TorchBackend
from mugdist.model.geometry import find_architecture

_log = logging.getLogger(__name__)


def select_backend(settings: Settings, device: torch.device, threads: int) -> Backend:
    """The fused one where it applies. What it lacks falls back to PyTorch, with a notice."""
    if settings.backend != "torch":
        if device.type != "cpu":
            _log.info("there is no fused back end for %s; using PyTorch's", device.type)
        elif settings.architecture not in FUSED_ARCHITECTURES:
            _log.info("the fused back end lacks %s; using PyTorch's", settings.architecture)
        else:
            return FusedBackend(settings.architecture, threads)
    return TorchBackend(find_architecture(settings.architecture))
