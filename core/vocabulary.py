"""The items by their index: ids, labels and popularity."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .arrays import Floats, Ints

HALF_LIVES = (1, 3, 7, 14, 30, 90, 365)
"""In days. A dataset with times stores a decayed count for each, and validation picks one."""


def recent_column(half_life: int) -> str:
    return f"recent_{half_life}d"


@dataclass(frozen=True)
class Vocabulary:
    """Row `item_index` describes one item; the most frequent item comes first.

    Columns: `item_id`, `title`, `category`, `count`, `users` and, with times, `recent_<n>d`. New items,
    which have no events, come last.
    """

    table: pa.Table

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @cached_property
    def item_ids(self) -> pa.Array:
        return self.table["item_id"].combine_chunks()

    @cached_property
    def counts(self) -> Ints:
        counts: Ints = self.table["count"].to_numpy()
        return counts

    @cached_property
    def trained(self) -> int:
        """How many items have events. The others are new."""
        return int(np.count_nonzero(self.counts))

    def followed_by(self, new: pa.Table) -> Vocabulary:
        """With the `item_id`, `title` and `category` of new items after these, and zeros for their counts."""
        zeros = {
            field.name: pa.repeat(pa.scalar(0, field.type), len(new)) for field in list(self.table.schema)[3:]
        }
        rows = pa.table(dict(zip(new.column_names, new.columns, strict=True)) | zeros, self.table.schema)
        return Vocabulary(pa.concat_tables([self.table, rows]).combine_chunks())

    @property
    def half_lives(self) -> list[int]:
        return [days for days in HALF_LIVES if recent_column(days) in self.table.column_names]

    def recent_counts(self, half_life: int | None) -> Floats:
        """Events per item, decayed by `half_life` days; undecayed for `None` or a log with no times."""
        column = recent_column(half_life) if half_life and self.half_lives else "count"
        return np.asarray(self.table[column], np.float64)

    def encode(self, item_ids: pa.Array) -> Ints:
        """Item indices of many ids, -1 for an unknown one. Each call hashes the whole vocabulary."""
        return np.asarray(pc.index_in(item_ids, self.item_ids).fill_null(-1), np.int32)

    def lookup(self, item_ids: Iterable[str]) -> list[int]:
        """`encode` for the few ids of one request."""
        return [self._indices.get(item_id, -1) for item_id in item_ids]

    @cached_property
    def texts(self) -> NDArray[np.object_]:
        """The ids as Python strings. Index -1, for no item, reads the padding id "" at the end."""
        return np.append(self.item_ids.to_numpy(zero_copy_only=False), np.array([""], object))

    @cached_property
    def _indices(self) -> dict[str, int]:
        # `dict(zip())` would hold the GIL throughout. This loop lets a service's other threads run.
        return {item_id: index for index, item_id in enumerate(self.texts[:-1])}
