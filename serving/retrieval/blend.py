"""The linear ranker: a candidate's score is the model's score plus a weighted sum of named features.

`TERMS` is the one list of those features. The retriever, the tuner, `explain` and the report all read it.
`kernels.ranking` adds the terms up for a request, and `serving.answers` applies any diversity penalty and
names the terms for `explain`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from shortlist.core.arrays import Floats, frozen
from shortlist.core.graphs import DISCOUNT
from shortlist.core.manifest import Record

from .catalogue import Catalogue
from .features import Feature, FeatureTable, HistoryFeature, Popularity, is_new
from .kernels.ranking import SOURCES, HistoryTerm, ItemTerm, LinearRanker

__all__ = ["TERMS", "TERM_NAMES", "Blend", "Catalogue", "Term"]


def _is_zero(weight: float) -> bool:
    return not weight


class Blend(Record):
    """The weight of each of the `TERMS`, the settings of their features, and what to do with seen items."""

    neighbours: float = Field(0.0, ge=0)
    successors: float = Field(0.0, ge=0)
    """These two weights cannot be negative, which lets the retriever skip most items and still be exact."""
    popularity: float = Field(0.0, ge=0)
    repeats: float = 0.0
    """Negative where users do return to items, but less often than the other terms predict."""
    content: float = Field(0.0, ge=0, exclude_if=_is_zero)
    new_items: float = Field(0.0, exclude_if=_is_zero)
    """Added to the score of an item with no events. Format 1 lacks these two, so 0 is not stored."""
    decay: float = Field(0.8, gt=0, le=1)
    """The weight of an event's neighbours, relative to those of the next newer event."""
    discount: float = DISCOUNT
    """A neighbour's weight is divided by its count to this power, which holds best-sellers back."""
    half_life: int | None = None
    """The days in which an event's share in popularity halves; `None` if it never does."""
    trend: float = Field(0.0, ge=0, le=1)
    """Popularity is the recent count over the all-time count to this power, which favours rising items."""
    keep_seen: bool = False
    """Whether a list may hold items of its history, unless a request says otherwise."""

    @property
    def weights(self) -> dict[str, float]:
        """Each term's weight, by the name of its field."""
        return {term.weight: getattr(self, term.weight) for term in TERMS}

    @property
    def fits_format_1(self) -> bool:
        return not (self.content or self.new_items)

    def replace(self, **changes: float | None) -> Blend:
        return self.model_copy(update=changes)

    def model_alone(self) -> Blend:
        """New items keep their offset, without which they could flood the lists."""
        return self.replace(**dict.fromkeys(self.weights.keys() - {"new_items"}, 0.0))

    def describe(self) -> str:
        """For people to read: `neighbours x 1.5, successors x 0, ...; seen items are dropped`."""
        weights = ", ".join(
            f"{name} x {weight:.3g}" for name, weight in self.model_dump(include=set(self.weights)).items()
        )
        return f"{weights}; seen items are {'kept' if self.keep_seen else 'dropped'}"

    def scores(self, features: FeatureTable) -> Floats:
        """[histories, m] the scores of a table's candidates; -inf for padding."""
        scores = features.model_scores.copy()
        for term in TERMS:
            if weight := getattr(self, term.weight):
                scores += weight * features[term.feature(self)]
        return scores

    def ranker(self, catalogue: Catalogue, item_vectors: Floats) -> LinearRanker:
        """This blend in the form that `kernels.ranking.rank` takes. It gives the same scores as `scores`."""
        history_terms, item_terms, item_scores = [], [], np.zeros(len(catalogue), np.float32)
        for term in TERMS:
            feature, weight = term.feature(self), np.float32(getattr(self, term.weight))
            column = TERM_NAMES.index(term.name)
            if isinstance(feature, HistoryFeature):
                # A feature with no weight reads no events, and so brings no candidates.
                arrays = (feature if weight else replace(feature, events=0)).arrays(catalogue)
                history_terms.append(HistoryTerm(arrays, weight, column, SOURCES.index(term.source)))
            else:
                item_terms.append(ItemTerm(catalogue.per_item(feature), weight, column))
                item_scores += weight * item_terms[-1].feature
        return LinearRanker(
            frozen(item_vectors, np.float32), tuple(history_terms), tuple(item_terms), item_scores
        )


@dataclass(frozen=True)
class Term:
    name: str
    """Its key in the `terms` of `explain`."""
    weight: str
    """The field of `Blend` that holds its weight."""
    source: str
    """One of `SOURCES`: what a reply names as the source of an item that this term brought into the list."""
    feature: Callable[[Blend], Feature]
    grid: tuple[float, ...]
    """The weights that the tuner tries."""


TERMS = (
    # Items that other users had near the history's items.
    Term(
        name="neighbours",
        weight="neighbours",
        source="neighbours",
        feature=lambda blend: HistoryFeature(
            "neighbour_counts", events=30, decay=blend.decay, discount=blend.discount, scale=20
        ),
        grid=(0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 5.0, 8.0, 16.0),
    ),
    # Items that other users had straight after the latest one. This tells the next track or episode from
    # items that are merely related.
    Term(
        name="successors",
        weight="successors",
        source="neighbours",
        feature=lambda _: HistoryFeature("successor_counts", events=1, scale=10),
        grid=(0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 5.0),
    ),
    Term(
        name="popular",
        weight="popularity",
        source="popular",
        feature=lambda blend: Popularity(blend.half_life, blend.trend),
        grid=(0.0, 0.1, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 5.0, 8.0, 16.0),
    ),
    # The history's own items.
    Term(
        name="repeat",
        weight="repeats",
        source="repeat",
        feature=lambda _: HistoryFeature(None, decay=0.995, least_weight=1e-3),
        grid=(0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0),
    ),
    # Items whose text and attributes are like those of the history's items, such as others of a product line.
    Term(
        name="content",
        weight="content",
        source="neighbours",
        feature=lambda _: HistoryFeature(
            "content_graph", events=10, decay=0.7, discount=0, event_discount=0, scale=10
        ),
        grid=(0.0, 0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0),
    ),
    # `evaluation.calibration` chooses this weight, once the others are known.
    Term(name="new", weight="new_items", source="model", feature=lambda _: is_new, grid=()),
)
TERM_NAMES = ("model", *(term.name for term in TERMS))
"""The parts of a score. The model's weight is always 1."""
