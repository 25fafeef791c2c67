"""The sampled softmax loss."""

from collections.abc import Callable
from typing import Protocol

import tensorflow as tf

from .item_tower import ItemTable
from .precision import product

_MAX_LOGIT_GAP = 60.0
"""A negative's logit is clipped to this much above the target's, so that the sums fit a float32."""


class SoftmaxBatch(Protocol):
    """What the loss reads of a batch: the rows of its targets [B] and negatives [N], and log Q by row."""

    @property
    def target(self) -> tf.Tensor: ...
    @property
    def negatives(self) -> tf.Tensor: ...
    @property
    def log_q(self) -> tf.Tensor: ...


def cross_entropy(
    queries: tf.Tensor,
    items: tf.Tensor,
    offsets: tf.Tensor,
    positive: tf.Tensor,
    excluded: tf.Tensor,
    operands: tf.DType = tf.float32,
) -> tf.Tensor:
    """[B] the cross-entropy of a positive logit among N negative ones.

    The gradient is written out, so that the backward pass does nothing to a [B, N] matrix but one product.

    Args:
        queries: [B, d]
        items: [N, d]. The negative logits are `queries @ items.T + offsets`.
        offsets: [N]
        positive: [B] the positive logits.
        excluded: [B, N] the negatives that do not count.
        operands: The type in which the matrix products are taken.
    """

    @tf.custom_gradient  # type: ignore[untyped-decorator]
    def forward(*inputs: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tuple[tf.Tensor, ...]]]:
        queries, items, offsets, positive = inputs
        # Each transpose is padded, or XLA would fold it into the product, which it then does in float32.
        scores = product(_padded(queries, 1, 0.0), _padded(tf.transpose(items), 0, 0.0), operands)
        gaps = tf.minimum(scores + offsets - positive[:, None], _MAX_LOGIT_GAP)
        masses = tf.where(excluded, 0.0, tf.exp(gaps))
        # The column of ones makes the last column of `sums` each example's total mass.
        sums = product(masses, _padded(items, 1, 1.0), operands)

        def backward(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
            scale = upstream / (1 + sums[:, -1])
            for_items = product(scale * _padded(tf.transpose(queries), 0, 1.0), masses, operands)
            for_queries = scale[:, None] * sums
            return for_queries[:, :-1], tf.transpose(for_items[:-1]), for_items[-1], -for_queries[:, -1]

        return tf.math.log1p(sums[:, -1]), backward

    return forward(queries, items, offsets, positive)


def _padded(matrix: tf.Tensor, axis: int, value: float) -> tf.Tensor:
    """With one more row or column."""
    return tf.pad(matrix, [[0, 1 - axis], [0, axis]], constant_values=value)


def sampled_softmax(
    queries: tf.Tensor,
    batch: SoftmaxBatch,
    items: ItemTable,
    operands: tf.DType = tf.float32,
    excluded: tf.Tensor | bool = False,
) -> tf.Tensor:
    """[B] the cross-entropy of each target among the batch's negatives, for `queries` [B, d].

    Subtracting log Q corrects for frequent items being drawn more often. A negative that is the example's
    own target does not count, and nor do those that are `excluded` [B, N].
    """
    targets, negatives = items.vectors(batch.target), items.vectors(batch.negatives)
    offsets = items.bias[:, 0] - batch.log_q
    excluded = (batch.target[:, None] == batch.negatives) | excluded
    positive = tf.reduce_sum(queries * targets, axis=1) + tf.gather(offsets, batch.target)
    return cross_entropy(
        queries, negatives, tf.gather(offsets, batch.negatives), positive, excluded, operands
    )
