"""Timing a job on one thread and on two."""

from collections.abc import Callable

from reporting import by_turns, timed

import sepset as ss


def on_one_and_two(job: Callable[[], object], rounds: int) -> list[float]:
    """The least seconds of each."""

    def seconds(threads: int) -> float:
        with ss.settings(threads=threads):
            return timed(job)

    return by_turns(seconds, [1, 2], rounds)
