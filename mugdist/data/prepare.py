"""`prepare`, which turns knowledge graphs and a corpus into one dataset.

The first process reads the knowledge graphs, and raw text is parsed. Then come three passes, each
shared among the ranks. The first reads and counts the corpus. The second gives the triples their
final ids and deals them into buckets. The third sorts each bucket into a shard.
"""

import itertools
import logging
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mugdist.cluster.team import Team
from mugdist.config.preparing import PrepareSettings
from mugdist.config.settings import KNOWLEDGE, SYNTAX, Graph, title_of
from mugdist.data import advice
from mugdist.data.dataset import (
    SENSES_FILE,
    Dataset,
    DatasetManifest,
    GraphEntry,
    Input,
    Shard,
    Triples,
    corpus_account,
    write_shard,
)
from mugdist.data.entities import NO_ENTITIES
from mugdist.data.fingerprints import dataset_fingerprint, knowledge_fingerprint, triples_hash
from mugdist.data.inputs import (
    GraphFiles,
    GraphSources,
    descriptions_of,
    examine_inputs,
    input_digest,
)
from mugdist.data.knowledge import KnowledgeGraph, read_knowledge
from mugdist.data.numbering import Numbering
from mugdist.data.parses import Parses, default_parses, parse_texts
from mugdist.data.scan import Scanner, Tally
from mugdist.data.shuffle import Shuffle
from mugdist.data.vocabulary import WORDNET_HYPERNYM, Vocabulary, graph_number
from mugdist.disk.lock import sole_folder
from mugdist.disk.storage import refresh, sync_and_checksum
from mugdist.disk.tensors import save_tensors
from mugdist.errors import MugdistError
from mugdist.files.corpus import Source
from mugdist.files.text import normalise_word
from mugdist.numerics import hashing
from mugdist.progress import Progress

_log = logging.getLogger(__name__)


def prepare(
    kg: GraphSources,
    corpus: Sequence[Path],
    out: Path,
    settings: PrepareSettings,
    team: Team,
    parses: Path | None = None,
    advises: bool = True,
) -> DatasetManifest:
    """Write the dataset to `out`, and return its manifest.

    Every rank must call this together. `parses` is the folder in which the parses of raw text are
    cached. A dataset that is in `out` already is kept if it was made from the same input.
    """
    files, sources, pipeline = team.leader(lambda: examine_inputs(kg, corpus, settings))
    texts = [source.path for source in sources if source.format == "text"]
    parses = parses or default_parses(out)
    if pipeline and parses.resolve().is_relative_to(out.resolve()):
        raise MugdistError(f"{parses}: the parses cannot be kept inside --out; give --parses")
    digest = team.leader(lambda: input_digest(files, corpus, settings))
    if finished := team.leader(lambda: _finished(out, digest)):
        return finished
    with ExitStack() as leader_only:
        folder = team.leader(lambda: leader_only.enter_context(sole_folder(out)))
        refresh(folder)
        job = _Preparation(files, sources, folder, settings, team)
        # The graphs are read first, so that their mistakes show before hours of parsing.
        team.leader(job.read_graphs)
        if pipeline:
            job.parses = parse_texts(texts, settings.corpus_dialect, pipeline, parses, team)
        job.add_up(team.each(job.scan_corpus))
        corpus_ids = team.leader(job.number_words)
        first = team.leader(job.triples_before_corpus)
        team.each(lambda: job.deal_corpus(corpus_ids, first))
        written = team.each(job.write_corpus)
        manifest = team.leader(lambda: job.finish(written, digest))
        if advises:
            team.leader(lambda: advice.check_dataset(Dataset(folder), corpus))
        team.leader(leader_only.close)
    return manifest


def _finished(out: Path, digest: str | None) -> DatasetManifest | None:
    if not (digest and DatasetManifest.path(out).exists()):
        return None
    dataset = Dataset(out)
    if dataset.manifest.input_digest not in (None, digest):
        raise MugdistError(
            f"{out}: already exists, and was prepared from other files or with other options; "
            "choose another --out"
        )
    if dataset.manifest.input_digest is None:
        return None  # it is then refused like any folder that exists
    dataset.verify()
    _log.info("%s has already been prepared from this input", out)
    return dataset.manifest


@dataclass
class _Written:
    """One process's training shards of one graph."""

    degree: NDArray[np.int64]  # [n], up to the last word that the graph can have
    shards: list[Shard] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)


