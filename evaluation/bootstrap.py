"""95% intervals, by resampling users.

Users are first pooled into at most 2,000 blocks, which are as independent as the users are, since those are
stored in the order of a hash. The cost then does not grow with their number. The resamples depend only on
the number of blocks, so two runs on the same cases are paired.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.manifest import Record

_BLOCKS, _RESAMPLES = 2_000, 1_000
_FEW_RESAMPLES = 60
FEWEST_USERS = 30
"""Resampling fewer says too little about chance to call a difference clear."""


class Figure(Record):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    """A figure, and what it is in each resample; NaN in one that holds none of its users."""

    value: float
    resampled: Floats
    users: int
    symmetric: bool = False
    """Whether the resamples show its spread but not its place."""

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.value - other.value, self.resampled - other.resampled, self.users, self.symmetric
        )

    @property
    def figure(self) -> Figure:
        if self.symmetric:
            low, high = self.value + np.array([-1.96, 1.96]) * self.resampled.std(ddof=1)
            # Such a figure is a share, or a difference of two.
            low, high = max(low, 0 if self.resampled.min() > 0 else -1), min(high, 1)
        else:
            low, high = np.nanquantile(self.resampled, [0.025, 0.975])
        return Figure(value=self.value, low=low, high=high)


class Bootstrap:
    def __init__(self, user_index: Ints) -> None:
        users, self._user = np.unique(user_index, return_inverse=True)
        self.blocks = min(len(users), _BLOCKS)
        self._user_block = np.arange(len(users)) % self.blocks
        self.block = self._user_block[self._user]
        """Of each case."""

    @cached_property
    def _draws(self) -> Floats:
        """[resamples, blocks] how often each block is drawn."""
        chance = np.full(self.blocks, 1 / self.blocks)
        return np.random.default_rng(0).multinomial(self.blocks, chance, _RESAMPLES).astype(float)

    def mean(self, by_case: Floats) -> Estimate | None:
        """The mean over users of each user's mean, without the NaNs. `None` if that leaves nothing."""
        present = ~np.isnan(by_case)
        if not present.any():
            return None
        cases = np.bincount(self._user, present)
        own = np.bincount(self._user, np.where(present, by_case, 0)) / np.maximum(cases, 1)
        totals = np.column_stack([np.bincount(self._user_block, values) for values in (own, cases > 0)])
        sums, users = (self._draws @ totals).T
        resampled = sums / np.where(users, users, np.nan)
        return Estimate(float(own.sum() / np.count_nonzero(cases)), resampled, int(np.count_nonzero(cases)))

    def of_totals(
        self, totals: Callable[[Floats], Floats], *statistics: Callable[[Floats], float]
    ) -> list[Estimate]:
        """Statistics of a vector that `totals` sums over the blocks, given each block's weight.

        A resample lacks a third of the users, which biases coverage and its like, so only the spread counts.
        """
        weights = [np.ones(self.blocks), *self._draws[:_FEW_RESAMPLES]]
        found = np.array([[statistic(total) for statistic in statistics] for total in map(totals, weights)])
        return [Estimate(float(column[0]), column[1:], len(self._user_block), True) for column in found.T]
