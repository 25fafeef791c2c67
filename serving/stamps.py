"""Noticing that files have changed."""

from contextlib import suppress
from pathlib import Path

type Stamp = list[tuple[int, int, int, int]]


def stamp_of(*paths: Path) -> Stamp:
    """The files' inodes, sizes and times, which change whenever one of the files does."""
    stamp = []
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            stamp.append((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return stamp
