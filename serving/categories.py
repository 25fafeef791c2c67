"""Items by category: the filter, and ComiRec's diversity control."""

import numpy as np
import pyarrow as pa

from shortlist.core.arrays import Bools, Floats, Ints


class Categories:
    def __init__(self, column: pa.ChunkedArray) -> None:
        encoded = column.combine_chunks().dictionary_encode()
        self.names: list[str] = encoded.dictionary.to_pylist()
        self.codes = np.asarray(encoded.indices.fill_null(-1))
        self._by_label: dict[str, list[int]] = {}
        for code, name in enumerate(self.names):
            for label in {name, *map(str.strip, name.split("|"))}:
                self._by_label.setdefault(label, []).append(code)

    def mask(self, labels: frozenset[str]) -> Bools:
        """The items that have any of `labels`, as their whole category or as a part between bars."""
        # The last place is for the code -1, an item with no category.
        wanted = np.zeros(len(self.names) + 1, bool)
        for label in labels:
            wanted[self._by_label.get(label, [])] = True
        return wanted.take(self.codes)

    def crowding(self, items: Ints) -> Floats:
        """For each of `items`, how many before it have its category.

        A greedy choice by `score - diversity * (items already chosen from the category)` takes each
        category's items best first, so it is a sort by the score less `diversity` times this.
        """
        codes = self.codes[items]
        order = np.argsort(codes, kind="stable")
        before = np.empty(len(items), np.float32)
        before[order] = np.arange(len(items)) - np.searchsorted(codes[order], codes[order])
        return np.where(codes >= 0, before, 0)
