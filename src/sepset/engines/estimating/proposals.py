"""Two sources of weighted samples: particles guided by mini-buckets, and annealed chains.

Particles suit sparse models and zeros. Annealing suits small dense ones, where splitting a bucket
loses too much.
"""

import math

import numpy as np

from sepset.core.packed import starts_of
from sepset.engines.estimating.pooling import Source
from sepset.engines.log_model import reduced
from sepset.engines.messages import particles
from sepset.engines.messages.join_graph import candidate_graphs
from sepset.engines.messages.particles import Batch, Guide
from sepset.engines.questions import Question
from sepset.engines.sampling.chains import Chains
from sepset.engines.sampling.choice import moves_for
from sepset.runtime.progress import Watch

_PASSES = 8
_TRIAL_BATCHES = 4
_FEWEST_PARTICLES, _MOST_PARTICLES = 256, 2_048
_STATES_A_BATCH = 4_000_000
_STEPS_A_DRAW = 12

_CHAINS, _SWEEPS = 128, 200
_MOST_STEPS_A_SWEEP = 2_000


def guided_source(question: Question, *, frugal: bool) -> Source | None:
    """None if the evidence is proved impossible."""
    if (problem := reduced(question.form, question.evidence)) is None:
        return None
    model, watch = problem.model, question.watch.part(0.3)
    room = _STATES_A_BATCH // (len(model.sizes) + model.sizes.max())
    count = int(np.clip(room, _FEWEST_PARTICLES, _MOST_PARTICLES))
    best: tuple[float, Guide] | None = None
    for graph in candidate_graphs(model, problem.barren, question.max_cells, watch, frugal=frugal):
        graph.tighten(_PASSES, watch)
        if graph.log_bound == -math.inf:
            return None
        guide = particles.guide_of(graph)
        # Estimates of ln Z fall short on average, and by more the worse the guide is.
        trials = [
            particles.draw(guide, count, np.random.default_rng([question.seed, 1, trial]), watch)
            for trial in range(_TRIAL_BATCHES if graph.clusters.splits else 0)
        ]
        logs = [-math.inf if batch is None else batch.log_weight for batch in trials]
        score = sum(logs) if logs else math.inf
        if best is None or score > best[0]:
            best = score, guide
    assert best is not None
    guide, clusters = best[1], best[1].clusters

    def draw(number: int, watch: Watch) -> Batch | None:
        return particles.draw(
            guide, count, np.random.default_rng([question.seed, 0, number]), watch
        )

    gathers = int(np.diff(clusters.bucket_starts) @ model.sizes[clusters.variables])
    steps = count * (len(clusters.scopes) + 3 * gathers + _STEPS_A_DRAW * len(model.sizes))
    kept = problem.kept
    return Source("particles", draw, count, steps, model.sizes, kept, kept, problem.state_starts)


def annealed_source(question: Question) -> Source | None:
    """None if the model is large or has zeros, which annealing does not suit."""
    moves = moves_for("gibbs", question.form, question.evidence, question.max_cells)
    if moves is None or moves.doubtful is not None or moves.steps > _MOST_STEPS_A_SWEEP:
        return None
    betas = np.linspace(0, 1, _SWEEPS + 1) ** 2

    def draw(number: int, watch: Watch) -> Batch | None:
        if watch.expired:
            return None
        chains = Chains(moves, _CHAINS, question.seed, "posteriors", number)
        energies = [chains.energies[None]]
        energies += [swept.energies for swept in chains.sweeping(betas[1:], moves.penalty)]
        logs = -(np.diff(betas)[:, None] * np.concatenate(energies)[:-1]).sum(axis=0)
        logs[chains.energies >= moves.penalty / 2] = -math.inf
        trace = chains.states.reshape(len(chains.states), 1, -1, chains.lanes)
        states = np.array(chains.labels(trace), np.int32, order="C")
        if (top := logs.max()) == -math.inf:
            return Batch(states, np.ones(_CHAINS), top)
        with np.errstate(under="ignore"):
            weights = np.exp(logs - top)
        return Batch(states, weights / weights.mean(), top + math.log(weights.mean()))

    steps, every = _CHAINS * _SWEEPS * (moves.steps + 20), np.ones(len(moves.possible), np.bool_)
    sizes = moves.sizes
    return Source("annealing", draw, _CHAINS, steps, sizes, every, moves.possible, starts_of(sizes))
