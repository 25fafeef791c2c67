"""Which events train, and which become validation and test cases.

Every split cuts between moments, a moment being one user's events that share a time, and leaves each
user a prefix to train on.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shortlist.core.arrays import Bools, Ints
from shortlist.core.dataset import Part, Split
from shortlist.core.histories import Histories
from shortlist.core.ragged import offsets_of

from .sequences import Sequences, hash_ids

TRAINING_SHARE = 0.9
MAX_MOMENTS = 20
_HELD_OUT_USERS = 0.1
_HISTORY_SHARE = 0.8
_OOD_PERCENTS, _OOD_EVENTS = np.array([50, 60, 70, 80, 90]), 10


@dataclass(frozen=True)
class Spans:
    """Cases as positions in a partition: the targets are `[start, end)`, the history all before."""

    user: Ints
    start: Ints
    end: Ints
    percent: Ints | None = None
    """In the test part of `ood`: the share of the user's events that is history."""

    def where(self, keep: Bools) -> Spans:
        percent = None if self.percent is None else self.percent[keep]
        return Spans(self.user[keep], self.start[keep], self.end[keep], percent)


@dataclass(frozen=True)
class Division:
    sequences: Sequences
    trains: Bools
    """For each event."""
    cases: dict[Part, Spans]

    @cached_property
    def training(self) -> Histories:
        return self.sequences.items.filter(self.trains)

    @property
    def training_times(self) -> Ints:
        assert self.training.time is not None
        return self.training.time

    @property
    def targets(self) -> int:
        """Training events that come after their user's first moment."""
        times, histories = self.training_times, self.training
        return int((times > times[histories.offsets[histories.rows]]).sum())

    def scored_users(self, part: Part) -> int:
        spans = self.cases[part]
        return len(np.unique(spans.user[spans.start > self.sequences.items.offsets[spans.user]]))


@dataclass(frozen=True)
class SplitRule:
    split: Split
    cutoff: int = 0
    valid_users: float = 1.0
    seed: int = 0

    def divide(self, sequences: Sequences) -> Division:
        items, times = sequences.items, sequences.times
        if self.split == "none":
            nothing = np.empty(0, np.int64)
            no_cases = Spans(nothing, nothing, nothing)
            return Division(sequences, np.ones(len(times), bool), {"valid": no_cases, "test": no_cases})
        starts_moment = np.concatenate([[True], times[1:] != times[:-1]])
        starts_moment[items.offsets[:-1]] = True
        starts = np.flatnonzero(starts_moment)
        if self.split == "ood":
            return _out_of_distribution(sequences, starts)
        moments = Spans(items.rows[starts], starts, np.append(starts[1:], len(times)))
        if self.split == "temporal":
            moments = moments.where(times[starts] > self.cutoff)
        # A number in [0, 1) that is fixed for each user, and decides which part they belong to.
        draw = hash_ids(sequences.user_ids, self.seed)[moments.user]

        if self.split == "temporal":
            scored = _rank_within(moments.user, np.ones(len(draw), bool)) < MAX_MOMENTS
            valid, test = scored & (draw < 0.5), scored & (draw >= 0.5)
            trains = times <= self.cutoff
        elif self.split == "leave-one-out":
            later = np.searchsorted(moments.user, moments.user, "right") - 1 - np.arange(len(starts))
            has_history = starts > items.offsets[moments.user]
            valid, test = has_history & (later == 1) & (draw < self.valid_users), has_history & (later == 0)
            trains = ~(valid | test)[np.cumsum(starts_moment) - 1]
        else:
            held_out = draw < 2 * _HELD_OUT_USERS
            first = items.offsets[moments.user]
            boundary = first + (_HISTORY_SHARE * items.lengths[moments.user]).astype(np.int64)
            after = held_out & (moments.end > boundary) & (starts > first)
            scored = after & (_rank_within(moments.user, after) == 0)
            valid, test = scored & (draw < _HELD_OUT_USERS), scored & (draw >= _HELD_OUT_USERS)
            moments = Spans(moments.user, starts, items.offsets[moments.user + 1])
            trains = ~held_out[np.cumsum(starts_moment) - 1]
        return Division(sequences, trains, {"valid": moments.where(valid), "test": moments.where(test)})


def _out_of_distribution(sequences: Sequences, moment_starts: Ints) -> Division:
    """The `ood` split: each user's first 50% of events train, and the next 10% validate.

    There is a test case for each of `_OOD_PERCENTS`, with that share of the events as history and the rest as
    targets. A cut moves to the nearest start of a moment, or to the earlier of two that are equally near. The
    user's first moment always trains.
    """
    items, bounds = sequences.items, np.append(moment_starts, len(sequences.times))
    second = bounds[np.searchsorted(bounds, items.offsets[:-1], "right")]
    user = np.flatnonzero((items.lengths >= _OOD_EVENTS) & (second < items.offsets[1:]))
    end = items.offsets[user + 1]
    wanted = items.offsets[user, None] + items.lengths[user, None] * _OOD_PERCENTS // 100
    after = np.searchsorted(bounds, wanted, "right")
    cuts = np.where(bounds[after] - wanted < wanted - bounds[after - 1], bounds[after], bounds[after - 1])
    cuts = np.clip(cuts, second[user, None], bounds[np.searchsorted(bounds, end) - 1, None])

    trains_until = items.offsets[1:].copy()
    trains_until[user] = cuts[:, 0]
    valid, count = Spans(user, cuts[:, 0], cuts[:, 1]), len(_OOD_PERCENTS)
    test = Spans(user.repeat(count), cuts.ravel(), end.repeat(count), np.tile(_OOD_PERCENTS, len(user)))
    trains = np.arange(len(items.values)) < trains_until[items.rows]
    return Division(sequences, trains, {"valid": valid.where(valid.start < valid.end), "test": test})


def _rank_within(user: Ints, chosen: Bools) -> Ints:
    """For each moment, how many chosen moments of the same user precede it."""
    before = offsets_of(chosen)
    rank: Ints = before[:-1] - before[np.searchsorted(user, user)]
    return rank


def find_cutoff(partitions: list[str], events: int) -> int:
    """The earliest time by which `TRAINING_SHARE` of the events had happened."""
    count = events - int(np.ceil(TRAINING_SHARE * events)) + 1
    return int(latest_times((Sequences.load(path).times for path in partitions), count).min())


def latest_times(parts: Iterable[Ints], count: int) -> Ints:
    """The `count` latest times, in no order. Holds only those and one part."""
    latest: Ints = np.empty(0, np.int64)
    for times in parts:
        latest = np.concatenate([latest, times])
        if len(latest) > count:
            latest = np.partition(latest, -count)[-count:]
    return latest
