"""The gate's checks of tonight's log against the live release's log. They need no training.

The live release's log is not stored. All that is known of it is the item counts in the release's vocabulary
and, if there is one, its `LogProfile`.

That log may have held junk which has since been removed, and this must not look like missing data. So volume
is counted in distinct (user, item) pairs, which bot floods and duplicated exports barely inflate. It also
leaves out the items that are gone, and the few that have lost the most users.
"""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from shortlist.core.arrays import Bools, Ints
from shortlist.core.histogram import Histogram
from shortlist.core.log_summary import EARLIEST, LogProfile, LogSummary, Periods
from shortlist.core.times import DAY, format_time
from shortlist.serving.retrieval.catalogue import Catalogue

from . import gate_ids, gate_new_events
from .gate import Check

_LEAST_VOLUME, _LEAST_HISTORY, _ALL_HISTORY = 0.8, 0.9, 0.99
_MOST_REPEATS = 1.1
_MOST_LOST_USERS, _MOST_LOST_LINKS = 0.4, 0.1
_TRIMMED_ITEMS = 20


@dataclass(frozen=True)
class LiveLog:
    """What the live release tells of the log that it was trained on."""

    catalogue: Catalogue
    trained_through: int | None
    profile: LogProfile | None

    @property
    def events(self) -> int:
        return int(self.catalogue.vocabulary.counts.sum())

    def periods(self, days: Histogram, last_time: int | None) -> Periods:
        """Divides tonight's log, given its events by day and its last time (`None` if it has no times)."""
        if self.trained_through is None or last_time is None:
            return Periods()
        start = int(self.profile.days.values[0]) * DAY if self.profile else EARLIEST
        through, cumulative = self.trained_through, np.cumsum(days.counts)
        if through > last_time:
            # The live release's end time may come from one misdated row. Use instead the day by which
            # tonight's log has as many events as the live log had.
            day = days.values[min(int(np.searchsorted(cumulative, self.events)), len(cumulative) - 1)]
            through = min((int(day) + 1) * DAY - 1, last_time)
        # The recent period starts at a midnight, and reaches back for at least as many events as are new.
        earlier = int(days.counts[days.values < through // DAY].sum())
        wanted = max(days.total - earlier, gate_new_events.FEWEST_FOR_CONCENTRATION)
        first_recent = days.values[np.searchsorted(cumulative, earlier - wanted, "right")]
        return Periods(start, int(first_recent) * DAY, through)


class LogComparison:
    """Tonight's log beside the live release's.

    Args:
        live: The live release's log.
        tonight: Tonight's log, summarised by `live.periods`.
    """

    def __init__(self, live: LiveLog, tonight: LogSummary) -> None:
        self._live, self._tonight = live, tonight
        self._days, self._last_time = tonight.days, tonight.last_time
        vocabulary, ids = live.catalogue.vocabulary, tonight.items["item_id"].combine_chunks()
        # Every array below has the live items first, and then those that only tonight's log has.
        place = vocabulary.encode(ids).copy()
        added = place < 0
        place[added] = len(vocabulary) + np.arange(added.sum())
        self._ids = pa.concat_arrays([vocabulary.item_ids, ids.filter(added)])
        self._now = {}
        for name in tonight.items.column_names[1:]:
            self._now[name] = np.zeros(len(self._ids), np.int64)
            self._now[name][place] = tonight.items[name]
        self._live_events, self._live_users = (
            np.pad(vocabulary.table[name].to_numpy(), (0, int(added.sum()))) for name in ("count", "users")
        )
        self._is_live = self._live_events > 0
        self._is_present = self._now["new"] + self._now["recent"] + self._now["older"] > 0

    def checks(self) -> list[Check]:
        """Runs the checks, leaving out those that have too little data to judge."""
        tonight, now, added, profile = self._tonight, self._now, self._added_events, self._live.profile
        usual_counts = [self._live_users] if self._last_time is None else [self._live_users, now["recent"]]
        checks = [
            self._span(),
            self._volume(),
            self._repeats(),
            self._catalogue(),
            gate_ids.item_ids(self._ids, self._spellings, self._is_live, self._is_present, added),
            gate_ids.user_ids(tonight.new_visitors, tonight.recent_visitors),
            gate_new_events.new_items(now, self._is_live),
            gate_new_events.returning_users(tonight.new_visitors, tonight.recent_visitors),
            gate_new_events.concentration(self._ids, added, now["new_of_returning"], usual_counts),
        ]
        if profile:
            counts = int(added.sum()), self._live.events
            checks.append(gate_new_events.usable_rows(tonight.dropped, profile.dropped, *counts))
        return [check for check in checks if check]

    @property
    def ends_before_live(self) -> bool:
        through = self._live.trained_through
        return through is not None and self._last_time is not None and self._last_time < through

    @property
    def live_surplus(self) -> float:
        """The live log's event count divided by tonight's, in the period that both cover."""
        return self._live.events * self._overlap / max(1, int(self._now["known"].sum()))

    @cached_property
    def _overlap(self) -> float:
        """The share of the live log that tonight's should still hold. A sliding window sheds old days."""
        if not self._live.profile or self._last_time is None:
            return 1.0
        days, first = self._live.profile.days, self._days.values[0]
        return days.share(days.values > first) if first > days.values[0] else 1.0

    @cached_property
    def _ignored_items(self) -> Bools:
        """The items that volume ignores: those that are gone, and the few that have lost the most users.

        The `catalogue` check judges the items that are gone.
        """
        loss = np.where(self._is_present, self._live_users - self._now["known_users"], 0)
        worst = np.argsort(-loss, kind="stable")[: min(_TRIMMED_ITEMS, len(self._live.catalogue) // 20)]
        left_out = ~self._is_present
        left_out[worst[loss[worst] > 0]] = True
        return left_out

    def _ratio(self, tonight: Ints, live: Ints) -> float:
        return int(tonight[~self._ignored_items].sum()) / max(1, int(live[~self._ignored_items].sum()))

    @cached_property
    def _history_kept(self) -> float:
        kept = self._ratio(self._now["known_users"], self._live_users)
        return kept / self._overlap if self._overlap else 1.0

    @cached_property
    def _added_events(self) -> Ints:
        """By item: the events that the live log lacked, whatever their dates."""
        return self._now["new"] + np.maximum(self._now["known"] - self._live_events, 0)

    @property
    def _lacks_last_days(self) -> bool:
        """Whether the live log had half a usual day's events after tonight's last day.

        In a long log, that is too small a share of the volume to show there.
        """
        if not self._live.profile:
            return False
        days = self._live.profile.days
        return bool(days.counts[days.values > self._days.values[-1]].sum() >= np.median(days.counts) / 2)

    def _span(self) -> Check | None:
        through = self._live.trained_through
        if through is None or self._last_time is None:
            return None
        # A log that ends before the live release's usually lacks its newest files, and would publish an older
        # model. It passes if only a few rows are gone, or if the live end time is in the future: then the
        # live log's last dates were wrong.
        has_lost_much = self._history_kept < _ALL_HISTORY or self._lacks_last_days
        stale = self.ends_before_live and has_lost_much and through < time.time_ns() + DAY
        return Check.of(
            "span",
            not stale,
            f"the log ends at {format_time(self._last_time)}, and the live one at {format_time(through)}",
            "look for the newest files, which seem to be missing",
        )

    def _volume(self) -> Check:
        volume = self._ratio(self._now["users"], self._live_users)
        finding, passed = f"the log has {volume:.0%} of the live release's volume", volume >= _LEAST_VOLUME
        if self._live.profile:
            finding += f", and {self._history_kept:.0%} of it on the days that both cover"
            passed &= self._history_kept >= _LEAST_HISTORY
        return Check.of("volume", passed, finding, "look for missing files, or a filter that is too strict")

    def _repeats(self) -> Check | None:
        if not (users := self._ratio(self._now["known_users"], self._live_users)):
            return None
        growth = self._ratio(self._now["known"], self._live_events) / users
        # Where missing events were filled in, items have gained users, and some more repeats are natural.
        return Check.of(
            "repeats",
            growth <= _MOST_REPEATS + max(0, users - 1) / 2,
            f"in the live release's period, users repeat items {growth:.2f} times as often as they did",
            "look for an export that is in the log twice",
        )

    @cached_property
    def _spellings(self) -> list[gate_ids.Spelling]:
        return list(gate_ids.spellings(self._ids))

    def _catalogue(self) -> Check:
        """Fails if too many of the live release's items are missing from tonight's log.

        Losses are measured in users, and in neighbour-graph weight from the items that remain. A crawler's
        junk ids have few such edges, so removing them is tolerated.
        """
        respelled = np.any([spelling.has_variant(self._is_present) for spelling in self._spellings], axis=0)
        lost = (~self._is_present & ~respelled)[self._is_live]
        users = self._live_users[self._is_live]
        graph = self._live.catalogue.neighbour_counts
        links_to_lost, links = (
            (graph @ to.astype(np.float32))[~lost].sum() for to in (lost, np.ones_like(lost))
        )
        user_share, link_share = users[lost].sum() / users.sum(), links_to_lost / max(links, 1)
        expected = 1 - self._overlap
        return Check.of(
            "catalogue",
            user_share <= _MOST_LOST_USERS + expected and link_share <= _MOST_LOST_LINKS + expected,
            f"the log lacks {lost.sum():,} of the live release's {len(lost):,} items, which were "
            f"{user_share:.0%} of its volume and {link_share:.0%} of the other items' neighbours",
            "look for missing files, or a join that loses items",
        )
