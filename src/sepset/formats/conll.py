"""CoNLL columns: a token on each line, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sepset.errors import FormatError
from sepset.formats.files import FilePath, read_text

_DOCUMENT_START = "-DOCSTART-"
_USUAL_WIDTH = 4
# Not Unicode's spaces: a no-break or ideographic space may be a token, or part of one.
_SPACES, _TABS = re.compile(r"[ \t]+"), re.compile(r" *\t *")


class Columns(NamedTuple):
    """The sentences of a file, with its number of columns and what parts them."""

    sentences: list[list[list[str]]]  # of tokens, each a row of cells
    width: int
    separator: str


def read_columns(path: FilePath) -> Columns:
    """Cells are parted by spaces or tabs; or by tabs alone, if only that lines them up."""
    numbered = [
        [(number, line.strip(" \t")) for number, line in sentence]
        for sentence in numbered_sentences(path)
    ]
    (start, first), faults = numbered[0][0], []
    has_tabs = all("\t" in line for sentence in numbered for _, line in sentence)
    for gaps in (_SPACES, _TABS)[: 1 + has_tabs]:
        sentences = [[gaps.split(line) for _, line in sentence] for sentence in numbered]
        width = len(sentences[0][0])
        faults = [
            (number, len(row))
            for lines, rows in zip(numbered, sentences, strict=True)
            for (number, _), row in zip(lines, rows, strict=True)
            if len(row) != width
        ]
        if not faults:
            return Columns(sentences, width, "\t" if "\t" in first else " ")
    number, count = faults[0]
    if has_tabs:
        advice = " If this is CRFsuite's data format, say --format crfsuite."
    elif first.startswith("# "):
        advice = " If this is CoNLL-U, say --format conllu."
    else:
        advice = " To tag plain text, say --format text." * (max(count, width) > _USUAL_WIDTH)
    raise FormatError(
        f"{path}, line {number}: {count} column{'s' * (count > 1)}, but line {start} has "
        f"{width}.{advice}"
    )


def numbered_sentences(path: FilePath) -> Iterator[list[tuple[int, str]]]:
    """Each run of lines that are not blank, with their numbers. There is at least one."""
    sentence: list[tuple[int, str]] = []
    found = False
    for number, line in enumerate([*read_text(path).split("\n"), ""], 1):
        line = line.lstrip("\ufeff") if not sentence else line  # as after joining files
        if line.strip(" \t\x1a") and not line.startswith(_DOCUMENT_START):
            sentence.append((number, line))
        elif sentence:
            yield sentence
            sentence, found = [], True
    if not found:
        raise FormatError(f"{path}: the file has no tokens.")
