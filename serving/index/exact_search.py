"""Exact search, as blocks of a matrix product."""

import numpy as np

from shortlist.core.arrays import Floats, Ints
from shortlist.serving.retrieval.kernels.top_k import push_block

_BLOCK_SCORES = 1 << 18


def search_exactly(vectors: Floats, biases: Floats, interests: Floats, k: int, among: Ints | None) -> Ints:
    """Finds the k items whose bias plus largest inner product with any of a row's interests is highest.

    Args:
        vectors: [items, d]
        biases: [items]
        interests: [rows, c, d]
        k: How many items to find for each row.
        among: The items to search, in rising order; `None` for all.

    Returns:
        [rows, 1, k] item indices in no order, with -1 where there are fewer than k to search.
    """
    rows, count, dim = interests.shape
    items = np.arange(len(vectors), dtype=np.int32) if among is None else among
    best_scores, best_items = np.full((rows, k), -np.inf, np.float32), np.full((rows, k), -1, np.int32)
    shared, width = _shared_coordinates(interests), max(256, _BLOCK_SCORES // (rows * count))
    common, queries = interests[:, 0, :shared], interests.reshape(-1, dim)[:, shared:]
    for start in range(0, len(items), width):
        block = items[start : start + width]
        chosen = vectors[start : start + width] if among is None else vectors.take(block, axis=0)
        scores = (queries @ chosen[:, shared:].T).reshape(rows, count, -1)
        if shared:
            scores = (common @ chosen[:, :shared].T + scores.max(axis=1))[:, None]
        push_block(scores, biases.take(block), block, best_scores, best_items)
    return best_items[:, None]


def _shared_coordinates(interests: Floats) -> int:
    """How many leading coordinates all of a row's interests have in common, in every row.

    A joined model's queries share two thirds, and multiplying those only once halves the work.
    """
    return int((interests != interests[:, :1]).any(axis=(0, 1)).argmax())
