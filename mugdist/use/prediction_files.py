"""Predictions as CSV, JSON or Parquet, written a block at a time."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from mugdist.disk.lock import sole_writer
from mugdist.disk.storage import remove_leftovers_of, staged_file
from mugdist.errors import MugdistError
from mugdist.tabular import csv_lines
from mugdist.use.predictions import Predictions

Blocks = Iterable[Predictions]


def rows_of(block: Predictions) -> Iterator[tuple[Any, ...]]:
    """Yield rows of Python's values, with None where there is no probability."""
    columns = {name: column.tolist() for name, column in block._asdict().items()}
    columns["probability"] = [None if math.isnan(p) else p for p in columns["probability"]]
    return zip(*columns.values(), strict=True)


def write_csv(blocks: Blocks, file: BinaryIO, separator: str = ",") -> None:
    file.write(csv_lines([Predictions._fields], separator).encode())
    for block in blocks:
        file.write(csv_lines(rows_of(block), separator).encode())


def write_json(blocks: Blocks, file: BinaryIO) -> None:
    """Write a list with a record on each line. After an error it stays unclosed."""
    before = b"["
    for record in _records(blocks):
        file.write(before + b"\n  " + record)
        before = b","
    file.write(b"[]\n" if before == b"[" else b"\n]\n")


def _write_json_lines(blocks: Blocks, file: BinaryIO) -> None:
    file.writelines(record + b"\n" for record in _records(blocks))


def _records(blocks: Blocks) -> Iterator[bytes]:
    rows = (row for block in blocks for row in rows_of(block))
    return (json.dumps(dict(zip(Predictions._fields, row, strict=True))).encode() for row in rows)


def _write_parquet(blocks: Blocks, file: BinaryIO) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    types = [*[pa.string()] * 3, pa.float64(), pa.float64(), pa.int64()]
    schema = pa.schema(zip(Predictions._fields, types, strict=True))
    with ParquetWriter(file, schema) as writer:
        for block in blocks:
            columns = map(partial(pa.array, from_pandas=True), block, types)
            writer.write_table(pa.table([*columns], schema=schema))


_WRITERS: dict[str, Callable[[Blocks, BinaryIO], None]] = {
    ".csv": write_csv,
    ".tsv": partial(write_csv, separator="\t"),
    ".parquet": _write_parquet,
    ".json": write_json,
    ".jsonl": _write_json_lines,
}


def save_predictions(blocks: Blocks, out: Path, overwrite: bool) -> int:
    """Write the format that the suffix names, and return how many links there were."""
    if not (write := _WRITERS.get(out.suffix.lower())):
        raise MugdistError(f"{out}: expected a name that ends in one of {', '.join(_WRITERS)}")
    sizes: list[int] = []

    def counted() -> Blocks:
        for block in blocks:
            sizes.append(len(block.rank))
            yield block

    with sole_writer(out):
        if out.is_dir() or (out.exists() and not overwrite):
            remedy = "choose another name" + ", or give --overwrite" * (not out.is_dir())
            raise MugdistError(f"{out}: already exists; {remedy}")
        remove_leftovers_of(out)
        with staged_file(out) as file:
            write(counted(), file)
    return sum(sizes)
