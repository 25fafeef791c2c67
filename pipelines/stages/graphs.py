"""The item graphs, from training events, reduced one range of rows at a time.

Pairs of events outnumber events some fifty to one, so they are never shuffled or spilled. A task reads
the spilled sequences, keeps what lies near the items of its range, and sums the pairs of each item.
"""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from shortlist.core.arrays import Floats, Ints
from shortlist.core.dataset import BASKET_EVENTS, CO_INTERACTION_KEPT, VOCABULARY, Graph, graph_name
from shortlist.core.graphs import DISCOUNT
from shortlist.core.ragged import Ragged, offsets_of
from shortlist.pipelines import files

from .pair_sums import Contexts, sum_pairs
from .sequences import stable_order

NEIGHBOURS_KEPT = 100
WINDOW, DISTANCE_DECAY, BACKWARD_SHARE = 10, 0.85, 0.2

_RANGE_EVENTS = 1 << 20
_SHIFTS = np.arange(-WINDOW, WINDOW + 1)
_NEIGHBOUR_WEIGHTS = DISTANCE_DECAY ** np.abs(_SHIFTS) * np.select(
    [_SHIFTS < 0, _SHIFTS > 0], [BACKWARD_SHARE, 1]
)


def baskets(sequences: Ragged, items: int) -> Ragged:
    """The distinct items among each user's latest events."""
    matrix = sequences.last(BASKET_EVENTS).matrix(items)
    return Ragged(matrix.indices.astype(np.int32), matrix.indptr.astype(np.int64))


def count_users(sequences: Ragged, items: int) -> Ints:
    """For each item, how many users have it among their latest events."""
    return np.bincount(baskets(sequences, items).values, minlength=items)


def spill_training(path: str, sequences: Ragged, items: int) -> str:
    """Saves one partition's training events for `write_graphs`."""
    for name, rows in (("sequences", sequences), ("baskets", baskets(sequences, items))):
        files.spill(f"{path}-{name}", values=rows.values, offsets=rows.offsets)
    return path


def item_ranges(counts: Ints) -> list[tuple[int, int]]:
    """Ranges of item indices with about equally many events."""
    size = counts.sum() / np.ceil(counts.sum() / _RANGE_EVENTS)
    starts = np.flatnonzero(np.diff((np.cumsum(counts) - counts) // size, prepend=-1)).tolist()
    return list(zip(starts, [*starts[1:], len(counts)], strict=True))


def write_graphs(task: tuple[int, tuple[int, int]], spills: list[str], folder: str) -> None:
    """Writes one shard of every graph: the rows of one range of items."""
    shard, (low, high) = task
    vocabulary = files.read_parquet(f"{folder}/{VOCABULARY}", ["count", "users"])
    discounts = vocabulary["count"].to_numpy() ** -DISCOUNT
    # Within a row, cosine ranks as count / sqrt(the column's users) does.
    cosine = np.maximum(vocabulary["users"].to_numpy(), 1) ** -0.5
    span = range(low, high)

    def write(
        graph: Graph, contexts: Contexts, weights: Floats, scale: Floats, kept: int, loops: bool
    ) -> None:
        edges = _edges(contexts, weights, scale, kept, span, loops)
        stream = pa.BufferOutputStream()
        # Building a dictionary for the other columns would take longer than computing them.
        pq.write_table(edges, stream, use_dictionary=["row"], write_statistics=False)
        files.write_bytes(f"{folder}/{graph_name(graph, shard)}", stream.getvalue().to_pybytes())

    windows = _windows([f"{path}-sequences" for path in spills], span)
    write("neighbours", windows, _NEIGHBOUR_WEIGHTS, discounts, NEIGHBOURS_KEPT, loops=True)
    windows = _adjacent(windows)
    write("successors", windows, 1.0 * (_SHIFTS == 1), discounts, NEIGHBOURS_KEPT, loops=True)
    write("transition", windows, 1.0 * (np.abs(_SHIFTS) == 1), discounts, len(discounts), loops=False)
    del windows
    together = _shared_baskets([f"{path}-baskets" for path in spills], span)
    write("co-interaction", together, np.ones(BASKET_EVENTS), cosine, CO_INTERACTION_KEPT, loops=False)


def _edges(
    contexts: Contexts, weights: Floats, scale: Floats, kept: int, span: range, loops: bool
) -> pa.Table:
    most = int(np.minimum(np.diff(contexts.offsets) * np.count_nonzero(weights), kept).sum())
    columns, values = np.empty(most, np.int32), np.empty(most, np.float32)
    excluded = np.full(len(span), -1) if loops else np.array(span)
    offsets = sum_pairs(contexts, weights, scale, excluded, columns, values, kept)
    arrays = values[: offsets[-1]], columns[: offsets[-1]], offsets.astype(np.int32)
    matrix = sparse.csr_array(arrays, (len(span), len(scale)))
    matrix.sort_indices()
    edges = matrix.tocoo(copy=False)
    return pa.table({"row": edges.row + np.int32(span.start), "column": edges.col, "value": edges.data})


def _load(path: str) -> Ragged:
    return Ragged(**{name: np.asarray(array) for name, array in files.unspill(path).items()})


def _occurrences(rows: Ragged, span: range) -> tuple[Ints, Ints]:
    """The positions in `rows.values` of the items in the index range `span`, and the row of each."""
    positions = np.flatnonzero((rows.values >= span.start) & (rows.values < span.stop))
    return positions, np.searchsorted(rows.offsets, positions, "right") - 1


def _by_item(items: Ints, span: range) -> tuple[Ints, Ints]:
    """The stable order that groups these items of `span`, and the offsets of the groups."""
    return stable_order(items), offsets_of(np.bincount(items - span.start, minlength=len(span)))


def _windows(paths: list[str], span: range) -> Contexts:
    """Around each event in `span`, the same user's events up to `WINDOW` before and after it."""
    parts, size = [], 0
    for rows in map(_load, paths):
        positions, user = _occurrences(rows, span)
        start = np.maximum(positions - WINDOW, rows.offsets[user])
        end = np.minimum(positions + WINDOW + 1, rows.offsets[user + 1])
        # Only the events inside a window are kept, and those of overlapping windows only once.
        kept = Ragged.from_spans(rows.values, np.maximum(start, np.append(0, end)[:-1]), end)
        shift = size + kept.offsets[1:] - end
        parts.append((kept.values, start + shift, positions + shift, end + shift))
        size += len(kept.values)
    items, start, centre, end = map(np.concatenate, zip(*parts, strict=True))
    order, offsets = _by_item(items[centre], span)
    return Contexts(offsets, start[order], end[order], centre[order] - WINDOW, items)


def _adjacent(windows: Contexts) -> Contexts:
    """The windows, narrowed to one event on each side."""
    centre = windows.origin + WINDOW
    return windows._replace(
        start=np.maximum(windows.start, centre - 1), end=np.minimum(windows.end, centre + 2)
    )


def _shared_baskets(paths: list[str], span: range) -> Contexts:
    """For each item of `span`, the baskets that hold it."""
    parts = []
    for rows in map(_load, paths):
        _, user = _occurrences(rows, span)
        parts.append(rows.take(user[np.diff(user, prepend=-1) > 0]))
    holders = Ragged.stack(parts)
    positions, user = _occurrences(holders, span)
    order, offsets = _by_item(holders.values[positions], span)
    start = holders.offsets[user[order]]
    return Contexts(offsets, start, holders.offsets[user[order] + 1], start, holders.values)
