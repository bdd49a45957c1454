"""A joint from a method that gives only marginals, by the chain rule. It is exact if they are."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from sepset.core.packed import Packed
from sepset.core.pairwise import Pairwise
from sepset.core.tables import normalized_energies
from sepset.engines.questions import Estimate, Question
from sepset.errors import IntractableError
from sepset.runtime.limits import count_text

_MOST_RUNS = 100


def cells_of(form: Packed | Pairwise, variable: int) -> slice:
    """Where a variable's marginal lies among the others."""
    if isinstance(form, Packed):
        return slice(*form.state_starts[variable : variable + 2].tolist())
    return slice(variable * form.unary.shape[1], (variable + 1) * form.unary.shape[1])


def by_conditioning(
    marginals: Callable[[Question], Estimate | None], question: Question, targets: Sequence[int]
) -> Estimate | None:
    """P(first) P(the rest | first), from a method that gives marginals as energies."""
    cells = [cells_of(question.form, each) for each in targets]
    shape = [each.stop - each.start for each in cells]
    if (runs := sum(math.prod(shape[:depth]) for depth in range(len(shape)))) > _MOST_RUNS:
        raise IntractableError(
            f"This joint needs {count_text(runs)} runs of message passing; the limit is "
            f'{_MOST_RUNS:,}. Ask for fewer variables, or pass method="particles".'
        )
    found = marginals(question._replace(targets=None, watch=question.watch.part(1 / runs)))
    if found is None:
        return None
    first, approximation = found.entries[cells[0]].copy(), found.approximation
    if len(targets) == 1:
        return Estimate(first, True, approximation)
    joint, converged = np.full(shape, math.inf), approximation.converged
    states = np.flatnonzero(np.isfinite(first)).tolist()
    for done, state in enumerate(states):
        evidence = question.evidence._replace(states=np.array(question.evidence.states))
        evidence.states[targets[0]] = state
        given = question._replace(
            evidence=evidence, watch=question.watch.part(1 / (len(states) - done))
        )
        if (rest := by_conditioning(marginals, given, targets[1:])) is not None:
            joint[state] = first[state] + rest.entries
            converged &= rest.approximation.converged
    if np.isinf(joint).all():
        return None
    joint = normalized_energies(joint, tuple(range(joint.ndim)))
    return Estimate(joint, True, approximation._replace(converged=converged))
