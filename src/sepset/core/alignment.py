"""Arrays that start on a cache line, so that no vector load straddles two."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_LINE_BYTES = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    size = math.prod(shape)
    spare = np.zeros(size + _LINE_BYTES, dtype)
    return spare[-spare.ctypes.data % _LINE_BYTES // spare.itemsize :][:size].reshape(shape)
