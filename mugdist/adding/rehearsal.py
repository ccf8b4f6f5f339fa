"""The small dataset on which new words are trained, whose size follows their edges.

A word's vector is pulled by its own edges, and pushed away as a negative by everyone else's.
Without that push, new words would become the best answer to every query. A model has no old edges,
but it knows how often each word stood on each side of a relation. So each pass over the new edges
also has made-up triples of old words, weighted to count as much as the old graph. Old rows are
frozen, so it does not matter that those triples are false.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.config.preparing import PrepareSettings
from mugdist.config.settings import METHOD_ROLES, Graph, GraphSettings, Settings, role_of
from mugdist.data.dataset import (
    WEIGHTED,
    Dataset,
    DatasetManifest,
    GraphEntry,
    Shard,
    Triples,
    with_weights,
)
from mugdist.data.sides import Sides
from mugdist.data.subsample import keeping_chances
from mugdist.data.vocabulary import Vocabulary
from mugdist.data.words import Ids, Words
from mugdist.links.names import Edges, relations_of
from mugdist.model.geometry import is_softmax
from mugdist.model.layout import RowLayout
from mugdist.model.model import Model
from mugdist.train.origin import FrozenStart

Floats = NDArray[np.float64]

# The negatives are the most frequent old words, and as many again that stand for all the others.
_NEGATIVES = 2**14
_MOST_MADE_UP = 2**17  # later passes repeat them, which bounds the old rows that are read
_BATCHES_PER_PASS = 4  # at the least, so that a few new edges still get many steps
# New words are drawn as negatives more often than their due, and the made-up triples then weigh
# less. A word is also a negative for its own edges, so its chance stays small.
_CHANCE_OF_A_NEW_WORD, _CHANCE_OF_ALL_NEW_WORDS = 5e-4, 0.2


class _GraphPart(NamedTuple):
    """One graph's triples, in the model's ids."""

    new: Edges
    made_up: Edges
    size: int  # how many made-up triples a pass has
    chances: Floats  # [n_words + n_new]: in proportion to each word's chance to be a negative


class Rehearsal(Dataset):
    """A dataset in memory, with a shard for each pass. Its last words are the new ones."""

    def __init__(self, model: Model, edges: Edges, new_words: int, asked: Settings) -> None:
        random, old_words = np.random.default_rng(asked.seed), len(model.words)
        graph_of = np.array([graph for graph, _ in model.relation_names])[edges.triples[:, 1]]
        self._parts = {}
        for graph in (graph for graph in model.graphs if graph in graph_of):
            own = Edges(*(each[graph_of == graph] for each in edges))
            self._parts[graph] = _part_of(model, graph, own, new_words, asked.of(graph), random)
        self.settings = _settings_for(asked, [*self._parts])

        stride = max(1, old_words // _NEGATIVES - 1)
        frequent = np.arange(old_words if stride == 1 else _NEGATIVES)
        sampled = np.setdiff1d(np.arange(len(frequent), old_words, stride), edges.triples[:, ::2])
        used = (each.triples[:, ::2].ravel() for p in self._parts.values() for each in p[:2])
        new = old_words + np.arange(new_words)
        self._ids = np.unique(np.concatenate([frequent, sampled, new, *used]))
        stands_for = np.isin(self._ids, np.append(frequent, new)) + stride * np.isin(
            self._ids, sampled
        )

        names = {g: [name for own, name in model.relation_names if own == g] for g in self._parts}
        self._first = {g: model.relation_ids[g, names[g][0]] // 2 for g in names}
        chances = {g: part.chances[self._ids] * stands_for for g, part in self._parts.items()}
        self.vocabulary = Vocabulary(
            words=Words.blank(len(self._ids)),
            corpus_count=np.zeros(len(self._ids), np.int64),
            member={graph: own > 0 for graph, own in chances.items()},
            degree=chances,
            relations=names,
        )
        self.manifest = DatasetManifest(
            fingerprint="",
            kg_fingerprint=None,
            settings=PrepareSettings(),
            words=len(self._ids),
            shared_words=0,
            graphs={g: self._entry(g, asked.of(g).epochs, len(names[g])) for g in self._parts},
        )

        layout = RowLayout.of(asked, self._parts)
        rows = np.array(layout.convert(model.rows[self._ids[:-new_words]], model.layout))
        for graph in (graph for graph in self._parts if is_softmax(asked.of(graph).loss)):
            # A softmax sums each word once, so a sampled one must count for those it stands for.
            column = layout.head_bias(graph) + 1
            rows[self._ids.searchsorted(sampled), column] = (
                np.log(stride) + model.rows[sampled][:, model.layout.head_bias(graph) + 1]
            )
        trained = np.repeat([graph in self._parts for graph, _ in model.relation_names], 2)
        self.start = FrozenStart(rows, np.asarray(model.relations)[trained], asked.seed, layout)

    def read(self, shard: Shard, weighted: bool = False) -> Triples:
        graph, number = shard.file.split()
        new, made_up, size, _ = self._parts[graph]
        places = (int(number) * size + np.arange(size)) % len(made_up.weights)
        triples = np.concatenate([new.triples, made_up.triples[places]])
        triples[:, ::2] = self._ids.searchsorted(triples[:, ::2])
        triples[:, 1] -= self._first[graph]
        weights = np.append(new.weights, made_up.weights[places]).astype(np.float32)
        return with_weights(triples.astype(np.int32), weights)

    def _entry(self, graph: Graph, passes: int, relations: int) -> GraphEntry:
        size = len(self._parts[graph].new.weights) + self._parts[graph].size
        shards = [Shard(file=f"{graph} {at}", triples=size, digest="") for at in range(passes)]
        return GraphEntry(
            sources=[],
            words=len(self._ids),
            relations=relations,
            shards=shards,
            read={WEIGHTED: size},
        )


def _settings_for(asked: Settings, graphs: list[Graph]) -> Settings:
    """The shards hold the passes, and the vocabulary's degrees hold the negatives' chances."""
    roles = {*map(role_of, graphs)}
    methods = (m for m in (asked.method, *METHOD_ROLES) if {*METHOD_ROLES[m]} == roles)
    own = {"epochs": 1, "distribution": "degree", "degree_power": 1, "subsample": 0}
    values = {f"graphs.{graph}.{key}": value for graph in graphs for key, value in own.items()}
    return asked.replace(values | {"method": next(methods)})


def _part_of(
    model: Model,
    graph: Graph,
    new: Edges,
    new_words: int,
    own: GraphSettings,
    random: np.random.Generator,
) -> _GraphPart:
    relations = np.array(relations_of(model, graph))
    sides, old_words = model.sides or _even_sides(model, graph), len(model.words)
    here = slice(sides.starts[2 * relations[0]], sides.starts[2 * relations[-1] + 2])
    degree = np.bincount(sides.words[here], sides.counts[here], old_words + new_words)
    old_triples = int(degree.sum()) // 2
    np.add.at(degree, new.triples[:, ::2], 1)
    kept = keeping_chances(degree, own.subsample)
    chances = np.ones(len(degree))
    if own.distribution == "degree":
        chances = (degree * kept) ** own.degree_power * (degree > 0)
    share = chances[old_words:].sum() / chances.sum()
    wanted = min(_CHANCE_OF_A_NEW_WORD * new_words, _CHANCE_OF_ALL_NEW_WORDS)
    chances[old_words:] *= (boost := max(1, wanted / share))

    size = max(min(len(new.weights), old_triples), _BATCHES_PER_PASS * own.batch_size // 2)
    made_up = _make_up(sides, relations, max(size, min(size * own.epochs, _MOST_MADE_UP)), random)
    # A softmax corrects for the negatives' chances by itself.
    weight = old_triples / size / (1 if is_softmax(own.loss) else boost)

    def thinned(triples: Ids, weights: Floats | float) -> Edges:
        return Edges(triples, weights * kept[triples[:, ::2]].prod(axis=1))

    return _GraphPart(thinned(*new), thinned(made_up, weight), size, chances)


def _make_up(sides: Sides, relations: Ids, size: int, random: np.random.Generator) -> Ids:
    """Return triples, [size, 3], with relations and words as frequent as in training."""
    totals = np.array([sides.of(2 * relation)[1].sum() for relation in relations])
    parts = []
    for relation, count in zip(
        relations, random.multinomial(size, totals / totals.sum()), strict=True
    ):
        if count:
            ends = (sides.of(2 * relation + 1), sides.of(2 * relation))
            heads, tails = (random.choice(w, count, p=n / n.sum()) for w, n in ends)
            parts.append(np.stack([heads, np.full(count, relation), tails], axis=1))
    return random.permutation(np.concatenate(parts))


def _even_sides(model: Model, graph: Graph) -> Sides:
    """Stand in for the sides that a model lacks: each word has had two triples, at random."""
    random, shape = np.random.default_rng(0), (len(model.relations), len(model.words))
    words = np.flatnonzero(model.members.get(graph, np.ones(shape[1], bool))).repeat(2)
    relations = np.array(relations_of(model, graph))
    columns = words, random.choice(relations, len(words)), random.permutation(words)
    return Sides.count([np.stack(columns, axis=1)], shape)
