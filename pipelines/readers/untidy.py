"""Rewriting the rows that Arrow's CSV reader would refuse or misread: stray quotes, or the wrong width.

Regular expressions skip over the standard rows, so only the others pass through Python.
"""

import re
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.errors import UserError

MOST_NOTES = 20
"""Lines with no separator, such as a footer, that a file may have."""
_QUOTED = rb'"(?:[^"]++|"")*+"'
_QUOTED_WITH_BACKSLASHES = rb'"(?:[^"\\\r\n]++|\\.)*+"'
"""Spark and MySQL write a quote inside a cell with a backslash before it, and do not double it."""
_LINE = re.compile(rb"[^\r\n]+")
_LINE_END = re.compile(rb"[\r\n]|\Z")
_LINES_COMPARED = 50


class RowTidier:
    """For the rows of one file.

    Args:
        path: The file, for messages.
        separator: One byte.
        quoting: Whether a quote may enclose a cell.
        width: The number of columns.
        needed: The cells that a row must have; it may leave out the later ones.
    """

    def __init__(self, path: str, separator: bytes, quoting: bool, width: int = 1, needed: int = 1) -> None:
        self._path, self._separator, self._quoting = path, separator, quoting
        self._width, self._needed, self._notes = width, needed, 0
        mark = rb"\x%02x" % separator[0]
        self._plain_cell = re.compile(rb"[^%s\r\n]*+" % mark)
        whole_cell = rb" *+(%%s) *+(?=[%s\r\n]|\Z)" % mark
        self._quoted_cell = re.compile(whole_cell % _QUOTED)
        self._backslash_cell = re.compile(whole_cell % _QUOTED_WITH_BACKSLASHES)
        self._open_cell = re.compile(rb' *+"(?:[^"]++|"")*+\Z')
        cell = self._plain_cell.pattern
        if quoting:
            cell = rb'(?:"(?:[^"\r\n]++|"")*+"|(?! *")%s)' % cell
        self._standard_rows = re.compile(rb"(?:%s(?:%s%s){%d}[\r\n]++)*+" % (cell, mark, cell, width - 1))
        standard_cell = rb'(?:"(?:[^"\r\n]|"")*"| *(?:[^ "%s\r\n][^%s\r\n]*)?)' % (mark, mark)
        self._standard_quotes = (rb"\A(?:%s[%s\r\n])*\z" % (standard_cell, mark)).decode()

    def has_standard_quotes(self, text: bytes) -> bool:
        """Whether every quoted cell closes on its own line, right before a separator."""
        if not self._quoting or b'"' not in text:
            return True
        whole = pa.array([text], pa.large_binary())
        return bool(pc.match_substring_regex(whole, self._standard_quotes)[0].as_py())

    def tidy(self, text: bytes, is_last: bool) -> tuple[bytes, bytes]:
        """The rows of `text` as standard CSV, and any last row that continues in the next chunk."""
        pieces, position = [], 0
        while position < len(text):
            end = _end_of(self._standard_rows, text, position)
            pieces.append(text[position:end])
            if end == len(text):
                break
            cells, position = self.split_row(text, end, is_last)
            if not cells:
                return b"".join(pieces), text[end:]
            pieces.append(self._standard_row(cells, text[end:position]))
        return b"".join(pieces), b""

    def split_row(self, text: bytes, start: int = 0, is_last: bool = True) -> tuple[list[bytes], int]:
        """The cells of the row at `start`, and where the next row starts. No cells if the row is unfinished.

        A quote that does not enclose a whole cell is an ordinary character.
        """
        cells: list[bytes] = []
        position = start
        while True:
            quoted = self._quoting and self._quoted_cell.match(text, position)
            if quoted and not self._spans_real_rows(text, start, quoted, len(cells)):
                cells.append(quoted[1][1:-1].replace(b'""', b'"'))
                end = quoted.end()
            elif self._quoting and (quoted := self._backslash_cell.match(text, position)):
                cells.append(re.sub(rb'\\(["\\])', rb"\1", quoted[1][1:-1]))
                end = quoted.end()
            elif self._quoting and not is_last and self._open_cell.match(text, position):
                return [], start
            else:
                end = _end_of(self._plain_cell, text, position)
                cells.append(text[position:end])
            position = end + 1
            if text[end:position] != self._separator:
                return cells, position

    def _spans_real_rows(self, text: bytes, row_start: int, quoted: re.Match[bytes], column: int) -> bool:
        """Whether a quoted cell of several lines is really two stray quotes with rows between them.

        It is if its first line is a whole row, and most of the other lines look like that one.
        """
        if b"\n" not in quoted[1] and b"\r" not in quoted[1]:
            return False
        found = _LINE.finditer(text, row_start, _end_of(_LINE_END, text, quoted.end()))
        first, *others = (self.split_row(line[0])[0] for line in islice(found, _LINES_COMPARED))
        if len(first) != self._width:
            return False
        alike = sum(
            len(cells) == self._width
            and _looks_like_prose(cells) <= _looks_like_prose(first)
            and any(_shape(cells[at]) == _shape(first[at]) for at in range(self._width) if at != column)
            for cells in others
        )
        # The closing quote of a real cell ends the text's last line, which is seldom a whole row.
        ends_in_a_row = bool(others) and len(others[-1]) == self._width
        return 2 * alike + ends_in_a_row > len(others)

    def _standard_row(self, cells: list[bytes], line: bytes) -> bytes:
        if len(cells) != self._width and not b"".join(cells).strip():
            return b""
        if len(cells) == 1 < self._width and self._notes < MOST_NOTES:
            # It becomes an empty row, and so is counted among the dropped ones.
            self._notes, cells = self._notes + 1, []
        elif len(cells) < self._needed or b"".join(cells[self._width :]).strip():
            shown = line.replace(b"\x1f", b" ").decode(errors="replace").strip()[:80]
            raise UserError(
                f"The line {shown!r} of {self._path} does not have {self._width} cells; "
                "correct it, and put quotes around any cell that holds the separator."
            )
        cells = (cells + [b""] * self._width)[: self._width]
        if self._quoting:
            cells = [b'"%s"' % cell.replace(b'"', b'""') for cell in cells]
        return self._separator.join(cells) + b"\n"


def _end_of(pattern: re.Pattern[bytes], text: bytes, start: int) -> int:
    found = pattern.search(text, start)
    assert found, "each of these patterns matches the end of the text"
    return found.end()


def _shape(cell: bytes) -> tuple[bool, bool]:
    """Whether the cell has a digit, and whether it has several words."""
    return bool(re.search(rb"\d", cell)), b" " in cell.strip()


def _looks_like_prose(cells: list[bytes]) -> bool:
    """A sentence has a space after each comma."""
    return all(cell.startswith(b" ") for cell in cells[1:])
