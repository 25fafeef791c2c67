"""Starting the item embeddings from the neighbour graph instead of from noise.

A rare item gets too few updates to move far from a random start. Started near the graph's leading
eigenvectors, it begins beside the items that it is used with.
"""

import numpy as np
from scipy import sparse

from shortlist.core.arrays import Bools, Floats

# Items with no neighbours, or with the same ones, still need vectors of their own.
_NOISE_KEPT = 0.05


def smoothed(embeddings: Floats, graph: sparse.csr_array, rounds: int) -> Floats:
    """[items, d] after `rounds` of subspace iteration on the symmetric, degree-normalised graph."""
    scale = np.maximum(graph.sum(axis=0) + graph.sum(axis=1), 1e-6)[:, None] ** -0.5
    vectors = embeddings
    for _ in range(rounds):
        vectors = vectors * scale
        vectors = (graph @ vectors + graph.T @ vectors) * scale
        # Without this whitening, every column would tend to the first eigenvector.
        spread, axes = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
        spread = np.maximum(spread, 1e-6 * spread.max() + 1e-30)
        vectors = vectors @ (axes / np.sqrt(spread) @ axes.T).astype(np.float32)
    lengths = np.linalg.norm(embeddings, axis=1, keepdims=True)
    vectors = vectors * lengths / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return np.asarray(vectors + _NOISE_KEPT * embeddings, np.float32)


def beside_neighbours(embeddings: Floats, graph: sparse.csr_array, new: Bools) -> Floats:
    """[items, d] with each `new` item turned towards its trained neighbours, if it has any."""
    lengths = np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1e-12)
    pulls = graph[np.flatnonzero(new)] @ (embeddings / lengths * ~new[:, None])
    strengths, placed = np.linalg.norm(pulls, axis=1, keepdims=True), embeddings.copy()
    turned = pulls * lengths[new] / np.maximum(strengths, 1e-12) + _NOISE_KEPT * embeddings[new]
    placed[new] = np.where(strengths > 0, turned, embeddings[new])
    return placed
