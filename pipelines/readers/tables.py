"""A file whose format, header and columns have been understood."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Protocol
from urllib.parse import unquote

import pyarrow as pa

from shortlist.core.errors import UserError

from .source import SAMPLE_BYTES, Source

SAMPLE_ROWS = 2_000


class EmptyFile(UserError):
    """A file with not even a header, as an export leaves on a day with no events."""


def empty_file(path: str) -> EmptyFile:
    return EmptyFile(f"{path} is empty; give a file with a header and some rows.")


class Reader(Protocol):
    """Reads one format."""

    def read(
        self, source: Source, positions: Sequence[int], size: int | None = None
    ) -> Iterator[list[pa.Array]]:
        """The columns at `positions`, in blocks of rows. `size`, in bytes, asks for small ones, to sample."""


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Turns the failures of a file's reader into a message that names the file."""
    try:
        yield
    except MemoryError:
        raise UserError(f"{path} needs more memory than there is; split it into smaller files.") from None
    except RecursionError:
        raise UserError(
            f"{path} has fields nested hundreds deep; write one flat object for each event."
        ) from None
    except (
        pa.ArrowException,
        OSError,
        EOFError,
        UnicodeError,
        lzma.LZMAError,
        zlib.error,
        zipfile.BadZipFile,
    ) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise UserError(
                f"{path} has bytes that do not fit the encoding it was read in; save it as UTF-8, or find "
                "the encoding that all of it has, such as cp1252 or shift-jis, and pass that as --encoding."
            ) from None
        cause = " ".join(str(error).split())[:200]
        raise UserError(f"{path} cannot be read ({cause}); correct the file, or export it again.") from None


def folder_keys(path: str) -> dict[str, str]:
    """The values that folders such as `date=2024-03-31/` give to every row under them."""
    pairs = re.findall(r"(?<=/)([^/=]+)=([^/]*)(?=/)", path)
    return {key: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}


@dataclass(frozen=True)
class Table:
    source: Source
    reader: Reader
    header: list[str]
    """The file's columns, and then the keys of its folders."""
    keys: list[str] = field(default_factory=list)
    """The values of those keys."""
    positions: dict[str, int] = field(default_factory=dict)
    """The place in `header` of each role's column."""
    word_lists: frozenset[int] = frozenset()
    """The columns whose cells are lists with spaces between the elements, as RecBole's `token_seq` are."""

    @property
    def path(self) -> str:
        return self.source.path

    @property
    def names(self) -> dict[str, str]:
        return {role: self.header[position] for role, position in self.positions.items()}

    def is_folder_key(self, position: int) -> bool:
        return position >= len(self.header) - len(self.keys)

    def with_roles(self, positions: Mapping[str, int]) -> Table:
        return replace(self, positions=self.positions | dict(positions))

    def in_range(self, start: int, stop: int | None) -> Table:
        """The rows that begin in this range of the file's bytes."""
        return replace(self, source=replace(self.source, start=start, stop=stop))

    def blocks(self) -> Iterator[dict[str, pa.Array]]:
        """The rows in order, with one column for each role. A text file's cells are text."""
        for columns in self._read(list(self.positions.values()), None):
            yield dict(zip(self.positions, columns, strict=True))

    def sample(self) -> list[pa.Array]:
        """Every column of the first rows."""
        blocks = (columns for columns in self._read(range(len(self.header)), SAMPLE_BYTES) if len(columns[0]))
        empty = [pa.array([], pa.string())] * len(self.header)
        return [column[:SAMPLE_ROWS] for column in next(blocks, empty)]

    def _read(self, positions: Sequence[int], size: int | None) -> Iterator[list[pa.Array]]:
        stored = [at for at in positions if not self.is_folder_key(at)] or [0]
        with reading(self.path):
            for block in self.reader.read(self.source, stored, size):
                columns = dict(zip(stored, block, strict=True))
                yield [
                    columns[at]
                    if at in columns
                    else pa.repeat(self.keys[at - len(self.header)], len(block[0]))
                    for at in positions
                ]
