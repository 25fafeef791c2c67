"""From histories to ranked candidates: the one path of validation, evaluation, batch jobs and the service."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Protocol

import numpy as np
from scipy import sparse

from ..core.arrays import Floats, Ints
from ..core.ragged import Ragged, offsets_of
from .blend import Blend, Catalogue

SOURCES = ("model", "neighbours", "repeat", "popular")
MODEL, NEIGHBOURS, REPEAT, POPULAR = range(4)

_CHUNK_ROWS = 256
_CHUNK_DEPTH = 1 << 16


class Encoder(Protocol):
    history: int

    def __call__(self, histories: Ints) -> Floats:
        """[B, c, d] interests of item indices [B, history], oldest first, with -1 for no item."""


class Index(Protocol):
    def search(self, queries: Floats, k: int) -> Ints:
        """[Q, k] the items of largest inner product with each query; -1 where there is none."""


@dataclass(frozen=True)
class Model:
    """`index` searches the `index_vectors` of `item_vectors`."""

    encoder: Encoder
    item_vectors: Floats
    index: Index

    def interests(self, histories: Ragged) -> Floats:
        return self.encoder(histories.padded(self.encoder.history))

    def scores(self, interests: Floats, items: Ints) -> Floats:
        """[B, c, m] each interest's score of `items` [B, m]."""
        scores: Floats = interests @ np.asarray(self.item_vectors).take(items, axis=0).transpose(0, 2, 1)
        return scores


def index_vectors(item_vectors: Floats, catalogue: Catalogue, blend: Blend) -> Floats:
    """Item vectors whose last coordinate, the bias, also carries the blend's popularity term."""
    vectors = item_vectors.copy()
    vectors[:, -1] += blend.popularity * catalogue.popularity(blend.half_life)
    return vectors


@dataclass(frozen=True)
class Shortlists:
    """[histories, n], best first. Where fewer than n items are eligible, `item_index` ends in -1."""

    item_index: Ints
    score: Floats
    source: Ints
    """A position in `SOURCES`: the model where it alone would list the item, else the larger term."""
    interest: Ints
    """The interest that scores the item highest, or -1 where no model scored it."""


