"""The retriever's inner loops, compiled by Numba. They hold no lock, so threads run them side by side."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numba
import numpy as np

from shortlist.core.arrays import Bools, Floats, Ints

SOURCES = ("model", "neighbours", "repeat", "popular")
MODEL, NEIGHBOURS, REPEAT, POPULAR = range(4)
"""Each is a candidate's source, and also a column of its terms."""

NEIGHBOUR_EVENTS = 30
"""How many of the latest history items lend their neighbours."""
_REPEAT_DECAY, _LEAST_REPEAT = 0.995, 1e-3
_FOUND, _BANNED = 1, 2


def _compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    # Sums may be reordered, so that they vectorise; infinities keep their meaning.
    compiler = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, **options)
    return cast(Function, compiler(function))


def _inner[Function: Callable[..., Any]](function: Function) -> Function:
    """For one that allocates nothing. Counting references to its arrays would take most of its time."""
    return _compiled(function, _nrt=False, forceinline=True)


class Edges(NamedTuple):
    """A graph's compressed rows."""

    offsets: Ints
    item: Ints
    weight: Floats


class Counting(NamedTuple):
    """The catalogue and the blend, as the loops take them. Weights are float32."""

    neighbours: Edges
    successors: Edges
    scale: Floats
    """Of an item at either end of an edge, but for a neighbour, which has `neighbour_scale`."""
    neighbour_scale: Floats
    popularity: Floats
    decay: np.float32
    neighbour_weight: np.float32
    successor_weight: np.float32
    repeat_weight: np.float32
    popularity_weight: np.float32


class Rows(NamedTuple):
    """A `Ragged` of int32 values with no -1."""

    values: Ints
    offsets: Ints


class Shortlists(NamedTuple):
    """[histories, n], best first. Where fewer than n items are eligible, `item_index` ends in -1."""

    item_index: Ints
    score: Floats
    source: Ints
    """A position in `SOURCES`: the model where it alone would list the item, else the larger term."""
    interest: Ints
    """The interest that scores the item highest, or -1 where no model scored it."""
    terms: Floats
    """[histories, n, 4] the parts of the score, by source."""


class _Pool(NamedTuple):
    """One history's candidates, in the order of their arrival, with a hash table over them."""

    slots: Ints
    item: Ints
    state: Ints
    affinity: Floats
    succession: Floats
    repeats: Floats
    size: Ints


@_inner
def _enter(pool: _Pool, item: int) -> int:
    """The item's place in the pool, which it joins if it is new."""
    mask = len(pool.slots) - 1
    slot = (item * 0x9E3779B1 >> 11) & mask
    while pool.slots[slot] >= 0:
        if pool.item[pool.slots[slot]] == item:
            return int(pool.slots[slot])
        slot = (slot + 1) & mask
    place = pool.slots[slot] = pool.size[0]
    pool.item[place] = item
    pool.size[0] += 1
    return int(place)


@_inner
def _lend(pool: _Pool, edges: Edges, lender: int, weight: np.float32, sums: Floats) -> None:
    for edge in range(edges.offsets[lender], edges.offsets[lender + 1]):
        sums[_enter(pool, edges.item[edge])] += weight * edges.weight[edge]


