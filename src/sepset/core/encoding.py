"""From any table to a Dataset: which columns are meant, and the code of each cell."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from sepset.core.bins import doubt, numbers_in
from sepset.core.columns import Column, Table, in_order_of, table_of
from sepset.core.dataset import MISSING, Codes, Dataset, checked_counts, code_type, empty_codes
from sepset.core.doubts import Doubt, summary
from sepset.core.states import UNKNOWN, gap_key, inferred_variable, matched_codes, spelling
from sepset.core.variable import Variable
from sepset.errors import DataError
from sepset.names import Names, OneOrMore, first_repeat, listing, misspelling, several
from sepset.runtime.arrays import Floats

Bins: TypeAlias = int | Mapping[Any, int | Iterable[float]] | None
"""A number of bins for every numeric column with more values, or by column a number or the cuts."""


def as_dataset(
    table: object,
    variables: OneOrMore = None,
    *,
    missing: OneOrMore = None,
    counts: Any = None,
    bins: Bins = None,
    ignore: OneOrMore = None,
    categorical: OneOrMore = None,
    allow_absent: bool = False,
) -> Dataset:
    """Encode a Dataset, a dict of columns, or a pandas, polars or Arrow frame.

    `variables` chooses the columns and their order; by default all are taken but `ignore`. A
    Variable among them declares its states, and a bare name has its states inferred. With
    `allow_absent`, a Variable that has no column is missing in every row. `missing` lists the
    words that mean a gap, `counts` is a column's name or an array, and `categorical` names columns
    that are states however many values they have.

    >>> as_dataset({"n": [10, 9, None, 9.0]}).variables["n"]
    Variable('n', ['9', '10'])
    """
    source = table_of(table)
    names = column_names(source)
    held = list(table.variables.values()) if isinstance(table, Dataset) else None
    left_out = set(names.indices(ignore))
    weights = table.counts if isinstance(table, Dataset) else None
    if isinstance(counts, str | Integral | Variable):
        left_out.add(names.index(counts))
        weights = counts_in(source, names.index(counts))
    elif counts is not None:
        weights = checked_counts(in_order_of(source.labels, counts, "The counts"), source.rows)
    wanted, places = chosen_columns(variables, source, names, left_out, allow_absent=allow_absent)
    gaps, exempt = gap_words(missing), set(names.indices(categorical))
    default_bins, own_bins = bins_by_column(bins, names)

    def inferred(name: str, at: int, gaps: frozenset[str] | None) -> tuple[Variable, Codes]:
        column = source.column(at)
        variable, lookup = inferred_variable(
            name,
            column,
            weights,
            missing=gaps,
            bins=own_bins.get(at),
            default_bins=default_bins,
            is_categorical=at in exempt,
        )
        return variable, _mapped(column, variable, lookup)

    def encode(variable: Variable | str, at: int | None) -> tuple[Variable, Codes | int]:
        if at is None:
            assert isinstance(variable, Variable)
            return variable, MISSING
        if (
            isinstance(variable, str)
            and held
            and at not in own_bins
            and not (gaps and gaps.intersection(map(gap_key, held[at].states)))
        ):
            variable = held[at] if held[at].name == variable else _renamed(held[at], variable)
        with blaming(source, at):
            if isinstance(variable, str):
                try:
                    return inferred(variable, at, gaps)
                except Doubt as doubt:
                    rest = list(zip(wanted, places, strict=True))[places.index(at) :]
                    raise DataError(f"{doubt}.{summary(_doubts(inferred, rest, gaps))}") from None
            column = source.column(at)
        if isinstance(cuts := own_bins.get(at), Iterable) and tuple(cuts) != variable.cuts:
            raise DataError(
                f"{variable} already has the states {listing(variable.states)}, so it cannot take "
                "other bins. Give its name or a graph, in place of the variable or model."
            )
        codes, unknown = _matched(source, column, variable, gaps)
        if unknown:
            raise DataError(unknown[1])
        return variable, codes

    if isinstance(table, Dataset) and weights is table.counts and not (gaps or own_bins):
        is_same = [w in (v, v.name) for w, v in zip(wanted, held or (), strict=False)]
        if places == list(range(len(source.names))) and all(is_same):
            return Dataset.adopt(
                [w if isinstance(w, Variable) else table.variables[w] for w in wanted],
                table.codes,
                weights,
            )
    return _assembled(source.rows, map(encode, wanted, places), len(wanted), weights)


def _doubts(
    inferred: Callable[[str, int, frozenset[str] | None], object],
    columns: Iterable[tuple[Variable | str, int | None]],
    gaps: frozenset[str] | None,
) -> list[tuple[str, Doubt]]:
    """Of each column; and where it is about words, also that which is left if they are gaps."""
    found = []
    for name, at in columns:
        own = gaps
        while isinstance(name, str) and at is not None:
            with suppress(DataError):
                try:
                    inferred(name, at, own)
                except Doubt as doubt:
                    found.append((name, doubt))
                    if doubt.words:
                        own = gap_words([*(own or ()), *doubt.words])
                        continue
            break
    return found


def evidence_in(
    table: Table, variables: Sequence[Variable], *, skip: int | None, missing: OneOrMore = None
) -> tuple[Codes, str | None, tuple[str, ...]]:
    """A table's codes for a model's variables, with UNKNOWN for cells that are no state.

    Variables with no column, and the one to `skip`, are missing throughout. With the codes come
    the message for the first unknown cell, if any, and the columns that are no variable's.
    """
    names = column_names(table)
    places = _places([variable.name for variable in variables], names)
    if all(at is None for at in places) and len(variables) > 1:
        raise DataError(
            f"No column of {table.file or 'the table'} ({listing(table.names)}) is a variable of "
            f"the model ({listing([variable.name for variable in variables])})."
        )
    codes = empty_codes(table.rows, [variable.cardinality for variable in variables])
    faults = []
    for position, (variable, at) in enumerate(zip(variables, places, strict=True)):
        if at is None or position == skip:
            codes[:, position] = MISSING
            continue
        with blaming(table, at):
            column = table.column(at)
        codes[:, position], unknown = _matched(table, column, variable, gap_words(missing))
        faults += [unknown] if unknown else []
    unused = tuple(names.names[at] for at in sorted(set(range(len(table.names))) - set(places)))
    absent = [v.name for at, v in enumerate(variables) if places[at] is None and at != skip]
    if slip := misspelling(unused, absent):
        raise DataError(
            f"The column {slip[0]} is no variable of the model, and {slip[1]} has no column. "
            "Rename the column if it is that variable, and otherwise leave it out."
        )
    return codes, min(faults)[1] if faults else None, unused


def column_names(table: Table) -> Names:
    """The columns, ready for look-up. A repeat is an error."""
    names = tuple(name.strip() for name in table.names)
    if (name := first_repeat(filter(None, names))) is not None:
        raise DataError(f"{table.file or 'The table'} has the column {name} twice.")
    return _ColumnNames(names, table.file or "The table", "column", DataError)


class _ColumnNames(Names):
    """Where several columns may be given, so may "Id,Date", unless that names one."""

    def indices(self, given: OneOrMore) -> list[int]:
        names: list[object] = []
        for name in several(given):
            is_list = isinstance(name, str) and "," in name and self.find(name) is None
            names += str(name).split(",") if is_list else [name]
        return super().indices(names)


def gap_words(missing: OneOrMore) -> frozenset[str] | None:
    """The words that were named as missing, as they are compared."""
    if missing is None:
        return None
    return frozenset(gap_key(spelling(word)) for word in several(missing))


def chosen_columns(
    variables: OneOrMore, table: Table, names: Names, left_out: set[int], *, allow_absent: bool
) -> tuple[list[Variable | str], list[int | None]]:
    """What to encode, and from which columns."""
    if variables is None:
        kept = [at for at in range(len(names.names)) if at not in left_out]
        for at in kept:
            if not names.names[at]:
                raise DataError(
                    f"Column {at + 1} of {table.file or 'the table'} has no name. Name it, or "
                    "leave it out with ignore='' (--ignore '')."
                )
        return [names.names[at] for at in kept], list(kept)
    listed = variables.values() if isinstance(variables, Mapping) else several(variables)
    wanted = [v if isinstance(v, Variable) else str(v) for v in listed]
    if (name := first_repeat(map(str, wanted))) is not None:
        raise DataError(f"The variable {name} is asked for twice.")
    places = [None if at in left_out else at for at in _places(list(map(str, wanted)), names)]
    for variable, place in zip(wanted, places, strict=True):
        if place is None and not (allow_absent and isinstance(variable, Variable)):
            names.index(variable)
            raise DataError(f"{table.file or 'The table'} has no column left for {variable}.")
    return wanted, places


def _places(wanted: Sequence[str], columns: Names) -> list[int | None]:
    """Each variable's column. A column that is one variable's exactly is not also another's."""
    variables = Names(tuple(wanted), "The model", "variable", DataError)
    places: list[int | None] = [columns.positions.get(name) for name in wanted]
    for at, name in enumerate(columns.names):
        if name not in variables.positions and (position := variables.find(name)) is not None:
            if (other := places[position]) is None:
                places[position] = at
            elif columns.names[other] != wanted[position]:
                raise DataError(
                    f"The columns {columns.names[other]} and {name} both match {wanted[position]}."
                )
    return places


