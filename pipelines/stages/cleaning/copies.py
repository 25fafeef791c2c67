"""Exports that are in the log more than once, with the same times or with all of them shifted alike.

An event's twin has the same user and item, and lies a given lag before or after it. Real repeats give some
events a twin. Only a copy gives one to nearly every event of a period, or to every event of many users.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from shortlist.core.arrays import Bools, Ints
from shortlist.core.histogram import Histogram
from shortlist.core.ragged import offsets_of
from shortlist.core.times import DAY
from shortlist.pipelines.runner import Passes
from shortlist.pipelines.stages.ingest import Log
from shortlist.pipelines.stages.sequences import Sequences

from .survey import FEWEST_USERS, Selector, Survey

_NEARLY_ALL = 0.8
_PERIOD_EVENTS = 100
"""A period is a day, or as many quiet days as hold about this many events."""
_FEWEST_TWINS = 25
_WHOLE_USER_EVENTS, _WHOLE_USER_SHARE = 4, 0.1
_HABIT_SHARE = 0.6
"""If more than this share of the twins have an earlier twin, they are real repeats and not copies.

The share is a half if an export is in the log again with shifted times. A higher share means longer chains of
equal gaps, which come from a habit such as a daily order.
"""


def copied_events(passes: Passes, log: Log, survey: Survey) -> Selector | None:
    """Selects the later copies, for the first lag at which there are any."""
    if not log.timed:
        return _copied_histories(passes, log, survey)
    commonest = np.argsort(-survey.lags.counts, kind="stable")[:3]
    lags = sorted(survey.lags.values[commonest][survey.lags.counts[commonest] >= _FEWEST_TWINS].tolist())
    if not lags:
        return None
    results = passes.map(f"twins-{log.kept}", log.partitions, partial(_count_twins, lags=lags))
    for lag, *parts in zip(lags, *results, strict=True):
        day, multiple, twins = np.array([row for part in parts for row in part["twins"]], np.int64).T
        followers, whole_users = (sum(part[name] for part in parts) for name in ("followers", "whole_users"))
        if lag and followers > _HABIT_SHARE * twins.sum():
            continue
        even = np.ones(len(twins), bool) if lag else _evenly_multiplied(day, multiple, twins)
        days = _copied_days(survey.days, day[even], twins[even])
        by_user = whole_users >= max(FEWEST_USERS, _WHOLE_USER_SHARE * survey.history_lengths.total)
        by_user &= bool(twins[even].sum() >= _NEARLY_ALL * twins.sum())
        if days or by_user:
            copies = int(np.bincount(multiple, twins).argmax())
            return partial(_later_copies, lag=lag, copies=copies, days=days, by_user=by_user)
    return None


def _evenly_multiplied(day: Ints, multiple: Ints, twins: Ints) -> Bools:
    """Whether each multiple (a count of identical rows) is divisible by the commonest one of its day.

    Copying a day multiplies all its rows alike. Real repeats that share a time come in any number, as a day's
    plays of a song do in a log that has only dates.
    """
    row = np.unique(day, return_inverse=True)[1]
    even: Bools = multiple % sparse.csr_array((twins, (row, multiple))).argmax(axis=1)[row] == 0
    return even


@dataclass(frozen=True)
class _Twins:
    """The events that have a twin at one lag. All fields align with `events`, their positions."""

    events: Ints
    multiple: Ints
    """How many events have this one's user, item and time."""
    rank: Ints
    """Which of those this one is, from 0."""
    earlier: Ints
    """How many events of its user and item lie one lag before it."""

    @classmethod
    def find(cls, sequences: Sequences, lag: int) -> _Twins:
        pairs = sequences.pairs
        repeated = pairs.lengths[pairs.rows] > 1
        events, pair = pairs.values[repeated], pairs.rows[repeated]
        times = sequences.times[events]
        # Times become their ranks among all that are looked up, so that one integer holds pair and time.
        grid, ranks = np.unique([times - lag, times, times + lag], return_inverse=True)
        before, keys, after = pair * len(grid) + ranks
        earlier, multiple, later = (
            np.searchsorted(keys, wanted, "right") - np.searchsorted(keys, wanted)
            for wanted in (before, keys, after)
        )
        rank = np.arange(len(keys)) - np.searchsorted(keys, keys)
        has_twin = earlier + later > 0 if lag else multiple > 1
        return cls(*(column[has_twin] for column in (events, multiple, rank, earlier)))

    def whole_users(self, sequences: Sequences) -> Bools:
        """For each user: whether they have several events, and each has a twin."""
        lengths = sequences.items.lengths
        twins = np.bincount(sequences.items.rows[self.events], minlength=len(lengths))
        whole: Bools = (twins == lengths) & (lengths >= _WHOLE_USER_EVENTS)
        return whole


