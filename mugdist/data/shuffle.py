"""An on-disk shuffle whose result does not depend on which process added a triple, or when.

Each triple gets a hashed key. The key chooses its bucket, and its place within the bucket.
"""

from pathlib import Path

import numpy as np

from mugdist.data.dataset import WEIGHT, Triples
from mugdist.numerics import hashing

_BUFFER_TRIPLES = 2**21


class Shuffle:
    def __init__(
        self,
        folder: Path,
        writer: int,
        buckets: int,
        key: np.uint64,
        *,
        distinct: bool,
        columns: int = 3,
    ) -> None:
        """Open the part of the shuffle that the process number `writer` adds to.

        All writers share `folder`. If `distinct` is true, a repeated triple is kept once, with its
        largest weight if there are four `columns`.
        """
        folder.mkdir(exist_ok=True)
        self.buckets = buckets
        self._folder = folder
        self._writer = writer
        self._key = key
        self._distinct = distinct
        self._keyed = np.dtype([("key", np.uint64), ("triple", np.int32, columns)])
        self._buffer: list[np.ndarray] = []
        self._buffered = 0

    def add(self, triples: Triples, positions: np.ndarray) -> None:
        """Add `triples`, int32[n, columns].

        `positions`, int64[n], are their places in the whole input.
        """
        keyed = np.empty(len(triples), self._keyed)
        keyed["triple"] = triples
        if self._distinct:  # the key is a hash of the content, so that repeats share a bucket
            heads, relations, tails = triples[:, :WEIGHT].T.astype(np.int64)
            pairs = hashing.draws(self._key, heads << 32 | tails)
            positions = pairs.view(np.int64) ^ relations
        keyed["key"] = hashing.draws(self._key, positions)
        self._buffer.append(keyed)
        self._buffered += len(keyed)
        if self._buffered >= _BUFFER_TRIPLES:
            self.flush()

    def flush(self) -> None:
        if not self._buffer:
            return
        keyed = np.concatenate(self._buffer)
        self._buffer, self._buffered = [], 0
        buckets = (keyed["key"] % np.uint64(self.buckets)).astype(np.int64)
        ends = np.cumsum(np.bincount(buckets, minlength=self.buckets))
        for bucket, part in enumerate(np.split(keyed[np.argsort(buckets)], ends[:-1])):
            if len(part):
                with self._path(bucket, self._writer).open("ab") as file:
                    file.write(part.tobytes())

    def take(self, bucket: int, writers: int) -> Triples:
        """Return a bucket's triples, int32[n, columns], in order, and delete its files.

        All writers must have flushed first.
        """
        parts = [np.empty(0, self._keyed)]
        for path in (self._path(bucket, writer) for writer in range(writers)):
            if path.exists():
                parts.append(np.fromfile(path, self._keyed))
                path.unlink()
        keyed = np.concatenate(parts)
        if not self._distinct:
            return keyed["triple"][np.argsort(keyed["key"])]
        # Positive floats sort as their bits do, so the largest weight comes first.
        ids, weights = np.split(keyed["triple"].T, [WEIGHT])
        triples: Triples = keyed["triple"][np.lexsort((*-weights, *ids, keyed["key"]))]
        is_new = np.ones(len(triples), bool)
        is_new[1:] = (triples[1:, :WEIGHT] != triples[:-1, :WEIGHT]).any(axis=1)
        return triples[is_new]

    def _path(self, bucket: int, writer: int) -> Path:
        return self._folder / f"{bucket}-{writer}"
