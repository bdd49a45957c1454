"""The most probable assignment of UAI competition instances, beside toulbar2's.

toulbar2's values and times are those recorded with the data, under a cap of 20 s. Values are
natural logs of the product of the tables, recomputed here from the states.
"""

import json
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from reporting import Options, at_least, at_most, fastest, require, run_parts, show

import sepset as ss
from sepset.formats import load_evidence

TOLERANCE = 1e-6


def instance_rows(folder: Path, count: int | None) -> Iterator[list[object]]:
    matches = []
    for name, expected in list(json.loads((folder / "expected.json").read_text()).items())[:count]:
        model = ss.load(folder / f"{name}.uai.gz")
        given = load_evidence(folder / f"{name}.uai.evid", model)
        start, cpu_start = time.perf_counter(), time.process_time()
        best = model.most_probable(given, method="approximate")
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        value = -sum(
            factor.energies[tuple(v.index(best.states[v.name]) for v in factor.variables)]
            for factor in model.factors
        )
        require(given.items() <= best.states.items(), f"{name}: the evidence is not kept")
        require(abs(value + best.energy) < TOLERANCE, f"{name}: the energy is not the states'")
        known = expected["map"]["ln_value"]
        require(known <= -best.lower_bound + TOLERANCE, f"{name}: a known value passes the bound")
        peer = expected["toulbar2"]
        matches.append(value >= peer["ln_value"] - TOLERANCE)
        verdict = "better" if value > peer["ln_value"] + TOLERANCE else "equal"
        yield [
            name,
            f"{value:.4f}",
            f"{peer['ln_value']:.4f}",
            verdict if matches[-1] else "worse",
            f"{-best.lower_bound:.4f}",
            "yes" if best.exact else "no",
            f"{seconds:.2f}",
            f"{cpu_seconds:.2f}",
            f"{peer['cpu_seconds']:.2f}" if peer["finished"] else "stopped at 20",
        ]
    at_least(f"UAI instances with a MAP as good as toulbar2's, of {len(matches)}", sum(matches), 18)


def frustrated(count: int, arity: int) -> ss.MarkovNetwork:
    """Two states, and twice as many random parity tables as variables."""
    random = np.random.default_rng(0)
    variables = [ss.Variable(f"x{at}", 2) for at in range(count)]
    parity = np.indices([2] * arity).sum(axis=0) % 2
    return ss.MarkovNetwork(
        ss.Factor.from_energy([variables[at] for at in scope], random.normal() * parity)
        for scope in random.integers(count, size=(2 * count, arity)).tolist()
        if len(set(scope)) == arity
    )


def refusal_seconds(model: ss.MarkovNetwork) -> float:
    def refused() -> None:
        try:
            model.most_probable()
        except ss.IntractableError:
            return
        raise AssertionError("The model was expected to be out of reach.")

    return fastest(refused, 1)[0]


@cache
def load_kernels() -> None:
    for arity in (2, 3):
        refusal_seconds(frustrated(1_000, arity))


def competition(options: Options) -> None:
    load_kernels()
    show(
        'MAP with method="approximate" and the default budget',
        "instance | ln value | toulbar2's | verdict | upper bound | exact | s | CPU s | its s",
        instance_rows(options.data / "uai", options.size(None, quick=2)),
    )


def refusals(options: Options) -> None:
    load_kernels()
    times = {}

    def row(count: int, arity: int) -> list[object]:
        seconds = refusal_seconds(frustrated(count, arity))
        times[f"{count:,} variables, arity {arity}"] = seconds
        return [f"{count:,}", arity, f"{seconds:.2f}"]

    counts = options.size([5_000, 100_000], quick=[1_000])
    show(
        "Refusing a frustrated model with the exact method",
        "variables | arity | s",
        (row(count, arity) for count in counts for arity in (2, 3)),
    )
    at_most("refusing each intractable MAP", times, 5, "s")


if __name__ == "__main__":
    with ss.settings(progress=False):
        run_parts(competition, refusals)
