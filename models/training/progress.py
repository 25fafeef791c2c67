"""The record of a run's validation checks, and the rules of early stopping that read it."""

import numpy as np

from shortlist.core.manifest import Record

_CLEAR_GAIN, _NOISE = 0.005, 0.01


class Check(Record):
    """The state of training at one validation."""

    step: int
    seconds: float
    terms: dict[str, float]
    """The mean of each term of the loss since the check before."""
    validation: dict[str, float]
    """`recall` and `ndcg`, if there are validation cases."""


class Progress(Record):
    stop_on: str
    checks: list[Check]

    @property
    def step(self) -> int:
        return self.checks[-1].step if self.checks else 0

    @property
    def best(self) -> Check:
        """The check whose weights are kept: the last one within noise of the highest score until then."""
        scores = np.array([check.validation.get(self.stop_on, 0.0) for check in self.checks])
        return self.checks[int(np.flatnonzero(scores >= (1 - _NOISE) * np.maximum.accumulate(scores))[-1])]

    def checks_without_gain(self, since: int) -> int:
        """How many of the latest checks, from step `since` on, have brought no clear gain."""
        count, to_beat = 0, -1.0
        for check in self.checks:
            score = check.validation.get(self.stop_on)
            if score is None or score > to_beat:
                count, to_beat = 0, (score or 0.0) * (1 + _CLEAR_GAIN)
            elif check.step >= since:
                count += 1
        return count
