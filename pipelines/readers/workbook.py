"""Excel and OpenDocument workbooks, as the CSV text of each sheet.

Calamine holds every cell of a sheet, and aborts the process when memory runs out. A small workbook can repeat
a long text in millions of cells, so this file runs as a program of its own, under limits.
"""

import csv
import io
import json
import resource
import subprocess
import sys
from contextlib import suppress
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

from shortlist.core.errors import UserError

from . import limits

_EXACT_BELOW = 1e15
"""A spreadsheet keeps 15 digits of a number."""
_UNREADABLE = 3


def read_sheets(path: str, file: IO[bytes]) -> dict[str, bytes]:
    """The visible sheets that are not empty, by name."""
    command = [sys.executable, "-P", "-m", __name__]
    try:
        done = subprocess.run(
            command, input=file.read(), capture_output=True, timeout=limits.WORKBOOK_SECONDS
        )
    except subprocess.TimeoutExpired:
        done = None
    if done and done.returncode == _UNREADABLE:
        cause = done.stdout.decode(errors="replace").strip()[:200]
        raise UserError(f"{path} cannot be read ({cause}); save it again, or save its sheet as CSV.")
    if not done or done.returncode:
        raise UserError(
            f"{path} needs over {limits.WORKBOOK_MEMORY_BYTES >> 30} GB or {limits.WORKBOOK_SECONDS} "
            "seconds to open, which is the limit for a workbook; save its sheet as CSV."
        )
    return {name: text.encode() for name, text in json.loads(done.stdout).items()}


def _cell(value: object) -> object:
    if isinstance(value, float) and value.is_integer():
        # A longer number is written as the spreadsheet shows it, so that it cannot pass for an exact id.
        return int(value) if abs(value) < _EXACT_BELOW else f"{value:.14E}"
    return value


def _as_csv(sheet: Any) -> str:
    rows = sheet.to_python(skip_empty_area=False)
    # A cell that is merged over several rows, such as the customer of an order's lines, is meant for each.
    with suppress(MergedCellsNotSupported):
        for (top, column), (bottom, _) in sheet.merged_cell_ranges:
            for row in rows[top + 1 : bottom + 1] if column < len(rows[0]) else ():
                row[column] = rows[top][column]
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows if any(cell != "" for cell in row))
    return text.getvalue()


def _main() -> None:
    with suppress(ValueError, OSError):  # macOS does not let this limit be set.
        resource.setrlimit(resource.RLIMIT_AS, (limits.WORKBOOK_MEMORY_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in names)
        texts = {sheet.name: _as_csv(sheet) for sheet in sheets if sheet.height}
    except CalamineError as error:
        print(error)
        sys.exit(_UNREADABLE)
    json.dump(texts, sys.stdout)


if __name__ == "__main__":
    _main()
