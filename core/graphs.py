"""Thinning a sparse item graph."""

import numpy as np
from scipy import sparse

from .arrays import Floats

DISCOUNT = 0.4
"""The popularity discount: an edge's strength is its count / (item's event count) ** DISCOUNT."""


def strongest(matrix: sparse.csr_array, column_scale: Floats, kept: int) -> sparse.csr_array:
    """Prunes `matrix` in place to the `kept` strongest entries of each row.

    An entry's strength is its value times `column_scale` of its column. Ties go to the lower item index.
    """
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
