"""The cells of a column as text, whatever type their file gives them."""

import uuid

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Bools

_NULL_WORDS = r"na n/a #n/a #value! #ref! #div/0! <na> nan null none nil \n - ? unknown undefined"
_LETTER_CASES = (str.lower, str.upper, str.title)
LIKE_NULL = sorted({case(word) for word in _NULL_WORDS.split() for case in _LETTER_CASES} | {"NaN", "NaT"})
"""What programs and people write in a cell that has no value."""


def plain_values(column: pa.Array) -> pa.Array:
    """The column without dictionary encoding, as pandas and Polars store categories."""
    if not pa.types.is_dictionary(column.type):
        return column
    values = column.dictionary
    return (values.cast(pa.string()) if pa.types.is_string_view(values.type) else values).take(column.indices)


def as_text(column: pa.Array) -> pa.Array:
    """Cells as text with no padding, and "" where one is empty. A stored whole number has no point."""
    column = plain_values(column)
    if pa.types.is_integer(column.type):
        return _without_nulls(column.cast(pa.string()))
    if pa.types.is_floating(column.type):
        # A data frame stores a column of whole numbers as floats once one of them is missing.
        column = pc.if_else(pc.is_nan(column), None, column.cast(pa.float64()))
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less_equal(pc.abs(column), 2.0**53))
        digits = pc.if_else(whole, column, None).cast(pa.int64()).cast(pa.string())
        column = (
            digits
            if digits.null_count == column.null_count
            else pc.coalesce(digits, column.cast(pa.string()))
        )
    elif pa.types.is_decimal(column.type):
        column = pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$|^(0)E-\d+$", r"\1")
    elif column.type in (pa.uuid(), pa.binary(16)):
        cells = getattr(column, "storage", column).to_pylist()
        column = pa.array([cell and str(uuid.UUID(bytes=cell)) for cell in cells], pa.string())
    column = column.cast(pa.string())
    return _without_nulls(column if all_bytes(column).isalnum() else pc.utf8_trim_whitespace(column))


def _without_nulls(texts: pa.Array) -> pa.Array:
    return texts.fill_null("") if texts.null_count else texts


def all_bytes(texts: pa.Array) -> bytes:
    """All the cells' bytes as one string, for a cheap test that can avoid a slow one on each cell.

    For a slice of an array, this returns the bytes of the whole underlying array.
    """
    return bytes(texts.buffers()[2] or b"")


def is_like_null(texts: pa.Array) -> Bools:
    """Which cells hold a word such as NA or null."""
    if all_bytes(texts).isdigit():
        return np.zeros(len(texts), bool)
    return np.asarray(pc.is_in(texts, pa.array(LIKE_NULL)))


def matches(texts: pa.Array, pattern: str) -> Bools:
    """Which cells have a match of the regular expression, in any letter case."""
    return np.asarray(pc.match_substring_regex(texts, pattern, ignore_case=True))


def filled(texts: pa.Array) -> pa.Array:
    """The cells that have a value."""
    return texts.filter(pc.invert(pc.is_in(texts, pa.array(["", *LIKE_NULL]))))
