"""The inner loop of the item graphs, compiled by Numba.

It sums one item's edges at a time and keeps only the strongest, so the full matrix of pairs never exists.
"""

from typing import NamedTuple

import numba
import numpy as np

from shortlist.core.arrays import Floats, Ints


class Contexts(NamedTuple):
    """The items seen around each occurrence of an item. A graph's row `r` sums the occurrences
    `offsets[r]:offsets[r + 1]`, and occurrence `o` is surrounded by `items[start[o]:end[o]]`.
    """

    offsets: Ints
    start: Ints
    end: Ints
    origin: Ints
    """The item at position `p` has the weight `weights[p - origin[o]]`."""
    items: Ints


@numba.njit(cache=True, nogil=True)
def sum_pairs(
    contexts: Contexts,
    weights: Floats,
    column_scale: Floats,
    excluded: Ints,
    columns: Ints,
    values: Floats,
    kept: int,
) -> Ints:
    """Fills `columns` and `values` with each row's `kept` strongest edges, and returns the rows' offsets.

    Strength and ties are as in `core.graphs.strongest`. Row `r` has no edge to the item `excluded[r]`.
    """
    sums, touched = np.zeros(len(column_scale)), np.empty(len(column_scale), np.int32)
    keys = np.empty(len(column_scale), np.int64)
    offsets = np.zeros(len(contexts.offsets), np.int64)
    for row in range(len(offsets) - 1):
        count = 0
        for occurrence in range(contexts.offsets[row], contexts.offsets[row + 1]):
            for position in range(contexts.start[occurrence], contexts.end[occurrence]):
                item, weight = contexts.items[position], weights[position - contexts.origin[occurrence]]
                if weight and item != excluded[row]:
                    if not sums[item]:
                        touched[count] = item
                        count += 1
                    sums[item] += weight

        for index in range(count):
            strength = np.float32(sums[touched[index]] * column_scale[touched[index]])
            keys[index] = (np.int64(strength.view(np.int32)) << 32) - touched[index]
        weakest = _nth_largest(keys[:count].copy(), kept) if count > kept else 0
        filled = offsets[row]
        for index in range(count):
            item = touched[index]
            if keys[index] >= weakest:
                columns[filled], values[filled] = item, sums[item]
                filled += 1
            sums[item] = 0
        offsets[row + 1] = filled
    return offsets


@numba.njit(nogil=True)
def _nth_largest(keys: Ints, n: int) -> int:
    """Quickselect on distinct keys, which it reorders. `np.partition` would take seconds to compile."""
    low, high = 0, len(keys) - 1
    while low < high:
        middle = (low + high) // 2
        pivot, keys[middle] = keys[middle], keys[high]
        larger = low
        for index in range(low, high):
            key = keys[index]
            keys[index], keys[larger] = keys[larger], key
            larger += key > pivot
        keys[high], keys[larger] = keys[larger], pivot
        if larger <= n - 1:
            low = larger + 1
        if larger >= n - 1:
            high = larger - 1
    return int(keys[n - 1])
