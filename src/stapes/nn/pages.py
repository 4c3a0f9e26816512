"""Memory for a decoder's cache, most of which is never written."""

import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray


def reserve(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Zeros that start on a page and take memory only where they are written. NumPy would ask for huge pages."""
    return np.ndarray(shape, dtype, mmap.mmap(-1, math.prod(shape) * dtype.itemsize, access=mmap.ACCESS_COPY))
