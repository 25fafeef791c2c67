"""Graph views from a fixed number of random walks, whose cost does not depend on the catalogue.

A walk takes each edge with a chance in proportion to its weight in P, and carries the product of the sums
of the rows that it has left. The weighted mean of where the walks stand after k steps is then an unbiased
estimate of P^k E. Every view is a weighted sum of the embeddings along an item's walks.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from shortlist.core.dataset import BASKET_EVENTS
from shortlist.models.inputs.sampling import Events

from .propagation import HOP_SHARES, ItemGraph

type OwnCount = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
"""How much each example's own user added to the edges from items [B, F] to other items [B, F]."""


class Mixture(NamedTuple):
    """What propagation adds to an item's own embedding in its views, as weighted sums of embeddings."""

    items: tf.Tensor
    """[B, M]"""
    weights: tf.Tensor
    """[B, views, M]"""


class Step(NamedTuple):
    """One step of F walks for each example. All are [B, F]."""

    item: tf.Tensor
    weight: tf.Tensor
    """The sum of the row of P that the step leaves."""
    others: tf.Tensor
    """The share of the edge's count that comes from other users."""


class OwnEdges(NamedTuple):
    """What each user of a shard added to the graphs, as sorted keys."""

    transitions: tf.Tensor
    baskets: tf.Tensor

    @classmethod
    def of(cls, events: Events, items: int) -> OwnEdges:
        user, item, position = events.user, events.item, tf.range(tf.size(events.item))
        pairs = _pair_key(user, item, tf.roll(item, 1, 0), items)[position > events.user_start]
        latest = _key(user, item, items)[position >= events.user_end - BASKET_EVENTS]
        return cls(tf.sort(pairs), tf.sort(latest))

    def transition_count(self, user: tf.Tensor, items: int) -> OwnCount:
        def count(source: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
            key = _pair_key(user[:, None], source, other, items)
            return _search(self.transitions, key, "right") - _search(self.transitions, key, "left")

        return count

    def co_count(self, user: tf.Tensor, items: int) -> OwnCount:
        def held(item: tf.Tensor) -> tf.Tensor:
            key = _key(user[:, None], item, items)
            return tf.gather(self.baskets, tf.maximum(_search(self.baskets, key, "right") - 1, 0)) == key

        return lambda source, other: held(source) & held(other)


def _key(high: tf.Tensor, item: tf.Tensor, items: int) -> tf.Tensor:
    return tf.cast(high, tf.int64) * items + tf.cast(item, tf.int64)


def _pair_key(user: tf.Tensor, first: tf.Tensor, second: tf.Tensor, items: int) -> tf.Tensor:
    return _key(_key(user, tf.minimum(first, second), items), tf.maximum(first, second), items)


def _search(ordered: tf.Tensor, values: tf.Tensor, side: str) -> tf.Tensor:
    return tf.reshape(tf.searchsorted(ordered, tf.reshape(values, [-1]), side), values.shape)


class Walker:
    """Takes random walks in one graph, inside the input pipeline."""

    def __init__(self, graph: ItemGraph) -> None:
        self._cumulative_chance = tf.constant(graph.cumulative_chance)
        self._column = tf.constant(graph.counts.indices, tf.int32)
        self._count = tf.constant(graph.counts.data)
        self._row_weight = tf.constant(graph.normalised.sum(axis=1))

    def walk(self, start: tf.Tensor, uniform: tf.Tensor, own_count: OwnCount) -> list[Step]:
        """F walks from each item of `start` [B], with a step for each of `uniform` [steps, B, F]."""
        first, *later = tf.unstack(uniform)
        fan_out = first.shape[1]
        here, steps = tf.broadcast_to(start[:, None], first.shape), []
        # The first steps are evenly spaced, so that they cover the row as well as F draws can.
        for draw in [(first[:, :1] + np.arange(fan_out)) / fan_out, *later]:
            # Clipped away from the row's ends, where rounding could select an edge of the next row.
            mark = tf.cast(here, tf.float64) + tf.clip_by_value(draw, 1e-7, 1 - 1e-7)
            edge = _search(self._cumulative_chance, mark, "left")
            there = tf.gather(self._column, edge)
            own = tf.where(here == there, 0.0, tf.cast(own_count(here, there), tf.float32))
            steps.append(
                Step(there, tf.gather(self._row_weight, here), 1 - own / tf.gather(self._count, edge))
            )
            here = there
        return steps


def _view(steps: list[Step], without_own: bool) -> list[tf.Tensor]:
    """For each of two steps, the weight [B, F] that the item which it reaches has in a view."""
    first, second = (step.weight * step.others if without_own else step.weight for step in steps)
    return [HOP_SHARES[1] * first, HOP_SHARES[2] * first * second]


def _mixture(steps: list[Step], views: list[list[tf.Tensor]]) -> Mixture:
    """Averages over the walks. A view lists weights for its first steps, and later steps get 0."""
    items = tf.concat([step.item for step in steps], 1)
    weights = (tf.concat(parts + [tf.zeros_like(parts[0])] * (len(steps) - len(parts)), 1) for parts in views)
    return Mixture(items, tf.stack(list(weights), 1) / steps[0].item.shape[1])


def transition_mixture(start: tf.Tensor, steps: list[Step]) -> Mixture:
    """From three steps: the item's view, its view without the user's edges, and its outer neighbours'.

    The last is the sum of the views of the items that other users have next to it, weighted by P.
    """
    first = steps[0]
    outer = tf.where(first.item == start[:, None], 0.0, first.weight * first.others)
    of_outer = [outer * weight for weight in (HOP_SHARES[0], *_view(steps[1:], False))]
    return _mixture(steps, [_view(steps[:2], False), _view(steps[:2], True), of_outer])


def co_interaction_mixture(steps: list[Step], without_own: bool) -> Mixture:
    """From two steps: the item's view."""
    return _mixture(steps, [_view(steps, without_own)])
