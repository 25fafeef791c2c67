"""The gate's checks of the events that are new to the live release, against those just before them.

Each returns `None` where there are too few events to judge.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from shortlist.core.arrays import Bools, Ints
from shortlist.core.log_summary import Visitors

from .gate import Check

FEWEST_FOR_CONCENTRATION = 200
_FEWEST_EVENTS, _FEWEST_USERS = 30, 50
_FEWEST_JUNK_IDS, _JUNK_SHARE = 100, 0.05
_TOP_ITEMS, _LARGEST_LAUNCH = 10, 0.8
_UNUSABLE = {
    "no_user": "no user",
    "no_item": "no item",
    "no_time": "no time",
    "impossible_time": "an impossible time",
}


def usable_rows(
    dropped: Mapping[str, int], live_dropped: Mapping[str, int], added: int, live: int
) -> Check | None:
    """Fails if most of the rows that came since the live release have to be set aside, and few did before.

    Without this check, a broken export would publish last night's model again, night after night.

    Args:
        dropped: The rows of tonight's log that were set aside, by reason.
        live_dropped: Those of the live release's log.
        added: How many events tonight's log has that the live release's lacked.
        live: How many events the live release's log had.
    """
    # A log that always had many such rows, as from anonymous shoppers, may have a night of nothing else.
    rare = [reason for reason in _UNUSABLE if live_dropped.get(reason, 0) < 0.05 * live]
    lost = {reason: max(0, dropped.get(reason, 0) - live_dropped.get(reason, 0)) for reason in rare}
    if not lost or (rows := lost[worst := max(lost, key=lost.__getitem__)]) < _FEWEST_EVENTS:
        return None
    return Check.of(
        "usable_rows",
        rows <= added,
        f"{rows:,} added rows have {_UNUSABLE[worst]}, and {added:,} can be used",
        "look at that column in the newest files",
    )


def new_items(events: Mapping[str, Ints], is_live: Bools) -> Check | None:
    """Fails if unusually many new events are on items never seen before.

    Args:
        events: Each item's events, under the names of the columns of `LogSummary.items`.
        is_live: For each item, whether the live release has it.
    """
    new, recent, older = events["new"], events["recent"], events["older"]
    if new.sum() < _FEWEST_EVENTS or not recent.any():
        return None
    unseen = ~is_live & (recent + older == 0)
    share, usual = new[unseen].sum() / new.sum(), recent[older == 0].sum() / recent.sum()
    # Returning users also visit items that are really new. Ids that a crawler made up are visited only by its
    # own, new accounts.
    junk = unseen & (events["new_of_returning"] == 0)
    is_crawled = junk.sum() >= max(_FEWEST_JUNK_IDS, _JUNK_SHARE * is_live.sum())
    is_crawled &= new[junk].sum() / new.sum() > max(0.1, 3 * usual)
    return Check.of(
        "new_items",
        share <= max(0.5, min(3 * usual, usual + 0.5)) and not is_crawled,
        f"{share:.0%} of the new events are on {unseen.sum():,} items never seen before, "
        f"against {usual:.0%} lately",
        "look for item ids that have changed, or for a crawler",
    )


def returning_users(new: Visitors, recent: Visitors) -> Check | None:
    if min(new.users, recent.users) < _FEWEST_USERS:
        return None
    share, usual = new.returning / new.users, recent.returning / recent.users
    return Check.of(
        "returning_users",
        usual < 0.3 or share >= usual / 4,
        f"{share:.0%} of the users with new events have earlier ones, against {usual:.0%} lately",
        "look for user ids that have changed form, or for scripted accounts",
    )


def concentration(ids: pa.Array, added: Ints, of_returning: Ints, usual_counts: list[Ints]) -> Check | None:
    """Fails if a few items have an unusual share of the added events, unless that looks like a launch.

    Args:
        ids: The items.
        added: Each item's events that the live release's log lacked.
        of_returning: Each item's new events by users who have earlier ones.
        usual_counts: Counts by item that show how concentrated the log usually is.
    """
    if added.sum() < FEWEST_FOR_CONCENTRATION:
        return None
    top = np.argsort(added)[-_TOP_ITEMS:]
    share = _share(added, top)
    usual = max(_share(counts, np.argsort(counts)[-_TOP_ITEMS:]) for counts in usual_counts)
    # A product launch or a sale attracts returning users too, whereas a bot's accounts are all new. If nearly
    # every event is on a few items, a faulty join is likelier than a launch.
    is_launch = share <= _LARGEST_LAUNCH and _share(of_returning, top) >= (share + usual) / 2
    return Check.of(
        "concentration",
        share <= max(2 * usual, usual + 0.25) or is_launch,
        f"{_TOP_ITEMS} items, led by {ids[top[-1]].as_py()!r}, have {share:.0%} of the added events, "
        f"against a usual {usual:.0%}",
        "look for scripted traffic, and leave it out with --drop-users or --drop-items",
    )


def _share(counts: Ints, items: Ints) -> float:
    return int(counts[items].sum()) / max(1, int(counts.sum()))
