"""Opening all the files of a log: their columns, what their first rows show, and the copies among them."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.errors import UserError
from shortlist.pipelines.options import LogOptions

from .cells import as_text, filled
from .conditions import Condition
from .ids import check_same_forms, point_zero_forms, without_point_zero
from .nested import is_list, lengths_of, one_row_per_event
from .opening import Layout, only_table, open_tables
from .returns import find_return_columns
from .rows import ID_ROLES, Tally, where_role
from .source import OpenFile, Source
from .tables import SAMPLE_ROWS, Table, folder_keys, reading
from .time_column import TIME_ROLES, find_time, joined
from .times import TimeReader

_ROWS_COMPARED = 1_000


@dataclass(frozen=True)
class LogFile:
    """One file, and what its first rows show."""

    table: Table
    first_rows: Tally
    """Only the order of their dates and the forms of their ids."""
    ids: dict[str, pa.Array]
    """Their distinct ids, by role."""
    digest: str
    """Of all their cells, so that a copy of the file can be suspected."""

    @property
    def is_empty(self) -> bool:
        return not self.digest


def open_log(paths: Sequence[str], open_file: OpenFile, options: LogOptions) -> list[LogFile]:
    """Opens each file, and refuses files that do not belong together."""
    keys = [folder_keys(path) for path in paths]
    constant_keys = {key for key, value in keys[0].items() if all(each.get(key) == value for each in keys)}
    files = [_open(Source(path, open_file, options.encoding), options, constant_keys) for path in paths]
    files = [file for file in files if not file.is_empty] or files[:1]
    untimed = [file.table.path for file in files if "time" not in file.table.positions]
    if 0 < len(untimed) < len(files):
        raise UserError(f"{untimed[0]} has no time column, unlike the other files; add one, or leave it out.")
    for role in ("user", "item"):
        check_same_forms({file.table.path: file.ids[role] for file in files if role in file.ids}, role)
    return files


def without_copies(files: Sequence[LogFile]) -> tuple[list[LogFile], int]:
    """The files less those whose rows are exactly an earlier one's, and how many rows those copies have."""
    suspects = defaultdict(list)
    for file in files:
        suspects[file.digest].append(file)
    kept, seen, copied_rows = [], set(), 0
    for file in files:
        content, rows = _content(file.table) if len(suspects[file.digest]) > 1 else ((), 0)
        if (file.digest, content) in seen:
            copied_rows += rows
        else:
            seen.add((file.digest, content))
            kept.append(file)
    return kept, copied_rows


def _open(source: Source, options: LogOptions, constant_keys: Collection[str]) -> LogFile:
    wanted = {"user": options.user_col, "item": options.item_col}
    if options.time_col not in (None, "none"):
        wanted["time"] = options.time_col
    if options.session_col:
        wanted["session"] = options.session_col
    conditions = {where_role(at): Condition.parse(text) for at, text in enumerate(options.where)}
    wanted |= {role: condition.column for role, condition in conditions.items()}
    layout = Layout(options.format, columns=options.columns)
    if options.separator:
        layout = replace(layout, separators=[options.separator])
    table = only_table(
        open_tables(source, layout, wanted, ["item"] if options.session_col else ["user", "item"])
    )

    with reading(table.path):
        sample = _event_sample(table)
        if options.time_col is None:
            table = table.with_roles(find_time(table, sample, options, constant_keys))
        chosen = [table.positions[role] for role, each in conditions.items() if each.names_its_values]
        table = table.with_roles(find_return_columns(table, sample, chosen))
        by_role = {role: sample[at] for role, at in table.positions.items() if at in sample}
        ids = {role: pc.unique(filled(as_text(by_role[role]))) for role in ID_ROLES if role in by_role}
        first_rows = Tally(id_forms={role: point_zero_forms(column) for role, column in ids.items()})
        if "time" in by_role:
            times = filled(as_text(joined([by_role[role] for role in TIME_ROLES if role in by_role])))
            TimeReader(options.time_unit, options.time_format, True, first_rows.date_order).parse(times)
        digest = (
            "".join(sorted(_digests([[column[:_ROWS_COMPARED] for column in sample.values()]])))
            if any(map(len, sample.values()))
            else ""
        )
    return LogFile(table, first_rows, {role: without_point_zero(each) for role, each in ids.items()}, digest)


def _event_sample(table: Table) -> dict[int, pa.Array]:
    """The first events, by position: the columns that have one plain value for each."""
    columns = dict(enumerate(table.sample()))
    listed = [columns[at] for at in table.positions.values() if is_list(columns[at].type)]
    aligned = {
        at: column
        for at, column in columns.items()
        if not is_list(column.type) or (listed and _is_aligned(column, listed[0]))
    }
    events = one_row_per_event(list(aligned.values()), table.path)
    sample = {at: column[:SAMPLE_ROWS] for at, column in zip(aligned, events, strict=True)}
    return {at: column for at, column in sample.items() if _has_text(column)}


def _is_aligned(column: pa.Array, events: pa.Array) -> bool:
    return bool(np.array_equal(lengths_of(column), lengths_of(events)))


def _has_text(column: pa.Array) -> bool:
    try:
        as_text(column)
    except pa.ArrowException:
        return False
    return True


def _content(table: Table) -> tuple[tuple[str, ...], int]:
    """A digest of each column that is read, whatever the file's compression, and the number of rows."""
    sizes = []

    def blocks() -> Iterable[list[pa.Array]]:
        for block in table.blocks():
            columns = one_row_per_event([block[role] for role in sorted(block)], table.path)
            sizes.append(len(columns[0]))
            yield columns

    with reading(table.path):
        return tuple(_digests(blocks())), sum(sizes)


def _digests(blocks: Iterable[Iterable[pa.Array]]) -> list[str]:
    """One for each column. It does not depend on where the blocks end."""
    hashes = defaultdict[int, Any](hashlib.sha256)
    for columns in blocks:
        for at, column in enumerate(columns):
            lines = pc.binary_join_element_wise(as_text(column), "\n", "")
            hashes[at].update(
                pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()
            )
    return [hashed.hexdigest() for hashed in hashes.values()]
