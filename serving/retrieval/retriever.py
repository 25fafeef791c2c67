"""From histories to ranked candidates: the one path of validation, evaluation, batch jobs and the service."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse

from shortlist.core.arrays import Bools, Floats, Ints, frozen
from shortlist.core.graphs import DISCOUNT
from shortlist.core.ragged import Ragged
from shortlist.serving.index.exact_search import search_exactly
from shortlist.serving.threads import side_by_side

from . import kernels
from .blend import Blend, Catalogue
from .kernels import Counting, Edges, Rows, Shortlists

_CHUNK_ROWS, _CHUNK_DEPTH = 256, 1 << 18
_LEAST_SPARE = 64
"""An index is searched deeper by the number of banned items, up to this or to n."""
_INDEXED_SHARE = 0.25
"""Where a smaller share of the catalogue is allowed, those items are all scored."""


class Encoder(Protocol):
    @property
    def history(self) -> int: ...

    def __call__(self, histories: Ints) -> Floats:
        """[B, c, d] interests of item indices [B, history], oldest first, with -1 for no item."""


class Index(Protocol):
    def search(self, queries: Floats, k: int) -> Ints:
        """[Q, k or more] the items of largest inner product with each query; -1 where there is none."""


@dataclass(frozen=True)
class Model:
    encoder: Encoder
    item_vectors: Floats
    index: Index | None = None
    """Over the `index_vectors` of `item_vectors`. With none, every item is scored."""


def index_vectors(item_vectors: Floats, catalogue: Catalogue, blend: Blend) -> Floats:
    """Item vectors whose last coordinate, the bias, also carries the blend's popularity term."""
    vectors = np.array(item_vectors)
    vectors[:, -1] += blend.popularity * catalogue.popularity(blend.half_life, blend.trend)
    return vectors


@dataclass(frozen=True)
class Allowed:
    """The items that a list may hold."""

    mask: Bools

    @cached_property
    def share(self) -> float:
        return np.count_nonzero(self.mask) / len(self.mask)

    @cached_property
    def items(self) -> Ints | None:
        """`None` for all."""
        return None if self.share == 1 else np.flatnonzero(self.mask).astype(np.int32)


