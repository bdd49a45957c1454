"""Timing a job on one thread and on two."""

import math
from collections.abc import Callable

from reporting import timed

import sepset as ss


def on_one_and_two(job: Callable[[], object], rounds: int) -> tuple[float, float]:
    """The least seconds of each. They take turns, so that a busy spell of the host hits both."""
    least = {1: math.inf, 2: math.inf}
    for _ in range(rounds):
        for threads in least:
            with ss.settings(threads=threads):
                least[threads] = min(least[threads], timed(job))
    return least[1], least[2]
