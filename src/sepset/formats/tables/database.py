"""DuckDB, which reads and writes Parquet.

It installs and loads no extensions, and a path given to it is never taken for a pattern or a URL.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sepset.runtime.limits import current_limits
from sepset.runtime.stopping import if_stopped

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

_MOST_THREADS = 4  # each has buffers of its own, and a batch has work for no more


@contextmanager
def scratch_database() -> Iterator[tuple["Connection", Path]]:
    """A connection in memory, and the folder for its files."""
    import duckdb

    scratch = tempfile.TemporaryDirectory(prefix="sepset-")
    with if_stopped(scratch.cleanup), scratch as folder:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": folder,
            "threads": min(current_limits().threads, _MOST_THREADS),
        }
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET enable_progress_bar = false")
            connection.execute("SET enable_external_file_cache = false")  # it grows with the file
            try:
                yield connection, Path(folder)
            except duckdb.OutOfMemoryException:
                raise MemoryError from None
            except RuntimeError as error:
                if isinstance(error.__cause__, KeyboardInterrupt):
                    raise error.__cause__ from None
                raise


def literal(text: object) -> str:
    """Text as an SQL string."""
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def pattern_for(path: Path) -> str:
    """The SQL string that matches this file alone."""
    return literal("".join(f"[{c}]" if c in "*?[" else c for c in str(path.absolute())))
