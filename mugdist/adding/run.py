"""`add`, from a model and new edges to a new model."""

import contextlib
import hashlib
import json
import logging
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from mugdist import __version__
from mugdist.adding.arrivals import Arrivals
from mugdist.adding.rehearsal import Rehearsal
from mugdist.adding.words import NewWords
from mugdist.config.preparing import PrepareSettings
from mugdist.config.settings import SHARDED_KEYS, Settings, describe_changes
from mugdist.config.sources import Overrides, load_settings
from mugdist.data.inputs import GraphSources
from mugdist.data.parses import default_parses
from mugdist.data.sides import Sides
from mugdist.data.words import Words
from mugdist.disk.lock import sole_folder
from mugdist.disk.storage import require_vacant
from mugdist.entailment.calibration import Calibration
from mugdist.errors import MugdistError, StoppedError
from mugdist.links.names import Edges
from mugdist.model.arrays import Array
from mugdist.model.geometry import PARTS
from mugdist.model.manifest import Addition, ModelManifest
from mugdist.model.model import Model
from mugdist.model.saved import StoredRows, model_folder, open_model, save_links, save_model
from mugdist.parallel.devices import choose_device, choose_threads, usable_cores
from mugdist.parallel.launch import Report, explaining_lack_of_memory
from mugdist.parallel.stopping import stopping_gently
from mugdist.parallel.world import RankPlacement, join_world
from mugdist.train.trainer import Trainer

# Against rows that no longer move, a small pool is enough. A penalty would leave new vectors too
# short, since their neighbours cannot move towards them.
_OF_EACH_GRAPH: dict[str, Callable[[Any], object]] = {
    "epochs": lambda own: max(own, 10),
    "pool": lambda own: min(own, 256),
    "lr_schedule": lambda _: "linear",
    "n3": lambda _: 0,
    "l2": lambda _: 0,
}
_FIXED = ("architecture", "dim", "biases", "table", "relation_lr", "good_turing")
_log = logging.getLogger(__name__)


def add(
    path: Path,
    out: Path,
    kg: GraphSources,
    corpus: Sequence[Path],
    reading: PrepareSettings,
    overrides: Overrides,
    parses: Path | None,
    report: Report,
) -> Addition:
    if not (kg or corpus):
        raise MugdistError("nothing to add; give --kg, --corpus or both")
    reading.require_inputs(has_kg=bool(kg))
    folder = model_folder(path)
    model, manifest = open_model(folder, lazy=True, never_whole=True)
    settings, calibration = _settings(manifest, overrides), Calibration.find(folder, manifest)
    earlier = ModelManifest.read(out).additions[-1:] if ModelManifest.path(out).exists() else []
    if not earlier:
        require_vacant(out)
    arrivals = Arrivals(model)
    arrivals.read_graphs(kg, reading)
    if corpus:
        arrivals.read_corpus(corpus, reading, parses or default_parses(out))
    edges, new = arrivals.edges(), arrivals.new
    addition = Addition(
        words=len(new.words),
        triples=len(edges.triples),
        sources=arrivals.sources,
        model_digest=manifest.digest,
        input_digest=_digest(new, edges, settings),
    )
    if earlier == [addition]:
        _log.info("%s has these words already", out)
        return addition
    with sole_folder(out) as staging:
        rehearsal = Rehearsal(model, edges, len(new.words), settings)
        rows = model.layout.convert(_train(rehearsal, report), rehearsal.start.layout)
        _share_rows(folder, manifest, staging)
        grown = _grown(model, new, edges)
        changes = {"additions": [*manifest.additions, addition], "mugdist_version": __version__}
        saved = save_model(
            staging,
            manifest.model_copy(update=changes),
            *(grown.words, [rows], model.relations, grown.members, grown.types, grown.spellings),
            earlier_checksums=cast(StoredRows, model.rows).checksums,
        )
        if grown.sides:
            saved = save_links(staging, saved, grown.sides, model.probabilities)
        if calibration:
            calibration.carry_over(folder, staging, grown, saved.digest)
    return addition


def _settings(manifest: ModelManifest, overrides: Overrides) -> Settings:
    """Return the model's own settings, adapted to frozen rows, with the user's changes."""
    stored = manifest.settings.affecting_results()
    if manifest.settings.table == "zero":  # Adam cannot freeze a row, and its rates are others
        unfit = ("table", "lr", *SHARDED_KEYS)
        stored = {key: value for key, value in stored.items() if key.split(".")[-1] not in unfit}
    for key, value in stored.items():
        if adapt := _OF_EACH_GRAPH.get(key.split(".")[-1]):
            stored[key] = adapt(value)
    own = Settings().replace(stored | {"relation_lr": 0, "validate_every": 0, "patience": 0})
    asked = load_settings(None, overrides, PARTS, own)
    if changes := describe_changes(
        *({key: getattr(s, key) for key in _FIXED} for s in (own, asked))
    ):
        raise MugdistError(f"`add` keeps the model as it is, so it cannot change {changes}")
    return asked


def _digest(new: NewWords, edges: Edges, settings: Settings) -> str:
    text = json.dumps([new.words, new.spellings, new.types, settings.affecting_results()])
    return hashlib.sha256(
        text.encode() + edges.triples.tobytes() + edges.weights.tobytes()
    ).hexdigest()


def _train(rehearsal: Rehearsal, report: Report) -> Array:
    """Return the new words' rows."""
    settings, stop = rehearsal.settings, threading.Event()
    device = "cuda:0" if choose_device(settings, 1) == "cuda" else "cpu"
    world = join_world(RankPlacement(device=device))
    threads = choose_threads(settings, usable_cores())
    with stopping_gently(stop.set), explaining_lack_of_memory(world):
        trainer = Trainer(world, rehearsal, settings, threads, None, origin=rehearsal.start)
        with contextlib.closing(trainer):
            for done in trainer.train(trainer.schedule.total, stop.is_set):
                report(done)
    if trainer.was_stopped:
        raise StoppedError("stopped, and nothing was written")
    return trainer.table.values[len(rehearsal.start.rows) :].cpu()


def _share_rows(folder: Path, manifest: ModelManifest, target: Path) -> None:
    """Give the new model the old files of rows. They never change, so a hard link will do."""
    for name in manifest.row_files:
        try:
            os.link(folder / name, target / name)
        except OSError:  # it is another file system, or another user's file
            manifest.copy_file(folder, name, target)


def _grown(model: Model, new: NewWords, edges: Edges) -> Model:
    """Return the model with the new words, but without their rows."""
    words = model.words.followed_by(Words.of(new.words))
    spellings = model.spellings or Words.blank(len(model.words))
    has_spellings = model.spellings or any(new.spellings)
    members, graphs = {}, np.array([graph for graph, _ in model.relation_names])
    for graph, old in model.members.items():
        members[graph] = np.zeros(len(words), bool)
        members[graph][edges.triples[graphs[edges.triples[:, 1]] == graph, ::2]] = True
        members[graph][: len(old)] = old
    shape = len(model.relations), len(words)
    return replace(
        model,
        words=words,
        members=members,
        types=model.types and replace(model.types, of_word=new.all_types()),
        spellings=spellings.followed_by(Words.of(new.spellings)) if has_spellings else None,
        sides=model.sides and Sides.count([edges.triples], shape, model.sides),
    )
