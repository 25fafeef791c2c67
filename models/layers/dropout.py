"""Dropout whose masks are a hash of the step's seed and each value's position.

This is cheaper than TensorFlow's generators, gives the same masks on any device, and has no state to save.
"""

from collections.abc import Sequence

import tensorflow as tf


def _hashed(bits: tf.Tensor) -> tf.Tensor:
    """The multiplying rounds of MurmurHash3's 32-bit finaliser."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ tf.bitwise.right_shift(bits, shift)) * tf.constant(factor, tf.uint32)
    return bits


def _bits(seed: tf.Tensor, shape: tf.Tensor | Sequence[int]) -> tf.Tensor:
    """32 random bits for each position of `shape`."""
    return _hashed(tf.cast(tf.reshape(tf.range(tf.reduce_prod(shape)), shape), tf.uint32) + seed)


def uniform_draws(seeds: Sequence[tf.Tensor | int], shape: Sequence[int]) -> tf.Tensor:
    """Numbers from 0 to 1, which the whole-number scalars `seeds` decide."""
    mixed = tf.constant(0, tf.uint32)
    for seed in seeds:
        mixed = _hashed(mixed + tf.cast(seed, tf.uint32) + 1)
    return tf.cast(_bits(mixed, shape), tf.float32) / 2**32


class Dropout:
    """Applies the dropout of one training step, with a new mask at each call.

    Args:
        seed: The step's seed, an integer scalar. With none, as in serving, nothing is dropped.
    """

    def __init__(self, seed: tf.Tensor | None = None) -> None:
        self._seed = None if seed is None else tf.cast(seed, tf.uint32)

    @classmethod
    def for_mode(cls, training: bool) -> Dropout:
        """For a layer that is called in the usual Keras way, with `training` and no seed."""
        return cls(tf.random.uniform([], maxval=2**31 - 1, dtype=tf.int32) if training else None)

    def __call__(self, values: tf.Tensor, rate: float) -> tf.Tensor:
        if self._seed is None or not rate:
            return values
        self._seed = _hashed(self._seed + 1)
        kept = _bits(self._seed, tf.shape(values)) >= tf.constant(int(rate * 2**32), tf.uint32)
        return tf.where(kept, values / (1 - rate), 0.0)
