"""Counting training events: first in each partition, then merged into the vocabulary."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.vocabulary import HALF_LIVES, recent_column
from shortlist.pipelines import files
from shortlist.pipelines.readers.items import item_labels
from shortlist.pipelines.readers.tables import Table
from shortlist.pipelines.readers.times import DAY

from .graphs import baskets
from .sequences import Sequences
from .splits import SplitRule, latest_times

_STRAY_EVENTS = 20


def find_present(partitions: list[str], rule: SplitRule) -> int:
    """The time that popularity decays from: the last training event's, passing over a few strays.

    One row dated a century ahead would otherwise leave every other event with no weight.
    """
    training = (rule.divide(Sequences.load(path)).training_times.values for path in partitions)
    latest = latest_times(training, _STRAY_EVENTS + 1)
    return int(latest[latest <= latest.min() + 7 * DAY].max()) if len(latest) else 0


def count_partition(path: str, rule: SplitRule, present: int | None) -> dict[str, Any]:
    """Spills the partition's counts by item, and returns a summary of how `rule` divides it."""
    sequences = Sequences.load(path)
    division = rule.divide(sequences)
    training = sequences.items.filter(division.trains)
    times, held_out = division.training_times.values, sequences.times[~division.trains]
    size = len(sequences.item_ids)

    first = np.full(size, np.iinfo(np.int64).max)
    np.minimum.at(first, training.values, sequences.order[division.trains])
    columns = {
        "first": first,
        "count": np.bincount(training.values, minlength=size),
        "users": np.bincount(baskets(training, size).values, minlength=size),
    }
    if present is not None:
        ages = np.maximum(float(present) - times, 0) / DAY
        for days in HALF_LIVES:
            decayed = np.bincount(training.values, np.exp2(-ages / days), size)
            columns[recent_column(days)] = decayed.astype(float)
    return {
        "counts": files.spill(f"{path}-counts-{rule.split}", item_id=sequences.item_ids, **columns),
        "users": len(sequences.user_ids),
        "targets": division.targets,
        "latest": int(times.max()) if len(times) else None,
        "held_out_from": int(held_out.min()) if len(held_out) else None,
        "valid": division.scored_users("valid"),
        "test": division.scored_users("test"),
    }


def write_vocabulary(summaries: list[dict[str, Any]], items: Table | None, path: str) -> dict[str, Any]:
    """Merges the partitions' counts. Equal counts keep the order in which the items first appeared."""
    pending: list[pa.Table] = []
    for summary in summaries:
        table = pa.table(files.unspill(summary["counts"]))
        pending.append(table.filter(pc.greater(table["count"], 0)))
        # Merging at every partition would hash the whole vocabulary each time.
        if sum(map(len, pending)) > 4 * len(pending[0]):
            pending = [_summed(pending)]
    merged = _summed(pending).sort_by([("count", "descending"), ("first", "ascending")]).drop_columns("first")

    columns = {"item_id": merged["item_id"]} | item_labels(items, merged["item_id"])
    for name in merged.column_names[1:]:
        columns[name] = merged[name].cast(pa.float32()) if name.startswith("recent") else merged[name]
    files.write_parquet(path, pa.table(columns))
    described = pc.or_(columns["title"].is_valid(), columns["category"].is_valid())
    return {"items": len(merged), "described": int(np.asarray(described).sum())}


def _summed(tables: list[pa.Table]) -> pa.Table:
    names = tables[0].column_names
    totals = [(name, "min" if name == "first" else "sum") for name in names[1:]]
    grouped = pa.concat_tables(tables).group_by("item_id", use_threads=False).aggregate(totals)
    return grouped.select(["item_id", *(f"{name}_{total}" for name, total in totals)]).rename_columns(names)
