"""The words and relations of a dataset. A word's position is its id, the most frequent first."""

import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import KNOWLEDGE, METHOD_ROLES, SYNTAX, Graph, Method, role_of
from mugdist.disk.storage import Manifest, replace_file, sync_and_checksum
from mugdist.files.text import index_words

WORDS_FILE = "vocabulary.tsv"
RELATIONS_FILE = "relations.tsv"
HYPERNYM_FILE = "hypernym.txt"  # written only if the hypernym relation is not WordNet's
WORDNET_HYPERNYM = "_hypernym"

Relation = tuple[Graph, str]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    words: list[str]
    corpus_count: NDArray[np.int64]  # [n_words]
    member: dict[Graph, NDArray[np.bool_]]  # [n_words]; held-out triples count too
    degree: dict[Graph, NDArray[np.int64]]  # [n_words]; training triples only
    relations: dict[Graph, list[str]]  # knowledge graphs first; empty for a role that is absent
    hypernym: str = WORDNET_HYPERNYM  # a knowledge graph's relation for "is a kind of"

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def ids(self) -> dict[str, int]:
        return index_words(self.words)

    @property
    def knowledge_graphs(self) -> list[Graph]:
        return self.graphs_of("kge")

    @property
    def hypernym_relation(self) -> Relation:
        return find_hypernym(self.relations_of(self.relations), self.hypernym)

    def graphs_of(self, method: Method) -> list[Graph]:
        """Return the graphs that `method` trains on."""
        present = (graph for graph, names in self.relations.items() if names)
        return [graph for graph in present if role_of(graph) in METHOD_ROLES[method]]

    def first_relation(self, graph: Graph, among: Sequence[Graph]) -> int:
        """Return the number of `graph`'s first relation in a model of the graphs `among`."""
        return len(self.relations_of(among[: among.index(graph)]))

    def words_of(self, graphs: Iterable[Graph]) -> NDArray[np.bool_]:
        """Return bool[n_words], which is true for the words that occur in any of `graphs`."""
        members = [np.zeros(len(self), np.bool_), *(self.member[graph] for graph in graphs)]
        return np.asarray(np.any(members, axis=0))

    def relations_of(self, graphs: Iterable[Graph]) -> list[Relation]:
        return [(graph, name) for graph in graphs for name in self.relations[graph]]

    def write(self, folder: Path) -> dict[str, str]:
        """Write the vocabulary's files, and return their checksums."""
        columns, graphs = [self.corpus_count], list(self.relations)
        columns += [self.member[graph].astype(np.int64) for graph in graphs]
        columns += [self.degree[graph] for graph in graphs]
        names = [*(f"in_{graph}" for graph in graphs), *(f"{graph}_degree" for graph in graphs)]
        words = zip(self.words, *columns, strict=True)
        _write_table(folder / WORDS_FILE, ["word", "corpus_count", *names], words)
        _write_table(folder / RELATIONS_FILE, ("graph", "relation"), self.relations_of(graphs))
        files = sync_and_checksum(folder / WORDS_FILE, folder / RELATIONS_FILE)
        if self.hypernym != WORDNET_HYPERNYM:
            files |= replace_file(folder / HYPERNYM_FILE, f"{self.hypernym}\n".encode())
        return files

    @classmethod
    def read(cls, folder: Path, manifest: Manifest) -> "Vocabulary":
        table = manifest.read_bytes(folder, WORDS_FILE)
        names = io.BytesIO(table).readline().decode().split()[2:]
        graphs = [name.removeprefix("in_") for name in names[: len(names) // 2]]
        count, *columns = np.loadtxt(
            (line.partition("\t")[2] for line in _table_lines(table)),
            np.int64,
            ndmin=2,
            unpack=True,
        )
        relations: dict[Graph, list[str]] = {graph: [] for graph in graphs}
        for line in _table_lines(manifest.read_bytes(folder, RELATIONS_FILE)):
            graph, name = line.split("\t")
            relations[graph].append(name)
        hypernym = WORDNET_HYPERNYM
        if HYPERNYM_FILE in manifest.files:
            hypernym = manifest.read_bytes(folder, HYPERNYM_FILE).decode().removesuffix("\n")
        return cls(
            words=[line.partition("\t")[0] for line in _table_lines(table)],
            corpus_count=count.copy(),  # a view would keep all columns in memory
            member={graph: columns[i] > 0 for i, graph in enumerate(graphs)},
            degree={graph: columns[len(graphs) + i].copy() for i, graph in enumerate(graphs)},
            relations=relations,
            hypernym=hypernym,
        )


def find_hypernym(relations: Iterable[Relation], name: str) -> Relation:
    """Return (graph, name) for the first knowledge graph that has the relation `name`.

    If none has it, return ("kg", name), which matches no relation.
    """
    found = (each for each in relations if each[1] == name and each[0] != SYNTAX)
    return next(found, (KNOWLEDGE, name))


def graph_number(graph: Graph, graphs: Iterable[Graph]) -> int:
    """Return the number that keeps this graph's random streams apart from the others'.

    The first knowledge graph is 0, the syntactic graph is 1, and further knowledge graphs follow.
    """
    knowledge = [each for each in graphs if each != SYNTAX]
    return [*(knowledge[:1] or [KNOWLEDGE]), SYNTAX, *knowledge[1:]].index(graph)


def _write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write("\t".join(header) + "\n")
        file.writelines("\t".join(map(str, row)) + "\n" for row in rows)


def _table_lines(content: bytes) -> Iterator[str]:
    # `splitlines` would also cut at characters that a word may hold.
    return (line[:-1].decode() for line in itertools.islice(io.BytesIO(content), 1, None))
