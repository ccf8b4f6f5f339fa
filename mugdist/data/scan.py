"""The first pass over the corpus, which reads this process's share of it once.

Triples go to a scratch file under provisional ids, since the final ids depend on the word counts of
all processes.
"""

import itertools
import logging
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mugdist.config.preparing import PrepareSettings
from mugdist.data.dataset import FIRST_TRIPLES, Triples
from mugdist.errors import MugdistError
from mugdist.files.conllu import Parsed, Sentences, parse_block, sentence_blocks
from mugdist.files.corpus import Source, read_extracted
from mugdist.files.text import normalise_word
from mugdist.files.triples import NamedTriple
from mugdist.files.unparsed import link_neighbours, text_blocks
from mugdist.progress import Progress

_TRIPLES_PER_PIECE = 2**16
_BYTES_IN_SCRATCH, _BYTES_IN_A_BUCKET = 12, 20  # of a triple; it is in both at once
_log = logging.getLogger(__name__)


class Piece(NamedTuple):
    """A run of triples in a scratch file. Pieces sort into the order of the input."""

    file: int
    block: int
    triples: int


@dataclass
class Tally:
    """The words, relations and counts that one process has read, or their sum over all of them."""

    corpus_count: Counter[str] = field(default_factory=Counter)
    relations: set[str] = field(default_factory=set)
    corpus: Counter[str] = field(default_factory=Counter)  # totals of sentences, tokens, etc.
    pieces: list[Piece] = field(default_factory=list)
    first_arcs: dict[int, list[NamedTriple]] = field(default_factory=dict)  # by file

    def add(self, other: "Tally") -> None:
        self.corpus_count.update(other.corpus_count)
        self.relations |= other.relations
        self.corpus.update(other.corpus)
        self.pieces += other.pieces
        self.first_arcs |= other.first_arcs


