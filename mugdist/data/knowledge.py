"""The knowledge graphs as they will be stored: read, numbered, closed, thinned and split.

Their triples are in DuckDB or in scratch files. Only what is known of each word stays in memory.
"""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mugdist.config.preparing import PrepareSettings
from mugdist.config.settings import Graph, title_of
from mugdist.data import advice, engine
from mugdist.data.closure import implied_triples
from mugdist.data.dataset import WEIGHTED, Occurrences, Triples, with_weights
from mugdist.data.engine import Database
from mugdist.data.entities import Entities, Ids, Names, to_words, without_senses
from mugdist.data.holdout import Keys, Withheld, held_out_pairs
from mugdist.data.inputs import GraphFiles
from mugdist.data.statements import StatedGraph, read_graph
from mugdist.data.vocabulary import WORDNET_HYPERNYM
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.files.triples import SPLITS, Split
from mugdist.numerics import hashing
from mugdist.progress import Progress

# `calibrate` needs edges that the model has not seen, so WordNet always holds a few out.
_WORDNET_SHARES = (0.0025, 0.0)
_BYTES_PER_WORD = 100  # at the least, with names of ten characters
_FATES = {
    "held_out_triples": "in the held-out files too",
    "contradicted_triples": "marked false too",
    "withheld_triples": "withheld",
}
_TRIPLE = "head, relation, tail"
_NO_TRIPLES: Triples = np.empty((0, 3), np.int32)


@dataclass
class KnowledgeGraph:
    """One graph. Its words are entities' numbers, and its relations those of `stated`."""

    stated: StatedGraph
    uses: NDArray[np.int64]  # [n_entities]: in training triples, with their repeats
    member: NDArray[np.bool_]  # [n_entities]; held-out triples count too
    relation_uses: Counter[int] = field(default_factory=Counter)  # 0 if it is only held out
    training: list[Path] = field(default_factory=list)  # scratch files of distinct triples
    held_out: dict[Split, Triples] = field(default_factory=dict)
    false: dict[Split, Triples] = field(default_factory=dict)
    joins: set[tuple[int, int, int]] = field(default_factory=set)  # head type, relation, tail type
    types: dict[str, int] = field(default_factory=dict)  # these three are `GraphEntry`'s
    read: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)

    @property
    def relations(self) -> list[str]:
        return sorted(self.stated.relations[number] for number in self.relation_uses)


def read_knowledge(
    files: GraphFiles,
    settings: PrepareSettings,
    scratch: Path,
    has_corpus: bool,
    most_rows: int | None = None,
) -> tuple[Entities, dict[Graph, KnowledgeGraph]]:
    """Read all graphs. With `most_rows`, only so many are taken from the start of each file."""
    withheld = Withheld([*map(Path, settings.withhold)], [*map(Path, settings.withhold_words)])
    with engine.connect(scratch / "spilled") as database:
        names, stated = Names(database, settings), {}
        for graph, inputs in files.items():
            folder = scratch / f"stated-{graph}"
            stated[graph] = read_graph(inputs, settings, database, names, folder, most_rows)
        with Progress("numbering the words"):
            _account_for_names(names, [*stated.values()])
            senses = names.senses() if settings.closure else None
            entities, entity_of = names.number()
        _require_memory(len(entities.words))
        if withheld:
            withheld.bind(database, *_entities_with(withheld.forms, entities))
        builder = _Builder(database, settings, entities, entity_of, senses, withheld)
        graphs = {graph: builder.build(graph, each) for graph, each in stated.items()}
    relations = {name for graph in graphs.values() for name in graph.stated.relations}
    for name in (name for name in settings.closure if name not in relations):
        hint = suggestion(name, sorted(relations))
        raise MugdistError(f"--closure: no graph has {quoted(name)}; {hint}")
    withheld.warn_of_idle_files()
    is_whole = not (most_rows and (settings.wordnet or any(s.is_cut for s in stated.values())))
    lacks_hypernym = is_whole and (settings.hypernym or WORDNET_HYPERNYM) not in relations
    for each in graphs.values():
        _check(each, entities, settings, has_corpus, lacks_hypernym)
    return entities, graphs


def _require_memory(words: int) -> None:
    if (needed := words * _BYTES_PER_WORD) > (allowed := engine.job_memory()):
        raise MugdistError(
            f"the knowledge graphs have {words:,} words, which need about {needed / 1e9:.1f} GB "
            f"while they are prepared, but {allowed / 1e9:.1f} GB are allowed; ask for more memory "
            "(sbatch --mem)"
        )


