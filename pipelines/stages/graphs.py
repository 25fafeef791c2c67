"""The item graphs, from training events, reduced one range of rows at a time.

Pairs of events outnumber events some fifty to one, so they are never shuffled or spilled. A task reads
the spilled sequences, keeps what lies near the items of its range, and counts pairs by a sparse product.
"""

from collections.abc import Iterator
from functools import reduce
from operator import add

import numpy as np
import pyarrow as pa
from scipy import sparse

from shortlist.core.arrays import Floats, Ints
from shortlist.core.dataset import BASKET_EVENTS, CO_INTERACTION_KEPT, VOCABULARY, Graph, graph_name
from shortlist.core.graphs import DISCOUNT, strongest
from shortlist.core.ragged import Ragged, offsets_of
from shortlist.pipelines import files

NEIGHBOURS_KEPT = 100
WINDOW, DISTANCE_DECAY, BACKWARD_SHARE = 10, 0.85, 0.2

_RANGE_EVENTS = 1 << 20
_EXCERPT_EVENTS = 1 << 25
_WINDOW = np.arange(1, WINDOW + 1)
_NEIGHBOUR_SHIFTS = np.concatenate([_WINDOW, -_WINDOW])
_NEIGHBOUR_WEIGHTS = np.concatenate([DISTANCE_DECAY**_WINDOW, BACKWARD_SHARE * DISTANCE_DECAY**_WINDOW])


def baskets(sequences: Ragged, items: int) -> Ragged:
    """The distinct items among each user's latest events."""
    matrix = sequences.last(BASKET_EVENTS).matrix(items)
    return Ragged(matrix.indices.astype(np.int32), matrix.indptr.astype(np.int64))


def spill_training(path: str, sequences: Ragged, items: int) -> str:
    """Saves one partition's training events for `write_graphs`."""
    for name, rows in (("sequences", sequences), ("baskets", baskets(sequences, items))):
        files.spill(f"{path}-{name}", values=rows.values, offsets=rows.offsets)
    return path


def item_ranges(counts: Ints) -> list[tuple[int, int]]:
    """Ranges of item indices with about equally many events."""
    starts = np.flatnonzero(np.diff((np.cumsum(counts) - counts) // _RANGE_EVENTS, prepend=-1)).tolist()
    return list(zip(starts, [*starts[1:], len(counts)], strict=True))


def write_graphs(task: tuple[int, tuple[int, int]], spills: list[str], folder: str) -> None:
    shard, (low, high) = task
    vocabulary = files.read_parquet(f"{folder}/{VOCABULARY}", ["count", "users"])
    counts, users = vocabulary["count"].to_numpy(), vocabulary["users"].to_numpy()
    span = range(low, high)

    owner, windows = map(
        np.concatenate, zip(*(_windows(_load(f"{path}-sequences"), span) for path in spills), strict=True)
    )
    events = sparse.csr_array(
        (np.ones(len(owner)), (owner - low, np.arange(len(owner), dtype=np.int32))), (len(span), len(owner))
    )
    transition = events @ _weighted(windows[:, [0, len(_WINDOW)]], np.ones(2), len(counts))
    neighbours = events @ _weighted(windows, _NEIGHBOUR_WEIGHTS, len(counts))
    successors = events @ _weighted(windows[:, :1], np.ones(1), len(counts))
    excerpts = _excerpts([f"{path}-baskets" for path in spills], span)
    together = reduce(add, (_co_counts(excerpt, span, len(counts)) for excerpt in excerpts))

    # Within a row, cosine ranks as count / sqrt(the column's users) does.
    cosine, discounts = np.maximum(users, 1) ** -0.5, counts**-DISCOUNT
    graphs: dict[Graph, sparse.csr_array] = {
        "transition": _without_loops(transition, low),
        "co-interaction": strongest(_without_loops(together, low), cosine, CO_INTERACTION_KEPT),
        "neighbours": strongest(neighbours, discounts, NEIGHBOURS_KEPT),
        "successors": strongest(successors, discounts, NEIGHBOURS_KEPT),
    }
    for graph, matrix in graphs.items():
        edges = matrix.sorted_indices().tocoo()
        columns = {
            "row": (edges.row + low).astype(np.int32),
            "column": edges.col.astype(np.int32),
            "value": edges.data.astype(np.float32),
        }
        files.write_parquet(f"{folder}/{graph_name(graph, shard)}", pa.table(columns))


def _load(path: str) -> Ragged:
    return Ragged(**{name: np.asarray(array) for name, array in files.unspill(path).items()})


def _positions(rows: Ragged, span: range) -> Ints:
    return np.flatnonzero((rows.values >= span.start) & (rows.values < span.stop))


def _excerpts(paths: list[str], span: range) -> Iterator[Ragged]:
    """The rows that hold an item of `span`, in batches of bounded size."""
    parts = []
    for path in paths:
        rows = _load(path)
        owners = np.searchsorted(rows.offsets, _positions(rows, span), "right") - 1
        parts.append(rows.take(owners[np.diff(owners, prepend=-1) > 0]))
        if path == paths[-1] or sum(len(part.values) for part in parts) > _EXCERPT_EVENTS:
            yield Ragged.stack(parts)
            parts = []


def _windows(rows: Ragged, span: range) -> tuple[Ints, Ints]:
    """The item of each event in `span`, and [events, shifts] the items around it; -1 beyond its user's."""
    positions = _positions(rows, span)
    owners = np.searchsorted(rows.offsets, positions, "right")[:, None]
    others = positions[:, None] + _NEIGHBOUR_SHIFTS
    inside = (others >= rows.offsets[owners - 1]) & (others < rows.offsets[owners])
    return rows.values[positions], np.where(inside, rows.values.take(others, mode="clip"), -1)


def _weighted(windows: Ints, weights: Floats, items: int) -> sparse.csr_array:
    """[events, items], with a weight for each column of `windows`."""
    inside = windows >= 0
    offsets = offsets_of(inside.sum(axis=1)).astype(np.int32)
    return sparse.csr_array(
        (np.broadcast_to(weights, windows.shape)[inside], windows[inside], offsets), (len(windows), items)
    )


def _co_counts(rows: Ragged, span: range, items: int) -> sparse.csr_array:
    arrays = np.ones(len(rows.values), np.float32), rows.values, rows.offsets.astype(np.int32)
    matrix = sparse.csr_array(arrays, (len(rows), items))
    return matrix[:, span.start : span.stop].T.tocsr() @ matrix


def _without_loops(matrix: sparse.csr_array, first_row: int) -> sparse.csr_array:
    matrix.data[matrix.indices == first_row + Ragged(matrix.indices, matrix.indptr).rows] = 0
    matrix.eliminate_zeros()
    return matrix
