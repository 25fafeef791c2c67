"""Finding the rows of a large item table that each batch touches."""

from collections.abc import Sequence

import numba
import numpy as np

from shortlist.core.arrays import Ints


def touched_rows(table_size: int, indices: Sequence[Ints]) -> tuple[Ints, list[Ints]]:
    """Renames the items of K batches by their place in a list of each batch's distinct items.

    Args:
        table_size: The number of items.
        indices: Arrays [K, ...] of item indices, with -1 for no item.

    Returns:
        The lists [K, R], padded with -1 to a width that the shapes decide, and `indices` into them.
    """
    flat = [array.reshape(len(array), -1) for array in indices]
    named = np.concatenate(flat, axis=1, dtype=np.int32)
    rows = np.full((len(named), min(table_size, named.shape[1])), -1, np.int32)
    _rename(named, rows, np.empty(4 << rows.shape[1].bit_length(), np.int32))
    parts = np.split(named, np.cumsum([array.shape[1] for array in flat])[:-1], axis=1)
    return rows, [part.reshape(array.shape) for part, array in zip(parts, indices, strict=True)]


@numba.njit(cache=True, nogil=True)
def _rename(named: Ints, rows: Ints, places: Ints) -> None:
    """Works in place. `places` is scratch space for a hash table, sized by the batch."""
    mask = len(places) - 1
    for batch in range(len(named)):
        places[:] = -1
        count = 0
        for at in range(named.shape[1]):
            item = named[batch, at]
            if item < 0:
                continue
            slot = (item * 0x9E3779B1 >> 16) & mask
            while places[slot] >= 0 and rows[batch, places[slot]] != item:
                slot = (slot + 1) & mask
            if places[slot] < 0:
                places[slot] = count
                rows[batch, count] = item
                count += 1
            named[batch, at] = places[slot]
