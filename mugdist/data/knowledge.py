"""A knowledge graph's triples as they will be stored: read, closed, thinned and split."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from mugdist.config.preparing import PrepareSettings
from mugdist.config.settings import Graph
from mugdist.data.closure import implied_triples
from mugdist.data.dataset import FIRST_TRIPLES, Account, Input, Occurrences
from mugdist.data.holdout import Withheld, split_false, split_graph
from mugdist.data.vocabulary import WORDNET_HYPERNYM
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.files.rdf import LocalNames
from mugdist.files.triples import SENSE, NamedTriple, Speller, Split, WeightedTriple, open_graph

Parts = Mapping[Split, Iterable[NamedTriple]]
# `calibrate` needs edges that the model has not seen, so WordNet always holds a few out.
_WORDNET_SHARES = (0.0025, 0.0)


class GraphReading:
    def __init__(self, settings: PrepareSettings, most_rows: int | None = None) -> None:
        """Begin a reading. With `most_rows`, it takes only so many from the start of each file."""
        self.false: dict[Split, list[NamedTriple]] = defaultdict(list)
        self.order: list[str] = []  # the columns of the training file, if it is a table
        self.is_cut_short = False  # whether the training file has more rows than were taken
        self._dialect = settings.kg_dialect
        self._most_rows = most_rows
        self._speller = Speller(settings.keep_senses, settings.keep_case)
        self._local_names = LocalNames()
        self._inputs: list[Input] = []
        self._left_out = Counter[str]()
        self._senses_kept = Speller(keep_senses=True, keep_case=settings.keep_case)

    def triples(self, path: Path, split: Split, with_senses: bool = False) -> Iterator[NamedTriple]:
        """Yield the file's true triples. Its false ones are added to `false`."""
        file = open_graph(path, self._dialect, split, self._local_names)
        if split == "train":
            self.order = [*file.order]
        elif not (file.has_header or self._dialect.columns):
            self._require_order_of_training(path, file.order)
        first: list[NamedTriple] = []
        for statement in itertools.islice(file.statements, self._most_rows):
            triple = self._speller.triple(statement)
            if not statement.is_true:
                self.false[split].append((triple[0], triple[1], triple[2]))
                continue
            if len(first) < FIRST_TRIPLES:
                first.append(triple)
            yield self._senses_kept.triple(statement) if with_senses else triple
        if split == "train" and not (first or self._most_rows):
            raise MugdistError(f"{path}: holds no true triple to train on")
        if split == "train":
            self.is_cut_short = next(file.statements, None) is not None
        self._inputs.append(Input.of(path.name, split, file.format, first))
        self._left_out += file.left_out

    def _require_order_of_training(self, path: Path, order: Sequence[str]) -> None:
        own, trained = (
            ",".join(name for name in each if name in ("head", "relation", "tail"))
            for each in (order, self.order)
        )
        if own and trained and own != trained:
            raise MugdistError(
                f"{path}: has no header, so its columns may be {own}, or {trained} as in the "
                "training file; add a header"
            )

    def account(self, words: Mapping[str, int], relations: Mapping[str, int]) -> Account:
        """Sum up the files read. The arguments count each name's uses in training triples."""
        by_case, by_sense = self._speller.merged()
        named = {
            "merged_by_case": [" = ".join(names[:2]) for names in by_case],
            "merged_by_sense": [" = ".join(names[:2]) for names in by_sense],
            "held_out_words": [word for word, count in words.items() if not count],
            "held_out_relations": [name for name, count in relations.items() if not count],
        }
        counts = self._left_out + Counter(false_triples=sum(map(len, self.false.values())))
        findings = {kind: Occurrences(count=count) for kind, count in counts.items()}
        findings |= {kind: Occurrences.of(names) for kind, names in named.items() if names}
        inputs = sorted(self._inputs, key=lambda each: each.role != "train")
        return Account(inputs=inputs, findings=findings)


