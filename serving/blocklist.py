"""The file of items that no list may hold."""

import logging
import time
from pathlib import Path

import numpy as np

from shortlist.core.errors import UserError
from shortlist.core.id_lists import first_cell, read_id_lines
from shortlist.core.vocabulary import Vocabulary

from .retrieval.filters import Allowed
from .stamps import stamp_of

logger = logging.getLogger(__name__)

SETTLE_SECONDS = 3


def unblocked(lines: list[str], vocabulary: Vocabulary) -> Allowed:
    """A line is an item's id, or else a row whose first cell is one, as a spreadsheet saves it."""
    blocked = [
        index if index >= 0 else vocabulary.lookup([first_cell(line)])[0]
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
        self.lines = self._in_file = read_id_lines(path)
        self._changed_at = time.monotonic()

    def poll(self) -> bool:
        """Whether `lines` changed."""
        before = self.lines
        if (stamp := stamp_of(self._path)) != self._stamp:
            self._changed_at = time.monotonic()
            try:
                self._in_file = read_id_lines(self._path)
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
