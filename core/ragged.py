"""Rows of different lengths in two flat arrays: histories, targets and exclusions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from .arrays import Bools, Floats, Ints


def offsets_of(lengths: Ints | Bools) -> Ints:
    """Where each row starts, followed by where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def _spans(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Every position in `starts[i]:ends[i]`, span after span, and the offsets that divide them into rows."""
    lengths = ends - starts
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1]), offsets


@dataclass(frozen=True)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Ints
    offsets: Ints

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]]) -> Self:
        values = np.fromiter(chain.from_iterable(rows), np.int32)
        return cls(values, offsets_of(np.array([len(row) for row in rows], np.int64)))

    @classmethod
    def from_arrow(cls, column: pa.ChunkedArray) -> Self:
        lists = column.combine_chunks()
        return cls(lists.flatten().to_numpy(), offsets_of(lists.value_lengths().to_numpy()))

    @classmethod
    def from_spans(cls, values: Ints, starts: Ints, ends: Ints) -> Self:
        """Row `i` is `values[starts[i]:ends[i]]`."""
        positions, offsets = _spans(starts, ends)
        return cls(values[positions], offsets)

    @classmethod
    def from_padded(cls, dense: Ints) -> Self:
        """The rows of `dense`, without their -1s."""
        return cls(dense[dense >= 0], offsets_of((dense >= 0).sum(axis=1)))

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        """The rows of all the `parts`, in order."""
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

    def _select(self, positions: Ints | Bools, offsets: Ints) -> Self:
        """The values at `positions`, in rows given by `offsets`. A subclass adds its aligned columns."""
        return type(self)(self.values[positions], offsets)

    def take(self, rows: Ints) -> Self:
        """These rows, in this order."""
        return self._select(*_spans(self.offsets[rows], self.offsets[rows + 1]))

    def last(self, count: int) -> Self:
        """The last `count` values of each row."""
        ends = self.offsets[1:]
        return self._select(*_spans(np.maximum(self.offsets[:-1], ends - count), ends))

    def filter(self, keep: Bools) -> Self:
        """The same rows, with only the values that `keep` marks."""
        return self._select(keep, offsets_of(keep)[self.offsets])

    def known(self) -> Self:
        """Without the -1s that stand for items outside the vocabulary."""
        return self.filter(self.values >= 0)

    def below(self, limit: int) -> Self:
        """With -1 in place of each value from `limit` on."""
        return replace(self, values=np.where(self.values < limit, self.values, -1))

    def mapped(self, table: Ints) -> Self:
        """With each value `v` replaced by `table[v]`, such as its index in another vocabulary."""
        return replace(self, values=table[self.values])

    def extended(self, other: Ragged) -> Ragged:
        """Each row, followed by the same row of `other`."""
        at = np.repeat(self.offsets[1:], other.lengths)
        return Ragged(np.insert(self.values, at, other.values), self.offsets + other.offsets)

    def holds(self, items: Ints) -> Bools:
        """Whether each of `items` [rows, m] is in its row."""
        return np.isin((np.arange(len(self))[:, None] << 32) + items, (self.rows << 32) + self.values)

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
