"""The search for active trails, in time linear in the graph.

A trail is active if every collider on it (-> v <-) is observed or has an observed descendant,
and no other node on it is observed. Whether a trail may go on from a node thus depends only on
the way it came in, so a breadth-first search over (node, way in) finds all that can be reached.
Its shortest walks repeat no node, since cutting out a loop keeps a walk active.

State 2v is "at v, from a child" and 2v + 1 is "at v, from a parent". An undirected graph is the
case where every step counts as going up, so that nothing is a collider.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from sepset.graph.adjacency import Pair, pack
from sepset.runtime.arrays import Flags, Ints
from sepset.runtime.kernels import expect_work, kernel

# A node's flags. The first two say which of its states the search has reached.
FROM_CHILD, FROM_PARENT, OBSERVED, OPEN, TARGET, USEFUL = range(6)


class Moves(NamedTuple):
    """Row 2v holds the states one step up from node v, and row 2v + 1 those one step down."""

    starts: Ints
    states: Ints
    size: int
    directed: bool

    def parents(self, node: int) -> list[int]:
        above = self.states[self.starts[2 * node] : self.starts[2 * node + 1]]
        return [state >> 1 for state in above.tolist()]


class Search(NamedTuple):
    """What a search left behind. `arrival` is the state in which it met a target, or -1."""

    arrival: int
    flags: Flags
    came_from: Ints

    def trail(self) -> list[int]:
        """The states from a source to the target."""
        states = [self.arrival]
        while (state := self.came_from.item(states[-1])) >= 0:
            states.append(state)
        return states[::-1]


def moves_of(size: int, pairs: Sequence[Pair], *, directed: bool) -> Moves:
    """The moves along (parent, child) pairs, or along undirected edges."""
    tails, heads = (
        np.fromiter(chain.from_iterable(pairs), np.int64, 2 * len(pairs)).reshape(-1, 2).T
    )
    rows = np.concatenate([2 * heads, 2 * tails + directed])
    states = np.concatenate([2 * tails, 2 * heads + directed])
    return Moves(*pack(2 * size, rows, states), size, directed)


def search(moves: Moves, sources: list[int], targets: list[int], given: list[int]) -> Search:
    """Follow active trails from the sources until one meets a target.

    With no targets, every reachable state is flagged. The three lists must not overlap.
    """
    starts, states, size, directed = moves
    expect_work(size + len(states))
    flags = np.zeros((size, 6), np.bool_)
    queue = np.empty(2 * size, np.int64)
    came_from = np.empty(2 * size, np.int64)
    asked = np.array(sources + targets + given, np.int64)
    arrival = _roll(
        starts, states, directed, asked, len(sources), len(targets), flags, queue, came_from
    )
    return Search(int(arrival), flags, came_from)


@kernel
def _roll(
    starts: Ints,
    states: Ints,
    directed: bool,
    asked: Ints,
    sources: int,
    targets: int,
    flags: Flags,
    queue: Ints,
    came_from: Ints,
) -> int:
    first_given = sources + targets
    for place in range(sources, len(asked)):
        flags[asked[place], TARGET if place < first_given else OBSERVED] = True
    if directed:
        _flag_ancestors(starts, states, asked[first_given:], flags, OPEN, queue)
        _flag_ancestors(starts, states, asked[sources:first_given], flags, USEFUL, queue)

    for place in range(sources):
        queue[place] = 2 * asked[place]
        came_from[queue[place]] = -1
        flags[asked[place], FROM_CHILD] = True
    done, queued = 0, sources
    while done < queued:
        state = queue[done]
        done += 1
        node = state >> 1
        passes = not flags[node, OBSERVED]
        up = flags[node, OPEN] if state & 1 else passes
        first = starts[2 * node] if up else starts[2 * node + 1]
        last = starts[2 * node + 2] if passes else starts[2 * node + 1]
        for place in range(first, last):
            step = states[place]
            other, down = step >> 1, step & 1
            if flags[other, down]:
                continue
            # Going down, a trail can end only at a target or turn only at an open collider.
            if down and targets and not (flags[other, OPEN] or flags[other, USEFUL]):
                continue
            flags[other, down] = True
            came_from[step] = state
            if flags[other, TARGET]:
                return int(step)
            queue[queued] = step
            queued += 1
    return -1


@kernel
def _flag_ancestors(
    starts: Ints, states: Ints, nodes: Ints, flags: Flags, flag: int, queue: Ints
) -> None:
    """Flag the nodes and their ancestors, stopping at those already flagged as open."""
    done, queued = 0, len(nodes)
    for place in range(queued):
        queue[place] = nodes[place]
        flags[nodes[place], flag] = True
    while done < queued:
        node = queue[done]
        done += 1
        for place in range(starts[2 * node], starts[2 * node + 1]):
            parent = states[place] >> 1
            if not (flags[parent, flag] or flags[parent, OPEN]):
                flags[parent, flag] = True
                queue[queued] = parent
                queued += 1
