"""Which pairs of an attribute and a label get a weight, and each one's sum over the tokens.

The sums are taken attribute by attribute, from the transpose of the token matrix. No two threads
then add to one weight, and none needs a gradient of its own.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.crf.chains.annotations import Annotations
from sepset.crf.chains.sentences import Tokens
from sepset.crf.chains.vocabulary import Indices
from sepset.crf.chains.weights import StateTable, is_dense, ranks
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.kernels import expect_work, kernel
from sepset.runtime.lanes import LANES, load, spread, store
from sepset.runtime.limits import require_bytes

Singles = NDArray[np.float32]

_STRIP = 64  # terms that are summed in float32, before their sum joins one in float64
_BYTES_A_WEIGHT = 200  # mostly the optimiser's history


class Occurrences(NamedTuple):
    starts: Ints  # (attributes + 1,)
    tokens: Indices
    values: Singles  # in units of the attribute's size; empty if all are 1


class Features(NamedTuple):
    order: Ints  # the number that each attribute had before the dense ones were put first
    occurrences: Occurrences
    sizes: Floats  # (attributes,): the greatest absolute value, or 1 if that is more
    counts: Ints  # (attributes,): how many weights each has
    labels: Indices  # (weights,)


def state_features(tokens: Tokens, count: int, known: Annotations, *, all_pairs: bool) -> Features:
    """Choose the features. This renumbers the tokens' attributes in place."""
    expect_work(8 * len(tokens.attributes))
    labels, nothing = known.sets.shape[1], np.empty(0, np.uint32)
    sizes, counts = np.ones(count), np.full(count, labels)
    if len(tokens.values):
        np.maximum.at(sizes, tokens.attributes, np.abs(tokens.values))
    total, valued = len(tokens.attributes), len(tokens.values)
    found = Occurrences(
        np.zeros(count + 1, np.int64), np.empty(total, np.uint32), np.empty(valued, np.float32)
    )
    _transpose(tokens, np.arange(count, dtype=np.uint32), sizes, found)
    if not all_pairs:
        _list_labels(found, known, np.zeros(labels, bool), counts, nothing)
    weights = int(counts.sum())
    require_bytes(
        _BYTES_A_WEIGHT * weights + 4 * labels * len(known.choices) + 8 * total + 12 * valued,
        f"Training {weights:,} weights for {labels:,} labels",
    )
    order = dense_first(tokens, found, counts, sizes, known)
    sizes, counts = sizes[order], counts[order]
    if all_pairs:
        chosen = np.tile(np.arange(labels, dtype=np.uint32), count)
    else:
        chosen = np.empty(weights, np.uint32)
        _list_labels(found, known, np.zeros(labels, bool), counts, chosen)
    return Features(order, found, sizes, counts, chosen)


def dense_first(
    tokens: Tokens, found: Occurrences, counts: Ints, sizes: Floats, known: Annotations
) -> Ints:
    """Renumber the attributes, in place, so that those with many weights lead. Gives the order."""
    is_wide = is_dense(counts, known.sets.shape[1])
    order = np.argsort(-np.diff(found.starts) * is_wide, kind="stable")
    _transpose(tokens, ranks(order, len(order)), sizes[order], found)
    return order


def seen_transitions(known: Annotations, bounds: Ints) -> Floats:
    """How often each label follows each other. Where labels are open, all that may share one."""
    follows = np.ones(len(known.choices) + 1, bool)
    follows[bounds] = False
    later, rows = np.flatnonzero(follows), len(known.sets)
    pairs = np.unique(known.choices[later - 1] * rows + known.choices[later], return_counts=True)
    seen, shares = np.zeros((known.sets.shape[1],) * 2), known.shares()
    for pair, count in zip(*pairs, strict=True):
        seen[known.sets[pair // rows]] += count * shares[pair // rows].max() * shares[pair % rows]
    return seen


@kernel
def _transpose(tokens: Tokens, numbers: Indices, sizes: Floats, out: Occurrences) -> None:
    """A counting sort, after each attribute has been given its new number."""
    attributes, starts = tokens.attributes, out.starts
    for at in range(len(starts)):
        starts[at] = 0
    for at in range(len(attributes)):
        attributes[at] = numbers[attributes[at]]
        starts[attributes[at]] += 1
    for at in range(1, len(starts)):
        starts[at] += starts[at - 1]
    for token in range(len(tokens.starts) - 2, -1, -1):
        for at in range(tokens.starts[token], tokens.starts[token + 1]):
            attribute = attributes[at]
            starts[attribute] -= 1
            out.tokens[starts[attribute]] = token
            if len(out.values):
                out.values[starts[attribute]] = tokens.values[at] / sizes[attribute]


@kernel
def _list_labels(
    found: Occurrences, known: Annotations, seen: Flags, counts: Ints, out: Indices
) -> None:
    """Count the labels that each attribute is seen with, and list them unless `out` is empty."""
    labels, listed = len(seen), 0
    for attribute in range(len(counts)):
        for at in range(found.starts[attribute], found.starts[attribute + 1]):
            choice = known.choices[found.tokens[at]]
            if choice < labels:
                seen[choice] = True
            elif choice > labels:
                for label in range(labels):
                    seen[label] |= known.sets[choice, label]
        before = listed
        for label in range(labels):
            if seen[label]:
                seen[label] = False
                if len(out):
                    out[listed] = label
                listed += 1
        counts[attribute] = listed - before


@kernel
def sum_features(
    found: Occurrences,
    table: StateTable,
    span: Ints,
    residuals: Singles,
    labels: int,
    scratch: Singles,
    out: Floats,
) -> None:
    """out[attribute, label] = sum of value * residuals[token, label], for a span of attributes.

    `residuals` is flat, with a vector to spare at its end. `scratch` is a padded row.
    """
    width, valued = len(scratch), len(found.values) > 0
    rows = len(table.dense) // width - 1
    for attribute in range(span[0], span[1]):
        low, high = found.starts[attribute], found.starts[attribute + 1]
        begin, end = table.starts[attribute], table.starts[attribute + 1]
        if attribute >= rows:
            tokens, values = found.tokens[low:high], found.values[low:high]
            for weight in range(begin, end):
                column, total = residuals[table.labels[weight] :], 0.0
                for at in range(len(tokens)):
                    term = column[int(tokens[at]) * labels]
                    total += float(term * values[at] if valued else term)
                out[weight] = total
            continue
        for weight in range(begin, end):
            out[weight] = 0.0
        for strip in range(low, high, _STRIP):
            tokens, values = found.tokens[strip : min(high, strip + _STRIP)], found.values[strip:]
            for lane in range(0, width, LANES):
                part = spread(residuals, 0.0)
                for at in range(len(tokens)):
                    terms = load(residuals, int(tokens[at]) * labels + lane)
                    part = part + (spread(residuals, values[at]) * terms if valued else terms)
                store(scratch, lane, part)
            for weight in range(begin, end):
                out[weight] += scratch[table.labels[weight]]
