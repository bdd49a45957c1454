"""Noisy-MAX nodes: each parent has an effect of its own, and the child shows the strongest.

The parameters grow with the number of parents, where a table would grow exponentially. Taking the
effects in one at a time gives a chain of small tables over auxiliary variables, each the strongest
effect so far. Summing those out gives the table.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sepset.core.cpd import CPD, MOST_IMPLIED_CELLS
from sepset.core.display import first_rows_text
from sepset.core.factor import Factor
from sepset.core.tables import MAX_AXES, MAX_PLAIN_ENERGY
from sepset.core.variable import Variable
from sepset.errors import IntractableError
from sepset.names import ByName, Names
from sepset.runtime.arrays import Floats
from sepset.runtime.limits import count_text, require_cells


class NoisyMax(CPD):
    """What `CPD.noisy_or` and `CPD.noisy_max` return. Its table is made only if it is read."""

    __slots__ = ("_effects", "_expanded", "_leak", "_off")

    def __init__(
        self,
        scope: tuple[Variable, ...],
        effects: Sequence[Floats],
        leak: Floats,
        off: int,
        note: str | None,
    ) -> None:
        """The parts are known to be valid, and nothing else will change them."""
        self._variables, self._note = scope, note
        self._effects, self._leak, self._off = tuple(effects), leak, off
        self._expanded: Floats | None = None
        for part in self._parts:
            part.setflags(write=False)
        self._is_energy = sum(math.log(p[p > 0].min()) for p in self._parts) < -MAX_PLAIN_ENERGY

    @property
    def causes(self) -> Mapping[str, Floats]:
        """Each parent's effect, by name: a distribution over the child for each of its states."""
        names = tuple(parent.name for parent in self.parents)
        return ByName(Names(names, self.variable.name, "parent"), self._effects)

    @property
    def leak(self) -> Floats:
        """The child's distribution when no parent has an effect."""
        return self._leak

    @property
    def off(self) -> str:
        """The child's weakest state, which is its first or its last."""
        return self.variable.states[self._off]

    @property
    def parameter_count(self) -> int:
        """The free parameters. A row that is certainly off has none."""
        acting = np.delete(np.vstack(self._parts), self._off, axis=1).any(axis=1)
        return int(acting.sum()) * (self.variable.cardinality - 1)

    @property
    def stored_size(self) -> int:
        """The entries of the effects and the leak."""
        return sum(part.size for part in self._parts)

    @property
    def expanded_size(self) -> int:
        """The entries that the table would have."""
        return math.prod(variable.cardinality for variable in self._variables)

    @property
    def has_table(self) -> bool:
        """Whether it is small enough for `values`, and all else that needs the table."""
        return self.expanded_size <= MOST_IMPLIED_CELLS and len(self._variables) <= MAX_AXES

    def links(self) -> Iterator[Floats]:
        """For each parent: P(the strongest with it | the strongest before it, its state)."""
        before = np.eye(self.variable.cardinality)[:, np.newaxis]
        return (self._strongest(before, effect, in_logs=False) for effect in self._effects)

    @property
    def _parts(self) -> tuple[Floats, ...]:
        return (*self._effects, self._leak)

    @property
    def _table(self) -> Floats:  # type: ignore[override]
        if self._expanded is None:
            self._expanded = self._expansion()
        return self._expanded

    def _expansion(self) -> Floats:
        if not self.has_table:
            raise IntractableError(
                f"This needs the whole table of {self.variable}, a noisy node with "
                f"{len(self.parents):,} parents. That would have {count_text(self.expanded_size)} "
                f"entries, and the limit is {MOST_IMPLIED_CELLS:,} over {MAX_AXES} variables. "
                "A Bayesian network can be queried, sampled and saved as .json without it."
            )
        require_cells(4 * self.expanded_size, f"Expanding the noisy node {self.variable}")
        in_logs = self._is_energy
        with np.errstate(divide="ignore", under="ignore"):
            *effects, table = map(np.log, self._parts) if in_logs else self._parts
            for effect in effects:
                table = self._strongest(table[..., np.newaxis, :], effect, in_logs=in_logs)
        table = np.ascontiguousarray(0.0 - table if in_logs else table)
        table.setflags(write=False)
        return table

    def _strongest(self, first: Floats, second: Floats, *, in_logs: bool) -> Floats:
        """The distribution of the stronger of two independent effects, along the last axis.

        Differences of cumulative products would be shorter, but lose small probabilities.
        """
        plus, times = (np.logaddexp, np.add) if in_logs else (np.add, np.multiply)
        rising = slice(None, None, -1 if self._off else 1)
        first, second = first[..., rising], second[..., rising]
        both: Floats = times(first, plus.accumulate(second, axis=-1))
        second_wins = times(plus.accumulate(first, axis=-1)[..., :-1], second[..., 1:])
        both[..., 1:] = plus(both[..., 1:], second_wins)
        return both[..., rising]

    def __eq__(self, other: object) -> bool:
        """Equal parameters make equal nodes. A small node also equals its own table."""
        if not isinstance(other, Factor):
            return NotImplemented
        if self._variables != other.variables:
            return False
        if (
            isinstance(other, NoisyMax)
            and self._off == other._off
            and all(map(np.array_equal, self._parts, other._parts))
        ):
            return True
        return self.has_table and super().__eq__(other)

    def __hash__(self) -> int:
        return super().__hash__() if self.has_table else hash(self._variables)

    def __reduce__(self) -> tuple[Any, ...]:
        return NoisyMax, (self._variables, self._effects, self._leak, self._off, self._note)

    def __repr__(self) -> str:
        headings = ["cause", *(f"{self.variable}={state}" for state in self.variable.states)]
        rows = [[cause, *(f"{p:.6g}" for p in row)] for cause, row in self._acting_rows()]
        return f"{first_rows_text([headings, *rows], 1 + len(rows))}\n({self._rule()})"

    def _repr_html_(self) -> str:
        from sepset.core.markup import cpd_html

        causes, rows = zip(*self._acting_rows(), strict=True)
        numbered = Variable("cause", [f"{at}. {cause}" for at, cause in enumerate(causes, 1)])
        note = "; ".join(filter(None, [self._rule(), self._note]))
        return cpd_html([numbered, self.variable], np.array(rows), note)

    def _acting_rows(self) -> Iterator[tuple[str, Floats]]:
        for parent, effect in zip(self.parents, self._effects, strict=True):
            for state in np.flatnonzero(np.delete(effect, self._off, axis=1).any(axis=1)):
                yield f"{parent}={parent.states[state]}", effect[state]
        yield "leak", self._leak

    def _rule(self) -> str:
        kind = "OR" if self.variable.cardinality == 2 else "MAX"
        return f"noisy-{kind}; {self.variable}={self.off} is off"
