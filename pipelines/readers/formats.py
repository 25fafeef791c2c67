"""What a file's name says about its format."""

from pathlib import PurePosixPath
from typing import Literal

type Format = Literal["text", "parquet", "json", "sequences"]

_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4", ".xz", ".zip")
_FORMATS: dict[str, Format] = {".parquet": "parquet", ".pq": "parquet"}
_FORMATS |= dict.fromkeys((".json", ".jsonl", ".ndjson"), "json")


def format_of(path: str) -> Format:
    """The format that the suffix names, under any suffix for compression."""
    name = PurePosixPath(path.lower())
    return _FORMATS.get((name.with_suffix("") if name.suffix in _COMPRESSED else name).suffix, "text")


def is_compressed(path: str) -> bool:
    return path.lower().endswith(_COMPRESSED) or format_of(path) == "parquet"
