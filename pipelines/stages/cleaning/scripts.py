"""A crowd of accounts that touch the same few items and nothing else, as a script's accounts do.

Each account looks ordinary. What gives them away is that together they are most of those items' audience,
while the log's other users spend their events elsewhere.
"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Bools, Ints
from shortlist.pipelines.runner import Passes
from shortlist.pipelines.stages.ingest import Log
from shortlist.pipelines.stages.sequences import Sequences

from .survey import NARROW_ITEMS, Selector, Survey, is_narrow

_SMALLEST_CROWD, _SMALLEST_CROWD_SHARE = 100, 0.02
_AUDIENCE_SHARE = 2 / 3
"""The crowd must be over this share of each item's users. A real launch attracts other users as well."""
_LARGEST_CATALOGUE_SHARE, _LARGEST_SHARE_OF_OTHERS = 0.05, 0.2
"""A group of items is not suspect if it exceeds these shares of the catalogue or of other users' events.

Such items are mainstream, and real users may well touch nothing else.
"""
_SUSPECTS = 62
"""The most items examined. A user's set of them is a bit mask in an int64, with one more bit for "other"."""


def scripted_users(passes: Passes, log: Log, survey: Survey) -> Selector | None:
    """Selects the events of such a crowd's users."""
    smallest = max(_SMALLEST_CROWD, _SMALLEST_CROWD_SHARE * survey.history_lengths.total)
    # Each member touches at least 2 of at most `NARROW_ITEMS` items, which bounds from below how many members
    # an item of the crowd has on average.
    narrow = pc.field("narrow_users")
    common = survey.items.filter(narrow >= 2 * smallest / NARROW_ITEMS)
    common = common.filter(narrow > pc.field("users") * _AUDIENCE_SHARE)
    ranked = common.sort_by([("narrow_users", "descending"), ("item_id", "ascending")])[:_SUSPECTS]
    if ranked["narrow_users"].to_numpy().sum() < 2 * smallest:
        return None
    suspects = ranked["item_id"].to_pylist()
    audience, events = ranked["users"].to_numpy(), ranked["events"].to_numpy()
    results = passes.map(f"scripts-{log.kept}", log.partitions, partial(_count_item_sets, suspects=suspects))
    rows = [row for result in results for row in result]
    item_sets, users, set_events = np.array(rows, np.int64).reshape(-1, 3).T

    has_item = (item_sets[:, None] >> np.arange(len(suspects))) & 1 > 0
    chosen, in_crowd = _closed_group(has_item, users, audience)
    crowd_events = set_events[in_crowd].sum()
    if (
        users[in_crowd].sum() < smallest
        or chosen.sum() > min(NARROW_ITEMS, _LARGEST_CATALOGUE_SHARE * len(survey.items))
        or events[chosen].sum() - crowd_events >= _LARGEST_SHARE_OF_OTHERS * (log.kept - crowd_events)
    ):
        return None
    return partial(_of_confined_users, item_ids=[suspects[index] for index in np.flatnonzero(chosen)])


def _closed_group(has_item: Bools, users: Ints, audience: Ints) -> tuple[Bools, Bools]:
    """The largest group of items such that users who touch nothing else are most of each item's audience.

    `has_item` is [item sets, items], and `users` says how many users have each set. Returns which items are
    in the group, and which sets lie within it.
    """
    chosen = np.ones(has_item.shape[1], bool)
    while True:
        within = ~has_item[:, ~chosen].any(axis=1)
        remaining = users[within] @ has_item[within] > _AUDIENCE_SHARE * audience
        if (remaining == chosen).all():
            return chosen, within
        chosen = remaining


def _item_sets(sequences: Sequences, item_ids: list[str]) -> Ints:
    """For each user, a bit for each of `item_ids` that they have, and bit `_SUSPECTS` if they have others."""
    position = np.asarray(pc.index_in(sequences.item_ids, pa.array(item_ids)).fill_null(_SUSPECTS), np.int64)
    histories = sequences.items.mapped(1 << position)
    item_sets: Ints = np.bitwise_or.reduceat(histories.values, histories.offsets[:-1])
    return item_sets


def _count_item_sets(path: str, suspects: list[str]) -> list[list[int]]:
    """A row of (bit mask, users, events) for each set of suspect items that is all that some users touch.

    Only narrow users count; see `is_narrow`.
    """
    sequences = Sequences.load(path)
    item_sets, lengths = _item_sets(sequences, suspects), sequences.items.lengths
    confined = (item_sets < 1 << _SUSPECTS) & is_narrow(lengths, np.bitwise_count(item_sets))
    distinct, which, users = np.unique(item_sets[confined], return_inverse=True, return_counts=True)
    events = np.bincount(which, lengths[confined]).astype(np.int64)
    rows: list[list[int]] = np.column_stack([distinct, users, events]).tolist()
    return rows


def _of_confined_users(sequences: Sequences, item_ids: list[str]) -> Bools:
    """A user with a single event stays: that is how a real visitor to one of these items looks."""
    item_sets = _item_sets(sequences, item_ids)
    return ((item_sets < 1 << _SUSPECTS) & (sequences.items.lengths > 1))[sequences.items.rows]
