"""The count-based statistics of the items: their popularity, and their co-occurrence graphs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
from scipy import sparse

from shortlist.core.arrays import Floats, frozen
from shortlist.core.vocabulary import Vocabulary

from .filters import Allowed

_CACHED_ARRAYS = 12

type ItemFeature = Callable[[Vocabulary], Floats]
"""Gives [items] a number for each item, whatever the history. It must be hashable, to be cached."""


@dataclass(frozen=True)
class Catalogue:
    """All the retrievers of one catalogue share its per-item arrays."""

    vocabulary: Vocabulary
    neighbour_counts: sparse.csr_array
    successor_counts: sparse.csr_array

    def __len__(self) -> int:
        return len(self.vocabulary)

    @cached_property
    def everything(self) -> Allowed:
        return Allowed(frozen(np.ones(len(self), bool), bool))

    @cached_property
    def per_item(self) -> Callable[[ItemFeature], Floats]:
        """Gives an item feature's values as a read-only array, and keeps those that were used last."""
        return lru_cache(_CACHED_ARRAYS)(partial(_values, self.vocabulary))

    def discounts(self, power: float) -> Floats:
        """[items] each item's count to the power `-power`."""
        return self.per_item(_Discount(power))


def _values(vocabulary: Vocabulary, feature: ItemFeature) -> Floats:
    return frozen(feature(vocabulary), np.float32)


@dataclass(frozen=True)
class _Discount:
    power: float

    def __call__(self, vocabulary: Vocabulary) -> Floats:
        return np.power(vocabulary.counts, np.float32(-self.power), dtype=np.float32)
