"""From a kernel and some arguments to a function in machine code, compiled once for all runs."""

import ctypes
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from functools import cache, partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.runtime.native import store

if sys.platform == "linux" and os.uname().machine == "x86_64" and Path("/proc/cpuinfo").exists():
    from sepset.runtime.native import elf as linker
else:
    from sepset.runtime.native import mcjit as linker  # type: ignore[no-redef]

if TYPE_CHECKING:
    from sepset.runtime.kernels import Kernel

Variant = Callable[[tuple[Any, ...]], Any]
"""Runs a kernel on a tuple of arguments, or returns NotImplemented if they are of other types."""

_ENTRY = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.py_object)

# These shape no code, and pools of workers set them differently from run to run.
_IDLE_OPTIONS = "NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS", "NUMBA_THREADING_LAYER"

_linked: dict[str, Any] = {}
_linking = threading.Lock()


def variant_for(kernel: "Kernel[..., Any]", arguments: tuple[Any, ...]) -> Variant:
    """The kernel's machine code for arguments of these types."""
    parts = list(_parts(arguments))
    ingredients = repr((_platform(), kernel.recipe, [_kind(part) for part in parts]))
    symbol = f"{kernel.interpreted.__name__}_{_digest(ingredients.encode())}"
    with _linking:
        if symbol not in _linked:
            if (file := store.fetch(f"{symbol}.kernel")) is None:
                from sepset.runtime.native.sheltering import compiled

                file = compiled(kernel, arguments, symbol)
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
    if isinstance(part, int) and not isinstance(part, bool):
        part = np.int64(part)  # refuses one that Numba would take for unsigned
    return np.asarray(part).dtype.str if isinstance(part, Real) else type(part).__name__


@cache
def _platform() -> object:
    """All that shapes machine code besides the kernel: this code, options and the processor."""
    here = Path(__file__).parent
    sources = here.with_name("kernels.py"), *sorted(here.glob("*.py"))
    ours = [_digest(path.read_bytes()) for path in sources]
    options = [item for item in sorted(os.environ.items()) if item[0].startswith("NUMBA_")]
    options = [item for item in options if item[0] not in _IDLE_OPTIONS]
    versions = sys.version, np.__version__
    return _digest(repr((ours, options, linker.processor(), versions)).encode())


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=12).hexdigest()


def _forget_threads() -> None:
    global _linking
    _linking = threading.Lock()


if hasattr(os, "register_at_fork"):  # a forked child inherits the lock but not its holder
    os.register_at_fork(after_in_child=_forget_threads)
