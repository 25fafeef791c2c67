"""Batches with a target at every position, as DCRec takes them.

The users of a shard are laid end to end in a random order, and that line is cut into rows. Rows are
therefore full, whatever the lengths. A history that is cut by a row's end continues as a new history.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from shortlist.core.arrays import Ints
from shortlist.core.ragged import Ragged
from shortlist.models.inputs.data import TrainingData
from shortlist.models.inputs.events import Events
from shortlist.models.inputs.sampling import Sampler
from shortlist.models.layers.transformer import causal_mask

from .config import DCRecConfig
from .own_edges import OwnEdges
from .propagation import ItemGraph
from .walks import Mixture, Walker, Walks, co_interaction_mixture, transition_mixture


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
    """For each graph, the sampled neighbours and weights from which each position's view is computed.

    It is empty for a model with no graph views. With `train_neighbours`, the neighbours are positions in
    `rows`, like the other fields. Without it they need no gradient, and are plain item indices.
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
    starts: Ints
    ends: Ints
    """For each user, the span of events that are followed by one at a later time, and so have a target."""
    own: OwnEdges | None


class PackedSampler(Sampler[DCRecConfig]):
    def __init__(self, data: TrainingData, config: DCRecConfig, graphs: tuple[ItemGraph, ...]) -> None:
        super().__init__(data, config)
        self._walkers = [Walker(graph) for graph in graphs]

    def indexed(self, events: Events) -> _Shard:
        starts = np.flatnonzero(events.user_start == np.arange(len(events.item)))
        ends = events.moment_start[events.user_end[starts] - 1]
        return _Shard(events, starts, ends, OwnEdges(events, self.item_count) if self._walkers else None)

    def examples(self, shard: _Shard, count: int, rng: np.random.Generator) -> Ints:
        order, position = (
            rng.permutation(len(shard.starts)),
            np.arange(len(shard.events.item)),
        )
        return np.resize(Ragged.from_spans(position, shard.starts[order], shard.ends[order]).values, count)

    def chunk(self, shard: _Shard, examples: Ints, first_event: int, rng: np.random.Generator) -> PackedBatch:
        config, events, steps = self.config, shard.events, len(examples)
        in_rows = examples.reshape(steps, -1, config.history)
        position = np.minimum(in_rows - events.user_start[in_rows], np.arange(config.history), dtype=np.int32)

        # The target has a later time than the position, so items bought together with it are not in its
        # history. It is one of the next `lookahead` events, or of the whole next basket if that is larger.
        first = events.moment_end[examples]
        end = np.minimum(first + config.lookahead, events.user_end[examples])
        reach = np.maximum(end, events.moment_end.take(first)) - first
        target = events.item[first + (reach * rng.random(reach.shape)).astype(np.intp)]

        named = [events.item[in_rows], target, self.negatives(steps, rng)]
        dropout_seed = rng.integers(2**31, size=steps, dtype=np.int32)
        normal = -np.sort(rng.standard_normal(examples.shape, np.float32))
        # The walks are drawn last, so that the rest of a batch is the same with and without graph views.
        mixtures = self._mixtures(shard.own, examples, rng) if shard.own else []
        trained = [mixture.items for mixture in mixtures if config.train_neighbours]
        rows, log_q, (history, target, negatives, *trained) = self.renamed([*named, *trained])
        for at, items in enumerate(trained):
            mixtures[at] = mixtures[at]._replace(items=items)
        return PackedBatch(
            rows, history, position, target, negatives, log_q, dropout_seed, normal, tuple(mixtures)
        )

    def _mixtures(self, own: OwnEdges, examples: Ints, rng: np.random.Generator) -> list[Mixture]:
        config, (transition, co_interaction) = self.config, self._walkers
        flat = examples.ravel()
        item = own.events.item[flat]

        def walks(walker: Walker, steps: int, share: Callable[..., None]) -> Walks:
            return walker.walk(
                item, rng.random((len(flat), steps, config.fan_out), np.float32), partial(share, flat)
            )

        mixtures = (
            transition_mixture(walks(transition, 3, own.transitions)),
            co_interaction_mixture(walks(co_interaction, 2, own.co_interactions), config.hide_own_edges),
        )
        return [
            Mixture(*(part.reshape(*examples.shape, *part.shape[1:]) for part in each)) for each in mixtures
        ]
