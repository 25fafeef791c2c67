"""The kinds of feature that a candidate has beside the model's score. `blend.TERMS` names those in use.

A feature is a frozen record of its settings, so its values can be cached under it. There are two kinds:

- An item feature, such as `Popularity`, is the same for every history, so a search can include it.
- A `HistoryFeature` is zero except for the few items that the history "leads to": its own items, or their
  neighbours in a graph. Those items become candidates.
"""

import sys
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from shortlist.core.arrays import Floats, Ints, frozen
from shortlist.core.graphs import DISCOUNT
from shortlist.core.histories import Histories
from shortlist.core.vocabulary import Vocabulary

from .catalogue import Catalogue, ItemFeature
from .kernels.scoring import HistoryArrays, evidence_for, feature_values, rows_of

type Feature = HistoryFeature | ItemFeature

_CACHED_COLUMNS = 8


@dataclass(frozen=True)
class Popularity:
    """`log(1 + recent count) - trend * log(1 + count)`."""

    half_life: int | None
    trend: float

    def __call__(self, vocabulary: Vocabulary) -> Floats:
        # A thousandth of the all-time count puts in order the items that nobody has touched lately.
        recent = vocabulary.recent_counts(self.half_life) + 1e-3 * vocabulary.counts
        return np.log1p(recent) - self.trend * np.log1p(vocabulary.counts)


def is_new(vocabulary: Vocabulary) -> Floats:
    """1 for an item that has no events, and 0 for the others."""
    return np.asarray(vocabulary.counts == 0, np.float32)


@dataclass(frozen=True)
class HistoryFeature:
    """`log(1 + scale * evidence / count(candidate) ** discount)`.

    The evidence is a sum over the history's latest `events`. An event on item `h` that has `age` newer events
    after it adds `max(decay ** age, least_weight) * graph[h, candidate] / count(h) ** event_discount`.

    With no `graph`, an event is evidence for its own item alone, and nothing is divided by a count. A new
    item has no row in a graph of events, and reads that of the trained item that stands in for it.
    """

    graph: Literal["neighbour_counts", "successor_counts", "content_graph"] | None
    """An attribute of the catalogue."""
    events: int = sys.maxsize
    decay: float = 1.0
    least_weight: float = 0.0
    discount: float = DISCOUNT
    event_discount: float = DISCOUNT
    scale: float = 1.0

    def arrays(self, catalogue: Catalogue) -> HistoryArrays:
        ints: list[ArrayLike] = [(), (), ()]
        floats: list[ArrayLike] = [(), (), ()]
        graph = getattr(catalogue, self.graph) if self.graph else None
        if graph is not None:
            rows = catalogue.stand_ins if graph.shape[0] < len(catalogue) else catalogue.indices
            ints = [rows, graph.indptr, graph.indices]
            floats = [
                graph.data,
                catalogue.discounts(self.event_discount),
                catalogue.discounts(self.discount),
            ]
        rows, offsets, items = (frozen(array, np.int32) for array in ints)
        weights, event_discounts, candidate_discounts = (frozen(array, np.float32) for array in floats)
        return HistoryArrays(
            has_graph=self.graph is not None,
            graph_rows=rows,
            edge_offsets=offsets,
            edge_items=items,
            edge_weights=weights,
            event_discounts=event_discounts,
            candidate_discounts=candidate_discounts,
            events=0 if self.graph and graph is None else self.events,
            decay=float(self.decay),
            least_weight=float(self.least_weight),
            scale=np.float32(self.scale),
        )


class FeatureTable:
    """The features of fixed candidates: `table[feature]` is [histories, m], and is computed when first read.

    It runs the loops that rank a request, so a ranker that is fitted on it sees the features that are served.

    Args:
        catalogue: The items.
        histories: With known items only.
        items: [histories, m] the candidates. A -1 is padding, whose features mean nothing.
        model_scores: [histories, m] the model's score of each candidate.
    """

    def __init__(self, catalogue: Catalogue, histories: Histories, items: Ints, model_scores: Floats) -> None:
        self.model_scores = np.where(items >= 0, model_scores, -np.inf)
        """-inf for padding, which then ranks last."""
        self._catalogue, self._histories, self._items = catalogue, rows_of(histories), frozen(items, np.int32)
        self._evidence: dict[HistoryFeature, Floats] = {}
        self._columns: dict[Feature, Floats] = {}

    def __getitem__(self, feature: Feature) -> Floats:
        # The dict is in order of last use, and the least recently used column makes way.
        column = self._columns.pop(feature) if feature in self._columns else self._compute(feature)
        self._columns[feature] = column
        if len(self._columns) > _CACHED_COLUMNS:
            del self._columns[next(iter(self._columns))]
        return column

    def _compute(self, feature: Feature) -> Floats:
        if not isinstance(feature, HistoryFeature):
            return self._catalogue.per_item(feature).take(self._items)
        # Walking the graph is the costly part, and features that differ only in their discount share it.
        arrays, walk = feature.arrays(self._catalogue), replace(feature, discount=0.0)
        if walk not in self._evidence:
            self._evidence[walk] = evidence_for(arrays, self._histories, self._items)
        return feature_values(arrays, self._evidence[walk], self._items)
