"""Arrays that start on a cache line, so that no vector load straddles two."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_LINE_BYTES = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    return _within(np.zeros(math.prod(shape) + _LINE_BYTES, dtype), shape)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    return _within(np.empty(math.prod(shape) + _LINE_BYTES, dtype), shape)


def _within(room: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    skipped = -room.ctypes.data % _LINE_BYTES // room.itemsize
    return room[skipped : skipped + math.prod(shape)].reshape(shape)
