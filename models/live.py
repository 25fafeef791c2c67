"""An encoder in memory, as the retriever calls it."""

import numpy as np
import tensorflow as tf

from shortlist.core.arrays import Floats, Ints
from shortlist.core.histories import Histories

from .encoder import ServedEncoder


class LiveEncoder:
    """Wraps an encoder in one traced function, which follows the weights as they train."""

    def __init__(self, encoder: ServedEncoder) -> None:
        self.history: int = encoder.history_length
        self._encoder = encoder
        self._serve = tf.function(encoder.serve, autograph=False).get_concrete_function(
            tf.TensorSpec([None, self.history], tf.int32)
        )

    def __call__(self, histories: Ints) -> Floats:
        return np.asarray(self._serve(tf.constant(histories)))

    def encode(self, histories: Histories) -> Floats:
        """[histories, interests, dimensions], for histories that hold only known items."""
        return self(histories.padded(self.history))

    def set_desmil_weight(self, weight: float) -> None:
        """Sets DESMIL's share in a joined encoder. It changes the item vectors as well as the queries."""
        self._encoder.desmil_weight.assign(weight)

    def item_vectors(self) -> Floats:
        return np.asarray(self._encoder.item_vectors())
