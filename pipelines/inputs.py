"""The input files of a dataset, and a digest of their content."""

import hashlib
import io
import os
from collections.abc import Buffer, Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from shortlist.core.manifest import digest

from . import files
from .content.text_encoder import check_encoder, identity
from .drop_lists import DropList, Erasures, read_drop_lists
from .memory import table_named
from .options import PrepareOptions
from .readers.formats import format_of, is_compressed

_BLOCK_BYTES = 1 << 22
_BLOCK_ROWS = 1 << 20


@dataclass(frozen=True)
class Inputs:
    """The files of one job. They are listed once, so a file that appears during the job is left out."""

    sources: dict[str, int]
    """The log's files in order, with their sizes in bytes."""
    content: str
    """A digest of the log, the item file and the lists of ids to drop. It does not depend on their paths."""
    drop_lists: tuple[DropList, DropList]
    """The list of users, and the list of items."""
    simulated: bool = False

    @classmethod
    def find(
        cls,
        patterns: Sequence[str],
        options: PrepareOptions,
        simulated: bool = False,
        output: str | None = None,
        erasures: Erasures | None = None,
    ) -> Inputs:
        """Matches the log's files, and reads them, the item file and the lists once to take the digest.

        `output` is the job's own folder, whose files are skipped if a pattern happens to match them.
        `erasures` are the users that it must leave out, whether or not they are listed again.
        """
        sources = files.match_log(patterns, output)
        item_files = files.match([options.items] if options.items else [])
        users, items = read_drop_lists(options, erasures)
        listed = set(map(os.path.realpath, sources))
        # The digest takes the files in alphabetical order, not reading order. Job folders store it to
        # recognise an unchanged log, so this order must not change.
        alphabetical = [
            path for path in files.match(patterns, output, order=str) if os.path.realpath(path) in listed
        ]
        contents = [[_content(path) for path in group] for group in (alphabetical, item_files)]
        if options.text_encoder:
            check_encoder(options.text_encoder)
            contents.append([identity(options.text_encoder)])
        return cls(
            sources, digest(contents, users.identity, items.identity, simulated), (users, items), simulated
        )

    @property
    def dropped_users(self) -> str:
        """A digest of the users to drop."""
        return digest(self.drop_lists[0].identity)

    def recipe(self, options: PrepareOptions, *more: object) -> str:
        return digest(self.content, options.without_paths(), *more)


class _Hashing(io.RawIOBase):
    """A file that passes what is written to a hash, and keeps nothing."""

    def __init__(self, update: Callable[[Buffer], None]) -> None:
        self._update = update

    def writable(self) -> bool:
        return True

    def write(self, content: Buffer) -> int:
        self._update(content)
        return memoryview(content).nbytes


def _content(path: str) -> object:
    """A digest of a file's bytes, with the format and compression that its name implies."""
    if path.startswith(files.TFDS):
        return path
    hashed = hashlib.sha256()
    if (table := table_named(path)) is not None:
        sink = pa.output_stream(_Hashing(hashed.update))
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table, max_chunksize=_BLOCK_ROWS)
        return hashed.hexdigest()
    with files.open_file(path) as file:
        while block := file.read(_BLOCK_BYTES):
            hashed.update(block)
    return format_of(path), is_compressed(path), hashed.hexdigest()
