"""DCRec's two item graphs, and their exact propagation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from shortlist.core.arrays import Floats
from shortlist.models.inputs.data import TrainingData

HOP_SHARES = (4 / 3, 1 / 3, 1 / 3)
"""E + mean(E, PE, PPE), as the weights of E, PE and PPE."""


@dataclass(frozen=True)
class ItemGraph:
    counts: sparse.csr_array
    """The adjacency matrix A, with a self-loop of weight 1 at every item."""

    @classmethod
    def with_loops(cls, counts: sparse.csr_array) -> ItemGraph:
        return cls((counts + sparse.eye_array(counts.shape[0], dtype=np.float32)).sorted_indices())

    @cached_property
    def normalised(self) -> sparse.csr_array:
        """P = D^-1/2 A D^-1/2 (eq. 6), where D holds the sums of A's rows."""
        counts, scale = self.counts, self.counts.sum(axis=1) ** -0.5
        weights = counts.data * np.repeat(scale, np.diff(counts.indptr)) * scale[counts.indices]
        return sparse.csr_array((weights, counts.indices, counts.indptr), counts.shape)

    def propagated(self, embeddings: Floats) -> Floats:
        """[items, d] E + mean(E, PE, PPE)."""
        own, first, second = HOP_SHARES
        once = self.normalised @ embeddings
        return np.asarray(own * embeddings + first * once + second * (self.normalised @ once))


def item_graphs(data: TrainingData, co_neighbours: int) -> tuple[ItemGraph, ItemGraph]:
    """The transition graph (eq. 5), and the co-interaction graph cut to each item's nearest by cosine."""
    transition, co_interaction = data.transition_graph(), data.co_interaction_graph(co_neighbours)
    return ItemGraph.with_loops(transition), ItemGraph.with_loops(co_interaction)
