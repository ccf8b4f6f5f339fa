"""The first pass of `prepare`, which reads this process's share of the input once.

Triples go to a scratch file under provisional ids, since the final ids depend on the word counts of
all processes.
"""

import itertools
import logging
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from mugdist.config.preparing import PrepareSettings
from mugdist.config.settings import SYNTAX, Graph
from mugdist.data.dataset import FIRST_TRIPLES, Triples
from mugdist.errors import MugdistError
from mugdist.files.conllu import Parsed, parse_block, sentence_blocks
from mugdist.files.corpus import Source, read_extracted
from mugdist.files.text import Block, normalise_word
from mugdist.files.triples import NamedTriple, Split

_TRIPLES_PER_PIECE = 2**16
_BYTES_PER_TRIPLE = 32  # on disk at once: in the scratch file, and in a bucket with its key
_log = logging.getLogger(__name__)


class Piece(NamedTuple):
    """A run of triples in a scratch file. Pieces sort into the order of the input."""

    graph: Graph
    split: Split
    file: int
    block: int
    triples: int
    columns: int = 3  # or 4, with weights


@dataclass
class Tally:
    """The words, relations and counts that one process has read, or their sum over all of them."""

    corpus_count: Counter[str] = field(default_factory=Counter)
    # The word counts of each knowledge graph. A word that occurs only in held-out triples has 0.
    kg_count: dict[Graph, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    # The same for relations, of the corpus too.
    relations: dict[Graph, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    corpus: Counter[str] = field(default_factory=Counter)  # totals of sentences, tokens, etc.
    # The sum of the weights of each graph's training triples, if they have weights.
    weights: dict[Graph, float] = field(default_factory=dict)
    pieces: list[Piece] = field(default_factory=list)
    first_arcs: dict[int, list[NamedTriple]] = field(default_factory=dict)  # by corpus file

    def add(self, other: "Tally") -> None:
        self.corpus_count.update(other.corpus_count)
        self.corpus.update(other.corpus)
        self.pieces += other.pieces
        self.first_arcs |= other.first_arcs
        self.weights |= other.weights  # one process reads all knowledge graphs
        for graph, counts in other.kg_count.items():
            self.kg_count[graph].update(counts)
        for graph, names in other.relations.items():
            self.relations[graph].update(names)


class Scanner:
    def __init__(self, scratch_file: Path, settings: PrepareSettings | None = None) -> None:
        self.tally = Tally()
        self.spellings = _numbering()  # spelling as read -> provisional id
        self.relations = _numbering()
        self._scratch_file = scratch_file
        self._settings = settings or PrepareSettings()
        self._forms: Counter[str] = Counter()

    def scan_corpus(
        self,
        paths: Sequence[Path],
        rank: int,
        size: int,
        parses: Mapping[Path, Sequence[Path]] = MappingProxyType({}),
        extracted: Mapping[Path, Source] = MappingProxyType({}),
    ) -> None:
        """Read this rank's share of the corpus.

        Each rank takes whole files. If there are more ranks than files, the ranks that share a file
        take its blocks in turn. A file in `parses` is raw text, whose parses are read in its place.
        A file in `extracted` holds arcs without sentences. All others are CoNLL-U.
        """
        groups, added = min(size, len(paths)), (self._settings.link_lemmas, self._settings.window)
        turn, sharers = rank // groups, len(range(rank % groups, size, groups))
        for file in range(rank % groups, len(paths), groups):
            path = paths[file]
            if path in parses:
                for block, parse in itertools.islice(enumerate(parses[path]), turn, None, sharers):
                    lines = [line for each in sentence_blocks(parse) for line in each.lines]
                    self._add_sentences(file, block, parse_block(parse, Block(1, lines), *added))
            elif path not in extracted:
                blocks = enumerate(sentence_blocks(path, self._settings.corpus_dialect))
                for block, text in itertools.islice(blocks, turn, None, sharers):
                    self._add_sentences(file, block, parse_block(path, text, *added))
            elif turn == 0:
                self._scan_extracted(file, extracted[path])
            if turn == 0:
                _log.info("read %s (%d of %d)", path, file + 1, len(paths))
        for form, count in self._forms.items():
            self.tally.corpus_count[normalise_word(form, self._settings.keep_case)] += count

    def replay(self) -> Iterator[tuple[Piece, Triples]]:
        """Yield each piece that this process has read, with its triples under provisional ids."""
        offset = 0
        for piece in self.tally.pieces:
            count = piece.columns * piece.triples
            triples = np.fromfile(self._scratch_file, np.int32, count, offset=offset)
            offset += triples.nbytes
            yield piece, triples.reshape(-1, piece.columns)

    def _add_sentences(self, file: int, block: int, parsed: Parsed) -> None:
        self._forms.update(parsed.forms)
        self.tally.corpus.update(
            sentences=parsed.sentences, tokens=parsed.tokens, masked=parsed.masked_sentences
        )
        if not block:
            self.tally.first_arcs[file] = first_arcs(parsed, self._settings)
        self._keep(SYNTAX, "train", file, block, self._arcs(parsed))

    def _scan_extracted(self, file: int, source: Source) -> None:
        """Read a file of dependency triples.

        It has no tokens to count, so a word counts once for each triple that it is in.
        """
        blocks = itertools.count()
        for parsed, counts in read_extracted(source, self._settings.corpus_dialect):
            self.tally.first_arcs.setdefault(file, first_arcs(parsed, self._settings))
            self._require_space(source.path, sum(counts))
            for word, count in zip(parsed.governors + parsed.dependents, counts * 2, strict=True):
                self._forms[word] += count
            total, ends, arcs = sum(counts), np.cumsum(counts), self._arcs(parsed)
            self.tally.corpus.update(triples=total + parsed.punctuation_arcs)
            for start in range(0, total, _TRIPLES_PER_PIECE):  # a count may be in the millions
                places = np.arange(start, min(start + _TRIPLES_PER_PIECE, total))
                repeated = arcs[np.searchsorted(ends, places, side="right")]
                self._keep(SYNTAX, "train", file, next(blocks), repeated)

    def _require_space(self, path: Path, triples: int) -> None:
        """Refuse at once counts that would fill the disk, since a short line can ask for 32 GB."""
        written = sum(piece.triples for piece in self.tally.pieces)
        needed = (written + triples) * _BYTES_PER_TRIPLE - written * 3 * np.int32().itemsize
        if needed > (free := shutil.disk_usage(self._scratch_file.parent).free):
            raise MugdistError(
                f"{path}: its counts make {triples:,} triples or more, which need "
                f"{needed / 1e9:,.1f} GB while they are prepared, but the disk of --out has "
                f"{free / 1e9:,.1f} GB free; scale the counts down, or choose another disk"
            )

    def _arcs(self, parsed: Parsed) -> Triples:
        self.tally.corpus.update(punctuation_arcs=parsed.punctuation_arcs)
        self.tally.relations[SYNTAX].update(parsed.relations)
        return self._numbered(parsed.governors, parsed.relations, parsed.dependents)

    def _numbered(
        self, heads: Sequence[str], relations: Sequence[str], tails: Sequence[str]
    ) -> Triples:
        columns = ((self.spellings, heads), (self.relations, relations), (self.spellings, tails))
        ids = [np.fromiter(map(table.__getitem__, names), np.int32) for table, names in columns]
        return np.stack(ids, axis=1)

    def _keep(self, graph: Graph, split: Split, file: int, block: int, triples: Triples) -> None:
        with self._scratch_file.open("ab") as scratch:
            scratch.write(triples.tobytes())
        self.tally.pieces.append(Piece(graph, split, file, block, *triples.shape))


def first_arcs(parsed: Parsed, settings: PrepareSettings) -> list[NamedTriple]:
    arcs = zip(parsed.governors, parsed.relations, parsed.dependents, strict=True)
    return [
        (normalise_word(head, settings.keep_case), name, normalise_word(tail, settings.keep_case))
        for head, name, tail in itertools.islice(arcs, FIRST_TRIPLES)
    ]


def _numbering() -> defaultdict[str, int]:
    """Return a dict that gives each new key the next number."""
    return defaultdict(itertools.count().__next__)
