"""One part's share of the loss on graphs, and of the sums that choose the weights' units."""

from collections.abc import Sequence

import numpy as np

from sepset.crf.graphs import likelihoods
from sepset.crf.graphs.batches import Batch, Labelled, batches_of
from sepset.crf.graphs.examples import Matrix, blaming, first_outside
from sepset.crf.graphs.likelihoods import Loss
from sepset.crf.graphs.reading import Shape
from sepset.errors import DataError
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.limits import current_limits, require_bytes
from sepset.runtime.threads import in_parallel

HISTORY = 20  # the optimiser's

_UNUSUAL, _HOPELESS = 1e2, 1e8  # times a feature's usual size
_TERMS_A_ROUND = 16  # each has a gradient of its own, and they are added in order
_BYTES_A_WEIGHT = 8 * (HISTORY + _TERMS_A_ROUND + 16)
_BYTES_A_FEATURE = 72  # in a batch, and while it is built and measured
_LARGE_BYTES = 64 << 20


class Share:
    """Where a method takes a `kind` of feature, that is "nodes" or "links"."""

    def __init__(self, examples: Sequence[Labelled], shape: Shape, method: str, pairs: str) -> None:
        nodes, links, labels = shape
        self._widths = {"nodes": nodes, "links": links}
        held = _BYTES_A_WEIGHT * labels * (nodes + labels * links)
        held += _BYTES_A_FEATURE * sum(e.nodes.size + 2 * e.links.size for _, e, _ in examples)
        require_bytes(held, "Training")
        self._batches = batches_of(examples, labels) if examples else []
        self._terms = [t for b in self._batches for t in _terms(b, labels, method, pairs, held)]
        size = max((term.size for term in self._terms), default=1)
        # On a large example messages have threads of their own, and Ctrl-C must not wait for it.
        is_alone = method == "bp" and size > _LARGE_BYTES
        self._at_once = 1 if is_alone else max(1, (current_limits().memory - held) // size)

    def loss(self, unary: Floats, pair: Floats) -> Loss:
        value, by_unary, by_pair = 0.0, np.zeros(unary.shape), np.zeros(pair.shape)
        for first in range(0, len(self._terms), _TERMS_A_ROUND):
            terms = self._terms[first : first + _TERMS_A_ROUND]
            for loss in in_parallel(lambda term: term.loss(unary, pair), terms, self._at_once):
                value += loss.value
                by_unary += loss.by_unary
                by_pair += loss.by_pair
        return Loss(value, by_unary, by_pair)

    def link_totals(self) -> Floats:
        return sum((b.links.sum(axis=0) for b in self._batches), np.zeros(self._widths["links"]))

    def log_sizes(self, kind: str) -> tuple[Floats, Ints]:
        """For each feature, the sum of the logs of its sizes other than zero, and their number."""
        (columns, sizes), width = self._entries(kind), self._widths[kind]
        logs = np.bincount(columns, np.log(sizes), width).astype(np.float64)
        return logs, np.bincount(columns, minlength=width)

    def squares(self, kind: str, usual: Floats) -> Floats:
        """Each feature's sum of squares, which a few huge values do not sway."""
        columns, sizes = self._entries(kind)
        if (sizes > _HOPELESS * usual[columns]).any():
            for number, example, _ in (each for batch in self._batches for each in batch.members):
                text = example.node_text if kind == "nodes" else example.edge_text
                matrix = abs(getattr(example, kind))
                for row, at, size in first_outside(matrix, 0, _HOPELESS * usual):
                    raise DataError(
                        f"Example {number}: Feature {at} of {text(row)} has the size {size:g}, so "
                        "far beyond its other values that no weight can be fitted to both. Clip "
                        "it, or take its logarithm."
                    )
        clipped = np.minimum(sizes, _UNUSUAL * usual[columns])
        return np.bincount(columns, clipped**2, len(usual)).astype(np.float64)

    def _entries(self, kind: str) -> tuple[Ints, Floats]:
        matrices: list[Matrix] = [getattr(batch, kind) for batch in self._batches]
        columns = [np.empty(0, np.int32), *(m.indices[m.data != 0] for m in matrices)]
        values = [np.empty(0), *(m.data[m.data != 0] for m in matrices)]
        return np.concatenate(columns), np.abs(np.concatenate(values))


def _terms(batch: Batch, labels: int, method: str, pairs: str, held: int) -> list[likelihoods.Term]:
    if method == "pseudo":
        term = likelihoods.pseudo_term(batch, labels)
    else:
        term = likelihoods.propagated_term(batch, labels, is_potts=pairs == "potts")
    with blaming(batch.members[-1].number):
        require_bytes(held + term.size, f'Training by the method "{method}"')
    return list(likelihoods.exact_terms(batch, labels)) if method == "exact" else [term]
