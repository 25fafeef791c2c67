"""The pass that reads the log, shuffles it by user and sorts each user's events."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.errors import UserError
from shortlist.core.id_lists import first_cell, read_id_lines
from shortlist.core.publishing import local_path
from shortlist.core.ragged import offsets_of
from shortlist.pipelines import files
from shortlist.pipelines.options import LogOptions
from shortlist.pipelines.readers.columns import check_time_column
from shortlist.pipelines.readers.conditions import Condition
from shortlist.pipelines.readers.formats import is_compressed
from shortlist.pipelines.readers.rows import RowReader, where_role
from shortlist.pipelines.readers.tables import Layout, Table
from shortlist.pipelines.runner import Passes

from .sequences import Sequences, placement

logger = logging.getLogger(__name__)

_PARTITION_BYTES = 24 << 20
_COMPRESSION = 3
_ROW_BITS = 40
_NULL_SHARE = 0.05
# The shuffle key under which each file's tally travels; partitions follow it.
_TALLIES = 0


@dataclass(frozen=True)
class Log:
    """The log as files of `Sequences`, none of them empty."""

    partitions: list[str]
    timed: bool
    kept: int
    dropped: dict[str, int]


def ingest(passes: Passes, sizes: Mapping[str, int], options: LogOptions) -> Log:
    """`sizes` has the files in order, as `files.match` gives them."""
    conditions, dropped_ids = (
        list(map(Condition.parse, options.where)),
        _spill_dropped_ids(passes.work, options),
    )
    readable = dict(_as_file(*source, passes.work) for source in sizes.items())
    tables = _open_tables(list(readable), options, conditions)
    timed = "time" in tables[0].positions
    text_bytes = sum(size * (_COMPRESSION if is_compressed(path) else 1) for path, size in readable.items())
    count = options.shards or max(1, math.ceil(text_bytes / _PARTITION_BYTES))
    tallies, *partitions = passes.shuffle(
        "ingest",
        [(number, vars(table)) for number, table in enumerate(tables)],
        partial(_scatter_file, options=options, dropped_ids=dropped_ids, partitions=count, work=passes.work),
        partial(_gather_partition, timed=timed, work=passes.work),
    )
    rows, like_null = (
        sum((Counter(tally[name]) for tally in tallies), Counter[str]()) for name in ("rows", "like_null")
    )
    kept = rows.pop("kept", 0)
    reasons = ", ".join(f"{count:,} with {reason.replace('_', ' ')}" for reason, count in rows.items())
    if not kept:
        found = f"only rows that cannot be used ({reasons})" if rows else "a header and no rows"
        raise UserError(f"The log has {found}; give a log with some events.")
    for name, owned in like_null.most_common(1):
        if owned > _NULL_SHARE * kept:
            role, text = name.split(" ", 1)
            raise UserError(
                f"The {role} '{text}' has {owned / kept:.0%} of the rows, so may stand for none; "
                f"pass --null-values '{text}' if it does, or --null-values '' if it is an id."
            )
    units = sorted({unit for tally in tallies for unit in tally["units"]})
    if len(units) > 1:
        raise UserError(
            f"The log's times look like a mix of units ({', '.join(units)}); "
            "write them all in one unit and name it with --time-unit."
        )
    if timed and not options.time_unit and all(tally["day_numbers"] for tally in tallies):
        raise UserError(
            "The log's times look like a spreadsheet's day numbers; save that column as ISO dates, "
            "or pass --time-unit s if they are seconds."
        )
    if rows:
        logger.warning("Dropped rows: %s", reasons)
    return Log(partitions, timed, kept, dict(rows))


def _as_file(source: str, size: int, work: str) -> tuple[str, int]:
    if not source.startswith(files.TFDS):
        return source, size

    from shortlist.pipelines.readers.movielens import write_movielens

    path = f"{work}/{source.replace(':', '-').replace('/', '-')}.parquet"
    return path, write_movielens(source.removeprefix(files.TFDS), path) // _COMPRESSION


def _spill_dropped_ids(work: str, options: LogOptions) -> str:
    """A line counts both as an id and as a row whose first cell is one."""
    lists = {}
    for role, path in (("user", options.drop_users), ("item", options.drop_items)):
        lines = read_id_lines(local_path(path)) if path else []
        lists[role] = pa.array({*lines, *map(first_cell, lines)} - {""}, pa.string())
    return files.spill(f"{work}/dropped-ids", **lists)


def _open_tables(paths: list[str], options: LogOptions, conditions: list[Condition]) -> list[Table]:
    wanted = {"user": options.user_col, "item": options.item_col, "time": options.time_col}
    if options.time_col == "none":
        del wanted["time"]
    if options.session_col:
        wanted["session"] = options.session_col
    wanted |= {where_role(number): condition.column for number, condition in enumerate(conditions)}
    layout = Layout(options.format, options.separator, options.columns)
    required = ["item"] if options.session_col else ["user", "item"]
    tables = [Table.open(path, layout, wanted, required) for path in paths]
    for table in tables if options.time_col is None else ():
        check_time_column(table.path, table.header, table.names.get("time"))
    untimed = [table.path for table in tables if "time" not in table.positions]
    if 0 < len(untimed) < len(tables):
        raise UserError(f"{untimed[0]} has no time column, unlike the other files; add one, or leave it out.")
    names = ", ".join(
        f"{role} = {name}" for role, name in tables[0].names.items() if not role.startswith("where")
    )
    logger.info("Columns: %s%s", names, "; no time column, so row order is event order" if untimed else "")
    return tables


def _scatter_file(
    task: Any, options: LogOptions, dropped_ids: str, partitions: int, work: str
) -> Iterator[tuple[int, Any]]:
    number, table = task[0], Table(**task[1])
    reader = RowReader(table, options, files.unspill(dropped_ids))
    for block in table.blocks():
        first_row = reader.rows.total()
        events = reader.events(block)
        events = events.set_column(3, "order", pc.add(events["order"], number << _ROW_BITS))
        for partition, part in _by_partition(events, partitions):
            path = f"{work}/events-{partition}-{number}-{first_row}"
            yield partition + 1, files.spill(path, **{name: part[name] for name in part.column_names})
    yield (
        _TALLIES,
        {
            "rows": reader.rows,
            "like_null": reader.like_null,
            "units": sorted(reader.times.units_seen),
            "day_numbers": reader.times.day_numbers,
        },
    )


def _by_partition(events: pa.RecordBatch, partitions: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    users = events["user"].dictionary_encode()
    partition = (placement(users.dictionary) * partitions).astype(np.uint16)[users.indices.to_numpy()]
    rows = np.argsort(partition, kind="stable")
    offsets = offsets_of(np.bincount(partition))
    for index in np.flatnonzero(np.diff(offsets)):
        yield int(index), events.take(rows[offsets[index] : offsets[index + 1]])


def _gather_partition(key: int, values: list[Any], timed: bool, work: str) -> Any:
    if key == _TALLIES:
        return values
    sequences = Sequences.from_events(pa.concat_tables(pa.table(files.unspill(path)) for path in values))
    if not timed:
        # Each event is then a moment of its own, numbered within its user.
        items = sequences.items
        sequences = replace(sequences, times=items.lengths[items.rows] - 1 - items.ages)
    return sequences.save(f"{work}/sequences-{key}")
