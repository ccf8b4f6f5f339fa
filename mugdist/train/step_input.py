"""Everything that a GPU needs for one step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mugdist.data.dataset import Triples

# Triton compiles a kernel anew for each alignment, so the rates lie as in a tensor of their own.
_RATES, _KEY = slice(0, 2), slice(2, 4)


class StepInput(NamedTuple):
    """A step's random key, learning rates and examples.

    A replayed step reads them from memory, so they can change without a new graph capture.
    """

    numbers: Tensor  # int32[4]: the bits of the rates and of the key
    examples: Tensor  # int32[n, 3 or 4]: head, relation, tail and any weight

    @classmethod
    def pack(
        cls,
        examples: Triples | Tensor,
        key: np.uint64,
        rates: tuple[float, float],
        device: torch.device,
    ) -> "StepInput":
        """Make a step's input ready to be sent. Examples that are a tensor are there already."""
        return cls(pack_numbers(np.array([key]), [rates], device)[0], sendable(examples, device))

    def to(self, device: torch.device) -> "StepInput":
        return StepInput(*(each.to(device, non_blocking=True) for each in self))

    @property
    def key(self) -> Tensor:
        """Return the key from which the step's negatives are drawn, int64[1]."""
        return self.numbers[_KEY].view(torch.int64)

    @property
    def rates(self) -> Tensor:
        """Return lr and bias_lr, float32[2]."""
        return self.numbers[_RATES].view(torch.float32)


def pack_numbers(
    keys: NDArray[np.uint64], rates: Sequence[tuple[float, float]], device: torch.device
) -> Tensor:
    """Return the `numbers` of several steps, int32[n_steps, 4], ready to be sent."""
    numbers = np.empty((len(keys), _KEY.stop), np.int32)
    numbers[:, _KEY].view(np.uint64)[:, 0] = keys
    numbers[:, _RATES].view(np.float32)[:] = rates
    return _pinned(numbers, device)


def sendable(examples: Triples | Tensor, device: torch.device) -> Tensor:
    return examples if isinstance(examples, Tensor) else _pinned(examples, device)


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    return _pinned(array, device).to(device, non_blocking=True)


def _pinned(array: np.ndarray, device: torch.device) -> Tensor:
    """From pinned memory a copy is only queued, so the host runs ahead of the GPU."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory() if device.type == "cuda" else tensor
