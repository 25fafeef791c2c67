"""Dates that cannot be true: in the future, or cut off from the rest of the log by a long silence."""

import time
from functools import partial

import numpy as np

from shortlist.core.arrays import Bools
from shortlist.core.histogram import Histogram
from shortlist.core.ragged import offsets_of
from shortlist.core.times import DAY
from shortlist.pipelines.runner import Passes
from shortlist.pipelines.stages.ingest import Log
from shortlist.pipelines.stages.sequences import Sequences

from .survey import Selector, Survey

_LONG_SILENCE_DAYS = 3_650
_SHORT_SILENCE_DAYS, _TIMES_USUAL_SILENCE = 14, 3
_STRAY_SHARE, _STRAY_RATE = 0.01, 0.02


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
    breaks = (after - before > _LONG_SILENCE_DAYS) | _before_strays(days)
    first = after[breaks & (after <= median)].max(initial=days.values[0])
    last = before[breaks & (before >= median)].min(initial=days.values[-1])
    # A day's grace covers time zones. Where most times are in the future, they are not calendar dates.
    return int(first), min(int(last), today + 1) if median <= today else int(last)


def _before_strays(days: Histogram) -> Bools:
    """For each gap between two days with events: whether only a few misdated rows follow it.

    Such rows would decide what is recent. They come after an unusual silence, and at a tiny fraction of the
    earlier rate. A shop that opens again after a holiday is about as busy as it was.
    """
    before, silence = days.values[:-1], np.diff(days.values)
    cumulative = offsets_of(days.counts)
    later = days.total - cumulative[1:-1]
    few = later <= _STRAY_SHARE * days.total
    usual_silence = silence[~few & (before >= days.quantile(0.5))].max(initial=1)
    # The earlier rate is that of an equally long period, which ends where the gap starts.
    start = np.searchsorted(days.values, before - (days.values[-1] - before), "right")
    slow = later < _STRAY_RATE * (cumulative[1:-1] - cumulative[start])
    is_long: Bools = silence > max(_SHORT_SILENCE_DAYS, _TIMES_USUAL_SILENCE * int(usual_silence))
    is_gap: Bools = few & slow & is_long
    return is_gap


def _outside(sequences: Sequences, first: int, last: int) -> Bools:
    days = sequences.times // DAY
    return (days < first) | (days > last)
