"""Figures for each item, which every partition spills and one task adds up."""

from collections.abc import Iterable

import pyarrow as pa

from shortlist.core.arrays import Floats, Ints
from shortlist.pipelines import files

from .sequences import Sequences


def spill_totals(path: str, sequences: Sequences, **columns: Ints | Floats) -> str:
    """Saves columns that align with the partition's `item_ids`."""
    return files.spill(path, item_id=sequences.item_ids, **columns)


def sum_totals(paths: Iterable[str]) -> pa.Table:
    """One row for each `item_id`, with the sum of each column. Of a column named `first`, the minimum."""
    pending: list[pa.Table] = []
    for path in paths:
        pending.append(pa.table(files.unspill(path)))
        # Merging at every partition would hash the whole vocabulary each time.
        if sum(map(len, pending)) > 4 * len(pending[0]):
            pending = [_summed(pending)]
    return _summed(pending)


def _summed(tables: list[pa.Table]) -> pa.Table:
    if len(tables) == 1:
        return tables[0]
    names = tables[0].column_names
    totals = [(name, "min" if name == "first" else "sum") for name in names[1:]]
    grouped = pa.concat_tables(tables).group_by("item_id", use_threads=False).aggregate(totals)
    return grouped.select(["item_id", *(f"{name}_{total}" for name, total in totals)]).rename_columns(names)
