"""The two passes of TRW-S over the nodes: sending messages, and reading labels off them.

Each edge keeps one message, which points to whichever of its ends will be visited next.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.core.pairwise import Labels
from sepset.engines.messages.min_sum import by_table, by_window, under_cones, under_parabolas
from sepset.engines.messages.profiles import CONES, GENERAL, Profiles
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import inline_kernel, kernel
from sepset.runtime.lanes import (
    LANES,
    Reals,
    first,
    first_within,
    least,
    lesser,
    load,
    load_some,
    prefetch,
    spread,
    store,
    weighted,
)

_LINKS_AHEAD = 24

EDGE, OTHER, TABLE = range(3)
"""A link's columns. Table 2t is table t seen from an edge's first end, and 2t + 1 its second."""


class Links(NamedTuple):
    """Each node's edges: those to earlier nodes, then those to later ones."""

    steps: Ints  # of a grid, whose links are worked out for one node at a time
    starts: Ints  # (2n + 1,) for listed edges
    rows: Ints  # (links, 3)


class Workspace(NamedTuple):
    """The field and its messages, flat and in one precision."""

    labels: int
    unary: Reals  # (n * K,), with each node's least taken off
    weights: Reals
    tables: Reals  # (2T * K * K + LANES,)
    rises: Reals  # (T * K,)
    messages: Reals  # (edges * K,)
    belief: Reals  # scratch
    offer: Reals  # scratch, with a margin at each end
    margin: int
    hull: Floats  # (3, K): scratch


@inline_kernel
def _links_of(node: int, count: int, links: Links, weights: Reals) -> tuple[int, int, int]:
    """Where the node's earlier links start, where its later ones do, and where those end."""
    steps, starts, rows = links
    if not len(steps):
        return starts[2 * node], starts[2 * node + 1], starts[2 * node + 2]
    begin = end = len(steps)  # earlier links grow down from the middle, and later ones up
    for group in range(len(steps)):
        edge, step = group * count + node, steps[group]
        if node >= step and weights[np.uint64(edge - step)] != 0:
            begin -= 1
            row = rows[np.uint64(begin)]
            row[EDGE], row[OTHER], row[TABLE] = edge - step, node - step, 2 * group + 1
        if weights[np.uint64(edge)] != 0:
            row = rows[np.uint64(end)]
            row[EDGE], row[OTHER], row[TABLE] = edge, node + step, 2 * group
            end += 1
    return begin, len(steps), end


@kernel
def send(
    links: Links, profiles: Profiles, space: Workspace, start: int, stop: int, shares: Floats
) -> None:
    """Visit the nodes from `start` to just short of `stop`, either way, and send their messages on.

    A node's belief is its unary energy plus all its messages. It offers an equal part to each chain
    that runs through it, and along each onward edge

        message[b] = min over a of (part * belief[a] - message back[a] + cost(a, b)).

    What is taken off those, and the least of the parts that end here, is its share of the bound.
    """
    labels, unary, weights, tables, rises, messages, belief, offer, margin, hull = space
    kinds, radii, bases, rows = profiles.kinds, profiles.radii, profiles.bases, links.rows
    zero, infinite = spread(offer, 0.0), spread(offer, math.inf)
    for node in range(start, stop, 1 if start < stop else -1):
        begin, middle, end = _links_of(node, len(shares), links, weights)
        if not len(links.steps):  # listed edges lie anywhere in memory
            ahead = _LINKS_AHEAD if start < stop else -_LINKS_AHEAD
            for link in range(max(begin + ahead, 0), min(end + ahead, len(rows))):
                prefetch(messages, rows[link, EDGE] * labels)
                prefetch(weights, rows[link, EDGE])
        lowest = infinite
        for at in range(0, labels, LANES):
            total = load_some(unary, node * labels + at, labels - at, infinite)
            for link in range(begin, end):
                place = rows[np.uint64(link), EDGE] * labels + at
                total = total + load_some(messages, place, labels - at, zero)
            store(belief, at, total)
            lowest = lesser(total, lowest)
        chains = max(middle - begin, end - middle, 1)
        begin, end = (middle, end) if start < stop else (begin, middle)
        part, share = spread(offer, 1 / chains), 0.0
        if end - begin < chains:
            share = (chains - end + begin) / chains * float(first(least(lowest)))
        for link in range(begin, end):
            edge, table = rows[np.uint64(link), EDGE], rows[np.uint64(link), TABLE]
            place, weight, lowest = edge * labels, weights[np.uint64(edge)], infinite
            for at in range(0, labels, LANES):
                back = load_some(messages, place + at, labels - at, zero)
                own = lesser(part * load(belief, at) - back, infinite)  # inf - inf is forbidden
                store(offer, margin + at, own)
                lowest = lesser(own, lowest)
            shape = np.uint64(min(table >> 1, len(kinds) - 1))
            if kinds[shape] == GENERAL or weight < 0:
                entries = tables[table * labels * labels :]
                share += by_table(offer, margin, entries, weight, messages, place, labels)
                continue
            lowest, radius, rise = least(lowest), radii[shape], rises[int(shape) * labels :]
            if kinds[shape] >= CONES:
                radius, scale = 0, float(weight) * rise[1]
                if kinds[shape] == CONES:
                    under_cones(offer[margin:], labels, scale)
                elif scale < math.inf:
                    under_parabolas(offer[margin:], labels, scale, hull)
            by_window(offer, margin, lowest, rise, radius, weight, messages, place, labels)
            share += first(lowest)
            if bases[shape] != 0:
                share += weight * bases[shape]
        shares[np.uint64(node)] = share


@kernel
def decode(links: Links, space: Workspace, start: int, stop: int, chosen: Labels) -> None:
    """Give each node its best label, given the labels behind it and the messages from ahead."""
    labels, unary, weights, tables, _, messages, _, offer, _, _ = space
    zero, infinite, rows = spread(offer, 0.0), spread(offer, math.inf), links.rows
    for node in range(start, stop, 1 if start < stop else -1):
        begin, middle, end = _links_of(node, len(chosen), links, weights)
        best, record = 0, math.inf
        for at in range(0, labels, LANES):
            total = load_some(unary, node * labels + at, labels - at, infinite)
            for link in range(begin, end):
                edge, other = rows[np.uint64(link), EDGE], rows[np.uint64(link), OTHER]
                if (link < middle) == (start < stop):
                    row = (rows[np.uint64(link), TABLE] ^ 1) * labels + chosen[np.uint64(other)]
                    entries = load_some(tables, row * labels + at, labels - at, zero)
                    total = total + weighted(spread(offer, weights[np.uint64(edge)]), entries)
                else:
                    total = total + load_some(messages, edge * labels + at, labels - at, zero)
            lowest = least(total)
            if first(lowest) < record:
                best, record = at + first_within(total, lowest), first(lowest)
        chosen[np.uint64(node)] = best
