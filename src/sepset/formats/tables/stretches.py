"""Cutting delimited text between rows, so that each stretch can be read without those before it.

A line ends a row unless a quoted cell is open, and the last few quotes show whether one is. An even
run of quotes changes nothing. An odd run at the start of a cell opens one, or closes the one that
is open. Any other odd run either closes a cell or is plain text, so after it none is open.

No answer rests on this: a stretch that ended inside a cell would be refused when it is read.
"""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import NamedTuple

from sepset.core.columns import Table
from sepset.formats.files import encoding_of
from sepset.formats.tables.delimited import (
    LONGEST_ROW,
    blocks_of_lines,
    lines_and_delimiter,
    next_block,
    records_of,
)
from sepset.formats.tables.formulas import unguarded
from sepset.formats.tables.header import SAMPLED_ROWS, Layout, Record, find_header
from sepset.formats.tables.records import tables_below

_BYTES_A_LINE = 16  # about what a row costs in memory beyond its text
_ODD_RUN = rb'"(?<!"")(?:"")*+(?!")( *(?:[%b\r\n]|\Z))?'  # backwards, then any start of a cell
_WITH_SHIFTS = ("iso2022", "hz", "utf-7")  # in which a byte's meaning depends on those before it


class Stretch(NamedTuple):
    """Whole rows, with what only the text before them shows."""

    start: int  # in bytes, after any unzipping
    stop: int | None
    lines_before: int
    encoding: str
    delimiter: str
    header: Record

    def tables(
        self, stream: io.BufferedIOBase, file: str, meant_blank: set[int] | None
    ) -> Iterator[Table]:
        stream.seek(self.start)
        own = stream if self.stop is None else io.BytesIO(stream.read(self.stop - self.start))
        blocks = blocks_of_lines(own, file, meant_blank, self.encoding, self.lines_before)
        records = records_of(chain.from_iterable(blocks), self.delimiter, file, self.lines_before)
        cases = dropwhile(lambda record: record[0] <= self.header[0], records)
        for table in tables_below(self.header[1], cases, file, unguarded):
            yield table._replace(knows_rows=not self.start)


def stretches_of(stream: io.BufferedIOBase, file: str, layout: Layout, size: int) -> list[Stretch]:
    """Stretches of about `size` bytes; or none, if the text is better read whole."""
    lines, delimiter = lines_and_delimiter(stream, file, layout)
    if not delimiter.isascii():
        return []
    sample = list(islice(records_of(lines, delimiter, file), SAMPLED_ROWS + (layout.header or 0)))
    header = sample[find_header(sample, file, layout.header)]
    stream.seek(0)
    found, is_open, encoding = list[Stretch](), False, "ascii"
    start = before = end = count = 0  # bytes and lines: as far as the last cut, and the block
    for block, encoding in _blocks(stream, file, layout.first_encoding()):
        if end - start + _BYTES_A_LINE * (count - before) >= size and (
            rest := _rest_of_row(block, delimiter, is_open=is_open)
        ):
            found.append(Stretch(start, end + len(rest), before, encoding, delimiter, header))
            start, before = end + len(rest), count + _lines_in(rest)
        end, count = end + len(block), count + _lines_in(block)
        is_open = _ends_open(block, delimiter, is_open=is_open)
    # The last takes the rest, for a total or a footnote is judged beside the rows above it.
    return [*found[:-1], found[-1]._replace(stop=None, encoding=encoding)] if found else []


def _blocks(stream: io.BufferedIOBase, file: str, encoding: str) -> Iterator[tuple[bytes, str]]:
    """Whole lines, with the encoding so far, judged on the same bytes as in a whole reading."""
    rest = b""
    while len(rest) < LONGEST_ROW and (block := next_block(stream)):
        encoding = encoding_of(block, file) if encoding == "ascii" else encoding
        is_wide = b'\n"'.decode(encoding, "replace") != '\n"'
        if is_wide or codecs.lookup(encoding).name.startswith(_WITH_SHIFTS):
            return
        lines, end, rest = (rest + block).rpartition(b"\n")
        yield lines + end, encoding


def _rest_of_row(block: bytes, delimiter: str, *, is_open: bool) -> bytes:
    """The first lines that leave no cell open, if any do."""
    lines = io.BytesIO(block)
    for line in lines:
        if not (is_open := _ends_open(line, delimiter, is_open=is_open)):
            return block[: lines.tell()]
    return b""


def _ends_open(lines: bytes, delimiter: str, *, is_open: bool) -> bool:
    turns, backwards = False, lines[::-1] if b'"' in lines else b""
    for run in re.finditer(_ODD_RUN % re.escape(delimiter.encode()), backwards):
        if run[1] is None:
            return turns
        turns = not turns
    return is_open != turns


def _lines_in(text: bytes) -> int:
    lone_returns = text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0
    return text.count(b"\n") + lone_returns
