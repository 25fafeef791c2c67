"""Recall, hit rate and NDCG, averaged within each user and then over users."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.dataset import Cases
from ..serving.retriever import Retriever

CUTOFFS = (1, 5, 10, 20, 50)
DEPTH = max(CUTOFFS) + 1
"""One more than the last cut-off, to see whether a tie runs across it."""


class Scorer:
    """Scores rankings of fixed lists of items, such as one pool under many blends."""

    def __init__(self, item_index: Ints, cases: Cases) -> None:
        self._hits = np.nonzero(cases.targets.known().holds(item_index))
        self._targets = cases.targets.lengths
        _, user, user_cases = np.unique(cases.user_index, return_inverse=True, return_counts=True)
        self._case_weight = 1 / (user_cases[user] * len(user_cases))

    def metrics(self, scores: Floats, cutoffs: Sequence[int] = CUTOFFS) -> dict[str, float]:
        """`scores` [cases, m] in any order, -inf for padding. A target ranks after the items that it ties."""
        case = self._hits[0]
        hit_scores = scores[self._hits]
        leaders = np.sort(scores)[:, -max(cutoffs) - 1 :]
        last_of_tie = (leaders[case] >= hit_scores[:, None]).sum(axis=1)
        # Targets that tie with each other share the end of their tie, one place each.
        order = np.lexsort((last_of_tie, case))
        case, last_of_tie = case[order], last_of_tie[order]
        tie = (case << 32) + last_of_tie
        rank = last_of_tie - (np.arange(len(tie)) - np.searchsorted(tie, tie))
        rank[(last_of_tie > max(cutoffs)) | np.isneginf(hit_scores[order])] = max(cutoffs) + 1

        discounts = 1 / np.log2(np.arange(max(cutoffs) + 1) + 2)
        metrics = {}
        for k in cutoffs:
            hits = np.bincount(case[rank <= k], minlength=len(scores))
            gain = np.bincount(case, np.where(rank <= k, discounts[rank - 1], 0), len(scores))
            ideal = np.cumsum(discounts)[np.minimum(self._targets, k) - 1]
            for name, values in (("recall", hits / self._targets), ("hr", hits > 0), ("ndcg", gain / ideal)):
                metrics[f"{name}@{k}"] = float(self._case_weight @ values)
        return metrics


def measure(
    retriever: Retriever, cases: Cases, keep_seen: bool | None = None, among: Ints | None = None
) -> dict[str, float]:
    """Over all items, or only those that `among` [cases, m] lists."""
    if among is not None:
        return Scorer(among, cases).metrics(retriever.scores(cases.histories, among, keep_seen))
    lists = retriever.retrieve(cases.histories, DEPTH, keep_seen=keep_seen)
    return Scorer(lists.item_index, cases).metrics(lists.score)
