"""Inner-product search with Faiss."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

import faiss
import numpy as np

from shortlist.core.arrays import Bools, Floats, Ints

_TUNED_DEPTH = 128
"""About the k at which the number of probes was chosen."""
_POINTS_PER_CELL, _KMEANS_ROUNDS = 40, 8
_FILTERED_PROBES = 5
_OVERFETCH = 1.25
"""Quantised scores are inexact, so this many times k items are fetched for the retriever to score again."""


@dataclass(frozen=True)
class FaissIndex:
    """An inverted file with a byte for each coordinate. It searches the `probes` cells nearest to a query."""

    index: faiss.Index
    probes: int

    @classmethod
    def build(cls, vectors: Floats, query_length: float) -> FaissIndex:
        """Clusters and quantises the item vectors.

        Left as it is, the bias would outweigh every other coordinate in the clustering. So it is stored
        centred and divided by `query_length`, and a transform multiplies the query's 1 to make up for that.

        Args:
            vectors: [items, d]. The last coordinate is the item's bias, and is 1 in every query.
            query_length: The typical norm of a query's other coordinates.
        """
        items, dim = vectors.shape
        stored = _as_stored(vectors, float(vectors[:, -1].mean()), query_length)
        width = stored.shape[1]
        matrix = np.eye(width, dim, dtype=np.float32)
        matrix[dim - 1, -1] = query_length

        cells = 2 ** round(math.log2(2 * items**0.5))
        inner = faiss.index_factory(width, f"IVF{cells},SQ8", faiss.METRIC_INNER_PRODUCT)
        clustering = cast(faiss.IndexIVF, inner).cp
        clustering.niter, clustering.min_points_per_centroid = _KMEANS_ROUNDS, 1
        inner.train(stored[np.random.default_rng(0).permutation(items)[: _POINTS_PER_CELL * cells]])
        inner.add(stored)

        transform = faiss.LinearTransform(dim, width)
        faiss.copy_array_to_vector(matrix.ravel(), transform.A)
        transform.is_trained = True
        return cls(faiss.IndexPreTransform(transform, inner), 1)

    @classmethod
    def load(cls, path: Path) -> FaissIndex:
        """Memory-maps the file, so that every process shares one copy."""
        index = faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC)
        return cls(index, faiss.extract_index_ivf(index).nprobe)

    @cached_property
    def cells(self) -> int:
        return int(faiss.extract_index_ivf(self.index).nlist)

    def save(self, path: Path) -> None:
        faiss.extract_index_ivf(self.index).nprobe = self.probes
        _write(self.index, path)

    def search(self, queries: Floats, k: int, allowed: Bools | None = None) -> Ints:
        """For a larger k than the index was tuned for, probes more cells in proportion.

        With `allowed`, it goes on to further cells until it has scored as many items as it would without.
        """
        parameters, probes = faiss.SearchParametersIVF(), math.ceil(self.probes * max(1, k / _TUNED_DEPTH))
        parameters.nprobe, k = probes, int(_OVERFETCH * k)
        if allowed is not None:
            # Faiss keeps neither the selector nor its bitmap alive, so both have a name here.
            bitmap = np.packbits(allowed, bitorder="little")
            selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
            parameters.sel, parameters.max_codes = selector, max(probes * len(allowed) // self.cells, 2 * k)
            # Putting every cell in order takes as long as the search, and only a narrow filter needs it.
            share = max(int(np.count_nonzero(allowed)), 1) / len(allowed)
            parameters.nprobe = min(math.ceil(_FILTERED_PROBES * probes / share**2), self.cells)
        return np.asarray(self.index.search(queries, k, params=parameters)[1])


def _as_stored(vectors: Floats, mean_bias: float, query_length: float) -> Floats:
    # Faiss vectorises its scalar quantiser only for a multiple of 8 coordinates.
    stored = np.pad(vectors, [(0, 0), (0, -vectors.shape[1] % 8)])
    stored[:, vectors.shape[1] - 1] = (vectors[:, -1] - mean_bias) / query_length
    return stored


def replace_tail(source: Path, destination: Path, trained: Floats, new: Floats) -> None:
    """Copies a saved `FaissIndex`, with `new` vectors in place of all that come after the `trained` ones."""
    index = cast(faiss.IndexPreTransform, faiss.read_index(str(source)))
    inner, transform = (
        faiss.extract_index_ivf(index),
        cast(faiss.LinearTransform, faiss.downcast_VectorTransform(index.chain.at(0))),
    )
    query_length = float(faiss.vector_to_array(transform.A).reshape(inner.d, -1)[index.d - 1, -1])
    index.remove_ids(faiss.IDSelectorRange(len(trained), index.ntotal))
    # The file does not record the mean that was taken off the biases, so it is read back from some items.
    inner.make_direct_map()
    sample = np.arange(0, len(trained), 1 + len(trained) // 1_000)
    mean_bias = np.median(
        trained[sample, -1] - query_length * inner.reconstruct_batch(sample)[:, index.d - 1]
    )
    inner.make_direct_map(False)
    inner.add(_as_stored(new, float(mean_bias), query_length))
    index.ntotal = inner.ntotal
    _write(index, destination)


def save_flat(vectors: Floats, path: Path) -> None:
    """Writes an exact index for other programs to use. The retriever searches the item vectors itself."""
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    _write(index, path)


def _write(index: faiss.Index, path: Path) -> None:
    """Writes through Python. Faiss's own writer raises no error if a full disk shows only at closing."""
    with path.open("wb") as file:
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))  # type: ignore[attr-defined]
