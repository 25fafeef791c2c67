"""Recall@50 plus NDCG@50 with their steps smoothed away.

A few hundred users hold only some tens of targets near rank 50, and a search on the metrics themselves fits
where those happen to fall. Here every target counts, and so does how narrowly it wins or loses a place.
"""

import numpy as np

from shortlist.core.arrays import Floats, Ints
from shortlist.core.dataset import Cases

_CUTOFF, _BLUR = 50, 0.15
_MOST_TARGETS = 50_000
"""Each is compared with its whole list, so a log of large baskets is sampled."""


class SoftMerit:
    """Of rankings of fixed `items` [cases, m], which end in -1 where they are short."""

    def __init__(self, items: Ints, cases: Cases, shares: Floats) -> None:
        hits = np.argwhere(cases.targets.known().holds(items))
        self._case, self._column = hits[:: 1 + len(hits) // _MOST_TARGETS].T
        self._weights = (shares / cases.targets.lengths)[self._case]
        listed = (items >= 0).sum(axis=1, keepdims=True)
        self._marks = -1 - listed // np.array([32, 3])

    def __call__(self, scores: Floats) -> float:
        """`scores` is [cases, m], with -inf for padding. Their scale makes no difference."""
        high, low = np.take_along_axis(np.sort(scores), self._marks, 1).T
        blur = (_BLUR * (high - low) + 1e-9)[self._case, None]
        leads = (scores[self._case] - scores[self._case, self._column, None]) / blur
        # The target's own column adds a half.
        rank = 0.5 + (1 + np.tanh(leads)).sum(axis=1) / 2
        return float(self._weights @ ((1 + 1 / np.log2(1 + rank)) / (1 + (rank / _CUTOFF) ** 2)))
