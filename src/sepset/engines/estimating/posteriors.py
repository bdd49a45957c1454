"""Approximate posteriors by messages, mean field and particles."""

import math
from functools import partial, reduce

import numpy as np

from sepset.core.packed import Packed
from sepset.core.warrants import Approximation
from sepset.engines.estimating.bounds import mean_field
from sepset.engines.estimating.conditioning import by_conditioning, cells_of
from sepset.engines.estimating.pooling import Pool
from sepset.engines.estimating.proposals import guided_source
from sepset.engines.log_model import Reduced, reduced
from sepset.engines.messages.field_graph import field_with
from sepset.engines.messages.field_propagation import FieldPropagation
from sepset.engines.messages.join_graph import JoinGraph, bounding_graph, require_few_tables
from sepset.engines.messages.propagation import Beliefs, propagate
from sepset.engines.questions import Estimate, Question
from sepset.errors import IntractableError


def by_propagation(question: Question) -> Estimate | None:
    """Loopy belief propagation."""
    if question.targets is not None:
        return by_conditioning(by_propagation, question, question.targets)
    form, evidence, _, iterations, _, _, watch = question
    if isinstance(form, Packed):
        if (problem := reduced(form, evidence)) is None:
            return None
        return _believed(problem, propagate(problem.model, iterations, watch), "bp")
    if (field := field_with(form, evidence, "Belief propagation", arrays=1)) is None:
        return None
    messages = FieldPropagation(field)
    messages.run(iterations, watch)
    if (energies := messages.node_energies()) is None:
        return None
    return Estimate(energies.reshape(-1), True, Approximation("bp", messages.converged))


def by_mean_field(question: Question) -> Estimate | None:
    """Mean field, whose joints are products of its marginals."""
    form, evidence, targets, iterations, _, max_cells, watch = question
    if (fit := mean_field(form, evidence, watch, iterations, max_cells)) is None:
        return None
    if fit.log_bound == -math.inf:
        raise IntractableError(
            "Mean field found no allowed assignment to start from, though there may be one. "
            'Pass method="bp" or method="approximate".'
        )
    entries = fit.beliefs
    if targets is not None:
        with np.errstate(under="ignore"):
            entries = reduce(np.multiply.outer, [entries[cells_of(form, each)] for each in targets])
    return Estimate(entries, False, Approximation("mean_field", fit.converged))


def by_join_graph(question: Question, *, frugal: bool = False) -> Estimate | None:
    """Belief propagation between mini-buckets."""
    require_few_tables(question.form)
    if question.targets is not None:
        return by_conditioning(partial(by_join_graph, frugal=frugal), question, question.targets)
    if (problem := reduced(question.form, question.evidence)) is None:
        return None
    # Barren variables change no bound, but their beliefs come through their parents' clusters.
    model, none, watch = problem.model, np.zeros_like(problem.barren), question.watch
    clusters = bounding_graph(model, none, question.max_cells, watch, frugal=frugal).clusters
    beliefs = JoinGraph(model, clusters, bounding=False).propagate(question.iterations, watch)
    return _believed(problem, beliefs, "join_graph")


def by_particles(question: Question) -> Estimate | None:
    """Sequential Monte Carlo, guided by weighted mini-buckets."""
    require_few_tables(question.form)
    if (source := guided_source(question, frugal=False)) is None:
        return None
    if (found := Pool(source, question.targets).fill(question.iterations, question.watch)) is None:
        raise IntractableError(
            "No particle reached an allowed assignment, though there may be one. Allow more "
            'iterations=, time_limit= or max_cells=, or pass method="approximate".'
        )
    return found


def _believed(problem: Reduced, beliefs: Beliefs | None, method: str) -> Estimate | None:
    return beliefs and Estimate(
        problem.restored(0.0 - beliefs.logs, math.inf),
        True,
        Approximation(method, beliefs.converged),
    )
