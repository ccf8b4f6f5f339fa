"""The paper's Table 2 under both kinds of negative, also among adjectives matched for frequency."""

from statistics import fmean

from measuring import ROOT, measure

from mugdist.evaluate.strict import match_frequencies
from mugdist.report.findings import Findings

GRID = "method=[kge,static,altern]", "seeds=1", "milestones=1", "space.lr=[0.2]"


def matched_accuracy(findings, rivals):
    """Return the per-split figure on the test items whose adjectives are matched for frequency."""
    vocabulary, scores = findings.vocabulary, findings.per_split(rivals).scores
    counts = dict(zip(vocabulary.words, vocabulary.corpus_count.tolist(), strict=True))
    accuracies = []
    for split, items in findings.plane["test"].items():
        says_yes = dict(zip(items, scores[split] >= 0, strict=True))
        accuracies.append(fmean(says_yes[i] == i.entails for i in match_frequencies(items, counts)))
    return fmean(accuracies)


def describe(sweep):
    findings = Findings(sweep)
    joint = [c for c in findings.candidates if "-kge" not in c.configuration]
    for name, rivals in (findings.by_configuration | {"static or altern": joint}).items():
        figures = findings.per_split(rivals).figures
        low, high = (100 * end for end in figures.interval)
        print(
            f"{name:20} {100 * figures.accuracy:.1f} ({low:.1f} to {high:.1f}), "
            f"{figures.yes_share:4.0%} yes, matched {100 * matched_accuracy(findings, rivals):.1f}"
        )


def negatives(places):
    """Per-split accuracy (95% interval), the share of "yes", and accuracy at matched frequency."""
    data = "--dataset", places.dataset(), "--benchmarks", places.data / "benchmarks"
    for corrupt in ("tail", "both"):
        out, file = places.kept / f"corrupt-{corrupt}", ROOT / "tune/reproduction.yaml"
        measure("sweep", file, *data, "--out", out, f"corrupt={corrupt}", *GRID)
        print(f"corrupt={corrupt}")
        describe(out)
    yield True  # it measures, and has no target
