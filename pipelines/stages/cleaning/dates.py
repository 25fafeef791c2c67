"""Dates that cannot be true: in the future, or cut off from the rest of the log by a long silence."""

import time
from functools import partial

import numpy as np

from shortlist.core.arrays import Bools
from shortlist.core.histogram import Histogram
from shortlist.pipelines.readers.times import DAY
from shortlist.pipelines.runner import Passes
from shortlist.pipelines.stages.ingest import Log
from shortlist.pipelines.stages.sequences import Sequences

from .survey import Selector, Survey

_LONG_SILENCE_DAYS = 3_650
_SHORT_SILENCE_DAYS, _STRAY_SHARE = 90, 0.01
"""A few late rows would decide what is recent, so a shorter silence cuts them off."""


def impossible_times(_: Passes, log: Log, survey: Survey) -> Selector | None:
    """Selects the events outside the run of days that holds the log's median event."""
    if not log.timed:
        return None
    first, last = _possible_days(survey.days, today=time.time_ns() // DAY)
    if first <= survey.days.values[0] and survey.days.values[-1] <= last:
        return None
    return partial(_outside, first=first, last=last)


def _possible_days(days: Histogram, today: int) -> tuple[int, int]:
    median = days.quantile(0.5)
    before, after = days.values[:-1], days.values[1:]
    silence = after - before
    later_share = 1 - np.cumsum(days.counts)[:-1] / days.total
    span = days.quantile(0.95) - days.quantile(0.05)

    breaks = silence > _LONG_SILENCE_DAYS
    breaks |= (silence > max(_SHORT_SILENCE_DAYS, span / 2)) & (later_share <= _STRAY_SHARE)
    first = after[breaks & (after <= median)].max(initial=days.values[0])
    last = before[breaks & (before >= median)].min(initial=days.values[-1])
    # A day's grace covers time zones. Where most times are in the future, they are not calendar dates.
    return int(first), min(int(last), today + 1) if median <= today else int(last)


def _outside(sequences: Sequences, first: int, last: int) -> Bools:
    days = sequences.times // DAY
    return (days < first) | (days > last)
