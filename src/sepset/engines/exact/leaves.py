"""Where numbers enter and leave a tree: loading factors and findings, and reading posteriors."""

import math
from typing import NamedTuple

from sepset.core.packed import UNOBSERVED, Packed
from sepset.engines.exact.contraction import SUM, log_add, zero_of
from sepset.engines.exact.scaling import HIGH, LOW, REACH, SHIFT, Source, recentre
from sepset.engines.exact.support import Domains, list_cells
from sepset.engines.exact.tree import RIGHT, SCOPE, SIZE, UNIT, VALUE, WIDTH, Tree
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import inline_kernel, kernel

WEIGHTED = -2  # as a finding: the variable has a likelihood

_SMALLEST_NORMAL = 2.0**-1022


class Inputs(NamedTuple):
    """All that the leaves are filled from."""

    packed: Packed
    source: Source
    domains: Domains
    findings: Ints  # (n,): a state, UNOBSERVED or WEIGHTED
    weights: Floats  # for each state, at most one (or its log), where the variable is WEIGHTED


@inline_kernel
def load_leaf(
    mode: int, tree: Tree, index: int, inputs: Inputs, arena: Floats, bits: Ints, scale: Floats
) -> bool:
    """Copy in a factor's remaining cells and weigh them. False if the range is lost."""
    packed, source, domains, findings, weights = inputs
    node = tree.nodes[index]
    factor, start, size = node[RIGHT], node[VALUE], node[SIZE]
    table = arena[start : start + size]
    if factor == UNIT:
        table[0] = 1.0 if mode == SUM else 0.0
        scale[LOW] = scale[HIGH] = scale[SHIFT] = 0.0
        return True
    for column in range(3):
        scale[column] = source.scales[factor, column]
    entries = source.entries[packed.table_starts[factor] : packed.table_starts[factor + 1]]
    if len(entries) == size:
        for at in range(size):
            table[at] = entries[at]
    else:
        scope = packed.scopes[packed.scope_starts[factor] : packed.scope_starts[factor + 1]]
        cells = bits[start:]  # the table's own memory: each is read just before it is overwritten
        for at in range(list_cells(scope, 1, packed.state_starts, domains, cells)):
            table[at] = entries[cells[at]]
    if scale[LOW] == -math.inf:
        return False
    stride = size
    for at in range(node[SCOPE], node[SCOPE] + node[WIDTH]):
        variable = tree.scopes[at]
        stride //= domains.sizes[variable]
        if findings[variable] != UNOBSERVED and tree.homes[variable, 0] == index:
            if findings[variable] == WEIGHTED:
                recentre(mode, arena, bits, start, size, scale)
            first = packed.state_starts[variable]
            states = domains.states[first : first + domains.sizes[variable]]
            least = _weigh(mode, table, stride, states, findings[variable], weights[first:])
            if least < 1.0:
                scale[LOW] += math.log2(least)
                if scale[LOW] < -REACH:
                    return False
    return True


@kernel
def _weigh(
    mode: int, table: Floats, stride: int, states: Ints, finding: int, weights: Floats
) -> float:
    """Multiply a finding into one axis of a table. Returns the least positive weight, or 1."""
    least = 1.0
    for digit in range(len(states)):
        if states[digit] == finding:
            continue
        weight = weights[states[digit]] if finding == WEIGHTED else zero_of(mode)
        least = min(least, weight) if weight > 0 else least
        start = digit * stride
        while start < len(table):
            for at in range(start, start + stride):
                table[at] = table[at] * weight if mode == SUM else table[at] + weight
            start += stride * len(states)
    return least


@kernel
def read_posterior(
    mode: int, value: Floats, gradient: Floats, stride: int, states: Ints, out: Floats
) -> bool:
    """Write one axis's posterior, as probabilities or energies. False if a probability is lost."""
    total, top = zero_of(mode), -math.inf
    for digit in range(len(states)):
        mass, start = zero_of(mode), digit * stride
        while start < len(value):
            for at in range(start, start + stride):
                if mode == SUM:
                    mass += value[at] * gradient[at]
                else:
                    mass = log_add(mass, value[at] + gradient[at])
            start += stride * len(states)
        out[states[digit]], top = mass, max(top, mass)
    for state in states:
        out[state] -= 0.0 if mode == SUM else top
        total = total + out[state] if mode == SUM else log_add(total, out[state])
    for state in states:
        mass = out[state]
        out[state] = mass / total if mode == SUM else total - mass
        if mode == SUM and mass > 0 and out[state] < _SMALLEST_NORMAL:
            return False
    return True
