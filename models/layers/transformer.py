"""A causal Transformer over rows that may hold several histories each. Equation numbers are DCRec's.

Shapes: S rows of L positions, with states of width d. Q is L, or 1 where only the last state is wanted.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .dropout import Dropout
from .initializers import draw_seeds, glorot
from .layer_norm import LayerNorm

_MATRICES_PER_BLOCK = 6


def causal_mask(position: tf.Tensor) -> tf.Tensor:
    """[S, L, L]. Entry [s, i, j] is whether column i may attend to column j: j <= i, in the same history.

    `position` [S, L] counts from 0 in each history, so it also says how far back that history reaches.
    """
    distance = _distances(_size(position, 1))
    return (distance >= 0) & (distance <= position[:, :, None])


@keras.saving.register_keras_serializable("shortlist")
class TransformerBlock(keras.layers.Layer):
    """Multi-head self-attention (eq. 1, 2) and a feed-forward network (eq. 3, 4), each with a residual.

    Args:
        dim: The width d, a multiple of `heads`.
        heads: The number of attention heads.
        ffn_width: The width of the feed-forward network's hidden layer.
        distances: If above 0, attention gets a learned bias for each head and each of so many distances.
        norm_first: Whether LayerNorm comes before each sublayer, or after its residual.
        dropout: The rate for each sublayer's output.
        attention_dropout: The rate for the attention weights.
        seeds: One for each of the six weight matrices.

    Call arguments:
        inputs: [S, L, d]
        visible: [S, Q, L] which columns each of the last Q positions may attend to.
        drop: The step's `Dropout`. By default, one that follows `training`.

    Output shape: [S, Q, d]
    """

    def __init__(
        self,
        dim: int,
        heads: int = 2,
        ffn_width: int = 128,
        distances: int = 0,
        norm_first: bool = True,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        seeds: Sequence[int] = (0, 1, 2, 3, 4, 5),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.dim, self.heads, self.norm_first = dim, heads, norm_first
        self.dropout, self.attention_dropout = dropout, attention_dropout
        seed = iter(seeds)
        self.w_query = self.add_weight((dim, dim), glorot(next(seed), 0.7), name="w_query")
        self.w_key = self.add_weight((dim, dim), glorot(next(seed), 0.7), name="w_key")
        self.w_value = self.add_weight((dim, dim), glorot(next(seed), 0.7), name="w_value")
        self.w_out = self.add_weight((dim, dim), glorot(next(seed), 0.5), name="w_out")
        self.w1 = self.add_weight((dim, ffn_width), glorot(next(seed)), name="w1")
        self.b1 = self.add_weight((ffn_width,), "zeros", name="b1")
        self.w2 = self.add_weight((ffn_width, dim), glorot(next(seed), 0.5), name="w2")
        self.b2 = self.add_weight((dim,), "zeros", name="b2")
        self.by_distance = None
        if distances:
            self.by_distance = self.add_weight((heads, distances), "zeros", name="by_distance")
        self.attention_norm = LayerNorm(dim, name=f"{self.name}_attention_norm")
        self.network_norm = LayerNorm(dim, name=f"{self.name}_network_norm")
        self.built = True

    def call(
        self, inputs: tf.Tensor, visible: tf.Tensor, drop: Dropout | None = None, training: bool = False
    ) -> tf.Tensor:
        drop, wanted = drop or Dropout.for_mode(training), _size(visible, 1)
        if self.norm_first:
            attended = self._attention(self.attention_norm(inputs), visible, drop)
            hidden = inputs[:, -wanted:] + drop(attended, self.dropout)
            return hidden + drop(self._feed_forward(self.network_norm(hidden)), self.dropout)
        attended = self._attention(inputs, visible, drop)
        hidden = self.attention_norm(inputs[:, -wanted:] + drop(attended, self.dropout))
        return self.network_norm(hidden + drop(self._feed_forward(hidden), self.dropout))

    def _attention(self, inputs: tf.Tensor, visible: tf.Tensor, drop: Dropout) -> tf.Tensor:
        wanted, head_width = _size(visible, 1), self.dim // self.heads

        def by_head(values: tf.Tensor, weights: keras.Variable) -> tf.Tensor:
            split = tf.reshape(_project(values, weights), [-1, _size(values, 1), self.heads, head_width])
            return tf.transpose(split, [0, 2, 1, 3])

        query, key = by_head(inputs[:, -wanted:], self.w_query), by_head(inputs, self.w_key)
        logits = tf.matmul(query, key, transpose_b=True) * head_width**-0.5
        if self.by_distance is not None:
            logits += _at_distances(self.by_distance, visible)
        attention = drop(tf.nn.softmax(tf.where(visible[:, None], logits, -1e9)), self.attention_dropout)
        heads = tf.transpose(tf.matmul(attention, by_head(inputs, self.w_value)), [0, 2, 1, 3])
        return _project(tf.reshape(heads, [-1, wanted, self.dim]), self.w_out)

    def _feed_forward(self, inputs: tf.Tensor) -> tf.Tensor:
        hidden = tf.nn.gelu(_project(inputs, self.w1) + self.b1.value)
        return _project(hidden, self.w2) + self.b2.value


@keras.saving.register_keras_serializable("shortlist")
class Transformer(keras.layers.Layer):
    """The state h of each prefix of a history (eq. 1 to 4).

    Args:
        dim: The width d.
        history: The most positions that a row has.
        layers: The number of `TransformerBlock`s.
        positions_from: "oldest" adds learned position embeddings; "newest" biases attention by distance.
        norm_first: Whether LayerNorm comes before each sublayer, and once more at the end.
        profile: The weight of a recency-weighted mean of the history, added to each state. 0 omits it.
        input_dropout: The rate for the embeddings.
        seed: The seed of the initial weights.
        heads, ffn_width, dropout, attention_dropout: As in `TransformerBlock`.

    Call arguments:
        embeddings: [S, L, d]
        position: [S, L] counts from 0 in each of a row's histories.
        drop: The step's `Dropout`. By default, one that follows `training`.
        last_only: Whether only each row's last state is wanted.

    Output shape: [S, L, d], or [S, 1, d] with `last_only`.
    """

    def __init__(
        self,
        dim: int,
        history: int,
        layers: int = 1,
        heads: int = 2,
        ffn_width: int = 128,
        positions_from: str = "newest",
        norm_first: bool = True,
        profile: float = 1.0,
        input_dropout: float = 0.0,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"name": "transformer"} | kwargs)
        self.dim, self.profile, self.input_dropout = dim, profile, input_dropout
        embeds_positions = positions_from == "oldest"
        self.matrix_count = embeds_positions + _MATRICES_PER_BLOCK * layers
        seeds = iter(draw_seeds(seed, self.matrix_count))

        self.positions = None
        if embeds_positions:
            self.positions = self.add_weight((history, dim), glorot(next(seeds), 0.1), name="positions")
        self.input_norm = LayerNorm(dim, name="input_norm")
        self.blocks = [
            TransformerBlock(
                dim,
                heads,
                ffn_width,
                distances=0 if embeds_positions else history,
                norm_first=norm_first,
                dropout=dropout,
                attention_dropout=attention_dropout,
                seeds=[next(seeds) for _ in range(_MATRICES_PER_BLOCK)],
                name=f"block_{number}",
            )
            for number in range(layers)
        ]
        self.output_norm = LayerNorm(dim, name="output_norm") if norm_first else None
        if profile:
            fading = keras.initializers.Constant(np.log(0.8) * np.arange(history))
            self.profile_logits = self.add_weight((history,), fading, name="profile_logits")
        self.built = True

    def call(
        self,
        embeddings: tf.Tensor,
        position: tf.Tensor,
        drop: Dropout | None = None,
        last_only: bool = False,
        training: bool = False,
    ) -> tf.Tensor:
        drop, visible = drop or Dropout.for_mode(training), causal_mask(position)
        if self.positions is not None:
            embeddings += tf.gather(self.positions.value, position)
        states = inputs = drop(self.input_norm(embeddings), self.input_dropout)
        for block in self.blocks:
            if last_only and block is self.blocks[-1]:
                visible = visible[:, -1:]
            states = block(states, visible, drop=drop)
        if self.output_norm is not None:
            states = self.output_norm(states)
        return self._add_profile(states, inputs, visible) if self.profile else states

    def _add_profile(self, states: tf.Tensor, inputs: tf.Tensor, visible: tf.Tensor) -> tf.Tensor:
        """Adds the mean of the history's items, weighted by their distance alone.

        Left to themselves, the blocks memorise short histories. The mean keeps a query near what the user
        has chosen, and both parts are normalised so that training cannot shrink its share.
        """
        weights = tf.where(visible, tf.exp(_at_distances(self.profile_logits, visible)), 0.0)
        own, profile = (tf.math.l2_normalize(part, -1) for part in (states, tf.matmul(weights, inputs)))
        return self.dim**0.5 * (own + self.profile * profile)


def _distances(length: int | tf.Tensor) -> tf.Tensor:
    """[L, L]. Entry [i, j] is i - j."""
    column = tf.range(length)
    return column[:, None] - column


def _at_distances(by_distance: keras.Variable, visible: tf.Tensor) -> tf.Tensor:
    """[..., Q, L] the entry of `by_distance` [..., distances] for each pair of columns in `visible`."""
    distance = _distances(_size(visible, 2))[-_size(visible, 1) :]
    return tf.gather(by_distance.value, tf.maximum(distance, 0), axis=len(by_distance.shape) - 1)


def _project(values: tf.Tensor, weights: keras.Variable) -> tf.Tensor:
    """[S, L, n] from [S, L, m] and [m, n], as one flat product: a batched one has a slow gradient."""
    flat = tf.matmul(tf.reshape(values, [-1, weights.shape[0]]), weights.value)
    return tf.reshape(flat, [-1, _size(values, 1), weights.shape[1]])


def _size(tensor: tf.Tensor, axis: int) -> int | tf.Tensor:
    """The size of an axis, as a plain integer where it is known while tracing."""
    return tensor.shape[axis] or tf.shape(tensor)[axis]
