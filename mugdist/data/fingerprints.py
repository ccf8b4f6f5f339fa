"""Identifying data by its content, whatever its source files were called."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from mugdist.data.dataset import GraphEntry, Triples
from mugdist.data.vocabulary import HYPERNYM_FILE, RELATIONS_FILE, TYPES_FILE, WORDS_FILE
from mugdist.numerics import hashing


def dataset_fingerprint(files: dict[str, str], graphs: Iterable[GraphEntry]) -> str:
    digests = [files[WORDS_FILE], files[RELATIONS_FILE], files.get(HYPERNYM_FILE, "")]
    digests.append(files.get(TYPES_FILE, ""))
    for entry in graphs:
        shards = (*entry.shards, *entry.held_out.values(), *entry.false.values())
        digests += [shard.digest for shard in shards]
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def triples_hash(triples: Triples, words: NDArray[np.uint64], relations: Sequence[str]) -> int:
    """Return the sum of one hash for each triple, which depends on neither ids nor order.

    `words` are the `name_hashes` of the words.
    """
    bits = np.zeros(len(triples), np.uint64)
    for column, hashes in enumerate((words, name_hashes(map(str.encode, relations)), words)):
        bits = hashing.draws(np.uint64(0), (bits ^ hashes[triples[:, column]]).view(np.int64))
    return int(bits.sum())


def knowledge_fingerprint(sums: Sequence[int]) -> str | None:
    """Combine each knowledge graph's sum of `triples_hash`. Return None if there is no graph."""
    each = [f"{total % 2**64:016x}" for total in sums]
    if len(each) < 2:
        return next(iter(each), None)
    return hashlib.sha256(" ".join(sorted(each)).encode()).hexdigest()[:16]


def name_hashes(names: Iterable[bytes]) -> NDArray[np.uint64]:
    blank, digests = hashlib.blake2b(digest_size=8), bytearray()
    for name in names:
        (hasher := blank.copy()).update(name)  # twice as fast as making a new one
        digests += hasher.digest()
    return np.frombuffer(digests, "<u8")
