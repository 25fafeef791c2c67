import numpy as np
import pytest
import tensorflow as tf

from shortlist.models.layers.softmax import cross_entropy


@pytest.mark.parametrize(("operands", "tolerance"), [(tf.float32, 1e-5), (tf.bfloat16, 0.03)])
def test_the_written_gradient_is_that_of_the_plain_formula(operands, tolerance):
    rng = np.random.default_rng(0)
    inputs = [tf.constant(rng.normal(0, 0.5, shape), tf.float32) for shape in ((7, 8), (11, 8), (11,), (7,))]
    left_out, upstream = rng.random((7, 11)) < 0.2, rng.random(7).astype("f4")

    def plain(queries, items, offsets, positive):
        rest = tf.where(left_out, -np.inf, queries @ tf.transpose(items) + offsets)
        return tf.reduce_logsumexp(tf.concat([positive[:, None], rest], 1), 1) - positive

    def value_and_gradients(function):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            value = function(*inputs)
        return [value, *tape.gradient(value, inputs, upstream)]

    found = value_and_gradients(lambda *inputs: cross_entropy(*inputs, left_out, operands))
    for ours, expected in zip(found, value_and_gradients(plain), strict=True):
        np.testing.assert_allclose(ours, expected, atol=tolerance)


def test_logits_far_apart_neither_overflow_nor_stop_the_gradient():
    positive, ones = tf.constant([-500.0, 500.0]), tf.ones([2, 3])
    with tf.GradientTape() as tape:
        tape.watch(positive)
        losses = cross_entropy(ones, ones, tf.zeros(2), positive, tf.zeros([2, 2], tf.bool))

    assert np.isfinite(losses).all()
    np.testing.assert_allclose(tape.gradient(losses, positive), [-1, 0], atol=1e-6)
