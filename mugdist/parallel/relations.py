"""The relation parameters, replicated on every rank and trained by DeepSpeed's engine."""

from collections.abc import Mapping

import torch
from torch import Tensor

from mugdist.config.settings import Settings
from mugdist.parallel.deepspeed_setup import build_engine
from mugdist.parallel.world import World

VALUES = "values"  # the key of the parameters in a state; the others are Adam's


class ReplicatedRelations:
    """Gradients add up in `gradient` over several steps, since an engine step costs about one."""

    def __init__(
        self, world: World, settings: Settings, state: Mapping[str, Tensor], total_updates: int
    ) -> None:
        """`state` is from `state()`, or holds only initial values."""
        self._world = world
        self._parameter = torch.nn.Parameter(state[VALUES].to(world.device, copy=True))
        self._adam = torch.optim.Adam([self._parameter], lr=settings.relation_lr, fused=True)
        moments = {key: value for key, value in state.items() if key != VALUES}
        if moments:
            self._adam.load_state_dict(self._adam.state_dict() | {"state": {0: moments}})
        done = int(moments.get("step", 0))
        is_linear = settings.relation_schedule == "linear"
        schedule = torch.optim.lr_scheduler.LambdaLR(
            self._adam, lambda update: 1 - (done + update) / total_updates if is_linear else 1
        )
        module = torch.nn.ParameterList([self._parameter])
        self._engine = build_engine(module, self._adam, schedule, settings.relation_clip)
        self.values = self._parameter.detach()  # float32[n_relations, n_parts, dim]
        self.gradient = torch.zeros_like(self.values)

    def update(self) -> None:
        """Collective. Reduce, clip and apply the gradient, then clear it."""
        self._parameter.grad = self.gradient
        if self._world.size > 1:
            self.gradient *= self._world.size  # the engine averages where the loss is a sum
            self._engine.allreduce_gradients()
        # An idle graph's moments decay into denormals, which many CPUs handle very slowly.
        torch.set_flush_denormal(True)
        try:
            self._engine.step()
        finally:
            torch.set_flush_denormal(False)
        self.gradient.zero_()

    def state(self) -> dict[str, Tensor]:
        """Complete between updates, when `gradient` is zero."""
        return {VALUES: self.values, **self._adam.state[self._parameter]}

    def close(self) -> None:
        self._engine.destroy()
