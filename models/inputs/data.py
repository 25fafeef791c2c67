"""What a model trains on: a prepared dataset, or sequences of item indices in memory."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from shortlist.core.arrays import Floats, Ints
from shortlist.core.dataset import BASKET_EVENTS, Dataset, Shard
from shortlist.core.graphs import strongest
from shortlist.core.ragged import Ragged, offsets_of
from shortlist.models.dataset import read_shard

from .events import Events

type Trainable = TrainingData | Dataset | Iterable[Sequence[int]]

_ITEMS_AT_ONCE = 2_048


def steps_per_pass(shards: Sequence[Shard], targets_per_step: int) -> int:
    return sum(math.ceil(shard.targets / targets_per_step) for shard in shards)


class TrainingData(ABC):
    """Users' training events in shards, and the statistics of their items. Graphs are [items, items]."""

    shards: Sequence[Shard]
    item_events: Ints
    """[items] how many events each item has."""

    @property
    def item_count(self) -> int:
        return len(self.item_events)

    def content(self) -> Floats | None:
        """[items, width] a vector that describes each item, if there is an item file to learn from."""
        return None

    @abstractmethod
    def read(self, shard: int) -> Events:
        """The events of the shard with this number."""

    @abstractmethod
    def transition_graph(self) -> sparse.csr_array:
        """How often two different items are next to each other in a history, in either order."""

    @abstractmethod
    def co_interaction_graph(self, neighbours: int) -> sparse.csr_array:
        """How many users have both of two different items, for each item's nearest `neighbours` by cosine."""

    @abstractmethod
    def start_graph(self) -> sparse.csr_array:
        """The graph that the initial embeddings are smoothed over."""


def _nearest_by_cosine(together: sparse.csr_array, item_users: Ints, neighbours: int) -> sparse.csr_array:
    return strongest(together, np.maximum(item_users, 1) ** -0.5, neighbours)


class PreparedData(TrainingData):
    """A dataset that `shortlist prepare` wrote."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self.shards, self.item_events = dataset.manifest.shards, dataset.vocabulary.counts

    def content(self) -> Floats | None:
        return self._dataset.content()

    def read(self, shard: int) -> Events:
        return Events.of(*read_shard(self._dataset.record_paths[shard]))

    def transition_graph(self) -> sparse.csr_array:
        return self._dataset.graph("transition", thin=True)

    def co_interaction_graph(self, neighbours: int) -> sparse.csr_array:
        item_users = self._dataset.vocabulary.table["users"].to_numpy()
        return _nearest_by_cosine(self._dataset.graph("co-interaction"), item_users, neighbours)

    def start_graph(self) -> sparse.csr_array:
        return self._dataset.graph("neighbours", thin=True)


class SequenceData(TrainingData):
    """Each user's item indices, oldest first, as one shard in memory. The padding -1 is left out."""

    def __init__(self, sequences: Iterable[Sequence[int]], item_count: int) -> None:
        rows = [row for row in map(np.asarray, sequences) if row.size]
        if wrong := [row for row in rows if row.ndim != 1 or row.dtype.kind not in "iu"]:
            raise ValueError(f"Expected a sequence of integer item indices a user. Received: {wrong[0]!r}")
        rows = [known.astype(np.int64) for row in rows if len(known := row[row != -1])]
        if not any(len(row) > 1 for row in rows):
            raise ValueError("There is nothing to learn from: no user has two or more items.")
        values = np.concatenate(rows)
        if len(outside := values[(values < 0) | (values >= item_count)]):
            raise ValueError(f"Expected item indices from 0 to {item_count - 1}. Received: {outside[0]}")
        self._sequences = Ragged(values.astype(np.int32), offsets_of(np.array([len(row) for row in rows])))
        self.shards = [Shard(users=len(rows), events=len(values), targets=len(values) - len(rows))]
        self.item_events = np.bincount(values, minlength=item_count)

    def read(self, shard: int) -> Events:
        return Events.of(self._sequences, np.arange(len(self._sequences.values)))

    @cached_property
    def _transitions(self) -> sparse.csr_array:
        item, user = self._sequences.values, self._sequences.rows
        is_step = (user[:-1] == user[1:]) & (item[:-1] != item[1:])
        edges = np.ones(is_step.sum(), np.float32), (item[:-1][is_step], item[1:][is_step])
        forwards = sparse.csr_array(edges, (self.item_count,) * 2)
        return forwards + forwards.T

    def transition_graph(self) -> sparse.csr_array:
        return self._transitions

    def co_interaction_graph(self, neighbours: int) -> sparse.csr_array:
        has_item = self._sequences.last(BASKET_EVENTS).matrix(self.item_count).sign()
        by_item, item_users, parts = has_item.T.tocsr(), has_item.sum(axis=0), []
        # A few rows at a time, for there are far more pairs than are kept.
        for first in range(0, self.item_count, _ITEMS_AT_ONCE):
            together = by_item[first : first + _ITEMS_AT_ONCE] @ has_item
            together.setdiag(0, first)
            together.eliminate_zeros()
            parts.append(_nearest_by_cosine(together, item_users, neighbours))
        return sparse.vstack(parts, format="csr")

    def start_graph(self) -> sparse.csr_array:
        return self._transitions


def training_data(source: Trainable, item_count: int) -> TrainingData:
    """Whatever `fit` was given, as `TrainingData` for a model of `item_count` items."""
    if isinstance(source, Dataset):
        source = PreparedData(source)
    if not isinstance(source, TrainingData):
        return SequenceData(source, item_count)
    if source.item_count != item_count:
        raise ValueError(f"The model has {item_count} items, but the dataset has {source.item_count}.")
    return source
