"""The multi-interest encoder: all of DESMIL that serving needs."""

from typing import Any

import keras
import tensorflow as tf

from .config import TrainConfig


def aligned(history: tf.Tensor, config: TrainConfig) -> tf.Tensor:
    """Closes the gaps in `history` [B, L], towards the end that positions are counted from."""
    goes_right = history >= 0 if config.positions_from == "newest" else history < 0
    # Equal values keep their order in `top_k`.
    order = tf.math.top_k(-tf.cast(goes_right, tf.int32), config.history).indices
    return tf.gather(history, order, batch_dims=1)


@keras.saving.register_keras_serializable("shortlist")
class InterestEncoder(keras.Model):
    """Turns a history of up to L items into c interest vectors, by self-attention.

        E = item embeddings + position embeddings          [L, d]
        A = softmax over the history of W2 tanh(W1 E^T)    [c, L]
        M = A E                                            [c, d]

    An item's score is its largest dot product with an interest, plus its bias. With a temperature, it is
    the cosine over that temperature instead of the dot product.
    """

    def __init__(self, items: int, settings: TrainConfig | dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**{"name": "encoder"} | kwargs)
        self.items = items
        self.settings = config = TrainConfig.model_validate(settings)
        seeds = iter(range(config.seed * 4, config.seed * 4 + 4))

        def glorot() -> keras.Initializer:
            return keras.initializers.GlorotUniform(seed=next(seeds))

        # Under cosine scores a vector's length sets its learning rate, so must not follow the table's size.
        table = keras.initializers.RandomNormal(0, 0.05, next(seeds)) if config.temperature else glorot()
        self.embeddings = self.add_weight((items, config.dim), table, name="embeddings")
        self.item_bias = self.add_weight((items, 1), "zeros", name="item_bias")
        # Pooled, random positions would drown the much shorter item vectors for thousands of steps.
        positions = "zeros" if config.pool_positions else glorot()
        self.positions = self.add_weight((config.history, config.dim), positions, name="positions")
        self.w1 = self.add_weight((config.dim, config.attention_width), glorot(), name="w1")
        self.w1_bias = self.add_weight((config.attention_width,), "zeros", name="w1_bias")
        self.w2 = self.add_weight((config.attention_width, config.interests), glorot(), name="w2")
        self.built = True

    @property
    def attention_weights(self) -> list[keras.Variable]:
        return [self.positions, self.w1, self.w1_bias, self.w2]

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

    def normalised(self, vectors: tf.Tensor) -> tf.Tensor:
        return tf.math.l2_normalize(vectors, -1) if self.settings.temperature else vectors

    def queries(self, interests: tf.Tensor) -> tf.Tensor:
        return interests / (self.settings.temperature or 1.0)

    def call(self, history: tf.Tensor) -> tf.Tensor:
        """[B, c, d + 1] from item indices [B, L], with -1 anywhere. The final 1 meets the item's bias."""
        interests = self.interests(self.embeddings.value, aligned(history, self.settings))
        return tf.pad(self.queries(interests), [[0, 0], [0, 0], [0, 1]], constant_values=1.0)

    def item_vectors(self) -> tf.Tensor:
        """[items, d + 1]"""
        return tf.concat([self.normalised(self.embeddings.value), self.item_bias.value], axis=1)

    def get_config(self) -> dict[str, Any]:
        return {"items": self.items, "settings": self.settings.model_dump(), "name": self.name}
