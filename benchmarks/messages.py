"""Approximate marginals and bounds on the UAI instances, and belief propagation beside PGMax.

PGMax needs an older NumPy, so it runs under another Python:

    uv venv --python 3.11 ../pgmax
    uv pip install --python ../pgmax pgmax jax==0.4.30 jaxlib==0.4.30 "numpy<2"
    python benchmarks/messages.py --pgmax ../pgmax/bin/python
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from reporting import fastest, ms, show

import sepset as ss
from sepset.engines.estimating import bounds
from sepset.engines.messages.field_graph import field_with
from sepset.engines.messages.field_propagation import FieldPropagation
from sepset.formats import load_evidence
from sepset.runtime.progress import Watch

HERE = Path(__file__).resolve().parent
MAX_CELLS = 4096
SIDE, LABELS, WEIGHT, ITERATIONS = 512, 8, 0.8, 10


def published_marginals(path):
    words = iter(path.read_text().split()[2:])
    return np.array([float(next(words)) for size in words for _ in range(int(size))])


def instance_rows(folder, seconds):
    expected, solved = json.loads((folder / "expected.json").read_text()), 0
    expected = expected.get("instances", expected)
    paths = sorted(folder.glob("*.uai.MAR"))
    for path in paths:
        name = path.name.removesuffix(".uai.MAR")
        model, truth = ss.load(folder / f"{name}.uai.gz"), published_marginals(path)
        given = load_evidence(folder / f"{name}.uai.evid", model)

        def ask(method, time_limit=None, model=model, given=given):
            return model.marginals(given, method=method, max_cells=MAX_CELLS, time_limit=time_limit)

        def errors(found, truth=truth):
            return np.abs(np.concatenate([each.values for each in found.values()]) - truth)

        others = [f"{errors(ask(m)).mean():.4f}" for m in ("mean_field", "bp", "join_graph")]
        taken, found = fastest(lambda: ask("approximate", seconds), 1)
        solved += errors(found).mean() < 0.01
        evidence = model._evidence(given)
        lower = bounds.lower_bound(model._form, evidence, Watch(""))
        upper, _ = bounds.upper_bound(model._form, evidence, Watch(""), MAX_CELLS)
        yield (
            name,
            found.method + ("" if found.converged else ", not converged"),
            f"{taken:.1f}",
            f"**{errors(found).mean():.4f}**",
            f"{errors(found).max():.4f}",
            *others,
            *(f"{each:.2f}" for each in (lower, expected[name]["ln_z"], upper)),
        )
    yield "under 0.01", "", "", f"{solved} of {len(paths)} (target 10)", *[""] * 7


def pgmax_answer(python, unary):
    """Its seconds an iteration on one core, and its marginals."""
    flags = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "case.npz", unary=unary, weight=WEIGHT)
        done = subprocess.run(
            [python, HERE / "messages_pgmax.py", folder],
            env=os.environ | {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise SystemExit(done.stderr)
        with np.load(Path(folder) / "answer.npz") as answer:
            return float(answer["seconds"]), answer["marginals"]


def propagation_rows(python, side):
    unary = np.random.default_rng(0).normal(size=(SIDE, SIDE, LABELS))
    model = ss.GridMRF(unary, ss.Potts(), WEIGHT)

    def an_iteration(threads, model=model):
        def once():
            messages = FieldPropagation(field_with(model._form, model._evidence(None), "", 2))
            with ss.settings(threads=threads):
                return fastest(lambda: messages.run(ITERATIONS, Watch("")), 1)[0] / ITERATIONS

        return min(once() for _ in range(4))

    one, two = an_iteration(1), an_iteration(2)
    yield "sepset, one thread", ms(one), "", ""
    yield "sepset, two threads", ms(two), f"{one / two:.2f} times one (target 1.6)", ""
    table = 1 - np.eye(LABELS) + np.random.default_rng(1).random((LABELS, LABELS)) / 10
    general = an_iteration(1, ss.GridMRF(unary, table, WEIGHT))
    yield "sepset, one thread, a table that is not Potts", ms(general), "", ""
    if python is None:
        yield "PGMax", "not run: pass --pgmax", "", ""
        return
    seconds, marginals = pgmax_answer(python, unary[:side, :side])
    seconds *= (SIDE / side) ** 2
    ours = ss.GridMRF(unary[:side, :side], ss.Potts(), WEIGHT).marginals(method="bp").values
    yield (
        f"PGMax, one thread, scaled from {side} x {side}",
        ms(seconds),
        f"sepset is {seconds / one:.0f} times faster (target 5)",
        f"{np.abs(ours - marginals).max():.1e}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=HERE.parents[1] / "shared" / "data" / "uai")
    parser.add_argument("--seconds", type=float, default=20, help="for each instance; 0 skips them")
    parser.add_argument("--pgmax", metavar="PYTHON", help="a Python that has pgmax")
    parser.add_argument("--pgmax-side", type=int, default=160, help="it compiles 512 for minutes")
    options = parser.parse_args()
    show(
        f"Belief propagation on a {SIDE} x {SIDE} Potts grid with {LABELS} labels",
        "engine | ms an iteration | ratio | greatest difference in a marginal",
        propagation_rows(options.pgmax, options.pgmax_side),
    )
    if options.seconds:
        with ss.settings(threads=1):
            show(
                f"Absolute errors in marginals, and bounds on ln Z: tables of up to {MAX_CELLS:,} "
                f"cells, one thread, up to {options.seconds:g} s each",
                "instance | approximate chose | s | its mean error | its worst | mean_field | bp | "
                "join_graph | lower bound | ln Z | upper bound",
                instance_rows(options.data, options.seconds),
            )


if __name__ == "__main__":
    main()