def bins_by_column(bins: Bins, names: Names) -> tuple[int | None, dict[int, Any]]:
    """The number for all columns, which a mapping may give under None, and those for some."""
    by_name: Mapping[Any, Any] = bins if isinstance(bins, Mapping) else {None: bins}
    default: Any = by_name.get(None)
    if default is not None and not (isinstance(default, int | np.integer) and default >= 2):
        raise DataError(f"bins must be a count of at least 2, or a dict by column, not {bins!r}.")
    by_column = {names.index(name): own for name, own in by_name.items() if name is not None}
    return None if default is None else int(default), by_column


def _matched(
    table: Table, column: Column, variable: Variable, gaps: frozenset[str] | None
) -> tuple[Codes, tuple[int, str] | None]:
    lookup = matched_codes(column, variable, gaps)
    codes = _mapped(column, variable, lookup)
    if not (lookup == UNKNOWN).any() or not (codes == UNKNOWN).any():
        return codes, None
    row = int((codes == UNKNOWN).argmax())
    text = spelling(column.values[column.indices[row]])
    if variable.cuts is not None and (why := doubt(text.strip())):
        return codes, (row, f"{table.place(row)}: {text!r} in {variable} is unclear{why}.")
    numbers = ", and it also takes numbers" if variable.cuts is not None else ""
    fault = f"{variable} has no state {text!r}. Its states are {listing(variable.states)}{numbers}."
    if variable.cuts is not None and column.is_declared and text.startswith("("):
        fault += " The table was cut elsewhere: read it with the model's variables, not with bins."
    return codes, (row, f"{table.place(row)}: {fault}")


