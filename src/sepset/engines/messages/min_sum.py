"""One min-sum message: message[b] = min over a of offer[a] + weight * table[a, b], less its least.

The offer lies in a scratch array between two margins of infinities, so that a window may run off
either end. Each function overwrites the message at `place`, and returns the least that it took off.
"""

import math

import numpy as np

from sepset.runtime.arrays import Floats
from sepset.runtime.kernels import inline_kernel, kernel
from sepset.runtime.lanes import (
    LANES,
    Lanes,
    Reals,
    first,
    first_within,
    least,
    lesser,
    load,
    load_some,
    next_labels,
    previous_labels,
    spread,
    store_some,
    weighted,
)

_NEAR = 4


@kernel
def by_table(
    offer: Reals, margin: int, table: Reals, weight: float, messages: Reals, place: int, labels: int
) -> float:
    infinite, factor = spread(offer, math.inf), spread(offer, weight)
    lowest = infinite
    for at in range(0, labels, LANES):
        best = infinite
        for label in range(labels):
            costs = weighted(factor, load(table, label * labels + at))
            best = lesser(spread(offer, offer[margin + label]) + costs, best)
        store_some(messages, place + at, labels - at, best)
        lowest = lesser(load_some(messages, place + at, labels - at, infinite), lowest)
    lowest = least(lowest)
    for at in range(0, labels, LANES):
        best = load_some(messages, place + at, labels - at, infinite)
        store_some(messages, place + at, labels - at, lesser(best - lowest, infinite))
    return first(lowest)


@inline_kernel
def by_window(
    offer: Reals,
    margin: int,
    lowest: Lanes,
    rises: Reals,
    radius: int,
    weight: float,
    messages: Reals,
    place: int,
    labels: int,
) -> None:
    factor = spread(offer, weight)
    cap = factor * spread(offer, rises[labels - 1])
    start, stop = 0, labels
    if labels > 2 * LANES:
        # Only offers within the cap of the lowest can matter, and they are seldom far apart.
        ceiling, stop = lowest + cap, (labels - 1) // LANES * LANES
        while first_within(load(offer, margin + start), ceiling) == LANES:
            start += LANES
        while first_within(load(offer, margin + stop), ceiling) == LANES:
            stop -= LANES
        start, stop = start - radius - LANES + 1, stop + LANES + radius
    for at in range(0, labels, LANES):
        best = cap
        if start <= at < stop:
            own = load(offer, margin + at)
            below = above = own
            lower, upper = load(offer, margin + at - LANES), load(offer, margin + at + LANES)
            for distance in range(1, radius + 1):
                if radius <= _NEAR:  # a shifted load would wait for the store that it straddles
                    below, lower = previous_labels(below, lower), previous_labels(lower, lower)
                    above, upper = next_labels(above, upper), next_labels(upper, upper)
                else:
                    below = load(offer, margin + at - distance)
                    above = load(offer, margin + at + distance)
                own = lesser(lesser(below, above) + factor * spread(offer, rises[distance]), own)
            best = lesser(own - lowest, cap)
        store_some(messages, place + at, labels - at, best)


@kernel
def under_cones(offer: Reals, labels: int, slope: float) -> None:
    """Replace offer[b] with the least offer[a] + slope * |a - b|."""
    rising = falling = math.inf  # the two sweeps run together, so that neither waits for itself
    for label in range(labels):
        low, high = np.uint64(label), np.uint64(labels - 1 - label)
        offer[low] = rising = offer[low] if offer[low] < rising + slope else rising + slope
        offer[high] = falling = offer[high] if offer[high] < falling + slope else falling + slope


@kernel
def under_parabolas(offer: Reals, labels: int, scale: float, hull: Floats) -> None:
    """Likewise for scale * (a - b) ** 2, by the lower envelope (Felzenszwalb and Huttenlocher)."""
    centres, heights, starts = hull[0], hull[1], hull[2]
    count = 0
    for label in range(labels):
        if offer[label] == math.inf:
            continue
        start = -math.inf
        while count:
            centre, lead = centres[count - 1], offer[label] - heights[count - 1]
            start = (label + centre + lead / (scale * (label - centre))) / 2
            if start > starts[count - 1]:
                break
            count, start = count - 1, -math.inf
        centres[count], heights[count], starts[count] = label, offer[label], start
        count += 1
    for label in range(labels - 1 if count else -1, -1, -1):
        while starts[count - 1] > label:
            count -= 1
        distance = label - centres[count - 1]
        offer[label] = heights[count - 1] + scale * distance * distance
