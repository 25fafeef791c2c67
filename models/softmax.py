"""The sampled softmax loss."""

import tensorflow as tf

from .batches import Batch


def sampled_softmax(
    queries: tf.Tensor, targets: tf.Tensor, negatives: tf.Tensor, bias: tf.Tensor, batch: Batch
) -> tf.Tensor:
    """[B] the cross-entropy of each target [B, d] among the batch's negatives [N, d], for queries [B, d].

    `bias` [R] is by row. Subtracting log Q undoes the sampler's taste for frequent items, and a negative
    that is the example's own target is left out.
    """
    offsets = bias - batch.log_q
    positive = tf.reduce_sum(queries * targets, axis=1) + tf.gather(offsets, batch.target)
    negative = tf.matmul(queries, negatives, transpose_b=True) + tf.gather(offsets, batch.negatives)
    negative = tf.where(batch.target[:, None] == batch.negatives, -1e9, negative)
    return tf.nn.softplus(tf.reduce_logsumexp(negative, axis=1) - positive)
