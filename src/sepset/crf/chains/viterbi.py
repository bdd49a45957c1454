"""The best labellings of a chain, by the recurrence

    best[t, b] = costs[t, b] + the least over a of best[t - 1, a] + steps[a, b]

For the k best, each label keeps its k cheapest ways in, merged from its predecessors' lists.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.crf.chains.forward_backward import Steps
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import expect_work, kernel
from sepset.runtime.lanes import LANES, first, least, lesser, load, spread, store
from sepset.runtime.limits import require_bytes

NO_LABEL = -1

_STEPS_A_CALL = 1 << 25


class _Lists(NamedTuple):
    costs: Floats  # (2, K, k + 1): by the token's parity. Each list ends in infinity
    sources: NDArray[np.int64]  # (tokens, K, k): the previous label * k + its rank
    heads: Ints  # (K,)


@kernel
def best_paths(costs: Floats, bounds: Ints, steps: Steps, out: Ints) -> None:
    """`costs` is overwritten. A sentence with no labelling is filled with NO_LABEL."""
    labels, width, moves = steps.labels, steps.width, steps.costs
    for sentence in range(len(bounds) - 1):
        begin, end, possible = bounds[sentence], bounds[sentence + 1], True
        for token in range(begin + 1, end):
            before, row = costs[(token - 1) * width :], token * width
            floor = spread(costs, math.inf)
            for lane in range(0, width, LANES):
                best = spread(costs, math.inf)
                for a in range(labels):
                    best = lesser(spread(costs, before[a]) + load(moves, a * width + lane), best)
                best = best + load(costs, row + lane)
                store(costs, row + lane, best)
                floor = lesser(best, floor)
            floor = least(floor)
            possible = first(floor) < math.inf
            if not possible:
                break
            for lane in range(row, row + width, LANES):
                store(costs, lane, load(costs, lane) - floor)
        for token in range(end - 1, begin - 1, -1):
            own, lowest, label = costs[token * width :], math.inf, NO_LABEL
            for a in range(labels if possible else 0):
                cost = own[a] + (moves[a * width + out[token + 1]] if token < end - 1 else 0.0)
                if cost < lowest:
                    lowest, label = cost, a
            out[token] = label


def ranked_paths(costs: Floats, steps: Steps, k: int) -> tuple[Ints, Floats]:
    """One sentence's k cheapest labellings and their costs, or all if there are fewer."""
    labels, length = steps.labels, len(costs) // steps.width
    if not length:
        return np.empty((1, 0), np.int64), np.zeros(1)
    k = min(k, labels ** min(length, 64))
    require_bytes(8 * (length + 4) * (labels + 3) * k, f"Listing the {k:,} best labellings")
    expect_work(length * labels * labels * k)
    lists = _Lists(
        np.full((2, labels, k + 1), np.inf),
        np.zeros((length, labels, k), np.int64),
        np.zeros(labels, np.int64),
    )
    lists.costs[0, :, 0] = costs[:labels]
    stride = max(1, _STEPS_A_CALL // (labels * labels * k))
    for token in range(1, length, stride):
        _extend(costs, steps, token, min(length, token + stride), lists)
    final = lists.costs[(length - 1) % 2, :, :k].ravel()
    ends = np.argsort(final, kind="stable")[:k]
    ends = ends[final[ends] < np.inf]
    paths = np.empty((len(ends), length), np.int64)
    _trace(lists.sources, ends, paths)
    return paths, final[ends]


@kernel
def _extend(costs: Floats, steps: Steps, begin: int, end: int, lists: _Lists) -> None:
    labels, width, heads, k = steps.labels, steps.width, lists.heads, lists.sources.shape[2]
    for token in range(begin, end):
        before, after = lists.costs[1 - token % 2], lists.costs[token % 2]
        for b in range(labels):
            for a in range(labels):
                heads[a] = 0
            for rank in range(k):
                lowest, source = math.inf, 0
                for a in range(labels):
                    cost = before[a, heads[a]] + steps.costs[a * width + b]
                    if cost < lowest:
                        lowest, source = cost, a
                after[b, rank] = lowest + costs[token * width + b]
                lists.sources[token, b, rank] = source * k + heads[source]
                heads[source] += 1


@kernel
def _trace(sources: Ints, ends: Ints, paths: Ints) -> None:
    k = sources.shape[2]
    for path in range(len(ends)):
        at = ends[path]
        for token in range(len(sources) - 1, -1, -1):
            paths[path, token] = at // k
            at = sources[token, at // k, at % k]
