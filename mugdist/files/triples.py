"""A knowledge graph's triples, from a file in any of its formats, with their words normalised."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.errors import MugdistError
from mugdist.files.archives import is_pipe
from mugdist.files.edges import open_edges
from mugdist.files.numbered import numbered_layout, open_numbered
from mugdist.files.rdf import LocalNames, open_rdf, rdf_format
from mugdist.files.splits import find_splits as find_splits
from mugdist.files.statements import SPLITS as SPLITS
from mugdist.files.statements import GraphFile, Statement
from mugdist.files.statements import Split as Split
from mugdist.files.text import first_lines, normalise_word

NamedTriple = tuple[str, str, str]  # head, relation, tail

SENSE = re.compile(r"(?<=.)\.[nvasr]\.\d+$")
_JSON = re.compile(r'\s*(\[?\s*\{\s*"|\[\s*\[?"[^"]*",|[\[{]\s*$)')


class WeightedTriple(NamedTriple):
    """A triple from a file with a column of weights. It equals the same triple without one."""

    weight: float

    @classmethod
    def of(cls, triple: NamedTriple, weight: float) -> Self:
        weighted = cls(triple)
        weighted.weight = weight
        return weighted


class Speller:
    """Turns a graph's names into words, and remembers which names became one.

    By default, words are put in lower case, and WordNet senses such as `.n.01` are stripped.
    """

    def __init__(self, keep_senses: bool = False, keep_case: bool = False) -> None:
        self._keep_senses, self._keep_case = keep_senses, keep_case
        self._words: dict[str, str] = {}  # by the name as it was read

    def word(self, name: str) -> str:
        if (word := self._words.get(name)) is None:
            word = normalise_word(name, self._keep_case)
            word = self._words[name] = word if self._keep_senses else SENSE.sub("", word)
        return word

    def triple(self, statement: Statement) -> NamedTriple:
        """Return the statement's triple, which is a `WeightedTriple` if it has a weight."""
        head, relation, tail, weight, _ = statement
        triple = self.word(head), unicodedata.normalize("NFC", relation), self.word(tail)
        return triple if weight is None else WeightedTriple.of(triple, weight)

    def merged(self) -> tuple[list[list[str]], list[list[str]]]:
        """Return the groups of names that became one word by case, and then those by sense."""
        by_case, by_sense = defaultdict(set), defaultdict(set)
        for name, word in self._words.items():
            with_sense = normalise_word(name, self._keep_case)
            by_case[with_sense].add(normalise_word(name, keep_case=True))
            by_sense[word].add(with_sense)
        cases, senses = (
            [sorted(names) for names in groups.values() if len(names) > 1]
            for groups in (by_case, by_sense)
        )
        return cases, senses


def open_graph(
    path: Path, dialect: Dialect, split: Split, names: LocalNames | None = None
) -> GraphFile:
    """Open a file in the format that its name or its start shows. --columns makes it a table."""
    if not dialect.columns:
        start = [] if is_pipe(path) else first_lines(path, dialect)
        if syntax := rdf_format(path, start):
            return open_rdf(path, syntax, dialect, names or LocalNames())
        if layout := numbered_layout(path, start, dialect):
            return open_numbered(path, layout, dialect)
        if start and _JSON.match(start[0]):
            raise MugdistError(f"{path}: holds JSON; save the graph as a table, or as Turtle")
    return open_edges(path, dialect, split)


def read_triples(
    path: Path,
    dialect: Dialect = UNSTATED,
    keep_senses: bool = False,
    keep_case: bool = False,
    split: Split = "train",
    all_are_false: bool = False,
) -> Iterator[NamedTriple]:
    """Yield the triples that the file does not mark as false, or all of a file of false ones."""
    speller = Speller(keep_senses, keep_case)
    for statement in open_graph(path, dialect, split).statements:
        if statement.is_true or all_are_false:
            yield speller.triple(statement)
