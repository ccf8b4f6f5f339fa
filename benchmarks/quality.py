"""Time to quality: validation MRR and MEN along whole trainings, each on one core."""

import statistics
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from measuring import remembered

from mugdist.config.defaults import with_large_defaults
from mugdist.config.sources import load_settings
from mugdist.data.dataset import Dataset
from mugdist.evaluate import ranking
from mugdist.evaluate.catalogue import read_benchmarks
from mugdist.evaluate.held_out import load_task
from mugdist.evaluate.measures import spearman
from mugdist.evaluate.predictors import by_cosine
from mugdist.model.geometry import PARTS
from mugdist.model.model import Model
from mugdist.parallel.world import RankPlacement, join_world
from mugdist.train.checkpoint import CheckpointStore
from mugdist.train.trainer import Trainer

POINTS = 16
SEEDS = range(3)
GOAL = 0.39, 0.52  # the MRR and MEN whose time is reported
MARGINS = 0.01, 0.02  # by which defaults may trail independent negatives


def read_men(folder):
    sets = read_benchmarks(folder)["similarity"].items()
    return next(own.items for name, own in sets if name.lower().startswith("men"))


def curve(dataset, men, settings, points=POINTS, clock=time.process_time):
    """Yield (seconds, MRR, MEN) along a training. What its method does not train is None."""
    trainer = Trainer(join_world(RankPlacement()), dataset, settings, 1, CheckpointStore(Path()))
    trainer.save, seconds = lambda: None, 0
    with closing(trainer):
        for point in range(1, points + 1):
            began = clock()
            list(trainer.train(trainer.schedule.total * point // points))
            seconds += clock() - began
            mrr = validation_mrr(trainer) if "kg" in settings.roles else None
            yield seconds, mrr, similarity_of(trainer, men) if "syntax" in settings.roles else None


def validation_mrr(trainer):
    table, task = trainer.table, load_task(trainer.dataset, "kg", "valid")
    ids = np.flatnonzero(trainer.dataset.vocabulary.member["kg"])
    candidates = ranking.CandidateTails(ids, table.values, positions=ids)
    ranks = ranking.rank_tails(
        task, trainer.architecture, table.layout, trainer.relations.values, table.lookup, candidates
    )
    return float((1 / ranks).mean())


def similarity_of(trainer, men):
    words, names = trainer.dataset.vocabulary.words, trainer.relation_names
    model = Model(
        trainer.architecture, words, trainer.table.values, names, trainer.relations.values
    )
    cosines = by_cosine(model, part := men.validation_part()).forward
    is_known = ~np.isnan(cosines)
    return spearman(cosines[is_known], part.ratings[is_known])


def logged_curve(log, dataset, men, settings):
    """A training that `log` holds is not repeated."""
    return remembered(log, settings.flat(), lambda: list(curve(dataset, men, settings)))


def seconds_to_goal(found):
    return next((time for time, *scores in found if min(np.subtract(scores, GOAL)) >= 0), np.inf)


def own_curve(places, seed, *overrides):
    men = read_men(places.data / "benchmarks")
    settings = with_large_defaults(load_settings(None, [*overrides, f"seed={seed}"], PARTS))
    return logged_curve(places.kept / "curves.jsonl", Dataset(places.dataset()), men, settings)


def compare(cases):
    """Run the cases in turns. Return the mean of each one's ends, and its median time to GOAL."""
    turns = [{name: case(seed) for name, case in cases.items()} for seed in SEEDS]
    means, times = {}, {}
    for name in cases:
        curves = [turn[name] for turn in turns]
        ends, times[name] = np.array(curves)[:, -1], statistics.median(map(seconds_to_goal, curves))
        means[name], spread = ends.mean(axis=0), ends.std(axis=0, ddof=1)
        seconds, mrr, similarity = means[name]
        print(
            f"{name}: MRR {mrr:.3f} +/- {spread[1]:.3f}, MEN {similarity:.3f} +/- {spread[2]:.3f}, "
            f"{seconds:.0f} s; {times[name]:.0f} s to {GOAL}"
        )
    return means, times


def quality(places):
    """The defaults reach MRR 0.39 and MEN 0.52."""
    _, times = compare({"defaults": lambda seed: own_curve(places, seed)})
    yield np.isfinite(times["defaults"])


def pools(places):
    """Each set of defaults comes within 0.01 MRR and 0.02 MEN of independent negatives, sooner."""
    small = "batch_size=1024", "pool=64", "order=shuffled", "lr=0.2", "bias_lr=0.3"
    means, _ = compare(
        {
            "independent": lambda seed: own_curve(places, seed, *small, "sampler=independent"),
            "little data": lambda seed: own_curve(places, seed, *small),
            "much data": lambda seed: own_curve(places, seed),
            "preset=gpu": lambda seed: own_curve(places, seed, "preset=gpu"),
        }
    )
    independent = means.pop("independent")
    for longer, *better in (each - independent for each in means.values()):
        yield longer < 0 and min(np.add(better, MARGINS)) >= 0


def bfloat16(places):
    """At dimension 300, the defaults come within 0.002 of float32's MRR and MEN."""
    means, _ = compare(
        {
            "auto": lambda seed: own_curve(places, seed, "dim=300"),
            "float32": lambda seed: own_curve(places, seed, "dim=300", "precision=float32"),
        }
    )
    _, *better = means["auto"] - means["float32"]
    yield min(better) >= -0.002
