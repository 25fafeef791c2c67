"""Names for the NumPy arrays that cross module boundaries."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

type Ints = NDArray[np.integer[Any]]
type Floats = NDArray[np.floating[Any]]
type Bools = NDArray[np.bool_]


def frozen(array: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    """A contiguous, read-only view. Numba compiles a loop anew for each layout, type and write flag."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
