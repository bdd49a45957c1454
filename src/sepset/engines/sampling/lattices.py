"""Gibbs sampling of two labels where nearly all nodes are alike, with a byte for each spin.

Such a node's chance of a flip depends only on its label and how many neighbours have the label 1,
so it comes from a short table. One random byte settles 255 draws in 256; the rest go on to further
bits, so no precision is lost. Other nodes, such as those on a border, are drawn one by one.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sepset.engines.sampling.chains import NO_TICKET, Sweeps, next_ticket
from sepset.engines.sampling.runs import (
    LATER,
    LINK,
    POSITION,
    Runs,
    flip_weight,
    fold_lanes,
    log_odds,
)
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.kernels import inline_kernel, kernel
from sepset.runtime.streams import random_word, uniform

Bytes: TypeAlias = NDArray[np.uint8]

TILE, TILES_A_PIECE = 2048, 16

_COUNTS = 7  # of neighbours with the label 1: from none to six
_DRAWN = 64  # as a count: the node is not usual, and has been drawn already
_BOND = 2 * TILES_A_PIECE  # in a tally of ones and bonds, the unit of the bonds


class Lattice(NamedTuple):
    runs: Runs
    is_usual: Flags  # for each run
    gap: float
    coupling: float


class Scratch(NamedTuple):
    bytes: Bytes  # (4, TILE): noise, ties, and the counts in earlier and in later colours
    words: Ints  # the same memory
    tallies: NDArray[np.uint16]
    energies: Floats
    chances: Floats  # (2, _COUNTS): 256 times the chance of a flip
    marks: Bytes  # the same, rounded down


def lattice_of(runs: Runs) -> tuple[Lattice, int]:
    """With the middle gap and coupling as the usual ones; and how many nodes are not usual."""
    bounds, couplings = runs.bounds, runs.couplings[: runs.bounds[-1, LINK]]
    gap, coupling = _middle(runs.gaps), _middle(couplings)
    odd_links = np.concatenate([[0], np.cumsum(couplings != coupling)])
    is_usual = np.logical_and.reduceat(runs.gaps == gap, bounds[:-1, POSITION])
    is_usual &= (np.diff(odd_links[bounds[:, LINK]]) == 0) & (np.diff(bounds[:, LINK]) < _COUNTS)
    return Lattice(runs, is_usual, gap, coupling), int(
        np.diff(bounds[:, POSITION])[~is_usual].sum()
    )


def _middle(values: Floats) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2]) if len(values) else 0.0


def sweep_lattice(lattice: Lattice, pieces: Ints, firsts: Ints, sweeps: Sweeps) -> None:
    words, tables = np.empty((4, TILE // 8 + 8), np.int64), (2, _COUNTS)
    sums = np.empty(TILE, np.uint16), np.empty(TILE), np.empty(tables), np.empty(tables, np.uint8)
    _sweep(lattice, pieces, firsts, sweeps, Scratch(words.view(np.uint8), words, *sums))


@inline_kernel
def _count_ones(others: Ints, states: NDArray[Any], lanes: int, shift: int, counts: Bytes) -> None:
    for link in range(0, len(others) - 1, 2):
        one, other = (
            states[others[link] * lanes + shift :],
            states[others[link + 1] * lanes + shift :],
        )
        for at in range(len(counts)):
            counts[at] += one[at] + other[at]
    if len(others) % 2:
        one = states[others[-1] * lanes + shift :]
        for at in range(len(counts)):
            counts[at] += one[at]


@kernel
def _draw_each(
    lattice: Lattice, run: int, low: int, high: int, sweeps: Sweeps, ticket: int, stream: int
) -> None:
    """Draw some of a run's nodes, and add the energy that the tallies will miss."""
    (gaps, bounds, others, couplings), states, lanes = lattice.runs, sweeps.states, sweeps.lanes
    sweep, piece = divmod(ticket, len(sweeps.waits))
    for node in range(low, high):
        for lane in range(lanes):
            at, shift = node * lanes + lane, (node - bounds[run, POSITION]) * lanes + lane
            gap = settled = gaps[node]
            for link in range(bounds[run, LINK], bounds[run + 1, LINK]):
                gap += couplings[link] * states[np.uint64(others[link] * lanes + shift)]
                settled = gap if link < bounds[run, LATER] else settled
            odds = math.exp(log_odds(sweeps.betas[sweep] * gap, states[at] != 0))
            states[at] ^= uniform(stream, at) * flip_weight(odds, sweeps.restless) < odds
            sweeps.energies[sweep, piece, lane] += (settled - lattice.gap) * states[at]


