"""Exact top-N by TensorFlow Recommenders. This is the only module that imports it."""

from unittest.mock import patch

import numpy as np
import tensorflow as tf
import tf_keras

from ..core.arrays import Floats, Ints

# TFRS builds its classes on `tf.keras`, which must then be Keras 2. TF_USE_LEGACY_KERAS would change that
# for the whole process, and comes too late once anything has touched `tf.keras`.
with patch.object(tf, "keras", tf_keras):
    import tensorflow_recommenders as tfrs

_SCORES_AT_ONCE = 1 << 22


class BruteForceIndex:
    def __init__(self, vectors: Floats) -> None:
        self._layer = tfrs.layers.factorized_top_k.BruteForce().index(tf.constant(vectors))
        self._rows = max(16, _SCORES_AT_ONCE // len(vectors))

    def search(self, queries: Floats, k: int) -> Ints:
        starts = range(0, len(queries), self._rows)
        return np.concatenate([self._layer(queries[at : at + self._rows], k=k)[1].numpy() for at in starts])
