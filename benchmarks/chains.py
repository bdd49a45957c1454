"""Chain CRFs beside python-crfsuite on CoNLL-2000.

Each run is a child process that first builds the same Python lists. Training is timed from those
lists to a model, with sepset's imports but with its kernels cached.
"""

import json
import tempfile
import time
from functools import partial
from pathlib import Path

from processes import apart, resident_mib
from reporting import at_least, at_most, fastest, ms, require, run_parts, show

import sepset as ss
from sepset.crf.chunks import evaluate
from sepset.crf.templates import Template
from sepset.formats.conll import read_columns


def corpus(folder, part, count=None):
    rows = read_columns(folder / f"conll2000-{part}.txt.gz").sentences[:count]
    return list(map(Template("chunking").attributes, rows)), [[r[-1] for r in own] for own in rows]


def by_crfsuite(X, y, scratch):
    import pycrfsuite

    trainer = pycrfsuite.Trainer(params={"c1": 0, "c2": 1}, verbose=False)
    for sentence, labels in zip(X, y, strict=True):
        trainer.append(sentence, labels)
    trainer.train(str(scratch / "model.crfsuite"))
    log = trainer.logparser
    return None, log.last_iteration["loss"], log.last_iteration["num"], log.featgen_num_features


def by_sepset(X, y, threads):
    with ss.settings(threads=threads, progress=False):
        tagger = ss.ChainCRF.fit(X, y, l2=1)
    return tagger, tagger.objective, tagger.training.iterations, tagger.training.features


def train(folder, scratch, threads, count):
    """No threads means CRFsuite."""
    scratch, (X, y) = Path(scratch), corpus(Path(folder), "train", count)
    lists, start = resident_mib(), time.perf_counter()
    tagger, *figures = by_sepset(X, y, threads) if threads else by_crfsuite(X, y, scratch)
    seconds, peak = time.perf_counter() - start, resident_mib()
    if tagger:
        ss.save(tagger, scratch / "model.npz")
    return [seconds, peak, peak - lists, *figures]


def training_rows(folder, scratch, count):
    run, shares, gaps = partial(apart, "chains.train", folder, scratch), {}, {}
    run(1, count or 1000)  # fills the kernel cache
    seconds, peak, added, objective, iterations, features = run(0, count)
    yield ["python-crfsuite", f"{seconds:.1f}", "", f"{peak:.0f} ({added:.0f})", "",
           iterations, f"{objective:,.3f}"]  # fmt: skip
    for name, threads, target in (("1 thread", 1, 5), ("2 threads", 2, 8)):
        took, own_peak, own_added, reached, steps, own_features = run(threads, count)
        shares[name], gaps[name] = own_peak / peak, abs(reached / objective - 1)
        at_least(f"training on {name}, beside CRFsuite", seconds / took, target, "x")
        yield [f"sepset, {name}", f"{took:.1f}", f"{seconds / took:.1f}x",
               f"{own_peak:.0f} ({own_added:.0f})", f"{shares[name]:.2f}x", steps,
               f"{reached:,.3f}"]  # fmt: skip
        require(own_features == features, "CRFsuite has other features")
    at_most("training's peak memory over CRFsuite's", shares, 1.25, "x")
    at_most("relative difference from CRFsuite's objective", gaps, 1e-4)
    require(max(gaps.values()) <= 1e-4, "CRFsuite reaches another objective")
    if count is None:
        expected = json.loads((folder / "expected.json").read_text())
        require(features == expected["features"], "the features are not the reference's")
        close = abs(reached / expected["final_objective"] - 1) < 1e-4
        require(close, "the objective is not the reference's")


def tagging_rows(folder, scratch, count):
    import pycrfsuite

    peer, tagger = pycrfsuite.Tagger(), ss.load(scratch / "model.npz")
    peer.open(str(scratch / "model.crfsuite"))
    expected = json.loads((folder / "expected.json").read_text())["chunk_f1"]

    def timed_on_new_text(tag):
        # Python keeps a string's hash, which would flatter sepset on a second round.
        runs = []
        for _ in range(5):
            X, y = corpus(folder, "test", count)
            runs.append(fastest(lambda X=X: tag(X), 1))
        f1 = evaluate(y, runs[0][1]).chunks.f1
        require(count or abs(f1 - expected) < 1e-3, "the chunk F1 is not the reference's")
        return min(seconds for seconds, _ in runs), f1

    theirs, f1 = timed_on_new_text(lambda X: [peer.tag(sentence) for sentence in X])
    yield "python-crfsuite", ms(theirs), "", f"{f1:.4f}"
    with ss.settings(threads=1):
        ours, f1 = timed_on_new_text(tagger.predict)
        yield "sepset, 1 thread", ms(ours), f"{theirs / ours:.1f}x", f"{f1:.4f}"
        at_least("tagging, beside CRFsuite", theirs / ours, 1.5, "x")
        ours, f1 = timed_on_new_text(lambda X: [tagger.predict([sentence])[0] for sentence in X])
        yield "sepset, a call for each sentence", ms(ours), f"{theirs / ours:.1f}x", f"{f1:.4f}"


def chunking(options):
    folder, count = options.data / "sequences", options.size(None, quick=100)
    with tempfile.TemporaryDirectory() as scratch:
        show(
            "Training on CoNLL-2000, c2 = 1",
            "trainer | seconds | faster | peak MiB (beyond the lists) | memory "
            "| L-BFGS iterations | objective",
            training_rows(folder, Path(scratch), count),
        )
        show(
            "Tagging the 47,377 test tokens",
            "tagger | ms | faster | chunk F1",
            tagging_rows(folder, Path(scratch), count),
        )


if __name__ == "__main__":
    run_parts(chunking)
