"""The order in which to visit variables, which solves a tree in two sweeps, and what each costs."""

import numpy as np

from sepset.engines.log_model import LogModel
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import expect_work, kernel


def breadth_first(starts: Ints, neighbours: Ints) -> Ints:
    """The nodes of a graph from a far corner outwards, one component after another."""
    count = len(starts) - 1
    expect_work(2 * (count + len(neighbours)))
    order = np.empty(count, np.int64)
    _search(starts, neighbours, np.zeros(count, np.int64), order)
    return order


def variables_outwards(model: LogModel) -> Ints:
    """The variables breadth first. On a tree, each comes after its parent."""
    count = len(model.sizes)
    starts = np.concatenate([model.link_starts, model.scope_starts[1:] + len(model.links)])
    order = breadth_first(starts, np.concatenate([count + model.owners[model.links], model.scopes]))
    return order[order < count]


def steps_by_variable(model: LogModel) -> Floats:
    """What it costs to sum each of a variable's tables on to it."""
    steps = np.diff(model.table_starts) * np.diff(model.scope_starts)
    return (np.bincount(model.scopes, steps[model.owners], len(model.sizes)) + model.sizes) * 1.0


@kernel
def _search(starts: Ints, neighbours: Ints, visits: Ints, order: Ints) -> None:
    placed = 0
    for seed in range(len(order)):
        if visits[seed]:
            continue
        start = reached = seed
        for attempt in range(1, 3):  # the second search starts where the first ended
            order[placed], visits[start] = start, attempt
            done, reached = placed, placed + 1
            while done < reached:
                for other in neighbours[starts[order[done]] : starts[order[done] + 1]]:
                    if visits[other] < attempt:
                        order[reached], visits[other] = other, attempt
                        reached += 1
                done += 1
            start = order[reached - 1]
        placed = reached
