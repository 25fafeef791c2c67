"""The multi-interest encoder: all of DESMIL that serving needs."""

from typing import Any

import keras
import tensorflow as tf

from .config import TrainConfig


@keras.saving.register_keras_serializable("shortlist")
class InterestEncoder(keras.Model):
    """Turns a history of up to L items into c interest vectors, by self-attention.

        E = item embeddings + position embeddings          [L, d]
        A = softmax over the history of W2 tanh(W1 E^T)    [c, L]
        M = A E                                            [c, d]

    An item's score is its largest dot product with an interest, plus its bias.
    """

    def __init__(self, items: int, settings: TrainConfig | dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**{"name": "encoder"} | kwargs)
        self.items = items
        self.settings = config = TrainConfig.model_validate(settings)

        def weight(name: str, *shape: int) -> keras.Variable:
            glorot = keras.initializers.GlorotUniform(seed=config.seed * 8 + len(self.weights))
            if name == "embeddings" and config.init_scale:
                glorot = keras.initializers.RandomNormal(stddev=config.init_scale, seed=config.seed * 8)
            return self.add_weight(shape, "zeros" if name.endswith("bias") else glorot, name=name)

        self.embeddings = weight("embeddings", items, config.dim)
        self.item_bias = weight("item_bias", items, 1)
        self.positions = weight("positions", config.history, config.dim)
        self.w1 = weight("w1", config.dim, config.attention_width)
        self.w1_bias = weight("w1_bias", config.attention_width)
        self.w2 = weight("w2", config.attention_width, config.interests)
        self.built = True

    @property
    def attention_weights(self) -> list[keras.Variable]:
        return [self.positions, self.w1, self.w1_bias, self.w2]

    def interests(self, embeddings: tf.Tensor, history: tf.Tensor) -> tf.Tensor:
        """M [B, c, d], from `history` [B, L]: rows of `embeddings`, oldest first, with -1 anywhere."""
        present = history >= 0
        from_newest = self.settings.positions_from == "newest"
        position = tf.cumsum(tf.cast(present, tf.int32), axis=1, exclusive=True, reverse=from_newest)
        items = tf.gather(embeddings, tf.maximum(history, 0))
        # A product with one-hot rows, because the gradient of a gather is a slow scatter.
        placed = items + tf.tensordot(tf.one_hot(position, self.settings.history), self.positions, 1)

        hidden = tf.tanh(tf.tensordot(placed, self.w1, 1) + self.w1_bias)
        logits = tf.transpose(tf.tensordot(hidden, self.w2, 1), [0, 2, 1])
        attention = tf.nn.softmax(tf.where(present[:, None], logits, -1e9)) * tf.cast(present[:, None], tf.float32)
        pooled = tf.matmul(attention, placed if self.settings.pool_positions else items)
        if self.settings.temperature:
            return tf.math.l2_normalize(pooled, -1) / self.settings.temperature
        return pooled

    def candidates(self, embeddings: tf.Tensor) -> tf.Tensor:
        return tf.math.l2_normalize(embeddings, -1) if self.settings.temperature else embeddings

    def call(self, history: tf.Tensor) -> tf.Tensor:
        """[B, c, d + 1] from item indices [B, L]. The last coordinate is 1, and meets the item's bias."""
        interests = self.interests(self.embeddings.value, history)
        return tf.pad(interests, [[0, 0], [0, 0], [0, 1]], constant_values=1.0)

    def item_vectors(self) -> tf.Tensor:
        """[items, d + 1]"""
        return tf.concat([self.candidates(self.embeddings.value), self.item_bias.value], axis=1)

    def get_config(self) -> dict[str, Any]:
        return {"items": self.items, "settings": self.settings.model_dump(), "name": self.name}
