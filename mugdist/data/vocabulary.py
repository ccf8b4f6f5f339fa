"""The words and relations of a dataset. A word's position is its id, the most frequent first."""

import io
import itertools
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import KNOWLEDGE, METHOD_ROLES, SYNTAX, Graph, Method, role_of
from mugdist.data.words import WORDS_PER_BLOCK, Words
from mugdist.disk.storage import Manifest, replace_file, sync_and_checksum
from mugdist.disk.tensors import read_metadata, save_tensors, view_tensors

WORDS_FILE = "vocabulary.tsv"
COUNTS_FILE = "counts.safetensors"  # the numbers of WORDS_FILE, as arrays that can be mapped
TYPES_FILE = "types.safetensors"  # written only if there are types
SPELLINGS_FILE = "spellings.safetensors"  # written only if some name is spelt unlike its word
RELATIONS_FILE = "relations.tsv"
HYPERNYM_FILE = "hypernym.txt"  # written only if the hypernym relation is not WordNet's
WORDNET_HYPERNYM = "_hypernym"

Relation = tuple[Graph, str]


@dataclass(frozen=True, eq=False)
class EntityTypes:
    names: list[str]
    of_word: NDArray[np.int16]  # [n_words]: a position in `names`, or -1 for a word without a type
    # The (head type, tail type) pairs of each relation's training triples. "" is an untyped side.
    joins: dict[Relation, list[tuple[str, str]]]

    def within(self, is_kept: NDArray[np.bool_], graphs: Collection[Graph]) -> "EntityTypes":
        """Return the types of some words, bool[n_words], and of these graphs' relations."""
        joins = {relation: pairs for relation, pairs in self.joins.items() if relation[0] in graphs}
        return EntityTypes(self.names, self.of_word[is_kept], joins)

    def write(self, folder: Path) -> dict[str, str]:
        joins = sorted(
            (*relation, *pair) for relation, pairs in self.joins.items() for pair in pairs
        )
        metadata = {"names": json.dumps(self.names), "joins": json.dumps(joins)}
        save_tensors(folder / TYPES_FILE, {"type": np.asarray(self.of_word, np.int16)}, metadata)
        return sync_and_checksum(folder / TYPES_FILE)

    @classmethod
    def read(cls, folder: Path, manifest: Manifest, mapped: bool = True) -> Self | None:
        if TYPES_FILE not in manifest.files:
            return None
        content = (manifest.map_bytes if mapped else manifest.read_bytes)(folder, TYPES_FILE)
        metadata = read_metadata(content)
        joins: dict[Relation, list[tuple[str, str]]] = {}
        for graph, name, head, tail in json.loads(metadata["joins"]):
            joins.setdefault((graph, name), []).append((head, tail))
        return cls(json.loads(metadata["names"]), view_tensors(content)["type"], joins)


def write_spellings(folder: Path, spellings: Words | None) -> dict[str, str]:
    if spellings is None:
        return {}
    save_tensors(folder / SPELLINGS_FILE, {"text": spellings.text, "starts": spellings.starts})
    return sync_and_checksum(folder / SPELLINGS_FILE)


