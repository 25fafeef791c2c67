"""Batches that pair each target with a window of the items before it, as DESMIL takes them."""

from typing import NamedTuple

import numba
import numpy as np
import tensorflow as tf

from shortlist.core.arrays import Floats, Ints
from shortlist.models.model_config import ExamplesConfig

from .events import Events
from .sampling import Sampler


class WindowBatch(NamedTuple):
    """Items are named by their position in `rows`, so that a step works on a small copy of the item table."""

    rows: tf.Tensor
    """[R] the batch's distinct item indices, padded with -1. A small catalogue is listed whole."""
    history: tf.Tensor
    """[B, L], oldest first, with -1 for no item."""
    target: tf.Tensor
    """[B]"""
    negatives: tf.Tensor
    """[N], shared by the batch."""
    log_q: tf.Tensor
    """[R] the log of how often each row is expected among the negatives."""
    example: tf.Tensor
    """[B] the number of the example's event among all the training events."""


class _Shard(NamedTuple):
    events: Events
    cumulative_chance: Floats
    """The running sum of each event's chance of being drawn as an example."""


class WindowSampler(Sampler[ExamplesConfig]):
    def indexed(self, events: Events) -> _Shard:
        config, position = self.config, np.arange(len(events.item))
        far_enough = position >= np.minimum(events.user_start + config.first_target, events.user_end - 1)
        is_target = (events.moment_start > events.user_start) & far_enough
        user_chance = np.maximum(np.bincount(events.user, is_target), 1) ** -config.user_balance
        return _Shard(events, np.cumsum(is_target * user_chance[events.user]))

    def examples(self, shard: _Shard, count: int, rng: np.random.Generator) -> Ints:
        """By systematic sampling: each target is drawn as often as expected, give or take one."""
        # The marks are evenly spaced and above 0, so an event of probability 0 is never drawn.
        marks = (np.arange(1, count + 1) - rng.random()) / count * shard.cumulative_chance[-1]
        return rng.permutation(np.searchsorted(shard.cumulative_chance, marks))

    def chunk(self, shard: _Shard, examples: Ints, first_event: int, rng: np.random.Generator) -> WindowBatch:
        events = shard.events
        history = self._histories(shard, examples, rng)

        # The target is one of the next `lookahead` events.
        reach = np.minimum(events.user_end[examples] - examples, self.config.lookahead)
        target = events.item[examples + rng.integers(reach)]

        named = [history, target, self.negatives(len(examples), rng)]
        rows, log_q, (history, target, negatives) = self.renamed(named)
        return WindowBatch(rows, history, target, negatives, log_q, first_event + examples.astype(np.int64))

    def _histories(self, shard: _Shard, examples: Ints, rng: np.random.Generator) -> Ints:
        """[K, B, L]. A history ends before its example's moment, so the target's basket is not in it."""
        config, flat = self.config, examples.ravel()
        history = np.full((len(flat), config.history), -1, np.int32)
        end = shard.events.moment_start[flat]
        length = np.minimum(end - shard.events.user_start[flat], config.history)
        draws = (
            rng.random(length.sum(), np.float32)
            if config.history_dropout
            else np.ones(length.sum(), np.float32)
        )
        is_right_aligned = config.positions_from == "newest"
        _fill_windows(
            shard.events.item, end, length, draws, config.history_dropout, is_right_aligned, history
        )
        return history.reshape(*examples.shape, -1)


@numba.njit(cache=True, nogil=True)
def _fill_windows(
    item: Ints, ends: Ints, lengths: Ints, draws: Floats, rate: float, is_right_aligned: bool, out: Ints
) -> None:
    """Copies each history into `out`, with item dropout: an item whose draw is under `rate` becomes -1.

    The item with the highest draw always stays, so no history ends up empty.
    """
    drawn = 0
    for example in range(len(ends)):
        length, highest = lengths[example], np.float32(0)
        for at in range(length):
            highest = max(highest, draws[drawn + at])
        first, column = ends[example] - length, out.shape[1] - length if is_right_aligned else 0
        for at in range(length):
            out[example, column + at] = (item[first + at] + 1) * (draws[drawn + at] >= min(highest, rate)) - 1
        drawn += length
