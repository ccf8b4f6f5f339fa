"""`calibrate`: fitting a calibration, and storing it. `evaluate` measures this same fit."""

import functools
import itertools
import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.config.settings import SYNTAX
from mugdist.data.dataset import Dataset
from mugdist.entailment.answers import CalibratedAnswerer
from mugdist.entailment.calibration import Calibration, Classifier, Usage, adjective_features
from mugdist.entailment.compounds import fit_compounds
from mugdist.entailment.facts import Facts
from mugdist.entailment.hypernyms import fit_hypernyms
from mugdist.entailment.items import (
    ADJECTIVE_CLASSES,
    MOST_WORDS,
    Item,
    Labelled,
    as_known,
    attributes_in,
    labels_in,
    merge_labels,
    read_items,
    read_modifiers,
    shuffle_key,
    true_pairs,
)
from mugdist.entailment.modifiers import OF_MODIFIERS
from mugdist.entailment.softmax import fit_classifier, unit_variance_scaling
from mugdist.entailment.weights import fit_weights
from mugdist.errors import MugdistError
from mugdist.model.manifest import ModelManifest
from mugdist.model.model import ADJECTIVE_MODIFIER, Model
from mugdist.model.saved import model_folder, open_model
from mugdist.progress import Progress

QUESTIONS = Path(__file__).with_name("questions.tsv")
_FEWEST_QUESTIONS, _MOST_QUESTIONS = 500, 3000
_SEED = "questions-1"
_FEWEST_EXAMPLES = 2  # of each class, so that one can be held out
_SCALAR_FEATURES = 3  # the last columns of `adjective_features`
# The standard deviations to try for those features, relative to the unit vector.
_WEIGHTS_OF_SCALARS = (0.0, 0.1, 0.3)

# The relations between a copula and its predicate, each with whether the predicate governs. The
# first is spaCy's, and the second is that of Universal Dependencies.
_PREDICATES = {"acomp": False, "cop": True}
_SAMPLED_ARCS, _SAMPLED_NOUNS = 2000, 200
_INTENSIONAL = 0.1  # the share of a corpus's modifiers that is assumed to be intensional
_log = logging.getLogger(__name__)


def calibrate(
    path: Path,
    dataset: Path,
    items: Sequence[Path] = (),
    modifiers: Sequence[Path] = (),
    *,
    dialect: Dialect = UNSTATED,
) -> Calibration:
    """Fit to the dataset and to any labelled files. It replaces an earlier calibration.

    `dialect` describes the files of items, or the lists of modifiers if there are no items.
    """
    if not (items or modifiers) and dialect != UNSTATED:
        _log.warning(
            "--columns, --separator, --skip-lines and --encoding describe the file of --items or "
            "--modifiers; there is none, so they are ignored"
        )
    model, manifest = open_model(path)
    if not model.compositions:
        raise MugdistError(f"{path}: has not learnt {model.hypernym[1]}, so it cannot entail")
    facts = read_facts(model, manifest, data := Dataset(dataset))
    read = {str(file): read_items(file, dialect) for file in items}
    listed = {str(file): read_modifiers(file, UNSTATED if items else dialect) for file in modifiers}
    origin = ", ".join(file.name for file in (*modifiers, *items)) or dataset.resolve().name
    about = {"model_digest": manifest.digest, "fitted_on": origin}
    calibration = fit_calibration(model, data, facts, read, listed).model_copy(update=about)
    if Calibration.path(model_folder(path)).exists():
        _log.info("this replaces the model's earlier calibration")
    return calibration.store(model_folder(path), facts)


def read_facts(model: Model, manifest: ModelManifest, dataset: Dataset) -> Facts:
    """Return the facts of the dataset, which must be the model's own and have a taxonomy."""
    graph, hypernym = dataset.vocabulary.hypernym_relation
    if hypernym not in dataset.vocabulary.relations.get(graph, ()):
        raise MugdistError(
            f"{dataset.folder}: has no relation {hypernym} to check hypernyms against; give the "
            "dataset that the model was trained on"
        )
    dataset.require_knowledge(manifest.kg_fingerprint)
    return Facts.of(model, dataset)


def fit_calibration(
    model: Model,
    dataset: Dataset,
    facts: Facts,
    items: Mapping[str, Sequence[Item]],
    lists: Mapping[str, Labelled],
) -> Calibration:
    """Fit to the dataset, and to any items and lists of modifiers, each by where it came from."""
    items = {origin: as_known(model, each) for origin, each in items.items()}
    in_items = {origin: labels_in(each) for origin, each in items.items()}
    labels = merge_labels({**lists, **in_items})
    # PLANE balances its labels by repeating intensional adjectives, so lists are the better guide.
    uses = [use for labelled in (lists or in_items).values() for use in labelled]
    classes = fit_classes(model, labels, uses)
    if labels and not classes:
        lack = f"the model knows fewer than {_FEWEST_EXAMPLES} labelled adjectives of some class"
        if not lists:
            raise MugdistError(f"{next(iter(items))}: {lack}")
        _log.info("%s, so no classifier is fitted for the modifiers without a label", lack)
    pairs = true_pairs([item for each in items.values() for item in each])
    kinds, count = fit_hypernyms(model, dataset, facts, pairs)
    with Progress("learning from WordNet's compounds"), threadpool_limits(1):
        compounds = fit_compounds(model, facts)
    at_face_value = Calibration(
        labels=labels,
        attributes=attributes_in(lists.values()),
        classes=classes,
        usage=None if classes else fit_usage(model, dataset),
        adjectives=len(labels),
        pairs=count,
        kinds=kinds,
        is_closed=dataset.has_closed_taxonomy,
        # By Laplace's rule of succession, n examples justify odds of n + 1 to 1.
        certainty=math.log1p(count + len(labels)),
        compounds=compounds,
    )
    with Progress("weighing the evidence"), threadpool_limits(1):
        fit = _with_weights(model, facts, at_face_value, itertools.chain(*items.values()))
    # The questions label modifiers too. Without lists those weights are left out, so that the fit
    # uses no labels of modifiers but its items'. The weights for nouns and verbs are always kept.
    return fit if lists else fit.model_copy(update={"weights": fit.weights.without(OF_MODIFIERS)})


