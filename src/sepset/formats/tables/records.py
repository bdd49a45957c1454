"""Rows of text, one after another, as batches of numbered columns."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count, cycle, islice

import numpy as np

from sepset.core.columns import Column, Table
from sepset.core.dataset import code_type
from sepset.errors import DataError
from sepset.formats.tables.header import SAMPLED_ROWS, Record, find_header, has_content

_CELLS_A_BATCH, _ROWS_A_BATCH, _TEXT_A_BATCH = 1 << 21, 1 << 16, 1 << 26
_CELLS_AT_ONCE = 1 << 12  # so few strings stay in the cache


def tables_of(
    records: Iterator[Record], file: str, header: int | None, cleaned: Callable[[str], str] = str
) -> Iterator[Table]:
    """One batch or more. Empty lines are passed over; any other row must fit the header."""
    sample = list(islice(records, SAMPLED_ROWS + (header or 0)))
    at = find_header(sample, file, header)
    yield from tables_below(sample[at][1], chain(sample[at + 1 :], records), file, cleaned)


def tables_below(
    header: Sequence[str], records: Iterator[Record], file: str, cleaned: Callable[[str], str]
) -> Iterator[Table]:
    names = [cleaned(name) for name in header]
    fitting, done = _fitting(records, names, file), 0
    while True:
        table = _batch(fitting, names, cleaned)._replace(file=file, first_row=done)
        if done and not table.rows:
            return
        yield table
        if not table.rows:
            return
        done += table.rows


def _fitting(records: Iterator[Record], names: Sequence[str], file: str) -> Iterator[Record]:
    width = len(names)
    named = max(at + 1 for at, name in enumerate(names) if name.strip())
    for record in records:
        line, cells = record
        if len(cells) == width:
            yield record
        elif has_content(cells):
            if len(cells) < named or has_content(cells[width:]):
                raise DataError(
                    f"{file}, line {line}: the row has {len(cells)} cell{'s' * (len(cells) > 1)}, "
                    f"but the header has {width}."
                )
            yield line, (cells + [""] * width)[:width]


def _batch(records: Iterator[Record], names: list[str], cleaned: Callable[[str], str]) -> Table:
    width = len(names)
    numbers = [defaultdict(count().__next__, {"": -1}) for _ in names]
    most = min(_ROWS_A_BATCH, max(256, _CELLS_A_BATCH // width))
    indices, lines, rows, text = np.empty((most, width), np.int32), np.empty(most, np.int64), 0, 0
    while text < _TEXT_A_BATCH and (
        some := list(islice(records, min(most - rows, 1 + _CELLS_AT_ONCE // width)))
    ):
        end = rows + len(some)
        lines[rows:end], cells = zip(*some, strict=True)
        found = map(operator.getitem, cycle(numbers), chain.from_iterable(cells))
        indices[rows:end] = np.fromiter(found, np.int32, len(some) * width).reshape(-1, width)
        rows, text = end, text + len(some) * sum(map(len, cells[0]))  # judged by a sample
    columns = [
        Column([cleaned(text) for text in islice(own, 1, None)], column.astype(code_type(len(own))))
        for own, column in zip(numbers, indices[:rows].T, strict=True)
    ]
    return Table(names, rows, columns.__getitem__, lines=lines[:rows])
