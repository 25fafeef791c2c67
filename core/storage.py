"""What staging and publishing need of a file system. Only a local disk can lock, or rename a folder."""

import errno
import os
import shutil
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import override

from .locking import locked
from .manifest import MANIFEST
from .publishing import sync


class Storage(ABC):
    """A place for artefacts. A folder counts as an artefact once it has a manifest."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """The files and folders in `folder`, sorted; none if it does not exist."""

    @abstractmethod
    def make_folder(self, folder: str) -> None: ...

    @abstractmethod
    def write(self, path: str, content: bytes) -> None: ...

    @abstractmethod
    def remove(self, path: str) -> None:
        """Deletes a file or a whole folder, if it exists."""

    @abstractmethod
    def move(self, source: str, destination: str, names: list[str]) -> None:
        """Moves these entries from one folder to another. A store may copy and delete them, in any order."""

    def locked(self, folder: str) -> AbstractContextManager[None]:
        """Keeps other jobs out of `folder`, where the file system can."""
        return nullcontext()

    def move_artefact(self, source: str, destination: str) -> None:
        """Moves the manifest last, so that a reader never opens an incomplete artefact."""
        self.move(source, destination, [name for name in self.names(source) if name != MANIFEST])
        self.move(source, destination, [MANIFEST])

    def create_artefact(self, source: str, destination: str) -> bool:
        """`move_artefact` to a new folder. Returns False, and moves nothing, if that is taken."""
        if self.names(destination):
            return False
        self.make_folder(destination)
        self.move_artefact(source, destination)
        return True


class LocalStorage(Storage):
    @override
    def names(self, folder: str) -> list[str]:
        return sorted(os.listdir(folder)) if os.path.isdir(folder) else []

    @override
    def make_folder(self, folder: str) -> None:
        os.makedirs(folder, exist_ok=True)

    @override
    def write(self, path: str, content: bytes) -> None:
        Path(path).write_bytes(content)

    @override
    def remove(self, path: str) -> None:
        if Path(path).is_dir(follow_symlinks=False):
            shutil.rmtree(path)
        else:
            Path(path).unlink(missing_ok=True)

    @override
    def move(self, source: str, destination: str, names: list[str]) -> None:
        for name in names:
            Path(source, name).move_into(destination)

    @override
    def locked(self, folder: str) -> AbstractContextManager[None]:
        return locked(Path(folder))

    @override
    def create_artefact(self, source: str, destination: str) -> bool:
        """By one rename, so that two jobs cannot take one name, and TF Serving sees no partial folder."""
        for path in Path(source).rglob("*"):
            if path.is_file():
                sync(path)
        try:
            os.rename(source, destination)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            return False
        return True


LOCAL = LocalStorage()
