"""Counts the launches of one GPU step and the bytes that they move. It needs no GPU.

    python benchmarks/gpu_traffic.py [--words N] [--ranks N] [KEY=VALUE...]

The step runs under Triton's interpreter, at a sixteenth of the GPU's default batch, of the words
and of the relations, and the counts are scaled up. Each launch counts a 32-byte sector once if it
reads it before writing it, and once if it writes it. That assumes a perfect cache within a launch,
and none between launches. An operation of PyTorch counts the tensors that it reads and writes, and
a sort does so for each byte of its keys. With `--ranks` the step is one rank's, and each exchange
is a copy. The exit status is 1 if the cost model counts less.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import torch
from gpu_model import NVLINK, count_step
from lone_rank import lone_rank
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves
from triton.runtime import interpreter

from mugdist.bench import synthetic
from mugdist.config.sources import load_settings
from mugdist.model.geometry import PARTS
from mugdist.parallel.world import RankPlacement, join_world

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
        elif name == "copy_":
            inputs = inputs[1:]
        elif name == "sort":
            inputs = outputs = 8 * outputs
        elif name in ("index_add_", "index_put_"):
            inputs[0] = outputs[0] = min(inputs[0], inputs[-1])
        launches[f"torch.{name}"] += 1
        moved[f"torch.{name}"] += sum(inputs) + sum(outputs)
        return result


def count(work):
    launches.clear()
    moved.clear()
    with Operations():
        work()
    return launches.total(), SCALE * moved.total()


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--words", type=int, default=synthetic.WORDS)
    parser.add_argument("--ranks", type=int, default=1)
    options = parser.parse_args()
    ranks, usual = options.ranks, {"method": "syg", "dim": 300, "backend": "triton"}
    settings = load_settings(None, options.settings, PARTS).with_defaults(usual)
    settings = settings.replace({"batch_size": ranks * BATCH // SCALE})
    synthetic._RELATIONS["syntax"] = round(synthetic._RELATIONS["syntax"] / SCALE)
    with tempfile.TemporaryDirectory() as folder:
        words = options.words // SCALE // ranks * ranks
        dataset = synthetic.write_synthetic(Path(folder, "data"), words)
        with lone_rank(join_world(RankPlacement()), ranks, dataset, settings) as trainer:
            assert trainer.backend.name == "triton"
            learner, work = trainer._learner, trainer._next_round(1)
            if ranks > 1:  # this finds the routes' capacity
                learner.look_ahead(work)
                learner._loader._widen_routes()
            watch_kernels()
            planning = count(lambda: learner.look_ahead(work))[1]
            step = count(lambda: learner.train(work, trainer.end_phase))
        model = count_step(dataset.vocabulary, settings, settings.roles[0], ranks)
    for name, times in launches.items():
        print(f"{name}: {times} launches, {SCALE * moved[name] / 1e6:.1f} MB")
    print(f"in all: {step[0]} launches, {step[1] / 1e6:.0f} MB, and {planning / 1e6:.0f} to plan")
    print(f"the cost model: {model.launches} launches, {SCALE * model.memory_bytes / 1e6:.0f} MB")
    scaled = {key: SCALE * getattr(model, key) for key in ("operations", "sent_bytes")}
    counted = model._replace(memory_bytes=step[1] + planning, launches=step[0], **scaled)
    print(f"with these counts, it predicts {counted.seconds(NVLINK) * 1e6:.0f} us over NVLink")
    sys.exit(bool(SCALE * model.memory_bytes < step[1] + planning))


if __name__ == "__main__":
    main()
