"""Learning what each label looks like and where it lies, on a small copy of the picture.

As in GrabCut (Rother, Kolmogorov and Blake 2004), cuts alternate with refitting a colour mixture to
each label. Colour alone leaks into whatever looks alike, so a label also pays for its geodesic
distance from its own marks (Bai and Sapiro 2007).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Flags, Ints
from sepset.runtime.progress import Watch
from sepset.vision.contrast import Grid, background_of
from sepset.vision.hints import BACKGROUND, OBJECT, Marks
from sepset.vision.mixtures import SAMPLES, colour_costs, fit_mixture
from sepset.vision.neighbours import blurred, geodesic_distances, regions_of, step_lengths
from sepset.vision.pixels import Singles, window_around

_MOST_ROUNDS = 5
_SETTLED = 0.005  # of the smallest label's pixels, changed in a round
_MOST_COLOUR_COST = 10.0  # nats: no colour is conclusive
# The nats that being far from a label's marks can cost, across edges of colour and of likelihood.
_PULL_BY_COLOUR, _PULL_BY_LIKELIHOOD = 1.5, 3.0
_FLAT_BY_COLOUR, _FLAT_BY_LIKELIHOOD = 0.1, 0.01  # the length of a step that crosses no edge
_TEMPERATURE = 2.0
_CLEARLY_FURTHER = 0.8  # in remoteness: nine times as far
_RIM_COST, _WIDE_ENOUGH = 12.0, 150  # nats, and the pixels across at which they are all charged
_FIRST_GUESS = 0.3  # of a box: the part least like its outside
_PULL_BY_DEPTH = 1.0
_LEAST_SPAN = 0.25  # of a box's height and width
_MOST_URGING = 3  # nats in the object's favour, while it is smaller than that


class Draft(NamedTuple):
    labels: Marks  # 0 where the colour is not to be learnt from
    place_costs: Singles  # (K, H, W): what each label costs for where a pixel lies


def draft_of(grid: Grid, watch: Watch) -> Draft:
    return _from_box(grid, watch) if grid.hints.is_boxed else _from_strokes(grid, watch)


def mixtures_of(
    labels: Marks, label_count: int, colours_at: Callable[[Ints], Singles]
) -> list[Singles]:
    """A mixture for each label, from an even sample of its pixels, or of all if it has none."""
    mixtures = []
    for label in range(1, label_count + 1):
        own = np.flatnonzero(labels == label)
        own = own if len(own) else np.arange(labels.size)
        count = min(len(own), SAMPLES)
        mixtures.append(fit_mixture(colours_at(own[np.arange(count) * len(own) // count])))
    return mixtures


def look_costs(colours: Singles, mixtures: list[Singles]) -> Singles:
    """What each label costs for a pixel's colour, above the likeliest label."""
    costs = colour_costs(colours, mixtures)
    costs -= costs.min(axis=0)
    return np.minimum(costs, _MOST_COLOUR_COST, out=costs)


def _looks(grid: Grid, labels: Marks) -> Singles:
    colours = grid.colours.reshape(len(grid.colours), -1)
    mixtures = mixtures_of(labels, grid.hints.label_count, lambda at: colours.take(at, axis=1))
    return look_costs(grid.colours, mixtures)


