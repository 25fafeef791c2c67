"""Recall, hit rate, NDCG and MRR, averaged within each user and then over users."""

from collections.abc import Sequence

import numpy as np

from shortlist.core.arrays import Bools, Floats, Ints
from shortlist.core.dataset import Cases
from shortlist.serving.retrieval.retriever import Retriever

CUTOFFS = (1, 5, 10, 20, 50)
DEPTH = max(CUTOFFS) + 1
"""Items retrieved per case: one more than the largest cut-off, to detect a tie across that cut-off."""


class Scorer:
    """Computes the metrics of any scoring of the fixed candidates `item_index` [cases, m]."""

    def __init__(self, item_index: Ints, cases: Cases) -> None:
        self._targets = targets = cases.targets
        self._hits = case, column = np.nonzero(targets.known().holds(item_index))
        # Find each hit's position in `targets.values`. A key packs a case and an item into one integer.
        keys = (targets.rows << 32) + targets.values
        order = np.argsort(keys)
        self._hit_target = order[np.searchsorted(keys[order], (case << 32) + item_index[case, column])]
        self._case_weight = cases.shares / cases.shares.sum()

    def ranks(self, scores: Floats) -> Ints:
        """Each target's rank, or `DEPTH` for a miss. A target ranks after the items that it ties.

        `scores` is [cases, m] in any order, with -inf for padding.
        """
        case, hit_scores = self._hits[0], scores[self._hits]
        last_of_tie = (np.sort(scores)[case, -DEPTH:] >= hit_scores[:, None]).sum(axis=1)
        # Several targets in one tie take its last ranks, one each.
        order = np.lexsort((last_of_tie, case))
        tie = ((case << 32) + last_of_tie)[order]
        rank = last_of_tie[order] - (np.arange(len(tie)) - np.searchsorted(tie, tie))
        ranks = np.full(len(self._targets.values), DEPTH)
        listed = (last_of_tie[order] < DEPTH) & ~np.isneginf(hit_scores[order])
        ranks[self._hit_target[order][listed]] = rank[listed]
        return ranks

    def by_case(
        self, ranks: Ints, cutoffs: Sequence[int] = CUTOFFS, counted: Bools | None = None
    ) -> dict[str, Floats]:
        """Each metric for each case, over the targets that `counted` marks; NaN for a case with none."""
        case, cases = self._targets.rows, len(self._targets)
        if counted is not None:
            case, ranks = case[counted], ranks[counted]
        target_counts = np.bincount(case, minlength=cases)
        first, discounts = np.full(cases, DEPTH), 1 / np.log2(np.arange(DEPTH) + 2)
        np.minimum.at(first, case, ranks)
        defined, metrics = np.where(target_counts, 1.0, np.nan), dict[str, Floats]()
        for k in cutoffs:
            hit = ranks <= k
            gain = np.bincount(case[hit], discounts[ranks[hit] - 1], cases)
            metrics[f"recall@{k}"] = (
                defined * np.bincount(case[hit], minlength=cases) / np.maximum(target_counts, 1)
            )
            metrics[f"hr@{k}"] = defined * (first <= k)
            metrics[f"ndcg@{k}"] = defined * gain / np.cumsum(discounts)[np.minimum(target_counts, k) - 1]
            metrics[f"mrr@{k}"] = defined * (first <= k) / first
        return metrics

    def metrics(self, scores: Floats) -> dict[str, float]:
        by_case = self.by_case(self.ranks(scores))
        return {name: float((self._case_weight * values).sum()) for name, values in by_case.items()}


def scored_lists(
    retriever: Retriever, cases: Cases, keep_seen: bool | None = None, among: Ints | None = None
) -> tuple[Ints, Floats]:
    """Each case's items and their scores: the top of all items, or else those in `among` [cases, m]."""
    if among is not None:
        return among, retriever.scores(cases.histories, among, keep_seen)
    lists = retriever.retrieve(cases.histories, DEPTH, keep_seen=keep_seen)
    return lists.item_index, lists.score


def measure(
    retriever: Retriever, cases: Cases, keep_seen: bool | None = None, among: Ints | None = None
) -> dict[str, float]:
    """The retriever's metrics on `cases`, without intervals."""
    items, scores = scored_lists(retriever, cases, keep_seen, among)
    return Scorer(items, cases).metrics(scores)
