"""The relation parameters, replicated on every rank and trained by Adam."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.optim.adam import adam

from mugdist.config.settings import Graph, Settings
from mugdist.parallel.deepspeed_setup import build_engine
from mugdist.parallel.dense import MOMENTS, STEPS, flushing_denormals
from mugdist.parallel.world import World

# This is the key of the parameters in a state. The other keys are Adam's, as GRAPH.NAME.
VALUES = "values"

_BETAS, _EPSILON = (0.9, 0.999), 1e-8


class ReplicatedRelations:
    """The relations, with the gradient that has accumulated since their last update.

    Gradients add up in `gradient` over several steps, because on several ranks an update costs
    about as much as a training step. DeepSpeed's engine then sums, clips and applies them. One rank
    calls Adam's kernel itself, since DeepSpeed and torch's optimisers take seconds to import.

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
        self._world, self._settings, self._counts = world, settings, counts
        self.values = state[VALUES].to(world.device, copy=True)  # [n_relations, n_parts, dim]
        self.gradient = torch.zeros_like(self.values)
        self._gradients = self._split(self.gradient)
        self.trained: set[Graph] = set()  # the graphs that have had a step since the last update
        self._parameters = {g: torch.nn.Parameter(v) for g, v in self._split(self.values).items()}
        self._adam_states = {graph: self._restored(graph, state) for graph in counts}
        self._updates, self._total_updates = (
            math.ceil(steps / settings.relation_every) for steps in (step, total_steps)
        )
        self._engine = None
        if world.size > 1 and settings.relation_lr:
            parameters = torch.nn.ParameterList(self._parameters.values())
            optimiser = torch.optim.Adam(parameters, betas=_BETAS, eps=_EPSILON, fused=True)
            optimiser.state.update(zip(parameters, self._adam_states.values(), strict=True))
            reduces = not world.shares_memory
            self._engine = build_engine(parameters, optimiser, settings.relation_clip, reduces)

    def update(self) -> None:
        """Reduce, clip, apply and clear the gradient. Every rank must call this together."""
        is_linear = self._settings.relation_schedule == "linear"
        lr = self._settings.relation_lr * (1 - is_linear * self._updates / self._total_updates)
        if self._world.shares_memory:
            self._world.sum(self.gradient)
        for graph, parameter in self._parameters.items():
            # The engine would give a parameter that requires a gradient one of zeros.
            parameter.requires_grad_(is_trained := graph in self.trained)
            parameter.grad = self._gradients[graph] if is_trained else None
        with flushing_denormals():
            if self._engine:
                self._engine.optimizer.param_groups[0]["lr"] = lr
                self._engine.step()
            elif lr:
                self._step_alone(lr)
        self.gradient.zero_()
        self.trained.clear()
        self._updates += 1

    def state(self) -> dict[str, Tensor]:
        """Return the values and Adam's state.

        This leaves out `gradient`, so it is complete only just after an update.
        """
        return {VALUES: self.values} | {
            f"{graph}.{name}": tensor
            for graph, state in self._adam_states.items()
            for name, tensor in state.items()
        }

    def close(self) -> None:
        if self._engine:
            self._engine.destroy()

    def _step_alone(self, lr: float) -> None:
        if self._settings.relation_clip:
            torch.nn.utils.clip_grad_norm_(self._parameters.values(), self._settings.relation_clip)
        for graph in self.trained:
            state = self._adam_states[graph]
            adam(
                params=[self._parameters[graph].detach()],
                grads=[self._gradients[graph]],
                exp_avgs=[state[MOMENTS[0]]],
                exp_avg_sqs=[state[MOMENTS[1]]],
                max_exp_avg_sqs=[],
                state_steps=[state[STEPS]],
                fused=True,
                amsgrad=False,
                beta1=_BETAS[0],
                beta2=_BETAS[1],
                lr=lr,
                weight_decay=0,
                eps=_EPSILON,
                maximize=False,
            )

    def _split(self, tensor: Tensor) -> dict[Graph, Tensor]:
        """Return each graph's part of `tensor` as a view, so that the kernels see one tensor."""
        return dict(zip(self._counts, tensor.split(list(self._counts.values())), strict=True))

    def _restored(self, graph: Graph, stored: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return Adam's state for a graph: the stored one, or else that before its first step."""
        zeros = {STEPS: torch.zeros(())} | dict.fromkeys(MOMENTS, self._gradients[graph])
        return {
            name: stored.get(f"{graph}.{name}", zero).to(self._world.device, copy=True)
            for name, zero in zeros.items()
        }
