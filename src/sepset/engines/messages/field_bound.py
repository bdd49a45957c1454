"""An upper bound on the ln Z of a field of any size: mini-buckets of one edge each, in one sweep.

A node with d edges to nodes that are still to go gives each of them 1/d of its energy and the
weight 1/d. On a tree d is one, and the bound is exact.
"""

import math

import numpy as np

from sepset.engines.messages.field_graph import Field, FieldGraph, edge_at, pair_energy, slots_of
from sepset.engines.messages.log_sums import log_total
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.kernels import expect_work, kernel

_CELLS_A_CALL = 4_000_000


def edgewise_bound(field: Field) -> float:
    graph, order = field.graph, field.order[::-1].copy()
    logs, gone = -graph.unary, np.zeros(len(order), np.bool_)
    cells = (field.slot_count + len(order)) * logs.shape[1] ** 2
    expect_work(cells)
    parts = np.array_split(order, 1 + cells // _CELLS_A_CALL)
    terms = np.empty(logs.shape[1])
    return math.fsum(_eliminate(graph, nodes, logs, gone, terms) for nodes in parts)


@kernel
def _eliminate(graph: FieldGraph, nodes: Ints, logs: Floats, gone: Flags, terms: Floats) -> float:
    labels, total = logs.shape[1], 0.0
    for node in nodes:
        first, degree = slots_of(graph, node)
        gone[node], parts, mass = True, 0, log_total(logs[node])
        if mass == -math.inf:
            return mass
        total += mass
        for nth in range(degree):
            weight, _, _, other, _ = edge_at(graph, node, first, nth)
            parts += weight != 0 and not gone[other]
        for nth in range(degree):
            weight, table, axis, other, _ = edge_at(graph, node, first, nth)
            if weight != 0 and not gone[other]:
                for b in range(labels):
                    for a in range(labels):
                        energy = pair_energy(graph.tables, weight, table, axis, a, b)
                        terms[a] = logs[node, a] - mass - parts * energy
                    logs[other, b] += log_total(terms) / parts
    return total
