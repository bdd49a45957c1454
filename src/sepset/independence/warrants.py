"""Warrants: whatever is built on an inexact answer is inexact, and says so.

An inquiry puts questions to a source and remembers the loosest tolerance among the answers. Its
results are ordinary graphs, tuples and models that also have `.exact` and `.tolerance`.
"""

from collections.abc import Sequence
from typing import Any, Self

from sepset.errors import IntractableError
from sepset.graph import DAG, Independence, UndirectedGraph, Verdict
from sepset.graph.structure import Structure
from sepset.independence.sources import Source
from sepset.runtime.limits import count_text

MOST_QUESTIONS = 100_000


class Inquiry:
    """A run of questions to one source."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.tolerance: float | None = None

    def ask(self, x: Sequence[str], y: Sequence[str], given: Sequence[str]) -> Verdict:
        verdict = self.source.ask(x, y, given)
        if verdict.tolerance is not None:
            self.tolerance = max(verdict.tolerance, self.tolerance or 0.0)
        return verdict

    def verdict(self, holds: bool, reason: str, witness: Any, graph: Any = None) -> Verdict:
        """A verdict that rests on all the answers so far."""
        exact = self.tolerance is None
        if not exact:
            reason += f" This rests on a tolerance of {self.tolerance:.2g}."
        return Verdict(holds, reason, witness, exact=exact, tolerance=self.tolerance, graph=graph)


def require_questions(source: Source, count: int, size: int, task: str, advice: str = "") -> None:
    """Refuse an exponential search before it starts. A typical question has `size` variables."""
    limit, which = MOST_QUESTIONS, ""
    if count <= limit:
        limit, which = int(limit / source.effort(size)), " for tables of this size"
    if count > limit:
        raise IntractableError(
            f"{task} takes {count_text(count)} questions of independence; the limit{which} is "
            f"{count_text(limit)}.{advice}"
        )


class Warranted:
    """A result that is exact, unless numbers were compared to within `tolerance`."""

    tolerance: float | None = None

    @property
    def exact(self) -> bool:
        return self.tolerance is None

    def within(self, tolerance: float | None) -> Self:
        self.tolerance = tolerance
        return self


class _FoundGraph(Warranted, Structure):
    """It compares, hashes and prints as the plain graph does."""

    edges: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.edges, self.nodes), {"tolerance": self.tolerance}


class DirectedMap(_FoundGraph, DAG):
    """A DAG that was found for a source."""


class UndirectedMap(_FoundGraph, UndirectedGraph):
    """An undirected graph that was found for a source."""


class Finding(Warranted, Independence):
    """A statement that was found to hold."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Finding, tuple(self), {"tolerance": self.tolerance}


class Blanket(Warranted, tuple[str, ...]):
    """A minimal Markov blanket. With zeros there can be others, and then `unique` is false."""

    unique: bool = True
