"""Making, joining and reordering `Shortlists`, all of whose columns move together."""

from collections.abc import Sequence

import numpy as np

from shortlist.core.arrays import Bools, Ints

from .kernels.ranking import Shortlists


def empty_lists(rows: int, n: int, terms: int) -> Shortlists:
    columns = (np.zeros((rows, n), dtype) for dtype in (np.int32, np.float32, np.int8, np.int16))
    return Shortlists._make([*columns, np.zeros((rows, n, terms), np.float32)])


def copy_rows(part: Shortlists, whole: Shortlists, rows: Ints) -> None:
    for source, destination in zip(part, whole, strict=True):
        destination[rows] = source


def joined(parts: Sequence[Shortlists]) -> Shortlists:
    """Each row's lists, end to end."""
    return Shortlists._make(np.concatenate(columns, axis=1) for columns in zip(*parts, strict=True))


def picked(lists: Shortlists, places: Ints) -> Shortlists:
    """The entries at `places` [rows, n]."""
    rows = np.arange(len(places))[:, None]
    return Shortlists._make(column[rows, places] for column in lists)


def first_kept(lists: Shortlists, keep: Bools, n: int) -> Shortlists:
    """The first `n` entries of each row that `keep` marks. A row with fewer ends in item -1."""
    kept = lists._replace(
        item_index=np.where(keep, lists.item_index, -1), score=np.where(keep, lists.score, -np.inf)
    )
    return picked(kept, np.argsort(~keep, axis=1, kind="stable")[:, :n])
