"""Rows that undo a purchase: they say nothing good about the item, and must not count as events."""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from shortlist.core.arrays import Bools
from shortlist.core.column_names import plain

from .cells import as_text, matches
from .columns import words
from .numbers import read_numbers
from .tables import Table

RETURN_ROLES = ("return quantity", "return type", "return flag")

_QUANTITY_WORDS = {"quantity", "qty", "units", "menge"}
_AMOUNT_WORDS = {"amount", "total", "price", "revenue", "sales"}
# A negative discount or stock level is no return.
_OTHER_WORDS = {
    "discount",
    "tax",
    "shipping",
    "stock",
    "inventory",
    "available",
    "change",
    "margin",
    "profit",
}
_TYPE_NAMES = (
    "eventtype event eventname transactiontype action behavior behaviour ordertype type orderstatus status"
)
_FLAG_NAMES = ("isreturn", "isreturned", "return", "returned", "isrefund", "isrefunded", "refunded")
_RETURN_TYPE = r"^((order|item|product)[ _-]?)?(return|refund|cancel)(s|ed|led|lation)?$"
_TRUE = r"^(1(\.0)?|true|t|yes|y)$"


def find_return_columns(
    table: Table, sample: Mapping[int, pa.Array], chosen: Collection[int]
) -> dict[str, int]:
    """The columns that would show a return, by role.

    Args:
        table: The file.
        sample: Its first rows, by position.
        chosen: The columns whose wanted values the user has named with --where, returns or not.
    """
    names = {at: table.header[at].rpartition(".")[2] for at in sample}
    counted = {
        at: set(words(name)) for at, name in names.items() if not _OTHER_WORDS.intersection(words(name))
    }
    quantities = [
        at for at, parts in counted.items() if parts & _QUANTITY_WORDS and not parts & {"return", "returned"}
    ]
    # A bank writes every purchase as a negative amount.
    amounts = [
        at
        for at, parts in counted.items()
        if parts & _AMOUNT_WORDS
        and 2 * is_return("return quantity", as_text(sample[at])).sum() <= len(sample[at])
    ]
    types = [at for name in _TYPE_NAMES.split() for at in names if plain(names[at]) == name]
    flags = [at for at, name in names.items() if plain(name) in _FLAG_NAMES]
    found = zip(RETURN_ROLES, (quantities or amounts, types, flags), strict=True)
    return {role: columns[0] for role, columns in found if columns and columns[0] not in chosen}


def is_return(role: str, column: pa.Array) -> Bools:
    """Which cells of the column with this role mark a return."""
    if role == "return quantity" and (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return np.asarray(column) < 0
    distinct = (column if column.type == pa.string() else as_text(column)).dictionary_encode("encode")
    cells = as_text(distinct.dictionary)
    if role == "return quantity":
        marked = read_numbers(cells)[0] < 0
    else:
        marked = matches(cells, _RETURN_TYPE if role == "return type" else _TRUE)
    return marked[np.asarray(distinct.indices)]
