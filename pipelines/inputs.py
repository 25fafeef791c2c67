"""What a dataset is made from, known by its content."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from shortlist.core.id_lists import read_id_lines
from shortlist.core.manifest import digest
from shortlist.core.publishing import local_path

from . import files
from .options import PrepareOptions
from .readers.formats import format_of, is_compressed

_BLOCK_BYTES = 1 << 22


@dataclass(frozen=True)
class Inputs:
    """The files that matched when it was made: one that comes to match a glob later is no part of the job."""

    sources: dict[str, int]
    """With their sizes."""
    content: str
    """A digest of the log, the item file and the lists of ids to drop. Where they lie is no part of it."""
    dropped_users: str
    """A digest of that list alone."""
    simulated: bool = False

    @classmethod
    def find(cls, patterns: Sequence[str], options: PrepareOptions, simulated: bool = False) -> Inputs:
        sources = files.match_log(patterns)
        item_files = files.match([options.items] if options.items else [])
        users, items = (
            sorted(set(read_id_lines(local_path(path)))) if path else []
            for path in (options.drop_users, options.drop_items)
        )
        contents = [[_content(path) for path in group] for group in (sources, item_files)]
        return cls(sources, digest(contents, users, items, simulated), digest(users), simulated)

    def recipe(self, options: PrepareOptions, *more: object) -> str:
        return digest(self.content, options.without_paths(), *more)


def _content(path: str) -> object:
    """With what the name says about how to read it."""
    if path.startswith(files.TFDS):
        return path
    hashed = hashlib.sha256()
    with files.open_file(path) as file:
        while block := file.read(_BLOCK_BYTES):
            hashed.update(block)
    return format_of(path), is_compressed(path), hashed.hexdigest()
