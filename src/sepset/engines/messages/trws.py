"""Sequential tree-reweighted message passing (Kolmogorov 2006).

The energy is shared out among chains that follow the order of the nodes. The sum of the chains'
least energies is a lower bound, and each pass moves energy between chains so that it never falls.

A pass proves its bound whatever messages it starts from. So the early passes may use float32, which
is twice as fast, and only `sharpen` turns their estimates into bounds that can be trusted.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sepset.core.alignment import aligned_zeros
from sepset.core.magnitudes import finite_magnitude
from sepset.core.packed import grouped
from sepset.core.pairwise import Labels, Pairwise
from sepset.engines.messages.profiles import CONES, GENERAL, profiles_of
from sepset.engines.messages.sweeps import Links, Workspace, decode, send
from sepset.runtime.kernels import expect_work
from sepset.runtime.lanes import LANES, Reals
from sepset.runtime.progress import Watch

_STEPS_A_CALL = 100_000_000
_FEWEST_FOR_FLOAT32 = 200_000  # entries of messages; fewer are quick in either precision
_FLOAT32_RANGE = 1e12
_ROUNDING = 8 * 2.0**-53


class TRWS:
    """The messages on one field, in which every node has an allowed label."""

    def __init__(self, field: Pairwise, *, sharp: bool = False) -> None:
        count, labels = field.unary.shape
        self._field, self._links, self._profiles = field, _links_of(field), profiles_of(field)
        self._leasts = field.unary.min(axis=1)
        self._shares, self._forwards = np.empty(count), True
        self._forbids_pairs = bool(np.isinf(field.tables).any() or np.isinf(field.weights).any())
        self.is_sharp = sharp or self._forbids_pairs or not _suits_float32(field)
        # Messages in float32 fill the first half, and the rest is not touched until it is needed.
        self._store = aligned_zeros((len(field.weights) * labels,), np.float64)
        narrow = self._store.view(np.float32)[: len(self._store)]
        self._space = self._workspace(self._store if self.is_sharp else narrow)
        kinds, radii = self._profiles.kinds, self._profiles.radii
        general = (kinds == GENERAL).any() or field.weights.min(initial=0) < 0
        reads = labels if general else min(int(radii.max()), 128) // 4
        visits = count + len(field.weights) + 2 * len(field.edges)  # listed edges cost more
        self.steps_a_pass = visits * max(labels, LANES) * (8 + reads) // 8
        self.floor: float = self._leasts.sum(dtype=np.int64 if field.is_integer else None).item()

    def advance(self, watch: Watch) -> float | None:
        """Pass over the nodes once, and return the bound less `floor`; None if time ran out."""
        largest = self._largest_message()
        with np.errstate(all="ignore"):
            for start, stop in self._runs():
                if watch.expired:
                    return None
                send(self._links, self._profiles, self._space, start, stop, self._shares)
        self._forwards = not self._forwards
        rise: float = self._shares.sum().item()
        if self.is_sharp and rise < math.inf:
            rise -= self._rounding(max(largest, self._largest_message()))
        return rise

    def labels(self) -> Labels:
        """The labelling that the messages suggest."""
        chosen = np.empty(len(self._shares), np.int32)
        with np.errstate(all="ignore"):
            for start, stop in self._runs():
                decode(self._links, self._space, start, stop, chosen)
        return chosen

    def sharpen(self) -> None:
        """Go on in float64, in which the bounds are true."""
        if self.is_sharp:
            return
        narrow, end = self._space.messages, len(self._store)
        del self._space
        while end:  # from the back, so that nothing is overwritten before it is read
            start = (end + 1) // 2 if end > 1 else 0
            self._store[start:end], end = narrow[start:end], start
        self._space, self.is_sharp = self._workspace(self._store), True

    def _runs(self) -> Iterator[tuple[int, int]]:
        count = len(self._shares)
        expect_work(20 * self.steps_a_pass)  # interpreted lanes are slow
        length = max(1, count * _STEPS_A_CALL // self.steps_a_pass)
        for start in range(0, count, length):
            stop = min(start + length, count)
            yield (start, stop) if self._forwards else (count - 1 - start, count - 1 - stop)

    def _workspace(self, messages: Reals) -> Workspace:
        field, dtype = self._field, messages.dtype
        labels = field.unary.shape[1]
        unary = aligned_zeros(field.unary.shape, dtype)
        np.subtract(field.unary, self._leasts[:, None], out=unary, casting="unsafe")
        tables = np.zeros(2 * field.tables.size + LANES, dtype)
        both_ways = tables[:-LANES].reshape(-1, 2, labels, labels)
        both_ways[:, 0], both_ways[:, 1] = field.tables, field.tables.transpose(0, 2, 1)
        margin = LANES * (labels // LANES + 1)
        offer = aligned_zeros((3 * margin,), dtype)
        offer.fill(math.inf)
        return Workspace(
            labels,
            unary.reshape(-1),
            field.weights.astype(dtype, copy=False),
            tables,
            self._profiles.rises.astype(dtype).reshape(-1),
            messages,
            aligned_zeros((margin,), dtype),
            offer,
            margin,
            np.empty((3, labels)),
        )

    def _largest_message(self) -> float:
        """Zero unless pairs are forbidden, as otherwise a message is no larger than its table."""
        return finite_magnitude(self._store) if self._forbids_pairs else 0.0

    def _rounding(self, largest_message: float) -> float:
        """More than rounding can have added to the last pass's bound.

        A belief has no negative term, so its error is relative. It counts only where it is near a
        minimum, and there it is no larger than the node's share, messages and tables together.
        """
        operations, pairs, floor = self._fixed_rounding
        terms = np.abs(self._shares).sum().item() + len(self._field.weights) * largest_message
        return float(_ROUNDING * (operations * (pairs + terms) + 8 * floor))

    @cached_property
    def _fixed_rounding(self) -> tuple[float, float, float]:
        """How many roundings one number can go through; the size of the pairs, and of `floor`."""
        field, starts = self._field, self._links.starts
        degree = 2 * len(field.steps) + int(np.diff(starts[::2]).max(initial=0))
        transform = field.unary.shape[1] if (self._profiles.kinds >= CONES).any() else 0
        weights = np.abs(np.nan_to_num(field.weights, posinf=0)).reshape(len(field.tables) or 1, -1)
        entries = np.abs(np.nan_to_num(field.tables, posinf=0)).max(axis=(1, 2))
        pairs = float((weights.sum(axis=1, dtype=np.float64) * entries).sum())
        floor = 0.0 if field.is_integer else float(np.abs(self._leasts).sum())
        return degree + transform + 4 + math.log2(len(field.unary)), pairs, floor


def _suits_float32(field: Pairwise) -> bool:
    return len(field.weights) * field.unary.shape[1] >= _FEWEST_FOR_FLOAT32 and all(
        1 / _FLOAT32_RANGE < finite_magnitude(part) < _FLOAT32_RANGE
        for part in (field.unary, field.weights, field.tables)
    )


def trws_bytes(field: Pairwise) -> int:
    """The working memory of `TRWS`."""
    count, labels = field.unary.shape
    floats = (len(field.weights) + count) * (labels + 2) + 3 * field.tables.size + 2 * count
    return int(8 * floats + 160 * len(field.edges))


def _links_of(field: Pairwise) -> Links:
    if field.is_grid:
        rows = np.empty((2 * len(field.steps), 3), np.int64)
        return Links(field.steps, np.empty(0, np.int64), rows)
    present = np.flatnonzero(field.weights)
    owners, others = field.edges[present].ravel(), field.edges[present, ::-1].ravel()
    starts, order = grouped(2 * owners + (others > owners), 2 * len(field.unary))
    edges = present[order >> 1]
    tables = (order & 1) + (2 * edges if len(field.tables) > 1 else 0)
    return Links(field.steps, starts, np.column_stack([edges, others[order], tables]))
