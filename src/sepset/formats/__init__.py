"""Models in files.

A format is a module with `read(source)`, which gives a model, and `write(model)`, which yields
text or refuses. Opening, unzipping, decoding and safe writing are done once, for all of them. The
one binary format, npz, has `read_file(path)` and yields bytes.
"""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

from sepset.errors import FormatError
from sepset.formats.files import FilePath, write_text
from sepset.formats.source import Source
from sepset.graph import CPDAG, DAG, UndirectedGraph
from sepset.models.bayesian_network import BayesianNetwork
from sepset.models.evidence import Given
from sepset.models.markov_network import MarkovNetwork
from sepset.models.model import Model
from sepset.names import naming_hint

__all__ = ["FORMATS", "format_of", "load", "load_evidence", "save", "save_evidence"]

Stored: TypeAlias = BayesianNetwork | MarkovNetwork | DAG | UndirectedGraph | CPDAG
"""What a text file can hold. An .npz file holds an array model or a CRF."""


class Format(NamedTuple):
    module: str  # in this package; imported when first used
    suffixes: tuple[str, ...]


FORMATS: Mapping[str, Format] = {
    "bif": Format("bif", (".bif",)),
    "dagitty": Format("dagitty", (".dagitty",)),
    "dot": Format("dot", (".dot", ".gv")),
    "fg": Format("libdai", (".fg",)),
    "json": Format("native", (".json",)),
    "net": Format("hugin", (".net",)),
    "npz": Format("npz", (".npz",)),
    "uai": Format("uai", (".uai",)),
    "xdsl": Format("xdsl", (".xdsl",)),
    "xmlbif": Format("xmlbif", (".xmlbif", ".bifxml", ".xml")),
}


def load(path: FilePath, *, format: str | None = None) -> Any:
    """Read a model, gzipped or not. The suffix says the format, unless `format` names it.

    A fault in the content is a FormatError with its line. A file that cannot be opened is the
    usual OSError.
    """
    # The file decides the type. A union would have every caller narrow it before any use.
    module = _module(path, format)
    if format_of(path, format) == "npz":
        return module.read_file(path)
    return module.read(Source.of_file(path))


def save(model: object, path: FilePath, *, format: str | None = None) -> None:
    """Write a model in the format of the suffix, or `format`; gzipped if the path ends in .gz.

    A model that the format cannot hold is a FormatError. After any failure, a file that was
    already at `path` is as it was.
    """
    if isinstance(model, str | Path):
        raise FormatError("save takes the model first, and then the path.")
    if not isinstance(model, Model) and format_of(path, format) != "npz":
        if hint := naming_hint(model):
            raise FormatError(f"{path}: only .npz holds a {type(model).__name__}.{hint}")
        if type(model).__module__.startswith(("sepset.crf", "sepset.models.conditional")):
            raise FormatError(f"{path}: only .npz holds a {type(model).__name__}.")
    write_text(path, _module(path, format).write(model))


def load_evidence(path: FilePath, model: Model) -> dict[str, str]:
    """Read a UAI evidence file, whose indices count the model's variables and states in order."""
    from sepset.formats.uai_evidence import read_evidence

    return read_evidence(Source.of_file(path), model)


def save_evidence(given: Given, model: Model, path: FilePath) -> None:
    """Write observed states as a UAI evidence file for this model."""
    from sepset.formats.uai_evidence import write_evidence

    write_text(path, write_evidence(given, model))


def format_of(path: FilePath, format: str | None = None) -> str:
    """The name of the format that is asked for, or else that the path's suffix stands for.

    >>> format_of("ALARM.BIF.GZ"), format_of("alarm.txt", ".UAI")
    ('bif', 'uai')
    """
    file_name = Path(path).name.lower().removesuffix(".gz")
    wanted = file_name if format is None else "." + str(format).lower().lstrip(".")
    for name, known in FORMATS.items():
        if wanted.endswith((f".{name}", *known.suffixes)):
            return name
    if format is not None:
        raise FormatError(f"There is no format {format!r}. The formats are {', '.join(FORMATS)}.")
    suffixes = ", ".join(suffix for known in FORMATS.values() for suffix in known.suffixes)
    raise FormatError(
        f"{path}: the suffix does not say the format. Use one of {suffixes}, or name the format."
    )


def _module(path: FilePath, format: str | None) -> ModuleType:
    return import_module(f"{__name__}.{FORMATS[format_of(path, format)].module}")
