"""The two search forests of a maximum flow, and how they are mended after a push.

What a push leaves at a node drains towards its root. A node whose arc to its parent fills is an
orphan, and takes the nearest parent that it can. If none is near enough it leaves the forest, and
if it still holds something it becomes a root of the other.

A node's level is positive in the source's forest and negative in the sink's; `side` is that sign.
Levels grow strictly from parent to child, and nodes at the frontier's level are yet to be scanned.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.cuts.network import MOST_NODES, Network, Steps, degree, follow, outward
from sepset.runtime.arrays import Flags, Ints
from sepset.runtime.kernels import inline_kernel, kernel

ROOT, _ORPHAN = -1, -2  # as a parent
SOURCE, SINK = range(2)
# Rows of Forests.state, which has a column for each forest.
FRONT, BACK, FRONTIER, UNSCANNED = range(4)

FIRST_FRONTIER = 2  # planted roots have this level, or 1 if they need no scan
_PATIENCE = 2_000  # orphans of one push


class Forests(NamedTuple):
    levels: NDArray[np.int32]
    parents: NDArray[Any]  # the number of the node's arc that leads to its parent
    queued: NDArray[np.uint8]  # a bit for each of the queues
    queues: NDArray[np.int32]  # for each forest, a ring of the nodes to grow from
    orphans: NDArray[np.int32]  # a ring
    cursors: NDArray[np.int32]  # the arc by which a node was last adopted; empty on a grid
    state: Ints


def forests_for(network: Network, steps: Steps) -> Forests:
    count = len(network.excess)
    ring = 1 << count.bit_length()
    return Forests(
        np.empty(count, np.int32),
        np.empty(count, np.int8 if steps is not None and len(steps) < 128 else np.int32),
        np.empty(count, np.uint8),
        np.empty((2, ring), np.int32),
        np.empty(ring, np.int32),
        np.zeros(count if steps is None else 0, np.int32),
        np.empty((4, 2), np.int64),
    )


def sink_side(forests: Forests) -> Flags:
    """The nodes beyond a minimum cut. After PAUSED, beyond some cut."""
    source_is_stuck = forests.state[FRONT, SOURCE] == forests.state[BACK, SOURCE]
    return forests.levels <= 0 if source_is_stuck else forests.levels < 0


@inline_kernel
def enqueue(forests: Forests, own: int, node: int) -> None:
    if not forests.queued[node] & (1 + own):
        forests.queued[node] |= 1 + own
        at = forests.state[BACK, own]
        forests.queues[own, at & (len(forests.orphans) - 1) & MOST_NODES] = node
        forests.state[BACK, own] = at + 1


@kernel
def plant(network: Network, steps: Steps, forests: Forests) -> None:
    """Make every node that holds something a root. Only those beside another kind need a scan."""
    excess = network.excess
    levels, parents, queued, queues, _, _, state = forests
    for node in range(len(excess)):
        parents[node] = int(excess[node] > 0) - int(excess[node] < 0)
        queued[node] = steps is None
    if steps is not None:
        for way in range(len(steps)):
            own, others = parents[max(0, -steps[way]) :], parents[max(0, steps[way]) :]
            mixed = queued[max(0, -steps[way]) :]
            for node in range(min(len(own), len(others))):
                mixed[node] |= own[node] != others[node]
    for node in range(len(excess)):
        side = parents[node]
        levels[node], parents[node] = side * (1 + queued[node]), ROOT
        queued[node] *= int(side > 0) + 2 * int(side < 0)
    sources, sinks = queues[SOURCE], queues[SINK]
    source_count = sink_count = 0
    for node in range(len(excess)):
        sources[source_count & MOST_NODES] = sinks[sink_count & MOST_NODES] = node
        source_count += int(queued[node]) & 1
        sink_count += int(queued[node]) >> 1
    for forest, count in enumerate((source_count, sink_count)):
        state[FRONT, forest], state[BACK, forest] = 0, count
        state[FRONTIER, forest], state[UNSCANNED, forest] = FIRST_FRONTIER, 0


@inline_kernel
def _drain(network: Network, steps: Steps, forests: Forests, side: int, node: int, end: int) -> int:
    """Pass the node's load towards its root. Returns the new end of the ring of orphans."""
    excess, residual, parents = network.excess, network.residual, forests.parents
    load, ring = -side * excess[node], (len(forests.orphans) - 1) & MOST_NODES
    while parents[node] >= 0 and load > 0:
        way = int(parents[node]) & MOST_NODES
        inward = outward(network, steps, -side, node, way)
        parent = follow(network, steps, node, way)[0]
        moved = min(load, residual[inward])
        residual[inward] -= moved
        residual[outward(network, steps, side, node, way)] += moved
        excess[node] = -side * (load - moved)
        if residual[inward] == 0:
            parents[node], forests.orphans[end & ring] = _ORPHAN, node
            end += 1
        node, load = parent, moved - side * excess[parent]
    excess[node] = -side * load
    if parents[node] == ROOT and load >= 0:
        parents[node], forests.orphans[end & ring] = _ORPHAN, node
        end += 1
    return end


