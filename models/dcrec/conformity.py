"""DCRec's conformity weights (section 2.4.1 of the paper), and the contrastive loss that they weigh."""

import tensorflow as tf

from shortlist.models.layers.softmax import cross_entropy

NEUTRAL_WEIGHT = 0.5
"""The weight of an example whose conformity is not measured, such as a history of one item."""
_SPREAD, _FLOOR = 0.1, 1e-3


def _unit(vectors: tf.Tensor) -> tf.Tensor:
    return tf.math.l2_normalize(vectors, -1)


def conformity(view: tf.Tensor, without_own: tf.Tensor, inner: tf.Tensor, outer: tf.Tensor) -> tf.Tensor:
    """[B] the mean of the paper's three conformity measures, each a cosine between transition views [B, d].

    `view` is the item's own, and `without_own` the same without this user's edges. `inner` is that of its
    neighbour in this history, and `outer` that of its neighbours in other users' histories. A zero `outer`
    contributes 0.
    """
    view, without_own, inner, outer = map(_unit, (view, without_own, inner, outer))
    user_specific, consistency, isomorphism = view * without_own, inner * outer, view * outer
    return tf.reduce_sum(user_specific + consistency + isomorphism, -1) / 3


def conformity_weights(mean_cosine: tf.Tensor, has_past: tf.Tensor, mean: float) -> tf.Tensor:
    """[B] eq. 7, over the examples whose history has more than one item. Equal values all get `mean`."""
    squashed = tf.sigmoid(mean_cosine)
    above_least = tf.where(has_past, squashed - tf.reduce_min(tf.where(has_past, squashed, 1.0)), 0.0)
    # Eq. 7 scales by min-max and then divides by the mean. The range cancels, so it is not computed.
    average = tf.reduce_sum(above_least) / tf.maximum(tf.reduce_sum(tf.cast(has_past, tf.float32)), 1.0)
    scaled = tf.where(average > 1e-6, mean * above_least / tf.maximum(average, 1e-6), mean)
    return tf.where(has_past, scaled, NEUTRAL_WEIGHT)


def divergence(weights: tf.Tensor, normal: tf.Tensor, mean: float) -> tf.Tensor:
    """Eq. 8, between N(mean, 0.1^2) and the weights [B], both sorted, floored and normalised.

    `normal` [B] holds draws from N(0, 1), in descending order.
    """
    ordered = tf.gather(weights, tf.argsort(weights, direction="DESCENDING"))
    wanted, found = (tf.maximum(values, _FLOOR) for values in (mean + _SPREAD * normal, ordered))
    wanted, found = wanted / tf.reduce_sum(wanted), found / tf.reduce_sum(found)
    return tf.reduce_sum(wanted * tf.math.log(wanted / found))


def info_nce(
    anchors: tf.Tensor, views: tf.Tensor, item: tf.Tensor, negatives: int, temperature: float
) -> tf.Tensor:
    """[B] the loss of eq. 9 and 10, before its weight, for `anchors` and their items' `views` [B, d].

    The negatives are the views at up to `negatives` evenly spaced places in the batch. A view of the
    anchor's own `item` [B] does not count as one.
    """
    anchors, views, stride = _unit(anchors) / temperature, _unit(views), -(-item.shape[0] // negatives)
    others, positive = item[::stride], tf.reduce_sum(anchors * views, 1)
    return cross_entropy(anchors, views[::stride], tf.zeros(others.shape), positive, item[:, None] == others)
