import numpy as np
import pytest
import tensorflow as tf

from shortlist.models.desmil.weighting import BatchWeights, CoordinateWeights, batch_hsic, coordinate_hsic
from tests.models import oracles


def dependent_interests(batch, spread, dim=64):
    rng = np.random.default_rng(0)
    return (
        spread * (0.8 * rng.normal(size=(batch, 1, dim)) + 0.6 * rng.normal(size=(batch, 3, dim))) + 2
    ).astype("f4")


@pytest.mark.parametrize(("spread", "bandwidth"), [(0.02, 1.0), (0.4, 1.0), (0.8, 2.0)])
def test_coordinate_hsic_and_its_gradient_match_the_kernel_matrices(spread, bandwidth):
    interests, weights = dependent_interests(4, spread), tf.constant([1.0, 0.9, 0.5, 0.2])
    with tf.GradientTape() as tape:
        tape.watch(weights)
        found = coordinate_hsic(tf.constant(interests), weights, bandwidth)

    def each(values):
        pairs = zip(interests.astype(float), values, strict=True)
        return np.array([oracles.coordinate_hsic(matrix, weight, bandwidth) for matrix, weight in pairs])

    np.testing.assert_allclose(found, each(weights.numpy()), rtol=2e-4)
    expected = oracles.gradient(lambda values: each(values).sum(), weights.numpy(), 1e-4)
    np.testing.assert_allclose(tape.gradient(found, weights), expected, rtol=2e-3)


def test_coordinate_weights_last_between_steps_and_stay_within_zero_and_one():
    interests, example = dependent_interests(2, 0.3), tf.constant([4, 1], tf.int64)
    layer = CoordinateWeights(6, bandwidth=1, weight_step=0.5, hsic_strength=2.0)
    expected = np.ones(6)
    for _ in range(2):
        used, _ = layer(tf.constant(interests), example)
        for matrix, at in zip(interests.astype(float), [4, 1], strict=True):
            expected[at] -= oracles.gradient(
                lambda w, m=matrix: oracles.coordinate_hsic(m, w, 1.0), expected[at]
            )
    assert expected.min() < 0.97
    np.testing.assert_allclose(layer.sample_weights.numpy(), expected, rtol=1e-4)
    np.testing.assert_allclose(used, expected[[4, 1]], rtol=1e-4)

    harsh = CoordinateWeights(6, hsic_strength=10, bandwidth=2, weight_step=1e4)
    assert harsh(tf.constant(interests), example)[0].numpy().tolist() == [0, 0]


def test_batch_weights_take_gradient_steps_on_hsic_plus_divergence():
    layer = BatchWeights(dim=8, hsic_strength=3.0, kl_strength=0.7, inner_steps=3, weight_step=0.4)
    interests = tf.constant(dependent_interests(24, 1.0, dim=8))
    features = layer.features(interests).numpy().astype(float)

    def objective(logits):
        shares = oracles.softmax(logits)
        return 3.0 * oracles.batch_hsic(features, shares) + 0.7 * shares @ np.log(24 * shares)

    logits = np.zeros(24)
    for _ in range(3):
        logits -= 0.4 * 24 * oracles.gradient(objective, logits)
    weights, before = layer(interests, tf.range(24))
    np.testing.assert_allclose(weights, 24 * oracles.softmax(logits), rtol=1e-3)
    assert float(before) == pytest.approx(oracles.batch_hsic(features, np.full(24, 1 / 24)), rel=1e-4)
    assert oracles.batch_hsic(features, weights.numpy() / 24) < 0.95 * float(before)


def test_batch_hsic_tells_dependent_interests_from_independent_ones():
    layer, shares = BatchWeights(dim=8), tf.fill([2_000], 1 / 2_000)
    dependent = dependent_interests(2_000, 1.0, dim=8)
    independent = np.stack([np.roll(dependent[:, k], k, axis=0) for k in range(3)], axis=1)
    high, low = (float(batch_hsic(layer.features(tf.constant(x)), shares)) for x in (dependent, independent))
    assert high > 10 * low
