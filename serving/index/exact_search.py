"""Exact search, as blocks of a matrix product."""

import numpy as np

from shortlist.core.arrays import Floats, Ints
from shortlist.serving.retrieval.kernels import keep_best

_BLOCK_SCORES = 1 << 18


def search_exactly(vectors: Floats, offsets: Floats, interests: Floats, k: int, among: Ints | None) -> Ints:
    """[B, 1, k] the items of highest `offsets` plus largest product with `interests` [B, c, d].

    They are in no order, with -1 where `among`, if given, holds fewer than k.
    """
    rows, count, dim = interests.shape
    items = np.arange(len(vectors), dtype=np.int32) if among is None else among
    best_scores, best_items = np.full((rows, k), -np.inf, np.float32), np.full((rows, k), -1, np.int32)
    queries, width = interests.reshape(-1, dim), max(256, _BLOCK_SCORES // (rows * count))
    for start in range(0, len(items), width):
        block = items[start : start + width]
        chosen = vectors[start : start + width] if among is None else vectors.take(block, axis=0)
        scores = (queries @ chosen.T).reshape(rows, count, -1)
        keep_best(scores, offsets.take(block), block, best_scores, best_items)
    return best_items[:, None]
