"""Belief propagation on a large Potts or Ising grid, many nodes to an instruction.

The nodes are cut into equal runs, the lanes, and interleaved: node = lane * length + position.
Every lane then sweeps its own run in order, in step with the others. A neighbour lies at the same
other position for all of them, and in the same lane or a fixed number along.
"""

from typing import NamedTuple

import numpy as np

from sepset.core.pairwise import weighted
from sepset.engines.messages.field_graph import Field, rounds_of
from sepset.engines.messages.sum_product import MILD_REPULSION
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.kernels import inline_kernel, kernel
from sepset.runtime.lanes import LANES, first, least, lesser, load, prefetch, spread, store

_FEWEST_NODES = 20_000
_PIECE_POSITIONS = 1_024
_LOOKAHEAD = 2
_CACHED_ROWS = 2_048


class _Lanes(NamedTuple):
    """The arrays of floats are flattened."""

    moves: Ints  # (S,): from a node to the neighbour at each of its slots
    active: Flags  # (length, S): whether any lane has an edge there
    flats: Floats  # (length, S, lanes): the potential of unequal labels, beside 1 for equal ones
    own: Floats  # (length, K, lanes)
    inbox: Floats  # (length, S, K, lanes)
    beliefs: Floats  # (length, K, lanes)


def suits_lanes(field: Field) -> bool:
    graph = field.graph
    if not len(graph.steps) or len(graph.unary) < _FEWEST_NODES:
        return False
    return bool((graph.radii == 0).all() and _penalties(field).min() >= MILD_REPULSION)


class PottsLanes:
    """The messages of such a field, in plain numbers. `field` visits positions, not nodes."""

    slowness = 0.25

    def __init__(self, field: Field) -> None:
        (self._count, self._labels), steps = field.graph.unary.shape, field.graph.steps
        # Lanes hold whole rows, and pieces are strips of columns, so that news travels both ways.
        row = int(steps[steps <= self._count // LANES].max(initial=1))
        length = -(-self._count // (LANES * row)) * row
        moves = np.stack([steps, -steps], axis=1).ravel()
        flats = np.ones((len(moves), LANES * length))
        for group, penalties in enumerate(_penalties(field)):
            np.exp(-penalties, out=flats[2 * group, : self._count])
            flats[2 * group + 1, steps[group] :] = flats[2 * group, : -steps[group]]
        flats = flats.reshape(len(moves), LANES, length).transpose(2, 0, 1).copy()
        own = np.ones((LANES * length, self._labels))
        with np.errstate(under="ignore"):
            np.exp(-field.graph.unary, out=own[: self._count])
        own, active = own.reshape(LANES, -1).T.flatten(), (flats != 1).any(axis=2)
        inbox = np.ones(len(moves) * len(own))
        self._lanes = _Lanes(moves, active, flats.ravel(), own, inbox, np.zeros(len(own)))
        strips = np.arange(length) % row // max(1, _PIECE_POSITIONS * row // length)
        order = np.argsort(strips, kind="stable")
        positions, slots = np.nonzero(active)
        pairs = np.argsort(order)[
            np.stack([positions, (positions + moves[slots]) % length], axis=1)
        ]
        rounds = rounds_of(pairs // _PIECE_POSITIONS, length, _PIECE_POSITIONS)
        self.field = field._replace(order=order, rounds=rounds)

    def visit(self, positions: Ints, damping: float) -> float:
        """Returns the greatest change in a belief."""
        rows = np.empty((len(self._lanes.moves) + 3) * self._labels * LANES)
        return _send(self._lanes, positions, damping, rows)

    def inbox(self) -> Floats:
        """The message that arrives at each slot of each node, (n * S, K)."""
        return self._by_node(self._lanes.inbox)[: self._count * len(self._lanes.moves)]

    def heard(self) -> Floats:
        """The product of the messages that arrive at each node, (n, K)."""
        by_slot = self._lanes.inbox.reshape(*self._lanes.active.shape, -1)
        return self._by_node(by_slot.prod(axis=1))[: self._count]

    def _by_node(self, interleaved: Floats) -> Floats:
        cells = interleaved.reshape(-1, LANES)
        by_node = np.empty(cells.shape[::-1])
        for start in range(0, len(cells), _CACHED_ROWS):
            by_node[:, start : start + _CACHED_ROWS] = cells[start : start + _CACHED_ROWS].T
        return by_node.reshape(-1, self._labels)


def _penalties(field: Field) -> Floats:
    """For each edge, (G, n), what unequal labels cost more than equal ones."""
    tables = field.graph.tables
    gaps = tables[:, 0, 1] - tables[:, 0, 0]
    return np.asarray(weighted(field.graph.weights.reshape(len(tables), -1), gaps[:, None]), float)


@inline_kernel
def _fetch(array: Floats, at: int) -> None:
    """Ask for the two cache lines of a lane. The processor cannot foresee these strides."""
    prefetch(array, at)
    prefetch(array, at + LANES // 2)


@kernel
def _send(state: _Lanes, positions: Ints, damping: float, rows: Floats) -> float:
    """`rows` holds, for each slot and then for three more, a lane for each label."""
    moves, active, flats, own, inbox, beliefs = state
    length, slots = active.shape
    width = len(own) // length
    before, cavity = (slots + 1) * width, (slots + 2) * width
    zero, one, kept = spread(own, 0.0), spread(own, 1.0), spread(own, damping)
    others, fall = spread(own, width // LANES - 1.0), zero
    for done, position in enumerate(positions):
        ahead = positions[min(done + _LOOKAHEAD, len(positions) - 1)]
        mine, mail, total = position * width, position * slots * width, zero
        for at in range(0, width, LANES):
            product = load(own, mine + at)
            for slot in range(slots - 1, -1, -1):
                store(rows, (slot + 1) * width + at, product)  # of the slots after this one
                product = product * load(inbox, mail + slot * width + at)
            store(rows, at, product)
            store(rows, before + at, one)
            total = total + product
        scale = one / total
        for at in range(0, width, LANES):
            new, old = load(rows, at) * scale, load(beliefs, mine + at)
            fall = lesser(lesser(new - old, old - new), fall)
            store(beliefs, mine + at, new)
            _fetch(own, ahead * width + at)
            _fetch(beliefs, ahead * width + at)
        for slot in range(slots):
            if not active[position, slot]:
                continue
            total = zero
            for at in range(0, width, LANES):
                earlier = load(rows, before + at)
                product = earlier * load(rows, (slot + 1) * width + at)
                store(rows, before + at, earlier * load(inbox, mail + slot * width + at))
                store(rows, cavity + at, product)
                _fetch(inbox, (ahead * slots + slot) * width + at)
                total = total + product
            flat = load(flats, (position * slots + slot) * LANES)
            scale = (one - kept) / (one + others * flat)
            floor, slope = scale * flat, scale * (one - flat) / total
            shift, other = divmod(position + moves[slot], length)
            target = (other * slots + (slot ^ 1)) * width
            for at in range(0, width, LANES):
                message = floor + slope * load(rows, cavity + at)
                _fetch(inbox, target + (ahead - position) * slots * width + at)
                if shift == 0:
                    store(inbox, target + at, message + kept * load(inbox, target + at))
                    continue
                store(rows, 0, message)
                for lane in range(max(0, -shift), min(LANES, LANES - shift)):
                    cell = target + at + lane + shift
                    inbox[cell] = rows[lane] + damping * inbox[cell]
    return -first(least(fall))
