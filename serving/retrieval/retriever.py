"""From histories to ranked lists. Validation, evaluation, batch jobs and the service all take this path."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from shortlist.core.arrays import Bools, Floats, Ints, frozen
from shortlist.core.histories import Histories
from shortlist.core.ragged import Ragged
from shortlist.serving.index.exact_search import search_exactly
from shortlist.serving.threads import for_each

from .blend import TERM_NAMES, Blend
from .candidates import Index, first_allowed, search_index
from .catalogue import Catalogue
from .features import FeatureTable
from .filters import Allowed, excluded_items
from .kernels.ranking import Shortlists, rank
from .kernels.scoring import model_scores, rows_of
from .queries import Queries
from .shortlists import copy_rows, empty_lists

__all__ = ["Allowed", "Encoder", "Model", "Retriever"]

_CHUNK_ROWS, _CHUNK_CANDIDATES = 256, 1 << 18
_MOST_SCORED_ITEMS = 6_000
"""If a filter allows no more items than this, scoring them all is as quick as asking the index."""


class Encoder(Protocol):
    def encode(self, histories: Histories) -> Floats:
        """[histories, c, d] the c interests of each history. The histories hold known items only."""


@dataclass(frozen=True)
class Model:
    encoder: Encoder
    item_vectors: Floats
    """[items, d]. The last coordinate is the item's bias, and is 1 in every interest."""
    index: Index | None = None
    """An index of `Retriever.index_vectors`. Without one, every item is scored."""


class _Chunk(NamedTuple):
    retriever: Retriever
    rows: Ints


