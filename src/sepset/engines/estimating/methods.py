"""The methods of `marginals` and `query`, by name. Each engine is imported when it is used."""

from importlib import import_module

from sepset.engines.questions import Estimate, Question
from sepset.engines.request import Request
from sepset.errors import SepsetError, require_whole

# The module under sepset.engines, and its function from a Question to an Estimate or None.
_ENGINES = {
    "approximate": ("estimating.best_method", "by_best_method"),
    "bp": ("estimating.posteriors", "by_propagation"),
    "mean_field": ("estimating.posteriors", "by_mean_field"),
    "gibbs": ("sampling.averages", "by_gibbs"),
    "swendsen_wang": ("sampling.averages", "by_swendsen_wang"),
    "likelihood_weighting": ("sampling.weighting", "by_likelihood_weighting"),
    "join_graph": ("estimating.posteriors", "by_join_graph"),
    "particles": ("estimating.posteriors", "by_particles"),
}

METHODS = ("exact", *_ENGINES)


def check_options(
    method: str, iterations: int | None, time_limit: float | None, seed: int, max_cells: int | None
) -> None:
    if method not in METHODS:
        methods = ", ".join(f'"{each}"' for each in METHODS)
        raise SepsetError(f"This query has no method {method!r}. Its methods are {methods}.")
    Request(iterations=iterations, time_limit=time_limit, seed=seed)
    if max_cells is not None:
        require_whole("max_cells", max_cells, 1)


def estimate(method: str, question: Question) -> Estimate | None:
    """The answer by any method but "exact"; None if the evidence is proved impossible."""
    module, function = _ENGINES[method]
    found: Estimate | None = getattr(import_module(f"sepset.engines.{module}"), function)(question)
    return found
