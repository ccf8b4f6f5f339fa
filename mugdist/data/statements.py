"""The first pass over a knowledge graph, which writes what its files state to scratch, as ids."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mugdist.config.preparing import PrepareSettings
from mugdist.data import engine
from mugdist.data.dataset import FIRST_TRIPLES, Account, Input, Occurrences, Triples
from mugdist.data.engine import Database
from mugdist.data.entities import Ids, Names
from mugdist.data.inputs import GraphInput
from mugdist.data.vocabulary import WORDNET_HYPERNYM
from mugdist.errors import MugdistError
from mugdist.files.graphs import open_graph
from mugdist.files.rdf import LocalNames, in_blocks
from mugdist.files.triples import GraphFile, Split
from mugdist.progress import Progress

_ROWS_PER_BLOCK = 2**19

_Block = tuple[Split, Triples, NDArray[np.float32] | None, NDArray[np.bool_]]


@dataclass
class StatedGraph:
    path: Path  # of its first training file, for messages
    folder: Path
    is_wordnet: bool
    has_held_out_files: bool
    ids: range = range(0)  # of its names
    files: list[tuple[Path, range]] = field(default_factory=list)  # each with the ids of its names
    relations: list[str] = field(default_factory=list)
    rows: int = 0
    order: list[str] = field(default_factory=list)  # the columns of `path`, if it is a table
    is_cut: bool = False  # whether a training file has more rows than were taken
    is_weighted: bool = False
    mean_weight: np.float32 = field(default=np.float32(1))
    starts: list[tuple[GraphInput, str, Triples]] = field(default_factory=list)  # with the format
    inputs: list[Input] = field(default_factory=list)
    findings: dict[str, Occurrences] = field(default_factory=dict)
    splits: list[Split] = field(default_factory=list)  # of each block

    @property
    def account(self) -> Account:
        findings = {kind: found for kind, found in self.findings.items() if found.count}
        return Account(inputs=self.inputs, findings=findings)

    def show_first_triples(self, words_of: Callable[[Ids], list[str]]) -> None:
        """Record each file's first triples in the words that their names have become."""
        for source, format, ids in self.starts:
            relations = [self.relations[number] for number in ids[:, 1]]
            triples = zip(words_of(ids[:, 0]), relations, words_of(ids[:, 2]), strict=True)
            self.inputs.append(Input.of(source.path.name, source.split, format, triples))

    def blocks(self) -> Iterator[_Block]:
        """Yield each block's split, triples, any weights, and which triples are true, once."""
        for number, split in enumerate(self.splits):
            with np.load(path := self.folder / f"{number}.npz") as block:
                yield split, block["triples"], block.get("weights"), block["is_true"]
            path.unlink()


def read_graph(
    inputs: list[GraphInput],
    settings: PrepareSettings,
    database: Database,
    names: Names,
    folder: Path,
    most_rows: int | None,
) -> StatedGraph:
    """Read a graph's files, of which the training files come first."""
    folder.mkdir()
    first, has_held_out = inputs[0], inputs[-1].split != "train"
    graph = StatedGraph(first.path, folder, first.is_wordnet, has_held_out)
    reader = _GraphReader(graph, settings, database, names, most_rows)
    for each in inputs:
        with Progress(f"reading {each.path}", unit="rows") as progress:
            reader.read(each, progress)
    reader.finish()
    return graph


