"""A smooth stand-in for Recall@50 plus NDCG@50, which the search for a blend maximises.

A few hundred users have only some tens of targets near rank 50, so a search on the metrics themselves would
overfit to where those happen to fall. Here every target counts, and so does how narrowly it holds its rank.
"""

import numpy as np

from shortlist.core.arrays import Floats, Ints
from shortlist.core.dataset import Cases

_CUTOFF = 50
_TEMPERATURE = 0.15
"""Two scores count as partly tied if they differ by less than about this share of their list's spread."""
_MOST_TARGETS = 50_000
"""Each target is compared with its whole list, so in a log of large baskets only a sample of them is used."""


class SmoothObjective:
    """Judges different scorings of the same candidates.

    Args:
        items: [cases, m] the candidates. A short list ends in -1.
        cases: Their targets.
        shares: [cases] each case's weight.
    """

    def __init__(self, items: Ints, cases: Cases, shares: Floats) -> None:
        hits = np.argwhere(cases.targets.known().holds(items))
        self._case, self._column = hits[:: 1 + len(hits) // _MOST_TARGETS].T
        self._weights = (shares / cases.targets.lengths)[self._case]
        # A list's spread is the difference between its scores at ranks m / 32 and m / 3, for m candidates.
        listed = (items >= 0).sum(axis=1, keepdims=True)
        self._spread_columns = -1 - listed // np.array([32, 3])

    def spreads(self, scores: Floats) -> Floats:
        high, low = np.take_along_axis(np.sort(scores), self._spread_columns, 1).T
        return np.asarray(high - low)

    def __call__(self, scores: Floats, spreads: Floats | None = None) -> float:
        """`scores` is [cases, m], with -inf for padding. Their scale makes no difference.

        `spreads` [cases] keeps the smoothing fixed, for comparing scorings that change those.
        """
        spreads = self.spreads(scores) if spreads is None else spreads
        temperature = (_TEMPERATURE * spreads + 1e-9)[self._case, None]
        leads = (scores[self._case] - scores[self._case, self._column, None]) / temperature
        # A soft rank: each candidate adds a sigmoid of its lead over the target. The target itself adds 0.5,
        # so the best possible rank is 1.
        rank = 0.5 + (1 + np.tanh(leads)).sum(axis=1) / 2
        # A hit is worth 1 in recall plus its discount in NDCG, and fades to half of that at the cut-off.
        return float(self._weights @ ((1 + 1 / np.log2(1 + rank)) / (1 + (rank / _CUTOFF) ** 2)))
