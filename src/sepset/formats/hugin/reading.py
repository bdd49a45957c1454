"""Reading NET: `node` blocks declare the states, and `potential` blocks hold the tables.

The child changes fastest in a table, whose rows may be weights. Hugin's y runs up, and ours down.
"""

import re
from itertools import pairwise
from urllib.parse import unquote

import numpy as np

from sepset.core.cpd import CPD
from sepset.core.cpd_rows import KEPT_WITHIN
from sepset.core.variable import Variable
from sepset.errors import ModelError
from sepset.formats.appearances import PROPERTY, Appearance
from sepset.formats.declarations import Declarations, unsupported
from sepset.formats.hugin.blocks import Block, Scanner
from sepset.formats.source import Source, quoted
from sepset.models.bayesian_network import BayesianNetwork

_NODE = re.compile(r"(?:discrete )?node ([^\s()|]++)")
_OTHER_NODE = re.compile(
    r"(?:discrete )?(continuous|decision|utility|function|temporal) (?:node )?(\S++).*"
)
_POTENTIAL = re.compile(r"potential ?\(([^()|]*+)(?:\|([^()|]*+))?\)")


def read(source: Source) -> BayesianNetwork:
    scanner = Scanner(source)
    source, title = scanner.source, None
    nodes: list[tuple[Block, Appearance]] = []
    potentials: list[tuple[Block, list[str]]] = []
    for block in scanner.blocks():
        if block.heading == "net":
            title = block.text("name")
        elif node := _NODE.fullmatch(block.heading):
            nodes.append((block, _appearance(node[1], block, source)))
        elif potential := _POTENTIAL.fullmatch(block.heading):
            if len(children := potential[1].split()) != 1:
                raise source.error(block.at, "a potential is for one node: (child | parents).")
            potentials.append((block, (potential[2] or "").split() + children))
        elif other := _OTHER_NODE.fullmatch(block.heading):
            raise source.error(block.at, unsupported(other[2], f"a {other[1]} node"))
        else:
            raise source.error(
                block.at, f"expected net, node or potential, but found {quoted(block.heading)}."
            )
    declared = Declarations(source.error)
    mirror = mirror_of([shown.position[1] for _, shown in nodes if shown.position])
    for block, shown in nodes:
        if shown.position:
            shown = shown._replace(position=(shown.position[0], mirror - shown.position[1]))
        try:
            variable = shown.variable(unquote(block.text(PROPERTY) or ""))
        except ModelError as fault:
            raise source.error(block.at, fault) from None
        declared.declare(shown.name, variable, block.at)
    notes = {shown.name: block.text("HR_Desc") for block, shown in nodes}
    for block, names in potentials:
        family = declared.variables(names, block.at)
        declared.define(_cpd(block, family, notes[names[-1]], declared, source), block.at)
    return declared.network(title, len(source.text))


def mirror_of(heights: list[float]) -> float:
    """The number to take each y from, to turn a drawing over where it stands.

    SamIam's drawings hang below zero, and come to stand on it.
    """
    return max(min(heights) + max(heights), 0) if heights else 0


def _appearance(name: str, block: Block, source: Source) -> Appearance:
    if "states" not in block.attributes:
        raise source.error(block.at, f"{name} has no states.")
    states, position = block.attributes["states"].strings(), None
    if "position" in block.attributes:
        position = block.attributes["position"].numbers().tolist()
        if len(position) != 2:
            raise source.error(block.at, f"the position of {name} must be two numbers.")
    if not any(states):
        states = _unlabelled_states(block, len(states))
    return Appearance(name, states, block.text("label"), position)


def _unlabelled_states(block: Block, count: int) -> list[str]:
    """Hugin shows such states by their values."""
    subtype, values = (
        block.attributes[key].words() if key in block.attributes else []
        for key in ("subtype", "state_values")
    )
    if subtype == ["boolean"]:
        values = ["false", "true"]
    elif subtype == ["interval"]:
        values = [f"{low} - {high}" for low, high in pairwise(values)]
    return values if len(values) == count else [str(state) for state in range(count)]


def _cpd(
    block: Block,
    family: list[Variable],
    note: str | None,
    declared: Declarations[int],
    source: Source,
) -> CPD:
    if (data := block.attributes.get("data")) is None:
        raise source.error(block.at, f"the potential of {family[-1]} has no data.")
    entries, width = data.numbers(), family[-1].cardinality
    if entries.size % width == 0:
        rows = entries.reshape(-1, width).copy()
        with np.errstate(all="ignore"):
            totals = rows.sum(axis=1, keepdims=True)
            are_weights = (np.abs(totals - 1) > KEPT_WITHIN) & (totals > 0) & np.isfinite(totals)
            entries = np.divide(rows, totals, out=rows, where=are_weights)
    return declared.tabular(family, entries, note, data.at)
