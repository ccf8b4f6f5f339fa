"""Starting DeepSpeed, with every workaround it needs. The only module that imports it."""

import logging
import os
from collections import defaultdict
from typing import Any

import torch
from torch.optim.lr_scheduler import LRScheduler


def start_communication(rank: int, size: int, device: torch.device) -> Any:
    """`deepspeed.comm`, over the process group that the caller has started."""
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), LOCAL_RANK=str(device.index or 0))
    # The engine demands that it equal LOCAL_RANK, which here is the device's number.
    os.environ.pop("OMPI_COMM_WORLD_LOCAL_RANK", None)
    # Read at import. Left to guess, it warns on standard output, and prefers a GPU to device=cpu.
    os.environ["DS_ACCELERATOR"] = device.type
    import deepspeed

    deepspeed.utils.logger.setLevel(logging.ERROR)
    # No custom operator is needed. Left alone, it runs compilers to probe them all, then builds
    # one for shared memory, which takes over a minute or fails without ninja.
    deepspeed.ops.__compatible_ops__ = defaultdict(bool)
    # Its MPI discovery runs `hostname -I` and uses one fixed port.
    deepspeed.init_distributed(torch.distributed.get_backend(), auto_mpi_discovery=False)
    return deepspeed.comm


def build_engine(
    module: torch.nn.Module, optimiser: torch.optim.Optimizer, schedule: LRScheduler, clip: float
) -> Any:
    """The optimiser is torch's because DeepSpeed would compile its own Adam at start-up."""
    import deepspeed

    config = {
        # Nominal: the engine never sees examples, but demands a batch that the ranks divide.
        "train_micro_batch_size_per_gpu": 1,
        "gradient_clipping": clip,  # its default is 1.0, not off
        "zero_optimization": {"stage": 0},
        "timers": {"throughput": {"enabled": False}},
    }
    engine, *_ = deepspeed.initialize(
        model=module,
        optimizer=optimiser,
        lr_scheduler=schedule,
        config=config,
        dist_init_required=False,
    )
    return engine
