"""Time to quality: validation MRR and MEN along whole trainings, each on one core."""

import itertools
import json
import statistics
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from mugdist.config.defaults import for_device
from mugdist.config.sources import load_settings
from mugdist.data.dataset import Dataset
from mugdist.evaluate import ranking
from mugdist.evaluate.benchmarks import read_benchmarks
from mugdist.evaluate.held_out import load_task
from mugdist.evaluate.measures import spearman
from mugdist.evaluate.predictors import KnownPairs
from mugdist.model.geometry import PARTS
from mugdist.model.model import Model
from mugdist.parallel.world import RankPlacement, join_world
from mugdist.train.checkpoint import CheckpointStore
from mugdist.train.trainer import Trainer

POINTS = 8
SEEDS = range(3)
GOAL = 0.39, 0.52  # the MRR and MEN whose time is reported: independent negatives, less the margins
MARGINS = 0.01, 0.02
CASES = {  # whose defaults apply, and what else is set; all train on the CPU
    "small data": ("cpu", "batch_size=1024"),
    "CPU defaults": ("cpu", ""),
    "GPU defaults": ("cuda", ""),
    "independent": ("cpu", "sampler=independent"),
}


def curve(dataset, men, settings):
    """(seconds, MRR, MEN) at each eighth. CPU seconds, so the core may be shared."""
    task = load_task(dataset, "kg", "valid")
    ids = np.flatnonzero(dataset.vocabulary.member["kg"])
    trainer = Trainer(join_world(RankPlacement()), dataset, settings, 1, CheckpointStore(Path()))
    trainer.save = lambda: None
    table, relations, seconds = trainer.table, trainer.relations.values, 0
    with closing(trainer):
        for point in range(1, POINTS + 1):
            began = time.process_time()
            list(trainer.train(trainer.schedule.total * point // POINTS))
            seconds += time.process_time() - began
            candidates = ranking.CandidateTails(ids, table.values, positions=ids)
            ranks = ranking.rank_tails(
                task, trainer.architecture, table.layout, relations, table.lookup, candidates
            )
            words, names = dataset.vocabulary.words, trainer.relation_names
            model = Model(trainer.architecture, words, table.values, names, relations)
            known = KnownPairs(model, part := men.validation_part())
            cosines = known.cosines().of(known.is_known).forward
            similarity = spearman(cosines, part.ratings[known.is_known])
            yield seconds, float((1 / ranks).mean()), similarity


def logged_curve(log, dataset, men, settings):
    """A training that `log` holds is not repeated."""
    key = settings.affecting_results()
    for entry in map(json.loads, log.read_text().splitlines() if log.exists() else []):
        if entry["settings"] == key:
            return entry["curve"]
    found = list(curve(dataset, men, settings))
    with log.open("a") as file:
        print(json.dumps({"settings": key, "curve": found}), file=file)
    return found


def seconds_to_goal(found):
    return next((time for time, *scores in found if min(np.subtract(scores, GOAL)) >= 0), np.inf)


def quality(places):
    """A long corpus's defaults are as good as those of small data, and reach the goal in half the
    time. They also come within 0.01 MRR and 0.02 MEN of independent negatives."""
    dataset, log = Dataset(places.dataset()), places.kept / "quality.jsonl"
    men = read_benchmarks(places.data / "benchmarks")["similarity"]["men"]
    curves, means, times = {name: [] for name in CASES}, {}, {}
    for seed, (name, (device, arguments)) in itertools.product(SEEDS, CASES.items()):  # in turns
        settings = load_settings(None, [*arguments.split(), f"seed={seed}"], PARTS)
        curves[name].append(logged_curve(log, dataset, men, for_device(settings, device)))
    for name, own in curves.items():
        ends = np.array(own)[:, -1]
        means[name] = (seconds, mrr, similarity) = ends.mean(axis=0)
        spread, times[name] = ends.std(axis=0, ddof=1), statistics.median(map(seconds_to_goal, own))
        print(
            f"{name}: MRR {mrr:.3f} +/- {spread[1]:.3f}, MEN {similarity:.3f} +/- {spread[2]:.3f}, "
            f"{seconds:.0f} s; {times[name]:.0f} s to {GOAL}"
        )
    yield min((means["CPU defaults"] - means["small data"])[1:]) >= 0
    yield times["CPU defaults"] <= times["small data"] / 2
    for name in ("small data", "CPU defaults", "GPU defaults"):
        longer, *better = means[name] - means["independent"]
        yield longer < 0 and min(np.add(better, MARGINS)) >= 0
