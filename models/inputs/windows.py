"""Batches with one history for each target, as DESMIL takes them."""

from typing import NamedTuple

import tensorflow as tf

from shortlist.models.training.row_optimizers import touched_rows

from .sampling import DROPOUT, LOOKAHEAD, OFFSET, ORDER, Events, Sampler, invert


class Batch(NamedTuple):
    """Items are given as positions in `rows`, so that a step works on a small copy of the item table."""

    rows: tf.Tensor
    """[R] distinct item indices, then -1."""
    history: tf.Tensor
    """[B, L], oldest first, with -1 for no item."""
    target: tf.Tensor
    """[B]"""
    negatives: tf.Tensor
    """[N], shared by the batch."""
    log_q: tf.Tensor
    """[R] the log of how often each row is expected among the negatives."""
    example: tf.Tensor
    """[B] the number of the (user, position) among all training events."""


class _Shard(NamedTuple):
    events: Events
    cumulative_chance: tf.Tensor


class HistorySampler(Sampler):
    def indexed(self, events: Events) -> _Shard:
        config, position = self.config, tf.range(tf.size(events.item))
        far_enough = position >= tf.minimum(events.user_start + config.first_target, events.user_end - 1)
        is_target = tf.cast((events.moment_start > events.user_start) & far_enough, tf.float64)
        user_targets = tf.gather(tf.math.segment_sum(is_target, events.user), events.user)
        return _Shard(events, tf.cumsum(is_target / tf.maximum(user_targets, 1) ** config.user_balance))

    def examples(self, shard: _Shard, count: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """By systematic sampling: each target is drawn as often as expected, give or take one."""
        marks = tf.range(count, dtype=tf.float64) + self.uniform([], OFFSET, step)
        drawn = invert(shard.cumulative_chance, marks / tf.cast(count, tf.float64))
        return tf.random.experimental.stateless_shuffle(drawn, self.seed(ORDER, step))

    def batch(self, shard: _Shard, examples: tf.Tensor, first_event: tf.Tensor, step: tf.Tensor) -> Batch:
        config, size, events = self.config, self.config.batch_size, shard.events
        # History ends where the example's moment begins, so a basket-mate is never history.
        start, end = (
            tf.gather(bound, examples)[:, None] for bound in (events.user_start, events.moment_start)
        )
        first = end - config.history
        window = (first if config.positions_from == "newest" else tf.maximum(first, start)) + tf.range(
            config.history
        )
        present = (window >= start) & (window < end)
        if config.history_dropout:
            lots = tf.where(present, self.uniform([size, config.history], DROPOUT, step), -1.0)
            present = lots >= tf.minimum(tf.reduce_max(lots, 1, keepdims=True), config.history_dropout)
        history = tf.where(present, tf.gather(events.item, tf.where(present, window, 0)), -1)

        reach = tf.cast(
            tf.minimum(tf.gather(events.user_end, examples) - examples, config.lookahead), tf.float64
        )
        ahead = tf.cast(reach * self.uniform([size], LOOKAHEAD, step), tf.int32)
        target = tf.gather(events.item, examples + ahead)

        rows, (history, target, negatives) = touched_rows(self.items, [history, target, self.negatives(step)])
        example = first_event + tf.cast(examples, tf.int64)
        return Batch(rows, history, target, negatives, self.log_q(rows), example)
