"""From a block of a file to its usable events, with every row counted as kept or by its fault."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.errors import UserError
from shortlist.pipelines.options import LogOptions

from .conditions import Condition
from .tables import Table, as_text
from .times import TimeReader

SESSION_PREFIX = "session:"
_LIKE_NULL = (
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    "nil",
    "\\n",
    "-",
    "?",
    "unknown",
    "undefined",
)


def where_role(number: int) -> str:
    return f"where {number}"


class RowReader:
    """For one file. `dropped_ids` holds the users and the items to leave out, by role."""

    def __init__(self, table: Table, options: LogOptions, dropped_ids: Mapping[str, pa.Array]) -> None:
        self._table, self._dropped_ids = table, dropped_ids
        self._conditions = [Condition.parse(text) for text in options.where]
        self._nulls = options.null_values
        self.times = TimeReader(options.time_unit, options.time_format if "time" in table.positions else None)
        self.rows: Counter[str] = Counter()
        self.like_null: Counter[str] = Counter()
        """Kept rows by an id that may stand for "none", as `role id`."""

    def events(self, block: pa.RecordBatch) -> pa.RecordBatch:
        """`user`, `item`, `time`, and `order`: the row's number in the file."""
        table, first_row = self._table, self.rows.total()
        user, item = self._text(block, "user"), self._text(block, "item")
        repeats_header = pc.and_(
            pc.equal(user, table.names.get("user", "")), pc.equal(item, table.names["item"])
        )
        keep = np.ones(len(block), bool)

        def drop(reason: str, faulty: pa.Array) -> None:
            self.rows[reason] += int((keep & np.asarray(faulty)).sum())
            keep[np.asarray(faulty)] = False

        drop("header_text", repeats_header)
        for number, condition in enumerate(self._conditions):
            role, passes = where_role(number), np.ones(len(block), bool)
            is_id = table.positions[role] in (table.positions.get("user"), table.positions["item"])
            passes[keep] = condition.holds(self._without_nulls(block[role]).filter(keep), is_id, table.path)
            drop("failed_where", ~passes)
        for role, ids in (("user", user), ("item", item)):
            if len(self._dropped_ids[role]):
                drop(f"listed_{role}", pc.is_in(ids, self._dropped_ids[role]))

        key = user
        if "session" in table.positions:
            session = self._text(block, "session")
            by_session = pc.and_(pc.equal(user, ""), pc.not_equal(session, ""))
            key = pc.if_else(by_session, pc.binary_join_element_wise(SESSION_PREFIX, session, ""), user)
        drop("no_user", pc.equal(key, ""))
        drop("no_item", pc.equal(item, ""))

        time = block["time"] if "time" in table.positions else pa.array(np.zeros(len(block), np.int64))
        if (
            pa.types.is_temporal(time.type)
            or pa.types.is_integer(time.type)
            or pa.types.is_floating(time.type)
        ):
            drop("no_time", pc.is_null(time, nan_is_null=True))
        else:
            time = self._text(block, "time")
            drop("no_time", pc.equal(time, ""))

        self.rows["kept"] += int(keep.sum())
        order, key, item = first_row + np.flatnonzero(keep), key.filter(keep), item.filter(keep)
        if self._nulls is None:
            self._note_like_null(user=key, item=item)
        instants = self.times.read(time.filter(keep), order, table.path)
        return pa.record_batch([key, item, instants, order], ["user", "item", "time", "order"])

    def _without_nulls(self, column: pa.Array) -> pa.Array:
        if not self._nulls:
            return column
        text = pc.utf8_trim_whitespace(column.cast(pa.string()))
        return pc.if_else(pc.is_in(text, pa.array(self._nulls)), "", text)

    def _text(self, block: pa.RecordBatch, role: str) -> pa.Array:
        if role not in self._table.positions:
            return pa.repeat("", len(block))
        try:
            return self._without_nulls(as_text(block[role]))
        except pa.ArrowException:
            raise UserError(
                f"Column {self._table.names[role]} of {self._table.path} holds {block[role].type} values; "
                "store it as text or whole numbers."
            ) from None

    def _note_like_null(self, **columns: pa.Array) -> None:
        spellings = pa.array(
            {form(text) for text in _LIKE_NULL for form in (str, str.upper, str.title)} | {"NaN"}
        )
        for role, ids in columns.items():
            for found in pc.value_counts(ids.filter(pc.is_in(ids, spellings))).to_pylist():
                self.like_null[f"{role} {found['values']}"] += found["counts"]
