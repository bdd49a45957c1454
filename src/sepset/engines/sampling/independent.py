"""Exact, independent samples.

In a Bayesian network only the findings and their ancestors need a junction tree; the rest are then
drawn from their own tables. A row depends on its number and the seed alone, so a short sample is
the start of a long one, and a long one can be drawn in parts.
"""

import copy
from typing import TYPE_CHECKING

import numpy as np

from sepset.core.packed import UNOBSERVED, Evidence, Packed
from sepset.core.pairwise import Pairwise
from sepset.engines.exact import ExactEngine
from sepset.engines.exact.pruning import with_ancestors
from sepset.engines.exact.refusal import Ceiling
from sepset.engines.sampling.ancestral import TILE, Ancestry, Codes, ancestry_of, draw_forward
from sepset.engines.sampling.tree_draws import Descent, descent_of, draw_downward
from sepset.runtime.arrays import Flags
from sepset.runtime.kernels import expect_work
from sepset.runtime.progress import Watch
from sepset.runtime.streams import key_for
from sepset.runtime.threads import in_parallel

if TYPE_CHECKING:
    from sepset.engines.fields.trees import FieldEngine

_STEPS_A_PIECE = 2_000_000
_ENOUGH_PIECES, _MOST_JOINED = 64, 16
_NO_WEIGHTS = np.empty(0)


def with_bearing(form: Packed | Pairwise, evidence: Evidence) -> Flags:
    """The variables that cannot simply be drawn from their own tables."""
    if not (isinstance(form, Packed) and form.directed):
        return np.ones(len(evidence.states), np.bool_)
    found: Flags = evidence.states != UNOBSERVED
    found[list(evidence.likelihoods)] = True
    return with_ancestors(form, found)


def spans_of(rows: int, steps_a_row: float) -> list[range]:
    """The rows, in pieces that are worth a thread's while and short enough to interrupt."""
    length = max(1, int(_STEPS_A_PIECE / max(steps_a_row, 1)))
    length = length // TILE * TILE or length
    return [range(start, min(start + length, rows)) for start in range(0, rows, length)]


class IndependentDraws:
    def __init__(self, descent: Descent | None, ancestry: Ancestry | None, seed: int) -> None:
        self._descent, self._ancestry = descent, ancestry
        self._keys = key_for(seed, "tree"), key_for(seed, "forward")
        self._row = 0
        self._steps = 0 if ancestry is None else 2 * len(ancestry.order)
        if descent is not None:
            self._steps += len(descent.variables) + 2 * int(descent.options.sum())

    def starting_at(self, row: int) -> "IndependentDraws":
        """The same sample, from this row on."""
        later = copy.copy(self)
        later._row = row
        return later

    def fill(self, codes: Codes, watch: Watch) -> None:
        """Draw the next rows into columns of zeros."""
        rows = codes.shape[1]

        def draw(span: range) -> None:
            if self._descent is not None:
                draw_downward(self._descent, self._keys[0], self._row, codes, span)
            if self._ancestry is not None:
                draw_forward(self._ancestry, self._keys[1], self._row, codes, span, _NO_WEIGHTS)
            watch.report(f"{self._row + span.stop:,} samples")

        expect_work(rows * self._steps)
        # Threads take turns to start a piece, so a long sample gets longer ones.
        joined = np.clip(rows * self._steps / _STEPS_A_PIECE / _ENOUGH_PIECES, 1, _MOST_JOINED)
        in_parallel(draw, spans_of(rows, self._steps / joined))
        self._row += rows


def independent_draws(
    engine: "ExactEngine | FieldEngine",
    form: Packed | Pairwise,
    evidence: Evidence,
    seed: int,
    ceiling: Ceiling,
) -> IndependentDraws | None:
    """None if the evidence is impossible."""
    bearing, descent, ancestry = with_bearing(form, evidence), None, None
    is_directed = isinstance(form, Packed) and form.directed
    if bearing.any() or not is_directed:
        if (summed := engine.summed(evidence, ceiling)) is None:
            return None
        descent = descent_of(summed, np.flatnonzero(bearing))
    if isinstance(form, Packed) and not bearing.all():
        ancestry = ancestry_of(form, ~bearing, evidence.states)
    return IndependentDraws(descent, ancestry, seed)
