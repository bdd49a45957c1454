"""Greedy elimination on a graph of variables.

Eliminating a variable joins all its neighbours, and costs a table over it and them. A rule
scores the variables, and a tournament tree gives the next to go.
"""

import numpy as np

from sepset.engines.exact.fill_graph import (
    AROUND,
    BITS,
    DEGREE,
    EDGES,
    ELIMINATED,
    FILL,
    HEAD,
    HEAVY_FILL,
    INDEX_BITS,
    LIVE,
    OWN_BITS,
    VARIABLES,
    WEIGHT,
    WIDTH,
    WORK,
    Graph,
    join,
    slot_of,
)
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.kernels import kernel

MAX_WIDTH = 60
MAX_TABLE = 2.0**MAX_WIDTH
MAX_CELLS = 1e12  # the most that is ever run: about a quarter of an hour on one core

_HOPELESS_STEPS = 2_000_000  # how long an order past that is followed, only to report its size

DONE, ABANDONED, OUT_OF_ROOM = range(3)
FEWEST_EDGES, LIGHTEST_EDGES, SMALLEST_TABLE, LEAST_GROWTH, BY_RANK, NO_FILL = range(6)

_NO_KEY = 2**63 - 1


def scratch_for(graph: Graph) -> Ints:
    return np.empty(5 * len(graph.nodes) + MAX_WIDTH + 1, np.int64)


@kernel
def connect(graph: Graph, starts: Ints, scopes: Ints, sizes: Ints, common: Ints) -> int:
    """Join every two variables that share a scope."""
    nodes, links, edges, _, tally, _ = graph
    for variable in scopes:
        if not nodes[variable, LIVE]:
            tally[VARIABLES] += 1
            nodes[variable, LIVE], nodes[variable, HEAD] = 1, -1
            nodes[variable, WEIGHT] = min(sizes[variable], 256)
            nodes[variable, OWN_BITS] = nodes[variable, BITS] = 64 * np.log2(sizes[variable])
    for factor in range(len(starts) - 1):
        for i in range(starts[factor], starts[factor + 1]):
            for j in range(starts[factor], i):
                if not edges[slot_of(edges, scopes[i], scopes[j])]:
                    # A graph of a given width has at most that many edges for each variable.
                    if tally[EDGES] > MAX_WIDTH * tally[VARIABLES]:
                        return ABANDONED
                    if 2 * tally[EDGES] == len(links):
                        return OUT_OF_ROOM
                    join(nodes, links, edges, tally, scopes[i], scopes[j], common)
    return DONE


@kernel
def _rescore(nodes: Ints, keys: Ints, rule: int, bias: float, late: bool, variable: int) -> None:
    """Put the variable's key in the tournament tree, whose root is the next to go."""
    key = _NO_KEY
    if nodes[variable, LIVE]:
        fill, bits = nodes[variable, FILL], nodes[variable, BITS]
        if fill == 0:  # its neighbours are joined already, so taking it first loses nothing
            score = 0.0
        elif rule == FEWEST_EDGES:
            score = 4096 * fill * bias + bits
        elif rule == LIGHTEST_EDGES:
            score = 256 * nodes[variable, HEAVY_FILL] * bias + bits
        elif rule == SMALLEST_TABLE:
            score = 64 * bits * bias + fill
        elif rule == LEAST_GROWTH:
            score = 4096 * nodes[variable, HEAVY_FILL] * bias / nodes[variable, AROUND] + bits
        else:
            score = bias
        if nodes[variable, DEGREE] > MAX_WIDTH and rule != BY_RANK:
            score = 2.0**32
        key = (int(min(score, 2.0**32)) + (2**33 if late else 0) << INDEX_BITS) + variable
    at = len(nodes) + variable
    while at > 0 and keys[at] != key:
        keys[at] = key
        key = min(key, keys[at ^ 1])
        at >>= 1


@kernel
def eliminate(
    graph: Graph, sizes: Ints, late: Flags, rule: int, biases: Floats, limit: float, scratch: Ints
) -> int:
    """Eliminate by a rule, `late` variables last, giving up when the cells reach `limit`.

    `biases` scale each variable's score, or are its rank. NO_FILL stops before the first new edge.
    After OUT_OF_ROOM, a call on the enlarged graph carries on.
    """
    nodes, links, edges, order, tally, cells = graph
    count = len(nodes)
    keys, common, stale = scratch[: 2 * count], scratch[2 * count :], scratch[3 * count :]
    stamps, around = scratch[4 * count :], scratch[5 * count :]
    for at in range(2 * count):
        keys[at] = _NO_KEY
    for variable in range(count):
        stamps[variable] = -1
        if nodes[variable, LIVE]:
            _rescore(nodes, keys, rule, biases[variable], late[variable], variable)
    while tally[ELIMINATED] < tally[VARIABLES]:
        variable = keys[1] & (2**INDEX_BITS - 1)
        if rule == NO_FILL and nodes[variable, FILL]:
            break
        degree, table = 0, float(sizes[variable])
        link = nodes[variable, HEAD]
        while link >= 0 and table <= MAX_TABLE:
            other = links[link, 0]
            if nodes[other, LIVE]:
                around[degree] = stale[degree] = other
                stamps[other] = variable
                table *= sizes[other]
                degree += 1
            link = links[link, 1]
        if table > MAX_TABLE or cells[0] + table >= limit:
            return ABANDONED
        if cells[0] > MAX_CELLS and tally[WORK] > _HOPELESS_STEPS:
            return ABANDONED
        if 2 * (tally[EDGES] + nodes[variable, FILL]) > len(links):
            return OUT_OF_ROOM
        cells[0] += table
        cells[1] += table / sizes[variable]
        cells[2] = max(cells[2], table / sizes[variable])
        stale[degree], stamps[variable] = variable, variable
        changed = degree + 1
        for i in range(degree):
            for j in range(i if nodes[variable, FILL] else 0):
                if not edges[slot_of(edges, around[i], around[j])]:
                    for k in range(join(nodes, links, edges, tally, around[i], around[j], common)):
                        if stamps[common[k]] != variable:
                            stamps[common[k]], stale[changed] = variable, common[k]
                            changed += 1
        # The neighbours are now a clique, so each loses only its open pairs with the variable.
        weight = nodes[variable, WEIGHT]
        for other in around[:degree]:
            outside = nodes[other, AROUND] - weight - nodes[variable, AROUND]
            nodes[other, HEAVY_FILL] -= weight * (outside + nodes[other, WEIGHT])
            nodes[other, FILL] -= nodes[other, DEGREE] - degree
            nodes[other, DEGREE] -= 1
            nodes[other, AROUND] -= weight
            nodes[other, BITS] -= nodes[variable, OWN_BITS]
        nodes[variable, LIVE] = 0
        for other in stale[:changed]:
            _rescore(nodes, keys, rule, biases[other], late[other], other)
        order[tally[ELIMINATED]] = variable
        tally[ELIMINATED] += 1
        tally[WIDTH] = max(tally[WIDTH], degree + 1)
        tally[WORK] += 4 * changed + 4
    return DONE
