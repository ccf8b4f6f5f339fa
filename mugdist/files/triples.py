"""Knowledge-graph files: one `head relation tail` triple per line, perhaps with a weight."""

import logging
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self, get_args

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.errors import MugdistError, bad_line, quoted
from mugdist.files.archives import files_in, require_file
from mugdist.files.columns import Column, Schema, as_number, is_number, read_table
from mugdist.files.text import normalise_word

Split = Literal["train", "valid", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
NamedTriple = tuple[str, str, str]  # head, relation, tail

SENSE = re.compile(r"(?<=.)\.[nvasr]\.\d+$")

_STEMS: dict[Split, tuple[str, ...]] = {
    "train": ("train",),
    "valid": ("valid", "validation", "val", "dev"),
    "test": ("test",),
}
TRIPLES = Schema(
    "triples",
    (
        Column("head", "subject subj source src from h s lhs entity1 word1 node1 headentity"),
        Column("relation", "predicate pred label rel r p type", lambda name: not is_number(name)),
        Column("tail", "object obj target dst to t o rhs entity2 word2 node2 tailentity"),
        Column("weight", "weights edgeweight", is_optional=True),
    ),
    orders=("head,relation,tail",),
    names_for_a_header=3,  # `head` and `tail` are words too
)
# Warn that the first row may be a header only if there are at least this many rows per relation.
_ROWS_TO_DOUBT_THE_FIRST = 2
_LARGEST_WEIGHT = 1e30  # fits float32
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_log = logging.getLogger(__name__)


class WeightedTriple(NamedTriple):
    """A triple from a file with a column of weights. It equals the same triple without one."""

    weight: float

    @classmethod
    def of(cls, triple: NamedTriple, weight: float) -> Self:
        weighted = cls(triple)
        weighted.weight = weight
        return weighted


def find_splits(source: Path) -> dict[Split, Path]:
    """Return the train, valid and test files of a folder or archive, found by their names.

    A single file is returned as the training split.
    """
    files = files_in(source)
    found: dict[Split, Path] = {}
    for split, stems in _STEMS.items():
        paths = [path for path in files if path.name.lower().split(".")[0] in stems]
        if len(paths) > 1:
            names = " and ".join(str(path.relative_to(source)) for path in paths)
            raise MugdistError(f"{source}: {names} could each be the {split} set; keep one")
        if paths:
            found[split] = paths[0]
    if "train" in found:
        return found
    if source.is_dir():
        raise MugdistError(f"{source}: no training triples here; expected a file like train.txt")
    require_file(source)
    return {"train": source}


def read_triples(
    path: Path,
    dialect: Dialect = UNSTATED,
    keep_senses: bool = False,
    keep_case: bool = False,
    split: Split = "train",
) -> Iterator[NamedTriple]:
    """Yield the file's triples as (head, relation, tail).

    By default, words are put in lower case, and WordNet senses such as `.n.01` are stripped. If a
    training file has weights, each is a `WeightedTriple`.
    """
    # One --columns describes all of a graph's files, and the held-out ones need no weights.
    dialect = replace(dialect, may_lack_extras=split != "train")

    def word(name: str) -> str:
        name = normalise_word(name, keep_case)
        return name if keep_senses else SENSE.sub("", name)

    first_line, first, count, relations = 0, [""] * 4, 0, set()
    for count, (line, fields) in enumerate(read_table(path, TRIPLES, dialect)):
        head, relation, tail = require_no_tab_or_newline(path, line, fields[:3])
        if count:
            relations.add(relation)
        else:
            first_line, first = line, fields
        triple = word(head), unicodedata.normalize("NFC", relation), word(tail)
        if split != "train" or not (fields[3] or first[3]):
            yield triple
        elif first[3]:
            yield WeightedTriple.of(triple, _weight(path, line, fields[3]))
        else:
            raise bad_line(path, first_line, f"the weight is empty, but line {line} has one")
    is_repetitive = count >= _ROWS_TO_DOUBT_THE_FIRST * len(relations) > 0
    if is_repetitive and first[1] not in relations and dialect.skip_lines is None:
        _log.warning(
            "%s:%d: (%s) is read as a triple, but no other has its relation; if it is a header or "
            "a title, give --skip-lines %d, and --columns unless they are head,relation,tail",
            path,
            first_line,
            ", ".join(map(quoted, first[:3])),
            first_line,
        )


def _weight(path: Path, line: int, text: str) -> float:
    weight = as_number(text)
    if _MAY_BE_THOUSANDS.fullmatch(text):
        cause = f"the comma in the weight {quoted(text)} may mark thousands or decimals"
        raise bad_line(path, line, f"{cause}; save the weights with a decimal point and no comma")
    if weight is None or not 0 <= weight <= _LARGEST_WEIGHT:
        cause = f"the weight must be a number from 0 to {_LARGEST_WEIGHT:g}, found {quoted(text)}"
        raise bad_line(path, line, f"{cause}; to ignore all weights, write - for them in --columns")
    return abs(weight)  # since -0 has the bits of a negative number


def require_no_tab_or_newline(path: Path, line: int, names: list[str]) -> list[str]:
    """Return `names`, or raise an error if one holds a tab or a line break.

    A dataset's TSV files could not store such a name.
    """
    joined = "".join(names)
    if "\t" in joined or "\n" in joined:
        raise bad_line(path, line, "a word or relation may not hold a tab or a line break")
    return names
