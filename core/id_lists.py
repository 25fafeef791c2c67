"""Files that list ids: the blocklist, and the users or items to drop.

A line may be one id, or a table row whose first cell is the id. An id may itself contain a comma, so the file
alone cannot show which. This module therefore returns whole lines, and the caller decides by matching them
against the ids that it knows.
"""

import csv
import json
import re
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from .column_names import USUAL_NAMES, plain
from .errors import UserError
from .text import read_text

type Role = Literal["user", "item"]

_QUOTED_LATER_CELL = re.compile(r'(?<=[,;\t])"(?:[^"]++|"")*+"(?![^,;\t\r\n])')
"""A quoted cell after a row's first one. It may be a free-text comment that spans several lines."""
_HEADER_LINES = 20
_LONGEST_LINE = 100_000
"""Characters that a row is parsed up to, which is within the `csv` module's limit for a cell."""


def read_id_lines(path: Path, role: Role = "item", column: str | None = None) -> list[str]:
    """The list's lines, without blank ones, padding or a header.

    Args:
        path: One id a line, ids with commas between them, a table, a JSON array, or JSON Lines.
        role: Whose ids they are, which decides the column that is taken from a table.
        column: The name of that column, if it may be an unusual one.
    """
    # Files that were joined end to end keep their byte-order marks.
    text = read_text(path).replace("\ufeff", "")
    if "\0" in text:
        raise UserError(f"{path} is not a text file; save it as plain text or CSV, with one id a line.")
    unwrapped = _QUOTED_LATER_CELL.sub(lambda cell: re.sub(r"[\r\n]+", " ", cell[0]), text)
    lines = [line for line in map(str.strip, re.split(r"[\r\n]", unwrapped)) if line.strip(",;\t ")]
    names = [*([plain(column)] if column else []), *USUAL_NAMES[role].split(), "id"]
    if (records := _json_records(text, lines)) is not None:
        return [_id_in_record(record, names, path) for record in records]

    rows = [cells(line) for line in lines]
    for number, row in enumerate(rows[:_HEADER_LINES]):
        header = [plain(cell).removesuffix("s") for cell in row]
        name = next((name for name in names if name.removesuffix("s") in header), None)
        # A row such as `501,customer` is no header.
        if name and not re.search(r"\d", row[0].removeprefix("Unnamed: 0")):
            # Lines above the header that look like a title or a comment are dropped. The others are kept as
            # ids, in case the line that was taken for a header is itself an id.
            above = [line for line in lines[:number] if " " not in line and not line.startswith("#")]
            position, body = header.index(name.removesuffix("s")), slice(number + 1, None)
            if name == "id" and position == 0:
                # A first column named just `id` may number something else, such as support tickets. So whole
                # lines are returned, and the caller checks their other cells too.
                return above + lines[body]
            pairs = zip(lines[body], rows[body], strict=True)
            listed = (row[position] if len(row) > max(position, 1) else line for line, row in pairs)
            return above + [line for line in listed if line]
    if len(rows) == 1:
        return list(dict.fromkeys(filter(None, [*lines, *rows[0]])))
    return lines


def cells(line: str) -> list[str]:
    """A line as a row, split at the first kind of separator that stands outside quotes."""
    separator = re.search(r"[,;\t]", re.sub(r'^"(?:[^"]|"")*"', "", line))
    delimiter = separator[0] if separator else ","
    if '"' not in line or len(line) > _LONGEST_LINE:
        return [cell.strip() for cell in line.split(delimiter)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def words(line: str) -> list[str]:
    """Everything in a line that could be an id by itself: its cells, and the words in them."""
    return list(dict.fromkeys(filter(None, [*cells(line), *re.split(r"""[\s,;|"'\[\](){}]+""", line)])))


def loose_forms(ids: pa.Array) -> pa.Array:
    """Ids without what spreadsheets and data frames change: letter case, leading zeros and a final `.0`."""
    text = pc.utf8_lower(pc.utf8_normalize(ids, "NFKC"))
    return pc.replace_substring_regex(text, r"^'?(-?)0*(\d+)(?:[.,]0+)?$", r"\1\2")


def _json_records(text: str, lines: list[str]) -> list[object] | None:
    """The elements of a JSON array, or of the only array in an object, or the objects of JSON Lines."""
    if not text.lstrip().startswith(("[", "{")):
        return None
    for document in (text, f"[{','.join(lines)}]"):
        try:
            # Numbers stay text, as they were written.
            value = json.loads(document, parse_int=str, parse_float=str)
        except ValueError, RecursionError:
            continue
        if isinstance(value, list):
            return value
        arrays = [each for each in value.values() if isinstance(each, list)]
        return arrays[0] if len(arrays) == 1 else [value]
    return None


def _id_in_record(record: object, names: list[str], path: Path) -> str:
    if isinstance(record, dict):
        fields = {plain(key): value for key, value in record.items()}
        record = next((fields[name] for name in names if name in fields), record)
    if not isinstance(record, str):
        raise UserError(f"{path} holds {json.dumps(record)[:60]}, which is no id; write one id a line.")
    return record.strip()
