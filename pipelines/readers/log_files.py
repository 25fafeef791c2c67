"""Opening all the files of a log: their columns, what their first rows show, and the copies among them."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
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
from .opening import Layout, MissingColumns, only_table, open_tables
from .returns import find_return_columns
from .rows import ID_ROLES, Tally, where_role
from .source import OpenFile, Source
from .tables import SAMPLE_ROWS, EmptyFile, Table, folder_keys, reading
from .time_column import find_time, time_cells
from .times import TimeReader

_ROWS_COMPARED = 1_000
_ROWS_TO_SETTLE_TIME = 100


@dataclass(frozen=True)
class LogFile:
    """One file, and what its first rows show."""

    table: Table
    first_rows: Tally
    """What the first rows show. Only `date_order`, `id_forms` and `problems` are filled in."""
    ids: dict[str, pa.Array]
    """Their distinct ids, by role."""
    digest: str
    """A hash of the first rows' cells. Files with equal digests are compared in full, to find copies."""

    @property
    def is_empty(self) -> bool:
        return not self.digest


def open_log(paths: Sequence[str], open_file: OpenFile, options: LogOptions) -> list[LogFile]:
    """Opens each file that has rows, and refuses one that lacks a needed column.

    Other problems are only noted, so that `check_log` can name them together with those that reading shows.
    """
    keys = [folder_keys(path) for path in paths]
    constant_keys = {key for key, value in keys[0].items() if all(each.get(key) == value for each in keys)}
    files, times = [], _TimeColumns(options, constant_keys)
    for path in paths:
        try:
            files.append(_open(Source(path, open_file, options.encoding), options, times))
        except EmptyFile:
            if path == paths[-1] and not files:
                raise
    files = [file for file in files if not file.is_empty] or files[:1]
    untimed = [file for file in files if "time" not in file.table.positions]
    if 0 < len(untimed) < len(files):
        untimed[0].first_rows.problems.setdefault(
            "time",
            f"{untimed[0].table.path} has no time column, unlike the other files; add one, or leave it out.",
        )
    for role in ("user", "item"):
        with files[0].first_rows.noting(f"{role} forms"):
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


@dataclass
class _TimeColumns:
    """Finds the time's columns once for each header, since a log may have thousands of files."""

    options: LogOptions
    constant_keys: Collection[str]
    found: dict[tuple[str, ...], dict[str, int]] = field(default_factory=dict)

    def add_to(self, table: Table, sample: dict[int, pa.Array], tally: Tally) -> Table:
        """The table with the time's roles. If they are in doubt, `tally` gets the problem."""
        header = tuple(table.header)
        roles = self.found.get(header, {})
        if self.options.time_col is None and not roles:
            with tally.noting("time"):
                roles = find_time(table, sample, self.options, self.constant_keys)
            if max(map(len, sample.values()), default=0) >= _ROWS_TO_SETTLE_TIME:
                self.found[header] = roles
        return table.with_roles(roles)


def _open(source: Source, options: LogOptions, times: _TimeColumns) -> LogFile:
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
    required, first_rows = ["item"] if options.session_col else ["user", "item"], Tally()
    try:
        table = only_table(open_tables(source, layout, wanted, required))
    except MissingColumns as error:
        with suppress(UserError), reading(source.path):
            times.add_to(error.table, _event_sample(error.table), first_rows)
        raise UserError(" ".join([str(error), *first_rows.problems.values()])) from None

    with reading(table.path):
        sample = _event_sample(table)
        table = times.add_to(table, sample, first_rows)
        table = table.with_roles(find_return_columns(table, sample, conditions))
        by_role = {role: sample[at] for role, at in table.positions.items() if at in sample}
        ids = {role: pc.unique(filled(as_text(by_role[role]))) for role in ID_ROLES if role in by_role}
        first_rows.id_forms = {role: point_zero_forms(column) for role, column in ids.items()}
        if "time" in by_role:
            texts = filled(as_text(time_cells(by_role)))
            TimeReader(options.time_unit, options.time_format, True, first_rows.date_order).parse(texts)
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