def _account_for_names(names: Names, graphs: list[StatedGraph]) -> None:
    typed = [graph for graph in graphs if names.has_types(graph.ids)]
    if typed:
        apart = names.keep_types_apart([file for graph in typed for file in graph.files])
        typed[0].findings["kept_apart"] = apart
    for graph in graphs:
        graph.findings |= names.merged(graph.ids)


def _entities_with(forms: list[str], entities: Entities) -> tuple[NDArray[np.int64], list[str]]:
    """Return the entities that are spelt like one of `forms`, in any case, sense or type."""
    plain = pc.replace_substring(without_senses(to_words(entities.words, False)), "_", " ")
    prefixes = [f"{name.replace('_', ' ')}:" for name in entities.type_names]
    found, matched = [], []
    for spellings in (forms, [prefix + form for prefix in prefixes for form in forms]):
        places = np.asarray(pc.index_in(plain, pa.array(spellings, plain.type)).fill_null(-1))
        found.append(np.flatnonzero(places >= 0))
        matched += [forms[place % len(forms)] for place in places[found[-1]]]
    return np.concatenate(found), matched


class _Builder:
    """Takes a graph through its stages, in the tables that `_load` and `_drop_repeats` make."""

    def __init__(
        self,
        database: Database,
        settings: PrepareSettings,
        entities: Entities,
        entity_of: Ids,
        senses: Ids | None,
        withheld: Withheld,
    ) -> None:
        self._database, self._settings, self._withheld = database, settings, withheld
        self._entities, self._entity_of, self._senses = entities, entity_of, senses
        self._key = hashing.stream_key(settings.seed, hashing.Purpose.SPLIT)

    def build(self, name: Graph, stated: StatedGraph) -> KnowledgeGraph:
        count, database, settings = len(self._entities.words), self._database, self._settings
        graph = KnowledgeGraph(stated, np.zeros(count, np.int64), np.zeros(count, bool))
        shares = settings.held_out_shares or (_WORDNET_SHARES if stated.is_wordnet else None)
        shares = None if stated.has_held_out_files else shares
        with Progress(f"loading the {title_of(name)}", stated.rows, "triples") as progress:
            self._load(graph, progress)
        if stated.has_held_out_files and not settings.keep_held_out:
            self._remove_held_out(graph)
        if graph.false:
            self._remove_false(graph)
        if settings.closure and not stated.is_wordnet:
            self._close(graph)
        if self._withheld:
            removed = (self._withheld.remove_from(database, table) for table in ("stated", "held"))
            graph.dropped["withheld_triples"] = sum(removed)
        with Progress("dropping repeated triples"):
            self._drop_repeats(graph)
        with Progress("splitting"):
            pairs = held_out_pairs(database, shares) if shares else {}
        self._collect(graph, pairs)
        stated.show_first_triples(lambda ids: self._entities.named(self._entity_of[ids]))
        if shares:
            self._split_false(graph, shares)
        database.execute("drop table triples; drop table held; drop table untrue")
        return graph

    def _load(self, graph: KnowledgeGraph, progress: Progress) -> None:
        """Put true triples in `stated` for training or in `held`, and false ones in `untrue`."""
        columns = "head integer, relation integer, tail integer"
        extras = ", weight float" * graph.stated.is_weighted
        extras += ", head_sense integer, tail_sense integer" * (self._senses is not None)
        self._database.execute(f"""create table stated ({columns}, pair ubigint {extras});
                                   create table held ({columns}, split text, place bigint);
                                   create table untrue ({columns})""")
        for split, ids, weights, is_true in graph.stated.blocks():
            triples = self._as_entities(ids)
            if not is_true.all():
                earlier = graph.false.get(split, _NO_TRIPLES)
                graph.false[split] = np.concatenate([earlier, triples[~is_true]])
                engine.insert(self._database, "untrue", **_columns_of(triples[~is_true]))
            if split == "train":
                self._insert("stated", ids[is_true], None if weights is None else weights[is_true])
            else:
                places = progress.done + np.flatnonzero(is_true)
                named, label = _columns_of(triples[is_true]), pa.repeat(split, len(places))
                engine.insert(self._database, "held", **named, split=label, place=places)
            progress.advance(len(ids))

    def _as_entities(self, ids: Triples) -> Triples:
        return np.stack([self._entity_of[ids[:, 0]], ids[:, 1], self._entity_of[ids[:, 2]]], axis=1)

    def _insert(self, table: str, ids: Triples, weights: NDArray[np.float32] | None = None) -> None:
        """Add triples, given by the ids of their names."""
        triples = self._as_entities(ids)
        columns = _columns_of(triples) | {"pair": self._pair_keys(triples)}
        if weights is not None:
            columns["weight"] = weights
        if self._senses is not None:
            columns |= {
                "head_sense": self._senses[ids[:, 0]],
                "tail_sense": self._senses[ids[:, 2]],
            }
        engine.insert(self._database, table, **columns)

    def _pair_keys(self, triples: Triples) -> Keys:
        """Return a random key that depends on the seed and on the two words, in either order."""
        hashes = self._entities.hashes
        return hashing.draws(self._key, (hashes[triples[:, 0]] + hashes[triples[:, 2]]).view("i8"))

    def _remove_held_out(self, graph: KnowledgeGraph) -> None:
        database, is_held = self._database, f"({_TRIPLE}) in (select {_TRIPLE} from held)"
        query = f"select count(distinct ({_TRIPLE})) from stated semi join held using ({_TRIPLE})"
        if distinct := engine.count(database, query):
            repeats = engine.count(database, f"delete from stated where {is_held}") - distinct
            graph.dropped.update(held_out_triples=distinct, repeated_triples=repeats)
            graph.read.update(triples=repeats)

    def _remove_false(self, graph: KnowledgeGraph) -> None:
        query = f"delete from stated where ({_TRIPLE}) in (select {_TRIPLE} from untrue)"
        if contradicted := engine.count(self._database, query):
            graph.dropped["contradicted_triples"] = contradicted

    def _close(self, graph: KnowledgeGraph) -> None:
        """Add the implied triples. Chains are followed by sense, so that none mixes two."""
        database, stated = self._database, graph.stated
        if stated.is_weighted:
            raise MugdistError(
                f"{stated.path}: has weights, but --closure has none for the triples that it adds; "
                "to leave them out, give --columns weight=-, or - in their place"
            )
        database.execute("create table implied as from stated limit 0")
        for number, name in enumerate(stated.relations):
            subject = f"{stated.path}: the closure of {name}"
            if name in self._settings.closure:
                for triples in implied_triples(database, number, subject):
                    self._insert("implied", triples)
        query = f"""insert into stated from implied anti join held using ({_TRIPLE})
                    anti join untrue using ({_TRIPLE}) where head != tail"""
        graph.read["implied_triples"] = engine.count(database, query)
        database.execute("drop table implied")

    def _drop_repeats(self, graph: KnowledgeGraph) -> None:
        """Make `triples`, in which a repeated triple has its largest weight."""
        database, stated = self._database, graph.stated
        if not ((rows := engine.count(database, "select count(*) from stated")) or stated.is_cut):
            fate = " or ".join(_FATES[kind] for kind in _FATES if graph.dropped[kind]) or "false"
            raise MugdistError(f"{stated.path}: all of its training triples are {fate}")
        weight = ", max(weight) as weight" * stated.is_weighted
        query = f"""create table triples as
                    select {_TRIPLE}, pair, count(*)::integer as times {weight}
                    from stated group by all"""
        graph.dropped.update(repeated_triples=rows - engine.count(database, query))
        graph.read.update(triples=rows)
        database.execute("drop table stated")

    def _collect(self, graph: KnowledgeGraph, pairs: dict[Split, Keys]) -> None:
        """Write the training triples to scratch, and count their words."""
        stated, held = graph.stated, {split: [_NO_TRIPLES] for split in SPLITS[1:]}
        for batch in engine.stream(self._database, "from triples"):
            triples, keys = _triples_of(batch), np.asarray(batch["pair"])
            is_trained = np.ones(len(keys), bool)
            for split, chosen in ((s, each) for s, each in pairs.items() if len(each)):
                near = np.flatnonzero((keys >= chosen[0]) & (keys <= chosen[-1]))
                taken = near[chosen[chosen.searchsorted(keys[near])] == keys[near]]
                is_trained[taken] = False
                held[split].append(triples[taken])
            self._count(graph, triples[is_trained], np.asarray(batch["times"])[is_trained])
            if stated.is_weighted:  # a mean of 1 lets the same settings suit weights in any unit
                triples = with_weights(triples, np.asarray(batch["weight"]) / stated.mean_weight)
            graph.training.append(stated.folder / f"training-{len(graph.training)}.npy")
            np.save(graph.training[-1], triples[is_trained])
        for split, parts in held.items():
            query = f"select {_TRIPLE} from held where split = ? order by place"
            parts += map(_triples_of, engine.stream(self._database, query, [split]))
            if len(triples := np.concatenate(parts)):
                graph.held_out[split] = self._in_random_order(graph, triples) if pairs else triples
                graph.read["triples"] -= len(triples) if pairs else 0
                graph.member[triples[:, ::2]] = True
                graph.relation_uses.update(dict.fromkeys(np.unique(triples[:, 1]).tolist(), 0))
        graph.member |= graph.uses > 0
        if names := self._entities.type_names:
            words = np.bincount(self._entities.types[graph.member] + 1, minlength=1 + len(names))
            graph.types = {name: int(n) for name, n in zip(names, words[1:], strict=True) if n}
        if stated.is_weighted:
            graph.read[WEIGHTED] = graph.read["triples"]

    def _count(self, graph: KnowledgeGraph, triples: Triples, times: Ids) -> None:
        for side in (0, 2):
            np.add.at(graph.uses, triples[:, side], times.astype(np.int64))
        uses = np.bincount(triples[:, 1])
        graph.relation_uses.update({int(at): int(uses[at]) for at in np.flatnonzero(uses)})
        if self._entities.type_names:
            heads, tails = self._entities.types[triples[:, ::2].T]
            kinds = pa.table({"head": heads, "relation": triples[:, 1], "tail": tails})
            distinct = kinds.group_by(kinds.column_names).aggregate([])
            graph.joins.update(map(tuple, _triples_of(distinct).tolist()))

    def _in_random_order(self, graph: KnowledgeGraph, triples: Triples) -> Triples:
        """Shuffle the triples, whatever order they come in."""
        by_name = np.argsort(np.argsort(np.array(graph.stated.relations, object)))
        order = np.lexsort((triples[:, 0], by_name[triples[:, 1]], self._pair_keys(triples)))
        return triples[order]

    def _split_false(self, graph: KnowledgeGraph, shares: tuple[float, float]) -> None:
        """Divide false triples between valid and test, since training has no use for them."""
        if "train" in graph.false and any(shares):
            shuffled = self._in_random_order(graph, np.unique(graph.false["train"], axis=0))
            cut = round(len(shuffled) * shares[0] / sum(shares))
            graph.false = {"valid": shuffled[:cut], "test": shuffled[cut:]}


