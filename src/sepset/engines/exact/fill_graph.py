"""A graph of variables that knows each one's fill: the edges that its elimination would add.

The fill is kept up to date edge by edge, so a hub with 100,000 neighbours costs no more than its
edges.
"""

from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import inline_kernel, kernel

# Columns of Graph.nodes. An edge weighs the product of its ends' weights, and BITS is the
# log of a size in fixed point, which adds and subtracts without drift.
LIVE, HEAD, DEGREE, FILL, WEIGHT, AROUND, HEAVY_FILL, OWN_BITS, BITS = range(9)
# Entries of Graph.tally.
EDGES, VARIABLES, ELIMINATED, WIDTH, WORK = range(5)

INDEX_BITS = 28


class Graph(NamedTuple):
    """A graph part-way through elimination."""

    nodes: Ints  # (n, 9)
    links: Ints  # (2 * room, 2): neighbour and next link; dead neighbours are dropped when met
    edges: Ints  # a hash set of pairs, with 0 for an empty slot
    order: Ints  # the variables eliminated so far
    tally: Ints
    cells: Floats  # the sum of their tables; the sum, and the largest, of the messages they leave

    @staticmethod
    def empty(count: int, room: int) -> "Graph":
        """Space for `count` variables and `room` edges."""
        return Graph(
            np.zeros((count, 9), np.int64),
            np.empty((2 * room, 2), np.int64),
            np.zeros(1 << (2 * room).bit_length(), np.int64),
            np.empty(count, np.int64),
            np.zeros(5, np.int64),
            np.zeros(3),
        )

    def copy(self) -> "Graph":
        return Graph._make([array.copy() for array in self])

    def enlarged(self) -> "Graph":
        """The same graph with room for four times as many edges."""
        _, links, edges, *_ = Graph.empty(0, 2 * len(self.links))
        links[: len(self.links)] = self.links
        _rehash(self.edges, edges)
        return self._replace(links=links, edges=edges)

    @property
    def is_finished(self) -> bool:
        return bool(self.tally[ELIMINATED] == self.tally[VARIABLES])

    @property
    def steps(self) -> int:
        return int(self.tally[WORK])


@inline_kernel
def slot_of(edges: Ints, a: int, b: int) -> int:
    """Where the edge is in the hash set, or would be put."""
    low, high = min(a, b), max(a, b)
    key = (high << INDEX_BITS) + low
    mask = len(edges) - 1
    slot = ((low * 2654435761 + high * 2246822519) >> 11) & mask
    while edges[slot] != key and edges[slot] != 0:
        slot = (slot + 1) & mask
    return slot


@kernel
def _rehash(old: Ints, new: Ints) -> None:
    for key in old:
        if key:
            new[slot_of(new, key >> INDEX_BITS, key & (2**INDEX_BITS - 1))] = key


@kernel
def join(nodes: Ints, links: Ints, edges: Ints, tally: Ints, a: int, b: int, common: Ints) -> int:
    """Add the edge a-b, and list the neighbours that they share, whose fill has fallen."""
    if nodes[a, DEGREE] > nodes[b, DEGREE]:
        a, b = b, a
    shared = shared_weight = 0
    link, previous = nodes[a, HEAD], -1
    while link >= 0:
        other, following = links[link, 0], links[link, 1]
        if nodes[other, LIVE]:
            previous = link
            if edges[slot_of(edges, other, b)]:
                common[shared] = other
                shared += 1
                shared_weight += nodes[other, WEIGHT]
                nodes[other, FILL] -= 1
                nodes[other, HEAVY_FILL] -= nodes[a, WEIGHT] * nodes[b, WEIGHT]
        elif previous < 0:
            nodes[a, HEAD] = following
        else:
            links[previous, 1] = following
        link = following
    tally[WORK] += nodes[a, DEGREE] + 4
    edges[slot_of(edges, a, b)] = (max(a, b) << INDEX_BITS) + min(a, b)
    for link in range(2 * tally[EDGES], 2 * tally[EDGES] + 2):
        nodes[a, FILL] += nodes[a, DEGREE] - shared
        nodes[a, HEAVY_FILL] += nodes[b, WEIGHT] * (nodes[a, AROUND] - shared_weight)
        nodes[a, DEGREE] += 1
        nodes[a, AROUND] += nodes[b, WEIGHT]
        nodes[a, BITS] += nodes[b, OWN_BITS]
        links[link, 0], links[link, 1] = b, nodes[a, HEAD]
        nodes[a, HEAD] = link
        a, b = b, a
    tally[EDGES] += 1
    return shared


@kernel
def sweep(graph: Graph, ranks: Floats, queue: Ints) -> None:
    """Rank the variables breadth-first from a far corner, the order that suits a grid."""
    nodes, links = graph.nodes, graph.links
    for variable in range(len(nodes)):
        ranks[variable] = 0.0
    for first in range(len(nodes)):
        if not nodes[first, LIVE] or ranks[first]:
            continue
        start = first
        for attempt in range(3):  # each search starts where the last one ended
            queue[0], ranks[start] = start, 1.0
            done, reached = 0, 1
            while done < reached:
                link = nodes[queue[done], HEAD]
                while link >= 0:
                    other = links[link, 0]
                    if nodes[other, LIVE] and not ranks[other]:
                        queue[reached] = other
                        reached += 1
                        ranks[other] = reached
                    link = links[link, 1]
                done += 1
            start = queue[reached - 1]
            for variable in queue[: reached if attempt < 2 else 0]:
                ranks[variable] = 0.0
