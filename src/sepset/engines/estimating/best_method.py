"""What `method="approximate"` does when a junction tree is out of reach.

Samplers err by noise that they can measure, and messages by a bias that they cannot. So weighted
samples are preferred where they are precise. Elsewhere they serve as a check on the messages, and
replace them if the two differ by more than the noise explains.
"""

import math
from contextlib import suppress

import numpy as np

from sepset.engines.estimating.pooling import GROUPS, Pool
from sepset.engines.estimating.posteriors import by_join_graph, by_propagation
from sepset.engines.estimating.proposals import annealed_source, guided_source
from sepset.engines.messages.join_graph import suits_clusters
from sepset.engines.questions import Estimate, Question
from sepset.engines.sampling.averages import by_gibbs
from sepset.errors import IntractableError

_PRECISE = 2_000  # the effective size of a trial that needs no second opinion
_PROMISING_SIZE, _PROMISING_GROUPS = 20, 4
_GIBBS_SWEEPS = 2_000


def by_best_method(question: Question) -> Estimate | None:
    watch = question.watch
    if not suits_clusters(question.form, watch):
        return by_propagation(question)
    if (source := guided_source(question, frugal=True)) is None:
        return None
    pool = Pool(source, question.targets)
    size = _trial(pool, question)
    if size >= _PRECISE:
        return pool.fill(question.iterations, watch)
    with suppress(IntractableError):
        if (source := annealed_source(question)) is not None:
            other = Pool(source, question.targets)
            if (other_size := _trial(other, question)) > size:
                pool, size = other, other_size
    try:
        passed = by_join_graph(question._replace(watch=watch.part(0.4)), frugal=True)
    except IntractableError:  # a large joint takes too many runs
        if (sampled := pool.fill(question.iterations, watch)) is None:
            raise
        return sampled
    if passed is None:
        return None
    sampled = (
        pool.fill(question.iterations, watch) if size >= _PROMISING_SIZE else _by_chains(question)
    )
    if sampled is None and not pool.effective_groups:  # the evidence may be impossible
        return passed._replace(approximation=passed.approximation._replace(converged=False))
    return sampled if sampled is not None and _refutes(sampled, passed) else passed


def _trial(pool: Pool, question: Question) -> float:
    """The effective size of the first few batches; zero if one or two outweigh the rest."""
    found = pool.fill(min(GROUPS, question.iterations or GROUPS), question.watch.part(0.3))
    if found is None or pool.effective_groups < _PROMISING_GROUPS:
        return 0.0
    return found.approximation.effective_size or 0.0


def _by_chains(question: Question) -> Estimate | None:
    """Gibbs sampling's answer, if its chains agree."""
    if question.watch.seconds_left == math.inf:
        question = question._replace(iterations=question.iterations or _GIBBS_SWEEPS)
    with suppress(IntractableError):
        if not question.watch.expired and (found := by_gibbs(question)) is not None:
            return found if found.approximation.converged else None
    return None


def _refutes(sampled: Estimate, passed: Estimate) -> bool:
    """Whether the messages seem further from the truth than the samples are."""
    errors = sampled.approximation.standard_errors
    assert errors is not None
    with np.errstate(under="ignore"):
        gaps = np.exp(-passed.entries).ravel() - sampled.entries.ravel()
        return bool((gaps**2).sum() > 2 * (errors**2).sum())
