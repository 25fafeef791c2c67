"""The loops of `serving.rules`: a range of values, and `max_per`."""

import numpy as np

from shortlist.core.arrays import Bools, Ints

from .compiling import compiled
from .scoring import Rows, row_of


@compiled
def keep_in_range(mask: Bools, codes: Ints, low: int, high: int) -> None:
    """Clears `mask` where the code is not from `low` up to but excluding `high`. It needs no other array."""
    for item in range(len(mask)):
        mask[item] &= (codes[item] >= np.int32(low)) & (codes[item] < np.int32(high))


@compiled
def within_quotas(items: Ints, codes: tuple[Rows, ...], limits: Ints, counts: Ints, keep: Bools) -> None:
    """Clears `keep` for each item that has a value of which the list already holds its limit.

    Args:
        items: [rows, m], best first.
        codes: For each quota, every item's values.
        limits: [quotas]
        counts: [quotas, values] zeros, as scratch space.
        keep: [rows, m], false for padding.
    """
    for row in range(len(items)):
        for at, item in enumerate(items[row]):
            for quota in range(len(codes) if keep[row, at] else 0):
                for code in row_of(codes[quota], item):
                    keep[row, at] &= counts[quota, code] < limits[quota]
            for quota in range(len(codes) if keep[row, at] else 0):
                for code in row_of(codes[quota], item):
                    counts[quota, code] += 1
        for item in items[row][keep[row]]:
            for quota in range(len(codes)):
                for code in row_of(codes[quota], item):
                    counts[quota, code] = 0
