"""Fitting a calibration to a dataset alone: no labelled item, and no list of adjectives."""

import itertools
from collections import Counter

import numpy as np

from mugdist.data.dataset import Dataset
from mugdist.data.holdout import shuffle_key
from mugdist.entailment.calibration import Calibration
from mugdist.entailment.kinds import FEWEST_PAIRS, SEED, fit_kinds
from mugdist.entailment.taxonomy import Taxonomy, read_edges, refuse_cycles
from mugdist.entailment.usage import Usage
from mugdist.errors import MugdistError
from mugdist.model.model import ADJECTIVE_MODIFIER, Model

# The relations between a copula and its predicate, each with whether the predicate governs. The
# first is spaCy's, and the second is that of Universal Dependencies.
_PREDICATES = {"acomp": False, "cop": True}
_SAMPLED_ARCS, _SAMPLED_NOUNS = 2000, 200
_INTENSIONAL = 0.1  # the share of a corpus's modifiers that is assumed to be intensional
_MOST_EDGES = 1000  # finding a false hypernym for each takes quadratic time


def fit_label_free(model: Model, dataset: Dataset, taxonomy: Taxonomy) -> Calibration:
    usage = find_usage(model, dataset)
    held_out = dataset.manifest.graphs[dataset.vocabulary.hypernym_relation[0]].held_out
    edges = read_edges(dataset, [held_out["valid"]] if "valid" in held_out else [])
    # Use unseen edges only. On trained edges, the model is surer than it will be on real queries.
    unseen = {edge for edge in edges if model.knows(edge) and not taxonomy.was_trained(*edge)}
    sample = sorted(unseen, key=lambda edge: shuffle_key(SEED, edge))[:_MOST_EDGES]
    if not (fitted := fit_kinds(model, sample, taxonomy)):
        refuse_cycles(dataset, FEWEST_PAIRS)
        raise MugdistError(
            f"{dataset.folder}: its validation triples give fewer than {FEWEST_PAIRS} pairs to "
            "learn what is a kind of what; prepare it with a valid file or --split"
        )
    kinds, pairs = fitted
    return Calibration(adjectives=0, pairs=pairs, usage=usage, kinds=kinds)


def find_usage(model: Model, dataset: Dataset) -> Usage:
    """Find the corpus's copula and a sample of its nouns, and set the threshold for `Usage`."""
    modifying = _first_arcs(model, dataset, ADJECTIVE_MODIFIER[1])
    for name, is_reversed in _PREDICATES.items():
        if modifying and (arcs := _first_arcs(model, dataset, name)):
            [(copula, _)] = Counter(arc[is_reversed] for arc in arcs).most_common(1)
            nouns = [noun for noun, _ in modifying[:_SAMPLED_NOUNS]]
            usage = Usage(nouns=nouns, copula=copula, relation=name, is_reversed=is_reversed)
            odds = usage.odds(model, [adjective for _, adjective in modifying])
            return usage.model_copy(update={"threshold": float(np.quantile(odds, _INTENSIONAL))})
    has_syntax = any(graph == "syntax" for graph, _ in model.relation_names)
    raise MugdistError(
        f"{dataset.folder}: label-free entailment needs the relation amod, and "
        f"{' or '.join(_PREDICATES)}, in both this corpus and the model's"
        if has_syntax
        else "label-free entailment tells adjectives by their use, and the model has seen no corpus"
    )


def _first_arcs(model: Model, dataset: Dataset, relation: str) -> list[tuple[str, str]]:
    """Return the first (governor, dependent) pairs. Shards are shuffled, so they are a sample."""
    words, names = dataset.vocabulary.words, dataset.vocabulary.relations["syntax"]
    if relation not in names or ("syntax", relation) not in model.relation_names:
        return []
    shards = map(dataset.read, dataset.manifest.graphs["syntax"].shards)
    ids = (arc for triples in shards for arc in triples[triples[:, 1] == names.index(relation)])
    arcs = ((words[governor], words[dependent]) for governor, _, dependent in ids)
    return list(itertools.islice(filter(model.knows, arcs), _SAMPLED_ARCS))
