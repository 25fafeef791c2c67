"""DESMIL's multi-interest encoder."""

from typing import Any

import keras
import tensorflow as tf

from shortlist.models.encoder import Encoder


@keras.saving.register_keras_serializable("shortlist")
class InterestEncoder(Encoder):
    """c interests by self-attention over a history of L items.

        E = item embeddings + position embeddings          [L, d]
        A = softmax over the history of W2 tanh(W1 E^T)    [c, L]
        M = A E                                            [c, d]

    Args:
        item_count: Item indices run from 0 to one less than this.
        interests: The number c of vectors that a history gets.
        attention_width: The number of rows of W1.
        pool_positions: Whether M pools the position embeddings too, or the item embeddings alone.
        seed: The seed of the initial weights.
        **kwargs: The other arguments of `Encoder`, which also gives the shapes.
    """

    def __init__(
        self,
        item_count: int,
        *,
        interests: int = 4,
        attention_width: int = 16,
        pool_positions: bool = False,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(item_count, seed=seed, **kwargs)
        self.pool_positions = pool_positions
        # The item tower has the seed 4 * seed.
        glorots = (keras.initializers.GlorotUniform(4 * seed + offset) for offset in (1, 2, 3))
        # Randomly initialised position embeddings have a much larger norm than item embeddings. If pooled,
        # they would dominate the interests for thousands of steps, so they then start at zero.
        positions = "zeros" if pool_positions else next(glorots)
        self.positions = self.add_weight((self.history_length, self.dim), positions, name="positions")
        self.w1 = self.add_weight((self.dim, attention_width), next(glorots), name="w1")
        self.w1_bias = self.add_weight((attention_width,), "zeros", name="w1_bias")
        self.w2 = self.add_weight((attention_width, interests), next(glorots), name="w2")
        self.built = True

    def encode(self, embeddings: tf.Tensor, mask: tf.Tensor, training: bool = False) -> tf.Tensor:
        # W1 E^T, with items and positions multiplied apart, which avoids their [B, L, d] sum.
        from_positions = tf.matmul(self.positions, self.w1) + self.w1_bias
        hidden = tf.tanh(tf.tensordot(embeddings, self.w1, 1) + from_positions)

        logits, mask = tf.transpose(tf.tensordot(hidden, self.w2, 1), [0, 2, 1]), mask[:, None]
        attention = tf.where(mask, tf.nn.softmax(tf.where(mask, logits, -1e9)), 0.0)

        interests = tf.matmul(attention, embeddings)
        if self.pool_positions:
            interests += tf.tensordot(attention, self.positions, 1)
        return interests
