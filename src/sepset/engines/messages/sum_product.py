"""A node's turn in belief propagation on a pairwise field: it sends a message along every edge.

    message to q (b) = sum over a of potential(a, b) * own(a) * the others' messages (a)

The others' product is that of the slots before and the slots after, so nothing is divided. Plain
numbers are used where the energies cannot make them underflow, and otherwise logs.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.engines.messages.field_graph import Field, FieldGraph, edge_at, pair_energy, slots_of
from sepset.engines.messages.log_sums import log_total, normalize_logs
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import kernel

MILD_REPULSION = -8.0  # past this, subtracting from a flat table's sum would lose digits


class Mail(NamedTuple):
    own: Floats  # (n, K): the unary potentials, or their logs
    inbox: Floats  # (slots, K): the message that arrives at each slot
    beliefs: Floats  # (n, K): the probabilities at the last visit


class Potentials(NamedTuple):
    """Each table's potentials at the weight that was last asked for."""

    weights: Floats  # (T,)
    tables: Floats  # (T, K, K); if a table is banded, just its first row up to the flat part


class NodeMessages:
    """The messages of any field, sent one node at a time."""

    def __init__(self, field: Field, in_logs: bool) -> None:
        self.field, self._in_logs, graph = field, in_logs, field.graph
        self.slowness = 4.0 if in_logs else 1.0
        with np.errstate(under="ignore"):
            own = -graph.unary if in_logs else np.exp(-graph.unary)
        inbox = np.full((field.slot_count, own.shape[1]), 0.0 if in_logs else 1.0)
        self._mail = Mail(own, inbox, np.zeros(own.shape))
        self._floor = _deepest_log(field) if in_logs else 0.0
        # Where each edge has a table of its own, threads can share one cache.
        self._shared = self._new_cache() if len(graph.tables) > max(1, len(graph.steps)) else None

    def visit(self, nodes: Ints, damping: float) -> float:
        """Returns the greatest change in a belief, which is infinite if a node has no label."""
        graph = self.field.graph
        rows = np.empty((self.field.degree + 4, graph.unary.shape[1]))
        if self._in_logs:
            return _send_logs(graph, self._mail, nodes, damping, self._floor, rows)
        return _send(graph, self._mail, nodes, damping, self._shared or self._new_cache(), rows)

    def inbox(self) -> Floats:
        """The message that arrives at each slot."""
        return self._mail.inbox

    def heard(self) -> Floats:
        """The product of the messages that arrive at each node, (n, K); in logs, their sum."""
        graph, inbox = self.field.graph, self._mail.inbox
        combine: np.ufunc = np.add if self._in_logs else np.multiply
        if len(graph.steps):
            by_node = inbox.reshape(len(graph.unary), -1, inbox.shape[1])
            return np.asarray(combine.reduce(by_node, axis=1))
        heard = np.full(graph.unary.shape, float(combine.identity))
        joined = np.diff(graph.slot_starts) > 0
        heard[joined] = combine.reduceat(inbox, graph.slot_starts[:-1][joined])
        return heard

    def _new_cache(self) -> Potentials:
        tables = self.field.graph.tables
        return Potentials(np.zeros(len(tables)), np.empty(tables.shape))


def _deepest_log(field: Field) -> float:
    """No label on a tree is less likely than this, unless it is impossible."""
    unary, weights, tables = (
        float(np.abs(part).max(initial=0, where=np.isfinite(part)))
        for part in (field.graph.unary, field.graph.weights, field.graph.tables)
    )
    count, labels = field.graph.unary.shape
    return -min(1e302, count * (unary + labels) + field.slot_count * weights * tables)


@kernel
def _exponentiate(graph: FieldGraph, table: int, weight: float, band: int, into: Floats) -> None:
    energies, labels = graph.tables[table], len(into)
    if band >= 0:
        flat = math.exp(-weight * (energies[0, labels - 1] - energies[0, 0]))
        into[0, 0], into[0, labels - 1] = 1.0 - flat, flat
        for gap in range(1, band + 1):
            into[0, gap] = math.exp(-weight * (energies[0, gap] - energies[0, 0])) - flat
        return
    for a in range(labels):
        for b in range(labels):
            into[a, b] = math.exp(-weight * (energies[a, b] - energies[0, 0]))


