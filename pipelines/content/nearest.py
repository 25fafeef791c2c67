"""Finding the trained items that are nearest to each item in content.

Candidates come from an inverted index of the terms and from a Faiss index of the embeddings. They are then
scored on the whole vector. The work for one item is bounded, so the total grows in line with the catalogue.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import faiss
import numba
import numpy as np
from scipy import sparse

from shortlist.core.arrays import Floats, Ints
from shortlist.core.environment import cores

from .vectors import ContentVectors

NEAREST = 20
_CANDIDATES = 40
"""From each of the two indexes."""
_ALL_POSTINGS, _FEWEST_POSTINGS, _MOST_POSTINGS = 300_000_000, 1_000, 10_000
"""The entries of the inverted index that are read for all trained items, and bounds on those for each."""
_EXACT_ITEMS, _PROBES = 30_000, 4
_BLOCK = 4_096


class _Rows(NamedTuple):
    """Compressed sparse rows, in the form that Numba takes."""

    offsets: Ints
    columns: Ints
    values: Floats

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> _Rows:
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data)


def nearest_trained(content: ContentVectors, trained: int, first: int = 0) -> sparse.csr_array:
    """[items from `first` on, trained] each item's cosines with the `NEAREST` others that it is most like."""
    terms, postings = _Rows.of(content.terms), _Rows.of(content.terms[:trained].T.tocsr())
    index, total = _embedding_index(content.embedding[:trained]), len(content.embedding)
    items, cosines = (
        np.zeros((total - first, NEAREST), np.int32),
        np.zeros((total - first, NEAREST), np.float32),
    )

    budget = min(max(_ALL_POSTINGS // trained, _FEWEST_POSTINGS), _MOST_POSTINGS)

    def search(start: int) -> None:
        queries, rows = (
            content.embedding[start : start + _BLOCK],
            slice(start - first, start - first + _BLOCK),
        )
        found = index.search(queries, _CANDIDATES)[1] if index else np.empty((len(queries), 0), np.int64)
        _search(terms, postings, budget, content.embedding, trained, start, found, items[rows], cosines[rows])

    with ThreadPoolExecutor(cores(), "nearest", faiss.omp_set_num_threads, (1,)) as pool:
        list(pool.map(search, range(first, total, _BLOCK)))
    offsets = np.arange(len(items) + 1) * NEAREST
    graph = sparse.csr_array((cosines.ravel(), items.ravel(), offsets), (len(items), trained))
    graph.eliminate_zeros()
    graph.sort_indices()
    return graph


def _embedding_index(embedding: Floats) -> faiss.Index | None:
    items, width = embedding.shape
    if not width:
        return None
    cells = int(2 * items**0.5)
    index = faiss.index_factory(
        width, "Flat" if items <= _EXACT_ITEMS else f"IVF{cells},Flat", faiss.METRIC_INNER_PRODUCT
    )
    if isinstance(index, faiss.IndexIVF):
        index.nprobe, index.cp.niter, index.cp.min_points_per_centroid = _PROBES, 5, 1
        index.train(embedding[:: max(1, items // (40 * cells))])
    index.add(embedding)
    return index


@numba.njit(cache=True, nogil=True, fastmath=True)
def _search(
    terms: _Rows,
    postings: _Rows,
    budget: int,
    embedding: Floats,
    trained: int,
    first: int,
    found: Ints,
    items: Ints,
    cosines: Floats,
) -> None:
    """Fills `items` and `cosines` [rows, k] for the items from `first` on. Faiss has `found` [rows, m]."""
    sums, touched = np.zeros(trained, np.float32), np.empty(budget + 1, np.int32)
    own_weights = np.zeros(len(postings.offsets) - 1, np.float32)
    candidates, partial = np.empty(_CANDIDATES + found.shape[1], np.int32), np.empty(_CANDIDATES, np.float32)
    for row in range(len(items)):
        item = first + row
        own = terms.columns[terms.offsets[item] : terms.offsets[item + 1]]
        own_weights[own] = terms.values[terms.offsets[item] : terms.offsets[item + 1]]

        candidates[:], partial[:] = -1, 0
        for other in touched[: _add_postings(own, own_weights, postings, budget, sums, touched)]:
            if sums[other] > partial[-1]:
                _insert(candidates, partial, other, sums[other])
            sums[other] = 0
        candidates[_CANDIDATES:] = found[row]

        for other in np.unique(candidates):
            if other >= 0 and other != item:
                cosine = np.float32(0)
                for at in range(terms.offsets[other], terms.offsets[other + 1]):
                    cosine += own_weights[terms.columns[at]] * terms.values[at]
                for axis in range(embedding.shape[1]):
                    cosine += embedding[item, axis] * embedding[other, axis]
                if cosine > cosines[row, -1]:
                    _insert(items[row], cosines[row], other, cosine)
        own_weights[own] = 0


@numba.njit(cache=True, nogil=True)
def _add_postings(
    own: Ints, own_weights: Floats, postings: _Rows, budget: int, sums: Floats, touched: Ints
) -> int:
    """Adds to `sums` the share of the cosine that the rarest of the `own` terms give.

    Lists the items that it has touched, and returns their number. A term's postings begin with the most
    frequent items, so those are the ones that are kept when the budget runs out.
    """
    count = 0
    for term in own[np.argsort(postings.offsets[own + 1] - postings.offsets[own], kind="mergesort")]:
        start, weight = postings.offsets[term], own_weights[term]
        end = min(postings.offsets[term + 1], start + budget)
        for at in range(start, end):
            other = touched[count] = postings.columns[at]
            count += sums[other] == 0
            sums[other] += weight * postings.values[at]
        budget -= end - start
    return count


@numba.njit(cache=True, nogil=True)
def _insert(items: Ints, scores: Floats, item: int, score: np.float32) -> None:
    """Into a list that is sorted best first, whose last entry makes way."""
    at = len(scores) - 1
    while at and scores[at - 1] < score:
        items[at], scores[at] = items[at - 1], scores[at - 1]
        at -= 1
    items[at], scores[at] = item, score