class _Preparation:
    def __init__(
        self,
        files: GraphFiles,
        sources: Sequence[Source],
        folder: Path,
        settings: PrepareSettings,
        team: Team,
    ) -> None:
        self.parses = Parses({})
        self._files, self._sources, self._settings, self._team = files, sources, settings, team
        self._corpus = [source.path for source in sources]
        self._folder, self._scratch = folder, folder / "scratch"
        self._scanner = Scanner(self._scratch / f"parsed-{team.rank}", settings)
        self._total = Tally()
        self._corpus_words = 0  # one more than the last id of a corpus word
        # Only the leader has these.
        self._entities = NO_ENTITIES
        self._numbering: Numbering
        self._graphs: dict[Graph, KnowledgeGraph] = {}

    def read_graphs(self) -> None:
        self._scratch.mkdir()
        if self._files:
            how = self._settings, self._scratch, bool(self._corpus)
            self._entities, self._graphs = read_knowledge(self._files, *how)

    def scan_corpus(self) -> Tally:
        if self._corpus:
            rank, size = self._team.rank, self._team.size
            self._scanner.scan_corpus(self._sources, rank, size, self.parses.files)
        return self._scanner.tally

    def add_up(self, tallies: list[Tally]) -> None:
        for tally in tallies:
            self._total.add(tally)

    def number_words(self) -> dict[str, int]:
        """Choose the vocabulary, and return the ids of the corpus's frequent words."""
        if self._corpus:
            advice.require_words(
                self._corpus[0], self._total.corpus["masked"], self._total.corpus_count
            )
        with Progress("choosing the vocabulary"):
            counts, least = self._total.corpus_count, self._settings.min_count
            self._numbering = Numbering(self._entities, [*self._graphs.values()], counts, least)
        del self._entities
        return self._numbering.corpus_ids

    def triples_before_corpus(self) -> int:
        """Return the corpus's place in the whole input, which is sorted by the graphs' names."""
        earlier = (graph for name, graph in self._graphs.items() if name < SYNTAX)
        return sum(int(g.uses.sum()) // 2 + sum(map(len, g.held_out.values())) for g in earlier)

    def deal_corpus(self, ids: dict[str, int], first: int) -> None:
        """Renumber this rank's triples, and add those without a rare word to the shuffle."""
        if not self._corpus:
            return
        self._corpus_words = 1 + max(ids.values(), default=0)
        spelt = (normalise_word(each, self._settings.keep_case) for each in self._scanner.spellings)
        words = np.array([ids.get(word, -1) for word in spelt], np.int32)
        numbers = {name: at for at, name in enumerate(self._corpus_relations)}
        relations = np.array([numbers.get(name, -1) for name in self._scanner.relations], np.int32)
        # A triple's place in the whole input is the same for any number of ranks.
        pieces = sorted(self._total.pieces)
        places = itertools.accumulate((piece.triples for piece in pieces), initial=first)
        starts = dict(zip(pieces, places, strict=False))
        shuffle, own = self._shuffle(SYNTAX, self._corpus_triples), self._scanner.tally.pieces
        with Progress("shuffling the corpus", sum(p.triples for p in own), "triples") as progress:
            for piece, triples in self._scanner.replay():
                heads, labels, tails = (
                    words[triples[:, 0]],
                    relations[triples[:, 1]],
                    words[triples[:, 2]],
                )
                kept = np.flatnonzero((heads | labels | tails) >= 0)
                shuffle.add(
                    np.stack([heads[kept], labels[kept], tails[kept]], 1), starts[piece] + kept
                )
                progress.advance(len(triples))
            shuffle.flush()

    def write_corpus(self) -> _Written | None:
        if not self._corpus:
            return None
        refresh(self._scratch / SYNTAX)
        shuffle = self._shuffle(SYNTAX, self._corpus_triples)
        return self._write_shards(SYNTAX, shuffle, self._corpus_words, self._team)

    def finish(self, corpus: list[_Written | None], digest: str | None) -> DatasetManifest:
        refresh(self._folder)
        numbering, count = self._numbering, len(self._numbering.words)
        # The vocabulary has columns for `kg` and `syntax` even if the dataset lacks one of them.
        names = [*(self._graphs or [KNOWLEDGE]), SYNTAX]
        vocabulary = Vocabulary(
            words=numbering.words,
            corpus_count=numbering.corpus_count,
            member={name: np.zeros(count, bool) for name in names},
            degree={name: np.zeros(count, np.int64) for name in names},
            relations={name: [] for name in names},
            hypernym=self._settings.hypernym or WORDNET_HYPERNYM,
            types=numbering.types(self._graphs),
            spellings=numbering.spellings,
        )
        files: dict[str, str] = {}
        entries, hashes = {}, []
        for name in [*self._graphs]:
            entries[name], total = self._write_graph(
                name, self._graphs.pop(name), vocabulary, files
            )
            hashes.append(total)
        if self._corpus:
            entries[SYNTAX] = self._corpus_entry([*filter(None, corpus)], vocabulary, files)
        del self._numbering, numbering
        shutil.rmtree(self._scratch)
        with Progress("writing the vocabulary"):
            files |= vocabulary.write(self._folder)
        if self._settings.wordnet:
            from mugdist.data.wordnet import sense_tables  # NLTK takes a second to import

            with Progress("listing WordNet's senses"):
                tables = sense_tables(self._settings, vocabulary.words)
            save_tensors(self._folder / SENSES_FILE, tables)
            files |= sync_and_checksum(self._folder / SENSES_FILE)
        manifest = DatasetManifest(
            files=dict(sorted(files.items())),
            fingerprint=dataset_fingerprint(files, entries.values()),
            kg_fingerprint=knowledge_fingerprint(hashes),
            input_digest=digest,
            settings=self._settings,
            words=count,
            shared_words=int((vocabulary.words_of(self._files) & vocabulary.member[SYNTAX]).sum()),
            graphs=entries,
        )
        manifest.write(self._folder)
        return manifest

    def _write_graph(
        self, name: Graph, graph: KnowledgeGraph, vocabulary: Vocabulary, files: dict[str, str]
    ) -> tuple[GraphEntry, int]:
        """Write a graph's files and fill in its columns. Return its entry and its triples' hash."""
        numbering, relations = self._numbering, graph.relations
        renumber = numbering.renumbering(graph)
        shuffle, total = self._shuffle(name, graph.read["triples"], graph.stated.is_weighted), 0
        with Progress(f"shuffling the {title_of(name)}", len(graph.training), "blocks") as progress:
            for path in graph.training:
                triples = np.load(path)
                path.unlink()
                total += triples_hash(triples, numbering.hashes, graph.stated.relations)
                shuffle.add(renumber(triples))
                progress.advance(1)
            shuffle.flush()
        written = self._write_shards(name, shuffle, len(vocabulary), Team())
        vocabulary.member[name][numbering.ids[graph.member]] = True
        vocabulary.degree[name], vocabulary.relations[name] = written.degree, relations
        files |= written.files
        held_out = {
            s: self._write(f"{name}-{s}", renumber(t), files) for s, t in graph.held_out.items()
        }
        false = {}
        for split in graph.false:
            triples = renumber(graph.false[split])
            if len(known := triples[(triples >= 0).all(axis=1)]):  # the others cannot be scored
                false[split] = self._write(f"{name}-{split}-false", known, files)
        entry = GraphEntry(
            sources=[each.path.name for each in self._files[name]],
            descriptions=descriptions_of(self._files[name]),
            words=int(graph.member.sum()),
            relations=len(relations),
            shards=written.shards,
            held_out=held_out,
            false=false,
            account=graph.stated.account,
            read=dict(graph.read),
            dropped=dict(graph.dropped),
            types=graph.types,
        )
        return entry, total

    def _corpus_entry(
        self, parts: list[_Written], vocabulary: Vocabulary, files: dict[str, str]
    ) -> GraphEntry:
        total, degree, least = self._total, vocabulary.degree[SYNTAX], self._settings.min_count
        if not (shards := sorted((s for part in parts for s in part.shards), key=lambda s: s.file)):
            raise MugdistError(
                f"{self._corpus[0]}: no triple joins two words that each occur {least} times "
                "or more; give more text, with spaces between its words, or lower --min-count"
            )
        for part in parts:
            degree[: len(part.degree)] += part.degree
            files |= part.files
        vocabulary.member[SYNTAX], vocabulary.relations[SYNTAX] = degree > 0, self._corpus_relations
        inputs = [
            Input.of(source.path.name, "corpus", source.title, total.first_arcs.get(number, []))
            for number, source in enumerate(self._sources)
        ]
        counted = ["sentences", "tokens"] + ["triples"] * any(s.is_extracted for s in self._sources)
        return GraphEntry(
            sources=[path.name for path in self._corpus],
            words=int((degree > 0).sum()),
            relations=len(self._corpus_relations),
            shards=shards,
            account=corpus_account(inputs, total.corpus["masked"]),
            read={key: total.corpus[key] for key in counted},
            dropped={
                "punctuation_arcs": total.corpus["punctuation_arcs"],
                "rare_words": sum(count < least for count in total.corpus_count.values()),
                "rare_word_arcs": self._corpus_triples - sum(shard.triples for shard in shards),
            },
            parser=self.parses.parser,
        )

    @property
    def _corpus_relations(self) -> list[str]:
        return sorted(self._total.relations)

    @property
    def _corpus_triples(self) -> int:
        return sum(piece.triples for piece in self._total.pieces)

    def _shuffle(self, graph: Graph, triples: int, is_weighted: bool = False) -> Shuffle:
        buckets = max(1, -(-triples // self._settings.shard_triples))
        number = graph_number(graph, [*self._files, SYNTAX])
        key = hashing.stream_key(self._settings.seed, hashing.Purpose.SHARDING, number)
        return Shuffle(self._scratch / graph, self._team.rank, buckets, key, 3 + is_weighted)

    def _write_shards(self, graph: Graph, shuffle: Shuffle, words: int, team: Team) -> _Written:
        """Write this rank's share of the buckets that `team` has filled."""
        written, buckets = (
            _Written(np.zeros(words, np.int64)),
            range(team.rank, shuffle.buckets, team.size),
        )
        with Progress(f"writing the {title_of(graph)}", len(buckets), "shards") as progress:
            for bucket in buckets:
                if len(triples := shuffle.take(bucket, team.size)):
                    written.shards.append(
                        self._write(f"{graph}-{bucket:05d}", triples, written.files)
                    )
                    np.add.at(written.degree, triples[:, 0], 1)
                    np.add.at(written.degree, triples[:, 2], 1)
                progress.advance(1)
        return written

    def _write(self, name: str, triples: Triples, files: dict[str, str]) -> Shard:
        shard = write_shard(path := self._folder / f"{name}.h5", triples)
        files |= sync_and_checksum(path)
        return shard
