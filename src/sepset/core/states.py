"""From a column's values to a variable's states: matched if declared, and otherwise inferred."""

import datetime
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from sepset.core.bins import are_numerals, binned_variable, doubt, numbers_in
from sepset.core.columns import Column
from sepset.core.dataset import MISSING
from sepset.core.doubts import GAP_WORDS, Doubt, option, require_discrete, require_no_gap_words
from sepset.core.variable import Variable
from sepset.errors import DataError
from sepset.names import first_repeat
from sepset.runtime.arrays import Floats, Ints

UNKNOWN = -2
"""The code of a cell that is none of its variable's states."""

_MIDNIGHT = re.compile(r"(?<=\d)[ T]00:00:00(?:\.0+)?$")
_ZERO_FRACTION = re.compile(r"([-+]?\d+)[.,]0+")
_WHOLE = re.compile(r"[-+]?\d+(?=\.0+$)")
_MANY_VALUES = 1000  # are put in bins without being spelled


def spelling(value: Any) -> str:
    """A cell as text. Nothing is blank, a whole float is an integer, and midnight is a date."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating):
        if value.is_integer() and abs(float(value)) < 1e16:
            return str(int(value))
        return "" if value != value else str(value)
    is_nothing = value is None or type(value).__name__ == "NAType" or np.any(value != value)
    if not is_nothing and isinstance(value, datetime.datetime | np.datetime64):
        return _MIDNIGHT.sub("", str(value))
    return "" if is_nothing else str(value)


def gap_key(text: str) -> str:
    """As words for a gap are compared: among fractions, a file spells -999 as -999.0."""
    whole = _ZERO_FRACTION.fullmatch(text := text.strip())
    return whole[1] if whole else text.casefold()


def matched_codes(column: Column, variable: Variable, missing: Collection[str] | None) -> Ints:
    """The code of each of a column's values: a state's, MISSING or UNKNOWN."""
    values, cuts = column.values, variable.cuts
    is_numeric = isinstance(values, np.ndarray) and values.dtype.kind in "iuf"
    if cuts is not None and is_numeric and not missing:
        numbers = _as_float64(np.asarray(values))
        return np.where(np.isnan(numbers), MISSING, np.searchsorted(cuts, numbers))
    texts = [spelling(value) for value in values]
    codes = np.array([_code(*pair, variable, missing) for pair in zip(values, texts, strict=True)])
    if cuts is not None and (codes == UNKNOWN).any():
        numbers = numbers_in([text.strip() for text in texts])
        codes = np.where(
            np.isnan(numbers) | (codes == MISSING), codes, np.searchsorted(cuts, numbers)
        )
    return codes.astype(np.int64)


def inferred_variable(
    name: str,
    column: Column,
    counts: Floats | None,
    *,
    missing: Collection[str] | None,
    bins: Any = None,
    default_bins: int | None = None,
    is_categorical: bool = False,
) -> tuple[Variable, Ints]:
    """The variable that a column shows, and the code of each of its values."""
    values = column.values
    if isinstance(values, np.ndarray) and len(values) > _MANY_VALUES and not missing:
        own_bins = default_bins if bins is None and not is_categorical else bins
        if own_bins is not None and values.dtype.kind in "iuf":
            numbers, weights = _as_float64(values), cases_by_value(column, counts)
            held = ~np.isnan(numbers) & (weights >= 0)
            variable = binned_variable(name, own_bins, numbers[held], weights[held])
            return variable, matched_codes(column, variable, None)
    texts = [spelling(value) for value in values]
    if not column.is_declared:
        texts = [unicodedata.normalize("NFC", text.strip()) for text in texts]
    texts = ["" if _is_gap(text, missing) else text for text in texts]
    if column.is_declared and bins is None:
        states = [text for text in texts if text]
        if states and first_repeat(states) is None:
            variable = Variable(name, states)
            return variable, _codes_of(texts, variable.state_names.positions)
    tallies: dict[str, float] = {}
    for text, weight in zip(texts, cases_by_value(column, counts).tolist(), strict=True):
        if text and weight >= 0:
            tallies[text] = tallies.get(text, 0.0) + weight
    if not len(column.indices):
        raise DataError("has no rows to show its states")
    if not tallies:
        raise Doubt(f"is empty, so it has no states. Leave it out with {option('ignore')}")
    require_no_gap_words(tallies, missing)
    numbers, weights = numbers_in(list(tallies)), np.array(list(tallies.values()))
    is_numeric = not np.isnan(numbers).any()
    if bins is None and not is_categorical:
        # Numbers whose commas are unclear are refused below, rather than left as many states.
        is_meant = is_numeric or (default_bins and are_numerals(tallies, numbers))
        if is_meant and default_bins is not None and len(tallies) > default_bins:
            bins = default_bins
        else:
            require_discrete(list(tallies), numbers, max(weights.sum(), len(tallies)))
    if bins is not None:
        if not is_numeric:
            text = list(tallies)[int(np.isnan(numbers).argmax())]
            raise DataError(f"cannot be put in bins: {text!r} is not plainly a number{doubt(text)}")
        variable = binned_variable(name, bins, numbers, weights)
        bin_of = np.searchsorted(variable.cuts or (), numbers).tolist()
        return variable, _codes_of(texts, dict(zip(tallies, bin_of, strict=True)))
    chosen = _commonest_spellings(tallies)
    number_of = dict(zip(tallies, np.nan_to_num(numbers, nan=np.inf).tolist(), strict=True))
    states = sorted(set(chosen.values()), key=lambda s: (number_of[s], s.casefold(), s))
    variable = Variable(name, states)
    positions = variable.state_names.positions
    return variable, _codes_of(texts, {text: positions[state] for text, state in chosen.items()})


def _code(value: Any, text: str, variable: Variable, missing: Collection[str] | None) -> int:
    if _is_gap(text, missing):
        return MISSING
    names = variable.state_names
    spellings = [value if isinstance(value, float | np.floating) else text]
    # A gap turns a frame's integers into floats, and so into "1.0" in the file that it saves.
    whole = _WHOLE.match(text.strip())
    spellings.append(whole[0] if whole else f"{text.strip()}.0")
    if ":" in text:
        spellings.append(_MIDNIGHT.sub("", text.strip()))
    elif "-" in text:
        spellings.append(f"{text.strip()} 00:00:00")
    if not text.isascii():
        spellings += [unicodedata.normalize(form, text) for form in ("NFC", "NFKC", "NFD")]
    for given in spellings:
        if (code := names.find(given)) is not None:
            return code
    return MISSING if text.strip().casefold() in GAP_WORDS else UNKNOWN


def _is_gap(text: str, missing: Collection[str] | None) -> bool:
    return not text.strip() or (missing is not None and gap_key(text) in missing)


def _as_float64(values: Any) -> Floats:
    """Narrow floats are taken as they are spelled, so that 0.1 is on the cut 0.1."""
    is_narrow = values.dtype.kind == "f" and values.itemsize < 8
    wide: Floats = (values.astype(str) if is_narrow else values).astype(np.float64)
    return wide


def _codes_of(texts: Sequence[str], codes: dict[str, int]) -> Ints:
    return np.array([codes.get(text, MISSING) for text in texts], np.int64)


def cases_by_value(column: Column, counts: Floats | None) -> Floats:
    """The cases that hold each value, or -1 for one that no row holds."""
    indices, size = column.indices, len(column.values)
    if size <= 16 and indices.itemsize == 1:  # far quicker than bincount, which widens them
        rows = np.array([np.count_nonzero(indices == at) for at in range(size)], np.float64)
    else:
        rows = np.bincount(indices.astype(np.intp) + 1, minlength=size + 1)[1:].astype(np.float64)
    cases = (
        rows if counts is None else np.bincount(indices.astype(np.intp) + 1, counts, size + 1)[1:]
    )
    return np.where(rows > 0, cases, -1.0)


def _commonest_spellings(tallies: dict[str, float]) -> dict[str, str]:
    """Texts that differ only in letter case are one state, unless case is all that there is."""
    groups: dict[str, list[str]] = {}
    for text in sorted(tallies, key=lambda text: (tallies[text], text), reverse=True):
        groups.setdefault(text.casefold(), []).append(text)
    are_words = all(len(t) > 2 and t in (t.lower(), t.upper(), t.capitalize()) for t in tallies)
    if len(groups) == 1 and not are_words:  # such as the genotypes AA, Aa and aa
        return {text: text for text in tallies}
    return {text: group[0] for group in groups.values() for text in group}
