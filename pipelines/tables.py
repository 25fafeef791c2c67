"""Reading chosen columns of a CSV, gzipped CSV or Parquet file, in Arrow blocks."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from ..core.errors import UserError
from . import files
from .columns import find_columns

BLOCK_BYTES = 32 << 20
BLOCK_ROWS = 1 << 21
_HEADER_LINES = 20
_DELIMITERS = ",;\t|"


def is_parquet(path: str) -> bool:
    return path.lower().endswith((".parquet", ".pq"))


def is_gzipped(path: str) -> bool:
    return path.lower().endswith(".gz")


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
    except (pa.ArrowException, OSError, csv.Error) as error:
        cause = " ".join(str(error).split())[:200]
        remedy = "save it as UTF-8" if "UTF8" in cause else "correct the file, or export it again"
        raise UserError(f"{path} cannot be read ({cause}); {remedy}.") from None


@contextmanager
def _text_stream(path: str) -> Iterator[pa.NativeFile]:
    with files.open_file(path) as file:
        yield pa.input_stream(file, compression="gzip" if is_gzipped(path) else None)


@dataclass(frozen=True)
class Table:
    """A file whose header has been understood."""

    path: str
    header: list[str]
    positions: dict[str, int]
    delimiter: str = ","
    header_line: int = 0

    @classmethod
    def open(cls, path: str, wanted: Mapping[str, str | None], required: Sequence[str]) -> "Table":
        with reading(path):
            if is_parquet(path):
                with files.open_file(path) as file:
                    header = pq.ParquetFile(file).schema_arrow.names
                return cls(path, header, find_columns(path, header, wanted, required))
            with _text_stream(path) as stream:
                start = stream.read(1 << 16).decode("utf-8-sig", errors="replace")
            return cls._find_header(path, start, wanted, required)

    @classmethod
    def _find_header(
        cls, path: str, start: str, wanted: Mapping[str, str | None], required: Sequence[str]
    ) -> "Table":
        """The header is the first line that has the columns, so a title above it is passed over."""
        if "\0" in start:
            raise UserError(f"{path} is not UTF-8 text; save it as UTF-8 CSV, .csv.gz or .parquet.")
        if not start.strip():
            raise UserError(f"{path} is empty; give a file with a header and some rows.")
        failures = []
        for number, line in enumerate(re.split(r"\r\n|\r|\n", start)[:_HEADER_LINES], 1):
            for delimiter in _DELIMITERS:
                header = [name.strip() for name in next(csv.reader([line], delimiter=delimiter))]
                try:
                    return cls(path, header, find_columns(path, header, wanted, required), delimiter, number)
                except UserError as error:
                    failures.append((len(header), error))
        raise max(failures, key=lambda failure: failure[0])[1]

    @property
    def names(self) -> dict[str, str]:
        return {role: self.header[position] for role, position in self.positions.items()}

    def blocks(self) -> Iterator[pa.RecordBatch]:
        """The rows in order, with one column per role. CSV cells are text."""
        with reading(self.path):
            for block in self._parquet_blocks() if is_parquet(self.path) else self._csv_blocks():
                yield block.rename_columns(list(self.positions))

    def _parquet_blocks(self) -> Iterator[pa.RecordBatch]:
        names = list(self.names.values())
        with files.open_file(self.path) as file:
            for block in pq.ParquetFile(file).iter_batches(BLOCK_ROWS, columns=names):
                yield block.select(names)

    def _csv_blocks(self) -> Iterator[pa.RecordBatch]:
        names = [str(position) for position in range(len(self.header))]
        chosen = [names[position] for position in self.positions.values()]
        read = arrow_csv.ReadOptions(
            column_names=names, skip_rows=self.header_line - 1, block_size=BLOCK_BYTES, use_threads=False
        )
        parse = arrow_csv.ParseOptions(
            delimiter=self.delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(f" \t{self.delimiter}") else "skip",
        )
        types = {name: pa.string() if name in chosen else pa.binary() for name in names}
        convert, quotes_checked = arrow_csv.ConvertOptions(column_types=types), False
        with _text_stream(self.path) as stream:
            for number, block in enumerate(arrow_csv.open_csv(stream, read, parse, convert)):
                if not quotes_checked and any(map(_spans_lines, block.columns)):
                    self._check_quotes()
                    quotes_checked = True
                # The header is read as a row, since Arrow fails on a file with nothing after skipped ones.
                yield block.select(chosen).slice(0 if number else 1)

    def _check_quotes(self) -> None:
        """Arrow lets a stray quote swallow later rows, so a cell of several lines needs a strict parser."""
        with _text_stream(self.path) as stream:
            lines = io.TextIOWrapper(stream, "utf-8-sig", errors="replace", newline="")
            reader, line = csv.reader(lines, delimiter=self.delimiter, strict=True), 0
            try:
                for _ in reader:
                    line = reader.line_num
            except csv.Error:
                raise UserError(
                    f"A quote on line {line + 1} of {self.path} is not closed where its cell ends; "
                    "close it, and double any quote inside a cell."
                ) from None


def _spans_lines(column: pa.Array) -> bool:
    cells = bytes(column.buffers()[2] or b"")
    return b"\n" in cells or b"\r" in cells
