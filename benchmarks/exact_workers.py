"""One library's side of exact.py, which calls these functions in processes of their own."""

import json
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from processes import resident_mib

FRESH_LOADS = 3

Evidence = dict[str, str]
Ask = Callable[[Evidence], list[Any]]


def sepset_side(stack: ExitStack) -> tuple[Callable[[str], Any], Callable[[Any], Ask]]:
    import sepset as ss
    from sepset.runtime.kernels import forced_mode

    stack.enter_context(ss.settings(threads=1))
    stack.enter_context(forced_mode(compiled=True))
    # An unrelated model, large enough and with zeros, gets every kernel loaded.
    arcs = [(f"x{i - step}", f"x{i}") for i in range(200) for step in (1, 5, 13) if i >= step]
    warm = ss.random_model(ss.DAG([*arcs, ("x199", "a"), ("x199", "b")]))
    warm.do({"x0": 0}).marginals({"x9": 0})

    def prepare(net: Any) -> Ask:
        names = list(net.variables)

        def ask(given: Evidence) -> list[Any]:
            marginals = net.marginals(given)
            return [marginals[name].values for name in names]

        return ask

    return ss.load, prepare


def pyagrum_side(engine_name: str) -> tuple[Callable[[str], Any], Callable[[Any], Ask]]:
    import pyagrum as gum

    gum.setNumberOfThreads(1)

    def prepare(net: Any) -> Ask:
        engine, nodes = getattr(gum, engine_name)(net), sorted(net.nodes())
        engine.setNumberOfThreads(1)

        def ask(given: Evidence) -> list[Any]:
            engine.setEvidence(given)
            engine.makeInference()
            return [engine.posterior(node).toarray() for node in nodes]

        return ask

    return gum.loadBN, prepare


def measure(load: Any, prepare: Any, path: str, findings: list[Evidence]) -> dict[str, Any]:
    """The first few findings go to freshly loaded models, and the rest to one in use."""
    import numpy as np

    idle = resident_mib("VmRSS")
    loads, firsts, queries, answers = [], [], [], []
    for at, given in enumerate(findings):
        if at < FRESH_LOADS:
            ask = net = None
            start = time.perf_counter()
            net = load(path)
            loads.append(time.perf_counter() - start)
        start = time.perf_counter()
        ask = ask or prepare(net)
        posteriors = ask(given)
        (firsts if at < FRESH_LOADS else queries).append(time.perf_counter() - start)
        answers.append(np.concatenate(posteriors))
    peak = resident_mib()
    return {
        "load": min(loads),
        "first": statistics.mean(firsts),
        "query": statistics.mean(queries),
        "peak": peak,
        "growth": peak - idle,
        "answers": np.concatenate(answers).tolist(),
    }


def queries(engine: str, path: str, findings: list[Evidence]) -> dict[str, Any]:
    with ExitStack() as stack:
        side = sepset_side(stack) if engine == "sepset" else pyagrum_side(engine)
        return measure(*side, path, findings)


def reference_cases(data: str, name: str) -> tuple[float, float]:
    """Our greatest error against a network's reference answers, and the peak MiB."""
    import sepset as ss

    folder, errors = Path(data, "networks"), []
    net = ss.load(folder / f"{name}.bif.gz")
    for case in json.loads((folder / "queries" / f"{name}.json").read_text())["cases"]:
        marginals, best = net.marginals(case["evidence"]), net.most_probable(case["evidence"])
        errors.append(marginals.log_evidence - case["log_evidence"])
        errors.append(-best.energy - case["mpe"]["log_joint"])
        for variable, posterior in case["posteriors"].items():
            errors += [marginals[variable][state] - p for state, p in posterior.items()]
    return max(map(abs, errors)), resident_mib()
