"""Retrieving under rules. Each rule is applied by searching fewer items, so lists stay full and in order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shortlist.core.arrays import Bools, Floats, Ints, frozen
from shortlist.core.errors import UserError
from shortlist.serving.retrieval.filters import Allowed
from shortlist.serving.retrieval.kernels.ranking import Shortlists
from shortlist.serving.retrieval.kernels.rules import within_quotas
from shortlist.serving.retrieval.kernels.scoring import rows_of
from shortlist.serving.retrieval.queries import Queries
from shortlist.serving.retrieval.retriever import Retriever
from shortlist.serving.retrieval.shortlists import copy_rows, first_kept, joined, picked

from .attributes import Attributes, Column
from .fields import Rules

_QUOTA_DEPTH = 2
"""With `max_per`, the first search goes this many times as deep as the list is long."""


def check_rules(attributes: Attributes, rules: Rules) -> None:
    """Raises `UserError`, naming the rule and its key, if the items lack a column or it has another type."""
    filters = {"filter": rules.filter or {}}
    filters |= {f"boost.{number}.filter": boost.filter for number, boost in enumerate(rules.boost or [])}
    filters["max_per"] = {name: [] for name in rules.max_per or {}}
    for rule, tests in filters.items():
        try:
            attributes.check(tests)
        except UserError as error:
            raise UserError(f"{rule}: {error}") from None


@dataclass(frozen=True)
class AppliedRules:
    """Rules as they bear on one release's items."""

    allowed: Allowed
    boosts: Sequence[tuple[Bools, float]] = ()
    """Which items get each boost, and its size."""
    quotas: Sequence[tuple[Column, int]] = ()

    @classmethod
    def of(cls, rules: Rules, attributes: Attributes, allowed: Allowed) -> AppliedRules:
        """`allowed` are the items that other filters leave."""
        if rules.filter:
            allowed = Allowed(attributes.passing(rules.filter, allowed.mask))
        boosts = [(attributes.passing(boost.filter, allowed.mask), boost.by) for boost in rules.boost or []]
        return cls(
            allowed, boosts, [(attributes[name], most) for name, most in (rules.max_per or {}).items()]
        )

    def boost_of(self, items: Ints) -> Floats:
        """The part of each item's score that the boosts gave."""
        return sum(
            (mask[items] * np.float32(by) for mask, by in self.boosts), np.zeros(items.shape, np.float32)
        )

    def retrieve(self, retriever: Retriever, queries: Queries, n: int) -> Shortlists:
        """The top `n` for each query. Scores include the boosts."""
        if queries.interests is None and (self.boosts or self.quotas):
            queries = retriever.encoded(queries)
        if not self.quotas:
            return self._boosted(retriever, queries, n, self.allowed)
        n = min(n, len(retriever.catalogue))
        ranked = self._boosted(retriever, queries, _QUOTA_DEPTH * n, self.allowed)
        lists = self._first_within_quotas(ranked, n)
        for row in np.flatnonzero((lists.item_index[:, -1] < 0) & (ranked.item_index[:, -1] >= 0)):
            rows = np.array([row])
            start = Shortlists._make(column[rows] for column in lists)
            copy_rows(self._filled(retriever, queries.take(rows), start), lists, rows)
        return lists

    def _boosted(self, retriever: Retriever, queries: Queries, n: int, allowed: Allowed) -> Shortlists:
        """Items with the same boosts keep their order. So each group is searched, and the lists merged."""
        if not self.boosts:
            return retriever.search(queries, n, allowed)
        groups = [(allowed.mask, 0.0)]
        for mask, by in self.boosts:
            halves = [
                half
                for group, boost in groups
                for half in ((group & mask, boost + by), (group & ~mask, boost))
            ]
            groups = [(group, boost) for group, boost in halves if group.any()] or groups
        found = [(retriever.search(queries, n, Allowed(group)), boost) for group, boost in groups]
        both = joined([lists._replace(score=lists.score + np.float32(boost)) for lists, boost in found])
        return picked(both, np.lexsort((both.item_index, -both.score))[:, : found[0][0].score.shape[1]])

    def _first_within_quotas(self, ranked: Shortlists, n: int) -> Shortlists:
        keep = ranked.item_index >= 0
        codes = tuple(rows_of(column.codes) for column, _ in self.quotas)
        counts = np.zeros((len(codes), max(column.value_count for column, _ in self.quotas)), np.int32)
        limits = np.array([most for _, most in self.quotas])
        within_quotas(frozen(ranked.item_index, np.int32), codes, limits, counts, keep)
        return first_kept(ranked, keep, n)

    def _filled(self, retriever: Retriever, query: Queries, lists: Shortlists) -> Shortlists:
        """Goes on with one short list, searching only the items that may still join it."""
        n = lists.item_index.shape[1]
        depth, remaining = _QUOTA_DEPTH * n, self.allowed.mask.copy()
        while True:
            listed = lists.item_index[lists.item_index >= 0]
            remaining[listed] = False
            for column, most in self.quotas:
                codes, counts = np.unique(column.codes.take(listed).values, return_counts=True)
                remaining &= ~column.having(codes[counts >= most])
            more = self._boosted(retriever, query, depth, Allowed(remaining.copy()))
            lists, depth = self._first_within_quotas(joined([lists, more]), n), min(2 * depth, 16 * n)
            if lists.item_index[0, -1] >= 0 or more.item_index[0, -1] < 0:
                return lists
