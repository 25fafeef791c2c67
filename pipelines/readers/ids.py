"""The forms that one id takes after a data frame or a spreadsheet has saved it: `7.0` or `7` for `007`."""

import re
from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.errors import UserError
from shortlist.core.id_lists import loose_forms

from . import limits
from .cells import all_bytes, as_text, matches, plain_values

_POINT_ZERO = r"^(-?\d+)\.0+$"
_FORMATTED_NUMBER = r"^'?(\d{1,3}([,. '\x{a0}\x{202f}]\d{3})+|\d+)([.,]00?)?$"
"""Such as `1,001`, `1001,0` or `'1001`."""
_SCIENTIFIC = re.compile(r"\d(?:[.,](\d+))?E\+(\d\d)", re.IGNORECASE)


def without_point_zero(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(ids, _POINT_ZERO, r"\1")


def _without_leading_zeros(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(ids, r"^0+(\d+)$", r"\1")


_CHANGES: dict[str, Callable[[pa.Array], pa.Array]] = {
    "leading zeros": _without_leading_zeros,
    "capital letters": pc.utf8_lower,
    "small letters": pc.utf8_upper,
    "marks in their numbers": lambda ids: pc.if_else(
        matches(ids, _FORMATTED_NUMBER), pc.replace_substring_regex(ids, r"[.,]00?$|\D", ""), ids
    ),
    "separate accents": lambda ids: pc.utf8_normalize(ids, "NFC"),
}
"""Features of ids that a program may strip on saving, each with a function that strips it likewise."""


def unwrapped(ids: pa.Array) -> pa.Array:
    """Exports write `="007"` to keep a spreadsheet from reading the id as a number."""
    return pc.replace_substring_regex(ids, r'^="(.*)"$', r"\1") if b"=" in all_bytes(ids) else ids


def check_id_lengths(ids: pa.Array, name: str, path: str) -> None:
    if len(ids) and pc.max(pc.binary_length(ids)).as_py() > limits.ID_BYTES:
        raise UserError(
            f"Column {name} of {path} has an id of over {limits.ID_BYTES:,} bytes, which is the limit; "
            "check that it is the column of ids."
        )


def check_exact(column: pa.Array, ids: pa.Array, name: str, path: str) -> None:
    """Refuses ids that were rounded: stored floats, or texts such as `4.00638E+12`.

    Args:
        column: The ids as the file stores them.
        ids: The same as text.
        name: The column's name, for the message.
        path: The file, for the message.
    """
    column = plain_values(column)
    if pa.types.is_floating(column.type):
        values = np.asarray(column.cast(pa.float64()))
        exact_below = 2.0 ** (np.finfo(f"f{column.type.byte_width}").nmant + 1)
        if len(odd := values[(np.abs(values) > exact_below) | (np.floor(values) < values)]):
            raise UserError(
                f"Column {name} of {path} holds floating-point numbers such as {odd[0]}, which are no "
                "exact ids; export it again as text or whole numbers."
            )
    if b"+" not in all_bytes(ids):
        return
    for text in pc.unique(ids.filter(matches(ids, r"^\d[\d.,]*E\+"))).to_pylist():
        if (parts := _SCIENTIFIC.fullmatch(text)) and len(parts[1] or "") < int(parts[2]):
            raise UserError(
                f"Column {name} of {path} has ids such as {text}, which a spreadsheet has rounded; export "
                "the file again with that column as text, and do not save it from a spreadsheet."
            )


def point_zero_forms(ids: pa.Array) -> Counter[str]:
    """How many of the ids are written as `7.0` is ("with"), and how many are not ("without")."""
    count = int(matches(ids, _POINT_ZERO).sum()) if b"." in all_bytes(ids) else 0
    return +Counter({"with": count, "without": len(ids) - count})


def check_same_forms(samples: Mapping[str, pa.Array], role: str) -> None:
    """Refuses files of which some have lost their ids' leading zeros or letter case, and others have not.

    Args:
        samples: For each file's path, some of its ids.
        role: "user" or "item", for the message.
    """
    if len(samples) < 2:
        return
    paths = list(samples)
    encoded = pa.concat_arrays(list(samples.values())).dictionary_encode()
    ids, id_of_row = encoded.dictionary, np.asarray(encoded.indices)
    file_of_row = np.repeat(np.arange(len(paths)), list(map(len, samples.values())))
    for feature, remove in _CHANGES.items():
        plain_ids = remove(ids)
        has_feature = np.asarray(pc.not_equal(ids, plain_ids))[id_of_row]
        in_file_with_it = np.isin(file_of_row, file_of_row[has_feature])
        if in_file_with_it.all() or not in_file_with_it.any():
            continue
        # If a file has both 007 and 7, they are different ids. So only ids that occur solely in the files
        # without the feature are suspects.
        only_in_others = np.setdiff1d(id_of_row[~in_file_with_it], id_of_row[in_file_with_it])
        twin_of_id = np.asarray(pc.index_in(plain_ids, ids).fill_null(-1))
        rows = np.flatnonzero(has_feature & np.isin(twin_of_id[id_of_row], only_in_others))
        if len(np.unique(id_of_row[rows])) > 1:
            original, twin = id_of_row[rows[0]], twin_of_id[id_of_row[rows[0]]]
            path, twin_path = paths[file_of_row[rows[0]]], paths[file_of_row[np.argmax(id_of_row == twin)]]
            raise UserError(
                f"The {role} {ids[original].as_py()!r} of {path} looks like {ids[twin].as_py()!r} of "
                f"{twin_path}, whose ids have no {feature}; "
                "export the files again with their ids in one form."
            )


def match_ids(ids: pa.Array, known: pa.Array) -> pa.Array:
    """The position of each id in `known`, or null. Neither may have an id twice.

    An id that is not there as written matches one that differs only by a `.0`, leading zeros or letter case,
    provided that no other id on either side differs from them in that way alone.
    """
    exact = pc.index_in(ids, known)
    if not exact.null_count:
        return exact
    loose = pc.index_in(_unique_keys(ids), _unique_keys(known), skip_nulls=True)
    return pc.coalesce(exact, loose)


def _unique_keys(ids: pa.Array) -> pa.Array:
    """Each id in its plainest form; null where several ids have the same."""
    keys = loose_forms(as_text(ids))
    codes = keys.dictionary_encode().indices.to_numpy()
    return pc.if_else(np.bincount(codes)[codes] == 1, keys, None)
