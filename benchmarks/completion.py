"""Graph completion: the presets beside the published records, and the speed of each part."""

import json
import statistics
from contextlib import ExitStack
from dataclasses import replace

from measuring import measure
from plugin_speed import rate_of_a_turn

from mugdist.bench.synthetic import write_synthetic
from mugdist.config.sources import load_settings
from mugdist.data.dataset import Dataset
from mugdist.evaluate.held_out import load_task
from mugdist.evaluate.ranking import rank_in_model
from mugdist.model.geometry import PARTS
from mugdist.model.saved import load_model
from mugdist.parallel.world import RankPlacement, join_world
from mugdist.train.trainer import timing_trainer

RECORDS = {  # the data, the settings, the test MRR to reach, and the minutes allowed
    "wn18rr": ("wn18rr-offsets", "preset=wn18rr good_turing=1", 0.505, 60),
    "wn18rr-small": ("wn18rr-offsets", "preset=wn18rr-small", 0.473, 5),
    "codex": ("graphs/codex-s", "preset=codex", 0.46, 5),
    "codex-long": ("graphs/codex-s", "preset=codex-long good_turing=0.25", 0.473, 60),
    "fb15k237": ("graphs/FB15k-237.tar.gz", "preset=fb15k237", 0.35, 15),
    "fb15k237-long": ("graphs/FB15k-237.tar.gz", "preset=fb15k237-long good_turing=0.5", 0.37, 60),
    "fb15k237-wide": (
        "graphs/FB15k-237.tar.gz",
        "preset=fb15k237-long dim=2048 good_turing=0.5",
        0.37,
        60,
    ),
}
PARTS_TO_TIME = [
    *(f"architecture={name}" for name in ("TransE", "MuRE", "ComplEx", "RotH", "RefH", "AttH")),
    *("loss=softmax", "n3=0.01", "l2=0.01", "dropout=0.1", "corrupt=both"),
    "architecture=ComplEx relation_prediction=1",
]
TURNS = 9


def plain_mrr(run, path):
    model, dataset = replace(load_model(run)[0], good_turing_weight=0), Dataset(path)
    return (1 / rank_in_model(model, dataset.vocabulary, load_task(dataset, "kg", "test"))).mean()


def reach(places, name):
    """Train three seeds on one thread each. A run that `places.kept` holds is only scored again."""
    source, settings, target, minutes = RECORDS[name]
    dataset = places.graph(source)
    has_false_triples = (places.data / source / "test_negatives.txt").exists()
    data = "--dataset", dataset, *("--benchmarks", places.data / source) * has_false_triples
    found = []
    for seed in range(3):
        out = places.kept / f"{name}-{seed}"
        run = measure(
            "train", dataset, "--out", out, *settings.split(), f"seed={seed}", "threads=1"
        )
        figures = json.loads(measure("evaluate", out, *data, "--json").output)
        valid, test = (figures["completion"][part] for part in ("validation", "test"))
        print(
            f"{name}, seed {seed}: {run.cpu_seconds:.0f} CPU seconds, "
            f"MRR {valid['mrr']:.4f} on validation and {test['mrr']:.4f} on test, "
            f"clean {test['clean']['mrr']:.4f}, Hits@1 {test['hits_at_1']:.4f}, Hits@10 "
            f"{test['hits_at_10']:.4f} {figures.get('triple_classification', '')}",
            flush=True,
        )
        if "good_turing" in settings:
            print(f"without the offsets: {plain_mrr(out, dataset):.4f} on test", flush=True)
        found.append(test["mrr"])
        yield run.cpu_seconds < 60 * minutes
    yield statistics.fmean(found) >= target


def completion(places):
    """Each preset reaches its published test MRR in its time."""
    for name in RECORDS:
        yield from reach(places, name)


def parts(places):
    """With a pool, each architecture and loss trains at half AttE's speed or more, on one core."""
    dataset, world = write_synthetic(places.scratch / "dataset"), join_world(RankPlacement())
    for dim in (128, 300):
        with ExitStack() as stack:
            trainers = {}
            for case in ["architecture=AttE", *PARTS_TO_TIME]:
                settings = load_settings(None, ["method=syg", f"dim={dim}", *case.split()], PARTS)
                trainers[case] = stack.enter_context(timing_trainer(world, dataset, settings, 1))
            turns = [{c: rate_of_a_turn(t) for c, t in trainers.items()} for _ in range(TURNS)]
        for case in PARTS_TO_TIME:
            share = statistics.median(turn[case] / turn["architecture=AttE"] for turn in turns)
            print(f"dim={dim} {case}: {share:.2f} of AttE's speed", flush=True)
            yield share >= 0.5 or case == "corrupt=both"  # which scores two heads for each example
