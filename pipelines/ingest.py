"""The pass that reads the log, shuffles it by user and sorts each user's events."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.errors import UserError
from ..core.ragged import offsets_of
from . import files
from .columns import check_time_column
from .options import LogOptions
from .passes import Passes
from .sequences import Sequences, placement
from .tables import Table, as_text, is_gzipped, is_parquet
from .times import TimeReader

logger = logging.getLogger(__name__)

_PARTITION_BYTES = 24 << 20
_COMPRESSION = 3
_ROW_BITS = 40
# The shuffle key under which each file's tally travels; partitions follow it.
_TALLIES = 0


@dataclass(frozen=True)
class Log:
    """The log as files of `Sequences`, none of them empty."""

    sources: list[str]
    partitions: list[str]
    timed: bool
    kept: int
    dropped: dict[str, int]


def ingest(passes: Passes, patterns: Sequence[str], options: LogOptions) -> Log:
    sizes = files.match(patterns)
    if not sizes:
        raise UserError("No log was given; name at least one file of events.")
    tables = _open_tables(list(sizes), options)
    timed = "time" in tables[0].positions
    text_bytes = sum(
        size * (_COMPRESSION if is_parquet(path) or is_gzipped(path) else 1) for path, size in sizes.items()
    )
    count = options.shards or max(1, math.ceil(text_bytes / _PARTITION_BYTES))
    tallies, *partitions = passes.shuffle(
        "ingest",
        [(number, vars(table)) for number, table in enumerate(tables)],
        partial(_scatter_file, options=options, partitions=count, work=passes.work),
        partial(_gather_partition, timed=timed, work=passes.work),
    )
    rows: Counter[str] = sum((Counter(tally["rows"]) for tally in tallies), Counter())
    kept = rows.pop("kept", 0)
    reasons = ", ".join(f"{count:,} with {reason.replace('_', ' ')}" for reason, count in rows.items())
    if not kept:
        found = f"only rows that cannot be used ({reasons})" if rows else "a header and no rows"
        raise UserError(f"The log has {found}; give a log with some events.")
    units = sorted({unit for tally in tallies for unit in tally["units"]})
    if len(units) > 1:
        raise UserError(
            f"The log's times look like a mix of units ({', '.join(units)}); "
            "write them all in one unit and name it with --time-unit."
        )
    if rows:
        logger.warning("Dropped rows: %s", reasons)
    return Log(list(sizes), partitions, timed, kept, dict(rows))


def _open_tables(paths: list[str], options: LogOptions) -> list[Table]:
    wanted = {"user": options.user_col, "item": options.item_col, "time": options.time_col}
    if options.time_col == "none":
        del wanted["time"]
    tables = [Table.open(path, wanted, ["user", "item"]) for path in paths]
    for table in tables if options.time_col is None else ():
        check_time_column(table.path, table.header, table.names.get("time"))
    untimed = [table.path for table in tables if "time" not in table.positions]
    if 0 < len(untimed) < len(tables):
        raise UserError(f"{untimed[0]} has no time column, unlike the other files; add one, or leave it out.")
    names = ", ".join(f"{role} = {name}" for role, name in tables[0].names.items())
    logger.info("Columns: %s%s", names, "; no time column, so row order is event order" if untimed else "")
    return tables


def _scatter_file(task: Any, options: LogOptions, partitions: int, work: str) -> Iterator[tuple[int, Any]]:
    number, table = task[0], Table(**task[1])
    times = TimeReader(options.time_unit)
    rows: Counter[str] = Counter()
    for block in table.blocks():
        first_row = rows.total()
        events = _usable_events(block, first_row, table, times, rows)
        events = events.set_column(3, "order", pc.add(events["order"], number << _ROW_BITS))
        for partition, part in _by_partition(events, partitions):
            path = f"{work}/events-{partition}-{number}-{first_row}"
            yield partition + 1, files.spill(path, **{name: part[name] for name in part.column_names})
    yield _TALLIES, {"rows": rows, "units": sorted(times.units_seen)}


def _usable_events(
    block: pa.RecordBatch, first_row: int, table: Table, times: TimeReader, rows: Counter[str]
) -> pa.RecordBatch:
    """The block's complete events. Every row is counted in `rows`, as kept or by its fault."""
    user, item = (_text(block, role, table) for role in ("user", "item"))
    faults = {
        "no_user": pc.equal(user, ""),
        "no_item": pc.equal(item, ""),
        "header_text": pc.and_(pc.equal(user, table.names["user"]), pc.equal(item, table.names["item"])),
    }
    time = block["time"] if "time" in table.positions else pa.array(np.zeros(len(block), np.int64))
    if pa.types.is_temporal(time.type) or pa.types.is_integer(time.type) or pa.types.is_floating(time.type):
        faults["no_time"] = pc.is_null(time, nan_is_null=True)
    else:
        time = _text(block, "time", table)
        faults["no_time"] = pc.equal(time, "")
    keep = np.ones(len(block), bool)
    for reason, faulty in faults.items():
        rows[reason] += int((keep & np.asarray(faulty)).sum())
        keep &= ~np.asarray(faulty)
    rows["kept"] += int(keep.sum())
    order = first_row + np.flatnonzero(keep)
    instants = times.read(time.filter(keep), order, table.path)
    return pa.record_batch(
        [user.filter(keep), item.filter(keep), instants, order], ["user", "item", "time", "order"]
    )


def _text(block: pa.RecordBatch, role: str, table: Table) -> pa.Array:
    try:
        return as_text(block[role])
    except pa.ArrowException:
        raise UserError(
            f"Column {table.names[role]} of {table.path} holds {block[role].type} values; "
            "store it as text or whole numbers."
        ) from None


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
