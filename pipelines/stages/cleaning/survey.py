"""The statistics of a log that the cleaning rules judge, gathered in one pass."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from shortlist.core.arrays import Bools, Ints
from shortlist.core.histogram import Histogram
from shortlist.core.times import DAY, SECOND
from shortlist.pipelines import files
from shortlist.pipelines.runner import Passes
from shortlist.pipelines.stages.ingest import Log
from shortlist.pipelines.stages.item_totals import spill_totals, sum_totals
from shortlist.pipelines.stages.sequences import Sequences

type Selector = Callable[[Sequences], Bools]
"""Says for each event of a partition whether to set it aside."""

FEWEST_USERS = 20
"""In a log with fewer users, nothing shows what is usual."""
NARROW_ITEMS = 20
_LONGEST_LAG = 2 * DAY
_HISTOGRAMS = ("days", "history_lengths", "pair_sizes", "lags")


@dataclass(frozen=True)
class Survey:
    """Statistics of the whole log. A "pair" is a (user, item) combination that has at least one event."""

    last_time: int
    days: Histogram
    """Events by day since 1970."""
    history_lengths: Histogram
    """Users by their number of events."""
    pair_sizes: Histogram
    """Pairs by their number of events."""
    lags: Histogram
    """The times between consecutive events of a pair, where those are whole seconds and at most two days."""
    items: pa.Table
    """Each `item_id`, with its number of `events`, of `users`, and of `narrow_users` (see `is_narrow`)."""

    @classmethod
    def of(cls, passes: Passes, log: Log) -> Survey:
        results = passes.map(
            f"survey-{log.kept}", log.partitions, partial(_survey_partition, timed=log.timed)
        )
        parts = [files.unspill(result["histograms"]) for result in results]
        histograms = {
            name: Histogram.merged(
                Histogram(np.asarray(part[name]), np.asarray(part[f"{name}_counts"])) for part in parts
            )
            for name in _HISTOGRAMS
        }
        return cls(
            last_time=max(result["last_time"] for result in results),
            items=sum_totals(result["items"] for result in results),
            **histograms,
        )


def is_narrow(events: Ints, distinct_items: Ints) -> Bools:
    """For each user: whether they have three events or more, on at least two items but only a few."""
    return (events >= 3) & (distinct_items >= 2) & (distinct_items <= NARROW_ITEMS)


def _survey_partition(path: str, timed: bool) -> dict[str, Any]:
    sequences = Sequences.load(path)
    items, times, previous = sequences.items, sequences.times, sequences.previous_of_pair
    repeats = np.flatnonzero(previous >= 0)
    lags = times[repeats] - times[previous[repeats]]
    numbers = {
        "days": times // DAY,
        "history_lengths": items.lengths,
        "pair_sizes": sequences.pairs.lengths,
        "lags": lags[timed & (lags >= 0) & (lags <= _LONGEST_LAG) & (lags % SECOND == 0)],
    }
    arrays: dict[str, Ints] = {}
    for name in _HISTOGRAMS:
        histogram = Histogram.of(numbers[name])
        arrays |= {name: histogram.values, f"{name}_counts": histogram.counts}
    firsts = previous < 0
    narrow = is_narrow(items.lengths, np.add.reduceat(firsts, items.offsets[:-1]))[items.rows]
    counted: dict[str, Bools | slice] = {
        "events": slice(None),
        "users": firsts,
        "narrow_users": firsts & narrow,
    }
    by_item = {name: sequences.count_by_item(chosen) for name, chosen in counted.items()}
    return {
        "last_time": int(times.max()),
        "histograms": files.spill(f"{path}-survey", **arrays),
        "items": spill_totals(f"{path}-items", sequences, **by_item),
    }
