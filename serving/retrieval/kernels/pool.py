"""One history's candidates: a set of items that numbers them in the order in which they were added."""

from typing import NamedTuple

import numpy as np

from shortlist.core.arrays import Ints

from .compiling import helper, inlined


class Pool(NamedTuple):
    items: Ints
    """The candidates are `items[:size[0]]`. An index into this array is a candidate's position."""
    size: Ints
    """One number, in an array so that it can change."""
    slots: Ints
    """A hash table of positions, with linear probing; -1 is a free slot."""


@helper
def new_pool(capacity: int) -> Pool:
    slots = 4
    while slots < 3 * capacity:
        slots *= 2
    return Pool(np.empty(capacity, np.int32), np.zeros(1, np.int32), np.full(slots, -1, np.int32))


@inlined
def position_of(pool: Pool, item: int) -> int:
    """The item's position in the pool. An item that is not there yet is added."""
    mask = len(pool.slots) - 1
    slot = (item * 0x9E3779B1 >> 11) & mask
    while pool.slots[slot] >= 0:
        if pool.items[pool.slots[slot]] == item:
            return int(pool.slots[slot])
        slot = (slot + 1) & mask
    position = pool.slots[slot] = pool.size[0]
    pool.items[position] = item
    pool.size[0] += 1
    return int(position)
