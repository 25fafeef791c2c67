"""The sampled softmax loss."""

import tensorflow as tf

from .batches import Batch
from .packing import PackedBatch


def against_negatives(positive: tf.Tensor, negative: tf.Tensor, left_out: tf.Tensor) -> tf.Tensor:
    """[B] the cross-entropy of the logits `positive` [B] among `negative` [B, N]."""
    return tf.nn.softplus(tf.reduce_logsumexp(tf.where(left_out, -1e9, negative), axis=1) - positive)


def sampled_softmax(
    queries: tf.Tensor, targets: tf.Tensor, negatives: tf.Tensor, bias: tf.Tensor, batch: Batch | PackedBatch
) -> tf.Tensor:
    """[B] the cross-entropy of each target [B, d] among the batch's negatives [N, d], for queries [B, d].

    `bias` [R] is by row. Subtracting log Q undoes the sampler's taste for frequent items, and a negative
    that is the example's own target is left out.
    """
    offsets = bias - batch.log_q
    positive = tf.reduce_sum(queries * targets, axis=1) + tf.gather(offsets, batch.target)
    negative = tf.matmul(queries, negatives, transpose_b=True) + tf.gather(offsets, batch.negatives)
    return against_negatives(positive, negative, batch.target[:, None] == batch.negatives)
