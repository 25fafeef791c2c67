"""From a block of a file to its usable events, with every row counted as kept or by why it was dropped."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Bools
from shortlist.core.errors import UserError
from shortlist.pipelines.options import LogOptions

from .cells import as_text, is_like_null, plain_values
from .conditions import Condition
from .dates import IMPOSSIBLE, DateOrder
from .ids import check_exact, check_id_lengths, point_zero_forms, unwrapped, without_point_zero
from .nested import one_row_per_event
from .returns import RETURN_ROLE, is_return
from .tables import Table, reading
from .time_column import time_cells
from .times import TimeReader

SESSION_PREFIX = "session:"
ID_ROLES = ("user", "item", "session")


def where_role(number: int) -> str:
    return f"where {number}"


@dataclass(frozen=True)
class Conventions:
    """How a file writes its values. Only all its rows, or the other files, can show this for certain."""

    day_first: bool = True
    float_ids: frozenset[str] = frozenset()
    """The roles whose ids are all written as `7.0`, as a data frame writes them once one is missing."""


@dataclass
class Tally:
    """What reading one file showed."""

    rows: Counter[str] = field(default_factory=Counter)
    """The rows that were "kept", and the others by reason."""
    like_null: Counter[str] = field(default_factory=Counter)
    """Kept rows whose id may stand for "none", under keys such as "user NA"."""
    id_forms: dict[str, Counter[str]] = field(default_factory=dict)
    """For each role, the `point_zero_forms` of its ids."""
    date_order: DateOrder = field(default_factory=DateOrder)
    units: list[str] = field(default_factory=list)
    time_range: list[int] = field(default_factory=list)
    """The first and last time of the kept rows, if there are any."""
    problems: dict[str, str] = field(default_factory=dict)
    """What makes the file ambiguous: the first message about each subject."""

    @contextmanager
    def noting(self, subject: str) -> Iterator[None]:
        """Keeps a refusal for later, so that the user learns all the log's problems in one run."""
        try:
            yield
        except UserError as error:
            self.problems.setdefault(subject, str(error))

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"date_order": asdict(self.date_order)}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Tally:
        counters = {name: Counter(fields[name]) for name in ("rows", "like_null")}
        converted: dict[str, Any] = {**fields, **counters, "date_order": DateOrder(**fields["date_order"])}
        return cls(**converted)


