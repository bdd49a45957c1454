"""Writing BIF in the layout that most programs read: one row by label on each line."""

import re
from collections.abc import Iterator

from sepset.core.cpd import CPD
from sepset.errors import FormatError
from sepset.formats.bif import properties
from sepset.formats.declarations import NAMELESS, writable_network
from sepset.formats.rows import label_texts, potentials_of, row_texts

# Some programs read no quotes, so they are used only where a name could not stand without them.
_NEEDS_QUOTES = re.compile(r"[\s,;|(){}]|/[/*]|\A\Z")
_UNWRITABLE = re.compile(r'["\x00-\x1f\x7f]')


def write(model: object) -> Iterator[str]:
    network = writable_network(model, "BIF")
    title = NAMELESS if network.name is None else f'"{_writable(network.name)}"'
    yield f"network {title} {{\n}}\n"
    for cpd in network.cpds.values():
        variable = cpd.variable
        states = ", ".join(map(_spelled, variable.states))
        yield (
            f"variable {_spelled(variable.name)} {{\n"
            f"  type discrete [ {variable.cardinality} ] {{ {states} }};\n"
            f"{properties.lines(cpd)}}}\n"
        )
    for cpd in network.cpds.values():
        yield from _probability_block(cpd)


def _probability_block(cpd: CPD) -> Iterator[str]:
    rows = row_texts(potentials_of(cpd), ", ")
    family = _spelled(cpd.variable.name)
    if cpd.parents:
        family += " | " + ", ".join(_spelled(parent.name) for parent in cpd.parents)
    yield f"probability ( {family} ) {{\n"
    for labels, numbers in zip(label_texts(cpd.parents, _spelled), rows, strict=True):
        yield f"  ({labels}) {numbers};\n" if cpd.parents else f"  table {numbers};\n"
    yield "}\n"


def _spelled(name: str) -> str:
    return f'"{name}"' if _NEEDS_QUOTES.search(_writable(name)) else name


def _writable(name: str) -> str:
    if mark := _UNWRITABLE.search(name):
        raise FormatError(
            f"BIF cannot hold the character {mark[0]!r} in the name {name!r}. "
            "Rename it, or save the model as .json."
        )
    return name
