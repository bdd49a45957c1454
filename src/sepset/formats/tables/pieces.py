"""A table in many files, or in one large Parquet file, cut into pieces for workers to read.

Each piece goes through the reader that a whole file does. Text is never cut, because only reading
from its start shows where a quoted cell ends.
"""

import errno
import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from sepset.core.columns import Table
from sepset.core.parted import PartedTable
from sepset.errors import DataError, IntractableError
from sepset.formats.tables.header import Layout
from sepset.formats.tables.parquet import parquet_size
from sepset.formats.tables.reading import PARQUET, meant_columns, table_batches, whole_table
from sepset.runtime.cluster import Spread
from sepset.runtime.tasks import Place

_CELLS_A_PIECE = 1 << 24


class Piece(NamedTuple):
    file: str
    rows: range | None  # of a Parquet file; otherwise all
    layout: Layout

    def batches(self, names: Sequence[str]) -> Iterator[Table]:
        """Its rows as they stand, with the columns in the order of `names`."""
        for batch in table_batches(self.file, self.layout, span=self.rows):
            yield _in_order(batch, names)

    def table(self, names: Sequence[str]) -> Table:
        try:
            return _in_order(whole_table(self.file, self.layout, self.rows), names)
        except IntractableError as refusal:
            raise IntractableError(f"{refusal} Split the file, or save it as Parquet.") from None


def files_in(source: str) -> list[str]:
    """A file; or those of a folder or a pattern, with numbers in their names in order of value."""
    if source == "-":
        raise DataError("Workers cannot read standard input. Save it where they can reach it.")
    if Path(source).is_dir():
        found = list(Path(source).iterdir())
    elif Path(source).exists():
        found = [Path(source)]
    else:
        found = list(map(Path, glob.glob(source, recursive=True)))  # noqa: PTH207
    # Writers leave notes such as _SUCCESS and _metadata beside the parts.
    found = [path for path in found if path == Path(source) or path.name[0] not in "._"]
    if not found:
        if Path(source).is_dir():
            raise DataError(f"The folder {source} has no files to read.")
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), source)
    for path in found:
        if not path.is_file():
            raise DataError(
                f"{path} is not a plain file, so workers cannot read it. For files in several "
                "folders, give a pattern in quotes, such as 'data/*/*.parquet'."
            )
    return sorted((str(path.absolute()) for path in found), key=_naturally)


def pieces_of(source: str, layout: Layout) -> tuple[Spread[Piece], Table]:
    """The pieces, and the first few rows."""
    pieces = [Piece(file, rows, layout) for file in files_in(source) for rows in _spans(file)]
    places = [
        Place(file, f", in the rows from {rows.start + 1:,}" if rows and rows.start else "")
        for file, rows, _ in pieces
    ]
    with closing(table_batches(pieces[0].file, layout)) as batches:
        return Spread.of(pieces, places), next(batches)


def parted_files(source: str, layout: Layout) -> PartedTable:
    """What `whole_table` would give, if the files were one."""
    pieces, top = pieces_of(source, layout)
    names = [top.names[at] for at in meant_columns(top.names, top.column)]
    tables = pieces.map(Piece.table, names)
    return PartedTable(Table(names, 0, top.column, source), lambda _: tables)


def _spans(file: str) -> list[range | None]:
    with Path(file).open("rb") as stream:
        if stream.read(len(PARQUET)) != PARQUET or not (size := parquet_size(Path(file))):
            return [None]
    rows, step = size[0], max(1, _CELLS_A_PIECE // size[1])
    return [range(first, min(rows, first + step)) for first in range(0, rows, step)] or [None]


def _in_order(table: Table, names: Sequence[str]) -> Table:
    if list(table.names) == list(names):
        return table
    for name in sorted(set(names) ^ set(table.names)):
        fault = "lacks the column {}, which the first file has"
        fault = fault if name in names else "has the column {}, which the first file lacks"
        raise DataError(f"{table.file} {fault.format(repr(name))}.")
    if not len(set(names)) == len(names) == len(table.names):
        raise DataError(f"{table.file} repeats a column's name, and differs from the first file.")
    return table.selected([table.names.index(name) for name in names])


def _naturally(name: str) -> list[str | int]:
    """
    >>> sorted(["part.10", "part.9"], key=_naturally)
    ['part.9', 'part.10']
    """
    return [int(run) if at % 2 else run for at, run in enumerate(re.split(r"([0-9]+)", name))]
