"""Aggregates of a log, by which the gate compares it with the log of the live release."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .histogram import Histogram
from .manifest import Record

_PROFILE = "log_profile.json"
EARLIEST, LATEST = -(2**63), 2**63 - 1


class LogProfile(Record):
    """What a release records of its log, beside the item counts in its vocabulary. It names no user."""

    events_by_day: dict[int, int]
    """Days count from 1970."""
    dropped: dict[str, int] = {}  # noqa: RUF012  (Pydantic copies defaults)
    """The rows that were set aside, by reason."""

    @classmethod
    def of(cls, days: Histogram, dropped: dict[str, int]) -> LogProfile:
        by_day = dict(zip(days.values.tolist(), days.counts.tolist(), strict=True))
        return cls(events_by_day=by_day, dropped=dropped)

    @property
    def days(self) -> Histogram:
        return Histogram(*np.array(sorted(self.events_by_day.items())).T)

    def write(self, release: Path) -> None:
        (release / _PROFILE).write_text(self.model_dump_json())

    @classmethod
    def read(cls, release: Path) -> LogProfile | None:
        """`None` for a release that has none, such as one of a log with no times or one exported by hand."""
        path = release / _PROFILE
        return cls.model_validate_json(path.read_bytes()) if path.exists() else None


class Periods(NamedTuple):
    """Times that divide tonight's log, in Unix nanoseconds. By default all of it is in the known period.

    The *known* period is the one that the live release has trained on, and *new* events come after it. The
    *recent* period is the end of the known one, and is the baseline for judging the new events.
    """

    known_from: int = EARLIEST
    recent_from: int = EARLIEST
    known_through: int = LATEST


class Visitors(NamedTuple):
    """The users with an event in a period."""

    users: int
    returning: int
    """How many of them had an event before it. The others are newcomers."""
    sampled_newcomers: int
    respelled: int
    """How many of the sampled newcomers have a known user's id in a different spelling."""


@dataclass(frozen=True)
class LogSummary:
    """Tonight's log, divided by `Periods`.

    `items` has a row for each `item_id`. Its events are counted in the columns `known`, `new`, `recent` and
    `older` (before the recent period); `new_of_returning` counts the new ones of returning users.
    `users` and `known_users` count its users as a vocabulary does, in the whole log and in the known period.
    """

    items: pa.Table
    new_visitors: Visitors
    recent_visitors: Visitors
    days: Histogram
    """Events by day since 1970."""
    last_time: int | None
    """`None` if the log has no times."""
    dropped: dict[str, int]
    """The rows that were set aside, by reason."""
