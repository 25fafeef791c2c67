"""Finding what a user added to the edges that their own walks take, so that views can leave it out."""

from typing import NamedTuple

import numba
import numpy as np

from shortlist.core.arrays import Floats, Ints
from shortlist.core.dataset import BASKET_EVENTS
from shortlist.models.inputs.events import Events

_KEY_BITS = 40
"""With 23 bits for the user, one sort orders a shard. Above a million items two pairs may share a key, but
the chance that one user has the first and walks along the second is about one in 10^10."""
_NO_KEY = (1 << _KEY_BITS) - 1


class _Keys(NamedTuple):
    """A key for each event, sorted within each user's span."""

    keys: Ints
    repeats: Floats
    """How often the user has the key."""

    @classmethod
    def of(cls, keys: Ints, user: Ints) -> _Keys:
        ordered = np.sort(user.astype(np.int64) << _KEY_BITS | keys)
        lengths = np.diff(np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]])))
        return cls(ordered & _NO_KEY, lengths.astype(np.float32).repeat(lengths))


class OwnEdges:
    """What each user of a shard added to the two graphs.

    Its methods take `examples` [B], positions in the shard, and the ends `here` and `there` [B, M] of the
    edges that each example's walks took. They return the count [B, M] that the example's user added to each.
    """

    def __init__(self, events: Events, item_count: int) -> None:
        self.events, self._item_count = events, item_count
        item, position = events.item.astype(np.int64), np.arange(len(events.item))
        pairs = np.where(position > events.user_start, self._pair_key(item, np.roll(item, 1)), _NO_KEY)
        latest = np.where(position >= events.user_end - BASKET_EVENTS, item, _NO_KEY)
        self._transitions, self._baskets = _Keys.of(pairs, events.user), _Keys.of(latest, events.user)

    def transitions(self, examples: Ints, here: Ints, there: Ints) -> Floats:
        return self._count(self._transitions, examples, self._pair_key(here, there))

    def co_interactions(self, examples: Ints, here: Ints, there: Ints) -> Floats:
        has_here, has_there = (
            self._count(self._baskets, examples, item.astype(np.int64)) for item in (here, there)
        )
        return np.minimum(has_here * has_there, 1)

    def _pair_key(self, first: Ints, second: Ints) -> Ints:
        return (np.minimum(first, second) * np.int64(self._item_count) + np.maximum(first, second)) & _NO_KEY

    def _count(self, own: _Keys, examples: Ints, wanted: Ints) -> Floats:
        counts = np.empty(wanted.shape, np.float32)
        span = self.events.user_start[examples], self.events.user_end[examples]
        _search(*own, *span, wanted, counts, np.empty(wanted.shape[1], np.uint64))
        return counts


@numba.njit(cache=True, nogil=True)
def _search(
    keys: Ints, repeats: Floats, starts: Ints, ends: Ints, wanted: Ints, out: Floats, at: Ints
) -> None:
    """An example's binary searches go down together and never branch on a key, so the CPU overlaps them."""
    for example in range(len(starts)):
        at[:] = starts[example]
        size = ends[example] - starts[example]
        while size > 1:
            half = np.uint64(size >> 1)
            for edge in range(len(at)):
                at[edge] += half * np.uint64(keys[at[edge] + half] <= wanted[example, edge])
            size -= size >> 1
        for edge in range(len(at)):
            out[example, edge] = repeats[at[edge]] * np.float32(keys[at[edge]] == wanted[example, edge])
