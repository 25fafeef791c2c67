"""Letting a model list and read new items, through the trained items that they are like."""

import math
from dataclasses import dataclass

import numpy as np

from shortlist.core.arrays import Floats, Ints
from shortlist.core.histories import Histories
from shortlist.core.vocabulary import Vocabulary

from .catalogue import Catalogue
from .retriever import Encoder, Model

_RARE_SHARE = 0.1
_USUAL_NEW_SHARE = 0.25


def crowding(vocabulary: Vocabulary) -> float:
    """What a new item's score loses because there are many. It is 0 up to a quarter as many as trained ones.

    Scores are like log-probabilities, so past that point more new items get no larger a share of the lists.
    """
    return math.log(max((len(vocabulary) - vocabulary.trained) / (_USUAL_NEW_SHARE * vocabulary.trained), 1))


def with_new_vectors(trained_vectors: Floats, catalogue: Catalogue) -> Floats:
    """[items, d + 1]. A new item's vector is a weighted mean of its nearest trained items'.

    The mean is short where they disagree, so such an item scores high for nobody. It inherits none of their
    popularity: its bias is that of the rarest trained items, less `crowding`.
    """
    if not catalogue.new_items:
        return trained_vectors
    weights = catalogue.nearest_to_new.copy()
    # A near twin outweighs many vague likenesses, and a rare item is a better guide than a best-seller.
    weights.data = (weights.data / (1.02 - weights.data)) ** 2 * catalogue.discounts(0.5)[weights.indices]
    vectors = (weights @ trained_vectors) / np.maximum(weights.sum(axis=1), 1e-30)[:, None]
    rarest = trained_vectors[-math.ceil(_RARE_SHARE * len(trained_vectors)) :]
    vectors[:, -1] = rarest[:, -1].mean() - crowding(catalogue.vocabulary)
    return np.concatenate([trained_vectors, vectors], dtype=np.float32)


@dataclass(frozen=True)
class _WithStandIns:
    encoder: Encoder
    stand_ins: Ints

    def encode(self, histories: Histories) -> Floats:
        return self.encoder.encode(histories.mapped(self.stand_ins).known())


def reading_new_items(encoder: Encoder, catalogue: Catalogue) -> Encoder:
    """The encoder, given each new item of a history as the trained item that stands in for it."""
    return _WithStandIns(encoder, catalogue.stand_ins) if catalogue.new_items else encoder


def model_of(encoder: Encoder, trained_vectors: Floats, catalogue: Catalogue) -> Model:
    """A model of the trained items, extended to the whole catalogue."""
    return Model(reading_new_items(encoder, catalogue), with_new_vectors(trained_vectors, catalogue))
