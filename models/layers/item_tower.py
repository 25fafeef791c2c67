"""The item tower: the one place where an item index becomes a vector."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from shortlist.core.arrays import Floats
from shortlist.models.training.row_optimizers import read_rows


@dataclass(frozen=True)
class ItemTable:
    """The embeddings and biases of some items, addressed by row number.

    A training step gets one that holds only the items of its batch, so that its gradients stay small.
    """

    embeddings: tf.Tensor
    """[rows, d]"""
    bias: tf.Tensor
    """[rows, 1]"""
    unit_length: bool

    def embed(self, rows: tf.Tensor) -> tf.Tensor:
        """[..., d] the embeddings of `rows` [...], none of which is -1."""
        return tf.gather(self.embeddings, rows)

    def embed_padded(self, rows: tf.Tensor) -> tf.Tensor:
        """[..., d] the embeddings of `rows` [...], with zeros for the padding -1."""
        return tf.where(rows[..., None] >= 0, self.embed(tf.maximum(rows, 0)), 0.0)

    def vectors(self, rows: tf.Tensor) -> tf.Tensor:
        """[..., d] the vectors that queries are scored against, without the bias."""
        return self.normalised(self.embed(rows))

    def normalised(self, vectors: tf.Tensor) -> tf.Tensor:
        return tf.math.l2_normalize(vectors, -1) if self.unit_length else vectors


@keras.saving.register_keras_serializable("shortlist")
class ItemTower(keras.layers.Layer):
    """A learned embedding and a learned bias for each item.

    Args:
        item_count: Item indices run from 0 to one less than this.
        dim: The width d of an embedding.
        unit_length: Whether items are scored by cosine, rather than by dot product.
        seed: The seed of the initial embeddings.

    Input shape: item indices [...], with -1 for padding. Output shape: [..., d], zero for padding.
    """

    def __init__(
        self, item_count: int, dim: int, unit_length: bool = True, seed: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**{"name": "item_tower"} | kwargs)
        self.item_count, self.dim, self.unit_length = item_count, dim, unit_length
        # With cosine scores, a vector's norm sets its effective learning rate. Glorot's scale would make that
        # depend on the size of the catalogue.
        initializer = (
            keras.initializers.RandomNormal(0, 0.05, seed)
            if unit_length
            else keras.initializers.GlorotUniform(seed)
        )
        self.embeddings = self.add_weight((item_count, dim), initializer, name="embeddings")
        self.item_bias = self.add_weight((item_count, 1), "zeros", name="item_bias")
        self.built = True

    def call(self, item_index: tf.Tensor) -> tf.Tensor:
        return self.whole_table().embed_padded(item_index)

    def whole_table(self) -> ItemTable:
        """Every item, so that a row number is an item index."""
        return ItemTable(self.embeddings.value, self.item_bias.value, self.unit_length)

    def copy_rows(self, rows: tf.Tensor) -> ItemTable:
        """A copy of a batch's `rows`, for a gradient tape to watch."""
        return ItemTable(read_rows(self.embeddings, rows), read_rows(self.item_bias, rows), self.unit_length)

    def item_vectors(self) -> tf.Tensor:
        """[items, d + 1] every item's vector, followed by its bias."""
        table = self.whole_table()
        return tf.concat([table.normalised(table.embeddings), table.bias], axis=1)

    def embedding_columns(self, columns: slice) -> Floats:
        """[items, columns] a part of every embedding, where a copy of the whole table would be too large."""
        embeddings: Floats = self.embeddings.value[:, columns].numpy()
        return embeddings

    def transform_embeddings(self, transform: Callable[[Floats], Floats]) -> None:
        """Replaces the embeddings [items, d] by a function of them."""
        self.embeddings.assign(transform(self.embeddings.numpy()))
