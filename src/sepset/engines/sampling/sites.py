"""Gibbs sampling of a pairwise field with any number of labels, one node at a time."""

import math
from collections.abc import Sequence

import numpy as np

from sepset.core.packed import Evidence
from sepset.core.pairwise import Pairwise
from sepset.engines.sampling.chains import NO_TICKET, STEPS_A_PIECE, Sweeps, next_ticket
from sepset.engines.sampling.links import (
    ABSENT,
    FieldMoves,
    Links,
    coloured,
    cut_into_pieces,
    degree,
    link,
    links_of,
)
from sepset.engines.sampling.lots import accumulate, chosen
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import kernel
from sepset.runtime.streams import random_word, uniform


class SiteMoves(FieldMoves):
    """Where pairs are forbidden, some label must be allowed everywhere and beside anything."""

    def __init__(self, field: Pairwise, evidence: Evidence) -> None:
        super().__init__(field, evidence)
        count, labels = field.unary.shape
        self.steps = count * (12 + 5 * labels) + self.edge_count * (6 + labels)
        self._links = links_of(self.field)
        self._colours, self._order, starts = coloured(self._links)
        length = 1 + STEPS_A_PIECE * count // self.steps
        self._pieces, self._stages = cut_into_pieces(starts, int(length))

    def stages(self, lanes: int) -> Sequence[int]:
        return self._stages

    def sweep(self, sweeps: Sweeps) -> None:
        scratch = np.empty((2, self.field.unary.shape[1] + 8))
        _sweep(self._links, self._colours, self._order, self._pieces, sweeps, scratch)


@kernel
def _sweep(
    links: Links, colours: Ints, order: Ints, pieces: Ints, sweeps: Sweeps, scratch: Floats
) -> None:
    unary, tables, states = links.field.unary, links.field.tables, sweeps.states
    labels, ceiling = unary.shape[1], sweeps.ceiling
    # Each edge counts towards the energy when its later end is drawn.
    settled, row = scratch[0, :labels], scratch[1, :labels]
    ticket = next_ticket(sweeps, NO_TICKET)
    while ticket != NO_TICKET:
        sweep, piece = divmod(ticket, len(sweeps.waits))
        beta, stream = sweeps.betas[sweep], random_word(sweeps.key, sweeps.tick + sweep)
        energy = 0.0
        for node in order[pieces[piece] : pieces[piece + 1]]:
            for label in range(labels):
                settled[label], row[label] = unary[node, label], 0.0
            for slot in range(degree(links, node)):
                other, weight, table, axis = link(links, node, slot)
                if other != ABSENT:
                    sums, state = settled if colours[other] < colours[node] else row, states[other]
                    for label in range(labels):
                        entry = tables[table, state, label] if axis else tables[table, label, state]
                        sums[label] += min(weight * entry, ceiling)
            for label in range(labels):
                total = settled[label] + row[label]
                row[label] = beta * total if total < math.inf else total
            accumulate(row)
            states[node] = state = chosen(row, uniform(stream, node))
            energy += settled[state]
            if len(sweeps.trace):
                sweeps.trace[sweep, node] = state
        sweeps.energies[sweep, piece, 0] = energy
        ticket = next_ticket(sweeps, ticket)
