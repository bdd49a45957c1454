"""Regrouping the products around a tree's largest tables.

An elimination order counts multiplications, but storing a cell costs as much as several of those.
Where (a b) c stores a large product only to multiply it by c, (a c) b may never need it. Such
rotations are made for as long as one pays.
"""

import math
from functools import lru_cache

import numpy as np

from sepset.engines.exact.tree import LEAF, LEFT, RIGHT, SCOPE, SHORTEST_ROW, SIZE, WIDTH
from sepset.runtime.arrays import Ints

LARGE_TABLE = 60_000  # cells: a smaller one costs less to run than to think about

_MOST_TRIED = 10_000  # steps, so that a tree too large to run is still refused promptly
# In multiplications along a row: the cost of a stored cell, and of one that is in no row.
_STORED, _SCATTERED = 8, 5
_MOST_GROWTH = 1.1  # in multiplications, which are all that counts when a tree is run in logs

Scope = frozenset[int]


def rotate(nodes: Ints, scopes: Ints, sizes: Ints) -> int:
    """Change the operands of some steps, after which the tree must be regrown.

    Returns the most variables in a changed step, or 0 if there is none.
    """
    steps = np.flatnonzero(nodes[:, LEFT] != LEAF)
    steps = steps[nodes[nodes[steps, RIGHT], SIZE] >= LARGE_TABLE]
    pending = steps[nodes[nodes[steps, RIGHT], SIZE].argsort(kind="stable")][-_MOST_TRIED:].tolist()
    changed: dict[int, Scope] = {}
    lengths, widest = sizes.tolist(), 0

    def scope_of(node: int) -> Scope:
        if node in changed:
            return changed[node]
        return frozenset(scopes[nodes[node, SCOPE] :][: nodes[node, WIDTH]].tolist())

    @lru_cache
    def size(scope: Scope) -> int:
        return math.prod([lengths[variable] for variable in scope])

    def cost(one: Scope, other: Scope, out: Scope) -> int:
        small, large = (one, other) if size(one) <= size(other) else (other, one)
        by_rows = size(large & (out - small)) >= SHORTEST_ROW
        return size(one | other) * (1 if by_rows else _SCATTERED) + _STORED * size(out)

    while pending:
        top, best, most_saved = pending.pop(), None, LARGE_TABLE
        out, operands = scope_of(top), nodes[top, [LEFT, RIGHT]].tolist()
        for inner, third in (operands, operands[::-1]):
            if nodes[inner, LEFT] == LEAF or size(ab := scope_of(inner)) < LARGE_TABLE:
                continue
            pair = nodes[inner, [LEFT, RIGHT]].tolist()
            for first, second in (pair, pair[::-1]):
                a, b, c = scope_of(first), scope_of(second), scope_of(third)
                ac = (a | c) & (b | out)
                if size(a | c) + size(ac | b) > _MOST_GROWTH * (size(a | b) + size(ab | c)):
                    continue
                saved = cost(a, b, ab) + cost(ab, c, out) - cost(a, c, ac) - cost(ac, b, out)
                if saved > most_saved:
                    best, most_saved = (inner, first, second, third, ac), saved
                    widest = max(widest, len(a | c), len(ac | b))
        if best:
            inner, first, second, third, changed[inner] = best
            nodes[inner, [LEFT, RIGHT]], nodes[top, [LEFT, RIGHT]] = (first, third), (inner, second)
            pending += inner, top
    return widest