def _columns_of(triples: Triples) -> dict[str, NDArray[Any]]:
    return dict(zip(("head", "relation", "tail"), triples.T, strict=True))


def _triples_of(rows: pa.RecordBatch | pa.Table) -> Triples:
    return np.stack([np.asarray(rows[name]) for name in ("head", "relation", "tail")], axis=1)


def _check(
    graph: KnowledgeGraph,
    entities: Entities,
    settings: PrepareSettings,
    has_corpus: bool,
    lacks_hypernym: bool,
) -> None:
    """Record what is only held out, and warn if the graph seems to have been misread."""
    stated, members = graph.stated, np.flatnonzero(graph.member)
    if not stated.is_cut:  # beyond its start, a long file may train any word
        unused = members[graph.uses[members] == 0]
        idle = [stated.relations[at] for at, uses in graph.relation_uses.items() if not uses]
        stated.findings["held_out_words"] = Occurrences.of(entities.named(unused[:3]), len(unused))
        stated.findings["held_out_relations"] = Occurrences.of(sorted(idle))
    hypernym = settings.hypernym or WORDNET_HYPERNYM
    suspects = pa.array([hypernym, *advice.CELL_ERRORS], pa.large_string())
    found = np.flatnonzero(np.asarray(pc.is_in(entities.words, suspects)) & graph.member)
    sample = np.union1d(members[:: 1 + len(members) // advice.SAMPLED_WORDS], found)
    words = advice.WordSample(entities.named(sample), len(members), has_types=bool(graph.types))
    if "relation" in stated.order and hypernym in words.some and hypernym not in graph.relations:
        entity = sample[words.some.index(hypernym)]
        is_head = any(entity in np.load(path)[:, 0] for path in graph.training)
        advice.blame_order(stated.path, stated.order, is_head, settings)
    else:
        advice.check_graph(
            stated.path, words, graph.relations, settings, has_corpus, lacks_hypernym
        )
