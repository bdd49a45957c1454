"""From a kernel and some arguments to a function in machine code, compiled once for all runs."""

import ctypes
import gc
import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.runtime.native import store
from sepset.runtime.progress import compiling

if sys.platform == "linux" and os.uname().machine == "x86_64" and Path("/proc/cpuinfo").exists():
    from sepset.runtime.native import elf as linker
else:
    from sepset.runtime.native import mcjit as linker  # type: ignore[no-redef]

if TYPE_CHECKING:
    from sepset.runtime.kernels import Kernel

Variant = Callable[[tuple[Any, ...]], Any]
"""Runs a kernel on a tuple of arguments, or returns NotImplemented if they are of other types."""

_ENTRY = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.py_object)

_linked: dict[str, Any] = {}


def variant_for(kernel: "Kernel[..., Any]", arguments: tuple[Any, ...]) -> Variant:
    """The kernel's machine code for arguments of these types. One thread may ask at a time."""
    parts = list(_parts(arguments))
    ingredients = repr((_platform(), kernel.recipe, [_kind(part) for part in parts]))
    symbol = f"{kernel.interpreted.__name__}_{_digest(ingredients.encode())}"
    if symbol not in _linked:
        if (file := store.fetch(f"{symbol}.kernel")) is None:
            with compiling(kernel.interpreted.__name__), _collector_paused():
                from sepset.runtime.native.translation import object_file

                file = object_file(kernel, arguments, symbol)
            store.keep(f"{symbol}.kernel", file)
        _linked[symbol] = _ENTRY(linker.link(file, symbol))
    return partial(_linked[symbol], (RuntimeError, *map(type, parts)))


def _parts(value: object) -> Iterator[object]:
    """A value and all that its tuples hold, in the order in which the entry point checks them."""
    yield value
    if isinstance(value, tuple):
        for item in value:
            yield from _parts(item)


def _kind(part: object) -> object:
    """What the machine code depends on. An int and a NumPy int64 share theirs."""
    if isinstance(part, tuple):
        return getattr(part, "_fields", len(part))
    if isinstance(part, np.ndarray):
        layout = "C" if part.flags.c_contiguous else "F" if part.flags.f_contiguous else "A"
        return part.dtype.str, part.ndim, layout, part.flags.writeable
    return np.dtype(type(part)).str if isinstance(part, Real) else type(part).__name__


@cache
def _platform() -> object:
    """All that shapes machine code besides the kernel: this folder, options and the processor."""
    ours = [_digest(path.read_bytes()) for path in sorted(Path(__file__).parent.glob("*.py"))]
    options = [item for item in sorted(os.environ.items()) if item[0].startswith("NUMBA_")]
    options = [item for item in options if item[0] != "NUMBA_CACHE_DIR"]
    versions = sys.version, np.__version__
    return _digest(repr((ours, options, linker.processor(), versions)).encode())


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=12).hexdigest()


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler makes so many objects that it would set off full collections over and over."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
