"""Everything that the host sends to a GPU for one step, in one buffer so that it is one copy."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mugdist.data.dataset import Triples

_KEY, _RATES, _EXAMPLES = slice(0, 2), slice(2, 4), slice(4, None)


class StepInput(NamedTuple):
    """A step's random key, learning rates and examples.

    A replayed step reads them from memory, so they can change without a new graph capture.
    """

    buffer: Tensor  # int32[4 + columns * n]
    columns: int  # 3, or 4 if the examples have weights

    @classmethod
    def pack(
        cls, examples: Triples, key: np.uint64, rates: tuple[float, float], device: torch.device
    ) -> "StepInput":
        """Pack a step's input into a buffer on the host.

        For a GPU the buffer is pinned, so that its copy is only queued and the host runs ahead.
        """
        size, is_pinned = _EXAMPLES.start + examples.size, device.type == "cuda"
        buffer = torch.empty(size, dtype=torch.int32, pin_memory=is_pinned)
        numbers = buffer.numpy()
        numbers[_KEY].view(np.uint64)[0] = key
        numbers[_RATES].view(np.float32)[:] = rates
        numbers[_EXAMPLES] = examples.ravel()
        return cls(buffer, examples.shape[1])

    def to(self, device: torch.device) -> "StepInput":
        return self._replace(buffer=self.buffer.to(device, non_blocking=True))

    def replace_with(self, other: "StepInput") -> None:
        self.buffer.copy_(other.buffer, non_blocking=True)

    @property
    def key(self) -> Tensor:
        """Return the key from which the step's negatives are drawn, int64[1]."""
        return self.buffer[_KEY].view(torch.int64)

    @property
    def rates(self) -> Tensor:
        """Return lr and bias_lr, float32[2]."""
        return self.buffer[_RATES].view(torch.float32)

    @property
    def examples(self) -> Tensor:
        """Return the examples, int32[n, columns]: head, relation, tail and any weight."""
        return self.buffer[_EXAMPLES].view(-1, self.columns)
