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
_SCIENTIFIC = re.compile(r"\d(?:[.,](\d+))?E\+(\d\d)", re.IGNORECASE)


def without_point_zero(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(ids, _POINT_ZERO, r"\1")


def _without_leading_zeros(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(ids, r"^0+(\d+)$", r"\1")


_CHANGES: dict[str, Callable[[pa.Array], pa.Array]] = {
    "leading zeros": _without_leading_zeros,
    "capital letters": pc.utf8_lower,
    "small letters": pc.utf8_upper,
    "separate accents": lambda ids: pc.utf8_normalize(ids, "NFC"),
}
"""By what a program may have removed from a file's ids, the function that removes it."""


def check_ids(column: pa.Array, name: str, path: str) -> None:
    """Refuses stored numbers that cannot be exact ids."""
    column = plain_values(column)
    if pa.types.is_floating(column.type):
        values = np.asarray(column.cast(pa.float64()))
        exact_below = 2.0 ** (np.finfo(f"f{column.type.byte_width}").nmant + 1)
        if len(odd := values[(np.abs(values) > exact_below) | (np.floor(values) < values)]):
            raise UserError(
                f"Column {name} of {path} holds floating-point numbers such as {odd[0]}, which are no "
                "exact ids; export it again as text or whole numbers."
            )


def check_id_texts(ids: pa.Array, name: str, path: str) -> None:
    """Refuses ids that are too long, or that a spreadsheet has rounded to the likes of `4.00638E+12`."""
    if len(ids) and pc.max(pc.binary_length(ids)).as_py() > limits.ID_BYTES:
        raise UserError(
            f"Column {name} of {path} has an id of over {limits.ID_BYTES:,} bytes, which is the limit; "
            "check that it is the column of ids."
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
    for feature, remove in _CHANGES.items() if len(samples) > 1 else ():
        changed: dict[str, tuple[str, str]] = {}
        unchanged: dict[str, str] = {}
        intact: set[str] = set()
        for path, sample in samples.items():
            ids = pc.unique(sample)
            pairs = dict(zip(ids.to_pylist(), remove(ids).to_pylist(), strict=True))
            if all(before == after for before, after in pairs.items()):
                unchanged |= dict.fromkeys(pairs, path)
            else:
                intact.update(pairs)
                changed |= {after: (before, path) for before, after in pairs.items() if before != after}
        if len(twins := sorted((changed.keys() & unchanged.keys()) - intact)) > 1:
            before, path = changed[twins[0]]
            raise UserError(
                f"The {role} {before!r} of {path} looks like {twins[0]!r} of {unchanged[twins[0]]}, "
                f"whose ids have no {feature}; export the files again with their ids in one form."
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
