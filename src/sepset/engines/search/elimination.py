"""Running a plan of buckets: minimise each variable out, then choose the states in reverse."""

import numpy as np

from sepset.engines.search.buckets import (
    COUNT,
    DIGIT,
    END,
    END_BUCKET,
    FIRST_BUCKET,
    INPUTS,
    LEAVES,
    ORDERED,
    PLACE,
    SIBLING,
    START,
    STEPS,
    STRIDE,
    VARIABLE,
    Buckets,
)
from sepset.engines.search.terms import Terms
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import kernel


@kernel
def _add_up(
    firsts: Ints,
    entries: Floats,
    buckets: Buckets,
    variable: int,
    bucket: int,
    ceiling: float,
    arena: Floats,
    total: Floats,
    places: Ints,
) -> int:
    """Add a bucket's nodes, with its variable slowest. Return the cells of its message."""
    variables, nodes, members, _, _, tally, choices, biases = buckets
    cells, count = 1, variables[variable, COUNT]
    for at in range(nodes[bucket, START], nodes[bucket, END]):
        members[at, STRIDE] = cells
        cells *= variables[members[at, VARIABLE], COUNT]
    for digit in range(count):
        is_first = bucket == variables[variable, FIRST_BUCKET]
        bias = biases[firsts[variable] + digit] if is_first else 0.0
        for cell in range(cells):
            total[np.uint64(digit * cells + cell)] = bias
    node = nodes[bucket, INPUTS]
    while node >= 0:
        is_leaf, filled, places[0] = node < tally[LEAVES], 1, nodes[node, PLACE]
        table, cap = (entries, ceiling) if is_leaf else (arena, np.inf)
        for at in range(nodes[node, START], nodes[node, END]):
            other = members[at, VARIABLE]
            variables[other, STRIDE] = members[at, STRIDE]
            if is_leaf and other != variable:
                places[0] += members[at, STRIDE] * choices[firsts[other]]
        for at in range(nodes[bucket, START], nodes[bucket, END]):
            other = members[at, VARIABLE]
            for digit in range(1, variables[other, COUNT]):
                step = choices[firsts[other] + digit] - choices[firsts[other]] if is_leaf else digit
                step *= variables[other, STRIDE]
                for cell in range(filled):
                    places[np.uint64(digit * filled + cell)] = places[np.uint64(cell)] + step
            filled *= variables[other, COUNT]
        for digit in range(count):
            step = choices[firsts[variable] + digit] if is_leaf else digit
            step *= variables[variable, STRIDE]
            for cell in range(cells):
                entry = table[np.uint64(places[np.uint64(cell)] + step)]
                total[np.uint64(digit * cells + cell)] += entry if entry < cap else cap
        for at in range(nodes[node, START], nodes[node, END]):
            variables[members[at, VARIABLE], STRIDE] = 0
        tally[STEPS] += 40 + cells * (count + 1) // 2
        node = nodes[node, SIBLING]
    return cells


@kernel
def eliminate(
    terms: Terms,
    buckets: Buckets,
    first: int,
    steps: int,
    ceiling: float,
    arena: Floats,
    total: Floats,
    places: Ints,
) -> int:
    """Go on from a place in the order for about so many steps, and return the place reached.

    No entry counts for more than `ceiling`. `arena[0]` gathers the least energy, and `arena[1]`
    counts the cells in use. A split variable's buckets are first made to agree about it.
    """
    variables, nodes, _, _, order, tally, _, _ = buckets
    firsts, entries, steps = terms.state_starts, terms.entries, steps + tally[STEPS]
    used = int(arena[1]) if first else 2
    while first < tally[ORDERED] and tally[STEPS] < steps:
        variable, first = order[first], first + 1
        count, start = variables[variable, COUNT], variables[variable, FIRST_BUCKET]
        parts, shifts = variables[variable, END_BUCKET] - start, arena[used:]
        used += count * parts
        for turn in range(0 if parts > 1 else 1, 2 * parts):
            part = turn if turn < parts else turn - parts
            bucket = start + part
            cells = _add_up(
                firsts, entries, buckets, variable, bucket, ceiling, arena, total, places
            )
            if turn < parts:
                for digit in range(count):
                    least = np.inf
                    for entry in total[digit * cells : (digit + 1) * cells]:
                        least = entry if entry < least else least
                    shifts[part * count + digit] = least
                    if part == parts - 1:
                        mean = 0.0
                        for at in range(parts):
                            mean += shifts[at * count + digit] / parts
                        for at in range(digit, parts * count, count):
                            shifts[at] = mean - shifts[at] if mean < np.inf else mean
                continue
            message, nodes[bucket, PLACE], used = arena[used : used + cells], used, used + cells
            for digit in range(count):
                shift = shifts[part * count + digit] if parts > 1 else 0.0
                for cell in range(cells):
                    entry = total[np.uint64(digit * cells + cell)] + shift
                    message[cell] = entry if digit == 0 or entry < message[cell] else message[cell]
            if nodes[bucket, START] == nodes[bucket, END]:
                arena[0] += message[0]
    arena[1] = used
    return first


@kernel
def decode(terms: Terms, buckets: Buckets, ceiling: float, arena: Floats, digits: Ints) -> None:
    """Give each variable of the order the best of its choices, given those that come later."""
    variables, nodes, members, _, order, tally, choices, biases = buckets
    firsts = terms.state_starts
    for turn in range(tally[ORDERED] - 1, -1, -1):
        variable, best, least = order[turn], 0, np.inf
        for digit in range(variables[variable, COUNT]):
            variables[variable, DIGIT], energy = digit, biases[firsts[variable] + digit]
            digits[variable] = choices[firsts[variable] + digit]
            for bucket in range(variables[variable, FIRST_BUCKET], variables[variable, END_BUCKET]):
                node = nodes[bucket, INPUTS]
                while node >= 0:
                    is_leaf, place = node < tally[LEAVES], nodes[node, PLACE]
                    for at in range(nodes[node, START], nodes[node, END]):
                        other = members[at, VARIABLE]
                        step = digits[other] if is_leaf else variables[other, DIGIT]
                        place += members[at, STRIDE] * step
                    entry = min(terms.entries[place], ceiling) if is_leaf else arena[place]
                    energy += entry if entry < np.inf else ceiling
                    node = nodes[node, SIBLING]
                    tally[STEPS] += 10
            if energy < least:
                best, least = digit, energy
        variables[variable, DIGIT], digits[variable] = best, choices[firsts[variable] + best]
