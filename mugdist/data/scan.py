"""First pass of `prepare`: parse this process's share of the input, once.

Triples go to a scratch file under provisional ids, since the final ones need every count.
"""

import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mugdist.config.settings import GRAPHS, Graph
from mugdist.data.conllu import parse_block, sentence_blocks
from mugdist.data.dataset import Triples
from mugdist.data.text import normalise_word
from mugdist.data.triples import Split, read_triples

_TRIPLES_PER_PIECE = 2**16
_log = logging.getLogger(__name__)


class Piece(NamedTuple):
    """A run of triples in a scratch file. Pieces sort into the order of the input."""

    graph: Graph
    split: Split
    file: int
    block: int
    triples: int


@dataclass
class Tally:
    """What one process saw, or, added up, what all saw."""

    corpus_count: Counter[str] = field(default_factory=Counter)
    kg_count: Counter[str] = field(default_factory=Counter)  # 0 for a word only held out
    relations: dict[Graph, set[str]] = field(default_factory=lambda: {g: set() for g in GRAPHS})
    corpus: Counter[str] = field(default_factory=Counter)  # sentences, tokens, punctuation_arcs
    pieces: list[Piece] = field(default_factory=list)

    def add(self, other: "Tally") -> None:
        self.corpus_count.update(other.corpus_count)
        self.kg_count.update(other.kg_count)
        self.corpus.update(other.corpus)
        self.pieces += other.pieces
        for graph in GRAPHS:
            self.relations[graph] |= other.relations[graph]


class Scanner:
    def __init__(self, scratch_file: Path) -> None:
        self.tally = Tally()
        self.spellings = _numbering()  # as read -> provisional id
        self.relations = _numbering()
        self._scratch_file = scratch_file

    def scan_graph(self, splits: dict[Split, Path]) -> None:
        for split, path in splits.items():
            triples = read_triples(path)
            for block in itertools.count():
                if not (some := list(itertools.islice(triples, _TRIPLES_PER_PIECE))):
                    break
                heads, relations, tails = zip(*some, strict=True)
                words = heads + tails
                self.tally.kg_count.update(words if split == "train" else dict.fromkeys(words, 0))
                self._keep(Piece("kg", split, 0, block, len(some)), heads, relations, tails)

    def scan_corpus(self, paths: Sequence[Path], rank: int, size: int) -> None:
        """Take whole files, or with more processes than files, every n-th block of one."""
        forms: Counter[str] = Counter()
        groups = min(size, len(paths))
        turn, sharers = rank // groups, len(range(rank % groups, size, groups))
        for file in range(rank % groups, len(paths), groups):
            blocks = enumerate(sentence_blocks(paths[file]))
            for index, block in itertools.islice(blocks, turn, None, sharers):
                parsed = parse_block(paths[file], block)
                forms.update(parsed.forms)
                self.tally.corpus.update(
                    sentences=parsed.sentences,
                    tokens=parsed.tokens,
                    punctuation_arcs=parsed.punctuation_arcs,
                )
                piece = Piece("syntax", "train", file, index, len(parsed.relations))
                self._keep(piece, parsed.governors, parsed.relations, parsed.dependents)
            if turn == 0:
                _log.info("read %s (%d of %d)", paths[file], file + 1, len(paths))
        for form, count in forms.items():
            self.tally.corpus_count[normalise_word(form)] += count

    def replay(self) -> Iterator[tuple[Piece, Triples]]:
        offset = 0
        for piece in self.tally.pieces:
            triples = np.fromfile(self._scratch_file, np.int32, 3 * piece.triples, offset=offset)
            offset += triples.nbytes
            yield piece, triples.reshape(-1, 3)

    def _keep(
        self, piece: Piece, heads: Sequence[str], relations: Sequence[str], tails: Sequence[str]
    ) -> None:
        columns = ((self.spellings, heads), (self.relations, relations), (self.spellings, tails))
        ids = [np.fromiter(map(table.__getitem__, names), np.int32) for table, names in columns]
        with self._scratch_file.open("ab") as file:
            file.write(np.stack(ids, axis=1).tobytes())
        self.tally.pieces.append(piece)
        self.tally.relations[piece.graph].update(relations)


def _numbering() -> defaultdict[str, int]:
    """A table that gives each new key the next number."""
    return defaultdict(itertools.count().__next__)
