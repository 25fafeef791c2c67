"""The sampled softmax loss."""

import tensorflow as tf


def sampled_softmax(
    queries: tf.Tensor, target_vectors: tf.Tensor, negative_vectors: tf.Tensor,
    target_offsets: tf.Tensor, negative_offsets: tf.Tensor, accidental: tf.Tensor
) -> tf.Tensor:
    """[B] cross-entropy of each target among the shared negatives."""
    positive = tf.reduce_sum(queries * target_vectors, axis=1) + target_offsets
    negative = tf.matmul(queries, negative_vectors, transpose_b=True) + negative_offsets
    negative = tf.where(accidental, -1e9, negative)
    return tf.nn.softplus(tf.reduce_logsumexp(negative, axis=1) - positive)
