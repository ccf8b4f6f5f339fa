"""`report`: make every exhibit that the sweep allows, and write the page and its files."""

import base64
import contextlib
import hashlib
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import jinja2

from mugdist.evaluate.catalogue import BENCHMARKS
from mugdist.lock import sole_folder
from mugdist.report.contents import Exhibit, sections_of
from mugdist.report.drawing import own_style
from mugdist.report.findings import Findings, MissingError
from mugdist.report.gaps import find_gaps
from mugdist.report.table import Number, Table, as_csv, as_latex, shown
from mugdist.storage import Manifest, replace_file, require_vacant

PAGE = "index.html"

_PIXELS_PER_INCH = 105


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
        objective=findings.goal,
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
