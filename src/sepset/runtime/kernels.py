"""Kernels: loops over flat arrays that run interpreted at first and compiled once it pays.

Loading machine code takes longer than a whole small query, and compiling it far longer. So callers
announce their work with `expect_work`, and the same source runs as plain Python until the
process has announced enough. Compiled kernels release the GIL.

A kernel takes numbers, None, C-contiguous writable arrays of numbers or flags, and tuples of those,
all by position. It checks no bounds, neither allocates nor returns arrays, and may call other
kernels. Its other globals are numbers, tuples, classes, `math` and `numpy`. Each combination of
types compiles again. Narrow integers widen in compiled sums, and overflow in interpreted ones.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, update_wrapper
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

INTERPRETED_STEPS = 200_000

_may_compile = os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")
_steps_left: float = INTERPRETED_STEPS


def expect_work(steps: float) -> None:
    """Announce that kernels are about to take about this many inner-loop steps."""
    global _steps_left
    _steps_left -= steps


def is_compiled() -> bool:
    """Whether kernels now run as machine code."""
    return _may_compile and _steps_left < 0


@contextmanager
def forced_mode(*, compiled: bool) -> Iterator[None]:
    """Run every kernel one way, in all threads. For tests and benchmarks."""
    global _steps_left
    before, _steps_left = _steps_left, -1 if compiled else float("inf")
    try:
        yield
    finally:
        _steps_left = before


class Primitive(NamedTuple):
    """The compiled form of an operation that Python cannot express, for Numba's extension API."""

    signature: Callable[..., Any]  # of the types of the arguments
    emit: Callable[..., Any]  # of Numba's context and builder, the signature and the arguments
    prepare: Callable[[], object] = lambda: None  # before Numba reads a kernel that uses it


class Kernel(Generic[P, R]):
    """A function with an interpreted and a compiled form."""

    def __init__(
        self, function: Callable[P, R], *, inline: bool = False, primitive: Primitive | None = None
    ) -> None:
        update_wrapper(self, function)
        self.interpreted, self.inline, self.primitive = function, inline, primitive
        self._variants: list[Callable[[tuple[Any, ...]], R]] = []

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if kwargs:
            raise TypeError("A kernel takes its arguments by position.")
        if _steps_left >= 0 or not _may_compile:
            return self.interpreted(*args, **kwargs)
        for variant in self._variants:
            if (result := variant(args)) is not NotImplemented:
                return result
        from sepset.runtime.native.variants import variant_for

        self._variants.append(variant := variant_for(self, args))
        return variant(args)

    def __reduce__(self) -> str:
        """By name, as a function is pickled."""
        return self.interpreted.__qualname__

    @cached_property
    def borrowed(self) -> dict[str, object]:
        """The globals that the compiled form may use: those whose changes `recipe` can tell."""
        scope, names = self.interpreted.__globals__, self.interpreted.__code__.co_names
        return {name: scope[name] for name in names if _described(scope.get(name))}

    @cached_property
    def recipe(self) -> str:
        """Text that changes whenever the compiled form would."""
        code = self.interpreted.__code__
        if self.primitive:
            return code.co_name + Path(code.co_filename).read_text("utf-8")
        borrowed = {name: _described(each) for name, each in self.borrowed.items()}
        return repr((code.co_code, code.co_consts, code.co_names, self.inline, borrowed))


def _described(value: object) -> str | None:
    if isinstance(value, Kernel):
        return value.recipe
    if isinstance(value, ModuleType):  # the constants of any other may change unseen
        return value.__name__ if value.__name__ in ("math", "numpy") else None
    if isinstance(value, type):
        return repr(getattr(value, "_fields", value))
    return repr(value) if isinstance(value, Number | tuple) else None


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Mark a function that Python, or another kernel, calls."""
    return Kernel(function)


def inline_kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Mark a small function that kernels call in their loops."""
    return Kernel(function, inline=True)


def primitive(emit: Callable[..., Any]) -> Callable[[Callable[P, R]], Kernel[P, R]]:
    """Mark a function from arrays and integers to an integer, whose compiled form `emit` builds."""
    return lambda function: Kernel(function, primitive=Primitive(_integer_signature, emit))


def _integer_signature(*given: Any) -> Any:
    from numba import types

    return types.int64(*(kind if isinstance(kind, types.Array) else types.int64 for kind in given))
