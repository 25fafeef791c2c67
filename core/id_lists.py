"""Files that list ids, one a line, such as a blocklist."""

import csv
import re
from pathlib import Path

from .errors import UserError

_ID_NAME = re.compile(r'[" ]*((item|user|product|customer|movie)?[ _-]?id|item|user|sku)[" ]*', re.IGNORECASE)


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
    lines = [line for line in map(str.strip, text.split("\n")) if line]
    named = [bool(_ID_NAME.fullmatch(cell)) for cell in re.split(r"[,;\t]", "".join(lines[:1]))]
    if any(named) and not named[0]:
        raise UserError(f"The header of {path} has its ids in a later column; move them to the first.")
    return lines


def first_cell(line: str) -> str:
    """The id in a line that a spreadsheet has saved as a row."""
    separator = re.search(r"[,;\t]", re.sub(r'^"(?:[^"]|"")*"', "", line))
    return next(csv.reader([line[:65_536]], delimiter=separator[0] if separator else ","))[0].strip()
