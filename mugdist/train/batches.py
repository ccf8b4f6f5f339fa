"""Turning examples into a batch, with their negatives, weights and dropout.

The host and a GPU make the same batch, from the same hashes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mugdist.config.settings import GraphSettings
from mugdist.data.dataset import WEIGHT, Triples
from mugdist.kernels.interface import Batch
from mugdist.model.geometry import is_softmax
from mugdist.numerics import hashing
from mugdist.numerics.jit import Floats, compiled
from mugdist.train.negatives import Draws, NegativeSampler, in_batch_order

# A step's draws are numbered. The negative tails start at 0, and these follow far behind them.
_FIRST_RANDOM_HEAD, _FIRST_DROPOUT = 2**40, 2**48
# Triton compiles a kernel anew for each alignment, so the rates lie as in a tensor of their own.
_RATES, _KEY = slice(0, 2), slice(2, 4)


class Share(NamedTuple):
    """The examples [start, stop) of a batch of `size`, which one rank takes."""

    start: int
    stop: int
    size: int

    @classmethod
    def of(cls, own: GraphSettings, size: int, rank: int = 0, ranks: int = 1) -> "Share":
        """Give a rank whole chunks, perhaps none, so that negatives do not depend on the ranks.

        Under `sampler=all` the ranks share out the words, and each takes all examples.
        """
        if own.sampler == "all":
            return cls(0, size, size)
        chunks, place = -(-size // own.chunk), in_batch_order(ranks).index(rank)
        start, stop = (min(chunks * n // ranks * own.chunk, size) for n in (place, place + 1))
        return cls(start, stop, size)


class StepInput(NamedTuple):
    """What a GPU needs to make a batch: the step's random key, learning rates and examples.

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


@dataclass
class BatchMaker:
    """The maker of one graph's batches, whose slots are word ids."""

    settings: GraphSettings
    sampler: NegativeSampler
    dim: int
    head_bias: int
    own_relations: slice
    device: torch.device

    def on_host(self, examples: Triples, step: int, share: Share) -> Batch:
        """Draw on the host. `examples` is int32[n, 3], or [n, 4] with the weights' bits."""
        own, n = self.settings, len(examples)
        negatives = self.sampler.draw(step, self._negatives(share))
        words = np.concatenate([examples[:, 0], examples[:, 2], negatives])
        batch = self._plain(self._upload(words), self._upload(examples[:, 1].astype(np.int64)))
        if examples.shape[1] > WEIGHT:
            batch = _weighted(batch, self._upload(examples[:, WEIGHT].copy()))
        if own.group > 1:
            heads = self.sampler.draw(step, self._random_heads(share))
            batch = _with_random_heads(batch, self._upload(heads))
        if own.dropout:
            mask = np.empty((n * own.group, self.dim), np.float32)
            _draw_mask(mask.ravel(), self.sampler.step_key(step), *self._dropout(share))
            batch = batch._replace(mask=self._upload(mask))
        return self._corrected(batch)

    def on_device(self, sent: StepInput, share: Share) -> Batch:
        """Make the same batch from examples that are on the device. The host never waits."""
        from mugdist.kernels.gpu.sampling import draw_mask  # CPU builds of torch lack Triton

        own, n, draw = self.settings, len(sent.examples), self.sampler.draw_on_device
        batch = self._plain(*draw(sent.examples, sent.key, self._negatives(share)))
        if sent.examples.shape[1] > WEIGHT:
            batch = _weighted(batch, sent.examples[:, WEIGHT])
        if own.group > 1:
            words, _ = draw(sent.examples, sent.key, self._random_heads(share))
            batch = _with_random_heads(batch, words[2 * n :])
        if own.dropout:
            mask = torch.empty(n * own.group, self.dim, device=self.device)
            draw_mask(mask, sent.key, *self._dropout(share))
            batch = batch._replace(mask=mask)
        return self._corrected(batch)

    def _plain(self, words: Tensor, relations: Tensor) -> Batch:
        own, n = self.settings, len(relations)
        if own.pool_heads:
            starts = torch.arange(0, n, own.chunk, device=self.device)
            examples = starts[:, None] + torch.arange(own.pool_heads, device=self.device)
            # A short last chunk repeats its last head.
            words[2 * n :].view(-1, own.pool)[:, : own.pool_heads] = words[
                examples.clamp_max(n - 1)
            ]
        return Batch(words, relations, self.settings, self.head_bias, self.own_relations)

    def _corrected(self, batch: Batch) -> Batch:
        if self._log_counts is None:
            return batch
        return batch._replace(log_counts=self._log_counts[batch.slots[2 * len(batch.relations) :]])

    @cached_property
    def _log_counts(self) -> Tensor | None:
        """Return the log of each word's expected count among an example's negatives, [n_words]."""
        if not is_softmax(self.settings.loss) or self.settings.sampler == "all":
            return None
        counts = torch.from_numpy(self.settings.width * self.sampler.chances())
        return counts.log().to(self.device, torch.float32)

    def _negatives(self, share: Share) -> Draws:
        own = self.settings
        draws = own.negatives_in(share.start), own.negatives_in(share.stop - share.start)
        if own.sampler != "shared":
            return Draws(*draws)
        return Draws(*draws, own.pool, chunks=-(-share.size // own.chunk))

    def _random_heads(self, share: Share) -> Draws:
        each = self.settings.group - 1
        return Draws(_FIRST_RANDOM_HEAD + share.start * each, (share.stop - share.start) * each)

    def _dropout(self, share: Share) -> tuple[int, int, float]:
        """Return the first draw, the number below which a draw drops, and the others' factor."""
        own = self.settings
        position = _FIRST_DROPOUT + share.start * own.group * self.dim
        return position, int(own.dropout * 2**31), 1 / (1 - own.dropout)

    def _upload(self, array: np.ndarray) -> Tensor:
        return upload(array, self.device)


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


def _weighted(batch: Batch, bits: Tensor) -> Batch:
    return batch._replace(weights=bits.contiguous().view(torch.float32).repeat(2, 1))


def _with_random_heads(batch: Batch, random_heads: Tensor) -> Batch:
    """Follow each example by its copies with a random head, as `Batch` describes."""
    n, group = len(batch.relations), batch.settings.group
    heads, tails, negatives = batch.slots.tensor_split([n, 2 * n])
    heads = torch.cat([heads[:, None], random_heads.view(n, group - 1)], dim=1)
    if batch.settings.sampler == "independent":  # the true example's negative has no weight
        negatives = torch.cat([tails[:, None], negatives.view(n, group - 1)], dim=1)
    weights = torch.zeros(2, n, group, device=heads.device)
    own = 1.0 if batch.weights is None else batch.weights[0, :, None]
    weights[0, :, :1], weights[1, :, 1:] = own, own
    words = heads, tails[:, None].expand(n, group), negatives
    return batch._replace(
        slots=torch.cat([each.flatten() for each in words]),
        relations=batch.relations[:, None].expand(n, group).flatten().contiguous(),
        weights=weights.flatten(1),
    )


@compiled
def _draw_mask(out: Floats, key: np.uint64, first: int, threshold: int, factor: float) -> None:
    for i in range(len(out)):
        is_kept = np.int64(hashing.draw(key, first + i) >> np.uint64(33)) >= threshold
        out[i] = np.float32(is_kept) * np.float32(factor)
