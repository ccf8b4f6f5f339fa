"""The hypernym edges of a dataset's knowledge graph."""

import graphlib
from collections import defaultdict
from collections.abc import Iterable, Iterator

from mugdist.data.dataset import Dataset, GraphEntry, Shard, directed
from mugdist.data.relations import INSTANCE_OF
from mugdist.errors import MugdistError, counted, first_few, quoted
from mugdist.files.text import normalise_word

_MOST_WORDS_SHOWN = 8
_PLURALS = {"s": "", "es": "", "ies": "y", "ves": "f", "men": "man"}

Edge = tuple[str, str]


class Taxonomy:
    """A graph of hypernyms. A noun also matches its singular, since PLANE's are often plural."""

    def __init__(
        self,
        trained: Iterable[Edge],
        held_out: Iterable[Edge] = (),
        elsewhere: Iterable[Edge] = (),
        is_closed: bool = False,
    ) -> None:
        """`elsewhere` are pairs that other graphs train on. They need not be hypernyms."""
        self._trained, self._is_closed = set(trained), is_closed
        self._parents = defaultdict(set)
        for child, parent in (*self._trained, *held_out):
            self._parents[child].add(parent)
        self._trained.update(elsewhere)

    @classmethod
    def of(cls, dataset: Dataset) -> "Taxonomy":
        vocabulary, (name, _) = dataset.vocabulary, dataset.vocabulary.hypernym_relation
        graph = require_taxonomy(dataset)
        elsewhere = (
            (normalise_word(vocabulary.words[head]), normalise_word(vocabulary.words[tail]))
            for other in {*vocabulary.knowledge_graphs} - {name}
            for triples in map(dataset.read, dataset.manifest.graphs[other].shards)
            for head, _, tail in directed(triples).tolist()
        )
        held_out = read_edges(dataset, graph.held_out.values())
        return cls(read_edges(dataset, graph.shards), held_out, elsewhere, is_closed(dataset))

    def was_trained(self, noun: str, kind: str) -> bool:
        return any((a, b) in self._trained for a in forms_of(noun) for b in forms_of(kind))

    def reaches(self, noun: str, kind: str) -> bool:
        """Tell whether `kind` is `noun` itself, or a direct or indirect hypernym of it."""
        return not self.ancestors([noun]).isdisjoint(forms_of(kind))

    def ancestors(self, words: Iterable[str]) -> set[str]:
        """Return the words and all their direct and indirect hypernyms, held-out ones included."""
        found = {form for word in words for form in forms_of(word)}
        frontier = set(found)
        while frontier := set().union(*(self._parents.get(word, ()) for word in frontier)) - found:
            found |= frontier
            if self._is_closed:  # a further step could only pass from one sense to another
                break
        return found


def require_taxonomy(dataset: Dataset) -> GraphEntry:
    """Return the graph that has the hypernym relation."""
    vocabulary, (name, _) = dataset.vocabulary, dataset.vocabulary.hypernym_relation
    if vocabulary.hypernym not in vocabulary.relations.get(name, ()):
        raise MugdistError(
            f"{dataset.folder}: has no relation {vocabulary.hypernym} to check hypernyms "
            "against; give the dataset that the model was trained on"
        )
    return dataset.manifest.graphs[name]


def refuse_cycles(dataset: Dataset, fewest_pairs: int) -> None:
    """Raise an error if the taxonomy holds enough edges out, but has a cycle.

    Call this when too few false pairs were found. A few short cycles are harmless, and any graph
    has them once its senses are merged.
    """
    graph = require_taxonomy(dataset)
    valid = [shard for split, shard in graph.held_out.items() if split == "valid"]
    if len(held_out := [*read_edges(dataset, valid)]) < fewest_pairs:
        return
    kinds = graphlib.TopologicalSorter[str]()
    for word, kind in (*read_edges(dataset, graph.shards), *held_out):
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


def is_closed(dataset: Dataset) -> bool:
    """Tell whether the dataset states indirect hypernyms too."""
    settings = dataset.manifest.settings
    return bool(settings.wordnet) or dataset.vocabulary.hypernym in settings.closure


def read_edges(dataset: Dataset, shards: Iterable[Shard]) -> Iterator[Edge]:
    """Yield (noun, kind) from shards of the graph that has the hypernym relation."""
    vocabulary = dataset.vocabulary
    graph, hypernym = vocabulary.hypernym_relation
    is_wanted = [name in (hypernym, INSTANCE_OF) for name in vocabulary.relations[graph]]
    for head, relation, tail in (t for shard in shards for t in dataset.read(shard).tolist()):
        if is_wanted[relation]:
            yield normalise_word(vocabulary.words[head]), normalise_word(vocabulary.words[tail])


def forms_of(noun: str) -> set[str]:
    """Return the noun and its possible singulars. A wrong one only makes a check stricter."""
    singulars = (
        noun.removesuffix(end) + own for end, own in _PLURALS.items() if noun.endswith(end)
    )
    return {noun, *singulars}
