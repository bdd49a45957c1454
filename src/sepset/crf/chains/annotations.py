"""What is known of each token's label: which it is, that it is one of several, or nothing.

Training data and the constraints on decoding are both of this kind.
"""

from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sepset.crf.chains.sentences import listed, place
from sepset.errors import DataError, EvidenceError
from sepset.names import Names
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.limits import require_bytes

Label: TypeAlias = Any
"""Text or an integer. All of a model's are of one kind."""

_UNLABELLED = -1  # as in the label arrays of other models


class Annotations(NamedTuple):
    choices: Ints  # (tokens,): a row of `sets`
    sets: Flags  # (rows, K): each of the K labels alone, then all of them, then any other sets

    def shares(self) -> Floats:
        """The sets, with each token divided evenly among its labels."""
        shares: Floats = self.sets / self.sets.sum(axis=1, keepdims=True)
        return shares


def unconstrained(tokens: int, labels: int) -> Annotations:
    return Annotations(np.full(tokens, labels), _sets(labels, []))


def learned_labels(marks: set[Label]) -> tuple[Label, ...]:
    """The labels that training data names, sorted. None is among the marks if a token has none."""
    if not (found := marks - {None}):
        raise DataError("No token has a label, so there is nothing to learn from.")
    if marks == {1, None}:
        raise DataError("The only label is 1, as -1 marks a token with no label. Use 0 and 1.")
    return sorted_labels(found)


def look_up_labels(given: Any, bounds: Ints, labels: Sequence[Label], name: str) -> Annotations:
    """A label that the model lacks is impossible in `y`, and a mistake among constraints."""
    numbers, kinds = distinct_marks(given, bounds, name)
    names = label_names(labels)
    positions = {}
    for row, kind in enumerate(kinds):
        for label in kind or ():
            try:
                # In y, a label that differs only by its case is another label.
                exact = name == "y"
                positions[label] = names.positions.get(str(label)) if exact else names.index(label)
            except EvidenceError as miss:
                token = int(np.argmax(numbers == row))
                raise EvidenceError(f"{place(bounds, token, name)}: {miss}") from None
    return annotations_of(numbers, kinds, positions, len(labels))


def label_names(labels: Sequence[Label]) -> Names:
    return Names(tuple(map(str, labels)), "The CRF", "label")


def sorted_labels(labels: Iterable[Label]) -> tuple[Label, ...]:
    try:
        return tuple(sorted(labels))
    except TypeError:
        raise DataError("The labels mix text and numbers. Use one kind.") from None


def label_of(given: object) -> Label:
    """A label as plain text or an integer, or None for the marks of a missing one."""
    if isinstance(given, str):
        return str.__str__(given) if type(given) is not np.str_ else str(given)
    if isinstance(given, Real | np.bool_):
        number: Any = given
        if number != number or number == _UNLABELLED:
            return None
        with suppress(OverflowError):
            if int(number) == number:
                return int(number)
    elif given is None or type(given).__name__ == "NAType":  # pandas' NA
        return None
    raise DataError(f"a label must be text or an integer, not {given!r}.")


def distinct_marks(given: Any, bounds: Ints, name: str) -> tuple[Ints, list[list[Label] | None]]:
    """Each token's number among the distinct annotations, and the labels that each allows."""
    sentences, lengths = listed(given, name), np.diff(bounds).tolist()
    if len(sentences) != len(lengths):
        raise DataError(f"X has {len(lengths):,} sentences, but {name} has {len(sentences):,}.")
    marks: list[Any] = []
    for at, (sentence, length) in enumerate(zip(sentences, lengths, strict=True)):
        own = [None] * length if sentence is None else sentence
        own = listed(own.tolist() if isinstance(own, np.ndarray) else own, f"{name}[{at}]")
        if len(own) != length:
            raise DataError(f"X[{at}] has {length:,} tokens, but {name}[{at}] has {len(own):,}.")
        marks += own
    if not set(map(type, marks)) <= {str, int, type(None)}:
        marks = list(map(_hashable, marks))
    try:
        rows = {mark: row for row, mark in enumerate(dict.fromkeys(marks))}
    except TypeError:
        raise DataError(f"Each item of {name} must be a label, a set of labels or None.") from None
    kinds = []
    for mark in rows:
        try:
            labels = [label_of(one) for one in (mark if isinstance(mark, frozenset) else [mark])]
            if not labels:
                raise DataError("the set of labels is empty. None stands for any label.")
        except DataError as fault:
            token = next(at for at, other in enumerate(marks) if other is mark)
            raise DataError(f"{place(bounds, token, name)}: {fault}") from None
        kinds.append(None if None in labels else labels)
    return np.fromiter(map(rows.__getitem__, marks), np.int64, len(marks)), kinds


def _hashable(mark: Any) -> Any:
    if isinstance(mark, list | tuple | Set | np.ndarray):
        with suppress(TypeError):
            return frozenset(mark)
    return None if isinstance(mark, float) and mark != mark else mark


def annotations_of(
    numbers: Ints, kinds: list[list[Label] | None], positions: dict[Label, Any], count: int = 0
) -> Annotations:
    count = count or len(positions)
    rows: list[int] = []
    others: list[list[int]] = []
    for kind in kinds:
        members = [at for label in kind or () if (at := positions[label]) is not None]
        if kind is None:
            rows.append(count)
        elif len(members) == 1:
            rows.append(members[0])
        else:
            others.append(members)
            rows.append(count + len(others))
    return Annotations(np.array(rows, np.int64)[numbers], _sets(count, others))


def _sets(labels: int, others: list[list[int]]) -> Flags:
    require_bytes(80 * labels * (labels + len(others)), f"A chain with {labels:,} labels")
    sets = np.eye(labels + 1 + len(others), labels, dtype=bool)
    sets[labels] = True
    for row, members in enumerate(others, labels + 1):
        sets[row, members] = True
    return sets
