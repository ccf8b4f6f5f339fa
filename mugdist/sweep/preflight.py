"""Trying a sweep's plug-ins before it trains, since their mistakes would fail every trial."""

import numpy as np

from mugdist.data.dataset import Dataset
from mugdist.evaluate.benchmark import Benchmarks
from mugdist.evaluate.catalogue import plugins_of
from mugdist.evaluate.model_view import ModelView
from mugdist.evaluate.suite import Suite
from mugdist.files.text import normalise_word
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.initial import initial_relations, initial_rows
from mugdist.model.layout import RowLayout
from mugdist.model.model import Model
from mugdist.model.part_check import check_plugin_parts
from mugdist.sweep.definition import SweepDefinition


def try_plugins(definition: SweepDefinition, dataset: Dataset, sets: Benchmarks) -> None:
    """Call each search's architecture and loss, and score an untrained model on each set."""
    vocabulary, searches = dataset.vocabulary, list(definition.searches())
    for search in {search.architecture: search for search in searches}.values():
        settings = definition.trial_settings(search, {})
        check_plugin_parts(settings, vocabulary.graphs_of(search.method))
    if own := {name: sets[name] for name in plugins_of(sets)}:
        suite = Suite(own, None)
        words = [word for word in vocabulary.words if normalise_word(word) in suite.words]
        model = _untrained(searches[0].architecture, definition.settings.dim, words, dataset)
        suite.run(ModelView(model, dataset, model.compositions))


def _untrained(architecture: str, dim: int, words: list[str], dataset: Dataset) -> Model:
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