class Scanner:
    def __init__(self, scratch_file: Path, settings: PrepareSettings) -> None:
        self.tally = Tally()
        self.spellings = _numbering()  # spelling as read -> provisional id
        self.relations = _numbering()
        self._scratch_file, self._settings = scratch_file, settings
        self._counts = np.zeros(0, np.int64)  # by provisional id, with room for more
        self._written = 0  # triples

    def scan_corpus(
        self,
        sources: Sequence[Source],
        rank: int,
        size: int,
        parses: Mapping[Path, Sequence[Path]],
    ) -> None:
        """Read this rank's share of the corpus.

        Each rank takes whole files. If there are more ranks than files, the ranks that share a file
        take its blocks in turn. A file in `parses` is raw text, whose parses are read in its place.
        """
        groups = min(size, len(sources))
        turn, sharers = rank // groups, len(range(rank % groups, size, groups))
        stage = "reading the corpus" + f" (on the first of {size} processes)" * (size > 1)
        progress = Progress(stage, unit="triples")
        with nullcontext() if rank else progress:
            for file in range(rank % groups, len(sources), groups):
                source = sources[file]
                if not source.is_extracted:
                    pieces = self._of_sentences(file, source, parses, turn, sharers)
                else:
                    pieces = enumerate(() if turn else self._of_arcs(file, source))
                for block, triples in pieces:
                    with self._scratch_file.open("ab") as scratch:
                        scratch.write(triples.tobytes())
                    self.tally.pieces.append(Piece(file, block, len(triples)))
                    self._written += len(triples)
                    progress.advance(len(triples))
                if turn == 0:
                    _log.info("read %s (%d of %d)", source.path, file + 1, len(sources))
        for spelling, count in zip(self.spellings, self._counts.tolist(), strict=False):
            if count:
                self.tally.corpus_count[normalise_word(spelling, self._settings.keep_case)] += count

    def replay(self) -> Iterator[tuple[Piece, Triples]]:
        """Yield each piece that this process has read, with its triples under provisional ids."""
        offset = 0
        for piece in self.tally.pieces:
            triples = np.fromfile(self._scratch_file, np.int32, 3 * piece.triples, offset=offset)
            offset += triples.nbytes
            yield piece, triples.reshape(-1, 3)

    def _of_sentences(
        self,
        file: int,
        source: Source,
        parses: Mapping[Path, Sequence[Path]],
        turn: int,
        sharers: int,
    ) -> Iterator[tuple[int, Triples]]:
        settings, path = self._settings, source.path
        blocks: Iterable[Path | Sentences | str] = parses.get(path) or blocks_of(source, settings)
        for number, block in itertools.islice(enumerate(blocks), turn, None, sharers):
            if isinstance(block, Path):  # a passage's parse
                path, block = block, Sentences(1, "".join(s.text for s in sentence_blocks(block)))
            parsed = triples_of(path, block, settings)
            self.tally.corpus.update(
                sentences=parsed.sentences, tokens=parsed.tokens, masked=parsed.masked_sentences
            )
            if not number:
                self.tally.first_arcs[file] = first_arcs(parsed, settings)
            yield number, self._add(parsed)

    def _of_arcs(self, file: int, source: Source) -> Iterator[Triples]:
        for parsed in read_extracted(source, self._settings.corpus_dialect):
            assert parsed.counts is not None
            if not self.tally.first_arcs.get(file):
                self.tally.first_arcs[file] = first_arcs(parsed, self._settings)
            self._require_space(source.path, total := int(parsed.counts.sum()))
            self.tally.corpus.update(triples=total + parsed.punctuation_arcs)
            ends, arcs = parsed.counts.cumsum(), self._add(parsed)
            for start in range(0, total, _TRIPLES_PER_PIECE):  # a count may be in the millions
                places = np.arange(start, min(start + _TRIPLES_PER_PIECE, total))
                yield arcs[ends.searchsorted(places, side="right")]

    def _add(self, parsed: Parsed) -> Triples:
        """Count a block's words and relations, and return its triples under provisional ids."""
        words = np.fromiter(map(self.spellings.__getitem__, parsed.words), np.int32)
        relations = np.fromiter(map(self.relations.__getitem__, parsed.labels), np.int32)
        governors, labels, dependents = parsed.triples.T
        triples = np.stack([words[governors], relations[labels], words[dependents]], axis=1)
        if len(self._counts) < len(self.spellings):
            self._counts = np.pad(self._counts, (0, len(self.spellings)))
        if parsed.counts is None:
            np.add.at(self._counts, words[parsed.forms], 1)
        else:  # without tokens, a word counts once for each triple that it is in
            np.add.at(self._counts, triples[:, ::2].ravel(), parsed.counts.repeat(2))
        self.tally.relations.update(itertools.compress(parsed.labels, np.bincount(labels)))
        self.tally.corpus.update(punctuation_arcs=parsed.punctuation_arcs)
        return triples

    def _require_space(self, path: Path, triples: int) -> None:
        """Refuse at once counts that would fill the disk, since a short line can ask for 32 GB."""
        needed = triples * _BYTES_IN_SCRATCH + (self._written + triples) * _BYTES_IN_A_BUCKET
        if needed > (free := shutil.disk_usage(self._scratch_file.parent).free):
            raise MugdistError(
                f"{path}: its counts make {triples:,} triples or more, which need "
                f"{needed / 1e9:,.1f} GB while they are prepared, but the disk of --out has "
                f"{free / 1e9:,.1f} GB free; scale the counts down, or choose another disk"
            )


def blocks_of(source: Source, settings: PrepareSettings) -> Iterator[Sentences | str]:
    """Return the blocks of a file of parsed sentences, or of raw text that is not to be parsed."""
    read = text_blocks if source.format == "text" else sentence_blocks
    return read(source.path, settings.corpus_dialect)


def triples_of(path: Path, block: Sentences | str, settings: PrepareSettings) -> Parsed:
    if isinstance(block, str):
        return link_neighbours(block, settings.window)
    return parse_block(path, block, settings.link_lemmas, settings.window)


def first_arcs(parsed: Parsed, settings: PrepareSettings) -> list[NamedTriple]:
    return [
        (normalise_word(head, settings.keep_case), name, normalise_word(tail, settings.keep_case))
        for head, name, tail in parsed.named(FIRST_TRIPLES)
    ]


def _numbering() -> defaultdict[str, int]:
    """Return a dict that gives each new key the next number."""
    return defaultdict(itertools.count().__next__)
