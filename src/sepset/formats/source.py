"""The text of a file that is being read: its lines, for errors, and its numbers."""

import math
import os
import re
from collections.abc import Callable
from functools import cached_property

from sepset.errors import FormatError
from sepset.formats.files import FilePath, read_text

_LONG_EXPONENT = re.compile(r"-(?<=[eE]-)\d{3}")
_NOT_ZERO = re.compile(r"[^eE1-9]*+[1-9]")
_MOST_QUOTED = 40


class Source:
    """A text and the name to blame. Readers keep offsets; lines are counted only on failure."""

    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text

    @classmethod
    def of_file(cls, path: FilePath) -> "Source":
        return cls(os.fspath(path), read_text(path))

    def place(self, offset: int) -> str:
        """The file and line of an offset. The end of the text is on its last line with content."""
        if offset >= len(self.text):
            offset = len(self.text.rstrip())
        line = self.text.count("\n", 0, offset) + 1
        return f"{self.name}, line {line}"

    def error(self, offset: int, fault: object) -> FormatError:
        """The error for a fault at an offset: a clause, or another error to pass on."""
        clause = re.sub(r"^The (?=table|row|file|cuts|position)", "the ", str(fault))
        return FormatError(f"{self.place(offset)}: {clause}")

    @cached_property
    def to_float(self) -> Callable[[str], float]:
        """`float`, except that a number too small for float64 gives NaN and not a false zero."""
        may_underflow = _LONG_EXPONENT.search(self.text) or "0" * 200 in self.text
        return _float_or_nan if may_underflow else float

    def numbers(self, words: str) -> list[float]:
        """The finite numbers in a text that holds nothing else. Otherwise a ValueError."""
        numbers = list(map(self.to_float, words.split()))
        if "_" in words or not (math.isfinite(sum(numbers)) or all(map(math.isfinite, numbers))):
            raise ValueError(words)
        return numbers

    def first_non_number(self, words: str) -> tuple[int, str]:
        """Where `numbers` fails on this text, and why."""
        for word in re.finditer(r"\S+", words):
            try:
                self.numbers(word[0])
            except ValueError:
                if re.fullmatch(r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?", word[0]):
                    return word.start(), f"{quoted(word[0])} is beyond the range of float64"
                return word.start(), f"{quoted(word[0])} is not a number"
        raise AssertionError("every word is a number")


class Excerpt(Source):
    """A part of a file, which starts on a known line."""

    def __init__(self, name: str, text: str, line: int) -> None:
        super().__init__(name, text)
        self._line = line

    def place(self, offset: int) -> str:
        line = self._line + self.text.count("\n", 0, offset)
        return f"{self.name}, line {line}"


def quoted(text: str) -> str:
    """A piece of a file, cut short for a message."""
    return repr(text if len(text) <= _MOST_QUOTED else text[:_MOST_QUOTED] + "...")


def _float_or_nan(word: str) -> float:
    number = float(word)
    return math.nan if number == 0 and _NOT_ZERO.match(word) else number
