"""The sampled softmax loss."""

from collections.abc import Callable

import tensorflow as tf

from shortlist.models.inputs.packing import PackedBatch
from shortlist.models.inputs.windows import Batch

from .precision import product

_WIDEST_GAP = 60.0
"""A negative counts as no further ahead of the target than this, so that the sums fit a float32."""


def cross_entropy(
    queries: tf.Tensor,
    items: tf.Tensor,
    offsets: tf.Tensor,
    positive: tf.Tensor,
    left_out: tf.Tensor,
    operands: tf.DType = tf.float32,
) -> tf.Tensor:
    """[B] for the logits `positive` [B], against `queries` [B, d] . `items` [N, d] + `offsets` [N].

    Those `left_out` [B, N] do not count. The gradient is written out so that no [B, N] matrix is transposed,
    scaled or summed apart from a product.
    """

    @tf.custom_gradient  # type: ignore[untyped-decorator]
    def forward(*inputs: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tuple[tf.Tensor, ...]]]:
        queries, items, offsets, positive = inputs
        # Each transpose is padded, or XLA would fold it into the product, which it then does in float32.
        scores = product(_padded(queries, 1, 0.0), _padded(tf.transpose(items), 0, 0.0), operands)
        gaps = tf.minimum(scores + offsets - positive[:, None], _WIDEST_GAP)
        masses = tf.where(left_out, 0.0, tf.exp(gaps))
        sums = product(masses, _padded(items, 1, 1.0), operands)

        def backward(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
            scale = upstream / (1 + sums[:, -1])
            pulls = product(scale * _padded(tf.transpose(queries), 0, 1.0), masses, operands)
            for_queries = scale[:, None] * sums
            return for_queries[:, :-1], tf.transpose(pulls[:-1]), pulls[-1], -for_queries[:, -1]

        return tf.math.log1p(sums[:, -1]), backward

    return forward(queries, items, offsets, positive)


def _padded(matrix: tf.Tensor, axis: int, value: float) -> tf.Tensor:
    """With one more row or column."""
    return tf.pad(matrix, [[0, 1 - axis], [0, axis]], constant_values=value)


def sampled_softmax(
    queries: tf.Tensor,
    targets: tf.Tensor,
    negatives: tf.Tensor,
    bias: tf.Tensor,
    batch: Batch | PackedBatch,
    operands: tf.DType = tf.float32,
    spared: tf.Tensor | bool = False,
) -> tf.Tensor:
    """[B] the cross-entropy of each target [B, d] among the batch's negatives [N, d], for queries [B, d].

    `bias` [R] is by row. Subtracting log Q undoes the sampler's taste for frequent items, and a negative
    that is the example's own target is left out, as are those `spared` [B, N].
    """
    offsets, left_out = bias - batch.log_q, (batch.target[:, None] == batch.negatives) | spared
    positive = tf.reduce_sum(queries * targets, axis=1) + tf.gather(offsets, batch.target)
    return cross_entropy(
        queries, negatives, tf.gather(offsets, batch.negatives), positive, left_out, operands
    )
