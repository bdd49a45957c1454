"""One step of the tree for a block of rows: a loop over cells, and within it one over lanes.

Upwards, result[o] += left[l] * right[r]. Downwards each cell takes its share of the result's
belief, belief[o] * left[l] * right[r] / result[o], and adds it to both operands' beliefs.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.engines.batch.plan import KIND, SHARED
from sepset.engines.exact.tree import CELLS, LEFT, RIGHT, SCOPE, VALUE, WIDTH
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import kernel

UP, DOWN, UP_IN_LOGS, DOWN_IN_LOGS = range(4)

# Columns of Space.axes: an axis's stride in the result and in each operand, its size, its digit.
_RESULT, _LEFT, _RIGHT, _SIZE, _DIGIT, AXIS_COLUMNS = range(6)


class Space(NamedTuple):
    """What one thread works in."""

    values: Floats  # (arena cells, lanes)
    beliefs: Floats  # likewise
    counts: Floats  # laid out like the entries
    bounds: Floats  # (nodes, 2): of the binary exponents of each table's entries other than zero
    notes: Floats  # (4, lanes): see passes
    places: Ints  # (lanes,): where each row's part of a table begins
    axes: Ints  # (most axes, AXIS_COLUMNS)
    axis_of: Ints  # (n,): -1 between steps


@kernel
def _list_axes(nodes: Ints, scopes: Ints, sizes: Ints, node: int, axes: Ints, axis_of: Ints) -> int:
    """The axes of a step's product, fastest first, and how many they are."""
    count = 0
    for column in range(_RIGHT, _RESULT - 1, -1):
        table = node if column == _RESULT else nodes[node, LEFT if column == _LEFT else RIGHT]
        stride, first = 1, nodes[table, SCOPE]
        for at in range(first + nodes[table, WIDTH] - 1, first - 1, -1):
            variable = scopes[at]
            if axis_of[variable] < 0:
                axis_of[variable] = count
                axes[count, _RESULT] = axes[count, _LEFT] = axes[count, _RIGHT] = 0
                axes[count, _SIZE], axes[count, _DIGIT] = sizes[variable], variable
                count += 1
            axes[axis_of[variable], column] = stride
            stride *= sizes[variable]
    for axis in range(count):
        axis_of[axes[axis, _DIGIT]], axes[axis, _DIGIT] = -1, 0
    return count


@kernel
def sweep(
    job: int,
    nodes: Ints,
    scopes: Ints,
    sizes: Ints,
    node: int,
    entries: Floats,
    space: Space,
    lanes: int,
) -> None:
    """Do a job on every cell. For DOWN, the result's belief is already divided by the result."""
    values, beliefs, counts, axes = space.values, space.beliefs, space.counts, space.axes
    count = _list_axes(nodes, scopes, sizes, node, axes, space.axis_of)
    is_shared = nodes[nodes[node, LEFT], KIND] == SHARED
    result_at = nodes[node, VALUE]
    left_at, right_at = nodes[nodes[node, LEFT], VALUE], nodes[nodes[node, RIGHT], VALUE]
    for _ in range(nodes[node, CELLS]):
        o, i, j = np.uint64(result_at), np.uint64(left_at), np.uint64(right_at)
        if job == UP and is_shared:
            entry = entries[i]
            for lane in range(lanes):
                values[o, lane] += entry * values[j, lane]
        elif job == UP:
            for lane in range(lanes):
                values[o, lane] += values[i, lane] * values[j, lane]
        elif job == DOWN and is_shared:
            entry, total = entries[i], 0.0
            for lane in range(lanes):
                share = beliefs[o, lane] * (entry * values[j, lane])
                beliefs[j, lane] += share
                total += share
            counts[i] += total
        elif job == DOWN:
            for lane in range(lanes):
                share = beliefs[o, lane] * (values[i, lane] * values[j, lane])
                beliefs[i, lane] += share
                beliefs[j, lane] += share
        else:
            for lane in range(lanes):
                term = (entries[i] if is_shared else values[i, lane]) + values[j, lane]
                total = values[o, lane]
                if term == -math.inf:
                    continue
                if job == UP_IN_LOGS:
                    rest = 0.0 if total == -math.inf else math.log1p(math.exp(-abs(term - total)))
                    values[o, lane] = max(term, total) + rest
                    continue
                share = beliefs[o, lane] * math.exp(term - total)
                beliefs[j, lane] += share
                if is_shared:
                    counts[i] += share
                else:
                    beliefs[i, lane] += share
        for axis in range(count):
            digit = axes[axis, _DIGIT] + 1
            move = 1 if digit < axes[axis, _SIZE] else 1 - digit
            axes[axis, _DIGIT] = digit - 1 + move
            result_at += move * axes[axis, _RESULT]
            left_at += move * axes[axis, _LEFT]
            right_at += move * axes[axis, _RIGHT]
            if move == 1:
                break
