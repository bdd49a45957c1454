"""The errors that sepset raises. Each says what is wrong, where, and what to do."""

from numbers import Integral

TYPE_CHECKING = False  # as in typing, whose import would slow every command

if TYPE_CHECKING:
    from typing import Any


class SepsetError(ValueError):
    """Any mistake in what was given to sepset."""


class ModelError(SepsetError):
    """A variable, table, graph or model is not well formed."""


class EvidenceError(SepsetError):
    """A query names a variable or state that the model lacks, or its evidence is malformed."""


class ImpossibleEvidenceError(EvidenceError):
    """The evidence has probability zero, so nothing can be conditioned on it."""


class IntractableError(SepsetError):
    """The exact answer needs more memory or work than is allowed."""

    best: "Any" = None
    """From `most_probable`, the best `Explanation` that was found, if any, with its bound."""


class FormatError(SepsetError):
    """A file cannot be read, or a model cannot be written in the format asked for."""


class DataError(SepsetError):
    """A table of data does not fit its purpose."""


def require_whole(
    name: str, given: object, least: int, error: type[SepsetError] = SepsetError
) -> int:
    """An argument as an int, unless it is not an integer or is too small."""
    if isinstance(given, bool) or not (isinstance(given, Integral) and int(given) >= least):
        raise error(f"{name} must be a whole number of at least {least}, not {given!r}.")
    return int(given)
