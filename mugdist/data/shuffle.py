"""An on-disk shuffle whose result does not depend on which process added a triple, or when.

Each triple gets a hashed key. The key chooses its bucket, and its place within the bucket.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mugdist.data.dataset import WEIGHT, Triples
from mugdist.numerics import hashing

_BUFFER_TRIPLES = 2**20


class Shuffle:
    def __init__(
        self, folder: Path, writer: int, buckets: int, key: np.uint64, columns: int = 3
    ) -> None:
        """Open the part of the shuffle that the process number `writer` adds to.

        All writers share `folder`.
        """
        folder.mkdir(exist_ok=True)
        self.buckets = buckets
        self._folder, self._writer, self._key = folder, writer, key
        self._keyed = np.dtype([("key", np.uint64), ("triple", np.int32, columns)])
        self._buffer: list[np.ndarray] = []

    def add(self, triples: Triples, places: NDArray[np.int64] | None = None) -> None:
        """Add `triples`, int32[n, columns].

        `places`, int64[n], are their places in the whole input. Distinct triples need none, and are
        then shuffled alike whatever order they come in.
        """
        if places is None:
            heads, relations, tails = triples[:, :WEIGHT].T.astype(np.int64)
            places = hashing.draws(self._key, heads << 32 | tails).view(np.int64) ^ relations
        keyed = np.empty(len(triples), self._keyed)
        keyed["triple"], keyed["key"] = triples, hashing.draws(self._key, places)
        self._buffer.append(keyed)
        if sum(map(len, self._buffer)) >= _BUFFER_TRIPLES:
            self.flush()

    def flush(self) -> None:
        keyed, self._buffer = np.concatenate([np.empty(0, self._keyed), *self._buffer]), []
        # NumPy sorts small integers by their digits, which is faster.
        buckets = (keyed["key"] % np.uint64(self.buckets)).astype(np.min_scalar_type(self.buckets))
        ends = np.cumsum(np.bincount(buckets, minlength=self.buckets))
        parts = np.split(keyed.take(np.argsort(buckets, kind="stable")), ends[:-1])
        for bucket, part in enumerate(parts):
            if len(part):
                with self._path(bucket, self._writer).open("ab") as file:
                    file.write(part.data)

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
        triples: Triples = keyed.take(np.argsort(keyed["key"]))["triple"]
        return triples

    def _path(self, bucket: int, writer: int) -> Path:
        return self._folder / f"{bucket}-{writer}"
