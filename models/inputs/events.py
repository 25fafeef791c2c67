"""A shard's events, laid out so that a sampler finds any event's history and future at once."""

from typing import NamedTuple

import numpy as np

from shortlist.core.arrays import Ints
from shortlist.core.ragged import Ragged


class Events(NamedTuple):
    """A shard's events end to end, with one value per event in each field.

    A moment is a user's events that share a time, such as a basket. Starts and ends are positions in the
    shard, and an end is one past the last event.
    """

    item: Ints
    user: Ints
    user_start: Ints
    user_end: Ints
    moment_start: Ints
    moment_end: Ints

    @classmethod
    def of(cls, items: Ragged, times: Ints) -> Events:
        """From each user's item indices, oldest first, and the time of each of `items.values`."""
        opens_moment = np.ones(len(times) + 1, bool)
        opens_moment[1:-1] = times[1:] != times[:-1]
        opens_moment[items.offsets] = True
        user = np.arange(len(items), dtype=np.int32).repeat(items.lengths)
        return cls(
            items.values.astype(np.int32),
            user,
            *_bounds(items.offsets),
            *_bounds(np.flatnonzero(opens_moment)),
        )


def _bounds(offsets: Ints) -> tuple[Ints, Ints]:
    """For each event, the start and the end of the span between `offsets` that holds it."""
    offsets, lengths = offsets.astype(np.int32), np.diff(offsets)
    return offsets[:-1].repeat(lengths), offsets[1:].repeat(lengths)
