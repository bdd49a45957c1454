"""Flow networks, with listed arcs or with a grid's implicit ones.

There are no terminal nodes: a node's excess is what the source offers it, less what the sink asks
of it. Arcs come in opposite pairs, and each holds its residual capacity.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.core.packed import starts_of
from sepset.core.pairwise import Energies, Pairwise
from sepset.errors import IntractableError
from sepset.runtime.arrays import Ints
from sepset.runtime.kernels import expect_work, inline_kernel, kernel

Steps = tuple[int, ...] | Ints | None
"""On a grid, how far each of a node's arcs leads. As a tuple, its length is compiled in.

A kernel reads one from `Network.starts`, because indexing a tuple compiles to a jump.
"""

_USUAL_DEGREES = (4, 8)  # each gets kernels of its own, and all others share theirs

MOST_NODES = 2**31 - 1  # also a mask, which shows the compiler that an index is not negative


class Network(NamedTuple):
    excess: Energies  # (nodes,)
    residual: Energies  # (arcs,), each node's together
    starts: Ints  # (nodes + 1,): where they begin; on a grid, the steps
    links: NDArray[np.int32]  # unless on a grid, (arcs, 2): the head, and the way back from it


class Wiring(NamedTuple):
    """Where a field's nodes and edges lie in its network.

    On a grid, a margin of idle nodes at each end keeps every step inside, and a node's arc
    2 * g leads forward along the field's step g, and its arc 2 * g + 1 back.
    """

    margin: int
    arcs: Ints  # (m, 2): for each listed edge (p, q), the arcs p -> q and q -> p


def network_for(field: Pairwise) -> tuple[Network, Steps, Wiring]:
    """A network in the field's shape, with no capacity yet."""
    count, dtype, edges = len(field.unary), field.unary.dtype, field.edges
    links, arcs = np.empty((2 * len(edges), 2), np.int32), np.empty_like(edges)
    if field.is_grid:
        margin = int(field.steps.max())
        both_ways = np.column_stack([field.steps, -field.steps]).ravel()
        steps = tuple(both_ways.tolist()) if len(both_ways) in _USUAL_DEGREES else both_ways
        nodes = _checked(count + 2 * margin)
        excess, residual = np.zeros(nodes, dtype), np.zeros(nodes * len(steps), dtype)
        return Network(excess, residual, both_ways, links), steps, Wiring(margin, arcs)
    expect_work(4 * len(edges))
    starts = starts_of(np.bincount(edges.ravel(), minlength=_checked(count)))
    _link(edges, starts, np.zeros(count, np.int64), links, arcs)
    network = Network(np.zeros(count, dtype), np.zeros(len(links), dtype), starts, links)
    return network, None, Wiring(0, arcs)


def network_bytes(field: Pairwise) -> int:
    """The memory that a network and the search for its cut take."""
    size, count = field.unary.itemsize, len(field.unary)
    if field.is_grid:
        return (count + 2 * int(field.steps.max())) * (size * (1 + 2 * len(field.steps)) + 32)
    return count * (size + 60) + len(field.edges) * (2 * size + 32)


def _checked(nodes: int) -> int:
    if nodes > MOST_NODES:
        raise IntractableError(f"A cut can have {MOST_NODES:,} nodes at most, not {nodes:,}.")
    return nodes


@kernel
def _link(edges: Ints, starts: Ints, used: Ints, links: NDArray[np.int32], arcs: Ints) -> None:
    for edge in range(len(edges)):
        for end in range(2):
            node, other = edges[edge, end], edges[edge, 1 - end]
            arc = arcs[edge, end] = starts[node] + used[node]
            links[arc, 0], links[arc, 1] = other, used[other]
        used[edges[edge, 0]] += 1
        used[edges[edge, 1]] += 1


@inline_kernel
def first_arc(network: Network, steps: Steps, node: int) -> int:
    if steps is None:
        return int(network.starts[node])
    return node * len(steps)


@inline_kernel
def degree(network: Network, steps: Steps, node: int) -> int:
    if steps is None:
        return int(network.starts[node + 1] - network.starts[node])
    return len(steps)


@inline_kernel
def follow(network: Network, steps: Steps, node: int, way: int) -> tuple[int, int]:
    """Where a node's arc number `way` leads, and the number there of the arc that leads back."""
    if steps is None:
        arc = network.starts[node] + way
        return int(network.links[arc, 0]) & MOST_NODES, int(network.links[arc, 1]) & MOST_NODES
    return (node + int(network.starts[way])) & MOST_NODES, way ^ 1


@inline_kernel
def outward(network: Network, steps: Steps, side: int, node: int, way: int) -> int:
    """The arc that flow takes if the node is the parent of its neighbour along `way`."""
    other, back = follow(network, steps, node, way)
    if side > 0:
        return first_arc(network, steps, node) + way
    return first_arc(network, steps, other) + back
