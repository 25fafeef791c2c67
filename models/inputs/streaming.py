"""Handing batches from NumPy to `tf.data`, and on to the device that trains."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

_BATCHES_ON_DEVICE = 4


def chunk_dataset(
    chunks_from: Callable[[int], Iterator[Any]], first_step: int, sample: Any
) -> tf.data.Dataset:
    """The endless dataset of `chunks_from(first_step)`.

    Unlike `Dataset.from_generator`, it needs no Python to close an iterator, so one that lives until the
    process exits prints no error.

    Args:
        chunks_from: Given a step, yields the batches from it on, in chunks: records of arrays [steps, ...].
        first_step: Where each iterator of the dataset starts.
        sample: A chunk, for its structure, types and shapes.
    """
    parts, lock = tf.nest.flatten(sample), threading.Lock()
    first_steps = {0: first_step}
    stream, expected = chunks_from(first_step), 0

    def read(number: np.int64) -> list[np.ndarray]:
        nonlocal stream, expected
        with lock:
            at = int(number)
            if at != expected:  # Another iterator is asking, or the last read failed.
                stream = chunks_from(first_steps[at])
            expected = -1
            arrays: list[np.ndarray] = tf.nest.flatten(next(stream))
            expected, first_steps[at + 1] = at + 1, first_steps[at] + len(arrays[0])
            return arrays

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def chunk(number: tf.Tensor) -> Any:
        tensors = tf.numpy_function(read, [number], [tf.as_dtype(part.dtype) for part in parts])
        for tensor, part in zip(tensors, parts, strict=True):
            tensor.set_shape([None, *part.shape[1:]])
        return tf.nest.pack_sequence_as(sample, tensors)

    # Not `counter` or `scan`, whose functions TensorFlow never frees.
    return tf.data.Dataset.range(2**62).map(chunk)


def on_device(batches: tf.data.Dataset, device: str) -> tf.data.Dataset:
    """Copies the next few batches to `device` while it computes. No other transformation may follow."""
    place = tf.DeviceSpec.from_string(device)
    if (place.device_type, place.device_index) == ("CPU", 0):
        return batches
    return batches.apply(tf.data.experimental.prefetch_to_device(device, _BATCHES_ON_DEVICE))
