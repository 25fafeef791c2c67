"""Excel and OpenDocument workbooks, as the CSV text of each sheet.

Calamine holds every cell between a sheet's corners, and aborts the process when memory runs out. A workbook
of a few kilobytes can ask for terabytes, so this file runs as a program of its own, under limits.
"""

import csv
import io
import json
import resource
import subprocess
import sys
from contextlib import suppress
from typing import IO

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
        cause = done.stderr.decode(errors="replace").strip()[:200]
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


def _main() -> None:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    with suppress(ValueError, OSError):  # macOS does not let this limit be set.
        resource.setrlimit(resource.RLIMIT_AS, (limits.WORKBOOK_MEMORY_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sheets = {}
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
        for sheet in workbook.sheets_metadata:
            cells = workbook.get_sheet_by_name(sheet.name)
            if sheet.visible == SheetVisibleEnum.Visible and cells.height:
                text = io.StringIO()
                rows = (row for row in cells.iter_rows() if any(cell != "" for cell in row))
                csv.writer(text).writerows(map(_cell, row) for row in rows)
                sheets[sheet.name] = text.getvalue()
    except CalamineError as error:
        print(error, file=sys.stderr)
        sys.exit(_UNREADABLE)
    json.dump(sheets, sys.stdout)


if __name__ == "__main__":
    _main()
