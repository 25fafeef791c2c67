"""`--min-item-events` and `--min-user-events`."""

from functools import partial

import numpy as np
import pyarrow.compute as pc

from shortlist.core.arrays import Bools
from shortlist.pipelines import files
from shortlist.pipelines.runner import Passes
from shortlist.pipelines.stages.ingest import Log
from shortlist.pipelines.stages.item_totals import spill_totals, sum_totals
from shortlist.pipelines.stages.sequences import Sequences

from .survey import Selector


def rare_items(passes: Passes, log: Log, fewest: int) -> Selector:
    """Selects the events on items that have under `fewest` events in the whole log."""
    totals = sum_totals(passes.map("item-events", log.partitions, _count_events))
    rare = totals.filter(pc.field("count") < fewest)["item_id"].combine_chunks()
    return partial(_on_listed_items, listing=files.spill(f"{passes.work}/rare-items", item_ids=rare))


def _count_events(path: str) -> str:
    sequences = Sequences.load(path)
    return spill_totals(f"{path}-events", sequences, count=sequences.count_by_item(slice(None)))


def _on_listed_items(sequences: Sequences, listing: str) -> Bools:
    listed = pc.is_in(sequences.item_ids, files.unspill(listing)["item_ids"])
    return np.asarray(listed)[sequences.items.values]


def rare_users(sequences: Sequences, fewest: int) -> Bools:
    """Selects the events of users who have under `fewest`."""
    return (sequences.items.lengths < fewest)[sequences.items.rows]
