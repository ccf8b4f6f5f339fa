"""Fitting "is a kind of", against the false pairs that are hardest to tell from true ones."""

import graphlib
import random
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from mugdist.data.dataset import Dataset
from mugdist.entailment.calibration import Classifier, pair_features
from mugdist.entailment.facts import Facts, Keys, ends_of, read_links
from mugdist.entailment.items import shuffle_key
from mugdist.entailment.softmax import fit_classifier, unit_variance_scaling
from mugdist.errors import MugdistError, counted, first_few, quoted
from mugdist.model.model import Model

Edge = tuple[str, str]  # a word and its kind

_SEED = "strict-1"  # changing this changes every calibration
_FEWEST_PAIRS = 2  # of a class, so that one can be held out
_FEWEST_CLASSES = 3
_ENOUGH_PAIRS, _MOST_PAIRS = 200, 2000
# Most of a closure's edges end in a few words like "entity", about which nobody asks.
_MOST_OF_ONE_KIND = 5
_MOST_WORDS_SHOWN = 8


def fit_hypernyms(
    model: Model, dataset: Dataset, facts: Facts, of_items: Sequence[Edge]
) -> tuple[Classifier, int]:
    """Return the classifier, and the number of true pairs that it was fitted to.

    The true pairs are validation edges, or those `of_items` if the graph holds too few out. On
    trained edges the model is surer than it will be on the questions that the graph cannot answer.
    """
    vocabulary = dataset.vocabulary
    in_corpus = set(vocabulary.words.where(vocabulary.corpus_count > 0))

    def sample(keys: Keys) -> list[Edge]:
        """Prefer pairs of words that the corpus has, since people ask about those."""
        usual = [pair for pair in _named(model, keys) if in_corpus.issuperset(pair)]
        return usual if len(usual) >= _ENOUGH_PAIRS else _named(model, keys)

    graph = vocabulary.hypernym_relation[0]
    entry = dataset.manifest.graphs[graph]
    valid = [shard for split, shard in entry.held_out.items() if split == "valid"]
    held, trained = (read_links(model, dataset, graph, s)["kinds"] for s in (valid, entry.shards))
    parts = _thinned(sample(facts.arrays["parts"]))
    parents = sample(facts.arrays["parents" if len(facts.arrays["parents"]) else "kinds"])
    for pairs in (sample(held[~np.isin(held, trained)]), [*filter(model.knows, of_items)]):
        if len(true := _thinned(pairs)) < _FEWEST_PAIRS:
            continue
        classes = [true, *_false_pairs(true, parents, parts[: len(true) // 2], facts)]
        if len(classes) >= _FEWEST_CLASSES:
            return _fit(model, classes), len(true)
    if len(held) >= _FEWEST_PAIRS:
        _refuse_cycles(dataset, _named(model, facts.arrays["kinds"]))
    otherwise = ", or give more items like 'red car, vehicle'" if of_items else ""
    raise MugdistError(
        f"{dataset.folder}: its validation triples give fewer than {_FEWEST_PAIRS} pairs to "
        "learn what is a kind of what, true or false; hold out more hypernyms, with a valid "
        f"file or --split 70,30,0{otherwise}"
    )


def _false_pairs(
    true: list[Edge], parents: list[Edge], parts: list[Edge], facts: Facts
) -> list[list[Edge]]:
    """Return unrelated pairs, reversed ones, siblings and parts, if there are enough of each."""
    words, kinds = zip(*true, strict=True)
    candidates = (
        zip(words, kinds[1:] + kinds[:1], strict=True),
        zip(kinds, words, strict=True),
        _siblings(words, parents, facts),
        parts + [(part, whole) for whole, part in parts],
    )
    stated = set(true)
    false = (
        [p for p in pairs if p[0] != p[1] and p not in stated and not facts.is_kind_of(*p)]
        for pairs in candidates
    )
    return [pairs for pairs in false if len(pairs) >= _FEWEST_PAIRS]


def _fit(model: Model, classes: list[list[Edge]]) -> Classifier:
    """Give the true pairs, which come first, as much weight as all the false ones."""
    features = pair_features(model, [pair for pairs in classes for pair in pairs])
    labels = np.repeat(np.arange(len(classes)), list(map(len, classes)))
    priors = np.array([0.5] + [0.5 / (len(classes) - 1)] * (len(classes) - 1))
    return fit_classifier(features, labels, priors, [unit_variance_scaling(features)])


def _named(model: Model, keys: Keys) -> list[Edge]:
    return [(model.words[head], model.words[tail]) for head, tail in ends_of(keys).tolist()]


def _thinned(pairs: list[Edge]) -> list[Edge]:
    seen, kept = Counter[str](), []
    for word, kind in sorted(pairs, key=lambda pair: shuffle_key(_SEED, pair)):
        seen[kind] += 1
        if seen[kind] <= _MOST_OF_ONE_KIND:
            kept.append((word, kind))
    return kept[:_MOST_PAIRS]


def _siblings(words: Sequence[str], parents: list[Edge], facts: Facts) -> list[Edge]:
    """Pair each word with another child of its narrowest parent."""
    children, generator, found = defaultdict(list), random.Random(_SEED), []
    for child, parent in parents:
        children[parent].append(child)
    for word in words:
        own = facts.tails("parents", word) or facts.tails("kinds", word)
        if families := [children[parent] for parent in own if len(children[parent]) > 1]:
            found.append((word, generator.choice(min(families, key=len))))
    return found


def _refuse_cycles(dataset: Dataset, edges: list[Edge]) -> None:
    """Raise if the edges have a cycle, which would explain why too few pairs are false.

    A few short cycles are otherwise harmless, and any graph has them once its senses are merged.
    """
    kinds = graphlib.TopologicalSorter[str]()
    for word, kind in edges:
        kinds.add(kind, word)
    try:
        kinds.prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        raise MugdistError(
            f"{dataset.folder}: its taxonomy is cyclic, so too few pairs are surely false. In a "
            f"cycle of {counted(len(cycle) - 1, 'word')}, each is a kind of the next: "
            f"{first_few([*map(quoted, cycle)], _MOST_WORDS_SHOWN)}. Remove such edges, or name "
            "another relation with prepare --hypernym"
        ) from None
