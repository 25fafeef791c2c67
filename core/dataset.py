"""The dataset artefact: its manifest, its file names and its readers."""

import io
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field
from scipy import sparse

from .arrays import Floats, Ints
from .errors import UserError
from .graphs import strongest
from .histories import Histories
from .items import Feature
from .manifest import Manifest, ReadBytes, Record, read_local
from .ragged import Ragged, offsets_of
from .vocabulary import Vocabulary

type Split = Literal["temporal", "leave-one-out", "users", "ood", "none"]
type Part = Literal["valid", "test"]
type Graph = Literal["transition", "co-interaction", "neighbours", "successors", "similar"]

VOCABULARY, NEW_ITEMS, CONTENT = "vocabulary.parquet", "new_items.parquet", "content.npy"
MIN_TARGETS = 10
"""A model is not trained on fewer training targets than this."""
BASKET_EVENTS = 200
"""Co-interaction counts only this many of a user's latest events.

The number of item pairs is quadratic in a history's length, so one bot could otherwise dominate the cost.
"""
CO_INTERACTION_KEPT = 16
_THIN_EDGES, _THIN_LEAST = 1 << 23, 8


def records_name(shard: int, shards: int) -> str:
    return f"shortlist-train.tfrecord-{shard:05d}-of-{shards:05d}"


def cases_name(part: Part, shard: int) -> str:
    return f"cases-{part}-{shard:05d}.parquet"


def graph_name(graph: Graph, shard: int) -> str:
    return f"graph-{graph}-{shard:05d}.parquet"


class Shard(Record):
    """The counts of one TFRecord file.

    A target is an event that training can predict, because its user has an event at an earlier time.
    """

    users: int
    events: int
    targets: int


class ItemFileSummary(Record):
    described: int
    """How many of the trained items the file has."""
    new_items: int
    features: list[Feature]


class DatasetManifest(Manifest):
    """Format 2 adds what an item file gives. A dataset made without one is written as format 1."""

    newest_format = 2

    kind: str = "dataset"
    fingerprint: str
    recipe: str
    """A digest of the inputs' content and the options."""
    sources: list[str]
    simulated: bool
    split: Split
    split_reason: str
    rows: int
    kept: int
    dropped: dict[str, int]
    users: int
    items: int
    """Those with events in training."""
    item_file: ItemFileSummary | None = Field(None, exclude_if=lambda summary: summary is None)
    scored_users: dict[Part, int]
    trained_through: int | None
    """The latest training time, in Unix nanoseconds; `None` for a log with no times."""
    held_out_from: int | None
    shards: list[Shard]
    graph_shards: int

    @property
    def training_events(self) -> int:
        return sum(shard.events for shard in self.shards)

    @property
    def training_targets(self) -> int:
        return sum(shard.targets for shard in self.shards)


@dataclass(frozen=True)
class Cases:
    """Held-out predictions to make. Items outside the catalogue are -1; a user's cases are adjacent."""

    user_index: Ints
    histories: Histories
    targets: Ragged
    time: Ints | None = None
    """The time of the first target."""
    percent: Ints | None = None
    """In the test part of `ood`: the share z of the user's events that is history."""

    def __len__(self) -> int:
        return len(self.user_index)

    def take(self, rows: Ints) -> Cases:
        labels = (None if values is None else values[rows] for values in (self.time, self.percent))
        return Cases(self.user_index[rows], self.histories.take(rows), self.targets.take(rows), *labels)

    @cached_property
    def shares(self) -> Floats:
        """Each case's weight: one over its user's number of cases, so that all users weigh the same."""
        shares: Floats = 1 / np.bincount(self.user_index)[self.user_index]
        return shares

    def within(self, items: int) -> Cases:
        """With -1 for each index from `items` on."""
        return replace(self, histories=self.histories.below(items), targets=self.targets.below(items))

    def with_history(self) -> Cases:
        return self.take(np.flatnonzero(self.histories.lengths))

    def without_history(self) -> Cases:
        return self.take(np.flatnonzero(self.histories.lengths == 0))

    def sample(self, count: int) -> Cases:
        """At most `count` cases, spread over as many users as there can be.

        Taking the first users is fair, because users are stored in the order of a hash.
        """
        shuffled = np.lexsort((np.random.default_rng(0).random(len(self)), self.user_index))
        rank_within_user = np.arange(len(self)) - np.searchsorted(self.user_index, self.user_index)
        return self.take(np.sort(shuffled[np.argsort(rank_within_user, kind="stable")[:count]]))


