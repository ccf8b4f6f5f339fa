"""`train --from VECTORS`: starting from the word vectors of another tool."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from mugdist.config.settings import Settings
from mugdist.data.dataset import Dataset
from mugdist.errors import MugdistError
from mugdist.files.text import index_words, normalise_word
from mugdist.files.vectors import WordVectors, read_vectors
from mugdist.jit import Ints
from mugdist.model.initial import initial_rows
from mugdist.model.layout import RowLayout
from mugdist.parallel.table import ROWS

# The accumulator for a vector that is taken over. If it were zero, Adagrad's first step would move
# every coordinate by about `lr`, and undo what was learnt.
CARRIED_ACCUMULATOR = 10.0

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class VectorStart:
    """A file's vectors, mapped to a dataset's ids. Biases and relations begin as always."""

    folder: Path  # the file
    found: WordVectors
    settings: Settings
    layout: RowLayout
    rows: Ints  # [n_words]: each word's row in `found`, or -1

    @classmethod
    def match(cls, path: Path, dataset: Dataset, settings: Settings) -> Self:
        vocabulary = dataset.vocabulary
        found = read_vectors(path, set(map(normalise_word, vocabulary.words)).__contains__)
        rows = rows_of(vocabulary.words, found.words)
        graphs = vocabulary.graphs_of(settings.method)
        trained = vocabulary.words_of(graphs)
        if not (carried := int((rows[trained] >= 0).sum())):
            raise MugdistError(f"{path}: has none of the words of {dataset.folder}")
        counts = f"{carried:,} of the {trained.sum():,}"
        _log.info(
            "%s has %s words; the rest begin at random, and its other words are left out",
            path,
            counts,
        )
        return cls(path, found, settings, RowLayout.of(settings, graphs), rows)

    @property
    def digest(self) -> str:
        return self.found.digest

    def relation_state(self) -> dict[str, Tensor]:
        return {}  # a file of vectors has no relations

    def read(self, tensor: str, ids: Ints) -> Tensor:
        """Return the rows or the Adagrad accumulators of these ids, like `Checkpoint.read`."""
        places = np.flatnonzero(self.rows[ids] >= 0)
        if tensor != ROWS:
            values = torch.zeros(len(ids), self.layout.accumulators)
            values[places, 0] = CARRIED_ACCUMULATOR
            return values
        values = initial_rows(self.settings.seed, ids, self.layout)
        vectors = torch.from_numpy(self.found.vectors[self.rows[ids[places]]])
        values[places, : vectors.shape[1]] = vectors  # an odd dimension gains a coordinate
        return values


def rows_of(words: list[str], stored: list[str]) -> Ints:
    """Return each word's position in `stored`, in any letter case, or -1."""
    known = index_words(stored)
    return np.array([known.get(word, known.get(normalise_word(word), -1)) for word in words])
