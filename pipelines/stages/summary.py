"""The pass that measures a log against the period which a live release has trained on."""

from functools import partial
from typing import Any

import numpy as np

from shortlist.core.log_summary import LogSummary, Periods, Visitors
from shortlist.pipelines.runner import Passes

from .graphs import count_users
from .ingest import Log
from .item_totals import spill_totals, sum_totals
from .sequences import Sequences


def summarise(passes: Passes, log: Log, periods: Periods) -> LogSummary:
    results = passes.map("summary", log.partitions, partial(_summarise_partition, periods=periods))
    new, recent = (
        Visitors(*np.sum([result[name] for result in results], axis=0).tolist()) for name in ("new", "recent")
    )
    return LogSummary(sum_totals(result["items"] for result in results), new, recent)


def _summarise_partition(path: str, periods: Periods) -> dict[str, Any]:
    sequences = Sequences.load(path)
    items, times = sequences.items, sequences.times
    new, older = times > periods.known_through, times < periods.recent_from
    recent, known = ~new & ~older, ~new & (times >= periods.known_from)
    totals = spill_totals(
        f"{path}-summary",
        sequences,
        users=count_users(items, len(sequences.item_ids)),
        known_users=count_users(items.filter(known), len(sequences.item_ids)),
        known=sequences.count_by_item(known),
        new=sequences.count_by_item(new),
        recent=sequences.count_by_item(recent),
        older=sequences.count_by_item(older),
    )
    result: dict[str, Any] = {"items": totals}
    for name, period in (("new", new), ("recent", recent)):
        active = items.filter(period).lengths > 0
        returning = active & ~period[items.offsets[:-1]]
        result[name] = int(active.sum()), int(returning.sum())
    return result
