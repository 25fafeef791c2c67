"""Graph views from a fixed number of random walks, whose cost does not depend on the catalogue.

P is the normalised adjacency matrix, and E the item embeddings. A walk takes each edge with a probability
proportional to its weight in P. The rows of P do not sum to 1, so the walk's importance weight is the product
of the sums of the rows that it has stepped from. The weighted mean of the embeddings reached after k steps is
then an unbiased estimate of P^k E. Every view is a weighted sum of the embeddings along an item's walks.
"""

from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np
import tensorflow as tf

from shortlist.core.arrays import Floats, Ints
from shortlist.models.inputs.alias import AliasTable

from .propagation import HOP_SHARES, ItemGraph

# Records keep together what one step reads, which saves cache misses in a large graph.
_ROW = np.dtype([("first_edge", "u4"), ("edges", "u4"), ("weight", "f4")])
_EDGE = np.dtype([("own_chance", "f4"), ("alias", "u4"), ("column", "i4"), ("count", "f4")])


class Mixture(NamedTuple):
    """What propagation adds to an item's own embedding in its views, as weighted sums of embeddings."""

    items: tf.Tensor
    """[B, M]"""
    weights: tf.Tensor
    """[B, views, M]"""


class Walks(NamedTuple):
    """F walks for each example. All are [B, steps, F]."""

    here: Ints
    there: Ints
    """The items that a step leaves and reaches."""
    weight: Floats
    """The sum of the row of P that the step leaves."""
    others: Floats
    """The share of the edge's count that comes from other users."""


class Walker:
    """Takes random walks in one graph."""

    def __init__(self, graph: ItemGraph) -> None:
        counts, weights = graph.counts, graph.normalised
        rows = counts.indptr[:-1], np.diff(counts.indptr), weights.sum(axis=1)
        edges = *AliasTable.of(weights.data, counts.indptr), counts.indices, counts.data
        self._rows = np.asarray(np.rec.fromarrays(rows, _ROW))
        self._edges = np.asarray(np.rec.fromarrays(edges, _EDGE))

    def walk(self, start: Ints, uniform: Floats, others_share: Callable[[Ints, Ints, Floats], None]) -> Walks:
        """F walks from each item of `start` [B], with a step for each of `uniform` [B, steps, F].

        `others_share` is one of the methods of `OwnEdges`, for the same examples.
        """
        here, there = np.empty((2, *uniform.shape), np.int32)
        weight, others = np.empty((2, *uniform.shape), np.float32)
        slots, coins = np.empty(uniform[:, 0].size, np.uint32), np.empty(uniform[:, 0].size, np.float32)
        _walk(self._rows, self._edges, start, uniform, slots, coins, here, there, weight, others)
        others_share(*(part.reshape(len(start), -1) for part in (here, there, others)))
        return Walks(here, there, weight, others)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _walk(
    rows: np.ndarray,
    edges: np.ndarray,
    start: Ints,
    uniform: Floats,
    slots: Ints,
    coins: Floats,
    here: Ints,
    there: Ints,
    weight: Floats,
    count: Floats,
) -> None:
    """Fills in the last four arguments. `slots` and `coins` [B F] are scratch arrays.

    Most of the time goes on waiting for edges from memory. The CPU overlaps those reads only in a short loop
    with no branch, so a step is three loops over all the walks.
    """
    size, steps, fan_out = uniform.shape
    spacing = 1 / fan_out
    for step in range(steps):
        for example in range(size):
            for walk in range(fan_out):
                if step == 0:
                    # The first steps are evenly spaced, so that they cover the row better than chance would.
                    item, draw = start[example], (uniform[example, 0, 0] + walk) * spacing
                else:
                    item, draw = there[example, step - 1, walk], uniform[example, step, walk]
                row, at = rows[np.uint32(item)], np.uint64(example * fan_out + walk)
                place = draw * row.edges
                whole = min(np.uint32(place), np.uint32(row.edges - 1))
                slots[at], coins[at] = row.first_edge + whole, place - whole
                here[example, step, walk], weight[example, step, walk] = item, row.weight
        for each in range(len(slots)):
            edge = edges[slots[each]]
            slots[each] += np.uint32(coins[each] >= edge.own_chance) * (edge.alias - slots[each])
        for example in range(size):
            for walk in range(fan_out):
                edge = edges[slots[np.uint64(example * fan_out + walk)]]
                there[example, step, walk], count[example, step, walk] = edge.column, edge["count"]


def transition_mixture(walks: Walks) -> Mixture:
    """The weights of three transition views, from walks of three steps.

    They are the item's view, its view without the user's own edges, and the view of its outer neighbours. The
    last is the sum of the views of the items that other users have next to it, weighted by P.
    """
    size, steps, fan_out = walks.there.shape
    weights = np.zeros((size, 3, steps, fan_out), np.float32)
    _transition_views(*walks, weights)
    return Mixture(walks.there.reshape(size, -1), weights.reshape(size, 3, -1))


def co_interaction_mixture(walks: Walks, without_own: bool) -> Mixture:
    """The weights of the item's co-interaction view, from walks of two steps."""
    size, _, fan_out = walks.there.shape
    weights = (walks.weight * walks.others if without_own else walks.weight).reshape(size, 1, -1).copy()
    weights[..., fan_out:] *= weights[..., :fan_out]
    weights *= np.repeat(HOP_SHARES[1:], fan_out).astype(np.float32) / fan_out
    return Mixture(walks.there.reshape(size, -1), weights)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _transition_views(here: Ints, there: Ints, weight: Floats, others: Floats, out: Floats) -> None:
    """Fills in [B, views, steps, F] the weight that each item reached has in each view."""
    size, _, fan_out = weight.shape
    own, near, far = HOP_SHARES[0] / fan_out, HOP_SHARES[1] / fan_out, HOP_SHARES[2] / fan_out
    for at in range(size):
        for walk in range(fan_out):
            first, second, third = weight[at, 0, walk], weight[at, 1, walk], weight[at, 2, walk]
            out[at, 0, 0, walk] = near * first
            out[at, 0, 1, walk] = far * first * second

            by_others = first * others[at, 0, walk]
            out[at, 1, 0, walk] = near * by_others
            out[at, 1, 1, walk] = far * by_others * second * others[at, 1, walk]

            outer = by_others * (here[at, 0, walk] != there[at, 0, walk])
            out[at, 2, 0, walk] = own * outer
            out[at, 2, 1, walk] = near * outer * second
            out[at, 2, 2, walk] = far * outer * second * third
