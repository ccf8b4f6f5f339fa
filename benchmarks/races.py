"""Quality against time, on graph completion, beside other trainers, each on one core.

Seconds are wall time of training alone: nobody's start-up, preparing, saving or scoring counts.
"""

import contextlib
import itertools
import json
import math
import os
import statistics
import time

import numpy as np
import yaml
from matplotlib.figure import Figure
from measuring import PEERS, remembered, run_peer
from quality import curve

from mugdist.config.sources import load_settings
from mugdist.data.dataset import Dataset
from mugdist.model.geometry import PARTS

RECIPES = yaml.safe_load((PEERS / "recipes.yaml").read_text())
SCRIPTS = {
    "PyTorch-BigGraph": "race_biggraph.py",
    "PyKEEN": "race_pykeen.py",
    "dicee": "race_dicee.py",
    "PyTorch Geometric": "race_geometric.py",
}
SECONDS = 5 * 60
SEEDS = range(3)
NEARLY = 0.005  # a curve is flat at its top, so the time of its very best is partly chance
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"


def dataset_of(places, task):
    return Dataset(places.graph(RECIPES[task]["source"]))


def write_graph(dataset, path):
    """The peers get the same ids as mugdist, and so the same candidates and filter."""
    graph = dataset.manifest.graphs["kg"]
    train = np.concatenate([dataset.read(shard) for shard in graph.shards])
    valid, test = (dataset.read(graph.held_out[split]) for split in ("valid", "test"))
    known = np.concatenate([train, valid, test])
    sizes = {"words": dataset.manifest.words, "relations": known[:, 1].max() + 1}
    np.savez(path, train=train, valid=valid, known=known, **sizes)
    return path


def peers_curve(places, task, peer, recipe, seconds):
    """Return [seconds, MRR] along a peer's training."""

    def train():
        graph = write_graph(dataset_of(places, task), places.scratch / "graph.npz")
        output = run_peer(places, SCRIPTS[peer], graph, json.dumps(recipe), seconds)
        return [json.loads(line) for line in output.splitlines()]

    return remembered(places.kept / "races.jsonl", [task, peer, recipe, seconds], train)


def own_curve(places, task):
    """Return each run's median seconds and quality. Its rates fall, so only its end counts."""
    dataset, recipe = dataset_of(places, task), RECIPES[task]["mugdist"]

    def end_of(arguments, seed):
        settings = load_settings(None, [*arguments.split(), f"seed={seed}"], PARTS)
        [(seconds, mrr, _)] = remembered(
            places.kept / "races.jsonl",
            [task, "mugdist", settings.flat()],
            lambda: list(curve(dataset, None, settings, points=1, clock=time.perf_counter)),
        )
        return seconds, mrr

    runs = (f"{recipe['common']} {run}" for run in recipe["runs"])
    ends = ([end_of(run, seed) for seed in SEEDS] for run in runs)
    return [list(map(statistics.median, zip(*each, strict=True))) for each in ends]


def draw(curves, path):
    figure = Figure(figsize=(7.5, 3.5), layout="constrained")
    for axes, (task, by_trainer) in zip(figure.subplots(1, 2), curves.items(), strict=True):
        for colour, (trainer, points) in zip(COLOURS, by_trainer.items(), strict=False):
            style = "o-" if trainer == "mugdist" else "-"
            axes.plot(*np.transpose(points), style, color=colour, label=trainer, markersize=4)
        axes.set(
            title=task,
            xlabel="Seconds of training on one core",
            ylabel="Validation MRR",
            xscale="log",
        )
        axes.set_ylim(bottom=0.2)
        axes.set_xlim(0.6, 1.3 * SECONDS)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.legend(handles=axes.lines, loc="outside lower center", ncols=len(COLOURS), frameon=False)
    figure.savefig(path, dpi=130)


def seconds_to(points, quality):
    return next((seconds for seconds, reached in points if reached >= quality), math.inf)


@contextlib.contextmanager
def one_core():
    """Pin this thread, and with it the reading threads that it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def peer_trials(places):
    """The search behind the peers' recipes."""
    for task, search in yaml.safe_load((PEERS / "trials.yaml").read_text()).items():
        for peer in SCRIPTS:
            combinations = itertools.product(*search[peer])
            grid = [{k: v for part in parts for k, v in part.items()} for parts in combinations]
            for recipe in grid + search.get("further", {}).get(peer, []):
                points = peers_curve(places, task, peer, recipe, search["seconds"])
                seconds, best = max(points, key=lambda point: point[1])
                shown = f"{best:.3f} after {seconds:.0f} s with {json.dumps(recipe)}"
                print(f"{task}, {peer}: {shown}", flush=True)
    return []


def judge(task, peer, theirs, ours):
    """Yield whether the peer's best MRR, and nearly that, come 10 times sooner."""
    best = max(quality for _, quality in theirs)
    for goal in (best, best - NEARLY):
        slow, fast = seconds_to(theirs, goal), seconds_to(ours, goal)
        print(
            f"{task}: {peer} has {goal:.3f} after {slow:.0f} s, and mugdist after {fast:.1f} s, "
            f"{slow / fast:.1f} times sooner",
            flush=True,
        )
        yield slow / fast >= 10


def races(places):
    """A peer's best MRR within 5 minutes comes 10 times sooner."""
    curves = {}
    for task, recipes in RECIPES.items():
        with one_core():
            own = own_curve(places, task)
        print(task, *(f"{quality:.3f} in {seconds:.1f} s" for seconds, quality in own), sep=", ")
        curves[task] = {"mugdist": own}
        for peer in SCRIPTS:
            finals = [peers_curve(places, task, peer, each, SECONDS) for each in recipes[peer]]
            curves[task][peer] = max(finals, key=lambda points: max(mrr for _, mrr in points))
            yield from judge(task, peer, sorted(itertools.chain(*finals)), own)
    draw(curves, places.kept / "time-to-quality.png")
