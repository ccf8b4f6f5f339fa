"""What a report lacks because of what its sweep has not, or not yet, done."""

from collections.abc import Iterator, Sequence

from mugdist.evaluate.catalogue import BENCHMARKS
from mugdist.evaluate.file_names import PHRASES_FILE, SIMILARITY_FILES
from mugdist.plugins import VARIABLE
from mugdist.report.findings import Findings

_MOST_NAMES = 6


def find_gaps(findings: Findings) -> Iterator[str]:
    status, definition = findings.status, findings.definition
    counts = {state: n for state, n in status["counts"].items() if n and state != "finished"}
    if counts.keys() - {"stopped_early"}:  # that is what a scheduler is for
        verdict = "Some trials did not finish" if status["finished"] else "The sweep is unfinished"
        listed = ", ".join(f"{n} {state.replace('_', ' ')}" for state, n in counts.items())
        yield f"{verdict}: {listed}." + ("" if status["finished"] else " Leaders may still change.")
    if empty := [name for name, field in findings.all_fields.items() if not field]:
        yield f"No trial has finished for {_some(empty)}."
    if definition.seeds == 1:
        yield "Every figure rests on one seed. Resume the sweep with seeds=3 to rerun the winner."
    for name, module in findings.folder.manifest.plugins.items():
        if name not in BENCHMARKS:
            yield f"The benchmark {name} is left out. To show it, name {module} in {VARIABLE}."
    if old := [t.name for t in findings.trials if t.state == "finished" and not t.platform]:
        yield (
            f"A release before 0.3 scored {_some(old)}, and kept only PLANE's accuracies and the "
            "validation MRR. For the rest, delete such a trial's folder and resume the sweep."
        )
    if findings.is_on_plane:
        yield from _beside_the_paper(findings)
    yield from findings.troubles


def _beside_the_paper(findings: Findings) -> Iterator[str]:
    if not findings.published:
        yield "The items are not the paper's splits of PLANE, so no published figure is shown."
    if absent := [name for name in findings.published if name not in findings.all_fields]:
        yield f"The sweep leaves out {len(absent)} of the paper's configurations: {_some(absent)}."
    if "syg" not in findings.definition.method:
        yield "There is no syg baseline. Add syg to method, and resume the sweep."
    used = findings.folder.manifest.rating_fingerprints
    if unread := [name for name in (*SIMILARITY_FILES.values(), PHRASES_FILE) if name not in used]:
        yield f"The sweep was not scored on {_some(unread)}."
    if findings.plane is None:
        yield "The controls need a copy of PLANE in the sweep. Repeating its command adds one."


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
