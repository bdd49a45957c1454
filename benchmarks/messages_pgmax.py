"""PGMax's side of messages.py, which calls it under a Python that has pgmax and jax."""

import gc

import jax
import numpy as np
from pgmax import fgraph, fgroup, infer, vgroup
from reporting import fastest

FEW, MANY = 2, 22


def propagation(shape, weight):
    """For a Potts grid: a function from log potentials and iterations to marginals."""
    rows, columns, labels = shape
    nodes = vgroup.NDVarArray(num_states=labels, shape=(rows, columns))
    pairs = [[nodes[r, c], nodes[r, c + 1]] for r in range(rows) for c in range(columns - 1)]
    pairs += [[nodes[r, c], nodes[r + 1, c]] for r in range(rows - 1) for c in range(columns)]
    graph = fgraph.FactorGraph(variable_groups=nodes)
    graph.add_factors(
        fgroup.PairwiseFactorGroup(pairs, log_potential_matrix=-weight * (1 - np.eye(labels)))
    )
    bp = infer.build_inferer(graph.bp_state, backend="bp")

    def run(evidence, iterations):
        arrays = bp.init(evidence_updates={nodes: evidence})
        arrays = bp.run(arrays, num_iters=iterations, damping=0.0, temperature=1.0)
        return infer.get_marginals(bp.get_beliefs(arrays))[nodes]

    return jax.jit(run, static_argnums=1)


def iteration(unary, weight):
    """The seconds that an iteration takes, and the marginals after the last."""
    gc.disable()  # the graph is very many objects
    evidence = -np.array(unary)
    run = propagation(evidence.shape, weight)
    # The first of the three runs compiles.
    (fixed, _), (whole, marginals) = (
        fastest(lambda count=count: np.asarray(run(evidence, count))) for count in (FEW, MANY)
    )
    return (whole - fixed) / (MANY - FEW), marginals.tolist()
