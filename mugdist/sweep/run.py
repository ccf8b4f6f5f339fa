"""`sweep`: check everything, create or reopen the folder, and run what remains."""

import hashlib
import json
import logging
from pathlib import Path

from mugdist.config.settings import describe_changes
from mugdist.config.sweep import SweepDefinition
from mugdist.data.dataset import Dataset
from mugdist.errors import MugdistError, StoppedError, quoted
from mugdist.evaluate.benchmarks import Part, Splits, describe_unpaired, read_plane
from mugdist.model.model import ADJECTIVE_MODIFIER, HYPERNYM
from mugdist.parallel.signals import stopping_gently
from mugdist.storage import staged_folder
from mugdist.sweep.folder import SweepFolder, SweepManifest
from mugdist.sweep.ledger import Ledger
from mugdist.sweep.ray_setup import local_ray
from mugdist.sweep.resources import divide, survey
from mugdist.sweep.worker import Job
from mugdist.train.run import warn_of_other_version

_log = logging.getLogger(__name__)


def sweep(
    definition: SweepDefinition, dataset_folder: Path, benchmarks: Path, out: Path
) -> SweepFolder:
    dataset = Dataset(dataset_folder)
    _require_relations(dataset, definition)
    plane = _read_paired_splits(benchmarks)
    dataset.verify()
    machine = survey(definition)
    divide(machine, definition, dataset.manifest.words, trials=1)  # refuse before writing
    wanted = SweepManifest(
        definition=definition,
        dataset_fingerprint=dataset.manifest.fingerprint,
        plane_fingerprint=hashlib.sha256(json.dumps(plane).encode()).hexdigest(),
    )
    ledger = Ledger(_open_folder(out, wanted, dataset))
    ledger.tidy()
    if not ledger.remaining:
        return ledger.folder

    resources = divide(machine, definition, dataset.manifest.words, ledger.remaining)
    _log.info(
        "trials to run: %d, %d at a time, each on %d x %s, threads per rank: %d",
        *(ledger.remaining, resources.concurrency),
        *(resources.ranks, resources.device, resources.threads),
    )
    with local_ray(machine) as scratch:
        from mugdist.sweep.tuning import run_trials  # imports Ray

        job = Job(out.resolve(), dataset_folder.resolve(), plane, resources, scratch)
        with stopping_gently(job.stop_file.touch):
            run_trials(ledger, job)
        if job.stop_file.exists():
            raise StoppedError("stopped, with running trials saved; the same command resumes")
    return ledger.folder


def _require_relations(dataset: Dataset, definition: SweepDefinition) -> None:
    needed = {HYPERNYM: "PLANE"}
    for search in definition.searches():
        dataset.require_graphs(search.method)
        if search.compositions != ("add",):
            needed[ADJECTIVE_MODIFIER] = "every composition but add"
    for (graph, name), user in needed.items():
        if name not in (present := dataset.vocabulary.relations[graph]):
            raise MugdistError(
                f"{dataset.folder}: {user} needs the relation {name}, but the {graph} relations "
                f"are {quoted(', '.join(present), 200)}"
            )


def _read_paired_splits(benchmarks: Path) -> dict[Part, Splits]:
    plane = read_plane(benchmarks)
    if "validation" not in plane:
        raise MugdistError(f"{benchmarks}: a sweep needs PLANE's splits in plane/validation/")
    if unpaired := describe_unpaired(plane):
        raise MugdistError(f"{benchmarks}: {unpaired}")
    return plane


def _open_folder(out: Path, wanted: SweepManifest, dataset: Dataset) -> SweepFolder:
    if not SweepManifest.path(out).exists():
        with staged_folder(out) as staging:
            # With its own vocabulary, `best` needs nothing but this folder.
            wanted.model_copy(update={"files": dataset.vocabulary.write(staging)}).write(staging)
        return SweepFolder(out)

    stored = SweepManifest.read(out)
    changes = describe_changes(
        stored.definition.affecting_results(), wanted.definition.affecting_results()
    )
    for differs, what in (
        (stored.dataset_fingerprint != wanted.dataset_fingerprint, "another dataset"),
        (stored.plane_fingerprint != wanted.plane_fingerprint, "other PLANE splits"),
        (bool(changes), f"other settings: {changes}"),
    ):
        if differs:
            raise MugdistError(
                f"{out}: cannot resume with {what}; repeat the first command, or choose "
                "another --out"
            )
    warn_of_other_version(out, stored)
    stored.model_copy(update={"definition": wanted.definition}).write(out)
    return SweepFolder(out)
