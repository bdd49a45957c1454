"""Running a plan on a piece of the rows: in plain numbers, and for rows that lose range in logs."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.core.alignment import aligned_empty
from sepset.core.packed import Packed
from sepset.engines.batch.passes import Rows, Tables, run_rows
from sepset.engines.batch.plan import FINDING, KIND, STEP, Plan
from sepset.engines.batch.products import AXIS_COLUMNS, Space
from sepset.engines.exact.elimination import MAX_WIDTH
from sepset.engines.exact.tree import RIGHT, SIZE
from sepset.runtime.arrays import Floats
from sepset.runtime.limits import current_limits

MOST_LANES = 64

_ARENA_BYTES = 64 << 20
_SAFE_LOG = -650 * math.log(2)  # this far above underflow, what it took was under 1e-90 of Z


class Answer(NamedTuple):
    posteriors: Floats  # (rows, states)
    log_partitions: Floats
    counts: Floats


class Numbers:
    """A model's entries, scaled for the passes."""

    def __init__(self, packed: Packed) -> None:
        self.packed = packed
        entries, self._starts = np.append(packed.entries, 1.0), packed.table_starts
        self._lengths = np.append(np.diff(self._starts), 1)
        is_energy = np.append(packed.is_energy, False)
        as_energy = np.repeat(is_energy, self._lengths)
        with np.errstate(divide="ignore"):
            logs = np.where(as_energy, -entries, np.log(np.where(as_energy, 1.0, entries)))
        # Potentials are scaled by a power of two, so they keep their bits.
        exponents = np.frexp(np.maximum.reduceat(np.where(as_energy, 0.0, entries), self._starts))[
            1
        ]
        tops = np.nan_to_num(np.maximum.reduceat(logs, self._starts), neginf=0.0)
        self.shifts: Floats = np.where(is_energy, tops, exponents * math.log(2))
        self._logs = logs - np.repeat(self.shifts, self._lengths)
        potentials = np.ldexp(entries, -np.repeat(exponents, self._lengths))
        self._potentials = np.exp(self._logs, out=potentials, where=as_energy)

    def tables(self, *, in_logs: bool) -> Tables:
        entries = self._logs if in_logs else self._potentials
        packed = self.packed
        scope_starts = np.append(packed.scope_starts, packed.scope_starts[-1])
        return Tables(
            entries, self._lows, self._starts, scope_starts, packed.scopes, packed.cardinalities
        )

    @cached_property
    def _lows(self) -> Floats:
        finite = np.where(self._logs > -math.inf, self._logs, 0.0)
        lows: Floats = np.minimum.reduceat(finite, self._starts) / math.log(2)
        return lows


def bytes_a_lane(plan: Plan, *, wants_counts: bool) -> int:
    return plan.arena_cells * (16 if wants_counts else 8)


def lanes_for(plan: Plan, rows: int, *, wants_counts: bool) -> int:
    room = min(_ARENA_BYTES, current_limits().memory) // bytes_a_lane(
        plan, wants_counts=wants_counts
    )
    return min(rows, MOST_LANES, 1 << max(1, room).bit_length() - 1)


def answer(
    plan: Plan, numbers: Numbers, codes: NDArray[np.int32], weights: Floats | None
) -> Answer:
    """`codes` is variables x rows. Counts are made only where there are weights, of at most 1."""
    count, wants_counts = codes.shape[1], weights is not None
    lanes = lanes_for(plan, count, wants_counts=wants_counts)
    space = Space(
        aligned_empty((plan.arena_cells, lanes)),
        aligned_empty((plan.arena_cells if wants_counts else 0, lanes)),
        np.zeros(len(numbers.packed.entries) + 1 if wants_counts else 0),
        np.empty((len(plan.nodes), 2)),
        np.empty((4, lanes)),
        np.empty(lanes, np.int64),
        np.empty((2 * MAX_WIDTH, AXIS_COLUMNS), np.int64),
        np.full(len(plan.sizes), -1, np.int64),
    )
    # An entry that underflows changes Z by at most its size times the number of assignments.
    safe_log = _SAFE_LOG + float(np.log(plan.sizes).sum())

    def run(codes: NDArray[np.int32], weights: Floats | None, *, in_logs: bool) -> Rows:
        count = codes.shape[1]
        rows = Rows(
            codes,
            np.empty(0) if weights is None else weights,
            np.empty((plan.nodes[-1, SIZE], count)),
            np.empty(count),
            np.empty(count, np.bool_),
        )
        tables = numbers.tables(in_logs=in_logs)
        run_rows(plan.nodes, plan.scopes, plan.sizes, tables, rows, space, in_logs, safe_log)
        return rows

    rows = run(codes, weights, in_logs=False)
    if len(lost := np.flatnonzero(rows.is_lost)):
        again = run(codes.take(lost, 1), None if weights is None else weights[lost], in_logs=True)
        rows.roots[:, lost], rows.log_totals[lost] = again.roots, again.log_totals
    kinds = plan.nodes[:, KIND]
    shift = numbers.shifts[plan.nodes[(kinds != STEP) & (kinds != FINDING), RIGHT]].sum()
    return Answer(rows.roots.T, rows.log_totals + shift, space.counts[:-1])
