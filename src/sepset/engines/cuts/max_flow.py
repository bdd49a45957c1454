"""Minimum cuts by excesses and incremental breadth-first search (Goldberg et al. 2015).

One forest grows from the nodes with an excess and one from those with a deficit, a level at a
time. An arc from the first to the second is a bridge: flow is pushed over it, and both forests are
mended. When a forest cannot grow, its edge is the cut.
"""

import numpy as np

from sepset.engines.cuts.forests import (
    BACK,
    FIRST_FRONTIER,
    FRONT,
    FRONTIER,
    ROOT,
    SINK,
    SOURCE,
    UNSCANNED,
    Forests,
    enqueue,
    plant,
    settle,
)
from sepset.engines.cuts.gathering import gather
from sepset.engines.cuts.network import MOST_NODES, Network, Steps, degree, follow, outward
from sepset.runtime.kernels import expect_work, inline_kernel, kernel
from sepset.runtime.progress import Watch

CUT, UNBOUNDED, PAUSED = range(3)

_STEPS_A_CALL = 5_000_000
_STEPS_AN_ARC = 16  # more than photos take: past it, paths are so long that gathering pays
_SURPLUS = 2**14  # times what the paths can take: more would round floats away as it came and went


def max_flow(network: Network, steps: Steps, forests: Forests, watch: Watch) -> int:
    """Push all that can flow. UNBOUNDED if every cut is infinite; PAUSED if time ran out."""
    expect_work(10 * len(network.residual))
    plant(network, steps, forests)
    dtype = network.excess.dtype
    largest = np.inf if dtype.kind == "f" else np.iinfo(dtype).max // _SURPLUS  # to multiply by it
    patience: float = _STEPS_AN_ARC * len(network.residual)
    while (outcome := _grow(network, steps, forests, largest)) == PAUSED and not watch.expired:
        patience -= _STEPS_A_CALL
        if patience < 0:
            gather(network, steps, forests)
            plant(network, steps, forests)
            patience = np.inf
    return outcome


@inline_kernel
def _bottleneck(
    network: Network, steps: Steps, forests: Forests, side: int, node: int, least: float
) -> tuple[float, bool]:
    """The most that can pass between a node and its root, and whether that root was planted."""
    while forests.parents[node] >= 0:
        way = int(forests.parents[node]) & MOST_NODES
        least = min(least, network.residual[outward(network, steps, -side, node, way)])
        node = follow(network, steps, node, way)[0]
    return min(least, abs(network.excess[node])), abs(forests.levels[node]) <= FIRST_FRONTIER


@kernel
def _grow(network: Network, steps: Steps, forests: Forests, largest: float) -> int:
    excess, residual = network.excess, network.residual
    levels, parents, queued, queues, _, _, state = forests
    effort, own = 0, int(state[UNSCANNED, SINK] > 0)
    while effort < _STEPS_A_CALL:
        if state[UNSCANNED, own] == 0:
            sources = state[BACK, SOURCE] - state[FRONT, SOURCE]
            sinks = state[BACK, SINK] - state[FRONT, SINK]
            if sources == 0 or sinks == 0:
                return CUT
            own = int(state[FRONTIER, SINK] <= state[FRONTIER, SOURCE])
            state[UNSCANNED, own] = sinks if own else sources
            state[FRONTIER, own] += 1
        side = 1 - 2 * own
        level = side * (state[FRONTIER, own] - 1)
        at = state[FRONT, own] & (queues.shape[1] - 1) & MOST_NODES
        node = int(queues[own, at]) & MOST_NODES
        queued[node] ^= 1 + own
        state[FRONT, own] += 1
        state[UNSCANNED, own] -= 1
        effort += 1 + degree(network, steps, node)
        way = 0
        while way < degree(network, steps, node) and levels[node] == level:
            other, back = follow(network, steps, node, way)
            bridge = outward(network, steps, side, node, way)
            amount = residual[bridge]
            if (side * levels[other] > 0) | (amount == 0):
                way += 1
                continue
            if levels[other] == 0:
                levels[other], parents[other] = level + side, back
                enqueue(forests, own, other)
                way += 1
                continue
            near, near_was_planted = _bottleneck(network, steps, forests, side, node, amount)
            far, far_was_planted = _bottleneck(network, steps, forests, -side, other, amount)
            # Pushing more than the paths can take saves later pushes. But if moved roots could
            # be flooded too, the excess might slosh between the forests for ever.
            if near_was_planted and far_was_planted:
                most = min(amount, _SURPLUS * min(near, far, largest))
                near = near if parents[node] == ROOT else most
                far = far if parents[other] == ROOT else most
            amount = min(near, far)
            if amount == np.inf:
                return UNBOUNDED
            residual[bridge] -= amount
            residual[outward(network, steps, -side, node, way)] += amount
            excess[node] -= side * amount
            excess[other] += side * amount
            effort += side * (level - int(levels[other]))  # no less than the paths' length
            effort += settle(network, steps, forests, -side, other)
            effort += settle(network, steps, forests, side, node)
        if levels[node] == level + side:
            enqueue(forests, own, node)
    return PAUSED
