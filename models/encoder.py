"""The base class of encoders, which are all of a model that serving needs."""

from typing import Any, Self

import keras
import tensorflow as tf

from .layers.item_tower import ItemTable, ItemTower


def close_gaps(history: tf.Tensor, right_aligned: bool = True) -> tf.Tensor:
    """Moves the items of `history` [B, L] to one end, in their order, and the padding -1 to the other."""
    goes_right = history >= 0 if right_aligned else history < 0
    # `top_k` is a stable sort.
    order = tf.math.top_k(-tf.cast(goes_right, tf.int32), history.shape[1] or tf.shape(history)[1]).indices
    return tf.gather(history, order, batch_dims=1)


class ServedEncoder(keras.Model):
    """What validation, export and the service use. Its `call` gives each history c queries.

    An item's score is the largest dot product between its row of `item_vectors()` and one of the queries.
    """

    history_length: int

    def serve(self, history: tf.Tensor) -> tf.Tensor:
        """The same as `call`. It never runs under XLA, so a subclass may save time with dynamic shapes."""
        return self.call(history)

    def item_vectors(self) -> tf.Tensor:
        """[items, d + 1] what the queries are scored against."""
        raise NotImplementedError


class Encoder(ServedEncoder):
    """Turns a history into c query vectors, its interests, over one item table. A subclass writes `encode`.

    Args:
        item_count: Item indices run from 0 to one less than this.
        dim: The width d of an embedding.
        history: The number L of latest items that are read.
        positions_from: "newest" puts a history's last item in column L - 1, and "oldest" its first in 0.
        temperature: Scores are cosines divided by this, plus the item's bias. `None` is for dot products.
        seed: The seed of the initial weights.

    Input shape: item indices [B, any length], oldest first. Padding (-1) and unknown indices are ignored.
    Output shape: [B, c, d + 1]. The last coordinate is 1, which picks up the item's bias.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # `keras.Layer.__new__` records the constructor's arguments, so subclasses need no `get_config`.
        # `keras.Model.__new__` would not pass them on.
        encoder: Self = keras.Layer.__new__(cls, *args, **kwargs)
        return encoder

    def __init__(
        self,
        item_count: int,
        dim: int = 64,
        history: int = 20,
        positions_from: str = "newest",
        temperature: float | None = 0.15,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"name": "encoder"} | kwargs)
        # Keras keeps the attribute `history` for the logs of `fit`.
        self.dim, self.history_length, self.temperature = dim, history, temperature
        self.right_aligned = positions_from == "newest"
        self.item_tower = ItemTower(item_count, dim, unit_length=bool(temperature), seed=4 * seed)

    def encode(self, embeddings: tf.Tensor, mask: tf.Tensor, training: bool = False) -> tf.Tensor:
        """The interests [B, c, d] of histories.

        Args:
            embeddings: [B, L, d], oldest first, and zero where `mask` is false.
            mask: [B, L] whether a column holds an item. In training there may be gaps between items.
            training: Whether dropout applies.
        """
        raise NotImplementedError(f"{type(self).__name__} must define encode(embeddings, mask, training).")

    def build(self, input_shape: object = None) -> None:
        """Runs one dummy batch, because stock Keras layers create their weights at their first call."""
        if not all(layer.built for layer in self.layers):
            self.interests(tf.zeros([1, self.history_length], tf.int32))

    def call(self, history: tf.Tensor) -> tf.Tensor:
        return self.queries(self.window(history))

    def window(self, history: tf.Tensor) -> tf.Tensor:
        """[B, L] the latest known items of `history` [B, any length], aligned as in training."""
        history, length = tf.cast(history, tf.int32), self.history_length
        history = tf.where(history < self.item_tower.item_count, history, -1)
        if history.shape[1] != length:
            padded = tf.pad(history, [[0, 0], [length, 0]], constant_values=-1)
            history = tf.ensure_shape(close_gaps(padded)[:, -length:], [None, length])
        return close_gaps(history, self.right_aligned)

    def interests(
        self, window: tf.Tensor, items: ItemTable | None = None, training: bool = False
    ) -> tf.Tensor:
        """[B, c, d], of unit length if scores are cosines.

        Args:
            window: [B, L] row numbers of `items`, or -1.
            items: A training step's table. By default the whole table, whose row numbers are item indices.
            training: Whether dropout applies.
        """
        items = items or self.item_tower.whole_table()
        interests = self.encode(items.embed_padded(window), window >= 0, training)
        if len(interests.shape) != 3 or interests.shape[-1] != self.dim:
            raise ValueError(
                f"{type(self).__name__}.encode must return the shape [batch, interests, {self.dim}]. "
                f"Received: {list(interests.shape)}"
            )
        return items.normalised(interests)

    def scaled(self, interests: tf.Tensor) -> tf.Tensor:
        """`interests` over the temperature, so that their products with item vectors are logits."""
        return interests / (self.temperature or 1.0)

    def queries(self, window: tf.Tensor) -> tf.Tensor:
        """[B, c, d + 1]. An empty history scores every item by its bias alone."""
        has_items = tf.reduce_any(window >= 0, 1)[:, None, None]
        queries = tf.where(has_items, self.scaled(self.interests(window)), 0.0)
        return tf.pad(queries, [[0, 0], [0, 0], [0, 1]], constant_values=1.0)

    def item_vectors(self) -> tf.Tensor:
        return self.item_tower.item_vectors()

    @property
    def per_item_weights(self) -> list[keras.Variable]:
        """The weights that have a row for each item."""
        return list(self.item_tower.weights)

    @property
    def shared_weights(self) -> list[keras.Variable]:
        """All the other weights."""
        per_item = {id(weight) for weight in self.per_item_weights}
        return [weight for weight in self.weights if id(weight) not in per_item]
