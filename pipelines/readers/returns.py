"""Rows that undo a purchase: they say nothing good about the item, and must not count as events."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from shortlist.core.arrays import Bools

from .cells import all_bytes, as_text, matches
from .columns import words
from .conditions import Condition
from .numbers import read_numbers
from .tables import Table

RETURN_ROLE = "return "
"""The start of each role that may show a return. The kind of column follows, and then its position."""

# These match a column's words, joined by spaces.
_QUANTITY = re.compile(r"\b(quantit|qty|units|menge|anzahl|cantidad|aantal)")
_AMOUNT = re.compile(r"\b(amount|total|revenue|sales)\b")
_PRICE = re.compile(r"\bprice\b")
_NO_SALE = re.compile(
    r"\b(discount|tax|shipping|stock|inventory|available|change|margin|profit|return|refund)"
)
_TYPE = re.compile(
    r"((event|transaction|order|line|action|behaviou?r|financial|payment) ?)?(type|status|state)"
    r"|event( ?name)?|action|behaviou?r"
)
_FLAG = re.compile(r"(is ?)?(return|refund|cancel)(ed|led)?")
# These match a cell.
_RETURN_TYPE = r"^((order|item|product|purchase|sales?)[ _-]?)?(return|refund|cancel|void)(s|ed|led|lation)?$"
_TRUE = r"^(1(\.0)?|true|t|yes|y)$"
_MINUS_SIGNS = (b"-", b"(", "\N{MINUS SIGN}".encode())


def find_return_columns(
    table: Table, sample: Mapping[int, pa.Array], conditions: Mapping[str, Condition]
) -> dict[str, int]:
    """The columns that would show a return, by role. None if --where asks for returns.

    Args:
        table: The file.
        sample: Its first rows, by position.
        conditions: Those of --where, by the role of their column.
    """
    names = {at: " ".join(words(table.header[at].rpartition(".")[2])) for at in sample}

    def first_number(pattern: re.Pattern[str]) -> list[int]:
        found = [at for at, name in names.items() if pattern.search(name) and not _NO_SALE.search(name)]
        # An amount or price that is mostly negative does not mark returns: a bank's export writes every
        # purchase that way.
        usual = [
            at
            for at in found
            if pattern is _QUANTITY or 2 * _is_negative(sample[at]).sum() <= len(sample[at])
        ]
        return usual[:1]

    # A price comes last, because -1 may stand for an unknown one.
    kinds = dict.fromkeys(first_number(_QUANTITY) + first_number(_AMOUNT) or first_number(_PRICE), "number")
    kinds |= {at: "type" for at, name in names.items() if _TYPE.fullmatch(name)}
    kinds |= {at: "flag" for at, name in names.items() if _FLAG.fullmatch(name)}
    roles = {at: f"{RETURN_ROLE}{kind} {at}" for at, kind in kinds.items()}
    for role, condition in conditions.items():
        if table.positions[role] in roles and _asks_for_returns(condition, roles[table.positions[role]]):
            return {}
    return {role: at for at, role in roles.items()}


def _asks_for_returns(condition: Condition, role: str) -> bool:
    if condition.operator in ("=", "=="):
        return bool(is_return(role, pa.array(condition.values)).any())
    return condition.operator[0] == "<" and float(condition.values[0]) <= 0


def is_return(role: str, column: pa.Array) -> Bools:
    """Which cells of the column with this role mark a return."""
    kind = role.split()[1]
    if kind == "number":
        return _is_negative(column)
    cells, indices = _distinct(column)
    return matches(cells, _RETURN_TYPE if kind == "type" else _TRUE)[indices]


def _is_negative(column: pa.Array) -> Bools:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return np.asarray(column) < 0
    if column.type == pa.string() and not any(sign in all_bytes(column) for sign in _MINUS_SIGNS):
        return np.zeros(len(column), bool)
    cells, indices = _distinct(column)
    return (read_numbers(cells)[0] < 0)[indices]


def _distinct(column: pa.Array) -> tuple[pa.Array, np.typing.NDArray[np.int32]]:
    """The distinct cells as text, and each row's index among them."""
    encoded = (column if column.type == pa.string() else as_text(column)).dictionary_encode("encode")
    return as_text(encoded.dictionary), np.asarray(encoded.indices)
