"""The speed of plug-ins' architectures, whose queries autograd runs, beside fused ones."""

import runpy
import statistics
import time
from contextlib import ExitStack

from measuring import ROOT

from mugdist.bench.synthetic import write_synthetic
from mugdist.config.settings import Settings
from mugdist.model.geometry import ARCHITECTURES, architecture, attend, rotate
from mugdist.parallel.world import RankPlacement, join_world
from mugdist.train.trainer import timing_trainer

FUSED_TWINS = {"StretchE": "RotE", "RotE_copy": "RotE", "AttE_copy": "AttE"}
TURNS, STEPS = 40, 32  # so short that the machine's drift hits all alike


def register():
    runpy.run_path(ROOT / "docs/examples/stretch.py")
    architecture("RotE_copy", **ARCHITECTURES["RotE"].parts)(lambda x, a: rotate(x, a))
    architecture("AttE_copy", **ARCHITECTURES["AttE"].parts)(lambda x, a, b, c: attend(x, a, b, c))


def rate_of_a_turn(trainer):
    began = time.perf_counter()
    examples = sum(done.examples for done in trainer.train(trainer.step + STEPS))
    return examples / (time.perf_counter() - began)


def plugins(places):
    """A plug-in's architecture trains at half the fused speed or more, on one core."""
    register()
    dataset, world = write_synthetic(places.scratch / "dataset"), join_world(RankPlacement())
    trainers = {}
    with ExitStack() as stack:
        for name in ("RotE", "AttE", *FUSED_TWINS):
            settings = Settings(architecture=name, method="syg", dim=300)
            trainers[name] = stack.enter_context(timing_trainer(world, dataset, settings, 1))
        turns = [{name: rate_of_a_turn(t) for name, t in trainers.items()} for _ in range(TURNS)]
    for name in trainers:
        print(f"{name}: {statistics.median(turn[name] for turn in turns):,.0f} examples/s")
    for name, twin in FUSED_TWINS.items():
        share = statistics.median(turn[name] / turn[twin] for turn in turns)
        print(f"{name} / {twin}: {share:.2f}, target 0.5")
        yield share >= 0.5