def _count_twins(path: str, lags: list[int]) -> list[dict[str, Any]]:
    sequences, results = Sequences.load(path), []
    for lag in lags:
        twins = _Twins.find(sequences, lag)
        keys = Histogram.of((sequences.times[twins.events] // DAY << 32) + twins.multiple)
        results.append(
            {
                # Rows of a day, a multiple, and how many twins have both.
                "twins": np.column_stack([*np.divmod(keys.values, 1 << 32), keys.counts]).tolist(),
                "followers": int((twins.rank < twins.earlier).sum()),
                "whole_users": int(twins.whole_users(sequences).sum()),
            }
        )
    return results


def _copied_days(events: Histogram, day: Ints, twins: Ints) -> list[int]:
    """The days of each copied period, and of those beside it, in which the copy may start or end."""
    _, period = np.unique(offsets_of(events.counts)[:-1] // _PERIOD_EVENTS, return_inverse=True)
    totals = np.bincount(period, events.counts)
    with_twin = np.bincount(period[np.searchsorted(events.values, day)], twins, len(totals))
    copied = np.pad((with_twin >= _NEARLY_ALL * totals) & (totals >= _PERIOD_EVENTS / 2), 1)
    days: list[int] = events.values[(copied[:-2] | copied[1:-1] | copied[2:])[period]].tolist()
    return days


def _later_copies(sequences: Sequences, lag: int, copies: int, days: list[int], by_user: bool) -> Bools:
    twins = _Twins.find(sequences, lag)
    # Genuine duplicates survive: of identical rows, one in every `copies` is kept. With a lag, an event is a
    # copy if it can be paired with one a lag earlier.
    is_copy = twins.rank < twins.earlier if lag else twins.rank * copies >= twins.multiple
    times = sequences.times[twins.events]
    covered = np.isin(times // DAY, days) | np.isin((times - lag) // DAY, days)
    if by_user:
        covered |= twins.whole_users(sequences)[sequences.items.rows[twins.events]]
    return sequences.mask(twins.events[is_copy & covered])


def _copied_histories(passes: Passes, log: Log, survey: Survey) -> Selector | None:
    """With no times, a copied log shows as histories that repeat themselves, whole or row by row."""
    lengths = survey.history_lengths
    for copies in (2, 3):
        if lengths.total < FEWEST_USERS or lengths.share(lengths.values % copies == 0) < _NEARLY_ALL:
            continue
        count = partial(_count_copied_histories, copies=copies)
        if (
            sum(passes.map(f"histories-{copies}-{log.kept}", log.partitions, count))
            >= _NEARLY_ALL * lengths.total
        ):
            return partial(_later_copies_in_history, copies=copies)
    return None


def _count_copied_histories(path: str, copies: int) -> int:
    sequences = Sequences.load(path)
    return len(np.unique(sequences.items.rows[_later_copies_in_history(sequences, copies)]))


def _later_copies_in_history(sequences: Sequences, copies: int) -> Bools:
    items, position = sequences.items, sequences.positions
    original_length = np.maximum(items.lengths // copies, 1)[items.rows]
    is_copy = np.zeros(len(position), bool)
    # How far back each event's original is, if each row was repeated, and if the whole log was.
    for distance in (position % copies, position - position % original_length):
        equal = items.values == items.values[np.arange(len(position)) - distance]
        fits = np.logical_and.reduceat(equal, items.offsets[:-1]) & (items.lengths % copies == 0)
        is_copy = np.where(fits[items.rows], distance > 0, is_copy)
    return is_copy
