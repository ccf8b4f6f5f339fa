"""Compiled loops over tab-separated UTF-8. They read a corpus faster than Arrow's functions."""

import numpy as np
from numpy.typing import NDArray

from mugdist.numerics.jit import compiled, inlined

Bytes = NDArray[np.uint8]
Places = NDArray[np.uint32]

_TAB, _LINE_FEED, _SPACE = b"\t\n "
_MIXER = np.uint32(0x9E3779B1)


@compiled
def split_fields(data: Bytes) -> tuple[Places, NDArray[np.int64], NDArray[np.int64]]:
    """Split lines that each end in a line feed. Their fields are numbered through all of them.

    Return where each field starts, [fields + 1], each line's first field, [lines + 1], and how many
    fields each line has once spaces and tabs are stripped from its end, [lines].
    """
    starts, fields, lines = np.empty(len(data) + 2, np.uint32), np.uint32(1), 0
    starts[0] = 0
    for at in range(len(data)):  # without a branch, which would be mispredicted
        starts[fields] = at + 1
        fields = np.uint32(fields + ((data[at] == _TAB) | (data[at] == _LINE_FEED)))
        lines += data[at] == _LINE_FEED
    firsts, line = np.zeros(lines + 1, np.int64), 1
    for field in range(1, fields):
        firsts[line] = field
        line += data[np.uint32(starts[field] - 1)] == _LINE_FEED
    filled = np.empty(lines, np.int64)
    for line in range(lines):
        field = firsts[line + 1]
        start, end = np.int64(starts[firsts[line]]), np.int64(starts[field]) - 1
        while end > start and data[end - 1] <= _SPACE:
            end -= 1
        while field > firsts[line] and starts[field - 1] >= end:
            field -= 1
        filled[line] = field - firsts[line]
    return starts[:fields], firsts, filled


@compiled
def number_fields(
    data: Bytes, starts: Places, fields: NDArray[np.integer]
) -> tuple[Bytes, NDArray[np.int32]]:
    """Return the distinct texts of the n `fields`, each ended by a tab, and each field's, [n]."""
    bits = int(np.log2(len(fields) + 1)) + 2
    slots, codes = np.zeros(2**bits, np.int32), np.empty(len(fields), np.int32)  # a hash table
    texts, ends, count = np.empty(len(data), np.uint8), np.zeros(len(fields) + 1, np.uint32), 0
    for i, field in enumerate(fields):
        start, size, key = starts[field], np.uint32(starts[field + 1] - starts[field] - 1), _MIXER
        for at in range(size):
            key = np.uint32((key ^ data[start + at]) * _MIXER)
        slot = np.int64(key) >> (32 - bits)
        while slots[slot] and not _is_same(data, start, size, texts, ends, slots[slot]):
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            for at in range(size):
                texts[ends[count] + at] = data[start + at]
            texts[ends[count] + size] = _TAB
            count += 1
            slots[slot], ends[count] = count, ends[count - 1] + size + 1
        codes[i] = slots[slot] - 1
    return texts[: ends[count]], codes


@inlined
def _is_same(
    data: Bytes, start: np.uint32, size: np.uint32, texts: Bytes, ends: Places, code: int
) -> bool:
    own, difference = ends[code - 1], 0
    if ends[code] - own != size + 1:
        return False
    for at in range(size):
        difference |= data[start + at] ^ texts[own + at]
    return not difference
