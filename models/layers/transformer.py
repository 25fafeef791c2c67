"""A causal Transformer over rows that hold several histories each."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from shortlist.models.config import TrainConfig

from .dropout import Dropout


class LayerNorm(keras.layers.Layer):
    def __init__(self, dim: int, scale: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = self.add_weight((dim,), keras.initializers.Constant(scale), name="scale")
        self.shift = self.add_weight((dim,), "zeros", name="shift")
        self.built = True

    def call(self, values: tf.Tensor) -> tf.Tensor:
        centred = values - tf.reduce_mean(values, -1, keepdims=True)
        spread = tf.math.rsqrt(tf.reduce_mean(tf.square(centred), -1, keepdims=True) + 1e-9)
        return centred * spread * self.scale.value + self.shift.value


def glorot(rng: np.random.Generator, gain: float = 1.0) -> keras.Initializer:
    return keras.initializers.VarianceScaling(gain**2, "fan_avg", "uniform", int(rng.integers(2**31)))


class Block(keras.layers.Layer):
    """Multi-head self-attention (eq. 1, 2) and a feed-forward network (eq. 3, 4), each with a residual."""

    def __init__(self, config: TrainConfig, rng: np.random.Generator, name: str) -> None:
        super().__init__(name=name)
        self.settings, dim, width = config, config.dim, config.ffn_width
        self.w_query = self.add_weight((dim, dim), glorot(rng, 0.7), name="w_query")
        self.w_key = self.add_weight((dim, dim), glorot(rng, 0.7), name="w_key")
        self.w_value = self.add_weight((dim, dim), glorot(rng, 0.7), name="w_value")
        self.w_out = self.add_weight((dim, dim), glorot(rng, 0.5), name="w_out")
        self.w1 = self.add_weight((dim, width), glorot(rng), name="w1")
        self.b1 = self.add_weight((width,), "zeros", name="b1")
        self.w2 = self.add_weight((width, dim), glorot(rng, 0.5), name="w2")
        self.b2 = self.add_weight((dim,), "zeros", name="b2")
        self.by_distance = None
        if config.positions_from == "newest":
            self.by_distance = self.add_weight((config.heads, config.history), "zeros", name="by_distance")
        self.attention_norm = LayerNorm(dim, name=f"{name}_attention_norm")
        self.network_norm = LayerNorm(dim, name=f"{name}_network_norm")
        self.built = True

    def states(self, inputs: tf.Tensor, distance: tf.Tensor, visible: tf.Tensor, drop: Dropout) -> tf.Tensor:
        """[S, Q, d] for the last Q of `inputs` [S, L, d]. `distance` is [Q, L], and `visible` [S, Q, L]."""
        config, asked = self.settings, _size(distance, 0)
        if config.norm_first:
            attended = self._attend(self.attention_norm.call(inputs), distance, visible, drop)
            hidden = inputs[:, -asked:] + drop(attended, config.dropout)
            return hidden + drop(self._network(self.network_norm.call(hidden)), config.dropout)
        attended = self._attend(inputs, distance, visible, drop)
        hidden = self.attention_norm.call(inputs[:, -asked:] + drop(attended, config.dropout))
        return self.network_norm.call(hidden + drop(self._network(hidden), config.dropout))

    def _attend(self, inputs: tf.Tensor, distance: tf.Tensor, visible: tf.Tensor, drop: Dropout) -> tf.Tensor:
        config, asked = self.settings, _size(distance, 0)
        width = config.dim // config.heads

        def by_head(values: tf.Tensor, weights: keras.Variable) -> tf.Tensor:
            split = tf.reshape(_times(values, weights), [-1, _size(values, 1), config.heads, width])
            return tf.transpose(split, [0, 2, 1, 3])

        query, key = by_head(inputs[:, -asked:], self.w_query), by_head(inputs, self.w_key)
        logits = tf.matmul(query, key, transpose_b=True) * width**-0.5
        if self.by_distance is not None:
            logits += tf.gather(self.by_distance.value, tf.maximum(distance, 0), axis=1)
        attention = drop(tf.nn.softmax(tf.where(visible[:, None], logits, -1e9)), config.attention_dropout)
        heads = tf.transpose(tf.matmul(attention, by_head(inputs, self.w_value)), [0, 2, 1, 3])
        return _times(tf.reshape(heads, [-1, asked, config.dim]), self.w_out)

    def _network(self, inputs: tf.Tensor) -> tf.Tensor:
        hidden = tf.nn.gelu(_times(inputs, self.w1) + self.b1.value)
        return _times(hidden, self.w2) + self.b2.value


class Transformer(keras.layers.Layer):
    """Positions from the oldest item are learned embeddings; from the newest, a bias by distance."""

    def __init__(self, config: TrainConfig, rng: np.random.Generator) -> None:
        super().__init__(name="transformer")
        self.settings = config
        self.positions = None
        if config.positions_from == "oldest":
            self.positions = self.add_weight((config.history, config.dim), glorot(rng, 0.1), name="positions")
        self.input_norm = LayerNorm(config.dim, name="input_norm")
        self.blocks = [Block(config, rng, f"block_{number}") for number in range(config.layers)]
        self.output_norm = LayerNorm(config.dim, name="output_norm") if config.norm_first else None
        if config.profile:
            fading = keras.initializers.Constant(np.log(0.8) * np.arange(config.history))
            self.profile_logits = self.add_weight((config.history,), fading, name="profile_logits")
        self.built = True

    def states(
        self, embeddings: tf.Tensor, position: tf.Tensor, drop: Dropout, last_only: bool = False
    ) -> tf.Tensor:
        """h [S, L, d] from `embeddings` [S, L, d]. `position` [S, L] counts from 0 in each history."""
        distance, visible = sight(position)
        if self.positions is not None:
            embeddings += tf.gather(self.positions.value, position)
        states = inputs = drop(self.input_norm.call(embeddings), self.settings.input_dropout)
        for block in self.blocks:
            if last_only and block is self.blocks[-1]:
                distance, visible = distance[-1:], visible[:, -1:]
            states = block.states(states, distance, visible, drop)
        states = self.output_norm.call(states) if self.output_norm else states
        return self._with_profile(states, inputs, distance, visible) if self.settings.profile else states

    def _with_profile(
        self, states: tf.Tensor, inputs: tf.Tensor, distance: tf.Tensor, visible: tf.Tensor
    ) -> tf.Tensor:
        """Adds the history's items, weighted by distance alone, in a share that training cannot shrink.

        It keeps a query near what the user has chosen, where the blocks would memorise short histories.
        """
        weights = tf.where(
            visible, tf.exp(tf.gather(self.profile_logits.value, tf.maximum(distance, 0))), 0.0
        )
        own, profile = (tf.math.l2_normalize(part, -1) for part in (states, tf.matmul(weights, inputs)))
        return self.settings.dim**0.5 * (own + self.settings.profile * profile)


def sight(position: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """How far [L, L] each column lies behind another, and whether [S, L, L] it is in that one's history."""
    column = tf.range(_size(position, 1))
    distance = column[:, None] - column
    return distance, (distance >= 0) & (distance <= position[:, :, None])


def _times(values: tf.Tensor, weights: keras.Variable) -> tf.Tensor:
    """[S, L, n] from [S, L, m] and [m, n], as one product: a batched one has a slow gradient."""
    flat = tf.matmul(tf.reshape(values, [-1, weights.shape[0]]), weights.value)
    return tf.reshape(flat, [-1, _size(values, 1), weights.shape[1]])


def _size(tensor: tf.Tensor, axis: int) -> int | tf.Tensor:
    return tensor.shape[axis] or tf.shape(tensor)[axis]
