"""The relation parameters, replicated on every rank and trained by DeepSpeed's engine."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from mugdist.config.settings import Graph, Settings
from mugdist.parallel.deepspeed_setup import build_engine
from mugdist.parallel.dense import flushing_denormals
from mugdist.parallel.world import World

# This is the key of the parameters in a state. The other keys are Adam's, as GRAPH.NAME.
VALUES = "values"


class ReplicatedRelations:
    """The relations, with the gradient that has accumulated since their last update.

    Gradients add up in `gradient` over several steps, because a step of the engine costs about as
    much as a training step.

    Each graph's relations are a separate parameter, which Adam skips while that graph is not being
    trained. Otherwise the second phase of `static` would start with its bias correction used up,
    and overshoot.
    """

    def __init__(
        self,
        world: World,
        settings: Settings,
        counts: Mapping[Graph, int],
        state: Mapping[str, Tensor],
        step: int,
        total_steps: int,
    ) -> None:
        """Restore the relations from `state`, which is from `state()` or holds only the values.

        `counts` gives the number of relation rows of each graph.
        """
        self._world = world
        self._counts = counts
        self.values = state[VALUES].to(world.device, copy=True)  # [n_relations, n_parts, dim]
        self.gradient = torch.zeros_like(self.values)
        self._gradients = self._split(self.gradient)
        self.trained: set[Graph] = set()  # the graphs that have had a step since the last update
        self._parameters = {g: torch.nn.Parameter(v) for g, v in self._split(self.values).items()}
        self._is_frozen = not settings.relation_lr
        if self._is_frozen:  # Adam and DeepSpeed take seconds to import
            return
        self._adam = torch.optim.Adam(self._parameters.values(), settings.relation_lr, fused=True)
        self._restore_adam(state)
        done, total = (math.ceil(n / settings.relation_every) for n in (step, total_steps))
        is_linear = settings.relation_schedule == "linear"
        schedule = torch.optim.lr_scheduler.LambdaLR(
            self._adam, lambda update: 1 - (done + update) / total if is_linear else 1
        )
        module = torch.nn.ParameterList(self._parameters.values())
        reduces = world.size > 1 and not world.shares_memory
        self._engine = build_engine(module, self._adam, schedule, settings.relation_clip, reduces)

    def update(self) -> None:
        """Reduce, clip, apply and clear the gradient. Every rank must call this together."""
        if self._is_frozen:
            self.gradient.zero_()
            return
        if self._world.shares_memory:
            self._world.sum(self.gradient)
        for graph, parameter in self._parameters.items():
            # The engine would give a parameter that requires a gradient one of zeros.
            parameter.requires_grad_(is_trained := graph in self.trained)
            parameter.grad = self._gradients[graph] if is_trained else None
        with flushing_denormals():
            self._engine.step()
        self.gradient.zero_()
        self.trained.clear()

    def state(self) -> dict[str, Tensor]:
        """Return the values and Adam's state.

        This leaves out `gradient`, so it is complete only just after an update.
        """
        if self._is_frozen:
            return {VALUES: self.values}
        return {VALUES: self.values} | {
            f"{graph}.{name}": moment
            for graph, parameter in self._parameters.items()
            for name, moment in self._adam.state.get(parameter, {}).items()
        }

    def close(self) -> None:
        if not self._is_frozen:
            self._engine.destroy()

    def _split(self, tensor: Tensor) -> dict[Graph, Tensor]:
        """Return each graph's part of `tensor` as a view, so that the kernels see one tensor."""
        return dict(zip(self._counts, tensor.split(list(self._counts.values())), strict=True))

    def _restore_adam(self, state: Mapping[str, Tensor]) -> None:
        numbers: dict[str, int] = {graph: number for number, graph in enumerate(self._counts)}
        moments: dict[int, dict[str, Tensor]] = {}
        for key in state.keys() - {VALUES}:
            graph, name = key.split(".")
            moments.setdefault(numbers[graph], {})[name] = state[key]
        self._adam.load_state_dict(self._adam.state_dict() | {"state": moments})
