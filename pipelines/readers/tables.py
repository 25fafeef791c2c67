"""A file whose format, separator and columns have been understood."""

import csv
import json
import lzma
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shortlist.core.errors import UserError
from shortlist.pipelines import files

from . import blocks
from .columns import find_columns
from .formats import Format, format_of, uncompressed

_HEADER_LINES, _START_BYTES = 20, 1 << 20
_SEPARATORS = ("::", ",", ";", "\t", "|")
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")


def as_text(column: pa.Array) -> pa.Array:
    """Cells as text with no padding, and "" where one is empty."""
    if pa.types.is_floating(column.type):
        # A data frame stores a column of whole-number ids as floats once one of them is missing.
        column = pc.if_else(pc.is_nan(column), None, column).cast(pa.int64())
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Turns the failures of a file's reader into a message that names the file."""
    try:
        yield
    except (pa.ArrowException, OSError, EOFError, csv.Error, lzma.LZMAError) as error:
        cause = " ".join(str(error).split())[:200]
        remedy = "save it as UTF-8" if "UTF8" in cause else "correct the file, or export it again"
        raise UserError(f"{path} cannot be read ({cause}); {remedy}.") from None


@dataclass(frozen=True)
class Layout:
    """What the user has said of a file; the rest is found."""

    format: Format | None = None
    separator: str | None = None
    columns: Sequence[str] | None = None
    columns_option: str = "--columns"


@dataclass(frozen=True)
class Table:
    path: str
    format: Format
    header: list[str]
    positions: dict[str, int] = field(default_factory=dict)
    """Of each role's column."""
    separator: str = ","
    skipped: int = 0
    """Lines up to and with the header."""
    types: dict[str, str] = field(default_factory=dict)
    """Of a JSON file's fields."""

    @classmethod
    def open(
        cls, path: str, layout: Layout, wanted: Mapping[str, str | None], required: Sequence[str]
    ) -> Table:
        """The header is the first line that has the columns, so a title above it is passed over."""
        failures = []
        with reading(path):
            for table in _readings(path, layout):
                try:
                    return replace(table, positions=find_columns(path, table.header, wanted, required))
                except UserError as error:
                    failures.append((table, str(error)))
        table, failure = max(failures, key=lambda failure: len(failure[0].header))
        if table.skipped:
            failure = f"{failure[:-1]}, or with no header name them all with {layout.columns_option}."
        raise UserError(failure)

    @property
    def names(self) -> dict[str, str]:
        return {role: self.header[position] for role, position in self.positions.items()}

    def blocks(self) -> Iterator[pa.RecordBatch]:
        """The rows in order, with one column per role. A text file's cells are text."""
        path, names, positions = self.path, list(self.names.values()), list(self.positions.values())
        if self.format == "parquet":
            found = blocks.parquet_blocks(path, names)
        elif self.format == "json":
            found = blocks.json_blocks(path, names, self.types)
        elif self.format == "sequences":
            found = blocks.sequence_blocks(path, self.separator, positions)
        else:
            is_csv = len(self.separator.encode()) == 1 and self.separator != blocks.SPACES
            reader = blocks.csv_blocks if is_csv else blocks.split_blocks
            found = reader(path, self.separator, len(self.header), self.skipped, positions)
        with reading(path):
            for columns in found:
                yield pa.record_batch(columns, list(self.positions))


def _readings(path: str, layout: Layout) -> Iterator[Table]:
    """The ways in which the file may have its header, the likeliest first."""
    form = layout.format or format_of(path)
    if form == "parquet":
        with files.open_file(path) as file:
            yield Table(path, form, pq.ParquetFile(file).schema_arrow.names)
        return
    lines = _first_lines(path)
    if form == "sequences":
        yield Table(path, form, ["user", "item"], separator=layout.separator or blocks.SPACES)
    elif form == "json":
        types = _json_types(path, lines)
        yield Table(path, form, list(types), types=types)
    elif layout.columns:
        first, columns = next(line for line in lines if line.strip()), list(layout.columns)
        fitting = [mark for mark in _separators(layout) if len(_cells(first, mark)) == len(columns)]
        if not fitting:
            raise UserError(
                f"{layout.columns_option} has {len(columns)} names, which do not fit the line {first[:80]!r} "
                f"of {path}; name every column, and an unusual separator with --separator."
            )
        yield Table(path, form, columns, separator=fitting[0])
    else:
        for number, line in enumerate(lines[:_HEADER_LINES], 1):
            for mark in _separators(layout):
                header = [_RECBOLE_TYPE.sub("", name) for name in _cells(line, mark)]
                yield Table(path, form, header, separator=mark, skipped=number)


def _first_lines(path: str) -> list[str]:
    with uncompressed(path) as stream:
        start = stream.read(_START_BYTES)
    text = start.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8 CSV, .csv.gz or .parquet.")
    if not text.strip():
        raise UserError(f"{path} is empty; give a file with a header and some rows.")
    lines = re.split(r"\r\n|\r|\n", text)
    return lines[:-1] if len(start) == _START_BYTES and "".join(lines[:-1]).strip() else lines


def _separators(layout: Layout) -> Sequence[str]:
    return [layout.separator] if layout.separator else _SEPARATORS


def _cells(line: str, separator: str) -> list[str]:
    if separator == blocks.SPACES:
        return line.split()
    cells = line.split(separator) if len(separator) > 1 else next(csv.reader([line], delimiter=separator))
    return [cell.strip() for cell in cells]


def _json_types(path: str, lines: list[str]) -> dict[str, str]:
    """The fields of the first lines, with the Arrow type that holds each."""
    seen: dict[str, set[type]] = {}
    for number, line in enumerate(lines, 1):
        try:
            for name, value in json.loads(line.strip() or "{}").items():
                seen.setdefault(name, set()).add(type(value))
        except ValueError, AttributeError:
            raise UserError(f"Line {number} of {path} is no JSON object; write one object a line.") from None
    aliases = {str: "string", float: "double", int: "int64", bool: "bool"}
    return {
        name: next((alias for kind, alias in aliases.items() if kind in kinds), "string")
        for name, kinds in seen.items()
        if not kinds & {list, dict}
    }
