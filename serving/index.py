"""Inner-product search with Faiss."""

from pathlib import Path

import faiss
import numpy as np

from ..core.arrays import Floats, Ints


class FaissIndex:
    def __init__(self, index: faiss.Index) -> None:
        self._index = index

    @classmethod
    def exact(cls, vectors: Floats) -> "FaissIndex":
        index = faiss.IndexFlatIP(vectors.shape[1])
        index.add(vectors)
        return cls(index)

    @classmethod
    def load(cls, path: Path) -> "FaissIndex":
        return cls(faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC))

    def save(self, path: Path) -> None:
        faiss.write_index(self._index, str(path))

    def search(self, queries: Floats, k: int) -> Ints:
        return np.asarray(self._index.search(queries, k)[1])
