"""A model with its evidence applied, as tables of logs over the states that are left.

Logs neither underflow nor overflow, so -inf is always a true zero. Each table is measured from
its greatest entry, and a variable with one state left is in no scope.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.core.packed import UNOBSERVED, Evidence, Packed, starts_of
from sepset.core.pairwise import Pairwise
from sepset.core.tables import energies_of
from sepset.engines.exact import pruning, scaling, support
from sepset.engines.exact.support import Domains, list_cells
from sepset.engines.fields.repacking import packed_entries, packed_of
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.kernels import expect_work, inline_kernel, kernel, subroutine
from sepset.runtime.limits import require_bytes

_BYTES_AN_ENTRY = 64


class LogModel(NamedTuple):
    sizes: Ints  # (n,): the states left to each variable
    state_starts: Ints  # (n + 1,)
    scope_starts: Ints  # (m + 1,)
    scopes: Ints
    table_starts: Ints  # (m + 1,)
    logs: Floats
    owners: Ints  # the factor of each place in `scopes`
    link_starts: Ints  # (n + 1,): variable v stands at the places links[link_starts[v] : ...]
    links: Ints


class Reduced(NamedTuple):
    model: LogModel
    constant: float  # to add to the model's ln Z
    kept: Flags  # for each of the whole model's states, whether it is left
    state_starts: Ints  # of the whole model
    barren: Flags  # (n,): the variables that have no finding at or below them, if it is directed

    def restored(self, entries: Floats, impossible: float) -> Floats:
        """Entries for the states that are left, among those that are not."""
        whole = np.full(len(self.kept), impossible)
        whole[self.kept] = entries
        return whole


def reduced(form: Packed | Pairwise, evidence: Evidence) -> Reduced | None:
    """None if the zeros rule out every state of some variable."""
    entries = len(form.entries) if isinstance(form, Packed) else packed_entries(form)
    require_bytes(_BYTES_AN_ENTRY * entries, "Passing messages")
    packed, offset = (form, 0) if isinstance(form, Packed) else packed_of(form)
    evidence = evidence._replace(states=np.array(evidence.states))
    barren = np.zeros(len(packed.cardinalities), np.bool_)
    if packed.directed:
        found = evidence.states != UNOBSERVED
        found[list(evidence.likelihoods)] = True
        barren = ~pruning.with_ancestors(packed, found)
    packed = _with_likelihoods(packed, evidence)
    logs = scaling.as_logs(packed).entries
    if (domains := _supported(packed, logs, evidence.states)) is None:
        return None
    sizes, _, scope_starts, scopes = pruning.restrict(packed, domains.sizes)
    owners = np.repeat(np.arange(len(packed.is_energy)), np.diff(scope_starts))
    lengths = np.ones(len(packed.is_energy), np.int64)
    np.multiply.at(lengths, owners, sizes[scopes])
    table_starts = starts_of(lengths)
    cells = np.empty(table_starts[-1], np.int64)
    expect_work(len(cells))
    _list_kept_cells(packed, domains, table_starts, cells)
    logs = logs[cells]
    tops = np.maximum.reduceat(logs, table_starts[:-1])
    if np.isneginf(tops).any():
        return None
    logs -= np.repeat(tops, lengths)
    firsts = np.repeat(packed.state_starts[:-1], packed.cardinalities)
    listed = np.arange(len(firsts)) - firsts < np.repeat(sizes, packed.cardinalities)
    kept = np.zeros(len(firsts), np.bool_)
    kept[(firsts + domains.states)[listed]] = True
    links = starts_of(np.bincount(scopes, minlength=len(sizes))), np.argsort(scopes, kind="stable")
    model = LogModel(
        sizes, starts_of(sizes), scope_starts, scopes, table_starts, logs, owners, *links
    )
    return Reduced(model, math.fsum(tops) - offset, kept, packed.state_starts, barren)


def deepest_log(model: LogModel) -> float:
    """No state of a tree is less likely than this, unless it is impossible."""
    finite = np.where(np.isinf(model.logs), 0.0, model.logs)
    spans = np.minimum.reduceat(finite, model.table_starts[:-1])
    return float(spans.sum() - np.log(model.sizes).sum() - 1)


def steps_by_variable(model: LogModel) -> Floats:
    """What it costs to sum each of a variable's tables on to it."""
    steps = np.diff(model.table_starts) * np.diff(model.scope_starts)
    return (np.bincount(model.scopes, steps[model.owners], len(model.sizes)) + model.sizes) * 1.0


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


@inline_kernel
def _greatest(logs: Floats) -> float:
    top = -math.inf
    for at in range(len(logs)):
        top = max(top, logs[at])
    return top


@inline_kernel
def log_total(logs: Floats) -> float:
    """The log of the sum of their exponentials."""
    top = _greatest(logs)
    if top == -math.inf:
        return top
    total = 0.0
    for at in range(len(logs)):
        total += math.exp(logs[at] - top)
    return top + math.log(total)


@subroutine
def normalize_logs(logs: Floats) -> bool:
    """Make their exponentials sum to one. False if all are zero."""
    top = _greatest(logs)
    if top == -math.inf:
        return False
    total = 0.0
    for at in range(len(logs)):
        logs[at] -= top  # first, or a huge top would round the rest away
        total += math.exp(logs[at])
    total = math.log(total)
    for at in range(len(logs)):
        logs[at] -= total
    return True


def _with_likelihoods(packed: Packed, evidence: Evidence) -> Packed:
    variables = np.array(list(evidence.likelihoods), np.int64)
    widths = np.append(np.diff(packed.scope_starts), np.ones_like(variables))
    lengths = np.append(np.diff(packed.table_starts), packed.cardinalities[variables])
    return packed._replace(
        scope_starts=starts_of(widths),
        scopes=np.append(packed.scopes, variables),
        table_starts=starts_of(lengths),
        entries=np.concatenate([packed.entries, *map(energies_of, evidence.likelihoods.values())]),
        is_energy=np.append(packed.is_energy, np.ones(len(variables), np.bool_)),
    )


def _supported(packed: Packed, logs: Floats, states: Ints) -> Domains | None:
    allowed = np.isfinite(logs).astype(np.float64)
    has_zero = np.minimum.reduceat(allowed, packed.table_starts[:-1]) == 0
    has_zero &= np.diff(packed.scope_starts) > 0
    constraints = support.constraints_of(packed, has_zero)
    known = support.narrowed(packed, allowed, constraints, support.whole_domains(packed), None)
    return known and support.narrowed(packed, allowed, constraints, known, Evidence(states, {}))


@kernel
def _list_kept_cells(packed: Packed, domains: Domains, starts: Ints, cells: Ints) -> None:
    for factor in range(len(starts) - 1):
        scope = packed.scopes[packed.scope_starts[factor] : packed.scope_starts[factor + 1]]
        own = cells[starts[factor] :]
        for at in range(list_cells(scope, 1, packed.state_starts, domains, own)):
            own[at] += packed.table_starts[factor]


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