def _mapped(column: Column, variable: Variable, lookup: Any) -> Codes:
    return column.mapped(np.append(lookup, MISSING).astype(code_type(variable.cardinality)))


def _assembled(
    rows: int, encoded: Iterable[tuple[Variable, Codes | int]], count: int, counts: Floats | None
) -> Dataset:
    """Each column is stored as it comes, while it is still in the cache."""
    variables, codes = [], empty_codes(rows, [1] * count)
    for at, (variable, column) in enumerate(encoded):
        wide_enough = np.promote_types(codes.dtype, code_type(variable.cardinality))
        codes = codes.astype(wide_enough, copy=False)
        codes[:, at] = column
        variables.append(variable)
    return Dataset.adopt(variables, codes, counts)


def counts_in(table: Table, at: int) -> Floats:
    with blaming(table, at):
        column = table.column(at)
    texts = [*(spelling(value).strip() for value in column.values), ""]
    counts: Floats = column.mapped(numbers_in(texts))
    for row in np.flatnonzero(~((counts >= 0) & np.isfinite(counts)))[:1].tolist():
        raise DataError(
            f"{table.place(row)}: the count {texts[column.indices[row]]!r} in {table.names[at]} "
            "is not plainly a number of 0 or more."
        )
    return counts


def _renamed(variable: Variable, name: str) -> Variable:
    return Variable(name, variable.states, cuts=variable.cuts)


@contextmanager
def blaming(table: Table, at: int) -> Iterator[None]:
    """Complete a fault that was raised as a clause about a column."""
    try:
        yield
    except DataError as clause:
        if str(clause)[0].isupper():
            raise
        end = "" if "\n" in str(clause) or str(clause).endswith(".") else "."
        subject = f"{table.file}: the column" if table.file else "The column"
        raise DataError(f"{subject} {table.names[at].strip()} {clause}{end}") from None
