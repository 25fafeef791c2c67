"""What every model's encoder has: the item table, and the way that a query scores an item."""

from typing import Any

import keras
import tensorflow as tf

from .config import TrainConfig


def aligned(history: tf.Tensor, to_right: bool = True) -> tf.Tensor:
    """Closes the gaps in `history` [B, L], towards one end."""
    goes_right = history >= 0 if to_right else history < 0
    # Equal values keep their order in `top_k`.
    order = tf.math.top_k(-tf.cast(goes_right, tf.int32), history.shape[1]).indices
    return tf.gather(history, order, batch_dims=1)


class Encoder(keras.Model):
    """Turns a history of up to L items into c vectors: all of a model that serving needs.

    An item's score is its largest dot product with one of them, plus its bias. With a temperature, it is
    the cosine over that temperature instead of the dot product.
    """

    def __init__(self, items: int, settings: TrainConfig | dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**{"name": "encoder"} | kwargs)
        self.items = items
        self.settings = config = TrainConfig.model_validate(settings)
        # Under cosine scores a vector's length sets its learning rate, so must not follow the table's size.
        table = keras.initializers.RandomNormal(0, 0.05, config.seed * 4)
        if not config.temperature:
            table = keras.initializers.GlorotUniform(config.seed * 4)
        self.embeddings = self.add_weight((items, config.dim), table, name="embeddings")
        self.item_bias = self.add_weight((items, 1), "zeros", name="item_bias")
        self.built = True

    @property
    def shared_weights(self) -> list[keras.Variable]:
        """The trained weights that do not belong to an item."""
        tables = (self.embeddings, self.item_bias)
        return [weight for weight in self.trainable_weights if all(weight is not table for table in tables)]

    def vectors(self, history: tf.Tensor) -> tf.Tensor:
        """[B, c, d], `normalised`, from item indices [B, L] with -1 anywhere."""
        raise NotImplementedError

    def normalised(self, vectors: tf.Tensor) -> tf.Tensor:
        return tf.math.l2_normalize(vectors, -1) if self.settings.temperature else vectors

    def queries(self, vectors: tf.Tensor) -> tf.Tensor:
        return vectors / (self.settings.temperature or 1.0)

    def call(self, history: tf.Tensor) -> tf.Tensor:
        """[B, c, d + 1]. The final 1 meets the item's bias."""
        return tf.pad(self.queries(self.vectors(history)), [[0, 0], [0, 0], [0, 1]], constant_values=1.0)

    def item_vectors(self) -> tf.Tensor:
        """[items, d + 1]"""
        return tf.concat([self.normalised(self.embeddings.value), self.item_bias.value], axis=1)

    def get_config(self) -> dict[str, Any]:
        return {"items": self.items, "settings": self.settings.model_dump(), "name": self.name}
