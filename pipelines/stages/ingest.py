"""The pass that reads the log, shuffles it by user and sorts each user's events."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.errors import UserError
from shortlist.core.ragged import offsets_of
from shortlist.pipelines import files
from shortlist.pipelines.memory import table_named
from shortlist.pipelines.options import LogOptions
from shortlist.pipelines.readers import limits
from shortlist.pipelines.readers.columnar import ROW_BYTES, Columnar
from shortlist.pipelines.readers.conventions import changes_reading, check_log, conventions_of
from shortlist.pipelines.readers.formats import is_compressed
from shortlist.pipelines.readers.log_files import open_log, without_copies
from shortlist.pipelines.readers.returns import RETURN_ROLE
from shortlist.pipelines.readers.rows import ID_ROLES, Conventions, RowReader, Tally
from shortlist.pipelines.readers.source import SAMPLE_BYTES, packing_ratio
from shortlist.pipelines.readers.tables import Table
from shortlist.pipelines.readers.time_column import TIME_ROLES
from shortlist.pipelines.runner import Passes

from .sequences import Sequences, placement

_PARTITION_BYTES = 24 << 20
_USUAL_COMPRESSION = 3
# An event's order is its file's number, shifted by this, plus its row's.
_ROW_BITS = 40
# The shuffle key under which each file's tally travels; partitions have the keys after it.
_TALLIES = 0
_REASONS = {
    "header_text": "that repeat the header",
    "failed_where": "that fail --where",
    "listed_user": "of users in --drop-users",
    "listed_item": "of items in --drop-items",
    "return": "for a return",
    "impossible_time": "with an impossible time",
    "duplicate_file": "in a second copy of a file",
    "flooding_user": "of users who flood the log",
    "scripted_user": "of users who look scripted",
    "copied_event": "copies of other rows",
    "excess_repeat": "excess repeats of an item",
    "rare_item": "of items below --min-item-events",
    "rare_user": "of users below --min-user-events",
} | {f"no_{role}": f"with no {role}" for role in ("user", "item", "time")}


@dataclass(frozen=True)
class Log:
    """The log as files of `Sequences`, none of them empty."""

    partitions: list[str]
    timed: bool
    kept: int
    dropped: dict[str, int]
    """The other rows of the input, by reason."""
    columns: Sequence[str] = ()
    """Which column was taken for what, in words: one entry for each layout that the files have."""
    time_range: tuple[int, int] | None = None
    """The first and the last time that was read."""
    item_column: str = ""
    first_item_ids: Sequence[str] = ()
    """With `item_column`, these show which column of an item file holds the same ids."""


def ingest(passes: Passes, sizes: Mapping[str, int], options: LogOptions) -> Log:
    """Reads a log into partitions under `passes.work`. `dropping` then applies the lists of ids to drop.

    The files' first rows suggest how they write dates and ids. In the rare case that a later row shows
    otherwise, the pass runs a second time.

    Args:
        passes: Runs the pass.
        sizes: The files in order, with their sizes, as `files.match` gives them.
        options: How to read and filter the rows.
    """
    sizes = dict(_as_file(source, size, passes) for source, size in sizes.items())
    log_files, copied_rows = without_copies(open_log(list(sizes), files.open_file, options))
    tables = [file.table for file in log_files]
    timed = "time" in tables[0].positions
    count = options.shards or max(
        1, math.ceil(sum(_text_bytes(table, sizes) for table in tables) / _PARTITION_BYTES)
    )

    def read(conventions: list[Conventions]) -> tuple[list[Tally], list[str]]:
        scatter = _Scatter(tables, conventions, options, count, passes.work)
        gather = partial(_gather_partition, timed=timed, work=passes.work)
        tallies, *partitions = passes.shuffle("ingest", range(len(tables)), scatter, gather)
        return [Tally.from_json(tally) for _, tally in sorted(tallies)], partitions

    guesses = conventions_of(log_files, [file.first_rows for file in log_files])
    tallies, partitions = read(guesses)
    settled = conventions_of(log_files, tallies)
    if any(map(changes_reading, guesses, settled, tallies, strict=True)):
        tallies, partitions = read(settled)
    check_log(log_files, tallies, options)

    rows = sum((tally.rows for tally in tallies), Counter(duplicate_file=copied_rows))
    if not (kept := rows.pop("kept", 0)):
        found = (
            f"only rows that cannot be used ({describe_dropped(rows)})" if rows else "a header and no rows"
        )
        raise UserError(f"The log has {found}; give a log with some events.")
    times = [time for tally in tallies for time in tally.time_range]
    columns = list(dict.fromkeys(map(_describe_columns, tables)))
    time_range = (min(times), max(times)) if timed else None
    first_items = log_files[0].ids["item"].to_pylist()
    return Log(partitions, timed, kept, dict(rows), columns, time_range, tables[0].names["item"], first_items)


def describe_dropped(dropped: Mapping[str, int]) -> str:
    """Such as "3 for a return, 1 with no user"."""
    words = {reason: _REASONS.get(reason, f"as '{reason.replace('_', ' ')}'") for reason in dropped}
    return ", ".join(f"{rows:,} {words[reason]}" for reason, rows in dropped.items())


def _describe_columns(table: Table) -> str:
    groups: dict[str, Sequence[str]] = {role: [role] for role in ID_ROLES}
    groups["time"] = TIME_ROLES
    groups["sign of a return"] = [role for role in table.positions if role.startswith(RETURN_ROLE)]
    taken = {
        label: [table.names[role] for role in roles if role in table.names] for label, roles in groups.items()
    }
    return ", ".join(f"{label} = {' + '.join(names)}" for label, names in taken.items() if names)


def _as_file(source: str, size: int, passes: Passes) -> tuple[str, int]:
    """The source and its size, or those of a Parquet copy if the workers could not read the source itself."""
    path = f"{passes.work}/{source.replace(':', '-').replace('/', '-')}.parquet"
    if source.startswith(files.TFDS):
        from shortlist.pipelines.readers.movielens import write_movielens

        return path, write_movielens(source.removeprefix(files.TFDS), path) // _USUAL_COMPRESSION
    if passes.beam_options and (table := table_named(source)) is not None:
        files.write_parquet(path, table)
        return path, size // _USUAL_COMPRESSION
    return source, size


def _text_bytes(table: Table, sizes: Mapping[str, int]) -> float:
    """About how large the file is as plain text."""
    if table.path not in sizes:  # A workbook's sheet, which is in memory.
        return len(table.source.first_bytes(-1))
    size = sizes[table.path]
    usual = size * (_USUAL_COMPRESSION if is_compressed(table.path) else 1)
    # A file that packs unusually well must not get partitions that are too large for memory.
    if isinstance(table.reader, Columnar):
        return max(usual, table.reader.rows * ROW_BYTES / 2)
    with table.source.unpacked() as (stream, packed_size):
        start = stream.read(SAMPLE_BYTES // 8) if packed_size else b""
    return max(usual, size * packing_ratio(start) / 2)


@dataclass(frozen=True)
class _Scatter:
    """Reads one file and spills each block's events by partition. Yields their paths, then its tally."""

    tables: list[Table]
    conventions: list[Conventions]
    options: LogOptions
    partitions: int
    work: str

    def __call__(self, number: int) -> Iterator[tuple[int, Any]]:
        table, large_users = self.tables[number], Counter[str]()
        reader = RowReader(table, self.options, self.conventions[number])
        for block, events in enumerate(_read_ahead(map(reader.events, table.blocks()))):
            events = events.set_column(3, "order", pc.add(events["order"], number << _ROW_BITS))
            users = events["user"].dictionary_encode()
            if len(events):
                # Tracking only each block's most active user is enough to fail early on a huge account. The
                # gather step checks the exact counts.
                counts = np.bincount(users.indices.to_numpy())
                large_users[users.dictionary[counts.argmax()].as_py()] += int(counts.max())
                _check_user(*large_users.most_common(1)[0])
            for partition, part in _by_partition(events, users, self.partitions):
                path = f"{self.work}/events-{partition}-{number}-{block}"
                yield partition + 1, files.spill(path, **{name: part[name] for name in part.column_names})
        yield _TALLIES, [number, reader.tally.to_json()]


