"""What counting knows about items, and the weights that add it to a model's score.

    score = model + neighbours * log(1 + 50 K) + popularity * log(1 + recent count) + repeats * log(1 + R)

K sums the neighbour graph's rows for the latest history items, and R counts the item in the history;
in both, older events count for less.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field
from scipy import sparse

from ..core.arrays import Floats, Ints
from ..core.manifest import Record
from ..core.ragged import Ragged
from ..core.vocabulary import Vocabulary

NEIGHBOUR_EVENTS = 30
"""How many of the latest history items lend their neighbours."""
_REPEAT_DECAY = 0.995


class Blend(Record):
    """No weight is negative, which lets the retriever leave most items unscored and still be exact."""

    neighbours: float = Field(0.0, ge=0)
    popularity: float = Field(0.0, ge=0)
    repeats: float = Field(0.0, ge=0)
    decay: float = Field(0.8, gt=0, le=1)
    """What a history item's neighbours count for, against those of the next newer one."""
    discount: float = 0.4
    """A neighbour's weight is divided by its count to this power."""
    half_life: int | None = None
    """Of popularity, in days."""
    keep_seen: bool = False

    def but(self, **changes: float | None) -> "Blend":
        return self.model_copy(update=changes)

    def model_alone(self) -> "Blend":
        return self.but(neighbours=0.0, popularity=0.0, repeats=0.0)


@dataclass(frozen=True)
class Catalogue:
    vocabulary: Vocabulary
    neighbour_counts: sparse.csr_array

    def __len__(self) -> int:
        return len(self.vocabulary)

    @cached_property
    def _log_counts(self) -> Floats:
        return np.log(self.vocabulary.counts).astype(np.float32)

    def popularity(self, half_life: int | None) -> Floats:
        """[items]. A trace of the all-time count orders the items that nobody has touched lately."""
        recent = self.vocabulary.recent_counts(half_life) + 1e-3 * self.vocabulary.counts
        return np.log1p(recent).astype(np.float32)

    def affinity(self, histories: Ragged, decay: float) -> sparse.csr_array:
        """[histories, items] K, before the discount."""
        latest = histories.last(NEIGHBOUR_EVENTS)
        weights = (decay**latest.ages * np.exp(-0.6 * self._log_counts[latest.values])).astype(np.float32)
        affinity = latest.matrix(len(self), weights) @ self.neighbour_counts
        affinity.sort_indices()
        return affinity

    def neighbour_term(self, affinity: Floats, item_index: Ints, discount: float) -> Floats:
        term: Floats = np.log1p(50 * affinity * np.exp(-discount * self._log_counts.take(item_index)))
        return term

    def repeat_terms(self, histories: Ragged) -> sparse.csr_array:
        """[histories, items] log(1 + R), positive for every item of the history, however old."""
        weights = np.maximum(_REPEAT_DECAY**histories.ages, 1e-3).astype(np.float32)
        return histories.matrix(len(self), weights).log1p()
