"""TensorFlow Recommenders. This is the only module that imports it."""

from unittest.mock import patch

import tensorflow as tf
import tf_keras

# TFRS builds its classes on `tf.keras`, which must then be Keras 2. TF_USE_LEGACY_KERAS would change that
# for the whole process, and comes too late once anything has touched `tf.keras`.
with patch.object(tf, "keras", tf_keras):
    import tensorflow_recommenders as tfrs


def brute_force() -> tf_keras.Model:
    return tfrs.layers.factorized_top_k.BruteForce()


def retrieval_task() -> tf_keras.layers.Layer:
    """In-batch softmax, summed over the batch."""
    loss = tf_keras.losses.CategoricalCrossentropy(from_logits=True, reduction="sum")
    return tfrs.tasks.Retrieval(loss, remove_accidental_hits=True)
