"""The file of items that no list may hold."""

import logging
import time
from itertools import compress, zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.errors import UserError
from shortlist.core.id_lists import cells, loose_forms, read_id_lines
from shortlist.core.vocabulary import Vocabulary

from .retrieval.filters import Allowed
from .stamps import stamp_of

logger = logging.getLogger(__name__)

SETTLE_SECONDS = 3


def unblocked(lines: list[str], vocabulary: Vocabulary) -> Allowed:
    """The items that the lines of a blocklist leave free to be listed."""
    indices = vocabulary.lookup(lines)
    rows = [cells(line) for line, index in zip(lines, indices, strict=True) if index < 0]
    named = [row[0] for row in rows] + _ids_in_later_cells(rows, vocabulary)
    mask = np.ones(len(vocabulary) + 1, bool)
    mask[indices + vocabulary.lookup(named)] = False

    # Only an id that matches no item exactly is tried without its case, leading zeros or `.0`.
    if unmatched := [text for text, index in zip(named, vocabulary.lookup(named), strict=True) if index < 0]:
        listed, known = loose_forms(pa.array(unmatched)), loose_forms(vocabulary.item_ids)
        mask[:-1] &= ~np.asarray(pc.is_in(known, listed))
        if unknown := list(compress(unmatched, ~np.asarray(pc.is_in(listed, known)))):
            logger.warning(
                "%d ids of the blocklist name no known item, such as %r", len(unknown), unknown[0][:60]
            )
    return Allowed(mask[:-1])


def _ids_in_later_cells(rows: list[list[str]], vocabulary: Vocabulary) -> list[str]:
    """The items that a table with no header names after its first column.

    A number there may be a stock level that happens to be an id too. So it counts only in a column of
    distinct values, most of which are ids.
    """
    ids = []
    if all(len(row) == 1 for row in rows):
        rows = [["", *row[0].split()] for row in rows if " " in row[0]]
    for column in list(zip_longest(*rows, fillvalue=""))[1:]:
        filled = list(filter(None, column))
        known = [text for text, index in zip(filled, vocabulary.lookup(filled), strict=True) if index >= 0]
        lists_ids = len(set(filled)) == len(filled) < 2 * len(known)
        ids += [text for text in known if lists_ids or not text.isdecimal()]
    return ids


class WatchedBlocklist:
    """Follows a blocklist file. A new line takes effect at once.

    A removed line does only once the file has been unchanged for a while. Otherwise a writer that empties the
    file and fills it again would unblock every item in between.
    """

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
