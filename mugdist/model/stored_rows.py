"""A saved model's table, of which a question reads only the rows that it needs."""

import contextlib
import zlib
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from mugdist.model.manifest import ModelManifest

CHECKSUMS_FILE = "checksums.safetensors"

# Reading a row by itself takes about as long as reading this many with the whole table.
_COST_OF_A_SINGLE_ROW = 16

Rows = NDArray[np.float32]  # [any, width]


def row_checksums(rows: Rows) -> NDArray[np.uint32]:
    """Return the CRC-32 of each row's little-endian bytes, [n]."""
    return np.fromiter(map(zlib.crc32, np.ascontiguousarray(rows, "<f4")), np.uint32, len(rows))


class StoredRows:
    """The table, indexed like an array, [n_words, width]. Whatever it returns has been verified.

    A list of a few ids reads only those rows. Anything else reads the whole table, once.
    """

    def __init__(self, folder: Path, manifest: ModelManifest, words: int) -> None:
        self._folder, self._manifest = folder.absolute(), manifest
        self.shape = words, manifest.layout.width
        self._rows_to_read_singly = (
            words // _COST_OF_A_SINGLE_ROW * (CHECKSUMS_FILE in manifest.files)
        )

    def __getitem__(self, index: Any) -> Rows:
        if isinstance(index, list) and len(index) <= self._rows_to_read_singly:
            self._rows_to_read_singly -= len(index)
            # After any sign of damage, the whole table's checksums tell which file it is in.
            with contextlib.suppress(safetensors.SafetensorError, OSError, ValueError):
                rows = read_rows(self._folder, self._manifest, np.array(index, np.int64))
                if np.array_equal(row_checksums(rows), self._checksums[index]):
                    return rows
        found: Rows = self.whole[index]
        return found

    def __array__(self, dtype: None = None, copy: None = None) -> Rows:
        return self.whole

    @cached_property
    def whole(self) -> Rows:
        manifest, rows, filled = self._manifest, np.empty(self.shape, np.float32), 0
        for name in manifest.row_files:
            block = safetensors.numpy.load(manifest.read_bytes(self._folder, name))
            count, dim = block["vectors"].shape
            if dim != manifest.settings.dim or filled + count > len(rows):
                raise manifest.mismatch(self._folder)
            for key, column in manifest.layout.columns().items():
                rows[filled : filled + count, column] = block[key]
            filled += count
        if filled != len(rows):
            raise manifest.mismatch(self._folder)
        self._rows_to_read_singly = -1
        return rows

    @cached_property
    def _checksums(self) -> NDArray[np.uint32]:
        content = self._manifest.read_bytes(self._folder, CHECKSUMS_FILE)
        return safetensors.numpy.load(content)["crc32"]


def read_rows(folder: Path, manifest: ModelManifest, ids: NDArray[np.int64]) -> Rows:
    """Read only the rows with these ids. The caller must verify the checksums."""
    rows, start = np.zeros((len(ids), manifest.layout.width), np.float32), 0
    for name in manifest.row_files:
        with safetensors.safe_open(folder / name, "np") as file:
            count = file.get_slice("vectors").get_shape()[0]
            here = np.flatnonzero((start <= ids) & (ids < start + count))
            positions = (ids[here] - start).tolist()
            for key, column in manifest.layout.columns().items():
                stored = file.get_slice(key)
                if len(here) * _COST_OF_A_SINGLE_ROW > count:
                    rows[here, column] = stored[:][positions]
                elif positions:
                    rows[here, column] = np.concatenate([stored[at : at + 1] for at in positions])
        start += count
    return rows
