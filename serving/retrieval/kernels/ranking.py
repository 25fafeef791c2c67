"""The three steps of retrieval for each history: pool the candidates, compute their features, keep the best.

A candidate's base score is the model's score plus the item terms; that is what a search ranks by. Its lift is
the sum of the history terms, which are zero except for the items that the history leads to: its own items and
their neighbours in the graphs.
"""

from typing import NamedTuple

import numpy as np

from shortlist.core.arrays import Bools, Floats, Ints

from .compiling import compiled, helper, inlined
from .pool import Pool, new_pool, position_of
from .scoring import HistoryArrays, Rows, add_evidence, feature_value, model_score, most_candidates, row_of
from .top_k import Heap, new_heap, pop_worst, push

SOURCES = ("model", "neighbours", "repeat", "popular")
"""What can bring an item into a list."""
_MODEL, _POPULAR = SOURCES.index("model"), SOURCES.index("popular")


class Shortlists(NamedTuple):
    """[histories, n], best first. Where fewer than n items are eligible, `item_index` ends in -1."""

    item_index: Ints
    score: Floats
    source: Ints
    """An index into `SOURCES`.

    It is "model" if the item would be listed on its base score alone. Otherwise it is the source whose
    history terms add most to its score.
    """
    interest: Ints
    """The interest that scores the item highest, or -1 where no model scored it."""
    terms: Floats
    """[histories, n, terms] the parts of the score, in the order of `blend.TERM_NAMES`."""


class HistoryTerm(NamedTuple):
    feature: HistoryArrays
    weight: np.float32
    column: int
    """In `Shortlists.terms`."""
    source: int


class ItemTerm(NamedTuple):
    feature: Floats
    weight: np.float32
    column: int


class LinearRanker(NamedTuple):
    """A blend and the arrays that it reads, in the form that Numba takes."""

    item_vectors: Floats
    history_terms: tuple[HistoryTerm, ...]
    item_terms: tuple[ItemTerm, ...]
    item_scores: Floats
    """[items] the sum of the item terms."""

    def index_vectors(self) -> Floats:
        """The vectors to build an index of: the model's, with the item terms added to the bias."""
        vectors = np.array(self.item_vectors)
        vectors[:, -1] += self.item_scores
        return vectors


class _Candidates(NamedTuple):
    """One history's pool, and what is known of each item in it, by position."""

    pool: Pool
    eligible: Bools
    history_terms: Floats
    """[history terms, positions]: first each feature's evidence, and then its weighted value."""
    lifts: Floats
    base_scores: Floats
    """Only for the items that the search found, which come first in the pool."""


@inlined
def _history_capacity(ranker: LinearRanker, history: Ints) -> int:
    count = 0
    for term in ranker.history_terms:
        count += most_candidates(term.feature, history)
    return count


@helper
def _find_candidates(
    ranker: LinearRanker, history: Ints, found: Ints, excluded: Ints, allowed: Bools
) -> _Candidates:
    """Step 1. Pools what the search found with the items that the history leads to, and filters them."""
    pool = new_pool(found.size + _history_capacity(ranker, history) + len(excluded))
    for search in found:
        for item in search:
            if item >= 0:
                position_of(pool, item)
    searched = pool.size[0]
    evidence = np.zeros((len(ranker.history_terms), len(pool.items)), np.float32)
    for number in range(len(evidence)):
        add_evidence(ranker.history_terms[number].feature, history, pool, evidence[number])

    eligible = np.empty(pool.size[0] + len(excluded), np.bool_)
    for position, item in enumerate(pool.items[: pool.size[0]]):
        eligible[position] = allowed[item]
    for item in excluded:
        eligible[position_of(pool, item)] = False
    lifts, base_scores = np.zeros(pool.size[0], np.float32), np.empty(searched, np.float32)
    return _Candidates(pool, eligible, evidence, lifts, base_scores)


@inlined
def _base_score(ranker: LinearRanker, interests: Floats, item: int) -> np.float32:
    return np.float32(model_score(interests, ranker.item_vectors, item)[0] + ranker.item_scores[item])


@inlined
def _compute_features(ranker: LinearRanker, interests: Floats, candidates: _Candidates) -> None:
    """Step 2. Fills in every eligible candidate's history terms and lift, and the base scores."""
    items, eligible, lifts = candidates.pool.items, candidates.eligible, candidates.lifts
    for number, term in enumerate(ranker.history_terms):
        values = candidates.history_terms[number]
        for position in range(len(lifts) if term.weight else 0):
            if values[position] and eligible[position]:
                value = feature_value(term.feature, values[position], items[position])
                values[position] = term.weight * value
                lifts[position] += values[position]
    for position in range(len(candidates.base_scores)):
        candidates.base_scores[position] = _base_score(ranker, interests, items[position])