def _read_ahead(blocks: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Reads each block on a second thread while the caller works on the one before."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = pool.submit(next, blocks, None)
            yield block


def _check_user(user_id: str, events: int) -> None:
    if events > limits.USER_EVENTS:
        raise UserError(
            f"The user {user_id[:60]!r} has over {limits.USER_EVENTS:,} events, which is the limit; "
            "list that id in --null-values if it stands for no user, or else leave it out with --where."
        )


def _by_partition(
    events: pa.RecordBatch, users: pa.DictionaryArray, partitions: int
) -> Iterator[tuple[int, pa.RecordBatch]]:
    partition = (placement(users.dictionary) * partitions).astype(np.uint16)[users.indices.to_numpy()]
    rows = np.argsort(partition, kind="stable")
    offsets = offsets_of(np.bincount(partition))
    for index in np.flatnonzero(np.diff(offsets)):
        yield int(index), events.take(rows[offsets[index] : offsets[index + 1]])


def _gather_partition(key: int, values: list[Any], timed: bool, work: str) -> Any:
    if key == _TALLIES:
        return values
    # In the order of the input, the events are the quickest to sort.
    paths = sorted(values, key=files.natural_order)
    sequences = Sequences.from_events(pa.concat_tables(pa.table(files.unspill(path)) for path in paths))
    lengths = sequences.items.lengths
    _check_user(sequences.user_ids[lengths.argmax()].as_py(), int(lengths.max()))
    if not timed:
        sequences = sequences.numbered()
    return sequences.save(f"{work}/sequences-{key}")