def _with_weights(
    model: Model, facts: Facts, fit: Calibration, items: Iterable[Item]
) -> Calibration:
    """Fit the weights to mugdist's own questions and to the items, if enough of ours apply."""
    answerer = CalibratedAnswerer(model, fit, facts)

    def is_covered(texts: tuple[str, str]) -> bool:
        if not all(map(answerer.understands, texts)):
            return False
        return all(facts.has_kinds(head) for text in texts for head in answerer.heads(text))

    @functools.cache
    def is_by_senses(word: str, kind: str) -> bool:
        forms = itertools.product(facts.base_forms(word), facts.base_forms(kind))
        return word != kind and any(itertools.starmap(facts.is_kind_by_sense, forms))

    def labels_of(each: Iterable[Item]) -> dict[tuple[str, str], bool]:
        labels = {(" ".join(i.premise), " ".join(i.conclusion)): i.entails for i in each}
        shuffled = sorted(labels, key=functools.partial(shuffle_key, _SEED))
        covered = itertools.islice(filter(is_covered, shuffled), _MOST_QUESTIONS)
        return {texts: labels[texts] for texts in covered}

    if len(labels := labels_of(read_items(QUESTIONS, most_words=MOST_WORDS))) < _FEWEST_QUESTIONS:
        return fit
    # Use only the items whose nouns WordNet links. PLANE has no false pair of nouns, so its other
    # items would teach that a pair without an edge holds too.
    labels |= labels_of(item for item in items if is_by_senses(*item.nouns))
    weights = fit_weights(
        model, [answerer.question(*texts) for texts in labels], [*labels.values()]
    )
    return fit.model_copy(update={"weights": weights, "questions": len(labels)})


def fit_classes(model: Model, labels: Mapping[str, str], uses: Labelled) -> Classifier | None:
    """Fit the classifier of modifiers, which expects each class as often as `uses` has it.

    Return None if the model knows too few labelled words of some class.
    """
    words = sorted(word for word in labels if word in model.ids)
    numbers = np.array([ADJECTIVE_CLASSES.index(labels[word]) for word in words], np.int64)
    if np.bincount(numbers, minlength=len(ADJECTIVE_CLASSES)).min() < _FEWEST_EXAMPLES:
        return None
    counts = Counter(use.name for use in uses)
    priors = np.array([counts[name] + 1 for name in ADJECTIVE_CLASSES], float)
    features = adjective_features(model, words)
    unit, even = np.ones(features.shape[1] - _SCALAR_FEATURES), unit_variance_scaling(features)
    scalings = [np.append(unit, w * even[-_SCALAR_FEATURES:]) for w in _WEIGHTS_OF_SCALARS]
    classifier = fit_classifier(features, numbers, priors / priors.sum(), scalings)
    return classifier.model_copy(update={"keeps_priors": True})


def fit_usage(model: Model, dataset: Dataset) -> Usage | None:
    """Find the corpus's copula and a sample of its nouns, and set the threshold for `Usage`."""
    modifying = _first_arcs(model, dataset, ADJECTIVE_MODIFIER[1])
    for name, is_reversed in _PREDICATES.items():
        if modifying and (arcs := _first_arcs(model, dataset, name)):
            [(copula, _)] = Counter(arc[is_reversed] for arc in arcs).most_common(1)
            nouns = [noun for noun, _ in modifying[:_SAMPLED_NOUNS]]
            usage = Usage(nouns=nouns, copula=copula, relation=name, is_reversed=is_reversed)
            odds = usage.odds(model, [adjective for _, adjective in modifying])
            return usage.model_copy(update={"threshold": float(np.quantile(odds, _INTENSIONAL))})
    _log.info(
        "a modifier without a label is assumed to be like 'red'; to be told by its use, it needs a "
        "model of a corpus with the relation amod, and %s",
        " or ".join(_PREDICATES),
    )
    return None


def _first_arcs(model: Model, dataset: Dataset, relation: str) -> list[tuple[str, str]]:
    """Return the first (governor, dependent) pairs. Shards are shuffled, so they are a sample."""
    words, names = dataset.vocabulary.words, dataset.vocabulary.relations[SYNTAX]
    if relation not in names or (SYNTAX, relation) not in model.relation_names:
        return []
    shards = map(dataset.read, dataset.manifest.graphs[SYNTAX].shards)
    ids = (arc for triples in shards for arc in triples[triples[:, 1] == names.index(relation)])
    arcs = ((words[governor], words[dependent]) for governor, _, dependent in ids)
    return list(itertools.islice(filter(model.knows, arcs), _SAMPLED_ARCS))