def _from_strokes(grid: Grid, watch: Watch) -> Draft:
    seeds = [grid.marks == label for label in range(1, grid.hints.label_count + 1)]
    steps = step_lengths(grid.colours, _FLAT_BY_COLOUR)
    by_colour = _remoteness([geodesic_distances(own, steps) for own in seeds])
    # A stroke shows only some of a region's shades, so what is clearly its own is sampled too.
    nearest = (by_colour.argmin(axis=0) + 1).astype(np.uint8)
    labels = nearest * (np.sum(by_colour < _CLEARLY_FURTHER, axis=0) == 1)
    # Along the picture's edge a boundary would be free, and objects would leak towards it.
    rim = np.zeros_like(by_colour)
    rim[:, [0, -1]] = rim[:, :, [0, -1]] = _RIM_COST * min(min(labels.shape) / _WIDE_ENOUGH, 1)
    rim[background_of(nearest) - 1] = 0
    for turn in range(_MOST_ROUNDS):
        watch.report(f"round {turn + 1}")
        looks = _looks(grid, labels)
        shares = np.exp(looks / -_TEMPERATURE)
        shares /= shares.sum(axis=0)
        distances = []
        for label, own in enumerate(seeds):
            if label == 0 or len(seeds) > 2:  # two shares have the same edges
                steps = step_lengths(shares[label, None], _FLAT_BY_LIKELIHOOD)
            distances.append(geodesic_distances(own, steps))
        places = rim + _PULL_BY_COLOUR * by_colour + _PULL_BY_LIKELIHOOD * _remoteness(distances)
        before, labels = labels, grid.solved(looks + places, watch)[0]
        if _is_settled(before, labels):
            break
    return Draft(labels, places)


def _remoteness(distances: list[Singles]) -> Singles:
    """From 0 for the label whose marks are nearest, towards 1 for one that is much further."""
    stacked = np.stack(distances)
    nearest = stacked.min(axis=0)
    remoteness: Singles = (stacked - nearest) / (stacked + nearest + np.float32(1e-9))
    return remoteness


def _from_box(grid: Grid, watch: Watch) -> Draft:
    outside = grid.marks == BACKGROUND
    if grid.hints.is_cramped or not outside.any():
        outside[[0, -1]] = outside[:, [0, -1]] = True  # a guess, which the cuts may overturn
    inside = ~outside | (grid.marks == OBJECT)
    labels = np.where(inside, np.uint8(OBJECT), np.uint8(BACKGROUND))
    places = np.zeros((2, *labels.shape), np.float32)
    if not inside.any():
        return Draft(labels, places)
    # The more edges part a pixel from the outside, the likelier it is to be the object.
    depths = geodesic_distances(outside, step_lengths(grid.colours, _FLAT_BY_COLOUR))
    depths = np.minimum(depths / max(float(np.quantile(depths[inside], 0.75)), 1e-9), 1)
    places[0], places[1] = _PULL_BY_DEPTH * (1 - depths), _PULL_BY_DEPTH * depths
    # Starting from the whole box would teach the object the colours of the background in it.
    looks = _looks(grid, labels)
    novelty = blurred(looks[1:] - looks[:1])[0] + depths
    is_plain = novelty < np.quantile(novelty[inside], 1 - _FIRST_GUESS)
    labels[inside & is_plain & (grid.marks == 0)] = 0
    urged = 0
    for turn in range(_MOST_ROUNDS):
        watch.report(f"round {turn + 1}")
        before, found = labels, grid.solved(_looks(grid, labels) + places, watch)[0]
        labels = _without_holes(found, outside) if (found == OBJECT).any() else before
        if urged < _MOST_URGING and not _spans(found == OBJECT, inside):
            places[1] += 1
            urged += 1
        elif _is_settled(before, labels):
            break
    return Draft(labels, places)


def _without_holes(labels: Marks, outside: Flags) -> Marks:
    """Enclosed background is often object missed, and would stay so if its colours were learnt."""
    regions = regions_of(labels)
    is_open = np.zeros(regions.max() + 1, bool)
    is_open[regions[outside]] = True
    return np.where((labels == BACKGROUND) & ~is_open.take(regions), np.uint8(0), labels)


def _spans(found: Flags, inside: Flags) -> bool:
    """Whether someone who meant this object might have drawn this box."""
    return bool(found.any()) and all(
        own.stop - own.start >= _LEAST_SPAN * (whole.stop - whole.start)
        for own, whole in zip(window_around(found), window_around(inside), strict=True)
    )


def _is_settled(before: Marks, after: Marks) -> bool:
    sizes = np.bincount(after.ravel())[1:]
    return bool(np.count_nonzero(before != after) <= _SETTLED * sizes[sizes > 0].min())
