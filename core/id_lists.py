"""Files that list ids, one a line, such as a blocklist."""

import csv
import re
from pathlib import Path

from .errors import UserError


def read_id_lines(path: Path) -> list[str]:
    """The file's lines that are not blank, without their padding."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise UserError(f"{path} cannot be read ({error.strerror}); check the path.") from None
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text; save it as that, with one id a line.")
    return [line for line in map(str.strip, text.split("\n")) if line]


def first_cell(line: str) -> str:
    """The id in a line that a spreadsheet has saved as a row."""
    separator = re.search(r"[,;\t]", re.sub(r'^"(?:[^"]|"")*"', "", line))
    return next(csv.reader([line[:65_536]], delimiter=separator[0] if separator else ","))[0].strip()
