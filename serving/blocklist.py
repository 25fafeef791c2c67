"""The file of items that no list may hold."""

import csv
import logging
import re
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.vocabulary import Vocabulary
from .retriever import Allowed

logger = logging.getLogger(__name__)


def read_blocklist(path: Path) -> list[str]:
    """The file's lines that are not blank, without their padding."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise UserError(f"The blocklist {path} cannot be read ({error.strerror}); check the path.") from None
    if "\0" in text:
        raise UserError(f"The blocklist {path} is not UTF-8 text; save it as that, with one item id a line.")
    return [line for line in map(str.strip, text.split("\n")) if line]


def _first_cell(line: str) -> str:
    separator = re.search(r"[,;\t]", re.sub(r'^"(?:[^"]|"")*"', "", line))
    return next(csv.reader([line[:65_536]], delimiter=separator[0] if separator else ","))[0].strip()


def unblocked(lines: list[str], vocabulary: Vocabulary) -> Allowed:
    """A line is an item's id, or else a row whose first cell is one, as a spreadsheet saves it."""
    blocked = [
        index if index >= 0 else vocabulary.lookup([_first_cell(line)])[0]
        for line, index in zip(lines, vocabulary.lookup(lines), strict=True)
    ]
    mask = np.ones(len(vocabulary) + 1, bool)
    mask[blocked] = False
    if unknown := blocked.count(-1):
        example = lines[blocked.index(-1)][:60]
        logger.warning(
            "%d of the blocklist's %d lines name no known item, such as %r", unknown, len(lines), example
        )
    return Allowed(mask[:-1])
