"""Fitting a calibration to a dataset alone: no labelled item, and no list of adjectives."""

from collections import Counter

from mugdist.data.dataset import Dataset
from mugdist.data.holdout import lot_of
from mugdist.errors import MugdistError
from mugdist.evaluate.kinds import FEWEST_PAIRS, SEED, fit_kinds
from mugdist.evaluate.taxonomy import Taxonomy, read_edges
from mugdist.model.calibration import Calibration
from mugdist.model.model import ADJECTIVE_MODIFIER, Model
from mugdist.model.usage import Usage

_PREDICATES = {"acomp": False, "cop": True}  # spaCy's, and Universal Dependencies' reversed one
_SAMPLED_ARCS = 200
_MOST_EDGES = 1000  # finding their false twins takes quadratic time


def fit_label_free(model: Model, dataset: Dataset, taxonomy: Taxonomy) -> Calibration:
    usage = find_usage(model, dataset)
    held_out = dataset.manifest.graphs["kg"].held_out
    edges = read_edges(dataset, [held_out["valid"]] if "valid" in held_out else [])
    # On trained edges the model is surer than on the pairs that it will be asked about.
    unseen = {edge for edge in edges if model.knows(edge) and not taxonomy.was_trained(*edge)}
    sample = sorted(unseen, key=lambda edge: lot_of(SEED, edge))[:_MOST_EDGES]
    if not (fitted := fit_kinds(model, sample, taxonomy)):
        raise MugdistError(
            f"{dataset.folder}: its validation triples give fewer than {FEWEST_PAIRS} pairs to "
            "learn what is a kind of what; prepare it with a valid file or --split"
        )
    kinds, pairs = fitted
    return Calibration(adjectives=0, pairs=pairs, usage=usage, kinds=kinds)


def find_usage(model: Model, dataset: Dataset) -> Usage:
    nouns = _sample(model, dataset, ADJECTIVE_MODIFIER[1], is_reversed=False)
    for name, is_reversed in _PREDICATES.items():
        if nouns and (copulas := _sample(model, dataset, name, is_reversed)):
            [(copula, _)] = Counter(copulas).most_common(1)
            return Usage(nouns=nouns, copula=copula, relation=name, is_reversed=is_reversed)
    raise MugdistError(
        f"{dataset.folder}: without labels, adjectives are told by their use, so the corpus and "
        f"the model both need the relation amod, and {' or '.join(_PREDICATES)}"
    )


def _sample(model: Model, dataset: Dataset, relation: str, is_reversed: bool) -> list[str]:
    """The governors, or the dependents, of a relation's first arcs, which are in random order."""
    vocabulary, found = dataset.vocabulary, list[str]()
    names = vocabulary.relations["syntax"]
    if relation not in names or ("syntax", relation) not in model.relation_names:
        return []
    for shard in dataset.manifest.graphs["syntax"].shards:
        triples = dataset.read(shard)
        ids = triples[triples[:, 1] == names.index(relation), 2 if is_reversed else 0]
        found += [word for i in ids.tolist() if (word := vocabulary.words[i]) in model.ids]
        if len(found) >= _SAMPLED_ARCS:
            break
    return found[:_SAMPLED_ARCS]
