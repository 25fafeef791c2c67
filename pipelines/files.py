"""Files by path or URL, through Beam's file systems."""

import glob
import os
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from shortlist.core.errors import UserError

from . import scratch
from .memory import table_named

TFDS = "tfds:"
# Spark and Hadoop leave markers and unfinished work under names that start with . or _.
_NO_DATA = re.compile(r"/[._]|/(readme|licen[cs]e)(\.md|\.txt)?$", re.IGNORECASE)


def absolute(path: str) -> str:
    """A path that means the same to a worker with another working directory."""
    if "://" not in path:
        return os.path.abspath(path)
    try:
        FileSystems.get_filesystem(path)
    except ValueError:
        raise UserError(
            f"Beam has no file system for {path}; install the extra that has it, such as apache-beam[gcp]."
        ) from None
    return path.rstrip("/")


def natural_order(path: str) -> list[str | int]:
    """A sort key that puts `day=9` before `day=10`."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", path))]


def match(
    patterns: Sequence[str], output: str | None = None, order: Callable[[str], Any] = natural_order
) -> dict[str, int]:
    """Each matching file once, with its size, in the order of the patterns.

    Args:
        patterns: Paths, globs, folders, URLs, `tfds:` names and the names of tables in memory.
        output: The job's own output folder. A folder or glob that reaches into it from outside leaves it out.
        order: The sort key of the paths that one glob or folder matches.
    """
    files: dict[str, tuple[str, int]] = {}
    for pattern in patterns:
        if (table := table_named(pattern)) is not None:
            files[pattern] = pattern, table.nbytes
            continue
        if pattern.startswith(TFDS):
            files[pattern] = pattern, 0
            continue
        if "://" in pattern:
            listed = FileSystems.match([absolute(pattern) + "/**" * pattern.endswith("/")])[0].metadata_list
            found = [(file.path, file.size_in_bytes) for file in listed]
        else:
            # Beam's own local glob passes over linked folders, and reads the working folder as a pattern.
            paths = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
            if os.path.isdir(pattern):
                paths = glob.glob(f"{glob.escape(pattern)}/**", recursive=True)
            found = [(absolute(path), os.path.getsize(path)) for path in paths if os.path.isfile(path)]
        if os.path.isdir(pattern) or pattern.endswith("/"):
            inside = len(absolute(pattern))
            found = [(path, size) for path, size in found if size and not _NO_DATA.search(path[inside:])]
        if output and not _lies_in(pattern, output):
            found = [(path, size) for path, size in found if not _lies_in(path, output)]
        if not found:
            raise UserError(f"No file matches {pattern}; check the path.")
        for path, size in sorted(found, key=lambda file: (order(file[0]), file)):
            files.setdefault(os.path.realpath(path), (path, size))
    return dict(files.values())


def _lies_in(path: str, folder: str) -> bool:
    path, folder = (each.rstrip("/") if "://" in each else os.path.realpath(each) for each in (path, folder))
    return f"{path}/".startswith(f"{folder}/")


def match_log(patterns: Sequence[str], output: str | None = None) -> dict[str, int]:
    if not patterns:
        raise UserError("No log was given; name at least one file of events.")
    return match(patterns, output)


def open_file(path: str) -> IO[bytes]:
    if path.startswith(scratch.PREFIX):
        return scratch.open_file(path)
    file: IO[bytes] = FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)
    return file


def _create(path: str) -> AbstractContextManager[IO[bytes]]:
    if path.startswith(scratch.PREFIX):
        return scratch.create(path)
    file: IO[bytes] = FileSystems.create(path, compression_type=CompressionTypes.UNCOMPRESSED)
    return file


def read_bytes(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


def write_bytes(path: str, content: bytes) -> None:
    with _create(path) as file:
        file.write(content)


def read_parquet(path: str, columns: list[str] | None = None) -> pa.Table:
    with open_file(path) as file:
        return pq.ParquetFile(file).read(columns)


def write_parquet(path: str, table: pa.Table) -> None:
    with _create(path) as file:
        pq.write_table(table, file)


def spill(path: str, **arrays: Any) -> str:
    """Save arrays of any lengths for a later task, as the one row of an Arrow stream."""
    row = pa.table(
        {name: pa.LargeListArray.from_arrays([0, len(array)], array) for name, array in arrays.items()}
    )
    with _create(path) as file, pa.ipc.new_stream(file, row.schema) as writer:
        writer.write_table(row)
    return path


def unspill(path: str) -> dict[str, pa.Array]:
    row = pa.ipc.open_stream(read_bytes(path)).read_next_batch()
    return {name: row[name].values for name in row.column_names}
