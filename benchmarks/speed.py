"""The targets for speed on CPU. Each benchmark yields whether each of its targets is met."""

import json
import statistics
from collections import defaultdict

import numpy as np
from measuring import ROOT, bench, measure, on_cores, run_peer

from mugdist.data.dataset import Dataset

TURNS = 3


def medians(rates):
    for name, found in rates.items():
        spread = f"{min(found):,.0f} to {max(found):,.0f}"
        print(f"{name}: {statistics.median(found):,.0f} examples/s ({spread})")
    return {name: statistics.median(found) for name, found in rates.items()}


def ratio(rates, ours, theirs, target):
    print(f"{ours} / {theirs}: {rates[ours] / rates[theirs]:.2f}, target {target}")
    return rates[ours] / rates[theirs] >= target


def peers(places):
    """One core, against PyTorch-BigGraph, PyKEEN and our own PyTorch back end."""
    dataset, triples = Dataset(places.dataset()), places.scratch / "triples.npy"
    np.save(triples, dataset.read(dataset.manifest.graphs["syntax"].shards[0])[:300_000])
    ours = {
        "defaults": "backend=numba sampler=shared",
        "small data": "backend=numba sampler=shared batch_size=1024 pool=64 order=shuffled",
        "float32": "backend=numba sampler=shared precision=float32",
        "independent": "backend=numba sampler=independent batch_size=1024 order=shuffled",
        "torch": "backend=torch sampler=shared",
    }
    theirs = {
        "BigGraph": ["time_biggraph.py", "uniform"],
        "BigGraph, in-batch": ["time_biggraph.py", "batch"],
        "PyKEEN": ["time_pykeen.py"],
    }
    rates = defaultdict(list)
    for _ in range(TURNS):  # so that a slow spell of the machine hits all
        for name, settings in ours.items():
            options = "--dataset", dataset.folder, "--repeats", 1, "--seconds", 4, "device=cpu"
            [result] = bench(*options, *settings.split(), launcher=on_cores(1))
            rates[name].append(result["examples_per_second"])
        for name, (script, *options) in theirs.items():
            sizes = dataset.manifest.words, 300, 35, 1024
            rates[name].append(float(run_peer(places, script, triples, *sizes, *options)))
    rates = medians(rates)
    yield ratio(rates, "defaults", "BigGraph, in-batch", 5)
    yield ratio(rates, "small data", "BigGraph, in-batch", 3.5)
    yield ratio(rates, "independent", "PyKEEN", 50)
    yield ratio(rates, "defaults", "torch", 3)


def sweep(places):
    """A whole sweep keeps two cores training for 85% of its wall time."""
    out, data = places.scratch / "sweep", ["--dataset", places.dataset(4)]
    arguments = [ROOT / "tune/workstation.yaml", *data, "--benchmarks", places.data / "benchmarks"]
    run = measure(
        "sweep",
        *arguments,
        "--out",
        out,
        "trials=4",
        "device=cpu",
        "method=[kge,static,altern]",
        launcher=on_cores(2),
    )
    trials = json.loads(measure("status", out, "--json").output)["trials"].values()
    share = sum(trial["training_seconds"] for trial in trials) / (2 * run.seconds)
    print(f"{len(trials)} trials in {run.seconds:.0f} s, training for {share:.1%} of it")
    yield share >= 0.85
