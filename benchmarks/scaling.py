"""What a second core gives one training, against two trainings that share nothing."""

import copy
import functools
import statistics
import time
from collections import defaultdict

from mugdist.config.defaults import with_large_defaults
from mugdist.config.settings import Settings
from mugdist.data.dataset import Dataset
from mugdist.kernels.stopwatch import Stopwatch
from mugdist.numerics import jit
from mugdist.parallel.launch import run_ranks
from mugdist.train.trainer import timing_trainer

# A virtual machine's speed changes within seconds, so the turns are many and short.
TURNS, STEPS_PER_TURN = 41, 64
INDEPENDENT = "2 independent trainings"


def take_turns(folder, world, report, _wants_stop):
    dataset, settings = Dataset(folder), with_large_defaults(Settings(method="syg", dim=300))
    alone = copy.copy(world)
    alone.rank, alone.size, alone._mailboxes = 0, 1, None
    rates, phases = defaultdict(list), defaultdict(list)

    def turn(name, trainer, threads):
        jit.set_threads(threads)
        stopwatch, began = Stopwatch(), time.perf_counter()
        trainer.end_phase = stopwatch.end_phase
        examples = sum(done.examples for done in trainer.train(trainer.step + STEPS_PER_TURN))
        phases[name].append(stopwatch.seconds)
        return examples / (time.perf_counter() - began)

    with (
        timing_trainer(world, dataset, settings, 1) as sharded,
        timing_trainer(alone, dataset, settings, 1) as single,
        timing_trainer(alone, dataset, settings, 2) as threaded,
    ):
        cases = {
            INDEPENDENT: (single, 1, lambda work: sum(world.each(work))),
            "2 ranks": (sharded, 1, lambda work: work()),
            "One thread": (single, 1, world.leader),
            "2 threads": (threaded, 2, world.leader),
        }
        for _ in range(1 + TURNS):
            for name, (trainer, threads, on_ranks) in cases.items():
                rates[name].append(on_ranks(functools.partial(turn, name, trainer, threads)))
    report({name: (rates[name][1:], phases[name][1:]) for name in cases})  # after warming up


def scaling(places):
    """Two threads, and two ranks, reach 85% of two independent trainings."""
    run_ranks(functools.partial(take_turns, places.dataset()), 2, "cpu", (found := []).append)
    for name, (rates, phases) in found[0].items():
        shares = [own / both for own, both in zip(rates, found[0][INDEPENDENT][0], strict=True)]
        low, middle, high = statistics.quantiles(shares)
        seconds = {phase: sum(each[phase] for each in phases) for phase in phases[0]}
        print(
            f"{name}: {statistics.median(rates):,.0f} examples/s, {middle:.1%} of {INDEPENDENT} "
            f"(quartiles {low:.0%} and {high:.0%})",
            *(f"{phase} {spent / sum(seconds.values()):.0%}" for phase, spent in seconds.items()),
            sep=", ",
        )
        yield middle >= 0.85 or name == "One thread"
