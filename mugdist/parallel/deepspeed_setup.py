"""Starting DeepSpeed, with every workaround it needs. The only module that imports it."""

import contextlib
import importlib
import logging
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch

_LARGEST_BUCKET = 2**24  # in tensor elements


def start_communication(rank: int, size: int, device: torch.device) -> Any:
    """Start and return `deepspeed.comm`, on the process group that the caller has started."""
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), LOCAL_RANK=str(device.index or 0))
    # The engine demands that this variable equal LOCAL_RANK, which here is the device's number.
    os.environ.pop("OMPI_COMM_WORLD_LOCAL_RANK", None)
    # DeepSpeed reads this on import. Without it, DeepSpeed warns on standard output, and picks a
    # GPU even if device=cpu.
    os.environ["DS_ACCELERATOR"] = device.type
    with _without_unused_libraries():
        import deepspeed

        importlib.import_module("torch._dynamo")  # or else the first optimiser would import it

    deepspeed.utils.logger.setLevel(logging.ERROR)
    # No custom operator is needed. By default, DeepSpeed runs compilers to probe them all, and then
    # builds one for shared memory, which takes over a minute or fails without ninja.
    deepspeed.ops.__compatible_ops__ = defaultdict(bool)
    # DeepSpeed's MPI discovery is off, because it runs `hostname -I` and uses one fixed port.
    deepspeed.init_distributed(torch.distributed.get_backend(), auto_mpi_discovery=False)
    # The engine would clone the group, with a second set of NCCL's buffers and a shorter timeout.
    deepspeed.utils.groups._WORLD_GROUP = torch.distributed.group.WORLD
    return deepspeed.comm


def build_engine(
    module: torch.nn.Module, optimiser: torch.optim.Optimizer, clip: float, reduces: bool
) -> Any:
    """Return an engine whose `step` clips and applies gradients that the caller has set.

    If it `reduces`, it first sums them over the ranks.
    """
    own = {"gradient_allreduce_op": "sum", "managed_gradient_accumulation": False}
    engine = _initialise(module, optimiser, own | {"gradient_clipping": clip})
    engine.enable_backward_allreduce = reduces
    return engine


def build_zero_engine(module: torch.nn.Module, optimiser: torch.optim.Optimizer, stage: int) -> Any:
    zero = {
        "stage": stage,
        # The default bucket takes 2 GB for any model. A tensor larger than the bucket bypasses it.
        "reduce_bucket_size": min(sum(p.numel() for p in module.parameters()), _LARGEST_BUCKET),
        # Stage 3 would reduce on a second stream, and a step has nothing left to overlap with.
        "overlap_comm": False,
    }
    return _initialise(module, optimiser, {"zero_optimization": zero})


def assemble(parameter: torch.nn.Parameter, moment: str | None) -> torch.Tensor:
    """Return the whole of a partitioned parameter, or of the optimiser's `moment` of it.

    Every rank must call this together. Checkpoints use it, because DeepSpeed's own do not restore
    the optimiser on another number of ranks.
    """
    from deepspeed.utils import safe_get_full_fp32_param, safe_get_full_optimizer_state

    whole: torch.Tensor = (
        safe_get_full_optimizer_state(parameter, moment)
        if moment
        else safe_get_full_fp32_param(parameter)
    )
    return whole.detach()


def scatter(parameter: torch.nn.Parameter, moment: str, whole: torch.Tensor) -> None:
    """Set this rank's partition of the optimiser's `moment` from the whole tensor."""
    from deepspeed.utils import safe_set_full_optimizer_state

    safe_set_full_optimizer_state(parameter, whole, moment)


@contextlib.contextmanager
def _without_unused_libraries() -> Iterator[None]:
    """Inside the block, treat MLflow, and on a CPU Triton, as if they were not installed.

    DeepSpeed and Dynamo import them wherever they are, which would cost each rank 150 MB.
    """
    unused = ["mlflow", *["triton"] * (os.environ.get("DS_ACCELERATOR") == "cpu")]
    hidden: dict[str, Any] = {name: None for name in unused if name not in sys.modules}
    sys.modules.update(hidden)
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


def _initialise(
    module: torch.nn.Module, optimiser: torch.optim.Optimizer, options: dict[str, Any]
) -> Any:
    """Return a DeepSpeed engine around a torch optimiser.

    DeepSpeed's own Adam is not used, because it would be compiled at start-up.
    """
    import deepspeed

    config = {
        # The engine never sees examples, but it demands a batch size that the ranks divide.
        "train_micro_batch_size_per_gpu": 1,
        "gradient_clipping": 0.0,  # its default is 1.0, not off
        "timers": {"throughput": {"enabled": False}},
    }
    with _without_unused_libraries():
        engine, *_ = deepspeed.initialize(
            model=module,
            optimizer=optimiser,
            config=config | options,
            dist_init_required=False,
        )
    return engine
