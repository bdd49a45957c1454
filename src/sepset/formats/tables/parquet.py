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

_CODES_A_BATCH, _ROWS_A_BATCH = 1 << 25, 1 << 20
_CODES_A_TEXT = 8
_FEW_VALUES, _SAMPLED_ROWS = 64, 1 << 14
_COMPARED_AS_THEY_ARE = ("BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "DATE")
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
    reader, first = _Reader(connection, source, types), span.start
    reader.learn(range(len(types)), range(first, min(span.stop, first + _SAMPLED_ROWS)))
    while True:
        rows, columns = reader.batch(range(first, span.stop))
        yield Table(names, len(rows), columns.__getitem__, file, first, types=types)
        if (first := rows.stop) >= span.stop:
            return


def _names(connection: "Connection", pattern: str) -> list[str]:
    """From the schema, since DuckDB would rename a repeated column, and so hide it."""
    names, nested = [], 0
    schema = connection.execute(f"SELECT name, num_children FROM parquet_schema({pattern})")
    for name, children in schema.fetchall()[1:]:
        if not nested:
            names.append(name)
        nested = max(nested - 1, 0) + (children or 0)
    return names


class _Reader:
    """A column of few values is fetched as positions among them, and any other as it is.

    Listing a column's values costs as much as fetching it, so they are taken from the first rows,
    and listed again only for a batch in which another turns up.
    """

    def __init__(self, connection: "Connection", source: str, types: Sequence[str]) -> None:
        self._connection, self._source, self._types = connection, source, types
        self._few: dict[int, list[str | None]] = {}

    def learn(self, places: Sequence[int], rows: range) -> None:
        for some in _groups(places):
            listed = [f"list(DISTINCT c{at}::VARCHAR)[:{_FEW_VALUES + 1}]" for at in some]
            for at, found in zip(some, self._select(listed, rows).fetchall()[0], strict=True):
                known = self._few.pop(at, [])
                values = list(dict.fromkeys([*known, *(found or [])]))
                if len(known) < len(values) <= _FEW_VALUES:
                    self._few[at] = values

    def batch(self, rest: range) -> tuple[range, list[Column]]:
        """The first of these rows, and their columns."""
        rows, columns = rest[: self._most_rows()], dict[int, Column]()
        while wanting := [at for at in range(len(self._types)) if at not in columns]:
            for some in _groups(wanting):
                columns.update(self._fetched(some, rows))
            self.learn([at for at in wanting if at not in columns], rows)
            if len(rows) > self._most_rows():  # a column has turned out to have many values
                return self.batch(rest)
        return rows, [_respelled(columns[at], kind) for at, kind in enumerate(self._types)]

    def _most_rows(self) -> int:
        """Batches are long, since each query decodes a row group from its start."""
        many = len(self._types) - len(self._few)
        fitting = _CODES_A_BATCH // (len(self._few) + _CODES_A_TEXT * many)
        return min(_ROWS_A_BATCH // (_CODES_A_TEXT if many else 1), max(2048, fitting))

    def _fetched(self, places: Sequence[int], rows: range) -> Iterator[tuple[int, Column]]:
        """Those that hold no value beyond the ones that are known."""
        few = {f"v{at}": self._few[at] for at in places if at in self._few}
        wanted = []
        for at in places:
            kind = self._types[at] if self._types[at] in _COMPARED_AS_THEY_ARE else "VARCHAR"
            position = f"list_position($v{at}::VARCHAR[]::{kind}[], c{at}::{kind})::TINYINT"
            wanted.append(f"{position if at in self._few else f'c{at}::VARCHAR'} AS v{at}")
        fetched = self._select(wanted, rows, few).fetchnumpy()
        for at, cells in zip(places, fetched.values(), strict=True):
            if at not in self._few:
                yield at, column_of(cells)
            elif not np.ma.is_masked(cells):
                yield at, Column(self._few[at], np.asarray(cells, np.int8) - np.int8(1))

    def _select(self, wanted: list[str], rows: range, given: object = None) -> "Connection":
        within = f"place >= {rows.start} AND place < {rows.stop}"
        query = f"SELECT {', '.join(wanted)} FROM {self._source} WHERE {within}"
        return self._connection.execute(query, given)


def _groups(places: Sequence[int]) -> list[Sequence[int]]:
    return [places[at : at + _COLUMNS_A_QUERY] for at in range(0, len(places), _COLUMNS_A_QUERY)]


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
