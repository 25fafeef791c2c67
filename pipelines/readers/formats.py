"""A file's format and compression, by its name."""

import lzma
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import PurePosixPath
from typing import Literal

import pyarrow as pa

from shortlist.core.errors import UserError
from shortlist.pipelines import files

type Format = Literal["text", "parquet", "json", "sequences"]

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz"}
_FORMATS: dict[str, Format] = {".parquet": "parquet", ".pq": "parquet"}
_FORMATS |= dict.fromkeys((".json", ".jsonl", ".ndjson"), "json")
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".xlsx", ".xls")


def _suffixes(path: str) -> tuple[str, str | None]:
    """The suffix under any compression, and that compression's codec."""
    name = PurePosixPath(path.lower())
    codec = _CODECS.get(name.suffix)
    return (name.with_suffix("") if codec else name).suffix, codec


def format_of(path: str) -> Format:
    if (suffix := _suffixes(path)[0]) in _ARCHIVES:
        raise UserError(
            f"{path} is a {suffix} file, which may hold several tables; give the one table as CSV."
        )
    return _FORMATS.get(suffix, "text")


def is_compressed(path: str) -> bool:
    return bool(_suffixes(path)[1]) or format_of(path) == "parquet"


@contextmanager
def uncompressed(path: str) -> Iterator[pa.NativeFile]:
    codec = _suffixes(path)[1]
    with files.open_file(path) as file, lzma.open(file) if codec == "xz" else nullcontext(file) as source:
        yield pa.input_stream(source, None if codec == "xz" else codec)
