"""Batch prediction beside pyAgrum, and `sepset predict` on long files.

Everything runs on one thread. The files take up to 4 GB in the temporary folder.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyagrum as gum
from networks import network, unzipped, with_gaps
from processes import SEPSET, apart
from reporting import at_least, fastest, require, run_parts, show, under

import sepset as ss

ROWS, PEER_ROWS = 100_000, 500
TARGETS = {"alarm": "HYPOVOLEMIA", "hepar2": "Cirrhosis", "andes": "SNode_75", "pigs": "p82140988"}
WIDE_ROWS = {"andes": 2_000, "pigs": 2_000}
ENGINES = (gum.LazyPropagation, gum.ShaferShenoyInference, gum.VariableElimination)


def peer_predictions(bn, engine_type, frame, target):
    engine = engine_type(bn)
    engine.setNumberOfThreads(1)
    engine.addTarget(target)
    posteriors = []
    for row in frame.drop(columns=target).to_dict("records"):
        engine.setEvidence({name: cell for name, cell in row.items() if isinstance(cell, str)})
        posteriors.append(engine.posterior(target).toarray())
    return np.array(posteriors)


def compared(name, options):
    with tempfile.TemporaryDirectory() as folder:
        bn = gum.loadBN(str(unzipped(options.data, name, folder)))
    net, target, speeds = network(options.data, name), TARGETS[name], {}
    rows = options.size(WIDE_ROWS.get(name, ROWS), quick=20)
    categoricals = with_gaps(net, rows, 1 / 3).to_pandas()
    strings = categoricals.astype("str")
    sample = strings[: PEER_ROWS // 10 if name in WIDE_ROWS else PEER_ROWS]
    peer_seconds, expected = min(
        (fastest(lambda e=e: peer_predictions(bn, e, sample, target), 1) for e in ENGINES),
        key=lambda pair: pair[0],
    )
    peer_rate = len(sample) / peer_seconds
    for kind, frame in {"strings": strings, "categoricals": categoricals}.items():
        seconds, found = fastest(lambda frame=frame: net.predict(frame, target))
        speeds[kind] = rows / seconds / peer_rate
        gap = np.abs(found.values[: len(sample)] - expected).max()
        yield (
            name,
            f"{rows:,} of {kind}",
            f"{rows / seconds:,.0f}",
            f"{peer_rate:,.0f}",
            f"{speeds[kind]:,.0f}",
            f"{gap:.0e}",
        )
        require(gap < 1e-5, f"pyAgrum predicts otherwise on {name}")
    if name not in WIDE_ROWS:
        at_least(f"predicting on {name}, beside pyAgrum", speeds, 50, "x")


def streamed(options, folder):
    rows, table = options.size(1_000_000, quick=5000), folder / "table.csv"
    ss.write_table(table, with_gaps(network(options.data, "alarm"), rows, 1 / 3))
    header, _, body = table.read_bytes().partition(b"\n")
    line = [SEPSET, "predict", options.data / "networks" / "alarm.bif.gz", table, TARGETS["alarm"]]
    line += ["-o", folder / "out.csv", "--threads", "1"]

    def cost(lines):
        with table.open("wb") as file:
            file.writelines([header, b"\n", *lines])
        return apart("processes.command_cost", line)

    cost(row + b"\n" for row in body.split(b"\n", 5000)[:-1])  # fills the kernel cache
    rates = []
    for copies in (1, 10):
        seconds, peak = cost([body] * copies)
        rates.append(copies * rows / seconds)
        shown = f"{seconds:.1f}", f"{rates[-1]:,.0f}", f"{peak:.0f}", f"{rates[-1] / rates[0]:.2f}"
        yield f"{copies * rows:,}", *shown
    under("peak memory of `sepset predict` on ten million rows", peak, 1024, "MiB")
    at_least("rate on ten million rows over that on one million", rates[1] / rates[0], 1, "x")


def frames(options):
    show(
        "One target from a pandas frame, a third of the cells missing; pyAgrum's best engine",
        "network | rows | sepset, rows/s | pyAgrum, rows/s | times | differ by",
        (row for name in TARGETS for row in compared(name, options)),
    )


def files(options):
    with tempfile.TemporaryDirectory() as folder:
        show(
            "`sepset predict` on alarm, from CSV to CSV",
            "rows | seconds | rows/s | peak MiB | rate against a million",
            streamed(options, Path(folder)),
        )


if __name__ == "__main__":
    with ss.settings(threads=1, progress=False):
        run_parts(frames, files)
