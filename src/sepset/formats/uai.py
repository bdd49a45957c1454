"""The UAI competitions' model format: cardinalities, then scopes, then tables.

It has no names, so variables and states are called "0", "1", ... In a table the last variable
of the scope changes fastest. Whether the file says BAYES or MARKOV, it means the product of its
tables. Many BAYES files have evidence multiplied in, and are then Markov networks.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sepset.core.cpd import CPD
from sepset.core.cpd_rows import KEPT_WITHIN, RESCALED_WITHIN
from sepset.core.factor import Factor
from sepset.core.tables import MAX_AXES
from sepset.core.variable import MAX_STATES, Variable
from sepset.errors import FormatError, ModelError
from sepset.formats.numerals import Numerals, without_comments
from sepset.formats.rows import potentials_of, row_texts
from sepset.formats.source import Source, quoted
from sepset.models.bayesian_network import BayesianNetwork
from sepset.models.markov_network import MarkovNetwork
from sepset.runtime.arrays import Floats
from sepset.runtime.limits import count_text

MAX_UNUSED_STATES = 1_000_000  # of the variables in no table, which cost the file nothing


class _Table(NamedTuple):
    scope: list[int]
    entries: Floats  # flat
    at: int  # the index of its first entry among the file's numbers


def read(
    source: Source, rescaled_within: float = RESCALED_WITHIN
) -> BayesianNetwork | MarkovNetwork:
    """A BAYES file gives a Bayesian network if its rows sum to within `rescaled_within` of one."""
    source = without_comments(source)
    kind = re.search(r"\S+", source.text)
    if kind is None:
        raise source.error(0, "the file is empty.")
    if kind[0].upper() not in ("BAYES", "MARKOV"):
        raise source.error(kind.start(), f"expected BAYES or MARKOV, but found {quoted(kind[0])}.")
    numerals = Numerals(source, kind.end())
    cardinalities = [
        numerals.integer(f"the number of states of variable {variable}", 1, MAX_STATES)
        for variable in range(numerals.integer("the number of variables"))
    ]
    scopes = [
        _scope(numerals, table, len(cardinalities))
        for table in range(numerals.integer("the number of tables"))
    ]
    tables = [_table(numerals, at, scope, cardinalities) for at, scope in enumerate(scopes)]
    numerals.finish("its last table")
    variables = _variables(numerals, cardinalities, scopes)
    factors = [_factor(numerals, table, variables) for table in tables]
    if kind[0].upper() == "BAYES":
        try:
            return _bayesian_network(variables, factors, rescaled_within)
        except ModelError as reason:
            import logging

            logging.getLogger("sepset").warning(
                "%s says BAYES, but is read as a Markov network with its tables as written. %s",
                source.name,
                reason,
            )
    return MarkovNetwork(factors, variables=variables)


def write(model: object) -> Iterator[str]:
    if not isinstance(model, BayesianNetwork | MarkovNetwork):
        raise FormatError(f"UAI holds Bayesian and Markov networks, not a {type(model).__name__}.")
    index = {name: str(at) for at, name in enumerate(model.variables)}
    used = {variable.name for factor in model.factors for variable in factor.variables}
    variables = list(model.variables.values())
    if sum(v.cardinality for v in variables if v.name not in used) > MAX_UNUSED_STATES:
        raise FormatError(f"{_too_many_unused()} Save the model as .json.")
    yield "BAYES\n" if isinstance(model, BayesianNetwork) else "MARKOV\n"
    yield f"{len(variables)}\n{' '.join(str(v.cardinality) for v in variables)}\n"
    yield f"{len(model.factors)}\n"
    for factor in model.factors:
        scope = [index[variable.name] for variable in factor.variables]
        yield " ".join([str(len(scope)), *scope]) + "\n"
    for factor in model.factors:
        potentials = potentials_of(factor)
        yield f"\n{potentials.size}\n"
        for row in row_texts(potentials, " "):
            yield f" {row}\n"


def _scope(numerals: Numerals, table: int, variables: int) -> list[int]:
    start = numerals.at
    arity = numerals.integer(f"the number of variables of table {table}", 0, MAX_AXES)
    what = f"a variable of table {table}"
    scope = [numerals.integer(what, 0, variables - 1) for _ in range(arity)]
    if len(set(scope)) < arity:
        raise numerals.error(start, f"a variable stands twice in the scope of table {table}.")
    return scope


def _table(numerals: Numerals, table: int, scope: list[int], cardinalities: list[int]) -> _Table:
    size = math.prod([cardinalities[variable] for variable in scope])
    stated = numerals.integer(f"the size of table {table}")
    if stated != size:
        raise numerals.error(
            numerals.at - 1,
            f"table {table} is said to have {count_text(stated)} entries, but its variables "
            f"({', '.join(map(str, scope))}) need {count_text(size)}.",
        )
    start = numerals.at
    return _Table(scope, numerals.reals(size, f"table {table}"), start)


def _variables(
    numerals: Numerals, cardinalities: list[int], scopes: list[list[int]]
) -> list[Variable]:
    unused = set(range(len(cardinalities))).difference(*scopes)
    if sum(cardinalities[variable] for variable in unused) > MAX_UNUSED_STATES:
        raise numerals.error(1 + min(unused), _too_many_unused())
    states = [str(state) for state in range(max(cardinalities, default=0))]
    return [Variable(str(at), states[:count]) for at, count in enumerate(cardinalities)]


def _too_many_unused() -> str:
    return f"the variables in no table have over {MAX_UNUSED_STATES:,} states, which is the limit."


def _factor(numerals: Numerals, table: _Table, variables: Sequence[Variable]) -> Factor:
    try:
        return Factor([variables[variable] for variable in table.scope], table.entries)
    except ModelError as fault:
        raise numerals.error(table.at + int((table.entries < 0).argmax()), fault) from None


def _bayesian_network(
    variables: Sequence[Variable], factors: Sequence[Factor], rescaled_within: float
) -> BayesianNetwork:
    """The network whose CPDs these are. A ModelError says why they are not."""
    by_child = {factor.variables[-1].name: factor for factor in factors if factor.variables}
    if not len(by_child) == len(factors) == len(variables):
        raise ModelError("Its variables do not each come last in exactly one table.")
    cpds = []
    for variable in variables:
        factor = by_child[variable.name]
        with np.errstate(over="ignore"):
            totals = factor.table.sum(axis=-1).ravel()
        worst = totals[np.abs(totals - 1).argmax()]
        if abs(worst - 1) > rescaled_within + KEPT_WITHIN:
            raise ModelError(f"A row of variable {variable} sums to {worst:.9g}, not 1.")
        cpds.append(CPD(variable, factor.table, factor.variables[:-1]))
    return BayesianNetwork(cpds)
