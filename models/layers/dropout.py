"""Dropout from a hash of each place: cheaper than TensorFlow's generators, and the same on any device."""

import tensorflow as tf


def _mixed(bits: tf.Tensor) -> tf.Tensor:
    """MurmurHash3's 32-bit finaliser."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ tf.bitwise.right_shift(bits, shift)) * tf.constant(factor, tf.uint32)
    return bits


class Dropout:
    """The masks of one step: each call has its own. With no seed, as in serving, it drops nothing."""

    def __init__(self, seed: tf.Tensor | None = None) -> None:
        self._seed = None if seed is None else tf.cast(seed, tf.uint32)

    def __call__(self, values: tf.Tensor, rate: float) -> tf.Tensor:
        if self._seed is None or not rate:
            return values
        self._seed = _mixed(self._seed + 1)
        place = tf.cast(tf.reshape(tf.range(values.shape.num_elements()), values.shape), tf.uint32)
        kept = _mixed(place + self._seed) >= tf.constant(int(rate * 2**32), tf.uint32)
        return tf.where(kept, values / (1 - rate), 0.0)
