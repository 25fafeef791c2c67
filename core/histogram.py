"""Counts of whole numbers, which partitions of a log make separately and then add up."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .arrays import Bools, Ints


@dataclass(frozen=True)
class Histogram:
    """`values` are distinct and ascending, and each occurs as often as `counts` says."""

    values: Ints
    counts: Ints

    @classmethod
    def of(cls, numbers: Ints) -> Histogram:
        return cls(*np.unique(numbers, return_counts=True))

    @classmethod
    def merged(cls, parts: Iterable[Histogram]) -> Histogram:
        values, counts = map(
            np.concatenate, zip(*((part.values, part.counts) for part in parts), strict=True)
        )
        distinct, position = np.unique(values, return_inverse=True)
        return cls(distinct, np.bincount(position, counts, len(distinct)).astype(np.int64))

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    def share(self, chosen: Bools) -> float:
        """The share of all occurrences that the `chosen` values have."""
        return int(self.counts[chosen].sum()) / self.total

    def quantile(self, share: float) -> int:
        """Rounds down, so the largest occurrence is never the quantile for a share under 1."""
        return int(
            self.values[np.searchsorted(np.cumsum(self.counts), int(share * (self.total - 1)), "right")]
        )
