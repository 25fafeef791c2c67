"""DCRec's encoder: a Transformer's last state, fused with two graph views of the last item."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from shortlist.models.config import TrainConfig
from shortlist.models.encoder import Encoder, aligned
from shortlist.models.layers.dropout import Dropout
from shortlist.models.layers.transformer import LayerNorm, Transformer, glorot

_VIEW_SCALE = 0.25
"""The views start faint beside the Transformer's state, and grow if they help."""


class Fusion(keras.layers.Layer):
    """Eq. 11: the views' sum, weighted by softmax(a^T W e)."""

    def __init__(self, dim: int, rng: np.random.Generator) -> None:
        super().__init__(name="fusion")
        self.w = self.add_weight((dim, dim), glorot(rng), name="w")
        self.a = self.add_weight((dim,), "zeros", name="a")
        self.built = True

    def call(self, views: list[tf.Tensor]) -> tf.Tensor:
        """[B, d] from views [B, d]."""
        direction = tf.linalg.matvec(self.w.value, self.a.value, transpose_a=True)
        shares = tf.nn.softmax(tf.stack([tf.reduce_sum(view * direction, 1) for view in views], 1))
        return tf.add_n([shares[:, at, None] * view for at, view in enumerate(views)])


@keras.saving.register_keras_serializable("shortlist")
class SequenceEncoder(Encoder):
    """One vector per history. Without graph views it is SASRec.

    `propagated` [items, 2, d] holds every item's E + mean(E, PE, PPE) in the two graphs. Training samples
    those instead, so the copy that it moves has no such table.
    """

    def __init__(
        self, items: int, settings: TrainConfig | dict[str, Any], served: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(items, settings, **kwargs)
        config = self.settings
        rng = np.random.default_rng(config.seed)
        self.transformer = Transformer(config, rng)
        if config.graph_views:
            self.transition_norm = LayerNorm(config.dim, _VIEW_SCALE, name="transition_norm")
            self.co_interaction_norm = LayerNorm(config.dim, _VIEW_SCALE, name="co_interaction_norm")
            self.fusion = Fusion(config.dim, rng)
        if config.graph_views and served:
            self.propagated = self.add_weight(
                (items, 2, config.dim), "zeros", trainable=False, name="propagated"
            )

    def vectors(self, history: tf.Tensor) -> tf.Tensor:
        # Columns that are padding in every history would only cost time.
        longest = tf.reduce_max(tf.math.count_nonzero(history >= 0, 1, dtype=tf.int32))
        history = aligned(history)[:, -tf.maximum(longest, 1) :]
        items, present = tf.maximum(history, 0), tf.cast(history >= 0, tf.int32)
        embeddings, position = (
            tf.gather(self.embeddings.value, items),
            tf.maximum(tf.cumsum(present, 1) - 1, 0),
        )
        state = self.transformer.states(embeddings, position, Dropout(), last_only=True)[:, 0]
        if self.settings.graph_views:
            last = tf.gather(self.propagated.value, items[:, -1])
            views = [self.transition_norm.call(last[:, 0]), self.co_interaction_norm.call(last[:, 1])]
            state = self.fusion.call([state, *views])
        return self.normalised(state * tf.cast(present[:, -1:], tf.float32))[:, None]
