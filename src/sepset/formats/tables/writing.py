"""Writing tables batch by batch, all or nothing."""

import math
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.core.dataset import Dataset
from sepset.core.frames import Cells, Labels, named_columns
from sepset.errors import DataError, FormatError
from sepset.formats.files import STANDARD_OUTPUT, FilePath, Stream, encoded, writing
from sepset.formats.tables.database import identifier, literal, pattern_for, scratch_database
from sepset.formats.tables.delimited import LONGEST_ROW
from sepset.formats.tables.formulas import guarded
from sepset.names import first_repeat

TABLE_FORMATS = ("csv", "tsv", "parquet")

_DELIMITERS = {"csv": ",", "tsv": "\t"}
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|^$|^\s|\s$')
_CELLS_AT_ONCE = 1 << 20
_MOST_MERGED = 1024
_INTEGERS = frozenset({"TINYINT", "SMALLINT", "INTEGER", "BIGINT"})


class Batch(NamedTuple):
    names: Sequence[str]
    columns: Sequence[Cells]
    types: Sequence[str] = ()  # in SQL, of the first columns: what a Parquet file is to hold


class Spelled(NamedTuple):
    """A batch whose rows are text."""

    names: Sequence[str]
    types: Sequence[str]
    lines: Iterable[bytes]

    def finished(self) -> "Spelled":
        """With all its text made, so that it can be sent."""
        return self._replace(lines=list(self.lines))


def write_table(
    path: FilePath, data: Dataset | Iterable[Dataset], *, format: str | None = None
) -> None:
    """Save a Dataset, or batches of one as they come, as CSV, TSV or Parquet.

    The suffix gives the format, unless `format` does. A name in .gz is zipped, and "-" is standard
    output. Counts come last, as the column "count". Text never becomes a spreadsheet formula.
    """
    kind = output_format(path, format)
    write_spelled(path, (spelled(batch, kind) for batch in batches_of(data)), kind)


def spelled(batch: Batch, kind: str) -> Spelled:
    """The slow half of writing in this format, which needs no file. The text is made lazily."""
    own_types = ["VARCHAR" if isinstance(cells, Labels) else "DOUBLE" for cells in batch.columns]
    lines = _lines(batch.columns, _DELIMITERS.get(kind, ","), for_people=kind != "parquet")
    return Spelled(batch.names, [*batch.types, *own_types[len(batch.types) :]], lines)


def write_spelled(path: FilePath, batches: Iterable[Spelled], kind: str) -> None:
    """Save one batch or more, which have the same columns."""
    rest = iter(batches)
    first = next(rest, None)
    if first is None or not first.names:
        raise DataError(f"{path}: there are no columns to write.")
    with writing(STANDARD_OUTPUT if os.fspath(path) == "-" else path) as stream:
        if kind == "parquet":
            _write_parquet(stream, first, rest, path)
            return
        names = (_quoted(guarded(name)) if name else "" for name in first.names)
        stream.write(encoded(_DELIMITERS[kind].join(names) + "\n"))
        for batch in chain([first], rest):
            stream.writelines(batch.lines)


def output_format(path: FilePath, format: str | None = None) -> str:
    """The format to write, which is CSV where there is no suffix."""
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix[1:]
    kind = format.lower() if format else {"": "csv", "txt": "tsv", "tab": "tsv"}.get(suffix, suffix)
    if kind not in TABLE_FORMATS:
        raise FormatError(f"{path}: a table is written as .csv, .tsv or .parquet, not .{kind}.")
    return kind


def batches_of(data: object) -> Iterator[Batch]:
    first = None
    for part in data if isinstance(data, Iterable) and not isinstance(data, Dataset) else [data]:
        if not isinstance(part, Dataset):
            raise DataError(
                f"write_table takes a Dataset or batches of one, not {type(data).__name__}. "
                "read_table makes a Dataset of a data frame."
            )
        columns = named_columns(list(part.variables.values()), part.codes, part.counts)
        first = first or list(columns)
        if list(columns) != first:
            raise DataError("The batches of a table must all have the same columns.")
        yield Batch(first, list(columns.values()))


