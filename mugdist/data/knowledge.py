"""A knowledge graph's triples as they will be stored: read, closed, thinned and split."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from mugdist.config.preparing import PrepareSettings
from mugdist.config.settings import Graph
from mugdist.data.closure import implied_triples
from mugdist.data.graph_reading import GraphReading
from mugdist.data.holdout import split_false, split_graph
from mugdist.data.vocabulary import WORDNET_HYPERNYM
from mugdist.data.withheld import Withheld
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.files.triples import SENSE, NamedTriple, Split, WeightedTriple

Parts = Mapping[Split, Iterable[NamedTriple]]

# `calibrate` needs edges that the model has not seen, so WordNet always holds a few out.
_WORDNET_SHARES = (0.0025, 0.0)
_log = logging.getLogger(__name__)


class KnowledgeReader:
    def __init__(self, settings: PrepareSettings) -> None:
        self.implied: Counter[Graph] = Counter()  # the triples that --closure has added
        self.withheld: Counter[Graph] = Counter()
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
        elif own.closure:
            parts = self._closed(graph, files)
        else:
            parts = {split: reading.triples(path, split) for split, path in files.items()}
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

    def _closed(self, graph: Graph, files: dict[Split, Path]) -> Parts:
        """Close the training triples while they have their senses, so that no chain mixes two."""
        own, path, reading = self._settings, files["train"], self.readings[graph]
        stated = list(reading.triples(path, "train", with_senses=True))
        if any(isinstance(triple, WeightedTriple) for triple in stated):
            _log.warning("%s: its weights are left out, since --closure has none to give", path)
            stated = [(head, relation, tail) for head, relation, tail in stated]
        self._closable.update(relation for _, relation, _ in stated)
        held_out: Parts = {
            split: list(reading.triples(file, split))
            for split, file in files.items()
            if split != "train"
        }
        unseen = {triple for triples in held_out.values() for triple in triples}

        def stripped(triple: NamedTriple) -> NamedTriple:
            head, relation, tail = triple
            return (
                triple if own.keep_senses else (SENSE.sub("", head), relation, SENSE.sub("", tail))
            )

        def implied() -> Iterator[NamedTriple]:
            for relation in dict.fromkeys(own.closure):
                for triple in map(stripped, implied_triples(stated, relation, path)):
                    if triple not in unseen and triple[0] != triple[2]:
                        self.implied[graph] += 1
                        yield triple

        return {"train": itertools.chain(map(stripped, stated), implied()), **held_out}

    def _kept(self, graph: Graph, triples: Iterable[NamedTriple]) -> Iterator[NamedTriple]:
        for triple in triples:
            if self._withheld.covers(triple):
                self.withheld[graph] += 1
            else:
                yield triple
