"""Rows of different lengths in two flat arrays: histories, targets and exclusions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
from scipy import sparse

from .arrays import Bools, Floats, Ints


def offsets_of(lengths: Ints | Bools) -> Ints:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


@dataclass(frozen=True)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Ints
    offsets: Ints

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]]) -> Ragged:
        values = np.fromiter(chain.from_iterable(rows), np.int32)
        return cls(values, offsets_of(np.array([len(row) for row in rows], np.int64)))

    @classmethod
    def from_arrow(cls, column: pa.ChunkedArray) -> Ragged:
        lists = column.combine_chunks()
        return cls(lists.flatten().to_numpy(), offsets_of(lists.value_lengths().to_numpy()))

    @classmethod
    def from_spans(cls, values: Ints, starts: Ints, ends: Ints) -> Ragged:
        """Row `i` is `values[starts[i]:ends[i]]`."""
        offsets = offsets_of(ends - starts)
        positions = np.repeat(starts - offsets[:-1], ends - starts) + np.arange(offsets[-1])
        return cls(values[positions], offsets)

    @classmethod
    def from_padded(cls, dense: Ints) -> Ragged:
        """The rows of `dense`, without their -1s."""
        return cls(dense[dense >= 0], offsets_of((dense >= 0).sum(axis=1)))

    @classmethod
    def stack(cls, parts: Sequence[Ragged]) -> Ragged:
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), offsets_of(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def rows(self) -> Ints:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def ages(self) -> Ints:
        """How many values follow each value in its row."""
        ages: Ints = np.repeat(self.offsets[1:] - 1, self.lengths) - np.arange(len(self.values))
        return ages

    def take(self, rows: Ints) -> Ragged:
        return Ragged.from_spans(self.values, self.offsets[rows], self.offsets[rows + 1])

    def filter(self, keep: Bools) -> Ragged:
        return Ragged(self.values[keep], offsets_of(keep)[self.offsets])

    def known(self) -> Ragged:
        """Without the -1s that stand for items outside the vocabulary."""
        return self.filter(self.values >= 0)

    def beside(self, other: Ragged) -> Ragged:
        """Each row, followed by the same row of `other`."""
        at = np.repeat(self.offsets[1:], other.lengths)
        return Ragged(np.insert(self.values, at, other.values), self.offsets + other.offsets)

    def holds(self, items: Ints) -> Bools:
        """Whether each of `items` [rows, m] is in its row."""
        return np.isin((np.arange(len(self))[:, None] << 32) + items, (self.rows << 32) + self.values)

    def last(self, count: int) -> Ragged:
        ends = self.offsets[1:]
        return Ragged.from_spans(self.values, np.maximum(self.offsets[:-1], ends - count), ends)

    def padded(self, width: int) -> Ints:
        """[rows, width]: the last `width` values of each row, with -1 before them."""
        tail = self.last(width)
        dense = np.full((len(self), width), -1, np.int32)
        dense[tail.rows, width - 1 - tail.ages] = tail.values
        return dense

    def matrix(self, columns: int, weights: Floats | None = None) -> sparse.csr_array:
        """[rows, columns]: the summed weight (by default, the count) of each value in each row."""
        data = np.ones(len(self.values), np.float32) if weights is None else weights
        matrix = sparse.csr_array((data, self.values, self.offsets), (len(self), columns), copy=True)
        matrix.sum_duplicates()
        return matrix

    def to_arrow(self) -> pa.LargeListArray:
        return pa.LargeListArray.from_arrays(self.offsets, self.values)

    def tolist(self) -> list[list[int]]:
        rows: list[list[int]] = self.to_arrow().to_pylist()
        return rows
