"""Names for the NumPy arrays that cross module boundaries."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

type Ints = NDArray[np.integer[Any]]
type Floats = NDArray[np.floating[Any]]
type Bools = NDArray[np.bool_]


def frozen(array: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    """The array as a contiguous, read-only view of type `dtype`.

    Numba compiles a function again for each memory layout, dtype and write flag that it is given. Passing
    every array in this one form avoids that.
    """
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
