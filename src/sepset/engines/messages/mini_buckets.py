"""Mini-buckets: variable elimination that splits any bucket whose table would be too large.

Each part of a bucket is a cluster, which sums out its own copy of the variable and sends the result
to a later cluster. This module lays the clusters out; `join_graph` fills them with numbers.
"""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np

from sepset.core.packed import grouped, starts_of
from sepset.engines.log_model import LogModel
from sepset.engines.messages.bucket_orders import Part, partition
from sepset.runtime.arrays import Flags, Ints

NOWHERE = -1


class Clusters(NamedTuple):
    """In order of elimination. A scope ends with what its bucket shares, its variable last."""

    sizes: Ints  # (n,), of the variables
    variables: Ints  # (B,): the one that each bucket eliminates
    bucket_starts: Ints  # (B + 1,): its clusters
    shared: Ints  # (B,): how many variables are in all of them
    scope_starts: Ints  # (C + 1,)
    scopes: Ints
    table_starts: Ints  # (C + 1,)
    message_starts: Ints  # (C + 1,): a message is over the scope without its last variable
    parents: Ints  # (C,): where the message goes; NOWHERE if it is a constant
    child_starts: Ints  # (C + 1,)
    children: Ints
    homes: Ints  # (m,): the cluster of each factor; NOWHERE if it is a constant

    @property
    def cells(self) -> int:
        return int(self.table_starts[-1])

    @property
    def splits(self) -> int:
        return len(self.parents) - len(self.variables)


def clusters_of(model: LogModel, order: Ints, max_cells: int, barren: Flags) -> Clusters:
    """No cluster has over `max_cells` cells, unless one of the model's own tables has."""
    sizes, scopes, starts = model.sizes.tolist(), model.scopes.tolist(), model.scope_starts.tolist()
    ranks = dict(zip(order.tolist(), range(len(order)), strict=True))
    factors = len(starts) - 1
    # A table's member is its factor, or for a message, the number of factors plus its cluster.
    buckets: dict[int, list[Part]] = {variable: [] for variable in ranks}

    def place(scope: set[int], member: int) -> None:
        if scope:
            buckets[min(scope, key=ranks.__getitem__)].append(Part(scope, [member]))

    for factor in range(factors):
        # A barren variable with one state left has a table of ones.
        if factor >= len(barren) or not barren[factor] or sizes[factor] > 1:
            place(set(scopes[starts[factor] : starts[factor + 1]]), factor)
    laid: list[list[int]] = []
    counts, depths, members, owners = [], [], [], []
    for variable in ranks:
        parts = partition(buckets.pop(variable), sizes, max_cells)
        shared = set.intersection(*(part.scope for part in parts))
        ending = [*sorted(shared - {variable}), variable]
        counts.append(len(parts))
        depths.append(len(shared))
        for scope, own in parts:
            members += own
            owners += [len(laid)] * len(own)
            if not barren[variable]:  # or its table sums to one, whatever its parents' states
                place(scope - {variable}, factors + len(laid))
            laid.append([*sorted(scope - shared), *ending])
    homes = np.full(factors + len(laid), NOWHERE)
    homes[members] = owners
    parents = homes[factors:]
    cells = np.array([math.prod(sizes[each] for each in scope) for scope in laid], np.int64)
    senders = np.flatnonzero(parents != NOWHERE)
    child_starts, by_parent = grouped(parents[senders], len(laid))
    return Clusters(
        model.sizes,
        order,
        starts_of(counts),
        np.array(depths, np.int64),
        starts_of([len(scope) for scope in laid]),
        np.fromiter(chain.from_iterable(laid), np.int64),
        starts_of(cells),
        starts_of(cells // np.repeat(model.sizes[order], counts)),
        parents,
        child_starts,
        senders[by_parent],
        homes[:factors],
    )
