"""Reading word2vecf's pairs of a word and a dependency context: `dog amod_brown`."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from mugdist.config.dialect import Dialect
from mugdist.errors import bad_line, quoted
from mugdist.files.dependencies import Counted, counted_arcs, is_label
from mugdist.files.text import read_lines

_ROWS_PER_BLOCK = 2**15
# Each arc is written again from its dependent's side, with a capital I after the label.
_CONTEXT = re.compile(r"\s*(?P<word>\S+)\s+(?P<label>[^\s_]+?)(?P<inverse>I?)_(?P<other>\S+)\s*")


def is_context(line: str) -> bool:
    match = _CONTEXT.fullmatch(line)
    return bool(match and (match["inverse"] or is_label(match["label"])))


def read_contexts(path: Path, dialect: Dialect) -> Iterator[Counted]:
    """Yield blocks of triples, as `read_dependencies` does. Each arc counts once."""

    def arcs() -> Iterator[tuple[str, str, str, int]]:
        for line, text in read_lines(path, dialect):
            if match := _CONTEXT.fullmatch(text):
                if not match["inverse"]:
                    yield match["word"], match["label"], match["other"], 1
            elif not text.startswith("#"):
                cause = f"expected a word and a context like amod_brown, found {quoted(text)}"
                raise bad_line(path, line, cause)

    rows = arcs()
    while block := list(itertools.islice(rows, _ROWS_PER_BLOCK)):
        yield counted_arcs(block)
