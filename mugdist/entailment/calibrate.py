"""`calibrate`: fitting a calibration, and storing it with its model."""

import logging
from collections.abc import Sequence
from pathlib import Path

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.data.dataset import Dataset
from mugdist.entailment.calibration import Calibration, Classifier
from mugdist.entailment.facts import Facts
from mugdist.entailment.hard_pairs import fit_to_graph
from mugdist.entailment.items import Item, as_known, read_items, true_pairs
from mugdist.entailment.kinds import FEWEST_PAIRS, fit_kinds
from mugdist.entailment.label_free import find_usage
from mugdist.entailment.labels import labels_in, merge_labels, read_modifiers
from mugdist.entailment.supervised import fit_to_labels, lack_of_examples
from mugdist.entailment.taxonomy import Taxonomy, is_closed, refuse_cycles, require_taxonomy
from mugdist.entailment.usage import Usage
from mugdist.errors import MugdistError
from mugdist.model.model import Model
from mugdist.model.saved import load_model, model_folder

_log = logging.getLogger(__name__)


def calibrate(
    path: Path,
    dataset: Path,
    items: Sequence[Path] = (),
    modifiers: Sequence[Path] = (),
    *,
    label_free: bool = False,
    dialect: Dialect = UNSTATED,
) -> Calibration:
    """Fit to the dataset and to any labelled files. It replaces an earlier calibration.

    `dialect` describes the files of items, or the lists of modifiers if there are no items.
    """
    if label_free and (items or modifiers):
        raise MugdistError("give either --items and --modifiers, which are labels, or --label-free")
    if not (items or modifiers) and dialect != UNSTATED:
        _log.warning(
            "--columns, --separator, --skip-lines and --encoding describe the file of --items, "
            "and --label-free reads none, so they are ignored"
        )
    model, manifest = load_model(path)
    if not model.compositions:
        raise MugdistError(f"{path}: has not learnt {model.hypernym[1]}, so it cannot entail")
    require_taxonomy(data := Dataset(dataset))
    data.require_knowledge(manifest.kg_fingerprint)
    read = {file: as_known(model, read_items(file, dialect)) for file in items}
    listed = {file: read_modifiers(file, UNSTATED if items else dialect) for file in modifiers}
    in_items = {file: labels_in(each) for file, each in read.items()}
    labels = merge_labels(listed | in_items)
    # PLANE balances its labels by repeating intensional adjectives, so lists are the better guide.
    uses = [use for labelled in (listed or in_items).values() for use in labelled]
    lack = lack_of_examples(model, labels.items())
    if lack and items and not modifiers:
        raise MugdistError(f"{items[0]}: {lack}")
    if lack and labels:
        _log.info("%s, so no classifier is fitted for the modifiers without a label", lack)
    usage = _usage(model, data, is_required=label_free) if lack else None
    facts = Facts.of(model, data)
    kinds, pairs = _kinds(model, data, facts, [item for each in read.values() for item in each])
    calibration = Calibration(
        model_digest=manifest.digest,
        fitted_on=", ".join(file.name for file in (*modifiers, *items)) or dataset.resolve().name,
        adjectives=len(labels),
        pairs=pairs,
        classes=None if lack else fit_to_labels(model, labels, uses),
        usage=usage,
        kinds=kinds,
        labels=labels,
        is_closed=is_closed(data),
    )
    if Calibration.path(model_folder(path)).exists():
        _log.info("this replaces the model's earlier calibration")
    return calibration.store(model_folder(path), facts)


def _usage(model: Model, dataset: Dataset, is_required: bool) -> Usage | None:
    try:
        return find_usage(model, dataset)
    except MugdistError as error:
        if is_required:
            raise
        _log.info("%s; so a modifier without a label is assumed to be like 'red'", error)
        return None


def _kinds(
    model: Model, dataset: Dataset, facts: Facts, items: Sequence[Item]
) -> tuple[Classifier, int]:
    """Fit "is a kind of" to the graph, or to the items' nouns if it holds too few edges out."""
    fitted = fit_to_graph(model, dataset, facts)
    if not fitted and items:
        fitted = fit_kinds(model, true_pairs(items), Taxonomy.of(dataset))
    if not fitted:
        refuse_cycles(dataset, FEWEST_PAIRS)
        otherwise = ", or give more items like 'red car, vehicle'" if items else ""
        raise MugdistError(
            f"{dataset.folder}: its validation triples give fewer than {FEWEST_PAIRS} pairs to "
            "learn what is a kind of what, true or false; hold out more hypernyms, with a valid "
            f"file or --split 70,30,0{otherwise}"
        )
    return fitted
