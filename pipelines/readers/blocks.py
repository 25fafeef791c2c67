"""A reader for each format. Each yields the columns at the given positions, in Arrow blocks."""

import csv
import io
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.json as arrow_json
import pyarrow.parquet as pq

from shortlist.core.errors import UserError
from shortlist.pipelines import files

from .formats import uncompressed

BLOCK_BYTES = 32 << 20
BLOCK_ROWS = 1 << 21
SPACES = " "
"""As a separator: any run of spaces."""

type Blocks = Iterator[list[pa.Array]]


def parquet_blocks(path: str, names: Sequence[str]) -> Blocks:
    with files.open_file(path) as file:
        for block in pq.ParquetFile(file).iter_batches(BLOCK_ROWS, columns=list(set(names))):
            yield [block[name] for name in names]


def json_blocks(path: str, names: Sequence[str], types: dict[str, str]) -> Blocks:
    """The types are stated, or Arrow would read an id that looks like a date as one."""
    schema = pa.schema({name: pa.type_for_alias(types[name]) for name in names})
    parse = arrow_json.ParseOptions(schema, unexpected_field_behavior="ignore")
    with uncompressed(path) as stream:
        for block in arrow_json.open_json(stream, arrow_json.ReadOptions(False, BLOCK_BYTES), parse):
            yield [block[name] for name in names]


def csv_blocks(path: str, separator: str, width: int, skipped: int, positions: Sequence[int]) -> Blocks:
    """`skipped` lines end with the header, if there is one."""
    names = list(map(str, range(width)))
    read = arrow_csv.ReadOptions(
        column_names=names, skip_rows=max(0, skipped - 1), block_size=BLOCK_BYTES, use_threads=False
    )
    parse = arrow_csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.strip(f" \t{separator}") else "skip",
    )
    types = {name: pa.string() if int(name) in positions else pa.binary() for name in names}
    convert, quotes_checked = arrow_csv.ConvertOptions(column_types=types), False
    with uncompressed(path) as stream:
        for number, block in enumerate(arrow_csv.open_csv(stream, read, parse, convert)):
            if not quotes_checked and any(map(_spans_lines, block.columns)):
                _check_quotes(path, separator)
                quotes_checked = True
            # The header is read as a row, since Arrow fails on a file with nothing after skipped ones.
            yield [block[position][int(skipped and not number) :] for position in positions]


def _spans_lines(column: pa.Array) -> bool:
    cells = bytes(column.buffers()[2] or b"")
    return b"\n" in cells or b"\r" in cells


def _check_quotes(path: str, separator: str) -> None:
    """Arrow lets a stray quote swallow later rows, so a cell of several lines needs a strict parser."""
    with uncompressed(path) as stream:
        lines = io.TextIOWrapper(stream, "utf-8-sig", errors="replace", newline="")
        reader, line = csv.reader(lines, delimiter=separator, strict=True), 0
        try:
            for _ in reader:
                line = reader.line_num
        except csv.Error:
            raise UserError(
                f"A quote on line {line + 1} of {path} is not closed where its cell ends; "
                "close it, and double any quote inside a cell."
            ) from None


def _split_lines(path: str, separator: str, skipped: int) -> Iterator[pa.ListArray]:
    """For what Arrow's CSV reader cannot split: it takes each line whole. Quotes have no meaning here."""
    read = arrow_csv.ReadOptions(
        column_names=["line"], skip_rows=max(0, skipped - 1), block_size=BLOCK_BYTES, use_threads=False
    )
    parse, convert = (
        arrow_csv.ParseOptions(delimiter="\x1f", quote_char=False),
        arrow_csv.ConvertOptions(column_types={"line": "string"}),
    )
    with uncompressed(path) as stream:
        for number, block in enumerate(arrow_csv.open_csv(stream, read, parse, convert)):
            lines = pc.utf8_trim_whitespace(block["line"][int(skipped and not number) :])
            lines = lines.filter(pc.not_equal(lines, ""))
            yield (
                pc.utf8_split_whitespace(lines) if separator == SPACES else pc.split_pattern(lines, separator)
            )


def split_blocks(path: str, separator: str, width: int, skipped: int, positions: Sequence[int]) -> Blocks:
    for cells in _split_lines(path, separator, skipped):
        if len(odd := np.flatnonzero(cells.value_lengths().to_numpy() != width)):
            line = separator.join(cells[odd[0]].as_py())[:80]
            raise UserError(f"The line {line!r} of {path} does not have {width} cells; correct it.")
        yield [pc.list_element(cells, position) for position in positions]


def sequence_blocks(path: str, separator: str, positions: Sequence[int]) -> Blocks:
    """A line is a user and then their items. Position 0 is the user, and 1 the item."""
    for cells in _split_lines(path, separator, 0):
        items = pc.list_slice(cells, 1)
        columns = pc.list_element(cells, 0).take(pc.list_parent_indices(items)), items.flatten()
        yield [columns[position] for position in positions]
