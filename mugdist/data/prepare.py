"""`prepare`, which turns knowledge graphs and a corpus into one dataset.

Raw text is parsed first. Then come three passes, each shared among the ranks. The first reads and
counts the input. The second gives the triples their final ids and deals them into buckets. The
third sorts each bucket into a shard. Memory use depends on the sizes of the vocabulary and of one
shard.
"""

import itertools
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mugdist.cluster.team import Team
from mugdist.config.settings import KNOWLEDGE, SYNTAX, Graph
from mugdist.data import advice
from mugdist.data.dataset import (
    WEIGHTED,
    Account,
    Dataset,
    DatasetManifest,
    GraphEntry,
    Input,
    PrepareSettings,
    Shard,
    Triples,
    corpus_account,
    decode_shard,
    with_weights,
    write_shard,
)
from mugdist.data.fingerprints import dataset_fingerprint, graph_fingerprint, knowledge_fingerprint
from mugdist.data.inputs import GraphSources, Splits, examine_inputs
from mugdist.data.knowledge import KnowledgeReader
from mugdist.data.parses import Parses, default_parses, parse_texts
from mugdist.data.scan import Piece, Scanner, Tally
from mugdist.data.shuffle import Shuffle
from mugdist.data.vocabulary import WORDNET_HYPERNYM, Vocabulary, graph_number
from mugdist.data.words import Words
from mugdist.disk.lock import sole_folder
from mugdist.disk.storage import (
    refresh,
    sync_and_checksum,
)
from mugdist.errors import MugdistError
from mugdist.files.corpus import Source
from mugdist.files.text import normalise_word
from mugdist.files.triples import Split
from mugdist.numerics import hashing


def prepare(
    kg: GraphSources,
    corpus: Sequence[Path],
    out: Path,
    settings: PrepareSettings,
    team: Team,
    parses: Path | None = None,
) -> DatasetManifest:
    """Write the dataset to `out`, and return its manifest.

    Every rank must call this together. `parses` is the folder in which the parses of raw text are
    cached.
    """
    splits, sources, pipeline = team.leader(lambda: examine_inputs(kg, corpus, settings))
    texts = [source.path for source in sources if source.format == "text"]
    parses = parses or default_parses(out)
    if texts and parses.resolve().is_relative_to(out.resolve()):
        raise MugdistError(f"{parses}: the parses cannot be kept inside --out; give --parses")
    with ExitStack() as leader_only:
        folder = team.leader(lambda: leader_only.enter_context(sole_folder(out)))
        refresh(folder)
        job = _Preparation(splits, sources, folder, settings, team)
        # The graphs are read first, so that their mistakes show before hours of parsing.
        team.leader(job.scan_graphs)
        if pipeline:
            job.parses = parse_texts(texts, settings.corpus_dialect, pipeline, parses, team)
        tallies = team.each(job.scan_corpus)
        team.each(lambda: job.deal(tallies))
        written = team.each(job.write_shards)
        manifest = team.leader(lambda: job.finish(written))
        team.leader(leader_only.close)
    return manifest


@dataclass
class _Written:
    """One process's output for one graph."""

    degree: np.ndarray  # int64[n_words]
    shards: list[Shard] = field(default_factory=list)
    held_out: dict[Split, Shard] = field(default_factory=dict)
    false: dict[Split, Shard] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)


