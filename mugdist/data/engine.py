"""DuckDB, confined to the arrays that it is handed. The only module that imports it.

It opens no file but its own scratch, loads no extension, and reaches no network. Users' text gets
to it as data or as parameters, and their paths not at all.
"""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from mugdist.cluster.machine import memory_limits
from mugdist.cluster.slurm import memory_by_node
from mugdist.errors import MugdistError, explain_os_error

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection

Database: TypeAlias = "DuckDBPyConnection"

_CONFINEMENT = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_LEAST_BYTES, _BYTES_PER_ROW = 256 * 2**20, 16
_LEAST_BYTES_PER_THREAD = 2**27
_SHARE_OF_THE_JOB = 1 / 3  # the words and their counts are arrays beside it
_ROWS_PER_BATCH = 2**19


@contextmanager
def connect(scratch: Path | None = None) -> Iterator[Database]:
    """Yield a database in memory. What exceeds its memory spills into `scratch`."""
    import duckdb

    with duckdb.connect(config={**_CONFINEMENT, "threads": 1}) as database:
        database.execute("set temp_directory = ?", [str(scratch.resolve()) if scratch else ""])
        database.execute("set enable_external_access = false; set enable_progress_bar = false")
        try:
            yield database
        except duckdb.OutOfMemoryException as error:
            if "offload" in str(error):  # its words for having used the disk's free space
                raise explain_os_error(OSError(errno.ENOSPC, ""), scratch) from None
            raise MugdistError("out of memory; ask for more (sbatch --mem)") from None
        except duckdb.IOException as error:
            is_full = any(os.strerror(n) in str(error) for n in (errno.ENOSPC, errno.EDQUOT))
            raise OSError(errno.ENOSPC if is_full else errno.EIO, str(error)) from None
        except RuntimeError as error:
            if isinstance(error.__cause__, KeyboardInterrupt):
                raise error.__cause__ from None
            raise


def job_memory() -> int:
    return min(memory_limits(memory_by_node()).values())


def make_room(database: Database, rows: int, job: int) -> None:
    """Give the database the memory and threads that suit so many rows, within the job's bytes.

    More memory would gain little, since spilling is cheap beside hashing and sorting.
    """
    most = max(_LEAST_BYTES, int(job * _SHARE_OF_THE_JOB))
    memory = min(_LEAST_BYTES + rows * _BYTES_PER_ROW, most)
    threads = min(len(os.sched_getaffinity(0)), memory // _LEAST_BYTES_PER_THREAD)
    database.execute(f"set memory_limit = '{memory}B'; set threads = {threads}")


def insert(database: Database, table: str, **columns: Any) -> None:
    """Add rows from Arrow or NumPy arrays, by the columns' names."""
    import pyarrow as pa

    database.register("new_rows", pa.table(columns))
    database.execute(f"insert into {table} by name from new_rows")
    database.unregister("new_rows")


def fetch(database: Database, query: str, parameters: Sequence[object] = ()) -> "pa.Table":
    return database.sql(query, params=parameters).to_arrow_table()


def stream(
    database: Database, query: str, parameters: Sequence[object] = ()
) -> "Iterator[pa.RecordBatch]":
    """Yield the result in batches. The database may be used in between."""
    with database.cursor() as cursor:
        batches: Any = cursor.sql(query, params=parameters).to_arrow_reader(_ROWS_PER_BATCH)
        yield from batches


def count(database: Database, query: str, parameters: Sequence[object] = ()) -> int:
    """Return the one number of a query, or how many rows a statement changed."""
    return int(database.execute(query, parameters).fetchall()[0][0] or 0)