class Dataset:
    """Reads a dataset's vocabulary, cases and graphs.

    Args:
        path: The dataset's folder.
        read: Returns a whole file's bytes. `models.dataset.open_dataset` passes one that also takes URLs.
    """

    def __init__(self, path: str, read: ReadBytes = read_local) -> None:
        self.path = path.rstrip("/")
        self.manifest = DatasetManifest.load(self.path, read)
        self._read = read

    def _table(self, names: list[str]) -> pa.Table:
        return pa.concat_tables(map(self._read_table, names))

    def _read_table(self, name: str) -> pa.Table:
        try:
            return pq.ParquetFile(pa.BufferReader(self.read(name))).read()
        except (OSError, pa.ArrowInvalid) as error:
            raise self.damaged(name, error) from None

    def damaged(self, name: str, cause: Exception) -> UserError:
        """The error to raise when the dataset's file `name` cannot be read."""
        return UserError(
            f"{self.path}/{name} is missing or damaged ({' '.join(str(cause).split())}); "
            "prepare the dataset again."
        )

    @property
    def replaced(self) -> bool:
        """Whether another job has put other data here since this was opened."""
        whole = DatasetManifest.marks(self.path, self._read)
        return (
            not whole or DatasetManifest.load(self.path, self._read).fingerprint != self.manifest.fingerprint
        )

    @property
    def record_paths(self) -> list[str]:
        shards = len(self.manifest.shards)
        return [f"{self.path}/{records_name(shard, shards)}" for shard in range(shards)]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The items that have events in training."""
        return Vocabulary(self._table([VOCABULARY]))

    @cached_property
    def full_vocabulary(self) -> Vocabulary:
        """Those, followed by the item file's other items."""
        return (
            self.vocabulary.followed_by(self._table([NEW_ITEMS]))
            if self.manifest.item_file
            else self.vocabulary
        )

    def read(self, name: str) -> bytes:
        """One of the dataset's files."""
        try:
            return self._read(f"{self.path}/{name}")
        except OSError as error:
            raise self.damaged(name, error) from None

    @property
    def features(self) -> list[Feature]:
        return self.manifest.item_file.features if self.manifest.item_file else []

    def content(self) -> Floats | None:
        """[items, width] the trained items' content, in rows of length 1 or 0; `None` if none is of use."""
        if not any(feature.is_learned_from for feature in self.features):
            return None
        try:
            content: Floats = np.load(io.BytesIO(self.read(CONTENT)))
        except (ValueError, EOFError) as error:
            raise self.damaged(CONTENT, error) from None
        return content if content.shape[1] else None

    def nearest_in_content(self) -> sparse.csr_array:
        """[all items, trained items] each item's cosines with the few trained items that it is most like."""
        shape = len(self.full_vocabulary), self.manifest.items
        if not self.features:
            return sparse.csr_array(shape, dtype=np.float32)
        edges = self._table([graph_name("similar", 0)])
        row, column, value = (edges[name].to_numpy() for name in ("row", "column", "value"))
        return sparse.csr_array((value, (row, column)), shape)

    def cases(self, part: Part, users: int | None = None) -> Cases:
        """The part's cases; with `users`, those of only enough shards to hold at least that many users."""
        shards = len(self.manifest.shards)
        if users is not None:
            shards = min(shards, math.ceil(2 * users * shards / max(1, self.manifest.scored_users[part])))
        table = self._table([cases_name(part, shard) for shard in range(shards)])
        user_index = table["user_id"].combine_chunks().dictionary_encode().indices.to_numpy()
        labels = (table[name].to_numpy() for name in ("time", "percent") if name in table.column_names)
        return Cases(
            user_index, Histories.from_arrow(table["history"]), Ragged.from_arrow(table["targets"]), *labels
        )

    def graph(self, graph: Graph, thin: bool = False) -> sparse.csr_array:
        """[items, items] raw counts, with sorted indices.

        `thin` prunes the graph to bound its memory. About 8 million edges are shared evenly among the items,
        with at least 8 for each. An item keeps its edges of the highest cosine similarity.
        """
        items = self.manifest.items
        lengths, columns, values = np.zeros(items, np.int64), [], []
        for shard in range(self.manifest.graph_shards):
            table = self._table([graph_name(graph, shard)])
            row, column, value = (table[name].to_numpy() for name in ("row", "column", "value"))
            part = sparse.csr_array(
                (value, column, offsets_of(np.bincount(row, minlength=items))), (items,) * 2, copy=True
            )
            if thin:
                part = strongest(part, self.vocabulary.counts**-0.5, max(_THIN_LEAST, _THIN_EDGES // items))
            lengths += np.diff(part.indptr)
            columns.append(part.indices.astype(np.int32))
            values.append(part.data.copy())
        arrays = np.concatenate(values), np.concatenate(columns), offsets_of(lengths).astype(np.int32)
        return sparse.csr_array(arrays, (items,) * 2)