class KnowledgeReader:
    def __init__(self, settings: PrepareSettings) -> None:
        self.implied: Counter[Graph] = Counter()  # the triples that --closure has added
        self.withheld: Counter[Graph] = Counter()
        # How often the training file has each triple that a held-out file has too.
        self.held_out: dict[Graph, Counter[NamedTriple]] = defaultdict(Counter)
        self.readings: dict[Graph, GraphReading] = {}
        self._settings = settings
        self._withheld = Withheld(
            [*map(Path, settings.withhold)], [*map(Path, settings.withhold_words)]
        )
        self._closable: set[str] = set()

    def read(self, graph: Graph, files: dict[Split, Path]) -> Parts:
        own, shares = self._settings, self._settings.held_out_shares
        reading = self.readings[graph] = GraphReading(own)
        parts: Parts
        if own.wordnet and files["train"] == Path(own.wordnet):
            from mugdist.data.wordnet import wordnet_triples  # NLTK takes a second to import

            hypernym, shares = own.hypernym or WORDNET_HYPERNYM, shares or _WORDNET_SHARES
            parts = {"train": wordnet_triples(files["train"], hypernym, own.senses, own.keep_case)}
        else:
            parts = self._from_files(graph, files)
        if self._withheld:
            parts = {split: self._kept(graph, triples) for split, triples in parts.items()}
        if shares and len(parts) == 1:  # a graph with held-out files is not split
            parts = split_graph(parts["train"], shares, own.seed)
            reading.false = split_false(reading.false["train"], shares, own.seed)
        return parts

    def check_options(self) -> None:
        """Complain of options that had no effect. Call this when all graphs have been read."""
        for relation in self._settings.closure:
            if relation not in self._closable:
                hint = suggestion(relation, sorted(self._closable))
                raise MugdistError(f"--closure: no graph has {quoted(relation)}; {hint}")
        self._withheld.warn_of_idle_files()

    def _from_files(self, graph: Graph, files: dict[Split, Path]) -> Parts:
        """Read the splits, and take every held-out triple out of training."""
        own, reading = self._settings, self.readings[graph]
        # A closure is taken while the names have their senses, so that no chain mixes two.
        stated = reading.triples(files["train"], "train", with_senses=bool(own.closure))
        first = next(stated)  # the held-out files are checked against this one's columns
        held_out: Parts = {s: [*reading.triples(f, s)] for s, f in files.items() if s != "train"}
        unseen = {triple for triples in held_out.values() for triple in triples}

        def for_training() -> Iterator[NamedTriple]:
            for triple in itertools.chain([first], stated):
                if own.keep_held_out or self._word_level(triple) not in unseen:
                    yield triple
                else:
                    self.held_out[graph][self._word_level(triple)] += 1

        if not own.closure:
            return {"train": for_training(), **held_out}
        return {"train": self._closed(graph, files["train"], [*for_training()], unseen), **held_out}

    def _closed(
        self, graph: Graph, path: Path, stated: list[NamedTriple], unseen: set[NamedTriple]
    ) -> Iterator[NamedTriple]:
        """Yield the stated triples, and then those that they imply and that are not `unseen`."""
        if any(isinstance(triple, WeightedTriple) for triple in stated):
            raise MugdistError(
                f"{path}: has weights, but --closure has none for the triples that it adds; to "
                "leave them out, give --columns weight=-, or - in their place"
            )
        self._closable.update(relation for _, relation, _ in stated)
        yield from map(self._word_level, stated)
        for relation in dict.fromkeys(self._settings.closure):
            for triple in map(self._word_level, implied_triples(stated, relation, path)):
                if triple not in unseen and triple[0] != triple[2]:
                    self.implied[graph] += 1
                    yield triple

    def _word_level(self, triple: NamedTriple) -> NamedTriple:
        """Strip the senses that were kept only for the closure."""
        if self._settings.keep_senses or not self._settings.closure:
            return triple
        head, relation, tail = triple
        return SENSE.sub("", head), relation, SENSE.sub("", tail)

    def _kept(self, graph: Graph, triples: Iterable[NamedTriple]) -> Iterator[NamedTriple]:
        for triple in triples:
            if self._withheld.covers(triple):
                self.withheld[graph] += 1
            else:
                yield triple
