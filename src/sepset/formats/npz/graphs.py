"""CRFs on graphs: two arrays of weights, which their constructor checks."""

from sepset.crf.graphs.model import CRF
from sepset.crf.graphs.training import METHODS, Training
from sepset.formats.npz.archive import Archive, Parts


def crf_parts(crf: CRF) -> Parts:
    return Parts(
        {"training": crf.training._asdict() if crf.training else None},
        {"unary_weights": crf.unary_weights, "pair_weights": crf.pair_weights},
    )


def crf_of(archive: Archive) -> CRF:
    crf = CRF(archive.array("unary_weights", "f"), archive.array("pair_weights", "f"))
    crf.training = archive.record("training", Training)
    if crf.training and crf.training.method not in METHODS:
        raise archive.error(f"the training method must be one of {', '.join(METHODS)}.")
    return crf
