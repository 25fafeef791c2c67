"""Thinning a sparse item graph."""

import numpy as np
from scipy import sparse

from .arrays import Floats

DISCOUNT = 0.4
"""An edge is as strong as its count over its items' counts to this power."""


def strongest(matrix: sparse.csr_array, column_scale: Floats, kept: int) -> sparse.csr_array:
    """Keeps each row's largest entries after scaling; among equals, the lower item index."""
    strength = (matrix.data * column_scale[matrix.indices]).astype(np.float32)
    # A positive float's bits order as the float does, so one integer holds both sort keys.
    keys = (strength.view(np.int32).astype(np.int64) << 32) - matrix.indices
    lengths = np.diff(matrix.indptr)
    weakest = np.zeros(len(lengths), np.int64)
    for row in np.flatnonzero(lengths > kept):
        weakest[row] = np.partition(keys[matrix.indptr[row] : matrix.indptr[row + 1]], -kept)[-kept]
    matrix.data[keys < np.repeat(weakest, lengths)] = 0
    matrix.eliminate_zeros()
    return matrix
