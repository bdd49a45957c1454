"""The search for a cheap elimination order.

No one heuristic wins, so several are tried, then noisy versions of the best. The search stops
when it has cost a fixed share of what the best order will cost to run. Effort is counted in
steps, so the order depends on the problem alone.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.engines.exact import elimination, minors
from sepset.engines.exact.elimination import (
    BY_RANK,
    DONE,
    FEWEST_EDGES,
    LEAST_GROWTH,
    LIGHTEST_EDGES,
    MAX_CELLS,
    NO_FILL,
    OUT_OF_ROOM,
    SMALLEST_TABLE,
)
from sepset.engines.exact.fill_graph import ELIMINATED, WIDTH, Graph, sweep
from sepset.engines.exact.pruning import Problem
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.kernels import expect_work, kernel
from sepset.runtime.streams import uniform
from sepset.runtime.threads import in_parallel

CELLS_PER_STEP = 12  # a step of the search takes about as long as this many cells of a table
FULL_SEARCH, QUICK_SEARCH = 0.12, 0.01  # shares of the running cost

_TRIAL_STEPS = 1_500  # the fixed cost of a trial
_MOST_STEPS = 30_000_000
_RULES = (LEAST_GROWTH, FEWEST_EDGES, LIGHTEST_EDGES, SMALLEST_TABLE)
_PLAIN_TRIALS = 6  # each rule, and two sweeps
_MOST_AT_ONCE = 12
_STEPS_A_THREAD = 100_000
_BEYOND_LUCK = 30 * MAX_CELLS  # noise will not bring such an order within the limit
_CACHED_VARIABLES = 20_000  # in a larger graph, steps wait for memory and count for more


class Order(NamedTuple):
    variables: Ints
    width: int  # the most variables in one table
    cells: float
    stored_cells: float
    largest_table: float


NO_ORDER = Order(np.empty(0, np.int64), 0, math.inf, math.inf, math.inf)


class OrderSearch:
    """A resumable search for orders that take `late` variables last and cost under `limit`."""

    def __init__(self, problem: Problem, late: Flags, limit: float = math.inf) -> None:
        limit = float(limit)
        self.problem, self._late, self._limit = problem, late, limit
        self.best, self._trials = NO_ORDER, 0
        if minors.is_hopeless(problem):
            self.steps, self._settled = len(problem.scopes), True
            return
        expect_work(40 * len(problem.scopes))
        # Variables that add no edge go first in every order, so they are eliminated just once.
        start, ones = Graph.empty(len(late), 2 * len(problem.scopes) + 64), np.ones(len(late))
        scratch = elimination.scratch_for(start)
        while (
            outcome := elimination.connect(start, *problem[2:], problem.sizes, scratch)
        ) == OUT_OF_ROOM:
            start = Graph.empty(len(late), 2 * len(start.links))
        if outcome == DONE:
            outcome = elimination.eliminate(
                start, problem.sizes, late, NO_FILL, ones, limit, scratch
            )
        self._start, self._ones = start, ones
        self._step_weight = min(4, 1 + len(late) // _CACHED_VARIABLES)
        self.steps = start.steps * self._step_weight
        self._settled = outcome != DONE or start.is_finished
        if outcome == DONE and start.is_finished:
            self.best = _order_of(start)

    def improve(self, share: float = FULL_SEARCH, most_trials: float = math.inf) -> Order:
        """Search until the effort reaches this share of the best order's cost."""
        while not self._settled and (count := self._affordable_trials(share, most_trials)):
            # The trials of a round do not see each other, so any number of threads agree.
            before = self.steps
            trials = range(self._trials, self._trials + count)
            threads = 1 + count * self.steps // max(1, self._trials) // _STEPS_A_THREAD
            for order, steps in in_parallel(self._try, trials, threads):
                self.steps += steps
                if order.cells < self.best.cells:
                    self.best = order
            self._trials += count
            expect_work(self.steps - before)
        return self.best

    def _affordable_trials(self, share: float, most_trials: float) -> int:
        done = self._trials
        if done == 0:
            return 1
        if self.best.cells > _BEYOND_LUCK:
            most_trials = min(most_trials, _PLAIN_TRIALS)
        steps_left = min(share * self.best.cells / CELLS_PER_STEP, _MOST_STEPS) - self.steps
        count = steps_left * done / self.steps
        if done == 1 and self.best.cells > MAX_CELLS:  # a sweep may rescue even a huge grid
            count = max(count, 1)
        return int(max(0, min(count, 2 * done, _MOST_AT_ONCE, most_trials - done)))

    def _try(self, trial: int) -> tuple[Order, int]:
        start, limit = self._start, min(self._limit, self.best.cells)
        scratch = elimination.scratch_for(start)
        rule, biases = self._recipe(trial, scratch)
        graph, sizes = start.copy(), self.problem.sizes
        while (
            outcome := elimination.eliminate(graph, sizes, self._late, rule, biases, limit, scratch)
        ) == OUT_OF_ROOM:
            graph = graph.enlarged()
        steps = (graph.steps - start.steps + len(sizes)) * self._step_weight + _TRIAL_STEPS
        return _order_of(graph) if outcome == DONE else NO_ORDER, steps

    def _recipe(self, trial: int, scratch: Ints) -> tuple[int, Floats]:
        """The rule and the biases of a trial."""
        count = len(self._ones)
        if trial == 1:
            ranks = np.empty(count)
            sweep(self._start, ranks, scratch)
            return BY_RANK, ranks
        if trial == 5:  # as declared, which is often by rows or by time
            return BY_RANK, np.arange(1.0, count + 1)
        if trial < _PLAIN_TRIALS:
            return _RULES[max(0, trial - 1)], self._ones
        biases = np.empty(count)
        _add_noise(biases, trial, 0.35 if trial % 2 else 1.0)
        return _RULES[trial % 3], biases


@kernel
def _add_noise(biases: Floats, seed: int, spread: float) -> None:
    for at in range(len(biases)):
        biases[at] = 1.0 + spread * uniform(seed, at)


def _order_of(graph: Graph) -> Order:
    cells, stored, largest = graph.cells.tolist()
    tally = graph.tally.tolist()
    return Order(graph.order[: tally[ELIMINATED]], tally[WIDTH], cells, stored, largest)