@inline_kernel
def _flip(own: Bytes, scratch: Scratch, stream: int, first: int) -> None:
    noise, ties, early, late = (
        scratch.bytes[0],
        scratch.bytes[1],
        scratch.bytes[2],
        scratch.bytes[3],
    )
    marks, words = scratch.marks, scratch.words[1]
    a0, a1, a2, a3, a4, a5, a6 = marks[0]
    b0, b1, b2, b3, b4, b5, b6 = marks[1]
    words[(len(own) - 1) // 8] = 0
    for at in range(len(own)):
        count, was, mark = np.uint8(early[at] + late[at]), own[at] != 0, np.uint8(0)
        mark = (b0 if was else a0) if count == 0 else mark
        mark = (b1 if was else a1) if count == 1 else mark
        mark = (b2 if was else a2) if count == 2 else mark
        mark = (b3 if was else a3) if count == 3 else mark
        mark = (b4 if was else a4) if count == 4 else mark
        mark = (b5 if was else a5) if count == 5 else mark
        mark = (b6 if was else a6) if count == 6 else mark
        own[at], ties[at] = was != (noise[at] < mark), (noise[at] == mark) & (count < _DRAWN)
    found, tied = 0, scratch.words[0]  # listed first, as a branch on each would be mispredicted
    for word in range((len(own) + 7) // 8):
        tied[np.uint64(found)] = word
        found += int(words[word] != 0)
    for word in tied[:found]:
        while words[word]:
            at = 8 * word
            for byte in range(1, 8):
                at = 8 * word + byte if ties[np.uint64(8 * word + byte)] else at
            label, count, ties[at] = own[at], early[at] + late[at], 0
            own[at] ^= (
                uniform(stream, first + at) < scratch.chances[label, count] - marks[label, count]
            )


@kernel
def _sweep(lattice: Lattice, pieces: Ints, firsts: Ints, sweeps: Sweeps, scratch: Scratch) -> None:
    bounds, others = lattice.runs.bounds, lattice.runs.others
    states, lanes, tallies = sweeps.states, sweeps.lanes, scratch.tallies
    noise, early, late = scratch.words[0], scratch.bytes[2], scratch.bytes[3]
    ticket = next_ticket(sweeps, NO_TICKET)
    while ticket != NO_TICKET:
        sweep, piece = divmod(ticket, len(sweeps.waits))
        coarse = random_word(sweeps.key, 2 * (sweeps.tick + sweep))
        fine = random_word(sweeps.key, 2 * (sweeps.tick + sweep) + 1)
        for label in range(2):
            for count in range(_COUNTS):
                gap = sweeps.betas[sweep] * (lattice.gap + count * lattice.coupling)
                odds = math.exp(log_odds(gap, label != 0))
                chance = 256 * odds / flip_weight(odds, sweeps.restless)
                scratch.chances[label, count], scratch.marks[label, count] = (
                    chance,
                    min(255, int(chance)),
                )
        run, longest = firsts[piece], min(TILE, (pieces[piece + 1] - pieces[piece]) * lanes)
        for at in range(longest):
            tallies[at] = 0
        for start in range(pieces[piece], pieces[piece + 1], TILE // lanes):
            low, end = start, min(start + TILE // lanes, pieces[piece + 1])
            own = states[start * lanes : end * lanes]
            for at in range(len(own)):
                early[at] = late[at] = 0
            while low < end:
                high = min(end, bounds[run + 1, POSITION])
                shift, later = (low - bounds[run, POSITION]) * lanes, bounds[run, LATER]
                a, b = (low - start) * lanes, (high - start) * lanes
                if lattice.is_usual[run]:
                    _count_ones(others[bounds[run, LINK] : later], states, lanes, shift, early[a:b])
                    _count_ones(
                        others[later : bounds[run + 1, LINK]], states, lanes, shift, late[a:b]
                    )
                else:
                    _draw_each(lattice, run, low, high, sweeps, ticket, fine)
                    for at in range(a, b):
                        late[at] = _DRAWN
                low, run = high, run + int(high == bounds[run + 1, POSITION])
            for word in range((len(own) + 7) // 8):
                noise[word] = random_word(coarse, start * lanes + word)
            _flip(own, scratch, fine, start * lanes)
            for at in range(len(own)):
                tallies[at] += own[at] * (1 + _BOND * early[at])
            if len(sweeps.trace):
                kept = sweeps.trace[sweep, start * lanes :]
                for at in range(len(own)):
                    kept[at] = own[at]
        energies = scratch.energies[:longest]
        for at in range(longest):
            ones, bonds = tallies[at] % _BOND, tallies[at] // _BOND
            energies[at] = lattice.gap * ones + lattice.coupling * bonds
        fold_lanes(energies, sweeps.energies[sweep, piece])
        ticket = next_ticket(sweeps, ticket)
