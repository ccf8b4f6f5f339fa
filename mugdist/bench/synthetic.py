"""A random dataset with the sizes and skew of a parsed corpus, for timing without real data."""

from pathlib import Path

import numpy as np

from mugdist.config.settings import ROLES, Graph
from mugdist.data.dataset import Dataset, DatasetManifest, GraphEntry, PrepareSettings, write_shard
from mugdist.data.fingerprints import dataset_fingerprint
from mugdist.data.vocabulary import Vocabulary
from mugdist.data.words import Words
from mugdist.disk.storage import staged_folder, sync_and_checksum

# These are the sizes of WN18RR together with 19 million tokens of Wikipedia.
WORDS = 92_000
_RELATIONS: dict[Graph, int] = {"kg": 11, "syntax": 44}
_KG_TRIPLES = 77_000


def write_synthetic(out: Path, words: int = WORDS, syntax_shards: int = 2) -> Dataset:
    """Write a random dataset to `out`, and return it.

    The relations and the corpus's words follow Zipf's law. The knowledge graph's words are uniform.
    """
    random, settings = np.random.default_rng(0), PrepareSettings()
    sizes = {"kg": [_KG_TRIPLES], "syntax": [settings.shard_triples] * syntax_shards}
    degree: dict[Graph, np.ndarray] = {graph: np.zeros(words, np.int64) for graph in ROLES}

    def zipf(bound: int, count: int) -> np.ndarray:
        return ((bound + 1) ** random.random(count) - 1).astype(np.int32)

    with staged_folder(out) as folder:
        graphs: dict[Graph, GraphEntry] = {}
        files: dict[str, str] = {}
        for graph in ROLES:
            shards = []
            for number, size in enumerate(sizes[graph]):
                ends = (
                    random.integers(words, size=2 * size)
                    if graph == "kg"
                    else zipf(words, 2 * size)
                )
                degree[graph] += np.bincount(ends, minlength=words)
                triples = np.stack(
                    [ends[:size], zipf(_RELATIONS[graph], size), ends[size:]], axis=1
                )
                shards.append(write_shard(path := folder / f"{graph}-{number:05d}.h5", triples))
                files |= sync_and_checksum(path)
            graphs[graph] = GraphEntry(
                sources=["synthetic"], words=words, relations=_RELATIONS[graph], shards=shards
            )
        files |= Vocabulary(
            words=Words.of(f"word{number}" for number in range(words)),
            corpus_count=degree["syntax"],
            member={graph: np.ones(words, bool) for graph in ROLES},
            degree=degree,
            relations={g: [f"{g}{number}" for number in range(_RELATIONS[g])] for g in ROLES},
        ).write(folder)
        DatasetManifest(
            files=files,
            fingerprint=dataset_fingerprint(files, graphs.values()),
            kg_fingerprint=None,
            settings=settings,
            words=words,
            shared_words=words,
            graphs=graphs,
        ).write(folder)
    return Dataset(out)
