"""95% intervals, by resampling users.

Users are first pooled into at most 2,000 blocks, which are as independent as the users are, since those are
stored in the order of a hash. The cost then does not grow with their number. The resamples depend only on
the number of blocks, so two runs on the same cases are paired.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shortlist.core.arrays import Floats, Ints
from shortlist.core.manifest import Record

_BLOCKS, _RESAMPLES = 2_000, 1_000
_GROUPS = 60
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
    bounds: tuple[int, int] | None = None
    """Given for a share whose resamples show only its spread."""

    def __sub__(self, other: Estimate) -> Estimate:
        return Estimate(
            self.value - other.value, self.resampled - other.resampled, self.users, self.bounds and (-1, 1)
        )

    @property
    def figure(self) -> Figure:
        if self.bounds:
            low, high = np.clip(self.value + np.array([-2, 2]) * self.resampled.std(), *self.bounds)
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
        """Shares that depend on a vector which `totals` sums over the blocks, given each block's weight.

        A resample would lack a third of the users, which biases coverage and its like, and understates
        their spread. So this is a jackknife: it leaves out one group of blocks at a time.
        """
        group = np.arange(self.blocks) % _GROUPS
        weights = [(group != left_out).astype(float) for left_out in range(-1, min(self.blocks, _GROUPS))]
        whole, *rest = np.array(
            [[statistic(total) for statistic in statistics] for total in map(totals, weights)]
        )
        spreads = np.transpose(rest) * (len(rest) - 1) ** 0.5
        return [
            Estimate(float(value), spread, len(self._user_block), (0, 1))
            for value, spread in zip(whole, spreads, strict=True)
        ]
