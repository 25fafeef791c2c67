"""Parquet files, and tables in memory."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shortlist.core.errors import UserError
from shortlist.pipelines.memory import table_named

from .nested import FieldPath, field_at, field_paths
from .source import Source, check_expansion
from .tables import SAMPLE_ROWS

BLOCK_ROWS = 1 << 20
_SMALL_FILE_BYTES = 16 << 20
ROW_BYTES = 16
"""The least that a row takes once it is read, however well its file packs it."""


@contextmanager
def _opened(source: Source) -> Iterator[pq.ParquetFile]:
    with source.unpacked() as (stream, _):
        if not stream.seekable():
            raise UserError(f"{source.path} is a Parquet file that was compressed again; unpack it first.")
        # In nanoseconds, Spark's INT96 form of 9999-12-31 would wrap around to a plausible date.
        yield pq.ParquetFile(
            stream, coerce_int96_timestamp_unit="us", read_dictionary=_texts_if_small(stream)
        )


def _texts_if_small(stream: IO[bytes]) -> list[str]:
    """In a small file, the text columns, which are then read dictionary-encoded.

    A long text repeated in every row can then be checked against the size limit without being expanded.
    """
    stream.seek(0, io.SEEK_END)
    if stream.tell() > _SMALL_FILE_BYTES:
        return []
    return [field.name for field in pq.read_schema(stream) if field.type in (pa.string(), pa.binary())]


def _unpacked_bytes(column: pa.Array) -> int:
    if pa.types.is_dictionary(column.type) and column.type.value_type in (pa.string(), pa.binary()):
        return int(pc.sum(pc.binary_length(column.dictionary).take(column.indices), min_count=0).as_py())
    return int(column.nbytes)


@dataclass(frozen=True)
class Columnar:
    """Reads the fields at `paths` from a Parquet file, or from a table in memory."""

    paths: list[FieldPath]
    rows: int
    table: pa.Table | None = None
    """Set to send a table in memory to another process. Otherwise the table is looked up by its name."""

    @classmethod
    def open(cls, source: Source) -> Columnar:
        if (table := table_named(source.path)) is not None:
            return cls(list(field_paths(table.schema)), len(table))
        with _opened(source) as file:
            return cls(list(field_paths(file.schema_arrow)), file.metadata.num_rows)

    def read(
        self, source: Source, positions: Sequence[int], size: int | None = None
    ) -> Iterator[list[pa.Array]]:
        paths = [self.paths[position] for position in positions]
        names = list(dict.fromkeys(path[0] for path in paths))
        for block in self._blocks(source, names, SAMPLE_ROWS if size else BLOCK_ROWS):
            columns = dict(zip(block.column_names, block.columns, strict=True))
            yield [field_at(columns[path[0]], path[1:]) for path in paths]

    def _blocks(self, source: Source, names: list[str], rows: int) -> Iterable[pa.RecordBatch]:
        table = table_named(source.path) if self.table is None else self.table
        if table is not None:
            table = table.select([table.column_names.index(name) for name in names])
            for first in range(0, 0 if source.start else len(table), rows):
                yield from table.slice(first, rows).combine_chunks().to_batches()
            return
        with _opened(source) as file:
            groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
            sizes = [
                sum(group.column(column).total_compressed_size for column in range(group.num_columns))
                for group in groups
            ]
            unpacked = max(ROW_BYTES * self.rows, sum(group.total_byte_size for group in groups))
            check_expansion(source.path, sum(sizes), unpacked)
            in_range = [
                number
                for number, start in enumerate(accumulate(sizes[:-1], initial=0))
                if groups and source.start <= start and (source.stop is None or start < source.stop)
            ]
            unpacked = 0
            for block in file.iter_batches(rows, in_range, names) if in_range else ():
                unpacked += sum(map(_unpacked_bytes, block.columns))
                check_expansion(source.path, sum(sizes), unpacked)
                yield block