@_compiled
def _pool(counting: Counting, history: Ints, listed: Ints, others: int) -> _Pool:
    """The items of `listed` and those that the history gives a term, with room for `others` more."""
    lenders = history[-NEIGHBOUR_EVENTS:] if counting.neighbour_weight else history[:0]
    latest = history[-1:] if counting.successor_weight else history[:0]
    room = len(listed) + len(history) + others
    for lender in lenders:
        room += counting.neighbours.offsets[lender + 1] - counting.neighbours.offsets[lender]
    for lender in latest:
        room += counting.successors.offsets[lender + 1] - counting.successors.offsets[lender]
    slots = 4
    while slots < 3 * room:
        slots *= 2
    pool = _Pool(
        np.full(slots, -1, np.int32),
        np.empty(room, np.int32),
        np.zeros(room, np.int8),
        np.zeros(room, np.float32),
        np.zeros(room, np.float32),
        np.zeros(room, np.float32),
        np.zeros(1, np.int32),
    )
    for item in listed:
        if item >= 0:
            pool.state[_enter(pool, item)] = _FOUND
    for age, lender in enumerate(lenders[::-1]):
        weight = np.float32(counting.decay**age * counting.scale[lender])
        _lend(pool, counting.neighbours, lender, weight, pool.affinity)
    for lender in latest:
        _lend(pool, counting.successors, lender, counting.scale[lender], pool.succession)
    if counting.repeat_weight:
        for age, item in enumerate(history[::-1]):
            pool.repeats[_enter(pool, item)] += max(_REPEAT_DECAY**age, _LEAST_REPEAT)
    return pool


@_inner
def _best_interest(interests: Floats, vectors: Floats, item: int) -> tuple[np.float32, int]:
    """The model's score and the interest that gives it; 0 and -1 with no interests."""
    best, which = np.float32(0), -1
    for interest in range(len(interests)):
        score = np.float32(0)
        for axis in range(vectors.shape[1]):
            score += interests[interest, axis] * vectors[item, axis]
        if which < 0 or score > best:
            best, which = score, interest
    return best, which


@_inner
def _boosts(counting: Counting, pool: _Pool, place: int) -> tuple[np.float32, np.float32]:
    """The weighted terms of the two graphs together, and the weighted repeat term."""
    near = again = np.float32(0)
    if pool.affinity[place]:
        affinity = pool.affinity[place] * counting.neighbour_scale[pool.item[place]]
        near = counting.neighbour_weight * np.log(np.float32(1) + np.float32(20) * affinity)
    if pool.succession[place]:
        succession = pool.succession[place] * counting.scale[pool.item[place]]
        near += counting.successor_weight * np.log(np.float32(1) + np.float32(10) * succession)
    if pool.repeats[place]:
        again = counting.repeat_weight * np.log1p(pool.repeats[place])
    return near, again


@_inner
def _offer(scores: Floats, items: Ints, score: np.float32, item: int) -> None:
    """Keeps the best in a heap whose root is the worst. Among equal scores the lower index is the better."""
    if score < scores[0] or (score == scores[0] and item > items[0]):
        return
    at = 0
    while 2 * at + 1 < len(scores):
        child, other = 2 * at + 1, min(2 * at + 2, len(scores) - 1)
        if scores[other] < scores[child] or (scores[other] == scores[child] and items[other] > items[child]):
            child = other
        if score < scores[child] or (score == scores[child] and item > items[child]):
            break
        scores[at], items[at], at = scores[child], items[child], child
    scores[at], items[at] = score, item


@_compiled
def keep_best(scores: Floats, offsets: Floats, items: Ints, best_scores: Floats, best_items: Ints) -> None:
    """Offers a block of `items` [m] to each row's heap [B, k], at the largest of `scores` [B, c, m]."""
    merged = np.empty(len(items), np.float32)
    for row in range(len(scores)):
        heap_scores, heap_items, first = best_scores[row], best_items[row], scores[row, 0]
        for at in range(len(items)):
            merged[at] = first[at] + offsets[at]
        for interest in range(1, scores.shape[1]):
            other = scores[row, interest]
            for at in range(len(items)):
                score = other[at] + offsets[at]
                merged[at] = score if score > merged[at] else merged[at]
        # Most stretches hold nothing better than the heap's worst, which a vectorised count shows at once.
        for start in range(0, len(items), 64):
            stretch, worst, better = merged[start : start + 64], heap_scores[0], np.int32(0)
            for at in range(len(stretch)):
                better += np.int32(stretch[at] > worst)
            for at in range(len(stretch) if better else 0):
                if stretch[at] > heap_scores[0]:
                    _offer(heap_scores, heap_items, stretch[at], items[start + at])


