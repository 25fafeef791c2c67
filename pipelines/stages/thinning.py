"""Dropping the rare items, and then the users who are left with few events."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.errors import UserError
from shortlist.pipelines import files
from shortlist.pipelines.runner import Passes

from .ingest import Log
from .sequences import Sequences


def thinned(passes: Passes, log: Log, least_of_item: int, least_of_user: int) -> Log:
    if least_of_item == least_of_user == 1:
        return log
    find = partial(_find_common, least=least_of_item, path=f"{passes.work}/common-items")
    [common] = passes.map("common", [log.partitions], find)
    results = passes.map("thin", log.partitions, partial(_thin, common=common, least=least_of_user))
    dropped = {reason: sum(result[reason] for result in results) for reason in ("rare_item", "rare_user")}
    if not (partitions := [result["path"] for result in results if result["path"]]):
        raise UserError("No event is left; lower --min-item-events or --min-user-events.")
    counted = log.dropped | {reason: rows for reason, rows in dropped.items() if rows}
    return replace(log, partitions=partitions, kept=log.kept - sum(dropped.values()), dropped=counted)


def _find_common(partitions: list[str], least: int, path: str) -> str:
    totals = pa.schema({"item": pa.string(), "count": pa.int64()}).empty_table()
    for sequences in map(Sequences.load, partitions):
        counts = pa.table([sequences.item_ids, np.bincount(sequences.items.values)], schema=totals.schema)
        grouped = pa.concat_tables([totals, counts]).group_by("item").aggregate([("count", "sum")])
        totals = grouped.rename_columns({"count_sum": "count"}).select(["item", "count"])
    return files.spill(
        path, items=totals["item"].filter(pc.greater_equal(totals["count"], least)).combine_chunks()
    )


def _thin(path: str, common: str, least: int) -> dict[str, object]:
    sequences = Sequences.load(path)
    items = sequences.items
    is_common = np.asarray(pc.is_in(sequences.item_ids, files.unspill(common)["items"]))[items.values]
    keep = is_common & (items.filter(is_common).lengths >= least)[items.rows]
    return {
        "path": sequences.filter(keep).save(f"{path}-thinned") if keep.any() else None,
        "rare_item": int((~is_common).sum()),
        "rare_user": int((is_common & ~keep).sum()),
    }
