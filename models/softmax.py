"""The sampled softmax loss."""

from collections.abc import Callable

import tensorflow as tf

from .batches import Batch
from .packing import PackedBatch
from .precision import product


def log_partition(
    queries: tf.Tensor,
    items: tf.Tensor,
    offsets: tf.Tensor,
    left_out: tf.Tensor,
    operands: tf.DType = tf.float32,
) -> tf.Tensor:
    """[B] log sum exp(`queries` [B, d] . `items` [N, d] + `offsets` [N]), without those `left_out` [B, N].

    The gradient is written out so that no [B, N] matrix is transposed, scaled or summed apart from a product.
    """

    @tf.custom_gradient  # type: ignore[untyped-decorator]
    def forward(queries: tf.Tensor, items: tf.Tensor, offsets: tf.Tensor) -> tuple[tf.Tensor, Callable]:  # type: ignore[type-arg]
        logits = tf.where(left_out, -1e9, product(queries, tf.transpose(items), operands) + offsets)
        largest = tf.reduce_max(logits, 1, keepdims=True)
        masses = tf.exp(logits - largest)
        sums = product(masses, _with_ones(items), operands)

        def backward(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
            scale = upstream[:, None] / sums[:, -1:]
            pulls = product(tf.transpose(scale * _with_ones(queries)), masses, operands)
            return scale * sums[:, :-1], tf.transpose(pulls[:-1]), pulls[-1]

        return largest[:, 0] + tf.math.log(sums[:, -1]), backward

    return forward(queries, items, offsets)


def _with_ones(vectors: tf.Tensor) -> tf.Tensor:
    return tf.pad(vectors, [[0, 0], [0, 1]], constant_values=1.0)


def sampled_softmax(
    queries: tf.Tensor,
    targets: tf.Tensor,
    negatives: tf.Tensor,
    bias: tf.Tensor,
    batch: Batch | PackedBatch,
    operands: tf.DType = tf.float32,
) -> tf.Tensor:
    """[B] the cross-entropy of each target [B, d] among the batch's negatives [N, d], for queries [B, d].

    `bias` [R] is by row. Subtracting log Q undoes the sampler's taste for frequent items, and a negative
    that is the example's own target is left out.
    """
    offsets, left_out = bias - batch.log_q, batch.target[:, None] == batch.negatives
    positive = tf.reduce_sum(queries * targets, axis=1) + tf.gather(offsets, batch.target)
    rest = log_partition(queries, negatives, tf.gather(offsets, batch.negatives), left_out, operands)
    return tf.nn.softplus(rest - positive)