class Retriever:
    """Finds each history's best items by a blend, without scoring every item.

    The history terms are zero except for the few items that the history leads to. So the top n are among
    those items and the best ones by the other terms, which a search finds. An index is only a first try:
    if what it finds cannot fill a list, every allowed item is scored.

    Args:
        catalogue: The items.
        blend: The ranker.
        model: The encoder and the item vectors. Without one, this is a counting baseline.
    """

    def __init__(self, catalogue: Catalogue, blend: Blend, model: Model | None = None) -> None:
        self.catalogue, self.blend, self.model = catalogue, blend, model
        self._ranker = blend.ranker(catalogue, model.item_vectors if model else np.empty((0, 0)))

    def with_index(self, index: Index | None) -> Retriever:
        changed = copy(self)
        changed.model = self.model and replace(self.model, index=index)
        return changed

    def index_vectors(self) -> Floats:
        return self._ranker.index_vectors()

    def interests(self, histories: Histories) -> Floats:
        """[histories, c, d], with c = 0 if there is no model or every history is empty."""
        if self.model and len(histories.values):
            return frozen(self.model.encoder.encode(histories), np.float32)
        return frozen(np.empty((len(histories), 0, 0)), np.float32)

    def retrieve(
        self,
        histories: Histories,
        n: int,
        exclude: Ragged | None = None,
        keep_seen: bool | Bools | None = None,
        allowed: Allowed | None = None,
    ) -> Shortlists:
        """The top `n` for each history.

        Args:
            histories: Unknown items (-1) are ignored. A history with no known item gets the popular items.
            n: The length of each list.
            exclude: For each history, items that its list may not hold.
            keep_seen: Whether a history's own items may be listed, for all histories or for each.
                `None` leaves it to the blend.
            allowed: The items that any of the lists may hold; by default, all.
        """
        return self.search(
            self.queries(histories, exclude, keep_seen), n, allowed or self.catalogue.everything
        )

    def queries(
        self, histories: Histories, exclude: Ragged | None = None, keep_seen: bool | Bools | None = None
    ) -> Queries:
        """The first half of `retrieve`, for a caller that searches more than once."""
        histories = histories.known()
        excluded = excluded_items(histories, self._keeps_seen(keep_seen), exclude)
        return Queries(histories, excluded, excluded.lengths + histories.lengths * (self.blend.repeats < 0))

    def encoded(self, queries: Queries) -> Queries:
        """With their interests, so that all later searches share one call of the encoder."""
        histories = queries.histories
        if len(histories) <= _CHUNK_ROWS or not (self.model and len(histories.values)):
            return replace(queries, interests=self.interests(histories))
        # Histories of one length go together, because the encoder skips the padding that they all have.
        order = np.argsort(histories.lengths, kind="stable")
        parts = [
            self.model.encoder.encode(histories.take(rows))
            for rows in np.split(order, range(_CHUNK_ROWS, len(order), _CHUNK_ROWS))
        ]
        return replace(queries, interests=np.concatenate(parts)[np.argsort(order)])

    def search(self, queries: Queries, n: int, allowed: Allowed) -> Shortlists:
        """The second half of `retrieve`."""
        histories, n = queries.histories, min(n, len(self.catalogue))
        chunks = self._chunks(histories, n + queries.margins)
        if len(chunks) == 1:  # As for most requests: there are no rows to pick out and put back.
            return chunks[0].retriever._retrieve(queries, allowed, n)
        lists = empty_lists(len(histories), n, len(TERM_NAMES))

        def fill(chunk: _Chunk) -> None:
            copy_rows(chunk.retriever._retrieve(queries.take(chunk.rows), allowed, n), lists, chunk.rows)

        for_each(fill, chunks, parallel=len(histories) > _CHUNK_ROWS)
        return lists

    def features(self, histories: Histories, items: Ints) -> FeatureTable:
        """The features of the given `items` [histories, m], for histories that hold known items only."""
        items = frozen(items, np.int32)
        scores = model_scores(self.interests(histories), self._ranker.item_vectors, items)
        return FeatureTable(self.catalogue, histories, items, scores)

    def scores(self, histories: Histories, items: Ints, keep_seen: bool | None = None) -> Floats:
        """What `retrieve` would score `items` [histories, m]; -inf for -1 and for a dropped seen item."""
        histories, scores = histories.known(), np.empty(items.shape, np.float32)

        def fill(chunk: _Chunk) -> None:
            retriever, rows = chunk
            scores[rows] = retriever.blend.scores(retriever.features(histories.take(rows), items[rows]))

        chunks = self._chunks(histories, np.full(len(items), items.shape[1]))
        for_each(fill, chunks, parallel=len(histories) > _CHUNK_ROWS)
        return np.where(excluded_items(histories, self._keeps_seen(keep_seen)).holds(items), -np.inf, scores)

    def _keeps_seen(self, keep_seen: bool | Bools | None) -> bool | Bools:
        return self.blend.keep_seen if keep_seen is None else keep_seen

    @cached_property
    def _fallback(self) -> Retriever:
        """For empty histories."""
        return Retriever(self.catalogue, Blend(popularity=1.0, half_life=self.blend.half_life))

    @cached_property
    def _by_item_score(self) -> Ints:
        return np.argsort(-self._ranker.item_scores, kind="stable").astype(np.int32)

    def _chunks(self, histories: Histories, depths: Ints) -> list[_Chunk]:
        """Divides the rows into chunks of bounded size. Empty histories have their own, for the fallback.

        Rows are sorted by the `depths` that they search to, since a chunk is searched to its greatest depth.
        """
        if len(histories) == 1:
            return [_Chunk(self if len(histories.values) else self._fallback, np.zeros(1, np.int64))]
        order, chunks = np.lexsort((histories.lengths, depths)), []
        empty = histories.lengths[order] == 0
        for rows, is_empty in ((order[empty], True), (order[~empty], False)):
            while len(rows):
                ahead = depths[rows[:_CHUNK_ROWS]]
                count = max(1, int((ahead * np.arange(1, len(ahead) + 1) <= _CHUNK_CANDIDATES).sum()))
                chunks.append(_Chunk(self._fallback if is_empty else self, rows[:count]))
                rows = rows[count:]
        return chunks

    def _retrieve(self, queries: Queries, allowed: Allowed, n: int) -> Shortlists:
        interests = (
            queries.interests
            if self.model and queries.interests is not None
            else self.interests(queries.histories)
        )
        index = self.model.index if self.model else None
        if index is None or allowed.count <= min(_MOST_SCORED_ITEMS, len(self.catalogue) // 4):
            return self._retrieve_exactly(queries, interests, allowed, n)
        found = search_index(index, interests, n, queries.margins, allowed)
        lists, complete = self._rank(queries, interests, allowed, found, n)
        if not complete.all():
            rows = np.flatnonzero(~complete)
            copy_rows(self._retrieve_exactly(queries.take(rows), interests[rows], allowed, n), lists, rows)
        return lists

    def _retrieve_exactly(self, queries: Queries, interests: Floats, allowed: Allowed, n: int) -> Shortlists:
        ranker, depth = self._ranker, min(n + int(queries.margins.max()), len(self.catalogue))
        if self.model:
            found = search_exactly(ranker.item_vectors, ranker.item_scores, interests, depth, allowed.items)
        else:
            found = first_allowed(self._by_item_score, len(interests), depth, allowed)
        return self._rank(queries, interests, allowed, found, n)[0]

    def _rank(
        self, queries: Queries, interests: Floats, allowed: Allowed, found: Ints, n: int
    ) -> tuple[Shortlists, Bools]:
        """The lists, and whether each is known to be complete."""
        lists = empty_lists(len(found), n, len(TERM_NAMES))
        complete = rank(
            self._ranker,
            frozen(interests, np.float32),
            rows_of(queries.histories),
            rows_of(queries.excluded),
            frozen(allowed.mask, bool),
            frozen(found, np.int32),
            lists,
        )
        return lists, complete
