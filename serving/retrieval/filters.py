"""Which items a list may hold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shortlist.core.arrays import Bools, Ints
from shortlist.core.histories import Histories
from shortlist.core.ragged import Ragged


@dataclass(frozen=True)
class Allowed:
    """The items that pass a filter which many requests can share, such as a blocklist or a category."""

    mask: Bools
    """[items]"""

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def share(self) -> float:
        """The share of the catalogue that is allowed."""
        return self.count / len(self.mask)

    @cached_property
    def items(self) -> Ints | None:
        """The allowed items' indices, or `None` if every item is allowed."""
        return None if self.share == 1 else np.flatnonzero(self.mask).astype(np.int32)


def excluded_items(histories: Histories, keep_seen: bool | Bools, exclude: Ragged | None = None) -> Ragged:
    """For each history, its own items unless it has `keep_seen`, followed by its row of `exclude`."""
    drop_seen = ~np.broadcast_to(keep_seen, len(histories))
    seen = Ragged(histories.values, histories.offsets).filter(np.repeat(drop_seen, histories.lengths))
    return seen if exclude is None else seen.extended(exclude.known())
