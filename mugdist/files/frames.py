"""Tables in memory: DataFrames, Arrow's tables, and lists of rows.

Each becomes a temporary file with its argument's name. So the one reader of tables finds its
columns and checks its rows, and a message names the argument and the row.
"""

import csv
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeGuard

from mugdist.config.wording import as_arguments, rewording
from mugdist.disk import PathLike
from mugdist.disk.scratch import temporary_folder
from mugdist.errors import MugdistError


class Frame(Protocol):
    """A table of pandas, Polars or Arrow."""

    @property
    def columns(self) -> Any: ...

    def __len__(self) -> int: ...

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Table = PathLike | Frame | Iterable[Sequence[Any]] | Iterable[Mapping[str, Any]]
Tables = Table | Iterable[Table]

_TRIPLE = ("head", "relation", "tail")
_PLAIN_TYPES = ("str", "string", "int64", "float64", "bool")
_OF_TRIPLES = ("kg", "valid", "test", "exclude")


def is_frame(value: object) -> TypeGuard[Frame]:
    return hasattr(value, "__arrow_c_stream__") and hasattr(value, "columns")


class TableFiles:
    """The files of one call's tables."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._folder: Path | None = None
        self._counts = Counter[str]()

    def paths(self, argument: str, given: Tables | None) -> list[Path]:
        """Return a path for each of the tables that `argument` was given, be it one or several."""
        if isinstance(given, str | os.PathLike):
            return [Path(given)]
        if is_frame(given):
            return (
                [] if argument == "exclude" and not len(given) else [self._write(argument, given)]
            )
        if given is None:
            return []
        if not isinstance(given, Iterable) or isinstance(given, Mapping):
            raise MugdistError(
                f"{argument}: expected a path, a DataFrame or a list of rows, found "
                f"{type(given).__name__}"
            )
        items: list[Any] = list(given)
        if items and _is_row(items[0]):
            return [self._write(argument, items)]
        return [path for each in items for path in self.paths(argument, each)]

    def is_own(self, path: Path) -> bool:
        return path.parent == self._folder

    def reword(self, message: str) -> str:
        return as_arguments(message.replace(f"{self._folder}/", "") if self._folder else message)

    def _write(self, argument: str, table: Any) -> Path:
        import pyarrow as pa
        from pyarrow.parquet import write_table

        self._folder = self._folder or self._stack.enter_context(temporary_folder())
        number, self._counts[argument] = self._counts[argument], self._counts[argument] + 1
        path = self._folder / (f"{argument}[{number}]" if number else argument)
        names, columns = _columns_of(path, table)
        if (
            names is None
            and argument in _OF_TRIPLES
            and len(columns) == len(_TRIPLE)
            and len(table)
        ):
            has_header = tuple(column[0].as_py() for column in columns) == _TRIPLE
            names, columns = _TRIPLE, [column[int(has_header) :] for column in columns]
        if names is not None:
            with path.open("wb") as file:
                write_table(pa.table(columns, [*names]), file)
            return path
        # Parquet's columns always have names, and would pass for a header.
        with path.open("w", encoding="utf-8", newline="") as text:
            rows = zip(*(column.to_pylist() for column in columns), strict=True)
            csv.writer(text, csv.excel_tab, quoting=csv.QUOTE_ALL).writerows(rows)
        return path


@contextmanager
def call_from_python() -> Iterator[TableFiles]:
    """Yield what turns the call's tables into paths. Messages in the block name its arguments."""
    with ExitStack() as stack:
        files = TableFiles(stack)
        with rewording(files.reword):
            yield files


def _is_row(item: object) -> bool:
    if isinstance(item, str | os.PathLike) or is_frame(item) or not isinstance(item, Iterable):
        return False
    return not any(_is_row(cell) or is_frame(cell) for cell in item)


def _columns_of(path: Path, table: Any) -> tuple[Sequence[str] | None, list[Any]]:
    """Return the columns' names, or None if they have only numbers, and each column as Arrow's."""
    import pyarrow as pa

    from mugdist.files.cells import as_text

    if isinstance(table, list) and isinstance(table[0], Mapping):
        keys = [*dict.fromkeys(key for row in table for key in row)]
        return [*map(str, keys)], [as_text([row.get(key) for row in table]) for key in keys]
    if isinstance(table, list):
        for number, row in enumerate(table, 1):
            if isinstance(row, str) or len(row) != len(table[0]):
                raise MugdistError(f"{path}:{number}: expected a row of {len(table[0])} fields")
        return None, [as_text(list(column)) for column in zip(*table, strict=True)]
    if not hasattr(table, "iloc"):
        return (whole := pa.table(table)).column_names, [*map(_decoded, whole.columns)]
    has_own_index = any(table.index.names) and {*table.index.names}.isdisjoint(table.columns)
    table = table.reset_index(drop=not has_own_index)
    # Arrow would refuse a column that mixes numbers and text, or has a rare type.
    columns = [
        pa.array(each)
        if each.dtype.name in _PLAIN_TYPES
        else as_text(each.to_numpy(object, na_value=None).tolist())
        for _, each in table.items()
    ]
    is_named = any(isinstance(name, str) for name in table.columns)
    return [*map(str, table.columns)] if is_named else None, columns


def _decoded(column: Any) -> Any:
    """Spell out a column of categories. Arrow cannot write those of Polars to Parquet."""
    import pyarrow as pa

    if not pa.types.is_dictionary(column.type):
        return column
    chunks = [each.dictionary.cast(pa.string()).take(each.indices) for each in column.chunks]
    return pa.chunked_array(chunks, pa.string())
