"""An on-disk shuffle whose result does not depend on who added what, or when.

Each triple has a hashed key. The key picks its bucket, and orders the bucket.
"""

from pathlib import Path

import numpy as np

from mugdist import hashing
from mugdist.data.dataset import Triples

_KEYED = np.dtype([("key", np.uint64), ("triple", np.int32, 3)])
_BUFFER_TRIPLES = 2**21


class Shuffle:
    def __init__(
        self, folder: Path, writer: int, buckets: int, key: np.uint64, *, distinct: bool
    ) -> None:
        """Writers share `folder`. If `distinct`, a repeated triple is kept once."""
        folder.mkdir(exist_ok=True)
        self.buckets = buckets
        self._folder = folder
        self._writer = writer
        self._key = key
        self._distinct = distinct
        self._buffer: list[np.ndarray] = []
        self._buffered = 0

    def add(self, triples: Triples, positions: np.ndarray) -> None:
        """`positions`, int64[n], are the triples' places in the whole input."""
        keyed = np.empty(len(triples), _KEYED)
        keyed["triple"] = triples
        if self._distinct:  # keyed by content, so that repeats meet in one bucket
            heads, relations, tails = triples.T.astype(np.int64)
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
        """A bucket in its final order, once all writers have flushed. Frees its disk space."""
        parts = [np.empty(0, _KEYED)]
        for path in (self._path(bucket, writer) for writer in range(writers)):
            if path.exists():
                parts.append(np.fromfile(path, _KEYED))
                path.unlink()
        keyed = np.concatenate(parts)
        if not self._distinct:
            return keyed["triple"][np.argsort(keyed["key"])]
        triples: Triples = keyed["triple"][np.lexsort((*keyed["triple"].T, keyed["key"]))]
        is_new = np.ones(len(triples), bool)
        is_new[1:] = (triples[1:] != triples[:-1]).any(axis=1)
        return triples[is_new]

    def _path(self, bucket: int, writer: int) -> Path:
        return self._folder / f"{bucket}-{writer}"
