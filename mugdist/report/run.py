"""`report`: make every exhibit that the sweep allows, and write the page and its files."""

import base64
import contextlib
import hashlib
import re
from collections.abc import Callable, Iterable
from functools import partial
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import jinja2

from mugdist.disk.lock import sole_folder
from mugdist.disk.storage import Manifest, replace_file, require_vacant
from mugdist.evaluate.benchmark import Benchmark
from mugdist.evaluate.catalogue import BENCHMARKS
from mugdist.report import comparisons, entailment, search, tables
from mugdist.report.cells import Number, Table, as_csv, as_latex, shown
from mugdist.report.comparisons import Comparison
from mugdist.report.drawing import Chart, own_style
from mugdist.report.findings import Findings, MissingError, find_gaps

PAGE = "index.html"
_PIXELS_PER_INCH = 105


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
            lambda findings: comparisons.by_method(comparison(findings)),
        ),
        Exhibit(
            f"figure-{second}",
            f"Figure {second}. {subject} against the negative rate",
            lambda findings: comparisons.by_negatives(findings, comparison(findings)),
        ),
    ]


_OF_THE_PAPER = {
    "Entailment": [
        Exhibit("controls", "The sweep beside its controls", entailment.controls),
        Exhibit("overview", "Every configuration on PLANE", entailment.overview),
        Exhibit("table-2", "Table 2. PLANE accuracy", entailment.accuracy),
        Exhibit("seeds", "Under other seeds", entailment.seeds),
        Exhibit(
            "figure-1",
            "Figure 1. Accuracy by adjective class and inference type",
            entailment.accuracy_by_class,
        ),
        Exhibit("figure-2", "Figure 2. Distribution of scores", entailment.score_distributions),
        Exhibit("classes", "Accuracy by class and type", entailment.by_class, is_folded=True),
        Exhibit("adjectives", "The heaviest adjectives", entailment.adjectives, is_folded=True),
    ],
    "Graph completion": [
        Exhibit("completion", "Graph completion", tables.completion),
        *_compared("Graph completion", (3, 6), comparisons.completion),
    ],
    "Word similarity": [
        Exhibit("word-similarity", "Word similarity", tables.word_similarity),
        Exhibit(
            "chosen-on-men",
            "Word similarity on equal terms",
            tables.word_similarity_on_equal_terms,
        ),
        *_compared("Word similarity", (4, 5), comparisons.word_similarity),
    ],
    "Phrase similarity": [
        Exhibit("phrase-similarity", "Phrase similarity", tables.phrase_similarity),
        *_compared("Phrase similarity", (7, 8), comparisons.phrase_similarity),
    ],
}
_OF_THE_SWEEP = {
    "Trials": [
        Exhibit("leaders", "The leaders", tables.leaders),
        Exhibit("trials", "Every trial", tables.trials, is_sortable=True),
        Exhibit("by-setting", "The objective by each setting", search.by_setting),
        Exhibit("heat-maps", "The objective by two settings", search.heat_maps),
        Exhibit("table-3", "Table 3. The chosen settings", entailment.hyperparameters),
        Exhibit("learning-curves", "Learning curves", search.learning_curves),
    ],
    "Trade-offs": [
        Exhibit("trade-off", "What one objective costs in another", search.trade_off),
        Exhibit("front", "The trials on the front", search.on_the_front),
    ],
    "Provenance": [
        Exhibit("data", "Data", tables.data),
        Exhibit("versions", "Versions", tables.versions),
        Exhibit("settings", "Settings", tables.settings, is_folded=True),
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
        table = Exhibit(f"sets-{each.name}", each.title, partial(tables.of_sets, each))
        sections[each.title] = [*sections.get(each.title, []), table]
    for title, exhibits in _OF_THE_SWEEP.items():
        sections[title] = [*sections.get(title, []), *exhibits]
    if is_on_plane:
        return sections
    return {
        title: [each._replace(title=each.plain_title) for each in exhibits]
        for title, exhibits in sections.items()
    }


class ReportManifest(Manifest):
    KIND = "report"
    FORMAT_VERSION = 1

    finished: bool  # whether the sweep had finished when this was written
    missing: list[str]


class _Made(NamedTuple):
    """An exhibit as the page shows it: a table, an image, or why there is neither."""

    exhibit: Exhibit
    note: str
    files: dict[str, bytes]
    table: Table | None = None
    image: str | None = None  # a PNG in base 64
    width: int = 0  # of the image on the page


def write_report(
    sweep: Path, out: Path, configuration: str | None = None, reload_seconds: int | None = None
) -> ReportManifest:
    """Write the report. An earlier one in `out` is replaced, and other files there stay."""
    findings = Findings(sweep, configuration)
    earlier = ReportManifest.read(out) if ReportManifest.path(out).exists() else None
    if not earlier:
        require_vacant(out)
    sections = _make_sections(findings)
    made = [each for section in sections.values() for each in section]
    missing = [*find_gaps(findings), *_left_out(made)]
    files = {name: content for each in made for name, content in each.files.items()}
    files[PAGE] = _page(findings, sections, missing, reload_seconds).encode()
    manifest = ReportManifest(finished=findings.status["finished"], missing=missing)
    with contextlib.nullcontext(out) if earlier else sole_folder(out) as folder:
        return _store(folder, files, manifest, earlier)


def _make_sections(findings: Findings) -> dict[str, list[_Made]]:
    """Make the exhibits. Only a sweep on PLANE is expected to have them all."""
    scored = filter(findings.measures_of, BENCHMARKS.values())
    sections = {}
    with own_style():
        for title, exhibits in sections_of(scored, findings.is_on_plane).items():
            made = (_make(exhibit, findings) for exhibit in exhibits)
            if kept := [each for each in made if each.files or findings.is_on_plane]:
                sections[title] = kept
    return sections


def _make(exhibit: Exhibit, findings: Findings) -> _Made:
    try:
        result = exhibit.make(findings)
    except MissingError as reason:
        return _Made(exhibit, str(reason), {})
    recipe = "Sampler: {sampler}. Optimiser: {optimiser}.".format_map(findings.recipe)
    note = f"{result.note} {recipe}".strip()
    if isinstance(result, Table):
        forms = {
            "csv": as_csv(result, findings.recipe),
            "tex": as_latex(result, exhibit.name, f"{exhibit.plain_title}. {note}"),
        }
        files = {f"tables/{exhibit.name}.{kind}": text.encode() for kind, text in forms.items()}
        return _Made(exhibit, note, files, table=result)
    images = {kind: result.render(kind) for kind in ("png", "pdf")}
    files = {f"figures/{exhibit.name}.{kind}": content for kind, content in images.items()}
    if result.csv:
        files[f"tables/{exhibit.name}.csv"] = result.csv.encode()
    width = round(result.figure.get_figwidth() * _PIXELS_PER_INCH)
    return _Made(exhibit, note, files, image=base64.b64encode(images["png"]).decode(), width=width)


def _left_out(made: list[_Made]) -> list[str]:
    """Return one line for each reason why exhibits are missing."""
    names: dict[str, list[str]] = {}
    for each in made:
        if not each.files:
            names.setdefault(each.note, []).append(each.exhibit.name)
    return [f"Left out {', '.join(each)}: {reason}." for reason, each in names.items()]


def _page(
    findings: Findings,
    sections: dict[str, list[_Made]],
    missing: list[str],
    reload_seconds: int | None,
) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["shown"] = shown
    environment.tests["a_number"] = lambda cell: isinstance(cell, Number)
    template, script = (
        resources.files("mugdist.report").joinpath(name).read_text("utf-8")
        for name in ("page.html", "sorting.js")
    )
    return environment.from_string(template).render(
        name=findings.folder.path.resolve().name,
        status=findings.status,
        objective=findings.objectives,
        is_on_plane=findings.is_on_plane,
        is_published=bool(findings.published),
        sections=sections,
        missing=missing,
        reload_seconds=reload_seconds,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _store(
    folder: Path, files: dict[str, bytes], manifest: ReportManifest, earlier: ReportManifest | None
) -> ReportManifest:
    digests = {}
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        [digests[name]] = replace_file(folder / name, content).values()
    # What the new report lacks must not linger from the old one.
    for path in [*folder.glob("tables/*"), *folder.glob("figures/*")]:
        name = path.relative_to(folder).as_posix()
        if earlier and name not in files and name in earlier.files:
            path.unlink()
    manifest = manifest.model_copy(update={"files": digests})
    manifest.write(folder)
    return manifest
