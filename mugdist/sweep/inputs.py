"""Checking that a dataset, benchmarks and plug-ins suit a sweep, and are those it began with."""

import hashlib
import logging
from pathlib import Path

import numpy as np

from mugdist.config.settings import describe_changes
from mugdist.data.dataset import Dataset
from mugdist.data.words import Words
from mugdist.errors import MugdistError
from mugdist.evaluate.benchmark import Benchmarks
from mugdist.evaluate.catalogue import BENCHMARKS, plugins_of, read_benchmarks, require_plugins
from mugdist.evaluate.completion import Completion
from mugdist.evaluate.file_names import SIMILARITY_FILES
from mugdist.evaluate.model_view import ModelView
from mugdist.evaluate.pairs import MEN, SIMILARITY
from mugdist.evaluate.plane import PLANE, PLANE_ACCURACY, plane_in
from mugdist.evaluate.splits import encode_plane
from mugdist.evaluate.suite import Suite
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.initial import initial_relations, initial_rows
from mugdist.model.layout import RowLayout
from mugdist.model.model import Model
from mugdist.model.part_check import check_plugin_parts
from mugdist.sweep.definition import SweepDefinition
from mugdist.sweep.folder import SweepManifest

_log = logging.getLogger(__name__)


def read_sets(definition: SweepDefinition, benchmarks: Path | None) -> Benchmarks:
    """Read the benchmarks, and refuse them if they lack what the objective needs."""
    parts = [part for part in definition.objectives.parts if part.benchmark != Completion.name]
    if benchmarks is None:
        if parts:
            raise MugdistError(f"the objective {parts[0].name} needs --benchmarks")
        return {}
    sets = read_benchmarks(benchmarks)
    try:
        for part in [PLANE_ACCURACY] * (benchmarks / "plane").exists() + parts:
            BENCHMARKS[part.benchmark].check_files(part, sets.get(part.benchmark, {}))
    except MugdistError as error:
        raise MugdistError(f"{benchmarks}: {error}") from None
    return sets


def kept_plane(sets: Benchmarks) -> bytes:
    """Return the copy of PLANE that a sweep keeps. Its checksum is the `plane_fingerprint`."""
    return encode_plane(plane_in(sets.get(PLANE.name, {})))


def check_inputs(
    definition: SweepDefinition, dataset: Dataset, benchmarks: Path | None
) -> tuple[SweepManifest, Benchmarks]:
    """Check the inputs, and return the sweep's manifest and the benchmarks that were read."""
    sets = read_sets(definition, benchmarks)
    return manifest_of(definition, dataset, sets), sets


def manifest_of(definition: SweepDefinition, dataset: Dataset, sets: Benchmarks) -> SweepManifest:
    """Return the sweep's manifest. Refuse a dataset that lacks what the sweep needs."""
    for search in definition.searches():
        dataset.require_graphs(definition.settings, search.method)
    for key in definition.varied_keys:
        if key.startswith("graphs."):
            dataset.require_graph(key.split(".")[1])
    compositions = {name for search in definition.searches() for name in search.compositions}
    for part in definition.objectives.parts:
        BENCHMARKS[part.benchmark].check_dataset(part, dataset, compositions)
    return SweepManifest(
        definition=definition,
        dataset_fingerprint=dataset.manifest.fingerprint,
        plane_fingerprint=hashlib.sha256(kept_plane(sets)).hexdigest(),
        rating_fingerprints={
            file: digest
            for own in sets.values()
            for each in own.values()
            for file, digest in each.fingerprints.items()
        },
        dataset=dataset.manifest,
        plugins=plugins_of(sets),
    )


def warn_of_unchosen_baselines(definition: SweepDefinition, sets: Benchmarks) -> None:
    baselines = filter(definition.is_baseline, definition.searches())
    needs_men = any(MEN in definition.objectives_of(search).parts for search in baselines)
    if needs_men and not SIMILARITY.chosen_on(MEN, sets.get(MEN.benchmark, {})):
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
        for part in wanted.definition.objectives.parts
        for each in BENCHMARKS[part.benchmark].chosen_on(part, sets.get(part.benchmark, {}))
        for file in each.fingerprints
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


def try_plugins(definition: SweepDefinition, dataset: Dataset, sets: Benchmarks) -> None:
    """Call each search's architecture and loss, and score an untrained model on each set.

    A mistake in a plug-in would otherwise fail every trial.
    """
    vocabulary, searches = dataset.vocabulary, list(definition.searches())
    for search in {search.architecture: search for search in searches}.values():
        settings = definition.trial_settings(search, {})
        check_plugin_parts(settings, vocabulary.graphs_of(search.method))
    if own := {name: sets[name] for name in plugins_of(sets)}:
        suite = Suite(own, None)
        words = vocabulary.words.take(vocabulary.words.spelt_like(suite.words))
        model = _untrained(searches[0].architecture, definition.settings.dim, words, dataset)
        suite.run(ModelView(model, dataset, model.compositions))


def _untrained(architecture: str, dim: int, words: Words, dataset: Dataset) -> Model:
    vocabulary, defined = dataset.vocabulary, ARCHITECTURES.find(architecture)
    names = vocabulary.relations_of([*dataset.manifest.graphs])
    return Model(
        architecture=defined,
        words=words,
        rows=initial_rows(0, np.arange(len(words)), RowLayout(dim)),
        relation_names=names,
        relations=initial_relations(0, defined, 2 * len(names), dim),
        hypernym=vocabulary.hypernym_relation,
    )
