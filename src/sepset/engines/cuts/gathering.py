"""Gathering excesses and deficits along a spanning forest, leaves first.

Where many small loads must all travel far, a search for paths carries them one by one, in
quadratic time. Here they are added up as they go. On a tree that leaves a maximum flow, and on any
long, thin network it leaves few loads.
"""

import numpy as np

from sepset.engines.cuts.forests import ROOT, Forests
from sepset.engines.cuts.network import Network, Steps, degree, first_arc, follow
from sepset.runtime.kernels import kernel


def gather(network: Network, steps: Steps, forests: Forests) -> None:
    """Push flow, after which the forests must be planted anew."""
    residual = network.residual
    average = residual.sum(dtype=float, where=residual < np.inf) / max(len(residual), 1)
    # Wide arcs go first, because each narrow one in the spanning forest strands a load.
    for narrowest in (float(average), 0.0):
        _gather(network, steps, forests, narrowest)


@kernel
def _gather(network: Network, steps: Steps, forests: Forests, narrowest: float) -> None:
    """Use the pairs of arcs that hold more than `narrowest`."""
    excess, residual = network.excess, network.residual
    parents, reached, order = forests.parents, forests.queued, forests.orphans
    for node in range(len(excess)):
        reached[node] = 0
    done = end = 0
    for root in range(len(excess)):
        if excess[root] != 0 and not reached[root]:
            reached[root], parents[root], order[end] = 1, ROOT, root
            end += 1
        while done < end:
            node = int(order[done])
            done += 1
            for way in range(degree(network, steps, node)):
                other, back = follow(network, steps, node, way)
                ahead = residual[first_arc(network, steps, node) + way]
                behind = residual[first_arc(network, steps, other) + back]
                if ahead + behind > narrowest and not reached[other]:
                    reached[other], parents[other], order[end] = 1, back, other
                    end += 1
    for at in range(end - 1, -1, -1):
        node = int(order[at])
        if parents[node] != ROOT:
            parent, back = follow(network, steps, node, int(parents[node]))
            up = first_arc(network, steps, node) + parents[node]
            down = first_arc(network, steps, parent) + back
            moved = max(-residual[down], min(excess[node], residual[up]))
            if abs(moved) < np.inf:
                excess[node] -= moved
                excess[parent] += moved
                residual[up] -= moved
                residual[down] += moved
