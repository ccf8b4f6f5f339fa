"""A trained model in memory, addressed by word and relation name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import COMPOSITIONS, KNOWLEDGE, SYNTAX, Composition, Graph
from mugdist.data.good_turing import GoodTuring
from mugdist.data.sides import Sides
from mugdist.data.vocabulary import WORDNET_HYPERNYM, EntityTypes, Relation
from mugdist.data.words import Ids, Words
from mugdist.files.text import Phrase
from mugdist.files.triples import SENSE
from mugdist.model.arrays import Array, in_float64
from mugdist.model.composition import compose
from mugdist.model.geometry import ARCHITECTURES, Architecture
from mugdist.model.layout import PAIR, RowLayout
from mugdist.model.manifest import Naming

HYPERNYM: Relation = (KNOWLEDGE, WORDNET_HYPERNYM)
ADJECTIVE_MODIFIER: Relation = (SYNTAX, "amod")
# Phrases by id are int64[n, 2], with these columns. A single word has -1 for its dependent.
DEPENDENT, ROOT = 0, 1


class LinkEnds(NamedTuple):
    """The words or phrases at one end of n links."""

    ids: Ids  # [n]; a phrase has its root's
    rows: Array  # [n, dim + 2]


def usable_compositions(
    relations: Sequence[Relation], hypernym: Relation = HYPERNYM
) -> tuple[Composition, ...]:
    """Return the compositions with which a model that has these relations can judge entailment."""
    if hypernym not in relations:
        return ()
    return COMPOSITIONS if ADJECTIVE_MODIFIER in relations else ("add",)


@dataclass(frozen=True, eq=False)
class Model:
    """Its weights are tensors, or else all NumPy's. Its methods return the same kind."""

    architecture: Architecture
    words: Words
    rows: Array  # float32[n_words, layout.width]
    relation_names: list[Relation]
    # float32[2 * n_names, n_parts, dim]. Each relation is followed by its reciprocal.
    relations: Array
    hypernym: Relation = HYPERNYM
    # Which words each graph has, bool[n_words]. A graph is missing if that was not recorded.
    members: Mapping[Graph, NDArray[np.bool_]] = field(default_factory=dict)
    types: EntityTypes | None = None
    spellings: Words | None = None  # as `Vocabulary` has them
    recorded_naming: Naming | None = None
    sides: Sides | None = None
    good_turing_weight: float = 0
    # float32[n_names, 2, n_knots]: ascending scores, and the probability of a link at each. They
    # are NaN for a graph without validation triples.
    probabilities: NDArray[np.float32] | None = None

    @classmethod
    def of_vectors(cls, words: Sequence[str], vectors: NDArray[np.float32]) -> Self:
        """Return a model without biases or relations, from vectors [n_words, dim]."""
        import torch

        rows = torch.nn.functional.pad(torch.from_numpy(vectors), (0, PAIR))
        unused = ARCHITECTURES.find("DistMult")
        relations = torch.empty(0, len(unused.parts), vectors.shape[1])
        return cls(unused, Words.of(words), rows, [], relations)

    def in_numpy(self) -> Self:
        """Return the same model with NumPy's arrays, which share its tensors' memory."""
        rows, relations = (cast(Array, np.asarray(each)) for each in (self.rows, self.relations))
        return replace(self, rows=rows, relations=relations)

    @cached_property
    def graphs(self) -> tuple[Graph, ...]:
        return tuple(dict.fromkeys(graph for graph, _ in self.relation_names))

    @cached_property
    def naming(self) -> Naming:
        """An older model does not record it, and then its words have to show it."""
        if self.recorded_naming:
            return self.recorded_naming
        text = self.words.text.tobytes().decode(errors="replace")
        has_senses = re.search(SENSE.pattern, text, re.MULTILINE)
        return Naming(keep_case=text != text.lower(), keep_senses=bool(has_senses))

    @cached_property
    def layout(self) -> RowLayout:
        shared = RowLayout(dim=self.relations.shape[-1])
        return shared if self.rows.shape[1] == shared.width else shared._replace(graphs=self.graphs)

    @cached_property
    def good_turing(self) -> dict[Graph, GoodTuring]:
        """Return the offsets of the graphs that have them."""
        if not (self.sides and self.good_turing_weight):
            return {}
        [trained] = self.sides.judged
        return {
            graph: GoodTuring(self.sides, int(is_member[:trained].sum()), self.good_turing_weight)
            for graph, is_member in self.members.items()
            if graph != SYNTAX
        }

    @property
    def vectors(self) -> Array:
        """Return the word vectors without their biases, float32[n_words, dim]."""
        return self.rows[:, : self.layout.dim]

    @property
    def ids(self) -> Mapping[str, int]:
        return self.words.ids

    @cached_property
    def relation_ids(self) -> dict[Relation, int]:
        """Return each relation's row in `relations`. The next row is its reciprocal's."""
        return {relation: 2 * number for number, relation in enumerate(self.relation_names)}

    @property
    def compositions(self) -> tuple[Composition, ...]:
        return usable_compositions(self.relation_names, self.hypernym)

    @property
    def can_compose(self) -> bool:
        """Tell whether it has the relation that every composition but `add` needs."""
        return ADJECTIVE_MODIFIER in self.relation_ids

    def knows(self, words: Sequence[str]) -> bool:
        return all(word in self.ids for word in words)

    def as_known(self, phrase: Phrase) -> Phrase:
        """Return the phrase as one word if the model has it as one, such as `new york`."""
        return (name,) if (name := " ".join(phrase)) in self.ids else phrase

    def word_rows(self, words: Sequence[str], graph: Graph | None = None) -> Array:
        """Return the rows of these words, as `rows_at` does."""
        ids = self.ids
        return self.rows_at([ids[word] for word in words], graph)

    def rows_at(self, ids: Ids | list[int], graph: Graph | None = None) -> Array:
        """Return the rows with these ids, float64[n, dim + 2].

        They are float64 so that no answer depends on the order of a float32 sum. The biases are
        those of `graph`, which by default is the graph of the hypernym relation.
        """
        rows = self.rows[np.array(ids, np.int64)]
        return in_float64(self.layout.seen_by(graph or self.hypernym[0], rows))

    def relation(self, name: Relation, reverse: bool = False) -> Array:
        """Return the parameters of this relation or of its reciprocal, float64[n_parts, dim]."""
        return in_float64(self.relations[self.relation_ids[name] + reverse])

    def offsets(self, side: int, ids: Ids) -> NDArray[np.float32]:
        """Return what each of these words adds to the score of a link on this side, [n]."""
        own = self.good_turing.get(self.relation_names[side // 2][0])
        return own.offsets(side, ids) if own else np.zeros(len(ids), np.float32)

    def link_scores(self, heads: LinkEnds, number: int, tails: LinkEnds) -> Array:
        """Return the score of each link, float64[n], under the row `number` of `relations`.

        It is the mean of the triple's score and its reciprocal's, with the offsets of both ends, so
        it is the same from either end.
        """
        there, back = (in_float64(self.relations[at]) for at in (number, number ^ 1))
        score = self.architecture.score
        both = score(heads.rows, there, tails.rows) + score(tails.rows, back, heads.rows)
        offsets = self.offsets(number ^ 1, heads.ids) + self.offsets(number, tails.ids)
        scores: Array = both / 2 + offsets
        return scores

    def link_ends(self, ids: Ids, side: int) -> LinkEnds:
        return LinkEnds(ids, self.rows_at(ids, self.relation_names[side // 2][0]))

    def phrase_rows(
        self,
        phrases: Sequence[Phrase],
        composition: Composition,
        name: Relation | None = ADJECTIVE_MODIFIER,
        graph: Graph | None = None,
    ) -> Array:
        """Return one composed row for each phrase, float64[n, dim + 2].

        The last word of a phrase is its root. A phrase of one word gets that word's row.
        """
        ids = np.array([self.phrase_ids(phrase) for phrase in phrases], np.int64).reshape(-1, 2)
        return self.composed_rows(ids, composition, name, graph)

    def phrase_ids(self, phrase: Phrase) -> tuple[int, int]:
        return self.ids[phrase[0]] if len(phrase) > 1 else -1, self.ids[phrase[-1]]

    def composed_rows(
        self, phrases: Ids, composition: Composition, name: Relation | None, graph: Graph | None
    ) -> Array:
        """Do what `phrase_rows` does, for phrases by id."""
        rows = self.rows_at(phrases[:, ROOT], graph)
        if len(pairs := np.flatnonzero(phrases[:, DEPENDENT] >= 0)):
            dependents = self.rows_at(phrases[pairs, DEPENDENT], graph)
            relation = self.relation(name) if name and composition != "add" else None
            rows[pairs] = compose(composition, self.architecture, rows[pairs], relation, dependents)
        return rows

    def entailment_scores(
        self, premises: Sequence[Phrase], conclusions: Sequence[Phrase], composition: Composition
    ) -> Array:
        """Return the score of each premise with its conclusion, float64[n].

        A premise entails its conclusion where sigmoid(score) >= 0.5.
        """
        return self.architecture.score(
            self.phrase_rows(premises, composition),
            self.relation(self.hypernym),
            self.phrase_rows(conclusions, composition),
        )
