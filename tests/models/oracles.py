"""The equations in plain float64 NumPy, one example at a time."""

from itertools import combinations

import numpy as np


def softmax(logits, axis=-1):
    shares = np.exp(logits - logits.max(axis, keepdims=True))
    return shares / shares.sum(axis, keepdims=True)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def interests(weights, history, config):
    """M [c, d] for one history with no gaps, oldest first."""
    places = np.arange(len(history)) + (config.history - len(history)) * (config.positions_from == "newest")
    items = weights["embeddings"][history]
    placed = items + weights["positions"][places]
    attention = softmax((np.tanh(placed @ weights["w1"] + weights["w1_bias"]) @ weights["w2"]).T)
    pooled = attention @ (placed if config.pool_positions else items)
    return unit(pooled) if config.temperature else pooled


def example_loss(weights, history, target, negatives, expected_counts, config):
    vectors = (
        unit(weights["embeddings"]) / config.temperature if config.temperature else weights["embeddings"]
    )
    chosen = max(interests(weights, history, config), key=lambda interest: interest @ vectors[target])
    items = [target, *(item for item in negatives if item != target)]
    logits = vectors[items] @ chosen + weights["item_bias"][items, 0] - np.log(expected_counts[items])
    return -np.log(softmax(logits)[0])


def coordinate_hsic(matrix, weight, bandwidth):
    dim = matrix.shape[1]
    centring = np.eye(dim) - 1 / dim
    kernels = [np.exp(-(np.subtract.outer(row, row) ** 2) / bandwidth**2) for row in weight * matrix]
    return sum(np.trace(k @ centring @ m @ centring) for k, m in combinations(kernels, 2)) / (dim - 1) ** 2


def batch_hsic(features, shares):
    centred = [phi - shares @ phi for phi in features.transpose(1, 0, 2)]
    return sum(((a.T @ np.diag(shares) @ b) ** 2).sum() for a, b in combinations(centred, 2))


def gradient(function, at, step=1e-6):
    """By central differences."""
    at = np.asarray(at, float)
    nudges = step * np.eye(at.size).reshape(-1, *at.shape)
    return np.array([(function(at + nudge) - function(at - nudge)) / (2 * step) for nudge in nudges]).reshape(
        at.shape
    )
