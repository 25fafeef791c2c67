"""What counting knows about items, and the weights that add it to a model's score.

    score = model + neighbours * log(1 + 20 K) + successors * log(1 + 10 S)
                  + popularity * P + repeats * log(1 + R)

K sums the neighbour graph's rows for the latest history items, and R counts the item in the history;
in both, older events count for less. S is the latest item's row of the successor graph.
P is log(1 + recent count) - trend * log(1 + count).
"""

from dataclasses import dataclass

import numpy as np
from pydantic import Field
from scipy import sparse

from shortlist.core.arrays import Floats
from shortlist.core.graphs import DISCOUNT
from shortlist.core.manifest import Record
from shortlist.core.vocabulary import Vocabulary


class Blend(Record):
    """The graphs only ever add to a score, so the retriever can leave most items unscored and be exact."""

    neighbours: float = Field(0.0, ge=0)
    successors: float = Field(0.0, ge=0)
    popularity: float = Field(0.0, ge=0)
    repeats: float = 0.0
    """Negative where users do return to items, but less often than the other terms would have it."""
    decay: float = Field(0.8, gt=0, le=1)
    """What a history item's neighbours count for, against those of the next newer one."""
    discount: float = DISCOUNT
    """A neighbour's weight is divided by its count to this power."""
    half_life: int | None = None
    """Of popularity, in days."""
    trend: float = Field(0.0, ge=0, le=1)
    """For popularity, the recent count is divided by the all-time count to this power."""
    keep_seen: bool = False

    def but(self, **changes: float | None) -> Blend:
        return self.model_copy(update=changes)

    def model_alone(self) -> Blend:
        return self.but(neighbours=0.0, successors=0.0, popularity=0.0, repeats=0.0)


@dataclass(frozen=True)
class Catalogue:
    vocabulary: Vocabulary
    neighbour_counts: sparse.csr_array
    successor_counts: sparse.csr_array

    def __len__(self) -> int:
        return len(self.vocabulary)

    def popularity(self, half_life: int | None, trend: float = 0.0) -> Floats:
        """[items]. A trace of the all-time count orders the items that nobody has touched lately."""
        recent = self.vocabulary.recent_counts(half_life) + 1e-3 * self.vocabulary.counts
        return (np.log1p(recent) - trend * np.log1p(self.vocabulary.counts)).astype(np.float32)

    def discounts(self, power: float) -> Floats:
        """[items] each item's count to the power `-power`."""
        return np.power(self.vocabulary.counts, np.float32(-power), dtype=np.float32)
