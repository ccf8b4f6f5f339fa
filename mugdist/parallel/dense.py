"""The whole model under dense Adam. On several ranks, ZeRO partitions it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from mugdist.parallel import deepspeed_setup
from mugdist.parallel.world import World

Part = Literal["rows", "relations"]
MOMENTS, STEPS = ("exp_avg", "exp_avg_sq"), "step"  # Adam's own names for its state


class Gradient(NamedTuple):
    """One rank's part of a step's gradient, without the rows that are zero."""

    positions: Tensor  # int64[n_touched], distinct
    rows: Tensor  # float32[n_touched, width]
    relations: Tensor  # float32[n_relations, n_parts, dim]


# This computes the gradient from the whole table and the relations.
Differentiate = Callable[[Tensor, Tensor], Gradient]


class WholeModel(torch.nn.Module):
    """The model on one rank. Nothing is partitioned, so the gradient's memory can be reused."""

    def __init__(self, rows: Tensor, relations: Tensor) -> None:
        super().__init__()
        self.rows = torch.nn.Parameter(rows)  # [n_words, width]
        self.relations = torch.nn.Parameter(relations)  # [n_relations, n_parts, dim]
        self.adam = torch.optim.Adam(self.parameters(), fused=True)

    def descend(self, differentiate: Differentiate, lr: float) -> None:
        """Take one Adam step with the gradient that `differentiate` returns."""
        gradient = differentiate(self.rows.detach(), self.relations.detach())
        if self.rows.grad is None:
            self.rows.grad = torch.zeros_like(self.rows)
        self.rows.grad.index_copy_(0, gradient.positions, gradient.rows)
        self.relations.grad = gradient.relations
        with self._stepping(lr):
            self.adam.step()
        self.rows.grad.index_fill_(0, gradient.positions, 0)

    def read(self, part: Part, moment: str | None = None) -> Tensor:
        """Return the values of a part, or one of Adam's moments of it."""
        parameter = self.get_parameter(part)
        tensor: Tensor = self.adam.state[parameter][moment] if moment else parameter.detach()
        return tensor

    @property
    def steps(self) -> Tensor:
        """Return Adam's step count, which its bias correction depends on."""
        count: Tensor = next(iter(self.adam.state.values()))[STEPS]
        return count

    def restore_adam(self, steps: Tensor, moments: Callable[[Part, str], Tensor]) -> None:
        """Restore Adam's step count and moments.

        Adam has no state to overwrite before its first step, so this first takes a step that
        changes nothing.
        """
        self.descend(_no_gradient, lr=0.0)
        for state in self.adam.state.values():
            state[STEPS].copy_(steps)
        for part in ("rows", "relations"):
            for moment in MOMENTS:
                self._write(part, moment, moments(part, moment))

    def close(self) -> None:
        pass

    def _write(self, part: Part, moment: str, values: Tensor) -> None:
        self.read(part, moment).copy_(values)

    @contextlib.contextmanager
    def _stepping(self, lr: float) -> Iterator[None]:
        for group in self.adam.param_groups:
            group["lr"] = lr
        with flushing_denormals():
            yield


class ZeroModel(WholeModel):
    """The model on several ranks, partitioned by ZeRO.

    Every rank must call each method together. At any stage, a step gathers or reduces the whole
    table.
    """

    def __init__(self, world: World, stage: int, rows: Tensor, relations: Tensor) -> None:
        super().__init__(rows, relations)
        self._world = world
        # The list keeps torch from registering the engine as a submodule.
        self._engines = [deepspeed_setup.build_zero_engine(self, self.adam, stage)]

    def forward(self, differentiate: Differentiate) -> Tensor:
        # The engine averages over ranks, but their gradients must add up, so they are scaled.
        marker: Tensor = _Given.apply(self.rows, self.relations, differentiate, self._world.size)  # type: ignore[no-untyped-call]
        return marker

    def descend(self, differentiate: Differentiate, lr: float) -> None:
        [engine] = self._engines
        engine.backward(engine(differentiate))
        with self._stepping(lr):
            engine.step()

    def read(self, part: Part, moment: str | None = None) -> Tensor:
        return deepspeed_setup.assemble(self.get_parameter(part), moment)

    def close(self) -> None:
        self._engines.pop().destroy()

    def _write(self, part: Part, moment: str, values: Tensor) -> None:
        deepspeed_setup.scatter(self.get_parameter(part), moment, values.to(self._world.device))


class _Given(torch.autograd.Function):
    """A function that passes a kernel's gradient to autograd.

    ZeRO sees gradients only through autograd's hooks.
    """

    @staticmethod
    def forward(
        context: Any, rows: Tensor, relations: Tensor, differentiate: Differentiate, scale: int
    ) -> Tensor:
        with torch.enable_grad():  # the PyTorch back end needs autograd
            context.gradient = differentiate(rows.detach(), relations.detach())
        context.shape, context.scale = rows.shape, scale
        return rows.new_zeros(())

    @staticmethod
    def backward(context: Any, _: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (positions, rows, relations), scale = context.gradient, context.scale
        whole = rows.new_zeros(context.shape).index_copy_(0, positions, scale * rows)
        return whole, scale * relations, None, None


@contextlib.contextmanager
def flushing_denormals() -> Iterator[None]:
    """Treat denormal floats as zero inside the block.

    The moments of rarely trained weights decay into denormals, which slow many CPUs badly.
    """
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _no_gradient(rows: Tensor, relations: Tensor) -> Gradient:
    return Gradient(rows.new_empty(0, dtype=torch.int64), rows[:0], torch.zeros_like(relations))
