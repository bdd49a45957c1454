"""Up the tree for each row's Z, and down it for beliefs, one block of rows after another.

Each table carries bounds on the exponents of its entries. When they grow wide, each lane is
measured and scaled by a power of two, which is exact. A lane whose own entries lie too far apart
is in doubt, and its row is lost unless its Z is so large that no underflow can have mattered.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.batch.plan import FINDING, GATHERED, KIND, SHARED, STEP
from sepset.engines.batch.products import DOWN, DOWN_IN_LOGS, UP, UP_IN_LOGS, Space, sweep
from sepset.engines.exact.tree import CELLS, LEFT, RIGHT, SIZE, VALUE
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.kernels import kernel

_LOW, _HIGH = range(2)
_SHIFT, _DOUBT, _MOST, _LEAST = range(4)  # rows of Space.notes
_REACH, _WIDE, _TALL = -1000.0, -480.0, 60.0
_LN2 = math.log(2.0)


class Tables(NamedTuple):
    """A model's factors and then the number 1, each scaled so that no entry is above 1."""

    entries: Floats  # potentials, or their logs
    lows: Floats  # of each, log2 of its least potential other than zero
    table_starts: Ints
    scope_starts: Ints
    scopes: Ints
    cardinalities: Ints


class Rows(NamedTuple):
    codes: NDArray[np.int32]  # (n, rows)
    weights: Floats  # at most 1; none where no counts are wanted
    roots: Floats  # (root cells, rows): the root's table, normalised
    log_totals: Floats
    is_lost: Flags


@kernel
def _visit_entries(
    nodes: Ints,
    sizes: Ints,
    node: int,
    tables: Tables,
    codes: NDArray[np.int32],
    first: int,
    space: Space,
    lanes: int,
    is_counting: bool,
) -> None:
    """Copy each row's part of a factor into a leaf, or add the leaf's beliefs to its counts."""
    factor, start, places = nodes[node, RIGHT], nodes[node, VALUE], space.places
    low, high = tables.scope_starts[factor], tables.scope_starts[factor + 1]
    for lane in range(lanes):
        places[lane] = 0
    for at in range(low, high):
        variable = tables.scopes[at]
        states, is_sliced = tables.cardinalities[variable], np.int64(sizes[variable] == 1)
        seen = codes[variable, first:]
        for lane in range(lanes if states > 1 else 0):
            places[lane] = places[lane] * states + is_sliced * seen[lane]
    for cell in range(nodes[node, SIZE]):
        offset, stride, rest = tables.table_starts[factor], 1, cell
        for at in range(high - 1, low - 1, -1):
            variable = tables.scopes[at]
            offset += rest % sizes[variable] * stride
            rest //= sizes[variable]
            stride *= tables.cardinalities[variable]
        if is_counting:
            for lane in range(lanes):
                space.counts[np.uint64(offset + places[lane])] += space.beliefs[start + cell, lane]
        else:
            for lane in range(lanes):
                space.values[start + cell, lane] = tables.entries[np.uint64(offset + places[lane])]


@kernel
def _rescale(space: Space, start: int, size: int, lanes: int, in_logs: bool) -> float:
    """Bring each lane's largest entry near 1, and return the least exponent not in doubt."""
    values, notes, low = space.values, space.notes, 0.0
    for lane in range(lanes):
        notes[_MOST, lane], notes[_LEAST, lane] = -math.inf, math.inf
    for cell in range(start, start + size):
        for lane in range(lanes):
            value = values[cell, lane]
            notes[_MOST, lane] = max(notes[_MOST, lane], value)
            notes[_LEAST, lane] = min(notes[_LEAST, lane], value if value > 0 else math.inf)
    for lane in range(lanes):
        most = notes[_MOST, lane]
        if in_logs:
            shift = scale = most if most > -math.inf else 0.0
        else:
            exponent = max(math.frexp(most)[1], -1000)
            shift, scale = float(exponent), math.ldexp(1.0, -exponent)
            spread = math.frexp(notes[_LEAST, lane])[1] - 1.0 - exponent if most > 0 else 0.0
            if spread < _WIDE:
                notes[_DOUBT, lane] = 1.0
            elif not notes[_DOUBT, lane]:
                low = min(low, spread)
        notes[_SHIFT, lane] += shift
        values[start + size, lane] = scale
    for cell in range(start, start + size):
        for lane in range(lanes):
            scale = values[start + size, lane]
            values[cell, lane] = (
                values[cell, lane] - scale if in_logs else values[cell, lane] * scale
            )
    return low


