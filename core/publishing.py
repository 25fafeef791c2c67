"""Writing to a local disk so that a reader sees a whole file or none."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import UserError

STAGING = ".staging-"
"""The prefix of every unfinished file and folder."""


def staging_name() -> str:
    return f"{STAGING}{uuid.uuid4().hex}"


def occupied(folder: str | Path, kind: str) -> UserError:
    return UserError(f"{folder} holds something other than {kind}; choose a new or empty folder for --out.")


def local_path(path: str | os.PathLike[str]) -> Path:
    if "://" in str(path):
        raise UserError(f"{path} is a URL, which only logs and datasets may be; use a local or mounted path.")
    return Path(path)


def entries(folder: Path, kind: str) -> set[str]:
    """The names in an output folder, less unfinished ones. A folder that does not exist has none."""
    if not folder.exists():
        return set()
    if not folder.is_dir():
        raise occupied(folder, kind)
    return {name for name in os.listdir(folder) if not name.startswith(STAGING)}


def sync(path: Path) -> None:
    """Flush a file to disk, so that a power cut cannot leave it renamed but empty."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(staging_name() + path.suffix)
    try:
        yield partial
        sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def discard(folder: Path, via: str | None = None) -> None:
    """Deletes a folder, or a link to one.

    The folder is first renamed to `via` or a staging name, so that an interruption cannot leave half an
    artefact under the original name.
    """
    if folder.is_symlink():
        folder.unlink()
    elif folder.exists():
        shutil.rmtree(folder.rename(folder.with_name(via or staging_name())))


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)
