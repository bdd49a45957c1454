"""Large moves: free a region of variables, and give it its best states with the rest held.

A region grows at random around a seed. Its size, the largest table allowed, and how many states
each variable may choose from are drawn for each move, since no one setting suits all models.
Some moves take all that they can reach and freeze mostly hubs, sparing those that pay for their
state: in a diagnostic network, that trades the diseases present for a few others.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.engines.search.buckets import (
    CELLS,
    COUNT,
    LEVELS_A_BIT,
    STEPS,
    STIFFNESS,
    Buckets,
    plan,
)
from sepset.engines.search.chance import uniform
from sepset.engines.search.elimination import decode, eliminate
from sepset.engines.search.terms import Terms
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import kernel

_FEWEST_BITS, _MOST_BITS = 6, 12
_SMALLEST_REGION, _LARGEST_REGION = 48, 2_000
_TANGLE = 120  # planning costs a variable the square of its degree, so dense regions are kept small
_HUB_SHARE = 0.2
ARENA_CELLS = 1 << 19


class Workspace(NamedTuple):
    buckets: Buckets
    region: Ints
    visits: Ints  # for each variable, the last move whose region held it; then the moves made
    arena: Floats
    total: Floats
    places: Ints

    @classmethod
    def of(cls, terms: Terms) -> "Workspace":
        count = len(terms.link_starts) - 1
        most = min(count, _LARGEST_REGION)
        links = int(np.sort(np.diff(terms.link_starts))[-most:].sum())
        members = min(links * int(np.diff(terms.scope_starts).max(initial=0)), len(terms.slots))
        cells = max(1 << _MOST_BITS, int(np.diff(terms.state_starts).max()))
        return cls(
            Buckets.empty(terms, links + most + 1, members + 48 * most + 1_000),
            np.empty(most, np.int64),
            np.zeros(count + 1, np.int64),
            np.zeros(ARENA_CELLS),
            np.empty(cells),
            np.empty(cells, np.int64),
        )


@kernel
def _grow(
    terms: Terms,
    region: Ints,
    visits: Ints,
    prices: Floats,
    cutoff: float,
    digits: Ints,
    rival: Ints,
    stream: Ints,
) -> int:
    """Fill the region from its first variable with those that have a choice. Return its size."""
    firsts, _, scope_starts, slots, _, _, link_starts, links = terms
    visits[-1] = visits[region[0]] = move = visits[-1] + 1
    size, done, disorder = 1, 0, uniform(stream)
    allowance = _TANGLE * min(len(region), _LARGEST_REGION // 5)
    while done < size < len(region) and allowance > 0:
        turn = done + int((size - done) * uniform(stream) * disorder)
        variable, region[turn] = region[turn], region[done]
        region[done], done = variable, done + 1
        degree = link_starts[variable + 1] - link_starts[variable]
        turn = int(degree * uniform(stream))
        for _ in range(degree):
            turn = turn + 1 if turn + 1 < degree else 0
            factor = slots[links[link_starts[variable] + turn], 2]
            for at in range(scope_starts[factor], scope_starts[factor + 1]):
                other = slots[at, 0]
                if visits[other] == move or size == len(region) or allowance <= 0:
                    continue
                if len(rival) and (rival[other] == digits[other] or visits[other]):
                    continue
                for state in range(firsts[other + 1] - firsts[other]):
                    if state != digits[other] and prices[firsts[other] + state] <= cutoff:
                        region[size], visits[other], size = other, move, size + 1
                        if size > _MOST_BITS:
                            allowance -= min(link_starts[other + 1] - link_starts[other], 50) ** 2
                        break
    return size


@kernel
def make_moves(
    terms: Terms,
    space: Workspace,
    prices: Floats,
    cutoff: float,
    digits: Ints,
    rival: Ints,
    seed: int,
    steps: int,
    noise: float,
    ceiling: float,
    stream: Ints,
) -> int:
    """Change `digits` for about so many steps, with random unary energies of the size `noise`.

    States with low `prices` are tried most, and those above `cutoff` never. With a `rival`,
    each variable from `seed` on may take the rival's state instead; the seed reached is returned.
    """
    buckets, room, visits, arena, total, places = space
    variables, _, _, _, _, tally, choices, biases = buckets
    firsts, count, steps = terms.state_starts, len(digits), steps + tally[STEPS]
    while tally[STEPS] < steps and seed < count:
        bits = _FEWEST_BITS + (_MOST_BITS - _FEWEST_BITS) * uniform(stream)
        size = int(_SMALLEST_REGION * (_LARGEST_REGION / _SMALLEST_REGION) ** uniform(stream))
        most = int(2 ** (1 + (bits / 2 - 1) * uniform(stream)) + 0.5)
        room[0] = int(count * uniform(stream))
        by_hubs = uniform(stream) < _HUB_SHARE
        if by_hubs:
            size = len(room)
        if len(rival):
            room[0], seed, size, bits = seed, seed + 1, len(room), _MOST_BITS
            if rival[room[0]] == digits[room[0]] or visits[room[0]]:
                continue
        region = room[: _grow(terms, room[:size], visits, prices, cutoff, digits, rival, stream)]
        for variable in region:
            first, states = firsts[variable], firsts[variable + 1] - firsts[variable]
            choices[first], chosen = digits[variable], 1
            for state in range(states):
                price = prices[first + state]
                if len(rival):
                    price = 0.0 if state == rival[variable] else np.inf
                if state == digits[variable] or price == np.inf or price > cutoff:
                    continue
                if states > most:
                    price = (price + noise) * uniform(stream) ** 3
                at = chosen  # an insertion sort, of which only the first `most` are kept
                while at > 1 and biases[first + at - 1] > price:
                    choices[first + at] = choices[first + at - 1]
                    biases[first + at], at = biases[first + at - 1], at - 1
                choices[first + at], biases[first + at] = state, price
                chosen = min(most, chosen + 1)
            variables[variable, COUNT] = chosen
            degree = terms.link_starts[variable + 1] - terms.link_starts[variable]
            dearness = biases[first + 1] / cutoff if chosen > 1 and cutoff else 0.0
            stiffness = math.sqrt(degree) * (1 + 4 * min(dearness, 1.0)) * uniform(stream)
            if by_hubs:
                is_paying = terms.unary[first + digits[variable]] > 0
                stiffness *= 0.1 if is_paying else min(degree, 100) ** 3
            variables[variable, STIFFNESS] = 1 + int(1_000 * stiffness)
            tally[STEPS] += 30 + 10 * states
            for at in range(first, first + chosen):
                biases[at] = terms.unary[first + choices[at]] - noise * math.log(
                    1 - uniform(stream)
                )
        fits = plan(terms, buckets, region, digits, int(bits * LEVELS_A_BIT), True)
        if fits and tally[CELLS] + 2 <= len(arena):
            eliminate(terms, buckets, 0, size << 40, ceiling, arena, total, places)
            decode(terms, buckets, ceiling, arena, digits)
    return seed
