"""Knowledge-graph files: one `head relation tail` triple per line."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args

from mugdist.data.tables import Row, column_names, read_rows
from mugdist.data.text import normalise_word, require_file
from mugdist.errors import MugdistError, bad_line, quoted

Split = Literal["train", "valid", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)

_STEMS: dict[Split, tuple[str, ...]] = {
    "train": ("train",),
    "valid": ("valid", "validation", "val", "dev"),
    "test": ("test",),
}
_SENSE = re.compile(r"(?<=.)\.[nvasr]\.\d+$")
_COLUMN_NAMES = (
    {"head", "subject", "source", "from", "h", "s", "lhs", "entity1", "word1"},
    {"relation", "predicate", "label", "rel", "r", "p", "type"},
    {"tail", "object", "target", "to", "t", "o", "rhs", "entity2", "word2"},
)


def find_splits(source: Path) -> dict[Split, Path]:
    """The files of a graph: `source` itself as the training set, or those named for a split."""
    if not source.is_dir():
        require_file(source)
        return {"train": source}
    found: dict[Split, Path] = {}
    for split, stems in _STEMS.items():
        paths = sorted(p for p in source.iterdir() if p.name.lower().split(".")[0] in stems)
        if len(paths) > 1:
            names = " and ".join(path.name for path in paths)
            raise MugdistError(f"{source}: {names} could each be the {split} set; keep one")
        if paths:
            found[split] = paths[0]
    if "train" not in found:
        raise MugdistError(f"{source}: no training triples here; expected a file like train.txt")
    return found


def read_triples(path: Path) -> Iterator[tuple[str, str, str]]:
    """(head, relation, tail), with WordNet senses such as `.n.01` stripped."""
    count = 0
    for index, (line, fields) in enumerate(read_rows(path, min_fields=3)):
        if len(fields) != 3:
            raise bad_line(path, line, f"expected head, relation, tail; found {len(fields)} fields")
        if index == 0 and _is_header(path, line, fields):
            continue
        head, relation, tail = fields
        if not all(fields):
            raise bad_line(path, line, f"the {'relation' if head else 'head'} is empty")
        if "\t" in head + relation + tail:
            raise bad_line(path, line, "a word or relation may not hold a tab")
        count += 1
        yield _word(head), relation, _word(tail)
    if not count:
        raise MugdistError(f"{path}: the file holds a header but no triples")


def _word(name: str) -> str:
    return _SENSE.sub("", normalise_word(name))


def _is_header(path: Path, line: int, fields: list[str]) -> bool:
    columns = [
        next((i for i, names in enumerate(_COLUMN_NAMES) if name in names), -1)
        for name in column_names(Row(line, fields))
    ]
    if sorted(columns) != [0, 1, 2]:
        return False
    if columns != [0, 1, 2]:
        found = quoted(", ".join(fields))
        raise bad_line(path, line, f"the columns must be head, relation, tail; found {found}")
    return True
