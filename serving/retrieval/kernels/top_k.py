"""Keeping the k best items in a heap whose root is the worst of them."""

from typing import NamedTuple

import numpy as np

from shortlist.core.arrays import Floats, Ints

from .compiling import compiled, helper, inlined


class Heap(NamedTuple):
    scores: Floats
    items: Ints


@helper
def new_heap(k: int) -> Heap:
    """Full of placeholders that any item beats: item -1, with a score of -inf."""
    return Heap(np.full(k, -np.inf, np.float32), np.full(k, -1, np.int32))


@inlined
def push(heap: Heap, score: np.float32, item: int) -> None:
    """Replaces the heap's worst item, unless `item` is worse still. Of equal scores, the lower index wins."""
    scores, items = heap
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


@inlined
def pop_worst(heap: Heap) -> tuple[np.float32, int]:
    """Removes the worst score and its item. A placeholder that beats every item takes their place."""
    score, item = heap.scores[0], heap.items[0]
    push(heap, np.float32(np.inf), 0)
    return score, item


@compiled
def push_block(scores: Floats, biases: Floats, items: Ints, best_scores: Floats, best_items: Ints) -> None:
    """Pushes a block of items into each row's heap. An item scores its best interest plus its bias.

    Args:
        scores: [rows, interests, block]
        biases: [block]
        items: [block] item indices, rising from call to call.
        best_scores: [rows, k] the heaps' scores.
        best_items: [rows, k] the heaps' items.
    """
    merged = np.empty(len(items), np.float32)
    for row in range(len(scores)):
        heap, first = Heap(best_scores[row], best_items[row]), scores[row, 0]
        for at in range(len(items)):
            merged[at] = first[at] + biases[at]
        for interest in range(1, scores.shape[1]):
            other = scores[row, interest]
            for at in range(len(items)):
                score = other[at] + biases[at]
                merged[at] = score if score > merged[at] else merged[at]
        # Most stretches of 64 hold nothing better than the heap's worst. A vectorised count skips those.
        for start in range(0, len(items), 64):
            stretch, worst, better = merged[start : start + 64], heap.scores[0], np.int32(0)
            for at in range(len(stretch)):
                better += np.int32(stretch[at] > worst)
            for at in range(len(stretch) if better else 0):
                if stretch[at] > heap.scores[0]:
                    push(heap, stretch[at], items[start + at])
