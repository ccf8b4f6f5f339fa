"""The dataset format: a vocabulary, and the triples of its graphs in HDF5 shards."""

import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from mugdist.config.preparing import PrepareSettings as PrepareSettings
from mugdist.config.settings import (
    METHOD_ROLES,
    ROLE_TITLES,
    SYNTAX,
    Graph,
    Method,
    Settings,
    role_of,
)
from mugdist.data.vocabulary import Vocabulary
from mugdist.disk.storage import Manifest, Record
from mugdist.errors import DamagedError, DatasetReplacedError, MugdistError, suggestion
from mugdist.files.triples import NamedTriple, Split

SENSES_FILE = "senses.safetensors"  # only with WordNet
FIRST_TRIPLES = 2
_EXAMPLES = 3
_LONGEST_NAME = 60
Triples = NDArray[np.int32]  # [n, 3]: head id, relation id within its graph, tail id
# Weighted triples have a further column, which holds the bits of a float32. So a weight stays with
# its triple through every shuffle.
WEIGHT = 3
WEIGHTED = "weighted_triples"  # the key in `GraphEntry.read` of a graph with weights


class Input(Record):
    file: str
    role: str  # train, valid, test or corpus
    format: str
    first_triples: list[NamedTriple]

    @classmethod
    def of(cls, file: str, role: str, format: str, triples: Iterable[NamedTriple]) -> "Input":
        first = [(_short(head), _short(name), _short(tail)) for head, name, tail in triples]
        return cls(file=file, role=role, format=format, first_triples=first)


class Occurrences(Record):
    count: int
    examples: list[str] = []

    @classmethod
    def of(cls, names: Sequence[str], count: int | None = None) -> "Occurrences":
        return cls(count=count or len(names), examples=[*map(_short, names[:_EXAMPLES])])


class Account(Record):
    inputs: list[Input] = []
    findings: dict[str, Occurrences] = {}  # by kind, such as "literals"; docs/formats.md lists them


def corpus_account(inputs: list[Input], masked_sentences: int) -> Account:
    findings = {"masked_sentences": Occurrences(count=masked_sentences)} if masked_sentences else {}
    return Account(inputs=inputs, findings=findings)


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "..."


class Shard(Record):
    file: str
    triples: int
    digest: str  # a hash of the triples themselves, which does not depend on the HDF5 version


class GraphEntry(Record):
    sources: list[str]
    descriptions: list[str] = []  # the SHA-256 of each file that described them
    words: int
    relations: int
    shards: list[Shard]
    held_out: dict[Split, Shard] = {}
    false: dict[Split, Shard] = {}  # the triples that were marked false, for classification
    account: Account = Account()
    read: dict[str, int] = {}
    dropped: dict[str, int] = {}
    types: dict[str, int] = {}  # how many of its words each type has
    parser: str | None = None  # the spaCy pipeline and its version, for raw text

    @property
    def columns(self) -> int:
        """Return the width of a training triple: 3, or 4 with a weight."""
        return WEIGHT + (WEIGHTED in self.read)

    @property
    def triples(self) -> int:
        return sum(shard.triples for shard in self.shards)


class DatasetManifest(Manifest):
    KIND = "dataset"
    FORMAT_VERSION = 3  # version 2 added graphs with names of their own, and version 3 weights

    fingerprint: str
    # A hash of the knowledge graphs' training triples by name. It does not depend on the corpus.
    kg_fingerprint: str | None
    # A hash of the files and options that it was made from. It is None if one was a pipe.
    input_digest: str | None = None
    settings: PrepareSettings
    words: int
    shared_words: int  # how many words are in both the corpus and some knowledge graph
    graphs: dict[Graph, GraphEntry]  # knowledge graphs first