def _write_parquet(stream: Stream, first: Spelled, rest: Iterable[Spelled], path: FilePath) -> None:
    """The rows wait on the disk as CSV, from which DuckDB streams them."""
    names = [name or f"column{at}" for at, name in enumerate(first.names)]
    if (name := first_repeat(name.lower() for name in names)) is not None:
        raise FormatError(f"{path}: two columns spell {name} and differ only in case. Write CSV.")
    types = first.types
    with scratch_database() as (connection, folder):
        with (folder / "rows.csv").open("wb") as rows:
            for batch in chain([first], rest):
                rows.writelines(batch.lines)
                types = list(map(_common_type, types, batch.types))
        # With more threads rows pile up to be kept in order, and with no limit text is kept too.
        connection.execute(f"SET threads = 1; SET memory_limit = '{256 + len(names) // 2}MiB'")
        texts = ", ".join(f"c{at}: 'VARCHAR'" for at in range(len(names)))
        typed = ", ".join(
            f"c{at}::{kind} AS {identifier(name)}"
            for at, (name, kind) in enumerate(zip(names, types, strict=True))
        )
        connection.execute(
            f"COPY (SELECT {typed} FROM read_csv({pattern_for(folder / 'rows.csv')}, "
            f"""columns = {{{texts}}}, auto_detect = false, header = false, quote = '"', """
            f"""escape = '"', new_line = '\\n', allow_quoted_nulls = false, parallel = false, """
            f"max_line_size = {LONGEST_ROW}, buffer_size = {2 * LONGEST_ROW}, "
            f"hive_partitioning = false)) TO {literal(folder / 'rows.parquet')} "
            f"(FORMAT parquet, ROW_GROUP_SIZE {max(2048, 4 * _CELLS_AT_ONCE // len(names))})"
        )
        with (folder / "rows.parquet").open("rb") as done:
            shutil.copyfileobj(done, stream)


def _common_type(one: str, other: str) -> str:
    """A column may be of integers in one file and, because of a gap, of fractions in the next."""
    if one == other:
        return one
    if {one, other} <= _INTEGERS:
        return "BIGINT"
    return "DOUBLE" if {one, other} <= {*_INTEGERS, "DOUBLE"} else "VARCHAR"


def _lines(columns: Sequence[Cells], delimiter: str, *, for_people: bool) -> Iterator[bytes]:
    labelled = [cells if isinstance(cells, Labels) else _numerals(cells) for cells in columns]
    rows = len(labelled[0].codes)
    runs: list[tuple[NDArray[Any], NDArray[Any]]] = []
    for at, ((states, codes), cells) in enumerate(zip(labelled, columns, strict=True)):
        end = "\n" if at == len(columns) - 1 else delimiter
        if isinstance(cells, Labels):
            states = [_quoted(guarded(state) if for_people else state) for state in states]
        texts = np.array([end, *(state + end for state in states)], object)
        places = np.add(codes, 1, dtype=np.int32)
        # Neighbouring columns with few states are spelled together: joining is paid by the piece.
        if runs and len(runs[-1][0]) * len(texts) <= min(_MOST_MERGED, rows // 8):
            before, earlier = runs.pop()
            texts, places = np.add.outer(before, texts).ravel(), earlier * len(texts) + places
        runs.append((texts, places))
    step = max(1, _CELLS_AT_ONCE // len(columns))
    for start in range(0, rows, step):
        pieces = np.stack([texts[places[start : start + step]] for texts, places in runs], axis=1)
        if for_people and not runs[0][1][start : start + step].all():
            # A row with nothing in it would be passed over as spacing, so it gets an empty text.
            is_empty = ~np.any([places[start : start + step] for _, places in runs], axis=0)
            pieces[is_empty, 0] = '""' + runs[0][0][0]
        yield encoded("".join(pieces.ravel().tolist()))


def _numerals(numbers: NDArray[Any]) -> Labels:
    values, codes = np.unique(numbers, return_inverse=True)
    texts = [repr(x).removesuffix(".0") for x in values.tolist() if not math.isnan(x)]
    return Labels(texts, np.where(codes < len(texts), codes, -1))


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
