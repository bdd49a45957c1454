"""Parquet files, through DuckDB, with each cell as text."""

import io
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sepset.core.columns import Column, Table, column_of
from sepset.errors import FormatError
from sepset.formats.tables.database import pattern_for, scratch_database

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

_CELLS_A_BATCH, _ROWS_A_BATCH = 1 << 23, 1 << 17
_FEW_VALUES = 64
_COLUMNS_A_QUERY = 40  # a query's time and memory grow as the square of its columns


def parquet_size(path: Path) -> tuple[int, int] | None:
    """The rows and columns; None if that takes more than a glance, or the file is damaged."""
    import duckdb

    if "\\" in path.as_posix():
        return None
    with scratch_database() as (connection, _), suppress(duckdb.Error):
        pattern = pattern_for(path)
        rows = connection.execute(f"SELECT num_rows FROM parquet_file_metadata({pattern})")
        return rows.fetchall()[0][0], len(_names(connection, pattern))
    return None


def parquet_tables(
    stream: io.BufferedIOBase, file: str, path: Path | None, span: range | None = None
) -> Iterator[Table]:
    """All rows, or a span. `path` is where the stream's bytes lie as they are, if anywhere."""
    import duckdb

    with scratch_database() as (connection, folder):
        if path is None or "\\" in path.as_posix():  # which DuckDB would take for a slash
            path = folder / "given.parquet"
            with path.open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        try:
            yield from _tables(connection, pattern_for(path), file, span)
        except duckdb.OutOfMemoryException:
            raise
        except duckdb.Error as error:
            reason = str(error).partition("\n")[0].split(": ", 1)[-1]
            raise FormatError(f"{file}: the Parquet data cannot be read ({reason}).") from None


def _tables(
    connection: "Connection", pattern: str, file: str, span: range | None
) -> Iterator[Table]:
    connection.execute("SET parquet_metadata_cache = true")
    source = f"read_parquet({pattern}, hive_partitioning = false, file_row_number = true)"
    types = [row[1] for row in connection.execute(f"DESCRIBE FROM {source}").fetchall()[:-1]]
    names = _names(connection, pattern)
    source += f" AS t({', '.join(f'c{at}' for at in range(len(types)))}, place)"
    span = span or range(connection.execute(f"SELECT count(*) FROM {source}").fetchall()[0][0])
    step = min(_ROWS_A_BATCH, max(2048, _CELLS_A_BATCH // len(types)))
    for first in range(span.start, max(span.stop, 1), step):
        end = min(first + step, span.stop)
        rows = f"FROM {source} WHERE place >= {first} AND place < {end}"
        columns: list[Column] = []
        for at in range(0, len(types), _COLUMNS_A_QUERY):
            columns += _columns(connection, rows, at, types[at : at + _COLUMNS_A_QUERY])
        yield Table(names, end - first, columns.__getitem__, file, first, types=types)


def _names(connection: "Connection", pattern: str) -> list[str]:
    """From the schema, since DuckDB would rename a repeated column, and so hide it."""
    names, nested = [], 0
    schema = connection.execute(f"SELECT name, num_children FROM parquet_schema({pattern})")
    for name, children in schema.fetchall()[1:]:
        if not nested:
            names.append(name)
        nested = max(nested - 1, 0) + (children or 0)
    return names


def _columns(connection: "Connection", rows: str, first: int, types: Sequence[str]) -> list[Column]:
    """A column of few values is fetched as positions among them, and any other as it is."""
    texts = [f"c{first + at}::VARCHAR" for at in range(len(types))]
    listed = ", ".join(f"list(DISTINCT {text})[:{_FEW_VALUES + 1}]" for text in texts)
    values = [own or [] for own in connection.execute(f"SELECT {listed} {rows}").fetchall()[0]]
    few = {f"v{at}": own for at, own in enumerate(values) if len(own) <= _FEW_VALUES}
    wanted = [
        f"(coalesce(list_position($v{at}::VARCHAR[], {text}), 0) - 1)::TINYINT AS v{at}"
        if f"v{at}" in few
        else f"{text} AS v{at}"
        for at, text in enumerate(texts)
    ]
    fetched = connection.execute(f"SELECT {', '.join(wanted)} {rows}", few).fetchnumpy()
    columns = [
        Column(few[key], np.asarray(cells, np.int8)) if key in few else column_of(cells)
        for key, cells in fetched.items()
    ]
    return [_respelled(column, kind) for column, kind in zip(columns, types, strict=True)]


def _respelled(column: Column, kind: str) -> Column:
    """As the same cells are spelled when they come in a data frame."""
    texts = list(column.values)
    if kind in ("FLOAT", "DOUBLE"):
        texts = [None if t in (None, "nan", "-nan") else t.removesuffix(".0") for t in texts]
    elif kind.startswith("TIMESTAMP"):
        texts = [text and text.removesuffix(" 00:00:00") for text in texts]
    elif kind == "BOOLEAN":
        texts = [text and text.capitalize() for text in texts]
    lookup = [-1 if text is None else at for at, text in enumerate(texts)]
    indices = column.mapped(np.array([*lookup, -1], column.indices.dtype))
    return Column([text or "" for text in texts], indices)
