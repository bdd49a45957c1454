"""MAP on images beside PyMaxflow and gco. docs/benchmarks.md gives the method."""

import json
from functools import partial

import gco
import maxflow
import numpy as np
from image_energies import binary_energy, multilabel_energy
from reporting import at_least, at_most, fastest, ms, over, run_parts, show, under

import sepset as ss

LONG_SECONDS = 5  # a run of this length is not repeated


def by_sepset(unary, pair_energy, weights, method):
    return ss.GridMRF(unary, pair_energy, weights=weights).most_probable(method=method)


def by_pymaxflow(unary, weights):
    count = unary[..., 0].size
    graph = maxflow.Graph[int](count, count * len(weights))
    nodes = graph.add_grid_nodes(unary.shape[:2])
    for (down, right), weight in weights.items():
        structure = np.zeros((3, 3), int)
        structure[1 + down, 1 + right] = 1
        graph.add_grid_edges(nodes, weights=weight, structure=structure, symmetric=True)
    graph.add_grid_tedges(nodes, unary[..., 1], unary[..., 0])
    return graph.maxflow(), graph.get_grid_segments(nodes)


def by_gco(unary, pair_energy, weights, algorithm, rounds):
    """Its seconds, and the energy of its labels."""
    labels = np.arange(unary.shape[-1], dtype=np.int32)
    table = np.minimum(np.abs(labels[:, None] - labels) ** pair_energy.power, pair_energy.limit)
    down, right = weights[1, 0][:-1].copy(), weights[0, 1][:, :-1].copy()
    solve = partial(gco.cut_grid_graph, unary, table.astype(np.int32), down, right)
    solve = partial(solve, n_iter=-1, algorithm=algorithm)
    seconds, found = fastest(solve, rounds, enough=LONG_SECONDS)
    model = ss.GridMRF(unary, pair_energy, weights=weights)
    return seconds, model.energy(found.reshape(unary.shape[:2]))


def problem_of(options, name):
    unary, pair_energy, weights = multilabel_energy(options.data / "images", name)
    if options.quick:
        unary, weights = unary[:20, :20].copy(), {d: w[:20, :20].copy() for d, w in weights.items()}
    return unary, pair_energy, weights


def cuts(options):
    folder = options.data / "images"

    def measure(name, neighbours, least):
        unary, weights = binary_energy(folder, name, neighbours)
        ours, found = fastest(partial(by_sepset, unary, ss.Potts(), weights, "exact"))
        theirs, (flow, _) = fastest(partial(by_pymaxflow, unary, weights))
        np.testing.assert_array_equal([found.energy, flow], least)
        return ours, theirs

    def cells(ours, theirs):
        return ms(ours), ms(theirs), f"{theirs / ours:.1f}"

    expected = json.loads((folder / "expected.json").read_text())["segmentation"]
    times = {
        name: np.array([measure(name, n, facts[f"connect{n}"]["min_energy"]) for n in (4, 8)])
        for name, facts in options.size(expected, quick={"teddy": expected["teddy"]}).items()
    }
    ratios = {
        f"{name}, {neighbours} neighbours": theirs / ours
        for name, pairs in times.items()
        for neighbours, (ours, theirs) in zip((4, 8), pairs, strict=True)
    }
    times["all"] = sum(times.values())
    show(
        "Exact minima of the binary energies, ms",
        "photo | 4 neighbours: sepset | PyMaxflow | ratio | 8: sepset | PyMaxflow | ratio",
        ([name, *cells(*four), *cells(*eight)] for name, (four, eight) in times.items()),
    )
    ours, theirs = times["all"].sum(axis=0)
    at_least("binary cuts beside PyMaxflow, in total", theirs / ours, 4, "x")
    at_least("binary cuts beside PyMaxflow, each energy", ratios, 1, "x")


def expansion(options):
    speeds, energies = {}, {}

    def row(name):
        problem = problem_of(options, name)
        ours, found = fastest(partial(by_sepset, *problem, "expansion"), 2)
        theirs, energy = by_gco(*problem, "expansion", 2)
        speeds[name], energies[name] = theirs / ours, found.energy / energy
        excess = f"{energies[name] - 1:+.2%}"
        return name, ms(ours), ms(theirs), f"{speeds[name]:.1f}", f"{found.energy:,}", excess

    show(
        "Expansion to convergence, ms",
        "energy | sepset | gco | ratio | our energy | against gco's",
        map(row, ["tsukuba", "venus_linear", "penguin_linear"]),
    )
    at_least("expansion beside gco, each problem", speeds, 3, "x")
    at_most("expansion's energy over gco's, each problem", energies, 1.001, "x")


def approximate(options):
    times, speeds, energies, gaps = {}, {}, {}, {}

    def row(name, algorithm):
        problem = problem_of(options, name)
        ours, found = fastest(partial(by_sepset, *problem, "approximate"), 2)
        theirs, energy = by_gco(*problem, algorithm, 2)
        times[name], speeds[name], energies[name] = ours, theirs / ours, found.energy / energy
        gaps[name] = 100 * (1 - found.lower_bound / found.energy)
        gap = f"{gaps[name]:.3f}%"
        return name, ms(ours), f"{found.energy:,}", gap, algorithm, ms(theirs), f"{energy:,}"

    show(
        'method="approximate", ms',
        "energy | sepset | energy | gap to our bound | gco's best moves | gco | energy",
        map(row, ["tsukuba", "venus", "penguin"], ["expansion", "swap", "swap"]),
    )
    under("approximate MAP's energy over gco's best, each problem", energies, 1, "x")
    over("approximate MAP beside gco, each problem", speeds, 1, "x")
    under("approximate MAP's gap to its bound, each problem", gaps, 0.1, "%")
    at_most("approximate MAP's time to that gap, each problem", times, 20, "s")


if __name__ == "__main__":
    with ss.settings(threads=1, progress=False):
        run_parts(cuts, expansion, approximate)
