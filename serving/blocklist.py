"""The file of items that no list may hold."""

import csv
import logging
import re
import time
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.vocabulary import Vocabulary
from .retriever import Allowed
from .stamps import stamp_of

logger = logging.getLogger(__name__)

SETTLE_SECONDS = 3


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


class WatchedBlocklist:
    """A new line counts at once. A line is dropped only when the file has stood still for a while, so that
    the file's being rewritten in place unblocks nothing."""

    def __init__(self, path: Path) -> None:
        self._path, self._stamp, self._complaint = path, stamp_of(path), ""
        self.lines = self._in_file = read_blocklist(path)
        self._changed_at = time.monotonic()

    def poll(self) -> bool:
        """Whether `lines` changed."""
        before = self.lines
        if (stamp := stamp_of(self._path)) != self._stamp:
            self._changed_at = time.monotonic()
            try:
                self._in_file = read_blocklist(self._path)
            except UserError as error:
                if str(error) != self._complaint:
                    logger.warning("Keeping the last blocklist. %s", error)
                self._complaint = str(error)
                return False
            self._stamp, self._complaint = stamp, ""
            self.lines = list(dict.fromkeys([*before, *self._in_file]))
        elif time.monotonic() - self._changed_at > SETTLE_SECONDS:
            self.lines = self._in_file
        return self.lines is not before and self.lines != before
