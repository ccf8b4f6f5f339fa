"""Quality against time, beside PyTorch-BigGraph, PyKEEN and gensim, each on one core.

Seconds are wall time of training alone: nobody's start-up, preparing, saving or scoring counts.
"""

import contextlib
import json
import math
import os
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np
import yaml
from matplotlib.figure import Figure
from measuring import remembered
from quality import curve, read_men

from mugdist.config.sources import load_settings
from mugdist.data.dataset import Dataset
from mugdist.files.conllu import parse_block, sentence_blocks
from mugdist.model.geometry import PARTS

PEERS = Path(__file__).with_name("peers")
RECIPES = yaml.safe_load((PEERS / "recipes.yaml").read_text())
SCRIPTS = {"PyTorch-BigGraph": "race_biggraph.py", "PyKEEN": "race_pykeen.py"}
SECONDS = 20 * 60
SEEDS = range(3)
NEARLY = 0.005  # a curve is flat at its top, so the time of its very best is partly chance
TEXT = "Wikipedia"
COLOURS = {"mugdist": "#0072b2", "PyTorch-BigGraph": "#d55e00", "PyKEEN": "#009e73"}


def dataset_of(places, task):
    if task == TEXT:
        return Dataset(places.dataset(window=RECIPES[TEXT]["mugdist"]["window"]))
    return Dataset(places.graph(RECIPES[task]["source"]))


def men_of(places):
    return read_men(places.data / "benchmarks")


def write_graph(dataset, path):
    """The peers get the same ids as mugdist, and so the same candidates and filter."""
    graph = dataset.manifest.graphs["kg"]
    train = np.concatenate([dataset.read(shard) for shard in graph.shards])
    valid, test = (dataset.read(graph.held_out[split]) for split in ("valid", "test"))
    known = np.concatenate([train, valid, test])
    sizes = {"words": dataset.manifest.words, "relations": known[:, 1].max() + 1}
    np.savez(path, train=train, valid=valid, known=known, **sizes)
    return path


def write_text(places, path):
    """Write the words that `prepare` counts. gensim's windows cross sentences, as in text8."""
    with path.open("w") as file:
        for part in places.corpus():
            for block in sentence_blocks(part):
                parsed = parse_block(part, block)
                words = ["_".join(parsed.words[at].lower().split()) for at in parsed.forms]
                for start in range(0, len(words), 1000):
                    print(*words[start : start + 1000], file=file)


def peers_curve(places, task, peer):
    """Return [seconds, quality] along a peer's training, or at the end of each of gensim's."""
    if task != TEXT:
        return peers_run(places, task, peer, RECIPES[task][peer])
    common, runs = RECIPES[task][peer]["common"], RECIPES[task][peer]["runs"]
    return [peers_run(places, task, peer, common | run)[-1] for run in runs]


def peers_run(places, task, peer, recipe):
    def train():
        if task == TEXT:
            pairs = places.scratch / "men.json"
            pairs.write_text(json.dumps(men_of(places).validation_part()))
            if not (text := places.scratch / "text.txt").exists():
                write_text(places, text)
            arguments = PEERS / "race_gensim.py", text, pairs, json.dumps(recipe)
        else:
            graph = write_graph(dataset_of(places, task), places.scratch / "graph.npz")
            arguments = PEERS / SCRIPTS[peer], graph, json.dumps(recipe), SECONDS
        environment = os.environ | {"OMP_NUM_THREADS": "1", "PYSTOW_HOME": str(places.scratch)}
        command = list(map(str, [places.peers, *arguments]))
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr)
        return [json.loads(line) for line in done.stdout.splitlines()]

    return remembered(places.kept / "races.jsonl", [task, peer, recipe], train)


def own_curve(places, task):
    """Return each run's median seconds and quality. Its rates fall, so only its end counts."""
    dataset, men, recipe = dataset_of(places, task), men_of(places), RECIPES[task]["mugdist"]

    def end_of(arguments, seed):
        settings = load_settings(None, [*arguments.split(), f"seed={seed}"], PARTS)
        [(seconds, mrr, similarity)] = remembered(
            places.kept / "races.jsonl",
            [task, "mugdist", settings.affecting_results()],
            lambda: list(curve(dataset, men, settings, points=1, clock=time.perf_counter)),
        )
        return seconds, similarity if task == TEXT else mrr

    runs = (f"{recipe['common']} {run}" for run in recipe["runs"])
    ends = ([end_of(run, seed) for seed in SEEDS] for run in runs)
    return [list(map(statistics.median, zip(*each, strict=True))) for each in ends]


def draw(curves, path):
    figure = Figure(figsize=(10.5, 3.2), layout="constrained")
    for axes, (task, by_trainer) in zip(figure.subplots(1, 3), curves.items(), strict=True):
        for trainer, points in by_trainer.items():
            style = "o-" if trainer in ("mugdist", "gensim") else "-"
            colour = COLOURS.get(trainer, "#cc79a7")
            axes.plot(*np.transpose(points), style, color=colour, label=trainer, markersize=4)
        measure = "MEN, validation third" if task == TEXT else "Validation MRR"
        axes.set(title=task, xlabel="Seconds of training on one core", ylabel=measure, xscale="log")
        axes.set_ylim(bottom=0.5 if task == TEXT else 0.2)
        axes.set_xlim(0.6, 1.3 * SECONDS)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(
            loc="lower left" if task == TEXT else "lower right", frameon=False, fontsize="small"
        )
    figure.savefig(path, dpi=130)


def seconds_to(points, quality):
    return next((seconds for seconds, reached in points if reached >= quality), math.inf)


@contextlib.contextmanager
def one_core():
    """Pin this thread, and with it the reading threads and the peers that it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def races(places):
    """A peer's best MRR within 20 minutes comes 10 times sooner, and gensim's MEN no later."""
    if not places.peers:
        raise SystemExit("the peers need --peers PYTHON; see docs/architecture.md")
    curves = {}
    for task, recipes in RECIPES.items():
        peers = [name for name in recipes if name not in ("source", "mugdist")]
        with one_core():
            own = own_curve(places, task)
            curves[task] = {"mugdist": own} | {p: peers_curve(places, task, p) for p in peers}
        print(task, *(f"{quality:.3f} in {seconds:.1f} s" for seconds, quality in own), sep=", ")
        for peer in peers:
            best = max(quality for _, quality in curves[task][peer])
            for goal in (best, best - NEARLY):
                theirs, ours = seconds_to(curves[task][peer], goal), seconds_to(own, goal)
                print(
                    f"{task}: {peer} has {goal:.3f} after {theirs:.0f} s, and mugdist after "
                    f"{ours:.1f} s, {theirs / ours:.1f} times sooner",
                    flush=True,
                )
                yield theirs / ours >= (1 if task == TEXT else 10)
    draw(curves, places.kept / "time-to-quality.png")
