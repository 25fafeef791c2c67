"""Items by category: the filter, and ComiRec's diversity control."""

import numpy as np
import pyarrow as pa

from shortlist.core.arrays import Bools, Floats, Ints


class Categories:
    """Each item has a code: the position of its category in `names`, or -1 if it has none."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        encoded = column.combine_chunks().dictionary_encode()
        self.names: list[str] = encoded.dictionary.to_pylist()
        self.codes = np.asarray(encoded.indices.fill_null(-1))
        self._by_label: dict[str, list[int]] = {}
        for code, name in enumerate(self.names):
            for label in {name, *map(str.strip, name.split("|"))}:
                self._by_label.setdefault(label, []).append(code)

    def mask(self, labels: frozenset[str]) -> Bools:
        """The items that have any of `labels`, as their whole category or as a part of one like `a|b`."""
        # The extra entry is read for the code -1.
        wanted = np.zeros(len(self.names) + 1, bool)
        for label in labels:
            wanted[self._by_label.get(label, [])] = True
        return wanted.take(self.codes)

    def earlier_in_category(self, items: Ints) -> Floats:
        """For each of `items`, best first, how many of those before it are in the same category.

        ComiRec picks greedily by `score - diversity * (items already picked from the category)`. That takes
        each category's items in order of score, so one sort by `score - diversity * this` gives its list.
        """
        codes = self.codes[items]
        order = np.argsort(codes, kind="stable")
        before = np.empty(len(items), np.float32)
        before[order] = np.arange(len(items)) - np.searchsorted(codes[order], codes[order])
        return np.where(codes >= 0, before, 0)
