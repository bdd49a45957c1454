"""Letting each compilation finish, whatever happens to its caller.

Numba does not recover from being stopped half way through an import or a registration. So it works
on a thread of its own, where Ctrl-C is never raised, and a fork waits for it.
"""

import gc
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

from sepset.runtime.kernels import Kernel
from sepset.runtime.progress import compiling

_busy = threading.Lock()

# `concurrent.futures` has imported `logging`, so a fork takes this lock before that of `logging`,
# which Numba needs in order to finish.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_busy.acquire, after_in_parent=_busy.release, after_in_child=_busy.release
    )


def compiled(kernel: Kernel[..., Any], arguments: tuple[Any, ...], symbol: str) -> bytes:
    """The kernel's object file."""
    outcome: Future[bytes] = Future()

    def work() -> None:
        try:
            with _busy, compiling(kernel.interpreted.__name__), _collector_paused():
                from sepset.runtime.native.translation import object_file

                file = object_file(kernel, arguments, symbol)
            outcome.set_result(file)
        except BaseException as error:
            outcome.set_exception(error)

    if threading.current_thread() is threading.main_thread():
        threading.Thread(target=copy_context().run, args=[work], name="sepset-compiler").start()
    else:
        work()
    return outcome.result()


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
