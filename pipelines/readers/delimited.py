"""Text in columns, and lines that each hold a user and their items."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from shortlist.core.errors import UserError

from . import limits
from .source import SAMPLE_BYTES, Source
from .tables import empty_file
from .untidy import RowTidier

SPACES = " "
"""As a separator: any run of spaces."""
SEPARATORS = ("::", ",", ";", "\t", "|")
HEADER_LINES = 20
_UNIT_SEPARATOR = b"\x1f"
"""Stands in for a separator of several bytes, since Arrow takes only one."""
_IRREGULAR_SPACES = (b"\t", b"  ", b" \n", b"\n ", b" \r", b"\r ")
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n|\r|\n)")


def _is_one_byte(separator: str) -> bool:
    return len(separator.encode()) == 1 and separator != SPACES


def _with_one_byte_separator(text: bytes, separator: str) -> bytes:
    if separator == SPACES and (text[:1] == b" " or any(odd in text for odd in _IRREGULAR_SPACES)):
        return b"\n".join(_UNIT_SEPARATOR.join(line.split()) for line in text.splitlines()) + b"\n"
    return text if _is_one_byte(separator) else text.replace(separator.encode(), _UNIT_SEPARATOR)


def _tidier(path: str, separator: str, width: int = 1, needed: int = 1) -> RowTidier:
    quoting = _is_one_byte(separator)
    return RowTidier(path, separator.encode() if quoting else _UNIT_SEPARATOR, quoting, width, needed)


def first_lines(source: Source) -> list[bytes]:
    """The lines among which the header must be, with a few more."""
    chunks, text = source.text(SAMPLE_BYTES), b""
    while len(text) < SAMPLE_BYTES // 2 and (chunk := next(chunks, None)):
        text += chunk
    lines = [line[1] for line in islice(_LINE.finditer(text), 2 * HEADER_LINES)]
    if not text.strip():
        raise empty_file(source.path)
    if b"\0" in text.lstrip()[:512].partition(b"\n")[0].rstrip(b"\0"):
        raise UserError(
            f"{source.path} is not text; give CSV, JSON, Parquet or a workbook, unpacked if need be."
        )
    return lines


def split_line(line: bytes, separator: str) -> list[str]:
    """The cells of one line, without their padding. No cells if the line is too long to be a header."""
    if len(line) > SAMPLE_BYTES // 4 or line.count(separator.encode()) >= limits.COLUMNS:
        return []
    cells, _ = _tidier("", separator).split_row(_with_one_byte_separator(line.strip(b" "), separator))
    return [cell.decode(errors="replace").strip() for cell in cells]


@dataclass(frozen=True)
class Delimited:
    """Rows of `width` cells, after `skipped` lines that end with the header, if there is one."""

    separator: str
    width: int
    skipped: int

    def read(
        self, source: Source, positions: Sequence[int], size: int | None = None
    ) -> Iterator[list[pa.Array]]:
        # A sample takes every column, and leaves the faults of the rows to the pass that reads them all.
        is_sample = size is not None
        needed = max(positions) + 1
        tidier = _tidier(source.path, self.separator, self.width, 1 if is_sample else needed)
        unfinished = b""
        for chunk in chain(self._body(source, size), [None]):
            if chunk is None and unfinished and source.stop is not None:
                raise UserError(f"A quoted cell of {source.path} crosses byte {source.stop}; read it whole.")
            text = unfinished + _with_one_byte_separator(chunk or b"", self.separator)
            columns = None
            if tidier.has_standard_quotes(text):
                # Some programs end every row with a separator, and others leave out the last cells.
                width = len(tidier.split_row(text)[0])
                width = width if needed <= width <= self.width + 1 and width > 1 else self.width
                columns = self._parse(text, positions, is_sample, width)
            if columns is None:
                # A quote that is still open at the end of the file, or after `LINE_BYTES`, is taken as an
                # ordinary character.
                is_last = chunk is None or len(unfinished) > limits.LINE_BYTES
                text, unfinished = tidier.tidy(text, is_last)
                columns = self._parse(text, positions, is_sample, self.width)
            else:
                unfinished = b""
            if columns:
                yield columns

    def _body(self, source: Source, size: int | None) -> Iterator[bytes]:
        left = 0 if source.start else self.skipped
        for chunk in source.text(size):
            skipped = [line.end() for line in islice(_LINE.finditer(chunk), left)]
            left -= len(skipped)
            yield chunk[skipped[-1] :] if skipped else chunk
        if left and source.stop is not None:
            raise UserError(f"The header of {source.path} crosses byte {source.stop}; read a longer range.")

    def _parse(
        self, text: bytes, positions: Sequence[int], lenient: bool, width: int
    ) -> list[pa.Array] | None:
        """The columns, or `None` if some row does not have `width` cells, or fills one that has no header."""
        if not text or text.isspace():
            return []
        quoting, names = _is_one_byte(self.separator), list(map(str, range(width)))
        unnamed = names[self.width :]
        wanted = [names[position] for position in set(positions)] + unnamed
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(text),
                arrow_csv.ReadOptions(column_names=names, block_size=len(text) + 1, use_threads=False),
                arrow_csv.ParseOptions(
                    delimiter=self.separator if quoting else _UNIT_SEPARATOR.decode(),
                    quote_char='"' if quoting else False,
                    newlines_in_values=True,
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(wanted, pa.binary()), include_columns=wanted
                ),
            )
        except pa.ArrowInvalid as error:
            if "Expected" not in str(error):
                raise
            return None
        if any(pc.max(pc.binary_length(table[name])).as_py() for name in unnamed):
            return None
        columns = [table[str(position)].combine_chunks() for position in positions]
        return [_readable(column) if lenient else column.cast(pa.string()) for column in columns]


def _readable(column: pa.Array) -> pa.Array:
    """The column as text. Bytes that are not UTF-8 do no harm in a column that will not be used."""
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array([cell.decode(errors="replace") for cell in column.to_pylist()])


@dataclass(frozen=True)
class SequenceLines:
    """Each line is a user and then their items. Position 0 is the user, and 1 the item."""

    separator: str

    def read(
        self, source: Source, positions: Sequence[int], size: int | None = None
    ) -> Iterator[list[pa.Array]]:
        for chunk in source.text(size):
            lines = pc.utf8_trim_whitespace(pa.array(chunk.splitlines(), pa.binary()).cast(pa.string()))
            lines = lines.filter(pc.not_equal(lines, ""))
            if self.separator == SPACES:
                cells = pc.utf8_split_whitespace(lines)
            else:
                cells = pc.split_pattern(lines, self.separator)
            items = pc.list_slice(cells, 1)
            columns = pc.list_element(cells, 0).take(pc.list_parent_indices(items)), items.flatten()
            yield [columns[position] for position in positions]
