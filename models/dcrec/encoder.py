"""DCRec's encoder: a Transformer's last state, fused with two graph views of the last item."""

from typing import Any

import keras
import tensorflow as tf

from shortlist.models.encoder import Encoder
from shortlist.models.layers.initializers import draw_seeds, glorot
from shortlist.models.layers.item_tower import ItemTable
from shortlist.models.layers.layer_norm import LayerNorm
from shortlist.models.layers.transformer import Transformer

from .propagation import ItemGraph

_VIEW_SCALE = 0.25
"""The initial scale of the views' LayerNorm. It is small so that the Transformer's state leads at first."""
_COLUMNS_AT_ONCE = 16


@keras.saving.register_keras_serializable("shortlist")
class Fusion(keras.layers.Layer):
    """Eq. 11: the sum of the views e, weighted by softmax(a^T W e).

    Args:
        dim: The width d of a view.
        seed: The seed of W's initial value.

    Input shape: a list of views [B, d]. Output shape: [B, d].
    """

    def __init__(self, dim: int, seed: int = 0, **kwargs: Any) -> None:
        super().__init__(**{"name": "fusion"} | kwargs)
        self.w = self.add_weight((dim, dim), glorot(seed), name="w")
        self.a = self.add_weight((dim,), "zeros", name="a")
        self.built = True

    def call(self, views: list[tf.Tensor]) -> tf.Tensor:
        direction = tf.linalg.matvec(self.w.value, self.a.value, transpose_a=True)
        shares = tf.nn.softmax(tf.stack([tf.reduce_sum(view * direction, 1) for view in views], 1))
        return tf.add_n([shares[:, number, None] * view for number, view in enumerate(views)])


@keras.saving.register_keras_serializable("shortlist")
class SequenceEncoder(Encoder):
    """One vector per history. Without graph views it is SASRec.

    Args:
        item_count: Item indices run from 0 to one less than this.
        graph_views: Whether the last item's views in the two graphs are fused with the Transformer's state.
        stores_views: Whether it has `propagated` [items, 2, d], every item's exact views before their
            LayerNorm. Training samples the views instead, so the trained encoder stores none.
        dim, history, positions_from, temperature, seed: As in `Encoder`, which also gives the shapes.
        layers, heads, ffn_width, norm_first, profile: As in `Transformer`, and so are the dropout rates.
    """

    def __init__(
        self,
        item_count: int,
        *,
        positions_from: str = "newest",
        layers: int = 1,
        heads: int = 2,
        ffn_width: int = 128,
        norm_first: bool = True,
        profile: float = 1.0,
        input_dropout: float = 0.0,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        graph_views: bool = True,
        stores_views: bool = True,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        # Windows always end in the last column. The Transformer counts positions from either end itself.
        super().__init__(item_count, positions_from="newest", seed=seed, **kwargs)
        dim = self.dim
        self.transformer = Transformer(
            dim,
            self.history_length,
            layers=layers,
            heads=heads,
            ffn_width=ffn_width,
            positions_from=positions_from,
            norm_first=norm_first,
            profile=profile,
            input_dropout=input_dropout,
            dropout=dropout,
            attention_dropout=attention_dropout,
            seed=seed,
        )
        self.propagated = None
        if graph_views:
            self.transition_norm = LayerNorm(dim, _VIEW_SCALE, name="transition_norm")
            self.co_interaction_norm = LayerNorm(dim, _VIEW_SCALE, name="co_interaction_norm")
            self.fusion = Fusion(dim, seed=draw_seeds(seed, self.transformer.matrix_count + 1)[-1])
        if graph_views and stores_views:
            self.propagated = self.add_weight(
                (item_count, 2, dim), "zeros", trainable=False, name="propagated"
            )
        self.built = True

    def encode(self, embeddings: tf.Tensor, mask: tf.Tensor, training: bool = False) -> tf.Tensor:
        """[B, 1, d] the Transformer's last state (eq. 1 to 4), for windows without gaps."""
        position = tf.maximum(tf.cumsum(tf.cast(mask, tf.int32), 1) - 1, 0)
        return self.transformer(embeddings, position, last_only=True, training=training)

    def interests(
        self, window: tf.Tensor, items: ItemTable | None = None, training: bool = False
    ) -> tf.Tensor:
        if self.propagated is None:
            return super().interests(window, items, training)
        table = self.item_tower.whole_table()
        state = self.encode(table.embed_padded(window), window >= 0, training)[:, 0]
        last = tf.gather(self.propagated.value, tf.maximum(window[:, -1], 0))
        views = [state, self.transition_norm(last[:, 0]), self.co_interaction_norm(last[:, 1])]
        return table.normalised(self.fusion(views))[:, None]

    def serve(self, history: tf.Tensor) -> tf.Tensor:
        """Skips the columns that are padding in every history."""
        window = self.window(history)
        longest = tf.reduce_max(tf.math.count_nonzero(window >= 0, 1, dtype=tf.int32))
        return self.queries(window[:, -tf.maximum(longest, 1) :])

    def propagate(self, graphs: tuple[ItemGraph, ...]) -> None:
        """Recomputes `propagated` (eq. 6), given the transition and the co-interaction graph."""
        assert self.propagated is not None
        for number, graph in enumerate(graphs):
            for first in range(0, self.dim, _COLUMNS_AT_ONCE):
                columns = slice(first, first + _COLUMNS_AT_ONCE)
                view = graph.propagated(self.item_tower.embedding_columns(columns))
                self.propagated.value[:, number, columns].assign(view)

    @property
    def per_item_weights(self) -> list[keras.Variable]:
        return super().per_item_weights + ([] if self.propagated is None else [self.propagated])
