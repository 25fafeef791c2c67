"""Batches that pair each target with a window of the items before it, as DESMIL takes them."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view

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
    windows: Ints
    """A view whose row p holds the L items before position p, whoever's they are."""


class WindowSampler(Sampler[ExamplesConfig]):
    def indexed(self, events: Events) -> _Shard:
        config, position = self.config, np.arange(len(events.item))
        far_enough = position >= np.minimum(events.user_start + config.first_target, events.user_end - 1)
        is_target = (events.moment_start > events.user_start) & far_enough
        user_chance = np.maximum(np.bincount(events.user, is_target), 1) ** -config.user_balance
        windows = sliding_window_view(np.pad(events.item, config.history), config.history)
        return _Shard(events, np.cumsum(is_target * user_chance[events.user]), windows)

    def examples(self, shard: _Shard, count: int, rng: np.random.Generator) -> Ints:
        """By systematic sampling: each target is drawn as often as expected, give or take one."""
        # No mark is 0, so an event that has no chance is never drawn.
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
        config, width = self.config, self.config.history
        end = shard.events.moment_start[examples]
        length = np.minimum(end - shard.events.user_start[examples], width)
        column = np.arange(width, dtype=np.int32)
        if config.positions_from == "newest":
            items, present = shard.windows[end], column >= width - length[..., None]
        else:
            items, present = shard.windows[end + width - length], column < length[..., None]
        if config.history_dropout:
            # An item stays if its draw reaches the rate. The highest draw stays in any case.
            draws = rng.random(items.shape, np.float32) * present
            present &= draws >= np.minimum(draws.max(-1, keepdims=True), config.history_dropout)
        history: Ints = (items + 1) * present - 1
        return history
