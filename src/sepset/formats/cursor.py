"""A moving offset in a file's text, for readers that match one word after another."""

import re

from sepset.errors import FormatError
from sepset.formats.source import Source, quoted


class Cursor:
    """It always rests on the start of a word, or on the end of the text, by passing any `gap`."""

    def __init__(self, source: Source, gap: re.Pattern[str]) -> None:
        self.source, self.text, self._gap = source, source.text, gap
        self.move_to(0)

    def move_to(self, offset: int) -> None:
        gap = self._gap.match(self.text, offset)
        self.at = gap.end() if gap else offset

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Pass over what the pattern matches, if it comes next."""
        if found := pattern.match(self.text, self.at):
            self.move_to(found.end())
        return found

    def takes(self, mark: str) -> bool:
        """Pass over a punctuation mark if it comes next."""
        if is_next := self.text.startswith(mark, self.at):
            self.move_to(self.at + 1)
        return is_next

    def expect(self, mark: str) -> None:
        if not self.takes(mark):
            raise self.unexpected(repr(mark))

    def unexpected(self, wanted: str) -> FormatError:
        """The error for the word that comes next, or for the end of the text."""
        if self.at >= len(self.text):
            return self.source.error(self.at, f"the file ends where {wanted} should be.")
        found = self.text[self.at : self.at + 100].split()[0]
        return self.source.error(self.at, f"expected {wanted}, but found {quoted(found)}.")