class _GraphReader:
    def __init__(
        self,
        graph: StatedGraph,
        settings: PrepareSettings,
        database: Database,
        names: Names,
        most_rows: int | None,
    ) -> None:
        self._graph, self._settings, self._most_rows = graph, settings, most_rows
        self._database, self._names, self._memory = database, names, engine.job_memory()
        self._relations: dict[str, int] = {}
        self._local_names = LocalNames()
        self._left_out = Counter[str]()
        self._trained, self._weight = 0, 0.0  # the true training rows, and the sum of their weights

    def read(self, source: GraphInput, progress: Progress) -> None:
        graph, file, start = self._graph, self._open(source), self._names.count
        if not graph.files:
            graph.order = [*file.order]
        elif source.split != "train" and not (file.has_header or source.dialect.columns):
            self._require_order_of_training(source.path, file)
        first = np.empty((0, 3), np.int32)
        for block in _joined(self._start_of(source, file.blocks)):
            true_triples = self._add(source, block)
            first = np.concatenate([first, true_triples[: FIRST_TRIPLES - len(first)]])
            progress.advance(len(block))
        if source.split == "train" and not (len(first) or self._most_rows):
            raise MugdistError(f"{source.path}: holds no true triple to train on")
        graph.files.append((source.path, range(start, self._names.count)))
        self._left_out += file.left_out
        if not source.is_wordnet:
            graph.starts.append((source, file.format, first))

    def finish(self) -> None:
        graph = self._graph
        graph.ids, graph.relations = (
            range(graph.files[0][1].start, self._names.count),
            [*self._relations],
        )
        graph.findings |= {kind: Occurrences(count=n) for kind, n in self._left_out.items()}
        if graph.is_weighted:
            graph.mean_weight = np.float32(self._weight / max(1, self._trained))
            if not graph.mean_weight:
                raise MugdistError(f"{graph.path}: all of its weights are 0")

    def _open(self, source: GraphInput) -> GraphFile:
        if not source.is_wordnet:
            return open_graph(source.path, source.dialect, source.split, self._local_names)
        from mugdist.data.wordnet import wordnet_triples  # NLTK takes a second to import

        own, hypernym = self._settings, self._settings.hypernym or WORDNET_HYPERNYM
        triples = wordnet_triples(source.path, hypernym, own.senses, own.keep_case)
        return GraphFile("WordNet", in_blocks(iter(triples)), Counter())

    def _start_of(self, source: GraphInput, blocks: Iterator[pa.Table]) -> Iterator[pa.Table]:
        left = self._most_rows
        for block in blocks:
            yield block[:left]
            if left is not None and (left := left - len(block)) <= 0:
                self._graph.is_cut |= source.split == "train"
                return

    def _require_order_of_training(self, path: Path, file: GraphFile) -> None:
        own, trained = (
            ",".join(name for name in order if name in ("head", "relation", "tail"))
            for order in (file.order, self._graph.order)
        )
        if own and trained and own != trained and len(own) == len(trained):
            raise MugdistError(
                f"{path}: has no header, so its columns may be {own}, or {trained} as in the "
                "training file; add a header"
            )

    def _add(self, source: GraphInput, block: pa.Table) -> Triples:
        """Write the block to scratch, and return its true triples."""
        graph = self._graph
        columns = {name: block[name].combine_chunks() for name in block.column_names}
        heads, tails = self._name_ids(source, columns)
        is_true = np.asarray(columns.get("is_true", np.ones(len(block), bool)))
        arrays = {"triples": np.stack([heads, self._relation_ids(columns["relation"]), tails], 1)}
        if source.split == "train":
            if graph.splits and graph.is_weighted != ("weight" in columns):
                raise MugdistError(
                    f"{source.path} and {graph.path}: only one has weights; give the other a "
                    "column of them too, or leave them out with --columns weight=-"
                )
            self._trained += int(is_true.sum())
            if "weight" in columns:
                graph.is_weighted, weights = True, np.asarray(columns["weight"])
                arrays["weights"] = weights.astype(np.float32)
                self._weight += float(weights[is_true].sum())
        self._left_out["false_triples"] += int((~is_true).sum())
        np.savez(
            graph.folder / f"{len(graph.splits)}.npz", allow_pickle=False, is_true=is_true, **arrays
        )
        graph.splits.append(source.split)
        graph.rows += len(block)
        engine.make_room(self._database, max(graph.rows, self._names.count), self._memory)
        return arrays["triples"].compress(is_true, axis=0)

    def _name_ids(self, source: GraphInput, columns: dict[str, pa.Array]) -> list[Ids]:
        titles, sides = source.title_types, ("head", "tail")
        if not (titles or columns.keys() & {"head_type", "tail_type"}):
            return np.split(self._names.add(pa.concat_arrays([columns[s] for s in sides])), 2)
        ids = []
        for side in sides:
            is_title = side in titles and f"{side}_type" not in columns
            title = pa.repeat(titles[side], len(columns[side])) if is_title else None
            ids.append(self._names.add(columns[side], columns.get(f"{side}_type", title), is_title))
        return ids

    def _relation_ids(self, names: pa.Array) -> Ids:
        encoded, known = pc.dictionary_encode(names), self._relations
        spelt = (unicodedata.normalize("NFC", name) for name in encoded.dictionary.to_pylist())
        ids = np.array([known.setdefault(name, len(known)) for name in spelt], np.int32)
        return ids.take(np.asarray(encoded.indices))


def _joined(blocks: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join small blocks, since a name gets one id in each."""
    waiting: list[pa.Table] = []
    for block in filter(len, blocks):
        waiting.append(block)
        if sum(map(len, waiting)) >= _ROWS_PER_BLOCK:
            yield pa.concat_tables(waiting)
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting)