@inline_kernel
def _rank(network: Network, steps: Steps, forests: Forests, side: int, node: int, way: int) -> int:
    """A neighbour's level, or more than any if it cannot be the node's parent, above the arc."""
    # Written without branches, which here are as good as random.
    level = side * int(forests.levels[follow(network, steps, node, way)[0]])
    is_open = (level > 0) & (network.residual[outward(network, steps, -side, node, way)] > 0)
    return ((level if is_open else MOST_NODES) << 32) + way


@inline_kernel
def _best_rank(network: Network, steps: Steps, forests: Forests, side: int, node: int) -> int:
    best, ways = MOST_NODES << 32, degree(network, steps, node)
    if steps is not None:
        for way in range(ways):
            best = min(best, _rank(network, steps, forests, side, node, way))
        return best
    # A hub is orphaned often, so it goes on from where it last stopped.
    way = int(forests.cursors[node]) & MOST_NODES
    for _ in range(ways):
        best = min(best, _rank(network, steps, forests, side, node, way))
        if best >> 32 < side * forests.levels[node]:
            break
        way = way + 1 if way + 1 < ways else 0
    forests.cursors[node] = way
    return best


@inline_kernel
def _mend(network: Network, steps: Steps, forests: Forests, side: int, node: int) -> int:
    """Drain a node's load and mend its forest. Returns how many orphans that made."""
    levels, parents, _, _, orphans, _, state = forests
    own, ring = int(side < 0), (len(orphans) - 1) & MOST_NODES
    frontier, adopted, end, is_loaded = state[FRONTIER, own], 0, 0, True
    while True:
        if is_loaded:
            end = _drain(network, steps, forests, side, node, end)
        if adopted == end:
            return adopted
        node = int(orphans[adopted & ring]) & MOST_NODES
        adopted += 1
        best = min(frontier << 32, _best_rank(network, steps, forests, side, node))
        nearest = best >> 32
        is_loaded = network.excess[node] != 0
        if nearest >= side * levels[node] or nearest == frontier:
            for way in range(degree(network, steps, node)):
                other, back = follow(network, steps, node, way)
                parent, orphans[end & ring] = int(parents[other]), other
                parents[other] = _ORPHAN if parent == back else parent
                end += int(parent == back)
            # A branch that is cut off would climb to the frontier, in quadratic time.
            level = nearest + 1 if adopted < _PATIENCE else frontier
            levels[node] = side * level
            if level == frontier and nearest < frontier:
                enqueue(forests, own, node)
        if nearest < frontier:
            parents[node] = best & MOST_NODES
        elif is_loaded:
            levels[node], parents[node] = -side * state[FRONTIER, 1 - own], ROOT
            enqueue(forests, 1 - own, node)
            is_loaded = False
        else:
            levels[node] = 0


@kernel
def settle(network: Network, steps: Steps, forests: Forests, side: int, node: int) -> int:
    if side > 0:  # a copy compiled for each side is a sixth faster
        return _mend(network, steps, forests, 1, node)
    return _mend(network, steps, forests, -1, node)
