"""Layer normalisation."""

from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("shortlist")
class LayerNorm(keras.layers.Layer):
    """Standardises the last axis, and then scales and shifts it. Input and output shape: [..., dim].

    Args:
        dim: The width of the last axis.
        scale: The initial value of the learned scale.
    """

    def __init__(self, dim: int, scale: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = self.add_weight((dim,), keras.initializers.Constant(scale), name="scale")
        self.shift = self.add_weight((dim,), "zeros", name="shift")
        self.built = True

    def call(self, values: tf.Tensor) -> tf.Tensor:
        centred = values - tf.reduce_mean(values, -1, keepdims=True)
        inverse_spread = tf.math.rsqrt(tf.reduce_mean(tf.square(centred), -1, keepdims=True) + 1e-9)
        return centred * inverse_spread * self.scale.value + self.shift.value
