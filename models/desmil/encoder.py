"""DESMIL's multi-interest encoder."""

from typing import Any

import keras
import tensorflow as tf

from shortlist.models.config import TrainConfig
from shortlist.models.encoder import Encoder, aligned


@keras.saving.register_keras_serializable("shortlist")
class InterestEncoder(Encoder):
    """c interests by self-attention.

    E = item embeddings + position embeddings          [L, d]
    A = softmax over the history of W2 tanh(W1 E^T)    [c, L]
    M = A E                                            [c, d]
    """

    def __init__(self, items: int, settings: TrainConfig | dict[str, Any], **kwargs: Any) -> None:
        super().__init__(items, settings, **kwargs)
        config = self.settings
        seeds = iter(range(config.seed * 4 + 1, config.seed * 4 + 4))

        def glorot() -> keras.Initializer:
            return keras.initializers.GlorotUniform(seed=next(seeds))

        # Pooled, random positions would drown the much shorter item vectors for thousands of steps.
        positions = "zeros" if config.pool_positions else glorot()
        self.positions = self.add_weight((config.history, config.dim), positions, name="positions")
        self.w1 = self.add_weight((config.dim, config.attention_width), glorot(), name="w1")
        self.w1_bias = self.add_weight((config.attention_width,), "zeros", name="w1_bias")
        self.w2 = self.add_weight((config.attention_width, config.interests), glorot(), name="w2")

    def interests(self, embeddings: tf.Tensor, history: tf.Tensor) -> tf.Tensor:
        """M [B, c, d], from `history` [B, L]: rows of `embeddings`, or -1. Column t has position t."""
        present = (history >= 0)[:, None]
        items = tf.gather(embeddings, tf.maximum(history, 0))
        # W1 (items + positions), without the [B, L, d] sum.
        placed = tf.matmul(self.positions, self.w1) + self.w1_bias
        hidden = tf.tanh(tf.tensordot(items, self.w1, 1) + placed)
        logits = tf.transpose(tf.tensordot(hidden, self.w2, 1), [0, 2, 1])
        attention = tf.where(present, tf.nn.softmax(tf.where(present, logits, -1e9)), 0.0)
        pooled = tf.matmul(attention, items)
        if self.settings.pool_positions:
            pooled += tf.tensordot(attention, self.positions, 1)
        return self.normalised(pooled)

    def vectors(self, history: tf.Tensor) -> tf.Tensor:
        to_right = self.settings.positions_from == "newest"
        return self.interests(self.embeddings.value, aligned(history, to_right))
