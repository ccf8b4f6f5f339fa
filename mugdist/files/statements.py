"""What a knowledge graph's file says, in whichever format, before its words are normalised."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from mugdist.errors import bad_line

Split = Literal["train", "valid", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)


class Statement(NamedTuple):
    head: str
    relation: str
    tail: str
    weight: float | None = None
    is_true: bool = True


class GraphFile(NamedTuple):
    format: str  # for the summary, like "N-Triples"
    statements: Iterator[Statement]
    left_out: Counter[str]  # the statements that are no triples, by their kind; filled by reading
    order: Sequence[str] = ()  # the columns, if it is a table
    has_header: bool = False


def require_no_tab_or_newline(path: Path, line: int, names: list[str]) -> list[str]:
    """Return `names`, or raise an error if one holds a tab or a line break.

    A dataset's TSV files could not store such a name.
    """
    joined = "".join(names)
    if "\t" in joined or "\n" in joined:
        raise bad_line(path, line, "a word or relation may not hold a tab or a line break")
    return names
