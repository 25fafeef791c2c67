"""Batches that pair each target with a window of the items before it, as DESMIL takes them."""

from typing import NamedTuple

import tensorflow as tf

from shortlist.models.model_config import ExamplesConfig
from shortlist.models.training.row_optimizers import touched_rows

from .sampling import Events, Sampler, Stream, inverse_cdf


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
    cumulative_chance: tf.Tensor
    """The running sum of each event's chance of being drawn as an example."""


class WindowSampler(Sampler[ExamplesConfig]):
    def indexed(self, events: Events) -> _Shard:
        config, position = self.config, tf.range(tf.size(events.item))
        far_enough = position >= tf.minimum(events.user_start + config.first_target, events.user_end - 1)
        is_target = tf.cast((events.moment_start > events.user_start) & far_enough, tf.float64)
        user_targets = tf.gather(tf.math.segment_sum(is_target, events.user), events.user)
        return _Shard(events, tf.cumsum(is_target / tf.maximum(user_targets, 1) ** config.user_balance))

    def examples(self, shard: _Shard, count: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """By systematic sampling: each target is drawn as often as expected, give or take one."""
        marks = tf.range(count, dtype=tf.float64) + self.uniform([], Stream.OFFSET, step)
        drawn = inverse_cdf(shard.cumulative_chance, marks / tf.cast(count, tf.float64))
        return tf.random.experimental.stateless_shuffle(drawn, self.seed(Stream.ORDER, step))

    def batch(
        self, shard: _Shard, examples: tf.Tensor, first_event: tf.Tensor, step: tf.Tensor
    ) -> WindowBatch:
        config, size, events = self.config, self.config.batch_size, shard.events
        # History ends where the example's moment begins, so no item of the target's basket is in it.
        start, end = (
            tf.gather(bound, examples)[:, None] for bound in (events.user_start, events.moment_start)
        )
        first = end - config.history
        window = (first if config.positions_from == "newest" else tf.maximum(first, start)) + tf.range(
            config.history
        )
        present = (window >= start) & (window < end)
        if config.history_dropout:
            # An item stays if its draw reaches the rate. The highest draw stays in any case.
            draws = tf.where(present, self.uniform([size, config.history], Stream.DROPOUT, step), -1.0)
            present = draws >= tf.minimum(tf.reduce_max(draws, 1, keepdims=True), config.history_dropout)
        history = tf.where(present, tf.gather(events.item, tf.where(present, window, 0)), -1)

        # The target is one of the next `lookahead` events.
        reach = tf.cast(
            tf.minimum(tf.gather(events.user_end, examples) - examples, config.lookahead), tf.float64
        )
        ahead = tf.cast(reach * self.uniform([size], Stream.LOOKAHEAD, step), tf.int32)
        target = tf.gather(events.item, examples + ahead)

        rows, (history, target, negatives) = touched_rows(
            self.item_count, [history, target, self.negatives(step)]
        )
        example = first_event + tf.cast(examples, tf.int64)
        return WindowBatch(rows, history, target, negatives, self.log_q(rows), example)
