"""The aims of what is not in the paper."""

from statistics import fmean, stdev

from causes import trained

from mugdist import api

AIMS = {"supervised.plane.adjective": 0.85, "supervised.strict.type_3.all.full": 0.7}
AIMS |= {"supervised.strict.false_hypernym.all.full": 0.7}


def accuracies(figures, key=""):
    for name in ("accuracy", "balanced_accuracy"):
        if name in figures:
            return {key: figures[name]}
    inner = (accuracies(each, f"{key}.{name}".lstrip(".")) for name, each in figures.items())
    return {key: value for each in inner for key, value in each.items()}


def supervised(places):
    """Calibrated entailment and the strict test: mean and standard deviation over three seeds."""
    data = {"dataset": places.dataset(), "benchmarks": places.data / "benchmarks"}
    seeds = []
    for seed in range(3):
        figures = api.evaluate(trained(places, 16, seed, ""), **data, strict=True, supervised=True)
        seeds.append(accuracies({name: figures[name] for name in ("strict", "supervised")}))
    for key in seeds[0]:
        values = [each[key] for each in seeds]
        print(f"{key:50} {100 * fmean(values):.1f} ± {100 * stdev(values):.1f}")
        if key in AIMS:
            yield fmean(values) >= AIMS[key]
