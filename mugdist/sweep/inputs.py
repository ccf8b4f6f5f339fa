"""Checking that a dataset and benchmarks suit a sweep, and are the ones that it began with."""

import hashlib
import logging
from pathlib import Path

from mugdist.config.settings import describe_changes
from mugdist.data.dataset import Dataset
from mugdist.errors import MugdistError
from mugdist.evaluate.benchmarks import Benchmarks, no_benchmarks, read_benchmarks
from mugdist.evaluate.catalogue import BENCHMARKS, plugins_of, require_plugins
from mugdist.evaluate.file_names import SIMILARITY_FILES
from mugdist.evaluate.plane import PLANE
from mugdist.evaluate.similarity import MEN
from mugdist.evaluate.splits import Part, Splits, describe_unpaired, encode_plane
from mugdist.sweep.definition import SweepDefinition
from mugdist.sweep.folder import SweepManifest

_log = logging.getLogger(__name__)


def read_sets(definition: SweepDefinition, benchmarks: Path | None) -> Benchmarks:
    """Read the benchmarks, and refuse them if they lack what the goal needs."""
    goal = definition.goal
    for part in goal.parts:
        if benchmarks is None and BENCHMARKS[part.benchmark].needs_files:
            raise MugdistError(f"the objective {part.name} needs --benchmarks")
    sets = read_benchmarks(benchmarks) if benchmarks else no_benchmarks()
    if benchmarks and (goal.has_splits or (benchmarks / "plane").exists()):
        _require_paired_splits(sets[PLANE.name], benchmarks)
    for part in goal.parts:
        BENCHMARKS[part.benchmark].check_files(part, sets[part.benchmark], benchmarks)
    return sets


def check_inputs(
    definition: SweepDefinition, dataset: Dataset, benchmarks: Path | None
) -> tuple[SweepManifest, Benchmarks]:
    """Check the inputs, and return the sweep's manifest and the benchmarks that were read."""
    sets = read_sets(definition, benchmarks)
    return manifest_of(definition, dataset, sets), sets


def manifest_of(definition: SweepDefinition, dataset: Dataset, sets: Benchmarks) -> SweepManifest:
    """Return the sweep's manifest. Refuse a dataset that lacks what the methods or goal need."""
    for search in definition.searches():
        dataset.require_graphs(definition.settings, search.method)
    for key in definition.varied_keys:
        if key.startswith("graphs."):
            dataset.require_graph(key.split(".")[1])
    compositions = {name for search in definition.searches() for name in search.compositions}
    for part in definition.goal.parts:
        BENCHMARKS[part.benchmark].check_dataset(part, dataset, compositions)
    return SweepManifest(
        definition=definition,
        dataset_fingerprint=dataset.manifest.fingerprint,
        plane_fingerprint=hashlib.sha256(encode_plane(sets[PLANE.name])).hexdigest(),
        rating_fingerprints={
            file: digest
            for name, data in sets.items()
            for file, digest in BENCHMARKS[name].fingerprints(data).items()
        },
        dataset=dataset.manifest,
        plugins=plugins_of(name for name, data in sets.items() if data),
    )


def warn_of_unchosen_baselines(definition: SweepDefinition, sets: Benchmarks) -> None:
    baselines = filter(definition.is_baseline, definition.searches())
    needs_men = any(MEN in definition.goal_of(search).parts for search in baselines)
    if needs_men and "men" not in sets[MEN.benchmark]:
        _log.warning(
            "the benchmarks lack %s, on which a syg baseline is chosen; its first trial stands",
            SIMILARITY_FILES["men"],
        )


def require_resumable(out: Path, wanted: SweepManifest, sets: Benchmarks) -> SweepManifest:
    stored = SweepManifest.read(out)
    require_plugins(stored.plugins, out)
    changes = describe_changes(
        stored.definition.grown_to(wanted.definition).affecting_results(),
        wanted.definition.affecting_results(),
    )
    changed_sets = dict(stored.rating_fingerprints.items() - wanted.rating_fingerprints.items())
    # An objective may be the mean over its validation sets, which one more set would change.
    steering = [
        file
        for part in wanted.definition.goal.parts
        for file in BENCHMARKS[part.benchmark].steering_files(part, sets[part.benchmark])
        if file not in stored.rating_fingerprints
    ]
    for differs, what in (
        (stored.dataset_fingerprint != wanted.dataset_fingerprint, "another dataset"),
        (stored.plane_fingerprint != wanted.plane_fingerprint, "other PLANE splits"),
        (bool(changed_sets), f"a changed or missing {', '.join(sorted(changed_sets))}"),
        (bool(steering), f"the new validation set {', '.join(steering)}"),
        (bool(changes), f"other settings: {changes}"),
    ):
        if differs:
            raise MugdistError(
                f"{out}: cannot resume with {what}; repeat the first command, or choose "
                "another --out"
            )
    return stored


def _require_paired_splits(plane: dict[Part, Splits], benchmarks: Path) -> None:
    """Raise unless PLANE has validation splits, and they pair with any test splits.

    Each test split is scored under the trial that its own validation split chose.
    """
    if "validation" not in plane:
        raise MugdistError(
            f"{benchmarks}: a sweep needs PLANE's splits in plane/validation/; put items of your "
            "own in such a folder, or choose on the graph with objective=mrr"
        )
    if unpaired := describe_unpaired(plane):
        raise MugdistError(f"{benchmarks}: {unpaired}")
