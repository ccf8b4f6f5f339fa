"""Identifying data by its content, whatever its source files were called."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from mugdist.data.dataset import GraphEntry, Triples
from mugdist.data.vocabulary import HYPERNYM_FILE, RELATIONS_FILE, WORDS_FILE
from mugdist.numerics import hashing


def dataset_fingerprint(files: dict[str, str], graphs: Iterable[GraphEntry]) -> str:
    digests = [files[WORDS_FILE], files[RELATIONS_FILE], files.get(HYPERNYM_FILE, "")]
    for entry in graphs:
        shards = (*entry.shards, *entry.held_out.values(), *entry.false.values())
        digests += [shard.digest for shard in shards]
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def graph_fingerprint(
    shards: Iterable[Triples], words: Sequence[str], relations: Sequence[str]
) -> str:
    """Return a fingerprint of a graph's triples that depends on neither their ids nor their order.

    It is the sum of one hash per triple, computed from the names.
    """
    word_hashes, relation_hashes = _name_hashes(words), _name_hashes(relations)
    total = 0
    for triples in shards:
        bits = np.zeros(len(triples), np.uint64)
        for hashes, ids in zip((word_hashes, relation_hashes, word_hashes), triples.T, strict=True):
            bits = hashing.draws(np.uint64(0), (bits ^ hashes[ids]).view(np.int64))
        total += int(bits.sum())
    return f"{total % 2**64:016x}"


def knowledge_fingerprint(each: Sequence[str]) -> str | None:
    """Combine the fingerprints of the knowledge graphs into one. Return None if there are none."""
    if len(each) < 2:
        return next(iter(each), None)
    return hashlib.sha256(" ".join(sorted(each)).encode()).hexdigest()[:16]


def _name_hashes(names: Sequence[str]) -> NDArray[np.uint64]:
    digests = (hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<u8")