@kernel
def _send(
    graph: FieldGraph, mail: Mail, nodes: Ints, damping: float, cache: Potentials, rows: Floats
) -> float:
    own, inbox, beliefs = mail
    labels, change = own.shape[1], 0.0
    before, cavity, out, after = rows[0], rows[1], rows[2], rows[3:]
    for node in nodes:
        first, degree = slots_of(graph, node)
        for a in range(labels):
            after[degree, a], before[a] = own[node, a], 1.0
        for nth in range(degree - 1, -1, -1):
            for a in range(labels):
                after[nth, a] = after[nth + 1, a] * inbox[first + nth, a]
        total = 0.0
        for a in range(labels):
            total += after[0, a]
        total = 1 / total
        for a in range(labels):
            change = max(change, abs(after[0, a] * total - beliefs[node, a]))
            beliefs[node, a] = after[0, a] * total
        for nth in range(degree):
            weight, table, axis, _, mate = edge_at(graph, node, first, nth)
            if weight == 0:
                continue
            total = 0.0
            for a in range(labels):
                cavity[a] = before[a] * after[nth + 1, a]
                before[a] *= inbox[first + nth, a]
                total += cavity[a]
            band, potentials = graph.radii[table], cache.tables[table]
            if (
                weight * (graph.tables[table, 0, labels - 1] - graph.tables[table, 0, 0])
                < MILD_REPULSION
            ):
                band = -1
            if cache.weights[table] != weight:
                cache.weights[table] = weight
                _exponentiate(graph, table, weight, band, potentials)
            if band >= 0:
                flat, peak = total * potentials[0, labels - 1], potentials[0, 0]
                for b in range(labels):
                    out[b] = flat + peak * cavity[b]
                for gap in range(1, band + 1):
                    peak, higher, later = potentials[0, gap], cavity[gap:], out[gap:]
                    for b in range(labels - gap):
                        out[b] += peak * higher[b]
                    for b in range(labels - gap):
                        later[b] += peak * cavity[b]
            elif axis:
                for b in range(labels):
                    total = 0.0
                    for a in range(labels):
                        total += potentials[b, a] * cavity[a]
                    out[b] = total
            else:
                for b in range(labels):
                    out[b] = 0.0
                for a in range(labels):
                    peak = cavity[a]
                    for b in range(labels):
                        out[b] += peak * potentials[a, b]
            total = 0.0
            for b in range(labels):
                total += out[b]
            total = (1 - damping) / total
            for b in range(labels):
                inbox[mate, b] = total * out[b] + damping * inbox[mate, b]
    return change


@kernel
def _send_logs(
    graph: FieldGraph, mail: Mail, nodes: Ints, damping: float, floor: float, rows: Floats
) -> float:
    (own, inbox, beliefs), tables = mail, graph.tables
    labels, change = own.shape[1], 0.0
    before, cavity, out, after = rows[0], rows[1], rows[2], rows[3:]
    for node in nodes:
        first, degree = slots_of(graph, node)
        for a in range(labels):
            after[degree, a], before[a] = own[node, a], 0.0
        for nth in range(degree - 1, -1, -1):
            for a in range(labels):
                after[nth, a] = after[nth + 1, a] + inbox[first + nth, a]
        terms = after[0]
        if not normalize_logs(terms):
            return math.inf
        for a in range(labels):
            belief = math.exp(terms[a])
            change = max(change, abs(belief - beliefs[node, a]))
            beliefs[node, a] = belief
        for nth in range(degree):
            weight, table, axis, _, mate = edge_at(graph, node, first, nth)
            if weight == 0:
                continue
            for a in range(labels):
                cavity[a] = before[a] + after[nth + 1, a]
                before[a] += inbox[first + nth, a]
            normalize_logs(cavity)
            if graph.radii[table] == 0 and weight > 0:  # Potts: stay, or draw any label
                flat = -weight * (tables[table, 0, 1] - tables[table, 0, 0])
                peak = math.log(-math.expm1(flat)) if flat else -math.inf
                for b in range(labels):
                    high, low = max(flat, peak + cavity[b]), min(flat, peak + cavity[b])
                    out[b] = high + math.log1p(math.exp(low - high)) if low > high - 40 else high
            else:
                for b in range(labels):
                    for a in range(labels):
                        terms[a] = cavity[a] - pair_energy(tables, weight, table, axis, a, b)
                    out[b] = log_total(terms)
            if not normalize_logs(out):
                return math.inf
            for b in range(labels):
                log = out[b]
                if log > -math.inf:
                    # Round a loop, certainty feeds on itself, and would overflow to a false zero.
                    log = max(log, floor)
                    if damping:
                        log += damping * (inbox[mate, b] - log)
                inbox[mate, b] = log
    return change
