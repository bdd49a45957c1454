"""The textbook junction tree: the maximal cliques of the triangulated moral graph."""

from typing import NamedTuple

from sepset.graph import UndirectedGraph
from sepset.graph.chordality import clique_tree


class Clique(NamedTuple):
    members: list[str]
    parent: int | None  # an earlier clique, which holds all that this one shares with those before
    sepset: list[str]


def junction_tree(graph: UndirectedGraph) -> list[Clique]:
    """One tree for each connected part.

    >>> [(sorted(c.members), c.sepset) for c in junction_tree(UndirectedGraph("A -- B -- C"))]
    [(['A', 'B'], []), (['B', 'C'], ['B'])]
    """
    chordal = graph.triangulate()
    cliques, parents = clique_tree(dict(enumerate(chordal._neighbors)))

    def named(nodes: set[int]) -> list[str]:
        return [chordal.nodes[node] for node in sorted(nodes)]

    return [
        Clique(named(own), None, []) if up < 0 else Clique(named(own), up, named(own & cliques[up]))
        for own, up in zip(cliques, parents, strict=True)
    ]


def above_parent(cliques: list[Clique]) -> list[bool]:
    """The cliques that change places with their parents when each tree hangs from its middle.

    Those are the ones with over half of their tree at or below them.
    """
    sizes = [1] * len(cliques)
    for at in reversed(range(len(cliques))):
        if (parent := cliques[at].parent) is not None:
            sizes[parent] += sizes[at]
    totals: list[int] = []
    for clique, size in zip(cliques, sizes, strict=True):
        totals.append(size if clique.parent is None else totals[clique.parent])
    return [2 * size > total for size, total in zip(sizes, totals, strict=True)]
