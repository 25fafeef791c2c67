"""One partition of the log: whole users, each with their events in order."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shortlist.core.arrays import Bools, Ints
from shortlist.core.histories import Histories
from shortlist.core.ragged import Ragged, offsets_of
from shortlist.pipelines import files


def hash_ids(ids: pa.Array, salt: int) -> NDArray[np.float64]:
    """A number in [0, 1) for each id: the same on every machine, and unrelated between salts."""
    bits = np.fromiter(map(zlib.crc32, ids.cast(pa.binary()).to_pylist()), np.uint64, len(ids))
    bits += np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    # CRC-32 is linear, so similar ids need mixing; these are SplitMix64's constants.
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits >> np.uint64(11)) / 2.0**53


def placement(user_ids: pa.Array) -> NDArray[np.float64]:
    """The hash by which users are ordered. Partitions are ranges of it, so sharding keeps the order."""
    return hash_ids(user_ids, -1)


def stable_order(indices: Ints) -> Ints:
    """A stable `argsort` of numbers from 0 to 2^31. Sorting them with their positions attached is faster."""
    return np.sort((indices.astype(np.int64) << 32) + np.arange(len(indices))) & 0xFFFF_FFFF


@dataclass(frozen=True)
class Sequences:
    """The histories of `user_ids`. There is no vocabulary yet, so an item is a position in `item_ids`."""

    user_ids: pa.Array
    item_ids: pa.Array
    items: Histories
    order: Ints
    """Where each event stood in the input: by file, then by row."""

    @classmethod
    def from_events(cls, events: pa.Table) -> Sequences:
        users = events["user"].combine_chunks().dictionary_encode()
        items = events["item"].combine_chunks().dictionary_encode()
        stored = pc.sort_indices(
            pa.table({"place": placement(users.dictionary), "id": users.dictionary}),
            [("place", "ascending"), ("id", "ascending")],
        )
        user_rank = np.argsort(stored)[users.indices.to_numpy()]
        times, order = events["time"].to_numpy(), events["order"].to_numpy()
        # By user, then time, then input order. These three sorts take less time than one `lexsort`.
        rows = np.argsort(order, kind="stable")
        for key in (np.unique(times, return_inverse=True)[1], user_rank):
            rows = rows[stable_order(key[rows])]
        offsets = offsets_of(np.bincount(user_rank))
        histories = Histories(items.indices.to_numpy()[rows], offsets, time=times[rows])
        return cls(users.dictionary.take(stored), items.dictionary, histories, order[rows])

    @property
    def times(self) -> Ints:
        assert self.items.time is not None
        return self.items.time

    def numbered(self) -> Sequences:
        """For a log with no times: each event's position in its user's history stands for its time."""
        return replace(self, items=replace(self.items, time=self.positions))

    @cached_property
    def positions(self) -> Ints:
        """Each event's place in its user's history, from 0."""
        return np.arange(len(self.times)) - self.items.offsets[self.items.rows]

    @cached_property
    def pairs(self) -> Ragged:
        """A row for each user and item that occur together: the indices of their events, oldest first."""
        events = stable_order(self.items.values)
        item, user = self.items.values[events], self.items.rows[events]
        starts = np.flatnonzero((np.diff(item, prepend=-1) != 0) | (np.diff(user, prepend=-1) != 0))
        return Ragged(events, np.append(starts, len(events)))

    @cached_property
    def previous_of_pair(self) -> Ints:
        """For each event, the index of its user's previous event on the same item, or -1."""
        events, previous = self.pairs.values, np.empty(len(self.times), np.int64)
        previous[events[1:]] = events[:-1]
        previous[events[self.pairs.offsets[:-1]]] = -1
        return previous

    def mask(self, events: Ints) -> Bools:
        """For each event, whether its index is among these."""
        return np.bincount(events, minlength=len(self.times)) > 0

    def count_by_item(self, chosen: Bools | slice) -> Ints:
        """How many of the chosen events each of `item_ids` has."""
        return np.bincount(self.items.values[chosen], minlength=len(self.item_ids))

    def filter(self, keep: Bools) -> Sequences:
        """With these events alone, and without the users who then have none."""
        items = self.items.filter(keep)
        users = np.flatnonzero(items.lengths)
        kept = replace(items, offsets=offsets_of(items.lengths[users]))
        return Sequences(self.user_ids.take(users), self.item_ids, kept, self.order[keep])

    def save(self, path: str) -> str:
        return files.spill(
            path,
            user_ids=self.user_ids,
            item_ids=self.item_ids,
            items=self.items.values,
            offsets=self.items.offsets,
            times=self.times,
            order=self.order,
        )

    @classmethod
    def load(cls, path: str) -> Sequences:
        saved = files.unspill(path)
        items, offsets, times, order = (
            np.asarray(saved[key]) for key in ("items", "offsets", "times", "order")
        )
        return cls(saved["user_ids"], saved["item_ids"], Histories(items, offsets, time=times), order)
