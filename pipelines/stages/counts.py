"""Counting training events: first in each partition, then merged into the vocabulary."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Bools
from shortlist.core.times import DAY
from shortlist.core.vocabulary import HALF_LIVES, recent_column
from shortlist.pipelines import files
from shortlist.pipelines.readers.items import LABELS

from .catalogue import CatalogueStage
from .graphs import count_users
from .item_totals import spill_totals, sum_totals
from .sequences import Sequences
from .splits import SplitRule, latest_times

_STRAY_EVENTS = 20
_COUNTED_REPEATS = 3
"""Recent popularity counts only this many of a user's latest events on an item, so no account skews it."""


def find_present(partitions: list[str], rule: SplitRule) -> int:
    """The time that popularity decays from: the last training event's, passing over a few strays.

    One row dated a month ahead would otherwise leave every other event with next to no weight.
    """
    training = (rule.divide(Sequences.load(path)).training_times for path in partitions)
    latest = latest_times(training, _STRAY_EVENTS + 1)
    return int(latest[latest <= latest.min() + 7 * DAY].max()) if len(latest) else 0


def count_partition(task: tuple[int, str], rule: SplitRule, present: int | None, work: str) -> dict[str, Any]:
    """Spills the partition's counts by item, and returns a summary of how `rule` divides it."""
    number, path = task
    sequences = Sequences.load(path)
    division = rule.divide(sequences)
    training = division.training
    times, held_out = division.training_times, sequences.times[~division.trains]
    size = len(sequences.item_ids)

    first = np.full(size, np.iinfo(np.int64).max)
    np.minimum.at(first, training.values, sequences.order[division.trains])
    columns = {
        "first": first,
        "events": sequences.count_by_item(slice(None)),
        "count": sequences.count_by_item(division.trains),
        "users": count_users(training, size),
    }
    if present is not None:
        ages = np.maximum(float(present) - times, 0) / DAY
        ages[_older_repeats(sequences, division.trains)] = np.inf
        for days in HALF_LIVES:
            decayed = np.bincount(training.values, np.exp2(-ages / days), size)
            columns[recent_column(days)] = decayed.astype(float)
    return {
        "counts": spill_totals(f"{work}/counts-{rule.split}-{number}", sequences, **columns),
        "users": len(sequences.user_ids),
        "targets": division.targets,
        "latest": int(times.max()) if len(times) else None,
        "held_out_from": int(held_out.min()) if len(held_out) else None,
        "valid": division.scored_users("valid"),
        "test": division.scored_users("test"),
    }


def write_vocabulary(
    summaries: list[dict[str, Any]], catalogue: CatalogueStage | None, path: str
) -> dict[str, Any]:
    """Merges the partitions' counts. Equal counts keep the order in which the items first appeared.

    Returns the number of `items`, and the summary of `catalogue.join`.
    """
    totals = sum_totals(summary["counts"] for summary in summaries)
    merged = totals.filter(pc.field("count") > 0).sort_by([("count", "descending"), ("first", "ascending")])
    ids, joined = merged["item_id"].combine_chunks(), dict[str, Any]()
    if catalogue:
        table, joined = catalogue.join(ids, totals)
    else:
        table = pa.table({"item_id": ids} | dict.fromkeys(LABELS, pa.nulls(len(ids), pa.string())))
    for name in merged.drop_columns(["item_id", "first", "events"]).column_names:
        table = table.append_column(
            name, merged[name].cast(pa.float32()) if name.startswith("recent") else merged[name]
        )
    files.write_parquet(path, table)
    return {"items": len(merged)} | joined


def _older_repeats(sequences: Sequences, trains: Bools) -> Bools:
    """For each training event: whether `_COUNTED_REPEATS` later ones have its user and item."""
    pairs = sequences.pairs.filter(trains[sequences.pairs.values])
    return sequences.mask(pairs.values[pairs.ages >= _COUNTED_REPEATS])[trains]
