"""The search on a pairwise field of moderate size, carrying on from what cuts and TRW-S found."""

import math

import numpy as np

from sepset.core.packed import UNOBSERVED, Evidence
from sepset.core.pairwise import Labelling, Pairwise
from sepset.engines.fields.energy import energy_of, termwise_bound
from sepset.engines.fields.repacking import packed_entries, packed_of
from sepset.engines.search.engine import Search
from sepset.runtime.limits import require_bytes
from sepset.runtime.progress import Watch

_MOST_NODES, _MOST_ENTRIES = 20_000, 2_000_000
_HARD_GAP = 0.01  # of the energy above its termwise bound: images come closer than this
_LARGEST_INTEGER = 1e9  # up to here, the search's rounding is far less than one


class FieldSearch:
    @staticmethod
    def suits(field: Pairwise, start: Labelling, *, is_exact: bool) -> bool:
        if len(field.unary) > _MOST_NODES or packed_entries(field) > _MOST_ENTRIES:
            return False
        if start.energy == math.inf:
            return True
        floor = termwise_bound(field)
        if field.is_integer and max(abs(floor), abs(start.energy)) > _LARGEST_INTEGER:
            return False
        return is_exact or start.energy - start.lower_bound > _HARD_GAP * (start.energy - floor)

    def __init__(self, field: Pairwise, seed: int, watch: Watch, start: Labelling) -> None:
        require_bytes(40 * packed_entries(field), "The search for the most probable states")
        self._field, self._start = field, start
        packed, self._constant = packed_of(field)
        nothing = Evidence(np.full(len(field.unary), UNOBSERVED), {})
        shifted = start._replace(lower_bound=start.lower_bound - self._constant)
        self._search = Search(packed, nothing, seed, watch, shifted)

    def run(self, steps: float, rounds: float = math.inf, *, patient: bool = False) -> Labelling:
        """As `Search.run`, with the field's own kind of energies."""
        found = self._search.run(steps, rounds, patient=patient)
        if found.lower_bound == math.inf:
            return found
        labels, energy = found.labels, energy_of(self._field, found.labels)
        if energy > self._start.energy:
            labels, energy = self._start.labels, self._start.energy
        bound = found.lower_bound + self._constant
        if self._field.is_integer:
            bound = math.ceil(bound - 0.01)
        if found.energy == found.lower_bound or bound >= energy:
            return Labelling(labels, energy, energy, True)
        return Labelling(labels, energy, max(bound, self._start.lower_bound), found.converged)