class Retriever:
    """Exact, given an exact index: the neighbour and repeat terms are zero outside a small set that the
    history names, so that set and each interest's best items hold the top n between them.

    With no model it is a counting baseline.
    """

    def __init__(self, catalogue: Catalogue, blend: Blend, model: Model | None = None) -> None:
        self.catalogue, self.blend, self.model = catalogue, blend, model
        self._popularity = catalogue.popularity(blend.half_life)
        self._most_popular = np.argsort(-self._popularity, kind="stable")

    @classmethod
    def of_encoder(
        cls,
        catalogue: Catalogue,
        blend: Blend,
        encoder: Encoder,
        item_vectors: Floats,
        make_index: Callable[[Floats], Index],
    ) -> "Retriever":
        index = make_index(index_vectors(item_vectors, catalogue, blend))
        return cls(catalogue, blend, Model(encoder, item_vectors, index))

    def retrieve(
        self, histories: Ragged, n: int, exclude: Ragged | None = None, keep_seen: bool | None = None
    ) -> Shortlists:
        """The top `n` for each history. Unknown items (-1) are ignored; with none known, popular items."""
        histories = histories.filter(histories.values >= 0)
        banned = sparse.csr_array((len(histories), len(self.catalogue)), dtype=np.float32)
        if exclude is not None:
            banned = exclude.filter(exclude.values >= 0).matrix(len(self.catalogue))
        if not (self.blend.keep_seen if keep_seen is None else keep_seen):
            banned = banned + histories.matrix(len(self.catalogue))

        shape = len(histories), min(n, len(self.catalogue))
        lists = Shortlists(*(np.empty(shape, dtype) for dtype in (np.int32, np.float32, np.int8, np.int16)))
        depths = np.minimum(n + np.diff(banned.indptr), len(self.catalogue))
        for rows in _chunks(histories.lengths, depths):
            part = self._retrieve(histories.take(rows), banned[rows], shape[1], int(depths[rows].max()))
            for field in fields(lists):
                getattr(lists, field.name)[rows] = getattr(part, field.name)
        return lists

    def _retrieve(self, histories: Ragged, banned: sparse.csr_array, n: int, depth: int) -> Shortlists:
        cold = not len(histories.values)
        model = None if cold else self.model
        if model:
            interests = model.interests(histories)
            found = model.index.search(interests.reshape(-1, interests.shape[2]), depth)
        else:
            found = np.tile(self._most_popular[:depth], (len(histories), 1))
        terms = self._history_terms(histories)
        items = self._pool(found.reshape(len(histories), -1), terms, banned, n)

        base = np.where(
            items >= 0, (1.0 if cold else self.blend.popularity) * self._popularity[items], -np.inf
        )
        if model:
            by_interest = model.scores(interests, items)
            base += by_interest.max(axis=1)
        boosts = {source: entries_at(term, items) for source, term in terms.items()}
        scores = sum(boosts.values(), base)
        top = np.arange(len(items))[:, None], _top(scores, n)

        source, largest = np.full(top[1].shape, POPULAR), np.zeros(top[1].shape)
        for term, boost in boosts.items():
            source[boost[top] > largest] = term
            largest = np.maximum(largest, boost[top])
        interest = np.full(source.shape, -1)
        if model:
            source[(largest == 0) | (base[top] >= np.partition(base, -n)[:, -n, None])] = MODEL
            interest = by_interest[top[0], :, top[1]].argmax(axis=2)
        return Shortlists(items[top], scores[top], source, interest)

    def _history_terms(self, histories: Ragged) -> dict[int, sparse.csr_array]:
        """The blend's weighted neighbour and repeat terms, [histories, items] each, by source."""
        catalogue, blend, terms = self.catalogue, self.blend, {}
        if blend.neighbours:
            near = catalogue.affinity(histories, blend.decay)
            near.data = blend.neighbours * catalogue.neighbour_term(near.data, near.indices, blend.discount)
            terms[NEIGHBOURS] = near
        if blend.repeats:
            terms[REPEAT] = blend.repeats * catalogue.repeat_terms(histories)
        return terms

    def _pool(
        self, found: Ints, terms: dict[int, sparse.csr_array], banned: sparse.csr_array, n: int
    ) -> Ints:
        """[histories, n or more] the eligible items that were found or have a term, in index order."""
        searched = Ragged(found[found >= 0], offsets_of((found >= 0).sum(axis=1)))
        pool = sum(terms.values(), searched.matrix(len(self.catalogue)))
        if banned.nnz:
            pool = pool - pool.multiply(banned > 0)
        return Ragged(pool.indices, pool.indptr).padded(max(n, int(np.diff(pool.indptr).max())))

    def scores(self, histories: Ragged, items: Ints, keep_seen: bool | None = None) -> Floats:
        """What `retrieve` ranks `items` [histories, m] by; -inf for -1, and for a seen item that it drops."""
        histories, blend = histories.known(), self.blend
        weight = np.where(histories.lengths, np.float32(blend.popularity), 1)[:, None]
        scores = self.model_scores(histories, items) + weight * self._popularity[items]
        scores += sum(entries_at(term, items) for term in self._history_terms(histories).values())
        eligible = items >= 0
        if not (blend.keep_seen if keep_seen is None else keep_seen):
            eligible &= entries_at(histories.matrix(len(self.catalogue)), items) == 0
        return np.where(eligible, scores, -np.inf)

    def model_scores(self, histories: Ragged, items: Ints) -> Floats:
        """The model's own score of `items` [histories, m]; 0 with no model, or for an empty history."""
        scores = np.zeros(items.shape, np.float32)
        for rows in _chunks(histories.lengths, np.full(len(items), items.shape[1])):
            if self.model and histories.lengths[rows[0]]:
                interests = self.model.interests(histories.take(rows))
                scores[rows] = self.model.scores(interests, items[rows]).max(axis=1)
        return scores


def entries_at(matrix: sparse.csr_array, items: Ints) -> Floats:
    """`matrix[row, items[row]]` for each row, and 0 where an item is -1."""
    entries = np.zeros(items.shape, np.float32)
    present = items >= 0
    if present.any():
        entries[present] = matrix[np.nonzero(present)[0], items[present]]
    return entries


def _top(scores: Floats, n: int) -> Ints:
    """Each row's n best columns, best first; among equals, the leftmost."""
    bits = scores.astype(np.float32).view(np.int32).astype(np.int64)
    # As integers, positive floats are in order and negative ones in reverse, so one key sorts by both.
    keys = (-np.where(bits < 0, -(bits & 0x7FFFFFFF), bits) << 32) + np.arange(scores.shape[1])
    columns: Ints = np.sort(np.partition(keys, n - 1)[:, :n]) & 0xFFFFFFFF
    return columns


def _chunks(lengths: Ints, depths: Ints) -> Iterator[Ints]:
    """Rows of like cost, a bounded amount of work at a time. Empty histories are kept to themselves."""
    order = np.lexsort((lengths, depths))
    for rows in (order[lengths[order] == 0], order[lengths[order] > 0]):
        while len(rows):
            ahead = depths[rows[:_CHUNK_ROWS]]
            count = max(1, int((ahead * np.arange(1, len(ahead) + 1) <= _CHUNK_DEPTH).sum()))
            yield rows[:count]
            rows = rows[count:]
