"""Delimited text in any common encoding, read as it comes."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from sepset.core.columns import Table
from sepset.errors import DataError, FormatError
from sepset.formats.files import encoding_of
from sepset.formats.tables.formulas import unguarded
from sepset.formats.tables.header import SAMPLED_ROWS, Layout, Record, has_content, usual_width
from sepset.formats.tables.records import tables_of
from sepset.runtime.limits import bytes_text

LONGEST_ROW = 1 << 24  # bytes

_DELIMITERS = ",\t;|"
_DECIMAL = re.compile(r"[-+]?\d+,\d+")
_BLOCK_BYTES = 1 << 20


def delimited_tables(
    stream: io.BufferedIOBase, file: str, layout: Layout, meant_blank: set[int] | None = None
) -> Iterator[Table]:
    """`meant_blank` gathers the lines that start with an empty text, as rows of gaps do in ours."""
    lines, delimiter = lines_and_delimiter(stream, file, layout, meant_blank)
    return tables_of(records_of(lines, delimiter, file), file, layout.header, unguarded)


def lines_and_delimiter(
    stream: io.BufferedIOBase, file: str, layout: Layout, meant_blank: set[int] | None = None
) -> tuple[Iterator[str], str]:
    lines = chain.from_iterable(blocks_of_lines(stream, file, meant_blank, layout.first_encoding()))
    first = list(islice(lines, SAMPLED_ROWS + (layout.header or 0)))
    delimiter = layout.delimiter
    if first and (stated := re.fullmatch(r'"?sep=(.)"?\s*', first[0])):  # as Excel reads it
        first[0], delimiter = "\n", delimiter or stated[1]
    if delimiter is None:
        below = first[(layout.header or 1) - 1 :]
        delimiter = max(_DELIMITERS, key=lambda candidate: _fitness(below, candidate))
    elif not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter in '"\r\n':
        raise DataError(f"A delimiter is one character, such as ';', not {delimiter!r}.")
    return chain(first, lines), delimiter


def _fitness(lines: list[str], delimiter: str) -> tuple[bool, int, bool]:
    """A delimiter is the better the more rows it splits alike. Decimal commas spare the header."""
    if delimiter == "," and _is_one_column_of_decimals(lines):
        return False, -1, False
    sample: list[Record] = []
    with suppress(DataError):
        sample.extend(records_of(lines, delimiter, ""))
    width, rows = usual_width(sample)
    if width < 2:  # a ragged table is still split by its own delimiter
        top = next((cells for _, cells in sample if has_content(cells)), [])
        return False, 0, len(top) > 1
    return True, rows, delimiter == "\t"


def _is_one_column_of_decimals(lines: list[str]) -> bool:
    """Split at its commas, it would be a title above a header of two numbers."""
    top, *rest = [line.strip() for line in lines if line.strip()] or [""]
    split = [line for line in rest if "," in line]
    return "," not in top and bool(split) and all(map(_DECIMAL.fullmatch, split))


def records_of(lines: Iterable[str], delimiter: str, file: str, done: int = 0) -> Iterator[Record]:
    """`done` lines of the file came before these."""
    mark = re.escape(delimiter)
    quoted = re.compile(rf'((?<![^{mark}]) *"(?:[^"]|"")*+"?)(?: +(?={mark}|[\r\n]|$))?')

    def trimmed() -> Iterator[str]:
        """The reader passes over spaces before a quoted cell, but not after it."""
        for at, text in enumerate(lines, done + 1):
            is_spaced = at == line and '" ' in text and delimiter != " "
            yield quoted.sub(r"\1", text) if is_spaced else text

    line = done + 1
    reader = csv.reader(trimmed(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield line, cells
            line = done + reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            fault = (
                f"a cell passes {csv.field_size_limit():,} characters, or its quote is not closed"
            )
        elif "expected after" in str(error):
            fault = "text follows a closing quote. Inside quotes, write each quote twice"
        else:
            fault = "a quote is not closed"
        raise DataError(f"{file}, line {line}: {fault}.") from None


def next_block(stream: io.BufferedIOBase) -> bytes:
    return stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES)


def blocks_of_lines(
    stream: io.BufferedIOBase,
    file: str,
    meant_blank: set[int] | None,
    encoding: str = "ascii",
    done: int = 0,
) -> Iterator[list[str]]:
    """The encoding is judged on the first block that is not ASCII."""
    decoder, rest = codecs.getincrementaldecoder(encoding)(), ""
    while True:
        block = next_block(stream)
        if encoding == "ascii" and (encoding := encoding_of(block, file)) != "ascii":
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            text = rest + decoder.decode(block, final=not block)
        except UnicodeError as error:
            line = done + 1 + (rest.encode() + block[: getattr(error, "start", 0)]).count(b"\n")
            raise FormatError(
                f"{file}, line {line}: the bytes are not {encoding} text. Save the file as UTF-8."
            ) from None
        lines = io.StringIO(text.replace("\ufeff", ""), newline="").readlines()
        rest = lines.pop() if block and lines else ""
        if len(rest) > LONGEST_ROW:
            raise FormatError(
                f"{file}, line {done + 1}: the line passes {bytes_text(LONGEST_ROW)}, the limit."
            )
        if meant_blank is not None and '""' in text:
            numbered = enumerate(lines, done + 1)
            meant_blank.update(at for at, line in numbered if line.rstrip(",\t\r\n") == '""')
        done += len(lines)
        yield lines
        if not block:
            return
