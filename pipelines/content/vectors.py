"""Each item's content as one vector of length 1, in which every feature has a part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from shortlist.core.arrays import Floats, Ints
from shortlist.core.items import Feature

type Matrix = sparse.csr_array | Floats
"""[items, any width]: TF-IDF terms, or an embedding."""

_KIND_WEIGHTS = {"words": 1.0, "labels": 0.6, "number": 0.3, "vector": 1.0, "encoded text": 1.0}
_FULL_AFFINITY, _LEAST_WEIGHT = 0.2, 0.1
"""A feature of less affinity counts for less. It never counts for nothing, because a new item has to be
placed even where the log shows no column to matter."""
_EMBEDDING_WIDTH = 128
_FITTED_ITEMS, _MOST_TERMS, _POWER_ITERATIONS = 20_000, 50_000, 3
_PAIRS_AT_ONCE = 20_000


@dataclass(frozen=True)
class ContentVectors:
    """An item's vector is its row of `terms` followed by its row of `embedding`."""

    terms: sparse.csr_array
    embedding: Floats

    @classmethod
    def of(cls, features: Sequence[Feature], matrices: Sequence[Matrix]) -> ContentVectors:
        """From each feature's matrix, whose rows have length 1 or 0."""
        parts = [_weight(feature) * matrix for feature, matrix in zip(features, matrices, strict=True)]
        items = parts[0].shape[0]
        terms = [sparse.csr_array((items, 0), dtype=np.float32), *filter(sparse.issparse, parts)]
        embeddings = [
            np.empty((items, 0), np.float32),
            *(part for part in parts if not sparse.issparse(part)),
        ]
        joined, embedding = sparse.hstack(terms, format="csr"), np.hstack(embeddings)
        squares = (joined * joined).sum(axis=1) + np.einsum("ij,ij->i", embedding, embedding)
        lengths = np.sqrt(np.maximum(squares, 1e-12)).astype(np.float32)
        joined.data /= lengths.repeat(np.diff(joined.indptr))
        return cls(joined, embedding / lengths[:, None])

    def reduced(self, width: int) -> Floats:
        """Dense rows of length 1 or 0 for the item tower: the terms in `width` numbers, and the embedding."""
        components = principal_components(self.terms, len(self.embedding), width)
        return unit_rows(np.hstack([components, unit_rows(self.embedding)]))


def _weight(feature: Feature) -> np.float32:
    share = np.clip((feature.affinity or 0) / _FULL_AFFINITY, _LEAST_WEIGHT, 1)
    return np.float32(_KIND_WEIGHTS[feature.kind] * share)


def unit_rows(matrix: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))[:, None]
    return np.asarray(matrix / np.maximum(lengths, 1e-12), np.float32)


def embedding_of(vectors: Floats, trained: int) -> Floats:
    """A user's or an encoder's vectors, centred and narrowed. Rows of zeros stay zero."""
    present = vectors.any(axis=1, keepdims=True)
    mean = vectors[:trained].sum(axis=0, dtype=np.float64) / max(int(present[:trained].sum()), 1)
    return principal_components((vectors - mean.astype(np.float32)) * present, trained, _EMBEDDING_WIDTH)


def principal_components(matrix: Matrix, trained: int, width: int) -> Floats:
    """[items, at most `width`] by a randomised SVD of some of the `trained` rows. Rows have length 1 or 0.

    The components are half whitened, so that the few most common words do not outweigh all the others.
    """
    sample = matrix[: trained : 1 + trained // _FITTED_ITEMS]
    if not isinstance(sample, np.ndarray):
        items_with_term = np.bincount(sample.indices, minlength=sample.shape[1])
        shared = np.argsort(-items_with_term, kind="stable")[: min(_MOST_TERMS, (items_with_term > 1).sum())]
        matrix, sample = matrix[:, np.sort(shared)], sample[:, np.sort(shared)]
    if not (rank := min(width + 32, *sample.shape)):
        return np.empty((matrix.shape[0], 0), np.float32)
    # One thread, so that the rounding, and with it the dataset's files, do not depend on the number of cores.
    with threadpool_limits(1):
        basis: Floats = np.random.default_rng(0).standard_normal((sample.shape[1], rank), np.float32)
        for _ in range(_POWER_ITERATIONS):
            basis = sample.T @ (sample @ basis)
            basis = basis @ _whitening(basis, 1.0)
        axes = basis @ _whitening(sample @ basis, 0.5)[:, :width]
    return unit_rows(matrix @ axes)


def _whitening(matrix: Floats, strength: float) -> Floats:
    """The principal axes of the rows, strongest first, each divided by its spread ** `strength`."""
    matrix = matrix.astype(np.float64)
    variances, axes = np.linalg.eigh(matrix.T @ matrix)
    kept = np.flatnonzero(variances > 1e-9 * variances.max(initial=0))[::-1]
    return np.asarray(axes[:, kept] * variances[kept] ** (-strength / 2), np.float32)


def affinity(matrix: Matrix, first: Ints, second: Ints) -> float:
    """How far the similarity of the pairs (`first`, `second`) lies above that of the same items re-paired.

    It is in standard deviations, less what chance could give, so a column of noise has none.
    """
    step = 1 + len(first) // _PAIRS_AT_ONCE
    first, second = first[::step], second[::step]
    strangers = np.random.default_rng(0).permutation(second)
    paired, unpaired = ((matrix[first] * matrix[other]).sum(axis=1) for other in (second, strangers))
    unpaired = unpaired[first != strangers]
    if not len(unpaired) or not (spread := np.sqrt((paired.var() + unpaired.var()) / 2)):
        return 0.0
    return round(max(float((paired.mean() - unpaired.mean()) / spread - 3 * (2 / len(first)) ** 0.5), 0), 3)
