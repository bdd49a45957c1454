"""Where the nodes go: which of Graphviz's layouts to use, and with how much care.

Layers suit a DAG, but they cost more with every gap between layers that an edge crosses, and one
crowded layer makes a ribbon too thin to read. Both are measured first. Springs take the rest.
"""

import math
from collections import Counter
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np

from sepset.errors import SepsetError
from sepset.graph.adjacency import breadth_first, way_back
from sepset.names import listing
from sepset.pictures.scene import Key, Node, Scene
from sepset.runtime.arrays import Floats

LAYOUTS = ("layers", "spring", "circle", "stored")

_CAREFUL_CROSSINGS = 1_500
_MOST_CROSSINGS = 12_000
_WIDEST_LAYER = 100
_CAREFUL_NODES = 1_200
_MOST_NESTED = 200  # fitting loose pieces into each other's gaps takes quadratic time
_MOST_CURVED = 80  # routing round nodes takes seconds beyond this
_PILED = 0.1  # of the usual distance between neighbours


class Layout(NamedTuple):
    """Graphviz's attributes, in inches, with y upwards."""

    graph: dict[str, object]
    edge: dict[str, object]
    pins: dict[Key, tuple[float, float]]


def choose_layout(scene: Scene, name: str | None) -> Layout:
    """The layout that is named, or else the one that suits the scene."""
    if name is not None and name not in LAYOUTS:
        raise SepsetError(f"There is no layout {name!r}. The layouts are {', '.join(LAYOUTS)}.")
    if name == "circle":
        turns = np.linspace(0, 2 * np.pi, len(scene.nodes), endpoint=False)
        return _pinned(scene, np.stack([np.sin(turns), -np.cos(turns)], axis=1))
    if name in (None, "stored"):
        try:
            return _stored(scene)
        except SepsetError:
            if name:
                raise
    if name == "layers" or (name is None and scene.flows):
        crossings, widest = _layer_sizes(scene)
        if crossings <= _MOST_CROSSINGS and (name or widest <= _WIDEST_LAYER):
            return _layers(crossings)
        if name:
            raise SepsetError(
                f"This graph's edges would cross {crossings:,} gaps between layers, and the limit "
                f"is {_MOST_CROSSINGS:,}. Use the spring layout."
            )
    return _spring(scene)


def _layers(crossings: int) -> Layout:
    graph: dict[str, object] = {"layout": "dot", "nodesep": 0.3, "ranksep": 0.4}
    if crossings > _CAREFUL_CROSSINGS:
        graph |= {"ranksep": 0.8, "splines": "line", "nslimit": 2, "mclimit": 0.3}
    return Layout(graph, {}, {})


def _layer_sizes(scene: Scene) -> tuple[int, int]:
    """The gaps that the links cross, and the nodes in the widest layer, with each node high up."""
    above: dict[Key, list[Key]] = {key: [] for key in scene.nodes}
    order = {key: at for at, key in enumerate(scene.nodes)}
    for link in scene.links.values():
        ends = (link.tail, link.head)
        tail, head = ends if scene.flows else sorted(ends, key=order.__getitem__)
        if "moral" not in link.marks:
            above[head].append(tail)
    depth: dict[Key, int] = {}
    for key in TopologicalSorter(above).static_order():
        depth[key] = 1 + max((depth[tail] for tail in above[key]), default=0)
    crossings = sum(max(1, abs(depth[first] - depth[second])) for first, second in scene.links)
    return crossings, max(Counter(depth.values()).values(), default=0)


def _spring(scene: Scene) -> Layout:
    """Springs treat nodes as points, so they are made long enough to leave the nodes room."""
    if not scene.nodes:
        return _layers(0)
    reached, radius = _around_hub(scene)
    area = sum(_area(node) for key, node in scene.nodes.items() if key in reached)
    length = math.sqrt(area) * max(1.25 / math.sqrt(len(reached)), 0.8 / max(2, radius))
    # `normalize` turns the first edge to that angle, which stands a ring of four on its corner.
    graph = {"layout": "neato", "mode": "sgd", "start": 1, "normalize": -45}
    if len(scene.nodes) > _CAREFUL_NODES:
        graph["maxiter"] = 8
    if len(scene.nodes) - len(reached) > _MOST_NESTED:
        graph["packmode"] = "array"
    return Layout(graph | _spacing(scene, "vpsc"), {"len": round(length, 2)}, {})


def _area(node: Node) -> float:
    """Roughly, in square inches, with the space around it."""
    if "factor" in node.marks:
        return 0.05
    if node.bars:
        return 2.2 * (0.7 + 0.2 * len(node.bars))
    return 0.8 * (0.7 + 0.13 * min(len(node.text), 30))


def _around_hub(scene: Scene) -> tuple[set[Key], int]:
    """The nodes that the one with the most links reaches, and the steps to the farthest."""
    around: dict[Key, list[Key]] = {key: [] for key in scene.nodes}
    for first, second in scene.links:
        around[first].append(second)
        around[second].append(first)
    hub = max(around, key=lambda key: len(around[key]))
    came_from = breadth_first([hub], around.__getitem__)
    return set(came_from), len(way_back(came_from, next(reversed(came_from)))) - 1


def _stored(scene: Scene) -> Layout:
    if any("factor" in node.marks for node in scene.nodes.values()):
        raise SepsetError("Factors have no stored positions. Use another layout.")
    if lacking := [str(key) for key, node in scene.nodes.items() if node.position is None]:
        raise SepsetError(f"No position is stored for {listing(lacking)}. Use another layout.")
    return _pinned(scene, np.array([node.position for node in scene.nodes.values()]))


def _pinned(scene: Scene, points: Floats) -> Layout:
    """Keep the points' arrangement, whatever their unit. Their y runs down, as on a screen."""
    if len(points) < 2:
        return _layers(0)
    points = points / (np.abs(points).max() or 1)
    points -= points.min(axis=0)
    nearest = np.array([np.partition(np.hypot(*(points - point).T), 1)[1] for point in points])
    usual = np.median(nearest)
    if nearest.min() <= _PILED * usual or usual < 1e-5:
        raise SepsetError("The stored positions pile nodes on each other. Use another layout.")
    pins = {key: (x, -y) for key, (x, y) in zip(scene.nodes, points / usual, strict=True)}
    return Layout({"layout": "neato", **_spacing(scene, "scale")}, {}, pins)


def _spacing(scene: Scene, overlap: str) -> dict[str, object]:
    """Push nodes apart until they clear each other, and bend edges round them if there are few."""
    curved = max(len(scene.links), len(scene.nodes)) <= _MOST_CURVED
    return {"overlap": overlap, "sep": "+12", "esep": "+5", "splines": "true" if curved else "line"}
