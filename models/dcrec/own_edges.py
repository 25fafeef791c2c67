"""How much of a graph edge's count comes from the training example's own user.

The graphs are built from the training events, so a user's own edges lead to the item to be predicted. The
graph views subtract that part of each edge that a random walk takes, to avoid leaking the target.
"""

from typing import NamedTuple

import numba
import numpy as np

from shortlist.core.arrays import Floats, Ints
from shortlist.core.dataset import BASKET_EVENTS
from shortlist.models.inputs.events import Events

_KEY_BITS = 40
"""The bits of a key, which names an item or a pair of items.

The other 23 bits of an int64 hold the user, so one sort orders a shard by user and key. With over a million
items, two pairs may share a key. The chance that this affects a given walk is about one in 10^10.
"""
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

    Its methods take `examples` [B], positions in the shard, and the ends `here` and `there` [B, M] and the
    `counts` [B, M] of the edges that each example's walks took. They turn each count, in place, into the
    share of it that comes from users other than the example's.
    """

    def __init__(self, events: Events, item_count: int) -> None:
        self.events, self._item_count = events, item_count
        item, position = events.item.astype(np.int64), np.arange(len(events.item))
        pairs = _pair_key.py_func(item, np.roll(item, 1), item_count)
        pairs = np.where(position > events.user_start, pairs, _NO_KEY)
        latest = np.where(position >= events.user_end - BASKET_EVENTS, item, _NO_KEY)
        self._transitions, self._baskets = _Keys.of(pairs, events.user), _Keys.of(latest, events.user)

    def transitions(self, examples: Ints, here: Ints, there: Ints, counts: Floats) -> None:
        self._share(self._transitions, self._item_count, examples, here, there, counts)

    def co_interactions(self, examples: Ints, here: Ints, there: Ints, counts: Floats) -> None:
        self._share(self._baskets, 0, examples, here, there, counts)

    def _share(
        self, own: _Keys, pair_base: int, examples: Ints, here: Ints, there: Ints, counts: Floats
    ) -> None:
        span = self.events.user_start[examples], self.events.user_end[examples]
        searches = here.shape[1] * (1 if pair_base else 2)
        room = np.empty(searches, np.int64), np.empty(searches, np.uint64)
        _others_share(*own, pair_base, *span, here, there, counts, *room)


@numba.njit(cache=True, inline="always")
def _pair_key(first: Ints, second: Ints, item_count: int) -> Ints:
    key: Ints = (np.minimum(first, second) * item_count + np.maximum(first, second)) & _NO_KEY
    return key


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _others_share(
    keys: Ints,
    repeats: Floats,
    pair_base: int,
    starts: Ints,
    ends: Ints,
    here: Ints,
    there: Ints,
    counts: Floats,
    wanted: Ints,
    at: Ints,
) -> None:
    """Replaces each of `counts` by the share of it that comes from other users.

    For the transition graph, `pair_base` is the item count and `keys` are the user's adjacent pairs. For the
    co-interaction graph it is 0 and `keys` are the user's items; an edge is theirs if they have both its
    ends. `wanted` and `at` are scratch arrays.
    """
    edges = here.shape[1]
    for example in range(len(starts)):
        for edge in range(edges):
            if pair_base:
                wanted[edge] = _pair_key(here[example, edge], there[example, edge], pair_base)
            else:
                wanted[edge], wanted[edges + edge] = here[example, edge], there[example, edge]

        # The binary searches advance in lockstep and without branches, so the CPU overlaps their reads.
        at[:] = starts[example]
        size = ends[example] - starts[example]
        while size > 1:
            half = np.uint64(size >> 1)
            for search in range(len(at)):
                at[search] += half * np.uint64(keys[at[search] + half] <= wanted[search])
            size -= size >> 1

        for edge in range(edges):
            # Self-loops are added to the graph afterwards, so they are no user's own.
            is_own = (here[example, edge] != there[example, edge]) & (keys[at[edge]] == wanted[edge])
            if pair_base:
                own = repeats[at[edge]] * np.float32(is_own)
            else:
                own = np.float32(is_own & (keys[at[edges + edge]] == wanted[edges + edge]))
            counts[example, edge] = np.float32(1) - own / counts[example, edge]