@inlined
def _base_bound(candidates: _Candidates, found: Ints) -> np.float32:
    """The highest base score that an item can have if no search found it."""
    bound = np.float32(-np.inf)
    for search in found:
        worst = np.float32(np.inf)
        for item in search:
            if item >= 0:
                worst = min(worst, candidates.base_scores[position_of(candidates.pool, item)])
        bound = max(bound, worst)
    return bound


@inlined
def _keep_best(
    ranker: LinearRanker,
    interests: Floats,
    candidates: _Candidates,
    bound: np.float32,
    best: Heap,
    by_base: Heap,
) -> None:
    """Step 3. `best` gets the top candidates, and `by_base` those that base scores alone would list."""
    items, lifts, base_scores = candidates.pool.items, candidates.lifts, candidates.base_scores
    for position in range(len(base_scores)):
        if candidates.eligible[position]:
            push(best, base_scores[position] + lifts[position], items[position])
            push(by_base, base_scores[position], items[position])
    for position in range(len(base_scores), len(lifts)):
        # Reading an item's vector is the main cost, so it is skipped if the item cannot make the list.
        if bound + lifts[position] >= best.scores[0] and candidates.eligible[position]:
            push(best, _base_score(ranker, interests, items[position]) + lifts[position], items[position])


@inlined
def _strongest_source(ranker: LinearRanker, terms: Floats, default: int) -> int:
    """The source whose history terms add most to one item's score; `default` if none adds anything."""
    strongest, most = default, np.float32(0)
    for source in range(len(SOURCES)):
        total = np.float32(0)
        for term in ranker.history_terms:
            total += terms[term.column] if term.source == source else np.float32(0)
        if total > most:
            strongest, most = source, total
    return strongest


@inlined
def _write_list(
    ranker: LinearRanker,
    interests: Floats,
    candidates: _Candidates,
    best: Heap,
    by_base: Heap,
    lists: Shortlists,
    row: int,
) -> None:
    """Empties `best` into one row of `lists`, with each item's terms, source and interest."""
    for at in range(len(best.items) - 1, -1, -1):
        lists.score[row, at], item = pop_worst(best)
        lists.item_index[row, at] = item
        if item < 0:
            continue
        terms, position = lists.terms[row, at], position_of(candidates.pool, item)
        terms[0], lists.interest[row, at] = model_score(interests, ranker.item_vectors, item)
        for item_term in ranker.item_terms:
            terms[item_term.column] = item_term.weight * item_term.feature[item]
        for number, term in enumerate(ranker.history_terms):
            terms[term.column] = candidates.history_terms[number, position]

        source = _MODEL if len(interests) else _POPULAR
        listed_by_model = (
            len(interests) > 0 and terms[0] + ranker.item_scores[item] >= by_base.scores[0] - 1e-5
        )
        lists.source[row, at] = source if listed_by_model else _strongest_source(ranker, terms, source)


@compiled
def rank(
    ranker: LinearRanker,
    interests: Floats,
    histories: Rows,
    excluded: Rows,
    allowed: Bools,
    found: Ints,
    lists: Shortlists,
) -> Bools:
    """Fills `lists` with the best of the items that a search found and those that each history leads to.

    Args:
        ranker: The blend.
        interests: [rows, c, d], with c = 0 where there is no model.
        histories: Each row's history.
        excluded: The items that each row's list may not hold.
        allowed: [items] the items that any list may hold.
        found: [rows, searches, k] the best items by base score, from one search or from one per interest.
        lists: The output.

    Returns:
        For each row, whether its last item scores at least what an item outside the pool could. If so,
        the list is what scoring every item would give.
    """
    complete, n = np.zeros(len(found), np.bool_), lists.score.shape[1]
    for row in range(len(found)):
        history, exclusions = row_of(histories, row), row_of(excluded, row)
        candidates = _find_candidates(ranker, history, found[row], exclusions, allowed)
        _compute_features(ranker, interests[row], candidates)
        bound, best, by_base = _base_bound(candidates, found[row]), new_heap(n), new_heap(n)
        _keep_best(ranker, interests[row], candidates, bound, best, by_base)
        complete[row] = best.scores[0] >= bound
        _write_list(ranker, interests[row], candidates, best, by_base, lists, row)
    return complete