@kernel
def _fill(table: Floats, start: int, size: int, lanes: int, value: float) -> None:
    for cell in range(start, start + size):
        row = table[cell]
        for lane in range(lanes):
            row[lane] = value


@kernel
def run_rows(
    nodes: Ints,
    scopes: Ints,
    sizes: Ints,
    tables: Tables,
    rows: Rows,
    space: Space,
    in_logs: bool,
    safe_log: float,
) -> None:
    """Fill in the rows' answers, and add the beliefs of those that are not lost to the counts."""
    values, beliefs, bounds, notes = space.values, space.beliefs, space.bounds, space.notes
    zero, one = (-math.inf, 0.0) if in_logs else (0.0, 1.0)
    up, down = (UP_IN_LOGS, DOWN_IN_LOGS) if in_logs else (UP, DOWN)
    root, total = len(nodes) - 1, len(rows.log_totals)
    for first in range(0, total, values.shape[1]):
        lanes = min(values.shape[1], total - first)
        for lane in range(lanes):
            notes[_SHIFT, lane] = notes[_DOUBT, lane] = 0.0
        for node in range(len(nodes)):
            kind, start, size = nodes[node, KIND], nodes[node, VALUE], nodes[node, SIZE]
            left, right, low, high = nodes[node, LEFT], nodes[node, RIGHT], 0.0, 0.0
            if kind == STEP:
                _fill(values, start, size, lanes, zero)
                sweep(up, nodes, scopes, sizes, node, tables.entries, space, lanes)
                low = bounds[left, _LOW] + bounds[right, _LOW]
                high = bounds[left, _HIGH] + bounds[right, _HIGH]
                high += math.log2(nodes[node, CELLS] / size)
            elif kind == FINDING:
                seen = rows.codes[right, first:]
                for state in range(size):
                    row = values[start + state]
                    for lane in range(lanes):
                        row[lane] = one if (seen[lane] == state) | (seen[lane] < 0) else zero
            else:
                low = tables.lows[right]
                if kind == GATHERED:
                    is_counting = kind != GATHERED
                    _visit_entries(
                        nodes, sizes, node, tables, rows.codes, first, space, lanes, is_counting
                    )
            for lane in range(lanes if low < _REACH else 0):
                notes[_DOUBT, lane] = 1.0
            if kind != SHARED and (in_logs or low < _WIDE or high > _TALL):
                low, high = _rescale(space, start, size, lanes, in_logs), 0.0
            elif kind == STEP:
                _fill(values, start + size, 1, lanes, one)
            bounds[node, _LOW], bounds[node, _HIGH] = low, high

        start, size = nodes[root, VALUE], nodes[root, SIZE]
        for lane in range(lanes):
            mass, least = 0.0, math.inf
            for cell in range(size):
                value = values[start + cell, lane]
                rows.roots[cell, first + lane] = value = math.exp(value) if in_logs else value
                mass, least = mass + value, min(least, value)
            for cell in range(size if mass > 0 else 0):
                rows.roots[cell, first + lane] /= mass
            shift = notes[_SHIFT, lane] * (1.0 if in_logs else _LN2)
            rows.log_totals[first + lane] = math.log(mass) + shift if mass > 0 else -math.inf
            is_lost = not in_logs and notes[_DOUBT, lane] > 0
            is_lost = is_lost and (least == 0 or math.log(least) + shift < safe_log)
            rows.is_lost[first + lane] = is_lost
            if len(rows.weights):
                counted = mass > 0 and not is_lost
                beliefs[start, lane] = rows.weights[first + lane] if counted else 0.0

        for node in range(root if len(rows.weights) else -1, -1, -1):
            kind, start, size = nodes[node, KIND], nodes[node, VALUE], nodes[node, SIZE]
            if kind == GATHERED:
                is_counting = kind == GATHERED
                _visit_entries(
                    nodes, sizes, node, tables, rows.codes, first, space, lanes, is_counting
                )
            if kind != STEP:
                continue
            scales = values[start + size]
            for cell in range(start, start + size):
                row, belief = values[cell], beliefs[cell]
                for lane in range(lanes if in_logs else 0):
                    row[lane] += scales[lane]
                for lane in range(0 if in_logs else lanes):
                    belief[lane] *= scales[lane]
                    belief[lane] /= row[lane] if row[lane] > 0 else 1.0
            for side in range(LEFT, RIGHT + 1):
                child = nodes[node, side]
                if nodes[child, KIND] != SHARED:
                    _fill(beliefs, nodes[child, VALUE], nodes[child, SIZE], lanes, 0.0)
            sweep(down, nodes, scopes, sizes, node, tables.entries, space, lanes)
