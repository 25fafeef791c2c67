"""Walker's alias method, which draws from any distribution in constant time.

Each of n outcomes has a slot, and a draw picks a slot uniformly. The slot gives its own outcome with some
chance, and otherwise one other outcome, its alias.
"""

from typing import NamedTuple

import numba
import numpy as np

from shortlist.core.arrays import Floats, Ints


class AliasTable(NamedTuple):
    own_chance: Floats
    alias: Ints

    @classmethod
    def of(cls, weights: Floats, offsets: Ints | None = None) -> AliasTable:
        """For chances in proportion to `weights`. `offsets` divides them into separate distributions."""
        offsets = np.array([0, len(weights)]) if offsets is None else offsets.astype(np.int64)
        lengths = np.diff(offsets)
        means = np.add.reduceat(weights, offsets[:-1], dtype=np.float64) / lengths
        own_chance, alias = weights / means.repeat(lengths), np.arange(len(weights), dtype=np.int32)
        _fill_slots(own_chance, alias, offsets)
        return cls(own_chance.astype(np.float32), alias)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Ints:
        """Outcomes of a table that holds one distribution."""
        slot = rng.integers(len(self.alias), size=shape, dtype=np.int32)
        is_own = rng.random(shape, np.float32) < self.own_chance.take(slot)
        return np.where(is_own, slot, self.alias.take(slot))


@numba.njit(cache=True, nogil=True)
def _fill_slots(mass: Floats, alias: Ints, offsets: Ints) -> None:
    """Tops up each slot whose `mass` is under 1 from one that has more. A slot with no alias is its own."""
    for row in range(len(offsets) - 1):
        donor, end = offsets[row], offsets[row + 1]
        for scanned in range(offsets[row], end):
            slot = scanned
            while mass[slot] < 1 and alias[slot] == slot:
                while donor < end and mass[donor] < 1:
                    donor += 1
                if donor == end:  # Only rounding is left.
                    break
                alias[slot] = donor
                mass[donor] -= 1 - mass[slot]
                slot = donor  # It may now be short itself.
