"""A dataset's triples in a model's ids. Words and relations are matched by name."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import Graph
from mugdist.data.sides import Sides
from mugdist.data.words import Ids
from mugdist.errors import MugdistError, quoted
from mugdist.files.triples import SPLITS, Split
from mugdist.links.search import groups
from mugdist.model.model import Model

if TYPE_CHECKING:  # only a dataset needs HDF5
    from mugdist.data.dataset import Dataset, Triples

Pairs = NDArray[np.int32]  # [n, 2]: heads and tails
Known = dict[int, Pairs]  # by the relation's place in `Model.relation_names`

NO_PAIRS: Pairs = np.empty((0, 2), np.int32)


class DatasetLinks:
    def __init__(self, dataset: "Dataset", model: Model, is_own: bool = False) -> None:
        """A dataset `is_own` if the model has just been trained on it."""
        self.dataset, self._model, self._is_own = dataset, model, is_own

    @cached_property
    def model_ids(self) -> NDArray[np.int32]:
        """Return the model's id of each of the dataset's words, or -1."""
        if not self._is_own:
            return self._model.words.find(self.dataset.vocabulary.words).astype(np.int32)
        # The model has these words in order, which spares reading both lists to match their names.
        is_trained = self.dataset.vocabulary.words_of(self._model.graphs)
        return np.where(is_trained, is_trained.cumsum(dtype=np.int32) - 1, np.int32(-1))

    def members(self) -> dict[Graph, NDArray[np.bool_]]:
        """Return which of the model's words each of the dataset's graphs has."""
        words, member = np.arange(len(self._model.words)), self.dataset.vocabulary.member
        return {graph: np.isin(words, self.model_ids[member[graph]]) for graph in member}

    def sides(self) -> Sides:
        model = self._model
        graphs = [graph for graph in model.graphs if graph in self.dataset.manifest.graphs]
        everything = range(len(model.relation_names))
        blocks = (each for graph in graphs for each in self._read(graph, ["train"], everything))
        return Sides.count(blocks, (len(model.relations), len(model.words)))

    def pairs(self, relations: Collection[int], splits: Collection[Split] = SPLITS) -> Known:
        """Return the links of these relations in these splits."""
        names = [self._model.relation_names[number] for number in relations]
        present = {*self.dataset.vocabulary.relations_of(self.dataset.manifest.graphs)}
        for graph, name in names:
            if (graph, name) not in present:
                raise MugdistError(
                    f"{self.dataset.folder}: has no relation {quoted(name)} in a graph {graph}; "
                    "give the model's own dataset"
                )
        graphs = dict.fromkeys(graph for graph, _ in names)
        blocks = (each for graph in graphs for each in self._read(graph, splits, relations))
        return by_relation(blocks, relations)

    def _read(
        self, graph: Graph, splits: Collection[Split], relations: Collection[int]
    ) -> "Iterator[Triples]":
        """Yield each shard's triples that have one of these relations, and the model's words."""
        entry, names = self.dataset.manifest.graphs[graph], self._model.relation_names
        wanted = {names[number]: number for number in relations}
        own = self.dataset.vocabulary.relations_of([graph])
        numbers = np.array([wanted.get(name, -1) for name in own], np.int32)
        held_out = [shard for split, shard in entry.held_out.items() if split in splits]
        for triples in map(self.dataset.read, entry.shards * ("train" in splits) + held_out):
            triples = triples.compress((numbers >= 0).take(triples[:, 1]), axis=0)
            for column, ids in enumerate((self.model_ids, numbers, self.model_ids)):
                triples[:, column] = ids.take(triples[:, column])
            yield triples.compress((triples[:, 0] | triples[:, 2]) >= 0, axis=0)


def by_relation(blocks: Iterable[NDArray[np.integer]], relations: Iterable[int]) -> Known:
    """Sort blocks of triples, [n, 3], into the pairs of each of these relations."""
    parts = {number: [NO_PAIRS] for number in relations}
    for triples in blocks:
        for number, here in groups(triples[:, 1]):
            if number in parts:
                parts[number].append(triples[here, ::2].astype(np.int32))
    return {number: np.concatenate(parts.pop(number)) for number in [*parts]}


def keys_of(pairs: NDArray[np.integer]) -> Ids:
    keys = pairs[:, 0].astype(np.int64)
    keys <<= 32
    keys |= pairs[:, 1]
    return keys


def is_among(values: NDArray[np.integer], ascending: Ids) -> NDArray[np.bool_]:
    """Do what `np.isin` does, without its copies of the larger array."""
    return ascending.searchsorted(values, "right") > ascending.searchsorted(values)
