"""Exact top-N by TensorFlow Recommenders."""

import numpy as np
import tensorflow as tf

from shortlist.core.arrays import Bools, Floats, Ints

from .recommenders import brute_force

_SCORES_AT_ONCE = 1 << 22


class BruteForceIndex:
    """Scores every one of `vectors` [items, d] for each query."""

    def __init__(self, vectors: Floats) -> None:
        self._layer = brute_force().index(tf.constant(vectors))
        self._rows = max(16, _SCORES_AT_ONCE // len(vectors))

    def search(self, queries: Floats, k: int, allowed: Bools | None = None) -> Ints:
        starts = range(0, len(queries), self._rows)
        return np.concatenate([self._layer(queries[at : at + self._rows], k=k)[1].numpy() for at in starts])
