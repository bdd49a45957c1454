"""thrml's side of sampling.py, which calls it under a Python that has thrml."""

import gc
import os

import jax
import jax.numpy as jnp
import numpy as np
from reporting import fastest
from thrml import Block, SamplingSchedule, SpinNode, sample_states
from thrml.models import IsingEBM, IsingSamplingProgram

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # before JAX starts its threads
jax.config.update("jax_platforms", "cpu")


def gibbs(side, coupling, sweeps):
    """On an Ising torus: the least seconds once compiled, and the last sum of s s' a site."""
    gc.disable()  # the graph is millions of objects
    nodes, places = [SpinNode() for _ in range(side**2)], np.arange(side**2).reshape(side, side)
    edges = [
        (node, nodes[other])
        for axis in (0, 1)
        for node, other in zip(nodes, np.roll(places, -1, axis).ravel().tolist(), strict=True)
    ]
    model = IsingEBM(
        nodes, edges, jnp.zeros(side**2), jnp.full(len(edges), coupling), jnp.array(1.0)
    )
    colours = np.indices((side, side)).sum(axis=0) % 2
    blocks = [Block([nodes[at] for at in places[colours == colour].tolist()]) for colour in (0, 1)]
    program = IsingSamplingProgram(model, blocks, clamped_blocks=[])
    start = [jax.random.bernoulli(jax.random.key(at), 0.5, (side**2 // 2,)) for at in (0, 1)]
    schedule = SamplingSchedule(n_warmup=sweeps, n_samples=1, steps_per_sample=1)
    run = jax.jit(lambda key, start: sample_states(key, program, schedule, start, [], blocks))

    run = run.lower(jax.random.key(3), start).compile()
    seconds, halves = fastest(lambda: jax.block_until_ready(run(jax.random.key(3), start)), 2)
    spins = np.empty((side, side))
    for colour, half in enumerate(halves):
        spins[colours == colour] = 2.0 * np.asarray(half[0]) - 1
    return seconds, sum((spins * np.roll(spins, 1, axis)).mean() for axis in (0, 1))
