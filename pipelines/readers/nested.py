"""Fields inside other fields, and rows that hold a list of events."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.errors import UserError

type FieldPath = tuple[str, ...]
"""The keys that lead to a field. Lists on the way have no key."""


def name_of(path: FieldPath) -> str:
    """Such as `properties.product_id`. MongoDB's wrappers, such as `$date`, are no part of a name."""
    return ".".join([path[0], *(key for key in path[1:] if not key.startswith("$"))])


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def field_paths(fields: Sequence[pa.Field], above: FieldPath = ()) -> Iterator[FieldPath]:
    for field in fields:
        kind = field.type
        while is_list(kind):
            kind = kind.value_type
        if pa.types.is_struct(kind):
            yield from field_paths(list(kind), (*above, field.name))
        else:
            yield (*above, field.name)


def field_at(column: pa.Array, path: FieldPath) -> pa.Array:
    """The field at `path` inside a column. If there are lists on the way, one flat list for each row."""
    if is_list(column.type):
        offsets = np.append(0, np.cumsum(lengths_of(column)))
        values = field_at(column.flatten(), path)
        if is_list(values.type):
            offsets, values = values.offsets.to_numpy()[offsets], values.values
        return pa.LargeListArray.from_arrays(offsets, values)
    return field_at(pc.struct_field(column, [path[0]]), path[1:]) if path else column


def lengths_of(lists: pa.Array) -> np.typing.NDArray[np.int64]:
    return np.asarray(pc.list_value_length(lists).fill_null(0), np.int64)


def one_row_per_event(columns: Sequence[pa.Array], path: str) -> list[pa.Array]:
    """Gives each element of the lists a row, and repeats the other columns. An empty list gets one too."""
    lengths = [lengths_of(column) if is_list(column.type) else None for column in columns]
    present = [each for each in lengths if each is not None]
    if not present:
        return list(columns)
    longest = np.max(present, axis=0)
    if any(((each != longest) & (each > 0)).any() for each in present):
        raise UserError(f"{path} has lists of different lengths in one row; write one event a row.")
    counts = np.maximum(longest, 1)
    rows = np.repeat(np.arange(len(counts)), counts)
    places = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    return [
        column.take(rows)
        if each is None
        else column.flatten().take(pa.array((np.cumsum(each) - each)[rows] + places, mask=each[rows] == 0))
        for column, each in zip(columns, lengths, strict=True)
    ]
