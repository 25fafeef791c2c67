"""Choosing the offset that lets new items compete fairly with trained ones, on validation cases."""

import math

import numpy as np

from shortlist.core.dataset import Cases
from shortlist.core.vocabulary import Vocabulary
from shortlist.serving.retrieval.filters import Allowed
from shortlist.serving.retrieval.retriever import Retriever

from .smooth_objective import SmoothObjective

_TRAINED_CANDIDATES, _NEW_CANDIDATES = 120, 60
_OFFSETS = np.sinh(np.arange(-32, 33) / 8)
"""From -27 to 27, in steps of an eighth near 0."""
_SCORE_BUDGET, _FEWEST_CASES = 1_000_000_000, 3_000
_TOLERANCE = 0.001
"""New items are pushed below the rarest trained ones only as far as gains more than this share."""


def new_item_offset(retriever: Retriever, cases: Cases) -> float:
    """The best weight of the blend's `new_items` term, for a `retriever` in which it is 0.

    If new items are often the target, it is high. If the item file is full of dead stock, it is low.
    """
    catalogue = retriever.catalogue
    cases = cases.sample(max(_SCORE_BUDGET // len(catalogue), _FEWEST_CASES))
    # The two kinds are retrieved apart, so that neither can crowd the other out of the candidates.
    queries = retriever.encoded(retriever.queries(cases.histories))
    is_new = np.arange(len(catalogue)) >= catalogue.vocabulary.trained
    old, new = (
        retriever.search(queries, n, Allowed(mask))
        for n, mask in ((_TRAINED_CANDIDATES, ~is_new), (_NEW_CANDIDATES, is_new))
    )
    items, scores = np.hstack([old.item_index, new.item_index]), np.hstack([old.score, new.score])
    rows = np.flatnonzero(cases.targets.known().holds(items).any(axis=1) & (queries.histories.lengths > 0))
    if not len(rows):
        return 0.0
    items, scores = items[rows], scores[rows]
    objective = SmoothObjective(items, cases.take(rows), cases.shares[rows])
    spreads = objective.spreads(scores)
    values = np.array(
        [objective(scores + np.float32(offset) * is_new[items], spreads) for offset in _OFFSETS]
    )
    good = _OFFSETS[values >= (1 - _TOLERANCE) * values.max()]
    return round(float(good[np.abs(good).argmin()]), 3)


def offset_after_refit(offset: float, held_out: Vocabulary, refit: Vocabulary) -> float:
    """The offset for the items that are still new once the held-out events have been trained on too.

    Validation measured it on items of which some were about to sell, and those that are left did not. The
    events that will fall on them are estimated, by the Good-Turing rule, from the items that sold just once.

    Args:
        offset: What validation chose.
        held_out: The trained items of the held-out fit, and its new ones.
        refit: The same for the refit.
    """
    rows = refit.encode(held_out.item_ids[held_out.trained :])
    counts = refit.counts[rows[rows >= 0]]
    if not counts.any() or counts.all():
        return offset
    rate_of_rest = max(int((counts == 1).sum()), 1) / np.count_nonzero(counts == 0)
    return offset + min(math.log(rate_of_rest / counts.mean()), 0)
