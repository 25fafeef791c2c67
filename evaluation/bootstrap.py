"""95% intervals, by resampling users.

Users are pooled into at most 2,000 blocks, and the blocks are resampled, so the cost does not grow with the
number of users. The blocks are random, because users are stored in the order of a hash. The resamples depend
only on the number of blocks, so two runs on the same cases get the same ones, and can be paired.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shortlist.core.arrays import Floats, Ints
from shortlist.core.manifest import Record

_BLOCKS, _RESAMPLES = 2_000, 1_000
_JACKKNIFE_GROUPS = 60
FEWEST_USERS = 30
"""With fewer users, an interval is too unreliable for a difference to be called clear."""


class Figure(Record):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    """A metric's value, and its value in each resample: NaN if that resample drew none of its users."""

    value: float
    resampled: Floats
    users: int
    bounds: tuple[int, int] | None = None
    """Set for a jackknife estimate, whose interval is two standard errors, clipped to these bounds."""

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
        """Each case's block."""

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
        user_means = np.bincount(self._user, np.where(present, by_case, 0)) / np.maximum(cases, 1)
        totals = np.column_stack(
            [np.bincount(self._user_block, values) for values in (user_means, cases > 0)]
        )
        sums, users = (self._draws @ totals).T
        resampled = sums / np.where(users, users, np.nan)
        return Estimate(
            float(user_means.sum() / np.count_nonzero(cases)), resampled, int(np.count_nonzero(cases))
        )

    def jackknife(
        self, totals: Callable[[Floats], Floats], *statistics: Callable[[Floats], float]
    ) -> list[Estimate]:
        """Estimates statistics that are no mean over users, such as coverage.

        A bootstrap resample lacks a third of the users, which biases such statistics and understates their
        spread. This jackknife leaves out only one small group of blocks at a time.

        Args:
            totals: Given a weight for each block, sums a vector over them, such as each item's listings.
            statistics: Functions of that vector, with values from 0 to 1.
        """
        group = np.arange(self.blocks) % _JACKKNIFE_GROUPS
        # The first weights leave out no group, and give the statistics' values.
        weights = [
            (group != left_out).astype(float) for left_out in range(-1, min(self.blocks, _JACKKNIFE_GROUPS))
        ]
        whole, *rest = np.array(
            [[statistic(total) for statistic in statistics] for total in map(totals, weights)]
        )
        # Scaled so that their standard deviation is the jackknife's standard error.
        spreads = np.transpose(rest) * (len(rest) - 1) ** 0.5
        return [
            Estimate(float(value), spread, len(self._user_block), (0, 1))
            for value, spread in zip(whole, spreads, strict=True)
        ]
