"""Chain CRFs: names in the header, and a list of the weights that are not zero."""

import numpy as np

from sepset.crf.chains.sentences import LARGEST
from sepset.crf.chains.tagger import ChainCRF
from sepset.crf.chains.training import Training
from sepset.crf.chains.weights import Weights, arranged
from sepset.crf.templates import Template
from sepset.errors import FormatError
from sepset.formats.npz.archive import Archive, Parts
from sepset.runtime.arrays import Floats


def chain_parts(tagger: ChainCRF) -> Parts:
    labels, attributes, pairs, values, transitions, columns = tagger._weights
    fields = {
        "labels": labels,
        "columns": columns,
        "template": tagger.template.text if tagger.template else None,
        "training": tagger.training._asdict() if tagger.training else None,
        "attributes": attributes,
    }
    arrays = {
        "state_attributes": pairs[:, 0].astype(np.uint32),
        "state_labels": pairs[:, 1].astype(np.uint32),
        "state_weights": values,
        "transition_weights": transitions,
    }
    return Parts(fields, arrays)  # type: ignore[arg-type]


def chain_of(archive: Archive) -> ChainCRF:
    labels, attributes = archive.names("labels", str, int), archive.names("attributes", str)
    if not labels:
        raise archive.error("the header lists no labels.")
    transitions = _weights(archive, "transition_weights", (len(labels),) * 2)
    values = _weights(archive, "state_weights", (None,))
    owners = archive.indices("state_attributes", len(attributes), len(values))
    targets = archive.indices("state_labels", len(labels), len(values))
    if not np.diff(np.sort(owners * len(labels) + targets)).all():
        raise archive.error("an attribute has two weights for one label.")
    columns = archive.field("columns", int, None)
    if columns is not None and not (
        0 <= columns < 1 << 63 and all(_is_column(name, columns) for name in attributes)
    ):
        raise archive.error(f"the attributes must be the numbers of the {columns} columns.")
    weights = Weights(
        labels, attributes, np.stack([owners, targets], 1), values, transitions, columns
    )
    return ChainCRF.adopt(
        arranged(weights), archive.record("training", Training), _template(archive)
    )


def _weights(archive: Archive, name: str, shape: tuple[int | None, ...]) -> Floats:
    weights = archive.array(name, "f", shape).astype(np.float64)
    if not (np.abs(weights) <= LARGEST).all():
        raise archive.error(f"the array {name!r} must be finite, and at most {LARGEST:g} in size.")
    return weights


def _is_column(name: str, columns: int) -> bool:
    return len(name) < 20 and name.isdecimal() and str(int(name)) == name and int(name) < columns


def _template(archive: Archive) -> Template | None:
    text = archive.field("template", str, None)
    try:
        return None if text is None else Template(text, "the template")
    except FormatError as fault:
        raise archive.error(fault) from None
