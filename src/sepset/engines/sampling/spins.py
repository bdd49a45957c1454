"""Gibbs sampling of a field with two labels and any couplings, several spins at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.core.packed import Evidence
from sepset.core.pairwise import Pairwise
from sepset.engines.sampling import lattices
from sepset.engines.sampling.chains import NO_TICKET, Sweeps, next_ticket
from sepset.engines.sampling.links import (
    FieldMoves,
    coloured,
    cut_into_pieces,
    links_of,
)
from sepset.engines.sampling.lots import quick_exp
from sepset.engines.sampling.runs import (
    LATER,
    LINK,
    POSITION,
    Runs,
    flip_weight,
    fold_lanes,
    log_odds,
    runs_of,
)
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import inline_kernel, kernel
from sepset.runtime.streams import random_word, uniform

_TILE = 512  # spins whose sums stay in the nearest cache
_SPINS_A_PIECE = 16 * _TILE
_SLOW_STEPS = 12  # what a lattice pays for a node that is not usual


class SpinMoves(FieldMoves):
    """Every energy must be finite."""

    dtype, most_lanes = np.uint8, 16

    def __init__(self, field: Pairwise, evidence: Evidence) -> None:
        super().__init__(field, evidence)
        links, count = links_of(self.field), len(field.unary)
        colours, order, self._starts = coloured(links)
        self.places = np.empty(count, np.int64)
        self.places[order] = np.arange(count)
        runs, constant = runs_of(links, self.edge_count, colours, order, self.places)
        self.log_start -= constant
        self._lattice, unusual = lattices.lattice_of(runs)
        overhead = 0.3 * (len(runs.bounds) + int(runs.bounds[-1, LINK]))
        in_bytes, in_floats = 0.25 * count + _SLOW_STEPS * unusual, count + 0.25 * self.edge_count
        self._in_bytes, self.steps = in_bytes < in_floats, overhead + min(in_bytes, in_floats)

    def stages(self, lanes: int) -> Sequence[int]:
        spins = lattices.TILE * lattices.TILES_A_PIECE if self._in_bytes else _SPINS_A_PIECE
        self._pieces, stages = cut_into_pieces(self._starts, spins // lanes)
        positions = self._lattice.runs.bounds[:, POSITION]
        self._firsts = np.searchsorted(positions, self._pieces, "right") - 1
        return stages

    def sweep(self, sweeps: Sweeps) -> None:
        if self._in_bytes:
            lattices.sweep_lattice(self._lattice, self._pieces, self._firsts, sweeps)
        else:
            _sweep(self._lattice.runs, self._pieces, self._firsts, sweeps, np.empty((3, _TILE + 8)))


@inline_kernel
def _add_links(
    runs: Runs, first: int, last: int, states: NDArray[Any], lanes: int, shift: int, sums: Floats
) -> None:
    if len(sums) == 1:  # a vector loop would take longer to set up
        for link in range(first, last):
            sums[0] += runs.couplings[link] * states[np.uint64(runs.others[link] * lanes + shift)]
        return
    for link in range(first, last):
        weight, others = runs.couplings[link], states[runs.others[link] * lanes + shift :]
        for at in range(len(sums)):
            sums[at] += weight if others[at] else 0.0


@kernel
def _sweep(runs: Runs, pieces: Ints, firsts: Ints, sweeps: Sweeps, scratch: Floats) -> None:
    gaps, bounds, states, lanes = runs.gaps, runs.bounds, sweeps.states, sweeps.lanes
    # Each edge counts towards the energy when its later end is drawn.
    settled, pending, energies = scratch[0], scratch[1], scratch[2]
    ticket = next_ticket(sweeps, NO_TICKET)
    while ticket != NO_TICKET:
        sweep, piece = divmod(ticket, len(sweeps.waits))
        beta, stream = sweeps.betas[sweep], random_word(sweeps.key, sweeps.tick + sweep)
        run, longest = firsts[piece], min(_TILE, (pieces[piece + 1] - pieces[piece]) * lanes)
        for at in range(longest):
            energies[at] = 0.0
        for start in range(pieces[piece], pieces[piece + 1], _TILE // lanes):
            end = min(start + _TILE // lanes, pieces[piece + 1])
            own, own_gaps = states[start * lanes : end * lanes], gaps[start:end]
            for at in range(len(own)):
                pending[at] = 0.0
            for node in range(len(own_gaps) if lanes == 1 else 0):
                settled[node] = own_gaps[node]
            for node in range(len(own_gaps) if lanes > 1 else 0):
                sums, gap = settled[node * lanes :], own_gaps[node]
                for at in range(lanes):
                    sums[at] = gap
            low = start
            while low < end:
                high = min(end, bounds[run + 1, POSITION])
                shift, later = (low - bounds[run, POSITION]) * lanes, bounds[run, LATER]
                a, b = (low - start) * lanes, (high - start) * lanes
                _add_links(runs, bounds[run, LINK], later, states, lanes, shift, settled[a:b])
                _add_links(runs, later, bounds[run + 1, LINK], states, lanes, shift, pending[a:b])
                low, run = high, run + int(high == bounds[run + 1, POSITION])
            for at in range(len(own)):
                was = own[at] != 0
                odds = quick_exp(log_odds(beta * (settled[at] + pending[at]), was))
                total = flip_weight(odds, sweeps.restless)
                own[at] = now = was != (uniform(stream, start * lanes + at) * total < odds)
                energies[at] += settled[at] if now else 0.0
            if len(sweeps.trace):
                kept = sweeps.trace[sweep, start * lanes :]
                for at in range(len(own)):
                    kept[at] = own[at]
        fold_lanes(energies[:longest], sweeps.energies[sweep, piece])
        ticket = next_ticket(sweeps, ticket)
