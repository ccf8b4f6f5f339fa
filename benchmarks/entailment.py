"""The aims of `preset=entailment`. The field's sets get three seeds, with their pairs withheld."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from balanced import MEN, SEEDS, flat, spread
from measuring import ROOT, measure

from mugdist import api
from mugdist.entailment.calibration import Calibration

WORDNET = Path("/usr/share/wordnet")
BLESS = "entailment/hypernymysuite"
HYPERLEX = "entailment/hyperlex/hyperlex-all.txt"
SETS = ("benchmarks", "similarity", BLESS, HYPERLEX, "entailment/plane-ood")
WITHHELD = (HYPERLEX, f"{BLESS}/*", "similarity/*", "benchmarks/SimLex*", "benchmarks/MEN*")
WITHHELD += ("benchmarks/wordsim*",)
AIMS = {
    "sets.hyperlex-all.test.spearman": 0.65,
    "sets.wbless.test.accuracy": 0.9,
    "sets.bless.test.average_precision": 0.85,
    "sets.simlex-999.test.spearman": 0.55,
    "sets.simverb-3000-test.spearman": 0.5,
    f"sets.{MEN}.spearman": 0.7,
    "sets.plane-ood.accuracy": 0.85,
    "sets.everyday_test.accuracy": 0.9,
}
UNSEEN_WORDS_AIM = 0.8
RNPC_AIM, SURE_ACCURACY_AIM, SURE_SHARE_AIM, SENSES_AIM = 0.83, 0.95, 0.5, 0.65


def dataset(places, without_words=False, is_whole=False):
    name = f"wordnet{'-without-words' * without_words}{'-whole' * is_whole}"
    if not (out := places.kept / name).exists():
        files = [path for pattern in WITHHELD for path in sorted(places.data.glob(pattern))]
        withheld = ["--withhold", *files] * (not is_whole)
        withheld += ["--withhold-words", places.data / BLESS / "bless.tsv"] * without_words
        inputs = ["--wordnet", WORDNET, "--corpus", *places.corpus(), "--link-lemmas"]
        done = measure("prepare", *inputs, *withheld, "--out", out)
        print(f"{out.name}: {done.seconds:.0f} s, {done.megabytes:.0f} MB", flush=True)
    return out


def trained(places, data, name, *settings, seeds=SEEDS):
    """Two at a time, on a core each. A run that `places.kept` holds is resumed, or only found."""

    def one(seed):
        if not ((out := places.kept / "entailment" / f"{name}-{seed}") / "model").exists():
            done = measure("train", data, "--out", out, *settings, f"seed={seed}", "threads=1")
            print(f"{out.name}: {done.seconds:.0f} s, {done.megabytes:.0f} MB", flush=True)
        return out

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(one, seeds))


def shown(title, results):
    """Prints and returns each seed's figure, by dotted key."""
    seeds = [dict(flat(each)) for each in results]
    figures = {key: [each.get(key) for each in seeds] for key in seeds[0]}
    for key, values in figures.items():
        if all(isinstance(value, float) for value in values) and not key.startswith("plane."):
            print(f"{title}: {key:72} {spread(values)}")
    return figures


def entailment(places):
    """The field's benchmarks, everyday questions, and ML10 beside syg."""
    data, sets = dataset(places), [places.data / name for name in SETS]
    runs = trained(places, data, "joint", "preset=entailment")
    for run in runs:
        api.calibrate(
            run, dataset=data, modifiers=sorted(places.data.glob("entailment/modifiers/*"))
        )
    asked = [*sets, *sorted(ROOT.glob("docs/examples/everyday_*"))]
    own = shown(
        "joint", [api.evaluate(r, dataset=data, benchmarks=asked, answers=True) for r in runs]
    )
    yield from (fmean(own[key]) >= aim for key, aim in AIMS.items())
    # The best recipe that we have for the corpus alone.
    runs = trained(places, data, "syg", "preset=balanced", "method=syg")
    syg = shown("syg", [api.evaluate(run, benchmarks=sets[0]) for run in runs])
    phrases = [
        key for key in syg if key.startswith("phrases_test") and key.endswith("BiD.spearman")
    ]
    yield all(fmean(own[key]) >= fmean(syg[key]) for key in phrases)


def sure_answers(places):
    """The manual's own recipe, with nothing withheld: how often a sure answer is right."""
    data = dataset(places, is_whole=True)
    [run] = trained(places, data, "whole", "preset=entailment", seeds=SEEDS[:1])
    api.calibrate(run, dataset=data, modifiers=sorted(places.data.glob("entailment/modifiers/*")))
    asked = [
        places.data / "entailment/rnpc_dev.tsv",
        *sorted(ROOT.glob("docs/examples/*_test.tsv")),
    ]
    sets = api.evaluate(run, benchmarks=asked, answers=True)["sets"]
    for name, own in sets.items():
        keys = ("items", "refused", "accuracy", "brier", "sure", "sure_accuracy")
        print(name, *(f"{key} {own[key]:.4g}" for key in keys), sep=", ")
        yield own["sure_accuracy"] >= SURE_ACCURACY_AIM
    yield sets["rnpc_dev"]["accuracy"] * sets["rnpc_dev"]["coverage"] >= RNPC_AIM
    yield sets["everyday_test"]["sure"] >= SURE_SHARE_AIM * sets["everyday_test"]["items"]
    fit = Calibration.read(run / "model").compounds
    print(f"senses of {fit.held_out} compounds: {fit.accuracy:.3f}, first {fit.first_sense:.3f}")
    yield fit.accuracy >= SENSES_AIM


def unseen_words(places):
    """WBLESS, with one word of each pair withheld from the graph altogether."""
    data = dataset(places, without_words=True)
    runs = trained(places, data, "without-words", "preset=entailment")
    results = [api.evaluate(run, dataset=data, benchmarks=places.data / BLESS) for run in runs]
    yield fmean(shown("unseen", results)["sets.wbless.test.accuracy"]) >= UNSEEN_WORDS_AIM
