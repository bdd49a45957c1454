"""The search's door: a packed model and evidence in, a labelling and its bound out."""

import math

import numpy as np

from sepset.core.packed import Evidence, Packed
from sepset.core.pairwise import Labelling
from sepset.engines.search.rounds import LANES, Rounds
from sepset.engines.search.terms import reduction_of
from sepset.engines.search.trials import Lane
from sepset.runtime.limits import current_limits, require_bytes
from sepset.runtime.progress import Watch


def search_bytes(packed: Packed) -> int:
    """The least working memory. Mini-buckets and branching share what the budget has to spare."""
    members = len(packed.scopes)
    moved = int(packed.cardinalities[packed.scopes].sum())
    largest = int(np.diff(packed.table_starts).max(initial=0))
    return (
        (56 + 16 * LANES) * len(packed.entries)
        + (16 + 16 * LANES) * moved
        + 700 * members
        + 400 * int(packed.state_starts[-1])
        + LANES * (16 * largest + Lane.FIXED_BYTES)
    )


class Search:
    """A search that can be resumed. `start` is what some other solver has found."""

    def __init__(
        self, packed: Packed, evidence: Evidence, seed: int, watch: Watch, start: Labelling | None
    ) -> None:
        require_bytes(search_bytes(packed), "The search for the most probable states")
        self._spare_cells = (current_limits().memory - search_bytes(packed)) // 16  # for two uses
        self._reduction, self._seed, self._watch = reduction_of(packed, evidence), seed, watch
        self._start, self._count = start, len(packed.cardinalities)
        self._rounds: Rounds | None = None

    def run(self, steps: float, rounds: float = math.inf, *, patient: bool = False) -> Labelling:
        """Go on up to these steps and rounds in all, or until gains stop: later if `patient`."""
        if (reduction := self._reduction) is None:
            return Labelling(np.zeros(self._count, np.int32), math.inf, math.inf, True)
        energy, bound, digits, converged = 0.0, 0.0, np.empty(0, np.int64), True
        if len(reduction.variables):
            if self._rounds is None:
                self._rounds = Rounds(
                    reduction.terms, reduction.constant, self._seed, self._watch, self._spare_cells
                )
                if start := self._start:
                    digits = reduction.digits_of(start.labels.astype(np.int64))
                    self._rounds.adopt(digits, start.lower_bound - reduction.constant)
            converged = self._rounds.run(steps, rounds, patient)
            energy, bound, digits = self._rounds.result()
        labels, constant = reduction.restored(digits).astype(np.int32), reduction.constant
        return Labelling(labels, energy + constant, bound + constant, converged)
