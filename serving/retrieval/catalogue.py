"""What is known of the items without a model: their popularity, and the graphs that link them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
from scipy import sparse

from shortlist.core.arrays import Floats, Ints, frozen
from shortlist.core.graphs import strongest
from shortlist.core.vocabulary import Vocabulary

from .filters import Allowed

_CACHED_ARRAYS = 12
_NEW_ITEMS_KEPT = 20
"""The most new items that one trained item leads to in the content graph."""

type ItemFeature = Callable[[Vocabulary], Floats]
"""Gives [items] a number for each item, whatever the history. It must be hashable, to be cached."""


@dataclass(frozen=True)
class Catalogue:
    """All the retrievers of one catalogue share its per-item arrays. New items come last."""

    vocabulary: Vocabulary
    neighbour_counts: sparse.csr_array
    successor_counts: sparse.csr_array
    """[trained items, trained items] each."""
    content_graph: sparse.csr_array | None = None
    """[items, items] cosines between items of like content, from `content_graph_of`, if there is any."""

    def __len__(self) -> int:
        return len(self.vocabulary)

    @cached_property
    def everything(self) -> Allowed:
        return Allowed(frozen(np.ones(len(self), bool), bool))

    @cached_property
    def indices(self) -> Ints:
        return frozen(np.arange(len(self)), np.int32)

    @property
    def new_items(self) -> int:
        return len(self) - self.vocabulary.trained

    @cached_property
    def without_new_items(self) -> Catalogue:
        if not self.new_items:
            return self
        trained, graph = self.vocabulary.trained, self.content_graph
        vocabulary, graph = (
            Vocabulary(self.vocabulary.table[:trained]),
            None if graph is None else graph[:trained, :trained],
        )
        return Catalogue(vocabulary, self.neighbour_counts, self.successor_counts, graph)

    @cached_property
    def nearest_to_new(self) -> sparse.csr_array:
        """[new items, trained items] each new item's cosines with those that it is most like."""
        trained = self.vocabulary.trained
        if self.content_graph is None:
            return sparse.csr_array((self.new_items, trained), dtype=np.float32)
        return self.content_graph[trained:, :trained]

    @cached_property
    def stand_ins(self) -> Ints:
        """[items] the trained item that each is read as in a history: itself, or the one most like it.

        It is -1 for a new item that is like none.
        """
        if not self.new_items:
            return self.indices
        nearest, of_new = _strongest_edges(self.nearest_to_new), np.full(self.new_items, -1)
        of_new[np.diff(nearest.indptr) > 0] = nearest.indices
        return frozen(np.append(np.arange(self.vocabulary.trained), of_new), np.int32)

    @cached_property
    def per_item(self) -> Callable[[ItemFeature], Floats]:
        """Gives an item feature's values as a read-only array, and keeps those that were used last."""
        return lru_cache(_CACHED_ARRAYS)(partial(_values, self.vocabulary))

    def discounts(self, power: float) -> Floats:
        """[items] each item's count, or 1 for a new one, to the power `-power`."""
        return self.per_item(_Discount(power))


def content_graph_of(nearest: sparse.csr_array) -> sparse.csr_array | None:
    """Makes `nearest` [items, trained items] square, by adding edges that lead to the new items.

    A trained item leads back to those that are near it. A new item leads where its nearest trained item does.
    """
    if not nearest.nnz:
        return None
    items, trained = nearest.shape
    of_new = nearest[trained:]
    to_new = strongest(of_new.T.tocsr(), np.ones(items - trained), _NEW_ITEMS_KEPT)
    among_new = _strongest_edges(of_new) @ to_new
    return sparse.hstack([nearest, sparse.vstack([to_new, among_new], format="csr")], format="csr")


def _strongest_edges(graph: sparse.csr_array) -> sparse.csr_array:
    """The strongest edge of each row that has any. Of equal ones, that to the lowest index."""
    rows = np.flatnonzero(np.diff(graph.indptr))
    columns = graph[rows].argmax(axis=1) if len(rows) else rows
    return sparse.csr_array(
        (graph[rows, columns] if len(rows) else [], (rows, columns)), graph.shape, np.float32
    )


def _values(vocabulary: Vocabulary, feature: ItemFeature) -> Floats:
    return frozen(feature(vocabulary), np.float32)


@dataclass(frozen=True)
class _Discount:
    power: float

    def __call__(self, vocabulary: Vocabulary) -> Floats:
        return np.power(np.maximum(vocabulary.counts, 1), np.float32(-self.power), dtype=np.float32)
