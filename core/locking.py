"""One job at a time in an output folder."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import UserError
from .publishing import STAGING

_LOCK = f"{STAGING}lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Creates and locks `folder`, or raises `UserError` at once if another job has the lock.

    The kernel frees the lock of a killed job. Folders that this call created are removed if they stay empty.
    """
    made, path = [place for place in (folder, *folder.parents) if not place.exists()], folder / _LOCK
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The job before may have removed the file since it was opened.
            held = os.path.samestat(os.fstat(file.fileno()), path.stat())
        except BlockingIOError, FileNotFoundError:
            held = False
        if not held:
            raise UserError(f"Another job is writing to {folder}; wait for it, or choose another --out.")
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            with suppress(OSError):
                for place in made:
                    place.rmdir()


def sweep(folder: Path) -> None:
    """Deletes the staging files that killed jobs left in `folder`. The caller must hold its lock."""
    for path in folder.glob(f"{STAGING}*"):
        if path.is_dir(follow_symlinks=False):
            shutil.rmtree(path)
        elif path.name != _LOCK:
            path.unlink()
