"""The words' final ids: the most frequent first, and then in alphabetical order."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mugdist.config.settings import Graph
from mugdist.data.dataset import Triples
from mugdist.data.entities import Entities
from mugdist.data.knowledge import KnowledgeGraph
from mugdist.data.vocabulary import EntityTypes, Relation
from mugdist.data.words import Words


class Numbering:
    def __init__(
        self,
        entities: Entities,
        graphs: Sequence[KnowledgeGraph],
        corpus_count: Mapping[str, int],
        min_count: int,
    ) -> None:
        """Number the graphs' entities, and the corpus words that occur `min_count` times."""
        self.hashes = entities.hashes
        self._type_names, self._types = entities.type_names, entities.types
        count = len(entities.words)
        seen = pa.array([*corpus_count], pa.large_string())
        times = np.fromiter(corpus_count.values(), np.int64, len(seen))
        # Each corpus word's place among the entities, or after them if it is new.
        in_corpus = np.asarray(pc.index_in(entities.words, seen).fill_null(-1))
        places = np.full(len(seen), -1)
        places[in_corpus[in_corpus >= 0]] = np.flatnonzero(in_corpus >= 0)
        is_new = (places < 0) & (times >= min_count)
        places[is_new] = count + np.arange(is_new.sum())
        words, order = entities.words, np.arange(count, dtype=np.int32)
        if is_new.any():
            words = pa.concat_arrays([words, seen.filter(is_new)])
            order = np.asarray(pc.sort_indices(words)).astype(np.int32)

        uses, is_kept = np.zeros(len(words), np.int64), np.zeros(len(words), bool)
        uses[places[places >= 0]] = times[places >= 0]
        is_kept[places[times >= min_count]] = True
        for graph in graphs:
            uses[:count] += graph.uses
            is_kept[:count] |= graph.member
        order = order[is_kept[order]]
        order = order[np.argsort(-uses[order], kind="stable")]
        del uses

        ids = np.full(len(words), -1, np.int32)
        ids[order] = np.arange(len(order), dtype=np.int32)
        # Each entity's id. One that is only in false or withheld triples has -1.
        self.ids = ids[:count]
        self.corpus_count = np.zeros(len(order), np.int64)
        final = np.append(ids, -1)[places]
        self.corpus_count[final[final >= 0]] = times[final >= 0]
        is_frequent = times >= min_count
        frequent = seen.filter(is_frequent).to_pylist()
        self.corpus_ids = dict(zip(frequent, final[is_frequent].tolist(), strict=True))
        self.words, self.spellings = _as_words(words.take(order)), None
        if entities.spellings is not None:  # a corpus's word has none
            spelt = entities.spellings.take(pa.array(order, mask=order >= count))
            self.spellings = _as_words(spelt.fill_null(""))

    def renumbering(self, graph: KnowledgeGraph) -> Callable[[Triples], Triples]:
        """Return what gives triples their final ids, and -1 for a name that the graph lacks."""
        numbers = {name: at for at, name in enumerate(graph.relations)}
        relations = np.array([numbers.get(name, -1) for name in graph.stated.relations], np.int32)
        words = np.where(graph.member, self.ids, np.int32(-1))

        def renumber(triples: Triples) -> Triples:
            final = triples.copy()
            for column, ids in enumerate((words, relations, words)):
                final[:, column] = ids[triples[:, column]]
            return final

        return renumber

    def types(self, graphs: Mapping[Graph, KnowledgeGraph]) -> EntityTypes | None:
        if not self._type_names:
            return None
        of_word = np.full(len(self.words), -1, np.int16)
        of_word[self.ids[self.ids >= 0]] = self._types[self.ids >= 0]
        names, joins = [*self._type_names, ""], dict[Relation, list[tuple[str, str]]]()
        for name, graph in graphs.items():
            for head, relation, tail in sorted(graph.joins):
                pairs = joins.setdefault((name, graph.stated.relations[relation]), [])
                pairs.append((names[head], names[tail]))
        return EntityTypes(self._type_names, of_word, joins)


def _as_words(texts: pa.Array) -> Words:
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int64, len(texts) + 1)
    return Words.from_buffers(starts, np.frombuffer(data or b"", np.uint8))
