"""Evidence by name, checked and translated to integers."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from sepset.core.packed import UNOBSERVED, Evidence
from sepset.core.variable import Variable
from sepset.errors import EvidenceError, ImpossibleEvidenceError, IntractableError, ModelError
from sepset.names import Names, listing
from sepset.runtime.arrays import Floats

Given: TypeAlias = Mapping[Any, Any] | None
"""Findings by variable: a state, or a likelihood that maps every state to a weight."""


def translate(
    given: Given, names: Names, variables: Sequence[Variable], auxiliary_count: int = 0
) -> Evidence:
    states = np.empty(len(variables) + auxiliary_count, np.int64)
    states.fill(UNOBSERVED)
    likelihoods: dict[int, Floats] = {}
    if given is None:
        return Evidence(states, likelihoods)
    if not hasattr(given, "items"):
        raise EvidenceError(
            f"Evidence must map variables to states, like {{'A': 'yes'}}: {given!r}."
        )
    seen = set()
    for name, finding in given.items():
        position = names.index(name)
        variable = variables[position]
        if position in seen:
            raise EvidenceError(f"{variable} is given twice.")
        seen.add(position)
        if type(finding) is str or not (hasattr(finding, "items") or _is_several(finding)):
            states[position] = variable.observed(finding)
        else:
            likelihoods[position] = likelihood_of(variable, finding)
    return Evidence(states, likelihoods)


def _is_several(finding: Any) -> bool:
    try:
        return bool(np.ndim(finding))
    except ValueError:  # rows that differ in length
        return True


def likelihood_of(variable: Variable, finding: Any) -> Floats:
    if not hasattr(finding, "items"):
        raise EvidenceError(
            f"The finding on {variable} must be one state, or a mapping from each state "
            f"({listing(variable.states)}) to its likelihood, not {finding!r}."
        )
    weights: dict[int, float] = {}
    for state, weight in finding.items():
        position = variable.index(state)
        if position in weights:
            raise EvidenceError(f"The likelihood of {variable} lists {state!r} twice.")
        weights[position] = _weight(weight, f"The likelihood of {variable}={state}")
    if missing := [state for at, state in enumerate(variable.states) if at not in weights]:
        raise EvidenceError(
            f"The likelihood of {variable} must list every state; it lacks {listing(missing)}."
        )
    return np.array([weights[at] for at in range(variable.cardinality)])


def _weight(given: Any, what: str) -> float:
    try:
        weight = float(given) if isinstance(given, Real) else np.nan
    except OverflowError:
        raise EvidenceError(
            f"{what} is beyond 1e308, the range of floats. Divide all its weights by one number."
        ) from None
    if not 0 <= weight < np.inf:
        raise EvidenceError(f"{what} must be a finite number that is not negative, not {given!r}.")
    return weight


def impossibility(
    evidence: Evidence, variables: Sequence[Variable], is_possible: Callable[[Evidence], bool]
) -> ImpossibleEvidenceError | ModelError:
    """The error for evidence of probability zero, naming the finding that makes it so."""
    found = sorted([*np.flatnonzero(evidence.states != UNOBSERVED).tolist(), *evidence.likelihoods])

    def text(position: int) -> str:
        variable = variables[position]
        if position in evidence.likelihoods:
            return f"the likelihood of {variable}"
        return f"{variable}={variable.states[evidence.states[position]]}"

    def possible(positions: list[int]) -> bool:
        states = np.full_like(evidence.states, UNOBSERVED)
        states[positions] = evidence.states[positions]
        likelihoods = {p: evidence.likelihoods[p] for p in positions if p in evidence.likelihoods}
        return is_possible(Evidence(states, likelihoods))

    # Bisect for the shortest run of findings that is impossible.
    low, high = -1, len(found)
    try:
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if possible(found[:middle]) else (low, middle)
        if high == 0:
            return ModelError("The model's factors give every assignment the weight zero.")
        *earlier, culprit = found[:high]
        context = f" given {listing([text(p) for p in earlier])}" if possible([culprit]) else ""
        reason = f"{text(culprit)} has probability zero{context}"
    except IntractableError:  # fewer findings can make a model too wide
        reason = f"together, {listing([text(p) for p in found[:high]])} have probability zero"
    return ImpossibleEvidenceError(f"The evidence is impossible: {reason}.")
