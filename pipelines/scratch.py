"""Scratch folders backed by an unlinked temporary file, so that even a killed process leaves no data."""

import io
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

PREFIX = "unlinked://"


class _Folder:
    """Holds its files end to end in one temporary file with no name, which goes when the process does."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        self._places: dict[str, tuple[int, int]] = {}

    def write(self, path: str, content: memoryview) -> None:
        with self._lock:
            self._places[path] = self._file.seek(0, io.SEEK_END), self._file.write(content)

    def read(self, path: str) -> bytes:
        if path not in self._places:
            raise FileNotFoundError(path)
        start, size = self._places[path]
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


_folders: dict[str, _Folder] = {}


@contextmanager
def unlinked_folder() -> Iterator[str]:
    """Yields the path of a folder that `pipelines.files` can use, in this process only."""
    name = uuid.uuid4().hex
    with tempfile.TemporaryFile() as file:
        _folders[name] = _Folder(file)
        try:
            yield PREFIX + name
        finally:
            del _folders[name]


def _folder_of(path: str) -> _Folder:
    if folder := _folders.get(path.removeprefix(PREFIX).partition("/")[0]):
        return folder
    raise FileNotFoundError(path)


def open_file(path: str) -> IO[bytes]:
    return io.BytesIO(_folder_of(path).read(path))


@contextmanager
def create(path: str) -> Iterator[IO[bytes]]:
    buffer = io.BytesIO()
    yield buffer
    _folder_of(path).write(path, buffer.getbuffer())
