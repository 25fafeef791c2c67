"""DESMIL's sample weights, by two estimators of the dependence between interests.

Dependence is measured by HSIC, the Hilbert-Schmidt independence criterion. Each layer takes frozen interests
[B, c, d] (c interests of width d for each of B examples), and each example's index among the training events
[B]. It updates the weights by gradient descent on its HSIC, and returns the new weights [B] and the HSIC
before the update.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

_TAYLOR_TERMS = 16


def coordinate_hsic(interests: tf.Tensor, weights: tf.Tensor, bandwidth: float) -> tf.Tensor:
    """[B] the sum over i < j of HSIC(w M_i, w M_j), whose samples are the d coordinates.

    HSIC = tr(K P L P) / (d - 1)^2, with kernels exp(-(x - y)^2 / bandwidth^2) and the centring matrix P.
    The kernel is the dot product of the features exp(-z^2) z^k sqrt(2^k / k!), which avoids the d x d
    matrices. With `_TAYLOR_TERMS` features, the error is under 1e-4 while the coordinates lie within 1.5
    bandwidths of their mean.
    """
    z = (interests - tf.reduce_mean(interests, -1, keepdims=True)) * (weights[:, None, None] / bandwidth)
    terms = [tf.exp(-tf.square(z))]
    for k in range(1, _TAYLOR_TERMS):
        terms.append(terms[-1] * z * (2 / k) ** 0.5)
    _, count, dim = interests.shape
    features = tf.reshape(tf.stack(terms, axis=2), [-1, count * _TAYLOR_TERMS, dim])
    centred = features - tf.reduce_mean(features, -1, keepdims=True)
    covariance = tf.matmul(centred, centred, transpose_b=True) / (dim - 1)
    return _between_interests(covariance, count)


def _between_interests(covariance: tf.Tensor, count: int) -> tf.Tensor:
    """The summed squares of the blocks above the diagonal, in [..., c F, c F]."""
    width = covariance.shape[-1] // count
    pairs = np.kron(np.triu(np.ones((count, count)), 1), np.ones((width, width))).astype(np.float32)
    return tf.reduce_sum(tf.square(covariance) * pairs, axis=[-2, -1])


@keras.saving.register_keras_serializable("shortlist")
class CoordinateWeights(keras.layers.Layer):
    """The paper's estimator. Each training event keeps a weight between steps, in [0, 1] and 1 at first.

    Args:
        event_count: The number of training events.
        hsic_strength: The paper's lambda.
        bandwidth: The bandwidth of the RBF kernel.
        weight_step: The step size of the weights.
    """

    def __init__(
        self,
        event_count: int,
        hsic_strength: float = 1.0,
        bandwidth: float = 1.0,
        weight_step: float = 0.01,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.hsic_strength, self.bandwidth, self.weight_step = hsic_strength, bandwidth, weight_step
        self._add_sample_weights(event_count)
        self.built = True

    def _add_sample_weights(self, event_count: int) -> None:
        self.sample_weights = self.add_weight((event_count,), "ones", trainable=False, name="sample_weights")

    def start_again(self, event_count: int) -> None:
        """Replaces the weights with ones for another set of events."""
        del self.sample_weights  # Or Keras would go on tracking the old variable.
        self._add_sample_weights(event_count)

    def call(self, interests: tf.Tensor, example: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        weights = tf.gather(self.sample_weights.value, example)
        with tf.GradientTape() as tape:
            tape.watch(weights)
            hsic = coordinate_hsic(interests, weights, self.bandwidth)
        step = self.weight_step * self.hsic_strength * tape.gradient(hsic, weights)
        weights = tf.clip_by_value(weights - step, 0.0, 1.0)
        self.sample_weights.value.scatter_nd_update(example[:, None], weights)
        return weights, tf.reduce_mean(hsic)


def batch_hsic(features: tf.Tensor, shares: tf.Tensor) -> tf.Tensor:
    """The sum over i < j of |Cov(phi_i, phi_j)|^2, for features [B, c, F] under shares [B] that sum to 1."""
    _, count, width = features.shape
    flat = tf.reshape(features, [-1, count * width])
    centred = flat - tf.linalg.matvec(flat, shares, transpose_a=True)
    covariance = tf.matmul(centred * shares[:, None], centred, transpose_a=True)
    return _between_interests(covariance, count)


@keras.saving.register_keras_serializable("shortlist")
class BatchWeights(keras.layers.Layer):
    """StableNet's estimator, whose samples are the batch's examples. Its weights average 1.

    The shares p = softmax(a) start equal in each batch, and take a few gradient steps on
    `hsic_strength * HSIC + kl_strength * KL(p || uniform)`. The KL term stops p collapsing onto one example.

    Args:
        dim: The width d of an interest.
        hsic_strength: The weight of the HSIC.
        bandwidth: The bandwidth of the RBF kernel.
        weight_step: The step size of the logits a.
        fourier_features: How many random features F stand in for the kernel.
        inner_steps: How many steps each batch's shares take.
        kl_strength: The weight of the KL term.
        seed: The seed of the random features.
    """

    def __init__(
        self,
        dim: int,
        hsic_strength: float = 10.0,
        bandwidth: float = 2.0,
        weight_step: float = 0.5,
        fourier_features: int = 16,
        inner_steps: int = 2,
        kl_strength: float = 1.0,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.hsic_strength, self.kl_strength, self.weight_step = hsic_strength, kl_strength, weight_step
        self.fourier_features, self.inner_steps = fourier_features, inner_steps
        rng = np.random.default_rng(seed)
        frequencies = rng.normal(0, np.sqrt(2 / dim) / bandwidth, (dim, fourier_features))
        self.frequencies = tf.constant(frequencies, "float32")
        self.phases = tf.constant(rng.uniform(0, 2 * np.pi, fourier_features), "float32")
        self.built = True

    def features(self, interests: tf.Tensor) -> tf.Tensor:
        """[B, c, F] random Fourier features of the interests, each standardised over the batch."""
        centred = interests - tf.reduce_mean(interests, axis=0)
        standard = centred * tf.math.rsqrt(tf.reduce_mean(tf.square(centred), axis=[0, 2])[:, None] + 1e-12)
        waves = tf.cos(tf.tensordot(standard, self.frequencies, 1) + self.phases)
        return waves * (2 / self.fourier_features) ** 0.5

    def call(self, interests: tf.Tensor, example: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        size = interests.shape[0]
        features = self.features(interests)
        logits, hsics = tf.zeros([size]), []
        for _ in range(self.inner_steps):
            with tf.GradientTape() as tape:
                tape.watch(logits)
                shares = tf.nn.softmax(logits)
                hsics.append(batch_hsic(features, shares))
                divergence = tf.reduce_sum(shares * (tf.nn.log_softmax(logits) + np.log(size)))
                objective = self.hsic_strength * hsics[-1] + self.kl_strength * divergence
            logits -= self.weight_step * size * tape.gradient(objective, logits)
        return size * tf.nn.softmax(logits), hsics[0]