class RowReader:
    """Reads the blocks of one file in order, and keeps its `tally`.

    Args:
        table: The file.
        options: For its filters and the form of its times.
        conventions: How to read its dates and ids.
    """

    def __init__(self, table: Table, options: LogOptions, conventions: Conventions) -> None:
        self._table, self._conventions = table, conventions
        self._conditions = [Condition.parse(text) for text in options.where]
        self._nulls = options.null_values
        self._times = TimeReader(options.time_unit, options.time_format, conventions.day_first)
        self.tally = Tally(date_order=self._times.order)

    def events(self, block: dict[str, pa.Array]) -> pa.RecordBatch:
        """The usable rows, as `user`, `item`, `time`, and `order`: the row's number in the file."""
        with reading(self._table.path):
            return self._events(
                dict(zip(block, one_row_per_event([*block.values()], self._table.path), strict=True))
            )

    def _events(self, block: dict[str, pa.Array]) -> pa.RecordBatch:
        table, rows = self._table, self.tally.rows
        first_row, keep = rows.total(), np.ones(len(block["item"]), bool)

        def drop(reason: str, faulty: pa.Array | Bools) -> None:
            faulty = np.asarray(faulty)
            rows[reason] += int(np.count_nonzero(keep & faulty))
            keep[faulty] = False

        written = {role: self._written_ids(block, role) for role in ID_ROLES if role in block}
        drop("header_text", self._repeats_header(written))
        ids = {role: self._ids(role, column, keep) for role, column in written.items()}
        for number, condition in enumerate(self._conditions):
            role, passes = where_role(number), np.ones(len(keep), bool)
            as_ids = [ids[each] for each in ids if table.positions[each] == table.positions[role]]
            cells = as_ids[0] if as_ids else self._text(block[role])
            # A row with no item, such as a line of units or totals, is dropped below whatever it holds.
            tested = keep & np.asarray(pc.not_equal(ids["item"], ""))
            with self.tally.noting(role):
                passes[tested] = condition.holds(cells.filter(tested), bool(as_ids), table.path)
            drop("failed_where", ~passes)
        for role in block:
            if role.startswith(RETURN_ROLE):
                drop("return", is_return(role, block[role]))

        user, item = _user_or_session(ids), ids["item"]
        drop("no_user", pc.equal(user, ""))
        drop("no_item", pc.equal(item, ""))
        times = np.zeros(len(keep), np.int64)
        if "time" in block:
            cells, is_empty = self._time_cells(block)
            drop("no_time", is_empty)
            with self.tally.noting("time"):
                times[keep] = self._times.read(
                    cells.filter(keep), first_row + np.flatnonzero(keep), table.path
                )
            drop("impossible_time", times == IMPOSSIBLE)

        events = pa.record_batch(
            [user, item, times, first_row + np.arange(len(keep))], ["user", "item", "time", "order"]
        )
        events = events if keep.all() else events.filter(keep)
        self._note(events)
        return events

    def _text(self, column: pa.Array) -> pa.Array:
        text = as_text(column)
        return pc.if_else(pc.is_in(text, pa.array(self._nulls)), "", text) if self._nulls else text

    def _written_ids(self, block: dict[str, pa.Array], role: str) -> pa.Array:
        name, path = self._table.names[role], self._table.path
        try:
            ids = unwrapped(self._text(block[role]))
        except pa.ArrowNotImplementedError:
            raise UserError(
                f"Column {name} of {path} holds {block[role].type} values; store it as text or whole numbers."
            ) from None
        check_id_lengths(ids, name, path)
        with self.tally.noting(role):
            check_exact(block[role], ids, name, path)
        return ids

    def _repeats_header(self, written: Mapping[str, pa.Array]) -> Bools:
        """Files that were joined end to end leave their headers among the rows."""
        same = np.asarray(pc.equal(written["item"], self._table.names["item"]))
        if same.any() and "user" in written:
            same = same & np.asarray(pc.ends_with(written["user"], self._table.names["user"]))
        return same

    def _ids(self, role: str, written: pa.Array, keep: Bools) -> pa.Array:
        has_value = keep & (np.asarray(pc.binary_length(written)) > 0)
        forms = point_zero_forms(written if has_value.all() else written.filter(has_value))
        if forms["with"]:
            forms["without"] -= int((keep & is_like_null(written)).sum())
        self.tally.id_forms.setdefault(role, Counter()).update(forms)
        return without_point_zero(written) if role in self._conventions.float_ids else written

    def _time_cells(self, block: dict[str, pa.Array]) -> tuple[pa.Array, Bools]:
        """The time of each row as the file has it, and whether it is missing."""
        cells = plain_values(time_cells(block))
        kind = cells.type
        is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
        if pa.types.is_temporal(kind) or is_number:
            return cells, np.asarray(pc.is_null(cells, nan_is_null=True))
        cells = self._text(cells)
        return cells, is_like_null(cells) | np.asarray(pc.equal(cells, ""))

    def _note(self, events: pa.RecordBatch) -> None:
        tally = self.tally
        tally.rows["kept"] += len(events)
        tally.units = sorted(self._times.units_seen)
        if len(events):
            times = [*tally.time_range, *pc.min_max(events["time"]).as_py().values()]
            tally.time_range = [min(times), max(times)]
        for role in ("user", "item") if self._nulls is None else ():
            ids = events[role]
            for found in pc.value_counts(ids.filter(is_like_null(ids))).to_pylist():
                tally.like_null[f"{role} {found['values']}"] += found["counts"]


def _user_or_session(ids: Mapping[str, pa.Array]) -> pa.Array:
    """A row with no user belongs to its session, if the log has sessions."""
    if "session" not in ids:
        return ids["user"]
    session = ids["session"]
    user = ids["user"] if "user" in ids else pa.repeat("", len(session))
    by_session = pc.and_(pc.equal(user, ""), pc.not_equal(session, ""))
    return pc.if_else(by_session, pc.binary_join_element_wise(SESSION_PREFIX, session, ""), user)
