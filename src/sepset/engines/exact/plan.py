"""Plans: a tree for one problem, sized before any table is allocated."""

from enum import Enum
from typing import NamedTuple

import numpy as np

from sepset.core.results import Cost
from sepset.engines.exact import layout, rotation, tree
from sepset.engines.exact.ordering import Order
from sepset.engines.exact.pieces import room_for_copies
from sepset.engines.exact.pruning import Problem
from sepset.engines.exact.tree import Tree
from sepset.runtime.arrays import Flags
from sepset.runtime.kernels import expect_work


class Goal(Enum):
    JOINT = "the table over the late variables; with none, Z"
    MARGINALS = "the posterior of each wanted variable"
    BEST = "the best states of the late variables, with the others summed out"


class Plan(NamedTuple):
    tree: Tree
    arena_cells: int
    copies: int  # where the tables end, and the room for the copies of pieces begins
    longest_block: int
    cost: Cost


def build_plan(problem: Problem, order: Order, goal: Goal, late: Flags, wanted: Flags) -> Plan:
    count = len(problem.sizes)
    expect_work(60 * (len(problem.factors) + len(order.variables)))
    most_steps = len(problem.factors) + len(order.variables) + 1
    # The root of a joint may be wider than any table that the order eliminates from.
    width = max(order.width, np.count_nonzero(late) if goal is Goal.JOINT else 0)
    nodes = np.empty((2 * most_steps + 1, tree.COLUMNS), np.int64)
    scopes = np.empty(len(problem.scopes) + most_steps * width, np.int64)
    scratch = np.empty(4 * count + 16, np.int64)
    total = tree.grow(problem, order.variables, late, goal is Goal.JOINT, nodes, scopes, scratch)
    # Sums must stay ahead of maxima, and a sample is cheapest drawn a few variables at a time.
    may_rotate = order.largest_table >= rotation.LARGE_TABLE and (
        goal is not Goal.BEST or late.all()
    )
    if may_rotate and (widest := rotation.rotate(nodes[:total], scopes, problem.sizes)):
        old, nodes, width = nodes[:total], np.empty_like(nodes), max(width, widest)
        scopes = np.empty(len(problem.scopes) + most_steps * width, np.int64)
        kept, room = late & (goal is Goal.JOINT), np.empty(2 * count + total, np.int64)
        tree.regrow(problem, kept, old, nodes, scopes, room)
    grown = Tree(
        nodes[:total],
        scopes,
        np.empty((total // 2 * width, layout.AXIS_COLUMNS), np.int64),
        np.empty(total, np.int64),
        np.empty((count, 2), np.int64),
    )
    draft = np.empty((width, layout.AXIS_COLUMNS + 1), np.int64)
    longest_block = layout.nest_loops(grown, problem.sizes, scratch, draft)
    layout.find_homes(grown, wanted)
    arena_cells, cells, largest = layout.place_tables(
        grown, goal is not Goal.JOINT, goal is not Goal.BEST, np.empty((4, total), np.int64)
    )
    copies = int(arena_cells)
    arena_cells = copies + room_for_copies(int(cells))
    cost = Cost(int(cells), int(largest), 8 * arena_cells)
    return Plan(grown, arena_cells, copies, int(longest_block), cost)
