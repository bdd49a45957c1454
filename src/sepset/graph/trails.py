"""Why two sets of nodes are separated, or why not.

One active trail shows that they are not. To show that they are takes a set of nodes such that
every trail between them is blocked at one of its members.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from sepset.graph.adjacency import breadth_first, way_back
from sepset.graph.bayes_ball import FROM_CHILD, FROM_PARENT, OBSERVED, OPEN, Moves, search
from sepset.graph.notation import chain_text
from sepset.graph.statements import set_text
from sepset.graph.verdict import Grounds
from sepset.names import listing
from sepset.runtime.arrays import Flags, Ints
from sepset.runtime.kernels import expect_work, kernel

_MOST_CLAUSES = 8
_NONE, _ALL = -1, -2  # of a node's neighbours


def explain(
    moves: Moves, names: Sequence[str], x: list[int], y: list[int], given: list[int]
) -> Grounds:
    """The reason and the witness for a question of separation."""
    found = search(moves, x, y, given)
    if found.arrival >= 0:
        # A factor graph's factors are numbered after its variables, and are not shown.
        trail = [state for state in found.trail() if state >> 1 < len(names)]
        return _active(moves, names, trail, given)
    sides = " and ".join(set_text([names[node] for node in side]) for side in (x, y))
    blockers = _blockers(moves, x, y, given)
    word = "trail" if moves.directed else "path"
    if not blockers:
        return f"No {word} joins {sides}.", ()
    observed = set(given)
    seen = [names[node] for node in blockers if node in observed]
    unseen = [names[node] for node in blockers if node not in observed]
    clauses = []
    if seen:
        clauses.append(f"{listing(seen)} {'is' if len(seen) == 1 else 'are'} observed")
    if len(unseen) == 1:
        clauses.append(f"{unseen[0]} is a collider, and neither it nor a descendant is observed")
    elif unseen:
        clauses.append(
            f"{listing(unseen)} are colliders, and neither they nor a descendant is observed"
        )
    reason = f"Every {word} between {sides} is blocked: {'; '.join(clauses)}."
    return reason, tuple(names[node] for node in blockers)


def _active(moves: Moves, names: Sequence[str], trail: list[int], given: list[int]) -> Grounds:
    nodes = tuple(names[state >> 1] for state in trail)
    if not moves.directed:
        path = chain_text(nodes, ["--"] * (len(nodes) - 1))
        return f"The path {path} is active: {_plain_reason(nodes)}.", nodes
    colliders = [state >> 1 for state, after in pairwise(trail) if state & 1 and not after & 1]
    below = breadth_first(given, moves.parents) if colliders else {}
    opener = {node: way_back(below, node)[-1] for node in colliders[:_MOST_CLAUSES]}
    clauses = [
        f"{names[node]} is a collider, and it is observed"
        if opener[node] == node
        else f"{names[node]} is a collider, and its descendant {names[opener[node]]} is observed"
        for node in opener
    ]
    if len(colliders) > _MOST_CLAUSES:
        clauses.append(f"and so on, for {len(colliders):,} colliders in all")
    path = chain_text(nodes, ["->" if state & 1 else "<-" for state in trail[1:]])
    return f"The trail {path} is active: {'; '.join(clauses) or _plain_reason(nodes)}.", nodes


def _plain_reason(nodes: Sequence[str]) -> str:
    if len(nodes) == 2:
        return "nothing can block an edge"
    return f"{nodes[1]} is not observed" if len(nodes) == 3 else "no node on it is observed"


def _blockers(moves: Moves, x: list[int], y: list[int], given: list[int]) -> list[int]:
    """Where the trails from x stop on their way to y.

    A trail to y has a last edge that the search from x crosses, and is blocked at that edge's
    far end. So walk back from y along edges that the search does not cross, and never straight
    back along the same edge, to find just those ends.
    """
    flags = search(moves, x, [], given).flags
    pending = np.full((len(y) + len(moves.states), 2), -1, np.int64)
    pending[: len(y), 0] = 2 * np.array(y, np.int64)
    untried = np.full(moves.size, _ALL, np.int64)
    blocks = np.zeros(moves.size, np.bool_)
    expect_work(len(pending))
    _walk_back(moves.starts, moves.states, flags, pending, len(y), untried, blocks)
    blockers: list[int] = np.flatnonzero(blocks).tolist()
    return blockers


@kernel
def _walk_back(
    starts: Ints,
    states: Ints,
    flags: Flags,
    pending: Ints,
    count: int,
    untried: Ints,
    blocks: Flags,
) -> None:
    """A row of `pending` is a state and the neighbour that the walk came from.

    A first visit tries every other neighbour, so a second has just that one left to try.
    """
    while count:
        count -= 1
        node, onward = pending[count, 0] >> 1, pending[count, 1]
        # Met from a child, an observed node is no collider, whichever way a trail came to it.
        is_wall = flags[node, OBSERVED] and not pending[count, 0] & 1
        wanted, before = untried[node], count
        if wanted in (_NONE, onward) or (is_wall and blocks[node]):
            continue
        untried[node] = onward if wanted == _ALL else _NONE
        for place in range(starts[2 * node], starts[2 * node + 2]):
            other, is_child = states[place] >> 1, states[place] & 1
            if other == onward or (wanted != _ALL and other != wanted):
                continue
            rose, fell = flags[other, FROM_CHILD], flags[other, FROM_PARENT]
            passes = not flags[other, OBSERVED]
            if (rose and passes) or (fell and (flags[other, OPEN] if is_child else passes)):
                blocks[node] = True
            else:
                pending[count, 0], pending[count, 1] = states[place], node
                count += 1
        if is_wall and blocks[node]:  # what lies behind it need not be named
            untried[node], count = wanted, before
