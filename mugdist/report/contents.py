"""The tables and figures of a report, in order. An exhibit's name is also that of its files."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from mugdist.evaluate.benchmark import Benchmark
from mugdist.report import (
    other_figures,
    other_tables,
    plane_figures,
    plane_tables,
    search_figures,
    trade_off,
)
from mugdist.report.drawing import Chart
from mugdist.report.findings import Findings
from mugdist.report.learning_curves import learning_curves
from mugdist.report.other_figures import Comparison
from mugdist.report.table import Table


class Exhibit(NamedTuple):
    name: str
    title: str
    make: Callable[[Findings], Table | Chart]
    is_folded: bool = False  # whether the page collapses it until it is opened
    is_sortable: bool = False

    @property
    def plain_title(self) -> str:
        """Return the title without its number in the paper."""
        return re.sub(r"^(Table|Figure) \d+\. ", "", self.title)


def _compared(
    subject: str, numbers: tuple[int, int], comparison: Callable[[Findings], Comparison]
) -> list[Exhibit]:
    first, second = numbers
    return [
        Exhibit(
            f"figure-{first}",
            f"Figure {first}. {subject} by method",
            lambda findings: other_figures.by_method(comparison(findings)),
        ),
        Exhibit(
            f"figure-{second}",
            f"Figure {second}. {subject} against the negative rate",
            lambda findings: other_figures.by_negatives(findings, comparison(findings)),
        ),
    ]


_OF_THE_PAPER = {
    "Entailment": [
        Exhibit("controls", "The sweep beside its controls", plane_tables.controls),
        Exhibit("overview", "Every configuration on PLANE", plane_figures.overview),
        Exhibit("table-2", "Table 2. PLANE accuracy", plane_tables.accuracy),
        Exhibit("seeds", "Under other seeds", plane_tables.seeds),
        Exhibit(
            "figure-1",
            "Figure 1. Accuracy by adjective class and inference type",
            plane_figures.accuracy_by_class,
        ),
        Exhibit("figure-2", "Figure 2. Distribution of scores", plane_figures.score_distributions),
        Exhibit("classes", "Accuracy by class and type", plane_tables.by_class, is_folded=True),
        Exhibit("adjectives", "The heaviest adjectives", plane_tables.adjectives, is_folded=True),
    ],
    "Graph completion": [
        Exhibit("completion", "Graph completion", other_tables.completion),
        *_compared("Graph completion", (3, 6), other_figures.completion),
    ],
    "Word similarity": [
        Exhibit("word-similarity", "Word similarity", other_tables.word_similarity),
        Exhibit(
            "chosen-on-men",
            "Word similarity on equal terms",
            other_tables.word_similarity_on_equal_terms,
        ),
        *_compared("Word similarity", (4, 5), other_figures.word_similarity),
    ],
    "Phrase similarity": [
        Exhibit("phrase-similarity", "Phrase similarity", other_tables.phrase_similarity),
        *_compared("Phrase similarity", (7, 8), other_figures.phrase_similarity),
    ],
}
_OF_THE_SWEEP = {
    "Trials": [
        Exhibit("leaders", "The leaders", other_tables.leaders),
        Exhibit("trials", "Every trial", other_tables.trials, is_sortable=True),
        Exhibit("by-setting", "The objective by each setting", search_figures.by_setting),
        Exhibit("heat-maps", "The objective by two settings", search_figures.heat_maps),
        Exhibit("table-3", "Table 3. The chosen settings", plane_tables.hyperparameters),
        Exhibit("learning-curves", "Learning curves", learning_curves),
    ],
    "Trade-offs": [
        Exhibit("trade-off", "What one objective costs in another", trade_off.chart),
        Exhibit("front", "The trials on the front", trade_off.table),
    ],
    "Provenance": [
        Exhibit("data", "Data", other_tables.data),
        Exhibit("versions", "Versions", other_tables.versions),
        Exhibit("settings", "Settings", other_tables.settings, is_folded=True),
    ],
}


def sections_of(scored: Iterable[Benchmark], is_on_plane: bool = True) -> dict[str, list[Exhibit]]:
    """Return the exhibits by section, with a table for each benchmark with sets in `scored`.

    A sweep that has nothing to do with PLANE opens with its trials, and has no paper's numbers.
    """
    sections = dict(_OF_THE_PAPER)
    if not is_on_plane:
        sections = {"Trials": []} | sections | {"Entailment": []}
    for each in (each for each in scored if not each.keys):
        table = Exhibit(f"sets-{each.name}", each.title, partial(other_tables.of_sets, each))
        sections[each.title] = [*sections.get(each.title, []), table]
    for title, exhibits in _OF_THE_SWEEP.items():
        sections[title] = [*sections.get(title, []), *exhibits]
    if is_on_plane:
        return sections
    return {
        title: [each._replace(title=each.plain_title) for each in exhibits]
        for title, exhibits in sections.items()
    }
