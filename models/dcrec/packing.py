"""Batches with a target at every position, as DCRec takes them.

The users of a shard are laid end to end in a random order, and that line is cut into rows. Rows are
therefore full, whatever the lengths. A history that is cut by a row's end continues as a new history.
"""

from typing import NamedTuple

import tensorflow as tf

from shortlist.models.inputs.data import TrainingData
from shortlist.models.inputs.sampling import Events, Sampler, Stream
from shortlist.models.layers.transformer import causal_mask
from shortlist.models.training.row_optimizers import touched_rows

from .config import DCRecConfig
from .propagation import ItemGraph
from .walks import Mixture, OwnEdges, Walker, co_interaction_mixture, transition_mixture


class PackedBatch(NamedTuple):
    """Items are named by their position in `rows`. The B targets are S rows of L, one after another."""

    rows: tf.Tensor
    """[R] the batch's distinct item indices, padded with -1. A small catalogue is listed whole."""
    history: tf.Tensor
    """[S, L]"""
    position: tf.Tensor
    """[S, L] counts from 0 in each of a row's histories."""
    target: tf.Tensor
    """[B]"""
    negatives: tf.Tensor
    """[N], shared by the batch."""
    log_q: tf.Tensor
    """[R] the log of how often each row is expected among the negatives."""
    dropout_seed: tf.Tensor
    normal: tf.Tensor
    """[B] draws from N(0, 1), in descending order."""
    mixtures: tuple[Mixture, ...]
    """The views of each position's item in the transition and co-interaction graphs, if the model has any.

    Without `train_neighbours` they name items by item index, because those items need no gradient.
    """


def negatives_in_history(batch: PackedBatch) -> tf.Tensor:
    """[B, N] marks the negatives that are in a position's history, unless its target is in it too.

    The blend decides what a repeat is worth, so the model need not learn to score seen items low.
    """
    (rows, length), visible = batch.history.shape, causal_mask(batch.position)
    is_target = visible & (batch.history[:, None] == tf.reshape(batch.target, [rows, length, 1]))
    visible &= ~tf.reduce_any(is_target, 2, keepdims=True)
    is_negative = batch.history[..., None] == batch.negatives
    matches = tf.cast(visible, tf.float32) @ tf.cast(is_negative, tf.float32)
    return tf.reshape(matches > 0, [rows * length, -1])


class _Shard(NamedTuple):
    events: Events
    inputs: tf.Tensor
    """For each user, how many events have a later moment to predict."""
    own: tuple[OwnEdges, ...]


class PackedSampler(Sampler[DCRecConfig]):
    def __init__(self, data: TrainingData, config: DCRecConfig, graphs: tuple[ItemGraph, ...]) -> None:
        super().__init__(data, config)
        self._walkers = [Walker(graph) for graph in graphs]

    def indexed(self, events: Events) -> _Shard:
        inputs = tf.math.segment_sum(tf.cast(events.moment_end < events.user_end, tf.int32), events.user)
        return _Shard(events, inputs, (OwnEdges.of(events, self.item_count),) if self._walkers else ())

    def examples(self, shard: _Shard, count: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        order = tf.random.experimental.stateless_shuffle(
            tf.range(tf.size(shard.inputs)), self.seed(Stream.ORDER, step)
        )
        starts = tf.gather(tf.math.segment_min(shard.events.user_start, shard.events.user), order)
        line = tf.ragged.range(starts, starts + tf.gather(shard.inputs, order)).values
        return tf.gather(line, tf.range(count) % tf.size(line, tf.int64))

    def batch(
        self, shard: _Shard, examples: tf.Tensor, first_event: tf.Tensor, step: tf.Tensor
    ) -> PackedBatch:
        config, events, size = self.config, shard.events, self.config.targets_per_step
        in_rows = tf.reshape(examples, [-1, config.history])
        position = tf.minimum(in_rows - tf.gather(events.user_start, in_rows), tf.range(config.history))

        # The target comes from after the position's moment, so no item of its basket is in its history.
        first = tf.gather(events.moment_end, examples)
        end = tf.minimum(first + config.lookahead, tf.gather(events.user_end, examples))
        reach = tf.cast(tf.maximum(end, tf.gather(events.moment_end, first)) - first, tf.float64)
        target = tf.gather(
            events.item, first + tf.cast(reach * self.uniform([size], Stream.LOOKAHEAD, step), tf.int32)
        )

        mixtures = self._mixtures(shard, examples, step) if self._walkers else []
        named = [tf.gather(events.item, in_rows), target, self.negatives(step)]
        trained = [mixture.items for mixture in mixtures if config.train_neighbours]
        rows, (history, target, negatives, *trained) = touched_rows(self.item_count, [*named, *trained])
        for at, items in enumerate(trained):
            mixtures[at] = mixtures[at]._replace(items=items)
        return PackedBatch(
            rows,
            history,
            position,
            target,
            negatives,
            self.log_q(rows),
            dropout_seed=tf.cast(self.uniform([], Stream.DROPOUT, step) * 2**31, tf.int32),
            normal=tf.math.top_k(
                tf.random.stateless_normal([size], self.seed(Stream.NORMAL, step)), size
            ).values,
            mixtures=tuple(mixtures),
        )

    def _mixtures(self, shard: _Shard, examples: tf.Tensor, step: tf.Tensor) -> list[Mixture]:
        config, [own], (transition, co_interaction) = self.config, shard.own, self._walkers
        item, user = tf.gather(shard.events.item, examples), tf.gather(shard.events.user, examples)
        uniform = self.uniform([5, config.targets_per_step, config.fan_out], Stream.WALKS, step)
        by_transition = transition.walk(item, uniform[:3], own.transition_count(user, self.item_count))
        by_co_interaction = co_interaction.walk(item, uniform[3:], own.co_count(user, self.item_count))
        return [
            transition_mixture(item, by_transition),
            co_interaction_mixture(by_co_interaction, config.hide_own_edges),
        ]
