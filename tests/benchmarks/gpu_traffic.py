"""Counts the launches of one GPU step and the bytes that they move. It needs no GPU.

    PYTHONPATH=CHECKOUT python tests/benchmarks/gpu_traffic.py [KEY=VALUE...]

The step runs under Triton's interpreter, at a sixteenth of the GPU's default batch, of the words
and of the relations, and the counts are scaled up. Each launch counts a 32-byte sector once if it
reads it before writing it, and once if it writes it. That assumes a perfect cache within a launch,
and none between launches. An operation of PyTorch counts the tensors that it reads and writes.
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves
from triton.runtime import interpreter

from mugdist.bench import synthetic
from mugdist.config.settings import Settings
from mugdist.parallel import world
from mugdist.train.checkpoint import CheckpointStore
from mugdist.train.trainer import Trainer

SCALE, BATCH, SECTOR = 16, 16_384, 32
launches, moved = Counter(), Counter()


def watch_kernels():
    read, written = set(), set()

    def watch(name, mask_at, *records):
        original = getattr(interpreter.InterpreterBuilder, name)

        def watched(builder, *arguments):
            pointers = arguments[name == "create_atomic_rmw"].data
            sectors = pointers[np.broadcast_to(arguments[mask_at].data, pointers.shape)] // SECTOR
            new = set(np.unique(sectors).tolist()) - written
            for record in records:
                record.update(new)
            return original(builder, *arguments)

        setattr(interpreter.InterpreterBuilder, name, watched)

    watch("create_masked_load", 1, read)
    watch("create_masked_store", 2, written)
    watch("create_atomic_rmw", 3, read, written)
    run = interpreter.GridExecutor.__call__

    def launch(executor, *arguments, **options):
        with _disable_current_modes():
            run(executor, *arguments, **options)
        launches[executor.fn.__name__] += 1
        for record in (read, written):
            moved[executor.fn.__name__] += SECTOR * len(record)
            record.clear()

    interpreter.GridExecutor.__call__ = launch


class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **(keywords or {}))
        name = function.overloadpacket.__name__
        if function.is_view or "empty" in name or name in ("lift_fresh", "_local_scalar_dense"):
            return result
        inputs, outputs = (
            [each.nbytes for each in tree_leaves(side) if torch.is_tensor(each)]
            for side in (arguments, result)
        )
        if "zero" in name or "full" in name or "fill" in name:
            inputs = []
        elif name in ("index", "index_select"):
            inputs[0] = outputs[0]
        elif name == "index_add_":
            inputs[0] = outputs[0] = min(inputs[0], inputs[-1])
        launches[f"torch.{name}"] += 1
        moved[f"torch.{name}"] += sum(inputs) + sum(outputs)
        return result


def main():
    given = {"method": "syg", "dim": 300, "backend": "triton", "batch_size": BATCH // SCALE}
    settings = Settings().replace(given | dict(each.split("=") for each in sys.argv[1:]))
    placement = getattr(world, "RankPlacement", None) or world.Seat
    synthetic._RELATIONS["syntax"] = round(synthetic._RELATIONS["syntax"] / SCALE)
    with tempfile.TemporaryDirectory() as folder:
        dataset = synthetic.write_synthetic(Path(folder, "data"), synthetic.WORDS // SCALE)
        store = CheckpointStore(Path(folder))
        trainer = Trainer(world.join_world(placement()), dataset, settings, 1, store)
        assert trainer.backend.name == "triton"
        watch_kernels()
        work = [(0, next(trainer.schedule.spans(0)))]
        with Operations():
            trainer._learner.take(work, trainer.lap)
        trainer.close()
    for name, count in launches.items():
        print(f"{name}: {count} launches, {SCALE * moved[name] / 1e6:.1f} MB")
    print(f"in all: {launches.total()} launches, {SCALE * moved.total() / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