def read_spellings(folder: Path, manifest: Manifest, mapped: bool = True) -> Words | None:
    if SPELLINGS_FILE not in manifest.files:
        return None
    content = (manifest.map_bytes if mapped else manifest.read_bytes)(folder, SPELLINGS_FILE)
    arrays = view_tensors(content)
    return Words(arrays["text"], arrays["starts"])


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Its arrays are read-only once it has been read, since they are mapped from disk."""

    words: Words
    corpus_count: NDArray[np.int64]  # [n_words]
    member: dict[Graph, NDArray[np.bool_]]  # [n_words]; held-out triples count too
    degree: dict[Graph, NDArray[np.int64]]  # [n_words]; training triples only
    relations: dict[Graph, list[str]]  # knowledge graphs first; empty for a role that is absent
    hypernym: str = WORDNET_HYPERNYM  # a knowledge graph's relation for "is a kind of"
    types: EntityTypes | None = None
    # Each word as a graph's file spelt it, like "A2M" for a2m and "1" for cook:1, or else empty.
    spellings: Words | None = None

    def __len__(self) -> int:
        return len(self.words)

    @property
    def ids(self) -> Mapping[str, int]:
        return self.words.ids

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
        is_member = np.zeros(len(self), np.bool_)
        for graph in graphs:
            is_member |= self.member[graph]
        return is_member

    def relations_of(self, graphs: Iterable[Graph]) -> list[Relation]:
        return [(graph, name) for graph in graphs for name in self.relations[graph]]

    def write(self, folder: Path) -> dict[str, str]:
        """Write the vocabulary's files, and return their checksums."""
        graphs = list(self.relations)
        columns: dict[str, NDArray[Any]] = {"corpus_count": np.asarray(self.corpus_count, np.int64)}
        columns |= {f"member.{graph}": np.asarray(self.member[graph], np.bool_) for graph in graphs}
        columns |= {f"degree.{graph}": np.asarray(self.degree[graph], np.int64) for graph in graphs}
        names = [*(f"in_{graph}" for graph in graphs), *(f"{graph}_degree" for graph in graphs)]
        header = ["word", "corpus_count", *names]
        _write_table(folder / WORDS_FILE, header, self.words, [*columns.values()])
        save_tensors(folder / COUNTS_FILE, columns, {"graphs": json.dumps(graphs)})
        files = self.words.write(folder)
        files |= sync_and_checksum(folder / WORDS_FILE, folder / COUNTS_FILE)
        lines = map("\t".join, [("graph", "relation"), *self.relations_of(graphs)])
        files |= replace_file(folder / RELATIONS_FILE, "\n".join([*lines, ""]).encode())
        if self.hypernym != WORDNET_HYPERNYM:
            files |= replace_file(folder / HYPERNYM_FILE, f"{self.hypernym}\n".encode())
        files |= write_spellings(folder, self.spellings)
        return files | (self.types.write(folder) if self.types else {})

    @classmethod
    def read(cls, folder: Path, manifest: Manifest) -> "Vocabulary":
        if COUNTS_FILE in manifest.files:
            words, content = Words.read(folder, manifest), manifest.map_bytes(folder, COUNTS_FILE)
            graphs, columns = json.loads(read_metadata(content)["graphs"]), view_tensors(content)
        else:
            words, graphs, columns = _upgrade_table(manifest.read_bytes(folder, WORDS_FILE))
        relations: dict[Graph, list[str]] = {graph: [] for graph in graphs}
        for line in _table_lines(manifest.read_bytes(folder, RELATIONS_FILE)):
            graph, name = line.split("\t")
            relations[graph].append(name)
        hypernym = WORDNET_HYPERNYM
        if HYPERNYM_FILE in manifest.files:
            hypernym = manifest.read_bytes(folder, HYPERNYM_FILE).decode().removesuffix("\n")
        return cls(
            words=words,
            corpus_count=columns["corpus_count"],
            member={graph: columns[f"member.{graph}"] for graph in graphs},
            degree={graph: columns[f"degree.{graph}"] for graph in graphs},
            relations=relations,
            hypernym=hypernym,
            types=EntityTypes.read(folder, manifest),
            spellings=read_spellings(folder, manifest),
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


def _write_table(path: Path, header: list[str], words: Words, columns: list[NDArray[Any]]) -> None:
    """Write a line for each word, with its numbers, which must not be negative."""
    with path.open("wb") as file:
        file.write("\t".join(header).encode() + b"\n")
        for number, block in enumerate(words.blocks()):
            here = slice(number * WORDS_PER_BLOCK, (number + 1) * WORDS_PER_BLOCK)
            cells = np.concatenate([_cells(column[here]) for column in columns]).T
            # A line is a word, then its cells, and then the line feed that follows the word.
            ends = (block.starts[1:] - 1).repeat(np.count_nonzero(cells, axis=1))
            lines = np.empty(len(block.text) + len(ends), np.uint8)
            is_word = np.ones(len(lines), np.bool_)
            is_word[ends + np.arange(len(ends))] = False
            lines[is_word], lines[~is_word] = block.text, cells[cells > 0]
            file.write(lines.data)


def _cells(numbers: NDArray[Any]) -> NDArray[np.uint8]:
    """Return a tab and the digits of each number, uint8[1 + digits, n]. Leading zeros are 0."""
    rest = numbers.astype(np.int64)
    cells = np.full((1 + len(str(rest.max())), len(rest)), ord("\t"), np.uint8)
    for place in range(1, len(cells)):
        cells[-place] = (rest % 10 + ord("0")) * ((rest > 0) | (place == 1))
        rest //= 10
    return cells


def _upgrade_table(table: bytes) -> tuple[Words, list[Graph], dict[str, NDArray[Any]]]:
    """Return the words, graphs and columns of an older folder, which has only the table."""
    names = io.BytesIO(table).readline().decode().split()[2:]
    graphs = [name.removeprefix("in_") for name in names[: len(names) // 2]]
    lines = (line.partition("\t")[2] for line in _table_lines(table))
    count, *numbers = np.loadtxt(lines, np.int64, ndmin=2, unpack=True)
    columns = {"corpus_count": count.copy()}  # a view would keep all columns in memory
    for graph, member, degree in zip(graphs, numbers, numbers[len(graphs) :], strict=False):
        columns |= {f"member.{graph}": member > 0, f"degree.{graph}": degree.copy()}
    return Words.of(line.partition("\t")[0] for line in _table_lines(table)), graphs, columns


def _table_lines(content: bytes) -> Iterator[str]:
    # `splitlines` would also cut at characters that a word may hold.
    return (line[:-1].decode() for line in itertools.islice(io.BytesIO(content), 1, None))