class _Preparation:
    def __init__(
        self,
        splits: Splits,
        sources: Sequence[Source],
        folder: Path,
        settings: PrepareSettings,
        team: Team,
    ) -> None:
        self.parses = Parses({})
        self._splits = splits
        self._corpus = corpus = [source.path for source in sources]
        self._titles = [source.title for source in sources]
        self._extracted = {source.path: source for source in sources if source.is_extracted}
        # The vocabulary has columns for `kg` and `syntax` even if the dataset lacks one of them.
        of_knowledge = {graph: [*files.values()] for graph, files in splits.items()}
        self._sources = (of_knowledge or {KNOWLEDGE: []}) | {SYNTAX: corpus}
        self._folder = folder
        self._scratch = folder / "scratch"
        self._settings = settings
        self._team = team
        self._scanner = Scanner(self._scratch / f"parsed-{team.rank}", settings)
        self._total = Tally()
        self._reader: KnowledgeReader  # only the leader has one
        self._words: list[str] = []
        self._shuffles: dict[Graph, Shuffle] = {}
        self._held_out: dict[tuple[Graph, Split], list[Triples]] = {}

    def scan_graphs(self) -> None:
        self._scratch.mkdir()
        reader = self._reader = KnowledgeReader(self._settings)
        for graph, files in self._splits.items():
            self._scanner.scan_graph(graph, reader.read(graph, files))
            if not any(self._scanner.tally.kg_count[graph].values()):
                fate = "in the held-out files too" if reader.held_out[graph] else "withheld"
                raise MugdistError(f"{files['train']}: all of its training triples are {fate}")
            if not np.float32(self._scanner.tally.weights.get(graph, 1)):
                raise MugdistError(f"{files['train']}: all of its weights are 0")
        reader.check_options()
        tally, has_corpus = self._scanner.tally, bool(self._corpus)
        for graph, files in self._splits.items():
            order = reader.readings[graph].order
            advice.check_graph(graph, files["train"], order, tally, self._settings, has_corpus)

    def scan_corpus(self) -> Tally:
        if self._corpus:
            rank, size = self._team.rank, self._team.size
            self._scanner.scan_corpus(self._corpus, rank, size, self.parses.files, self._extracted)
        return self._scanner.tally

    def deal(self, tallies: list[Tally]) -> None:
        """Choose the vocabulary, renumber this rank's triples, and add them to the shuffles."""
        for tally in tallies:
            self._total.add(tally)
        if self._corpus:
            advice.require_words(self._corpus[0], self._total)
        self._words = self._choose_words()
        self._shuffles = {
            graph: self._shuffle(graph) for graph, files in self._sources.items() if files
        }
        tables = self._renumbering()
        starts = self._starts()
        for piece, triples in self._scanner.replay():
            words, relations = tables[piece.graph]
            heads, labels, tails, *weights = triples.T
            triples = np.stack([words[heads], relations[labels], words[tails]], axis=1)
            if weights:  # a mean of 1 lets the same settings suit weights in any unit
                mean = self._total.weights[piece.graph] / self._triples_read(piece.graph)
                triples = with_weights(triples, weights[0].view(np.float32) / np.float32(mean))
            if piece.split == "train":
                kept = np.flatnonzero((triples >= 0).all(axis=1))
                self._shuffles[piece.graph].add(triples[kept], starts[piece] + kept)
            else:
                self._held_out.setdefault((piece.graph, piece.split), []).append(triples)
        for shuffle in self._shuffles.values():
            shuffle.flush()

    def write_shards(self) -> dict[Graph, _Written]:
        written = {graph: _Written(np.zeros(len(self._words), np.int64)) for graph in self._sources}

        def write(graph: Graph, name: str, triples: Triples) -> Shard:
            path = self._folder / f"{graph}-{name}.h5"
            shard = write_shard(path, triples)
            written[graph].files |= sync_and_checksum(path)
            return shard

        refresh(*(self._scratch / graph for graph in self._shuffles))
        for graph, shuffle in self._shuffles.items():
            for bucket in range(self._team.rank, shuffle.buckets, self._team.size):
                if len(triples := shuffle.take(bucket, self._team.size)):
                    written[graph].shards.append(write(graph, f"{bucket:05d}", triples))
                    np.add.at(written[graph].degree, triples[:, ::2].ravel(), 1)
        for (graph, split), parts in self._held_out.items():
            written[graph].held_out[split] = write(graph, split, np.concatenate(parts))
        return written

    def finish(self, written: list[dict[Graph, _Written]]) -> DatasetManifest:
        refresh(self._folder)
        shutil.rmtree(self._scratch)
        vocabulary = self._vocabulary(written)
        files = vocabulary.write(self._folder)
        graphs = {}
        for graph in self._shuffles:
            parts = [by_graph[graph] for by_graph in written]
            if graph != SYNTAX:
                self._write_false(graph, vocabulary, parts[0])
            graphs[graph] = self._graph_entry(graph, vocabulary, parts)
            files |= {name: digest for part in parts for name, digest in part.files.items()}
        manifest = DatasetManifest(
            files=dict(sorted(files.items())),
            fingerprint=dataset_fingerprint(files, graphs.values()),
            kg_fingerprint=knowledge_fingerprint(
                [self._fingerprint(graph, graphs[graph], vocabulary) for graph in self._splits]
            ),
            settings=self._settings,
            words=len(vocabulary),
            shared_words=int((vocabulary.words_of(self._splits) & vocabulary.member[SYNTAX]).sum()),
            graphs=graphs,
        )
        manifest.write(self._folder)
        if self._corpus:
            advice.check_corpus(self._corpus[0], vocabulary.relations[SYNTAX])
            words = [*itertools.compress(vocabulary.words, vocabulary.member[SYNTAX])]
            advice.warn_if_absurd(self._corpus[0], words, vocabulary.relations[SYNTAX], "--corpus-")
        advice.check_added_triples(vocabulary.relations[SYNTAX], self._settings)
        advice.warn_of_few_shared_words(dataset := Dataset(self._folder))
        advice.warn_of_stated_triples(dataset)
        return manifest

    def _write_false(self, graph: Graph, vocabulary: Vocabulary, written: _Written) -> None:
        """Write the false triples that can be scored, since the graph has their three names."""
        if not any((false := self._reader.readings[graph].false).values()):
            return
        words = {w: at for at, w in enumerate(self._words) if w in self._total.kg_count[graph]}
        relations = {name: at for at, name in enumerate(vocabulary.relations[graph])}
        for split, triples in false.items():
            ids = (
                (words.get(h, -1), relations.get(r, -1), words.get(t, -1)) for h, r, t in triples
            )
            if known := [triple for triple in ids if min(triple) >= 0]:
                path = self._folder / f"{graph}-{split}-false.h5"
                written.false[split] = write_shard(path, np.array(known, np.int32))
                written.files |= sync_and_checksum(path)

    def _account(self, graph: Graph) -> Account:
        total = self._total
        if graph != SYNTAX:
            return self._reader.readings[graph].account(
                total.kg_count[graph], total.relations[graph]
            )
        inputs = [
            Input.of(path.name, "corpus", title, total.first_arcs.get(number, []))
            for number, (path, title) in enumerate(zip(self._corpus, self._titles, strict=True))
        ]
        return corpus_account(inputs, total.corpus["masked"])

    def _is_frequent(self, word: str) -> bool:
        return self._total.corpus_count[word] >= self._settings.min_count

    def _choose_words(self) -> list[str]:
        in_corpus, in_kg = self._total.corpus_count, Counter[str]()
        for counts in self._total.kg_count.values():
            in_kg.update(counts)
        words = {*filter(self._is_frequent, in_corpus), *in_kg}
        return sorted(words, key=lambda word: (-in_corpus[word] - in_kg[word], word))

    def _renumbering(self) -> dict[Graph, tuple[Triples, Triples]]:
        """Return, for each graph, two arrays that map provisional ids to final ids.

        The first is for words and the second for relations. A triple that gets an id of -1 is
        dropped.
        """
        final = {word: index for index, word in enumerate(self._words)}
        words = [
            normalise_word(spelling, self._settings.keep_case)
            for spelling in self._scanner.spellings
        ]
        in_kg = np.array([final.get(word, -1) for word in words], np.int32)
        in_syntax = np.where([self._is_frequent(word) for word in words], in_kg, -1)
        tables = {}
        for graph in self._sources:
            ids = in_syntax if graph == SYNTAX else in_kg
            numbers = {name: i for i, name in enumerate(sorted(self._total.relations[graph]))}
            relations = [numbers.get(name, -1) for name in self._scanner.relations]
            tables[graph] = (ids, np.array(relations, np.int32))
        return tables

    def _starts(self) -> dict[Piece, int]:
        """Return each piece's position in the whole input, which is the same for any team size."""
        pieces = sorted(self._total.pieces)
        starts = itertools.accumulate((piece.triples for piece in pieces), initial=0)
        return dict(zip(pieces, starts, strict=False))

    def _triples_read(self, graph: Graph) -> int:
        pieces = self._total.pieces
        return sum(p.triples for p in pieces if p.graph == graph and p.split == "train")

    def _shuffle(self, graph: Graph) -> Shuffle:
        buckets = max(1, -(-self._triples_read(graph) // self._settings.shard_triples))
        number = graph_number(graph, self._sources)
        key = hashing.stream_key(self._settings.seed, hashing.Purpose.SHARDING, number)
        # A repeated dependency is evidence, so it is kept. A repeated triple of a knowledge graph
        # is only an artefact of stripping senses, so it is dropped.
        folder, rank = self._scratch / graph, self._team.rank
        columns = 4 if graph in self._total.weights else 3
        return Shuffle(folder, rank, buckets, key, distinct=graph != SYNTAX, columns=columns)

    def _vocabulary(self, written: list[dict[Graph, _Written]]) -> Vocabulary:
        degree = {
            g: np.sum([by_graph[g].degree for by_graph in written], axis=0) for g in self._sources
        }
        if self._corpus and not degree[SYNTAX].any():
            raise MugdistError(
                f"{self._corpus[0]}: no dependency joins two words that each occur "
                f"{self._settings.min_count} times or more; give more text, or lower --min-count"
            )
        return Vocabulary(
            words=Words.of(self._words),
            corpus_count=np.array([self._total.corpus_count[word] for word in self._words]),
            member={graph: self._members(graph, degree[graph]) for graph in self._sources},
            degree=degree,
            relations={graph: sorted(self._total.relations[graph]) for graph in self._sources},
            hypernym=self._settings.hypernym or WORDNET_HYPERNYM,
        )

    def _members(self, graph: Graph, degree: np.ndarray) -> np.ndarray:
        """Return bool[n_words], which is true for the words of `graph`.

        A knowledge graph's held-out words count too.
        """
        if graph == SYNTAX:
            return degree > 0
        return np.array([word in self._total.kg_count[graph] for word in self._words])

    def _graph_entry(
        self, graph: Graph, vocabulary: Vocabulary, parts: list[_Written]
    ) -> GraphEntry:
        shards = sorted((shard for part in parts for shard in part.shards), key=lambda s: s.file)
        lost = self._triples_read(graph) - sum(shard.triples for shard in shards)
        if graph != SYNTAX:
            read, dropped = {"triples": self._triples_read(graph)}, {"repeated_triples": lost}
            read |= (
                {"implied_triples": self._reader.implied[graph]} if self._settings.closure else {}
            )
            read |= {WEIGHTED: read["triples"]} if graph in self._total.weights else {}
            if held_out := self._reader.held_out[graph]:
                dropped["held_out_triples"] = len(held_out)
                dropped["repeated_triples"] += held_out.total() - len(held_out)
                read["triples"] += held_out.total() - len(held_out)
            if self._settings.withhold or self._settings.withhold_words:
                dropped["withheld_triples"] = self._reader.withheld[graph]
        else:
            corpus = self._total.corpus
            read = {"sentences": corpus["sentences"], "tokens": corpus["tokens"]}
            read |= {"triples": corpus["triples"]} if self._extracted else {}
            dropped = {
                "punctuation_arcs": corpus["punctuation_arcs"],
                "rare_words": sum(not self._is_frequent(word) for word in self._total.corpus_count),
                "rare_word_arcs": lost,
            }
        return GraphEntry(
            sources=[path.name for path in self._sources[graph]],
            words=int(vocabulary.member[graph].sum()),
            relations=len(vocabulary.relations[graph]),
            shards=shards,
            held_out={split: shard for part in parts for split, shard in part.held_out.items()},
            false=parts[0].false,
            account=self._account(graph),
            read=read,
            dropped=dropped,
            parser=self.parses.parser if graph == SYNTAX else None,
        )

    def _fingerprint(self, graph: Graph, entry: GraphEntry, vocabulary: Vocabulary) -> str:
        shards = (decode_shard((self._folder / shard.file).read_bytes()) for shard in entry.shards)
        return graph_fingerprint(shards, vocabulary.words, vocabulary.relations[graph])