class Retriever:
    """The graph and repeat terms are zero outside a small set that the history names, so that set and
    the model's best items hold the top n between them. With no model it is a counting baseline.

    An index is only a first try: where what it finds cannot fill a list, every allowed item is scored.
    """

    def __init__(self, catalogue: Catalogue, blend: Blend, model: Model | None = None) -> None:
        self.catalogue, self.blend, self.model = catalogue, blend, model
        popularity = catalogue.popularity(blend.half_life, blend.trend)
        self._counting = Counting(
            neighbours=_edges(catalogue.neighbour_counts),
            successors=_edges(catalogue.successor_counts),
            scale=catalogue.discounts(DISCOUNT),
            neighbour_scale=catalogue.discounts(blend.discount),
            popularity=popularity,
            decay=np.float32(blend.decay),
            neighbour_weight=np.float32(blend.neighbours),
            successor_weight=np.float32(blend.successors),
            repeat_weight=np.float32(blend.repeats),
            popularity_weight=np.float32(blend.popularity),
        )
        self._vectors = frozen(model.item_vectors if model else np.empty((0, 0)), np.float32)
        self._offsets = np.float32(blend.popularity) * popularity
        self._everything = Allowed(np.ones(len(catalogue), bool))

    def with_index(self, index: Index | None) -> Retriever:
        return Retriever(self.catalogue, self.blend, self.model and replace(self.model, index=index))

    @cached_property
    def _fallback(self) -> Retriever:
        return Retriever(self.catalogue, Blend(popularity=1.0, half_life=self.blend.half_life))

    def _for(self, histories: Ragged) -> Retriever:
        """The histories are all empty, or none is."""
        return self if len(histories.values) else self._fallback

    @cached_property
    def _most_popular(self) -> Ints:
        return np.argsort(-self._counting.popularity, kind="stable").astype(np.int32)

    def _banned(self, histories: Ragged, exclude: Ragged | None, keep_seen: bool | Bools | None) -> Ragged:
        keep = np.broadcast_to(self.blend.keep_seen if keep_seen is None else keep_seen, len(histories))
        seen = histories.filter(np.repeat(~keep, histories.lengths))
        return seen if exclude is None else seen.extended(exclude.known())

    def _passed_over(self, histories: Ragged, banned: Ragged) -> Ints:
        """How many of the model's best items each list may have to do without."""
        return banned.lengths + histories.lengths * (self.blend.repeats < 0)

    def retrieve(
        self,
        histories: Ragged,
        n: int,
        exclude: Ragged | None = None,
        keep_seen: bool | Bools | None = None,
        allowed: Allowed | None = None,
    ) -> Shortlists:
        """The top `n` for each history. Unknown items (-1) are ignored; with none known, popular items."""
        histories, n = histories.known(), min(n, len(self.catalogue))
        banned, lists = self._banned(histories, exclude, keep_seen), _empty_lists(len(histories), n)

        def fill(rows: Ints) -> None:
            chunk = histories.take(rows)
            part = self._for(chunk)._retrieve(chunk, banned.take(rows), allowed or self._everything, n)
            _copy_rows(part, lists, rows)

        _in_chunks(fill, histories.lengths, n + self._passed_over(histories, banned))
        return lists

    def _retrieve(self, histories: Ragged, banned: Ragged, allowed: Allowed, n: int) -> Shortlists:
        interests = self.interests(histories)
        index = self.model.index if self.model and interests.size else None
        if index is None or allowed.share < _INDEXED_SHARE:
            return self._exactly(interests, histories, banned, allowed, n)

        # Each row's depth is its own, so that its list does not depend on the others in its batch.
        spare = np.minimum(-(-self._passed_over(histories, banned) // 16) * 16, max(n, _LEAST_SPARE))
        depths = np.minimum((n + spare) / allowed.share, len(self.catalogue)).astype(np.int64)
        groups = [(depths == depth, int(depth)) for depth in np.unique(depths)]
        parts = [
            index.search(interests[rows].reshape(-1, interests.shape[2]), depth) for rows, depth in groups
        ]
        found = np.full((*interests.shape[:2], parts[-1].shape[1]), -1, np.int32)
        for (rows, _), part in zip(groups, parts, strict=True):
            found[rows, :, : part.shape[1]] = part.reshape(-1, interests.shape[1], part.shape[1])

        lists, complete = self._rank(interests, histories, banned, allowed, found, n)
        if not complete.all():
            rows = np.flatnonzero(~complete)
            again = self._exactly(interests[rows], histories.take(rows), banned.take(rows), allowed, n)
            _copy_rows(again, lists, rows)
        return lists

    def interests(self, histories: Ragged) -> Floats:
        """[histories, c, d], with c = 0 where there is no model or no history holds an item."""
        if self.model and len(histories.values):
            return frozen(self.model.encoder(histories.padded(self.model.encoder.history)), np.float32)
        return frozen(np.empty((len(histories), 0, 0)), np.float32)

    def _exactly(
        self, interests: Floats, histories: Ragged, banned: Ragged, allowed: Allowed, n: int
    ) -> Shortlists:
        depth = min(n + int(self._passed_over(histories, banned).max()), len(self.catalogue))
        if interests.size:
            found = search_exactly(self._vectors, self._offsets, interests, depth, allowed.items)
        else:
            popular = self._most_popular
            if not self.blend.popularity:
                popular = np.arange(len(popular), dtype=np.int32)
            # Reads no further down the list than the filter makes it.
            popular = popular[: depth + round((1 - allowed.share) * len(popular))]
            found = np.tile(popular[allowed.mask[popular]][:depth], (len(histories), 1, 1))
        return self._rank(interests, histories, banned, allowed, found, n)[0]

    def _rank(
        self, interests: Floats, histories: Ragged, banned: Ragged, allowed: Allowed, found: Ints, n: int
    ) -> tuple[Shortlists, Bools]:
        lists = _empty_lists(len(histories), n)
        arrays = frozen(interests, np.float32), _rows(histories), _rows(banned), frozen(allowed.mask, bool)
        return lists, kernels.rank(self._counting, self._vectors, *arrays, frozen(found, np.int32), lists)

    def terms(self, histories: Ragged, items: Ints) -> Floats:
        """[histories, m, 4] the parts of the score of `items` [histories, m], by source; 0 for -1."""
        histories, terms = histories.known(), np.zeros((*items.shape, len(kernels.SOURCES)), np.float32)

        def fill(rows: Ints) -> None:
            chunk, part = histories.take(rows), terms[rows]
            arrays = self.interests(chunk), _rows(chunk), frozen(items[rows], np.int32)
            kernels.terms_of(self._for(chunk)._counting, self._vectors, *arrays, part)
            terms[rows] = part

        _in_chunks(fill, histories.lengths, np.full(len(items), items.shape[1]))
        return terms

    def scores(self, histories: Ragged, items: Ints, keep_seen: bool | None = None) -> Floats:
        """What `retrieve` ranks `items` [histories, m] by; -inf for -1, and for a seen item that it drops."""
        eligible = (items >= 0) & ~self._banned(histories.known(), None, keep_seen).holds(items)
        return np.where(eligible, self.terms(histories, items).sum(axis=2), -np.inf)


def _edges(graph: sparse.csr_array) -> Edges:
    offsets, items = (frozen(array, np.int32) for array in (graph.indptr, graph.indices))
    return Edges(offsets, items, frozen(graph.data, np.float32))


def _rows(ragged: Ragged) -> Rows:
    return Rows(frozen(ragged.values, np.int32), frozen(ragged.offsets, np.int64))


def _empty_lists(rows: int, n: int) -> Shortlists:
    columns = (np.zeros((rows, n), dtype) for dtype in (np.int32, np.float32, np.int8, np.int16))
    return Shortlists._make([*columns, np.zeros((rows, n, len(kernels.SOURCES)), np.float32)])


def _copy_rows(part: Shortlists, whole: Shortlists, rows: Ints) -> None:
    for source, destination in zip(part, whole, strict=True):
        destination[rows] = source


def _in_chunks(work: Callable[[Ints], None], lengths: Ints, depths: Ints) -> None:
    """Calls `work` on rows of like cost, a bounded amount at a time. Empty histories keep to themselves."""
    order, chunks = np.lexsort((lengths, depths)), []
    for rows in (order[lengths[order] == 0], order[lengths[order] > 0]):
        while len(rows):
            ahead = depths[rows[:_CHUNK_ROWS]]
            count = max(1, int((ahead * np.arange(1, len(ahead) + 1) <= _CHUNK_DEPTH).sum()))
            chunks.append(rows[:count])
            rows = rows[count:]
    side_by_side(work, chunks, parallel=len(lengths) > _CHUNK_ROWS)