class Dataset:
    """A prepared dataset on disk.

    Every file is checked against one manifest, so files of two datasets are never mixed.
    """

    def __init__(self, folder: Path, manifest: DatasetManifest | None = None) -> None:
        """Open a dataset.

        A process that joins running work passes the `manifest` that the work began with.
        """
        self.folder = folder
        self.manifest = manifest or DatasetManifest.read(folder)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        with self._explaining_replacement():
            return Vocabulary.read(self.folder, self.manifest)

    @property
    def examples(self) -> dict[Graph, int]:
        """Return each graph's examples per epoch: every training triple in both directions."""
        return {graph: 2 * entry.triples for graph, entry in self.manifest.graphs.items()}

    def transitive(self, graph: Graph) -> list[str]:
        """Return the graph's relations whose closure `prepare` has taken."""
        settings, vocabulary = self.manifest.settings, self.vocabulary
        closed = {*settings.closure, *([vocabulary.hypernym] if settings.wordnet else [])}
        return [name for name in vocabulary.relations[graph] if name in closed and graph != SYNTAX]

    @property
    def has_closed_taxonomy(self) -> bool:
        """Tell whether the dataset states indirect hypernyms too."""
        graph, hypernym = self.vocabulary.hypernym_relation
        return hypernym in self.transitive(graph)

    def require_knowledge(self, kg_fingerprint: str | None) -> None:
        """Raise unless its knowledge graphs have the training triples that a model records."""
        if kg_fingerprint != self.manifest.kg_fingerprint:
            raise MugdistError(
                f"{self.folder}: its knowledge graph has other training triples than the model "
                "saw, so its held-out triples may not be held out; give the model's own dataset"
            )

    def verify(self) -> None:
        with self._explaining_replacement():
            self.manifest.verify(self.folder)

    def replacement(self) -> DatasetReplacedError | None:
        """Return the error to raise if the folder is gone, or holds another dataset by now."""
        try:
            if DatasetManifest.read(self.folder).fingerprint == self.manifest.fingerprint:
                return None
            event = "replaced by another dataset"
        except (MugdistError, FileNotFoundError):
            event = "removed"
        return DatasetReplacedError(
            f"{self.folder}: was {event} while it was in use. What was saved before is intact; "
            "put the original back or prepare it again, and the same command resumes"
        )

    def require_graphs(self, settings: Settings, method: Method | None = None) -> None:
        """Raise an error unless the dataset has every graph that the method or the settings need.

        `method` defaults to `settings.method`.
        """
        method, graphs = method or settings.method, self.manifest.graphs
        for role in METHOD_ROLES[method]:
            if role not in map(role_of, graphs):
                option, alone = ("--corpus", "kge") if role == SYNTAX else ("--kg", "syg")
                raise MugdistError(
                    f"{self.folder}: method {method} needs a {ROLE_TITLES[role]}, and this "
                    f"dataset has none; prepare it with {option}, or set method={alone}"
                )
        for graph in settings.graphs:
            self.require_graph(graph)

    def require_graph(self, graph: Graph) -> None:
        if graph not in self.manifest.graphs:
            raise MugdistError(
                f"{self.folder}: has no graph {graph} for the settings graphs.{graph}.KEY; "
                f"{suggestion(graph, self.manifest.graphs)}"
            )

    def read(self, shard: Shard, weighted: bool = False) -> Triples:
        """Return the triples of a shard, int32[n, 3]. `weighted` adds any column of weights."""
        # The shard is decoded from verified bytes in memory. So HDF5 never sees a damaged file, and
        # takes no lock on a network drive.
        with self._explaining_replacement():
            triples = decode_shard(self.manifest.read_bytes(self.folder, shard.file), weighted)
        if len(triples) != shard.triples:
            raise MugdistError(
                f"{self.folder / shard.file}: holds {len(triples)} triples, "
                f"but dataset.json says {shard.triples}"
            )
        return triples

    @contextmanager
    def _explaining_replacement(self) -> Iterator[None]:
        try:
            yield
        except (DamagedError, OSError) as error:
            raise self.replacement() or error from None


def decode_shard(content: bytes, weighted: bool = False) -> Triples:
    with h5py.File(io.BytesIO(content), "r") as file:
        triples: Triples = file["triples"][()]
        if weighted and "weights" in file:
            return with_weights(triples, file["weights"][()])
    return triples


def with_weights(triples: Triples, weights: NDArray[np.float32]) -> Triples:
    return np.column_stack([triples, weights.view(np.int32)])


def write_shard(path: Path, triples: Triples) -> Shard:
    triples = np.ascontiguousarray(triples, "<i4")
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.create_dataset("triples", data=triples[:, :WEIGHT], track_times=False)
        if triples.shape[1] > WEIGHT:
            file.create_dataset("weights", data=triples[:, WEIGHT].view("<f4"), track_times=False)
    path.write_bytes(content.getbuffer())
    digest = hashlib.sha256(triples.tobytes()).hexdigest()
    return Shard(file=path.name, triples=len(triples), digest=digest)


def directed(triples: Triples, first_relation: int = 0) -> Triples:
    """Return int32[2n, 3]: the triples, then each one reversed under its reciprocal relation.

    Relation r of the graph becomes 2 * (first_relation + r), and its reciprocal the next number.
    A column of weights is kept.
    """
    examples = np.empty((2, *triples.shape), triples.dtype)
    examples[0] = triples
    examples[0, :, 1] = 2 * (triples[:, 1] + first_relation)
    for column in range(3):  # NumPy is slow over a last axis this short
        examples[1, :, column] = examples[0, :, 2 - column]
    examples[1, :, 1] += 1
    examples[1, :, WEIGHT:] = triples[:, WEIGHT:]
    return examples.reshape(-1, triples.shape[1])
