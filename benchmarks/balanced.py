"""The aims of what is not in the paper, on three seeds of `preset=balanced`."""

from concurrent.futures import ThreadPoolExecutor
from statistics import fmean, stdev

import numpy as np
from measuring import measure

from mugdist import api
from mugdist.config.settings import COMPOSITIONS
from mugdist.evaluate.phrases import PHRASE_TYPES

SEEDS = range(3)
METHODS = {"altern": [], "syg": [], "kge": ["kg.lr=0.2", "kg.epochs=120"]}  # its best on validation
CLEAN_MRR = "completion.test.clean.mrr"
MEN = "men_dataset_natural_form_full.test"
SIMILARITY_AIMS = {"simlex-999": 0.4, MEN: 0.6, "wordsim_similarity_goldstandard": 0.7}
AIMS = {
    "supervised.plane.adjective.accuracy": 0.85,
    "supervised.strict.type_3.all.full.balanced_accuracy": 0.7,
    "supervised.strict.false_hypernym.all.full.balanced_accuracy": 0.7,
}


def trained(places, method="altern"):
    """Two at a time, on a core each. A run that `places.kept` holds is resumed, or only found."""
    dataset = places.dataset(link_lemmas=True)

    def one(seed):
        out = places.kept / "balanced" / f"{method}-{seed}"
        if not (out / "model").exists():
            settings = [f"method={method}", *METHODS[method], f"seed={seed}", "threads=1"]
            done = measure("train", dataset, "--out", out, "preset=balanced", *settings)
            print(f"{out.name}: {done.seconds:.0f} s, {done.megabytes:.0f} MB", flush=True)
        return out

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(one, SEEDS))


def evaluated(places, method="altern", **options):
    """By dotted key, each seed's figure."""
    data = {"dataset": places.dataset(link_lemmas=True), "benchmarks": places.data / "benchmarks"}
    seeds = [dict(flat(api.evaluate(run, **data, **options))) for run in trained(places, method)]
    return {key: [figures[key] for figures in seeds] for key in seeds[0]}


def flat(figures, prefix=""):
    for name, value in figures.items():
        yield from (
            flat(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
        )


def spread(values):
    return f"{fmean(values):.3f} ± {stdev(values):.3f}"


def balanced(places):
    """One model beside kge and syg: mean and standard deviation over three seeds."""
    figures = {method: evaluated(places, method) for method in METHODS}
    own, words = figures["altern"], [*SIMILARITY_AIMS, "wordsim_relatedness_goldstandard"]
    phrases = [f"phrases.{kind}.{name}.spearman" for name in COMPOSITIONS for kind in PHRASE_TYPES]
    keys = [CLEAN_MRR, "completion.test.mrr", *(f"sets.{name}.spearman" for name in words)]
    print(f"{'':36}", *(f"{method:13}" for method in METHODS), sep=" | ")
    for key in keys + phrases:
        cells = (spread(each[key]) if key in each else " " * 13 for each in figures.values())
        print(f"{key:36}", *cells, sep=" | ")
    yield fmean(own[CLEAN_MRR]) >= 0.97 * fmean(figures["kge"][CLEAN_MRR])
    for name, aim in SIMILARITY_AIMS.items():
        yield fmean(own[f"sets.{name}.spearman"]) >= aim
    yield all(fmean(own[key]) >= fmean(figures["syg"][key]) for key in phrases)


def calibrated(places):
    """Both calibrations, the compositions and the controls on PLANE and the strict test."""
    figures = evaluated(places, strict=True, supervised=True, label_free=True)
    for key, values in figures.items():
        if ".by_" in key or key.startswith("plane.validation"):
            continue
        if key.endswith("accuracy"):
            print(f"{key:70} {spread(values)}")
        elif key.endswith("interval"):
            print(f"{key:70}", np.mean(values, axis=0).round(3))
    yield from (fmean(figures[key]) >= aim for key, aim in AIMS.items())