@_compiled
def rank(
    counting: Counting,
    vectors: Floats,
    interests: Floats,
    histories: Rows,
    banned: Rows,
    allowed: Bools,
    found: Ints,
    lists: Shortlists,
) -> Bools:
    """Fills `lists` from what a search `found` [B, groups, k] and the items that each history gives a term.

    No other item's model and popularity terms exceed the worst of every group. Returns, for each row,
    whether its list ends at or above that bound, and so is what scoring every item would give.
    """
    complete, n = np.zeros(len(found), np.bool_), lists.score.shape[1]
    for row in range(len(found)):
        history = histories.values[histories.offsets[row] : histories.offsets[row + 1]]
        bans = banned.values[banned.offsets[row] : banned.offsets[row + 1]]
        pool, own = _pool(counting, history, found[row].ravel(), len(bans)), interests[row]
        for item in bans:
            pool.state[_enter(pool, item)] |= _BANNED
        popular = counting.popularity_weight
        base = np.empty(pool.size[0], np.float32)
        scores, items = np.full(n, -np.inf, np.float32), np.full(n, -1, np.int32)
        alone_scores, alone_items = scores.copy(), items.copy()

        searched = 0
        while searched < pool.size[0] and pool.state[searched] & _FOUND:
            item = pool.item[searched]
            base[searched] = _best_interest(own, vectors, item)[0] + popular * counting.popularity[item]
            if pool.state[searched] == _FOUND and allowed[item]:
                near, again = _boosts(counting, pool, searched)
                _offer(scores, items, base[searched] + near + again, item)
                _offer(alone_scores, alone_items, base[searched], item)
            searched += 1
        bound = np.float32(-np.inf)
        for group in found[row]:
            worst = np.float32(np.inf)
            for item in group:
                if item >= 0:
                    worst = min(worst, base[_enter(pool, item)])
            bound = max(bound, worst)

        for place in range(searched, pool.size[0]):
            item = pool.item[place]
            if not pool.state[place] and allowed[item]:
                near, again = _boosts(counting, pool, place)
                # Reading an item's vector is the main cost, and is spared where it cannot matter.
                if bound + near + again >= scores[0]:
                    score = _best_interest(own, vectors, item)[0] + popular * counting.popularity[item]
                    _offer(scores, items, score + near + again, item)
        complete[row] = scores[0] >= bound

        for at in range(n - 1, -1, -1):
            score, item = scores[0], items[0]
            _offer(scores, items, np.float32(np.inf), 0)
            lists.item_index[row, at], lists.score[row, at] = item, score
            if item >= 0:
                terms = lists.terms[row, at]
                terms[MODEL], lists.interest[row, at] = _best_interest(own, vectors, item)
                terms[NEIGHBOURS], terms[REPEAT] = _boosts(counting, pool, _enter(pool, item))
                terms[POPULAR] = popular * counting.popularity[item]
                source = REPEAT if terms[REPEAT] > terms[NEIGHBOURS] else NEIGHBOURS
                if not terms[source] or (
                    len(own) and terms[MODEL] + terms[POPULAR] >= alone_scores[0] - 1e-5
                ):
                    source = MODEL if len(own) else POPULAR
                lists.source[row, at] = source
    return complete


@_compiled
def terms_of(
    counting: Counting, vectors: Floats, interests: Floats, histories: Rows, items: Ints, terms: Floats
) -> None:
    """Fills `terms` [B, m, 4] for the given `items` [B, m], less the -1s."""
    for row in range(len(items)):
        history = histories.values[histories.offsets[row] : histories.offsets[row + 1]]
        pool = _pool(counting, history, items[row], 0)
        popular = counting.popularity_weight
        for at, item in enumerate(items[row]):
            if item >= 0:
                terms[row, at, MODEL] = _best_interest(interests[row], vectors, item)[0]
                terms[row, at, NEIGHBOURS], terms[row, at, REPEAT] = _boosts(
                    counting, pool, _enter(pool, item)
                )
                terms[row, at, POPULAR] = popular * counting.popularity[item]
