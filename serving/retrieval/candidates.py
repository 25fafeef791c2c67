"""Searching for the items of highest base score, which is the model's score plus the blend's item terms.

Each search returns [histories, searches, k] item indices in any order, with -1 for none. The ranking loop
adds the other candidates: each history's own items and their neighbours in the graphs.
"""

from typing import Protocol

import numpy as np

from shortlist.core.arrays import Bools, Floats, Ints

from .filters import Allowed

_MARGIN_STEP, _MARGIN_LIMIT = 16, 64
_LEAST_UNFILTERED_SHARE = 0.9
"""A filter that allows this much, such as a blocklist, is applied after the search."""


class Index(Protocol):
    def search(self, queries: Floats, k: int, allowed: Bools | None = None) -> Ints:
        """[queries, k or more] the items of largest inner product with each query; -1 where there is none.

        It may skip the items that are not `allowed` [items].
        """


def search_index(index: Index, interests: Floats, n: int, margins: Ints, allowed: Allowed) -> Ints:
    """Searches once for each interest, deep enough for `n` items to be left after the filters.

    A row's depth depends on that row alone, so that its list does not change with the others in its batch.
    """
    # A margin is the extra results that a row needs, to make up for items that it will exclude. Rounding it
    # up lets rows share a search. A row whose margin is capped may need exact search afterwards.
    margins = np.minimum(-(-margins // _MARGIN_STEP) * _MARGIN_STEP, max(n, _MARGIN_LIMIT))
    share, mask = (allowed.share, None) if allowed.share >= _LEAST_UNFILTERED_SHARE else (1, allowed.mask)
    depths = np.minimum((n + margins) / share, len(allowed.mask)).astype(np.int64)
    if len(depths) == 1:  # As for most requests with a filter, which share no search.
        return index.search(interests[0], int(depths[0]), mask)[None]
    groups = [(depths == depth, int(depth)) for depth in np.unique(depths)]
    parts = [
        index.search(interests[rows].reshape(-1, interests.shape[2]), depth, mask) for rows, depth in groups
    ]
    found = np.full((*interests.shape[:2], parts[-1].shape[1]), -1, np.int32)
    for (rows, _), part in zip(groups, parts, strict=True):
        found[rows, :, : part.shape[1]] = part.reshape(-1, interests.shape[1], part.shape[1])
    return found


def first_allowed(ranking: Ints, rows: int, k: int, allowed: Allowed) -> Ints:
    """The search where there is no model: each row gets the first `k` allowed items of one `ranking`."""
    forbidden = round((1 - allowed.share) * len(ranking))
    head = ranking[: k + forbidden]
    return np.tile(head[allowed.mask[head]][:k], (rows, 1, 1))
