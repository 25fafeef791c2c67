"""Tables in memory, under names that stand where a file's path would."""

import itertools
from typing import Any, Protocol, Self
from weakref import WeakValueDictionary

import pyarrow as pa

from shortlist.core.errors import UserError

_numbers = itertools.count(1)
_named: WeakValueDictionary[str, TableName] = WeakValueDictionary()


class DataFrame(Protocol):
    """A pandas or Polars data frame, or an Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class TableName(str):
    """A name such as `table:1`. The table can be looked up for as long as this object is kept."""

    table: pa.Table

    def __new__(cls, frame: DataFrame) -> Self:
        name = super().__new__(cls, f"table:{next(_numbers)}")
        name.table = _to_arrow(frame)
        _named[str(name)] = name
        return name

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        # Beam pickles the options for every pass, and must not copy the table with them.
        return str, (str(self),)


def is_frame(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__")


def table_named(name: str) -> pa.Table | None:
    """The table of that name, or `None` for a file's path."""
    found = _named.get(name)
    return None if found is None else found.table


def _to_arrow(frame: Any) -> pa.Table:
    try:
        if type(frame).__module__.partition(".")[0] != "pandas":
            return pa.table(frame)
        if any(frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        return pa.table(
            [_pandas_column(column) for _, column in frame.items()], list(map(str, frame.columns))
        )
    except (pa.ArrowException, AttributeError, TypeError) as error:
        raise UserError(
            f"The {type(frame).__name__} cannot be read as a table ({error}); "
            "give a pandas or Polars data frame, or an Arrow table."
        ) from None


def _pandas_column(column: Any) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException, OverflowError:
        # The column mixes types, such as 101 and "A7". Its CSV file would hold their text.
        return pa.array(column.astype("string"), from_pandas=True)
