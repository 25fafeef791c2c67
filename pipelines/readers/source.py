"""A range of a file's bytes on some file system: unpacked, and decoded if it is text."""

import codecs
import io
import logging
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO

import pyarrow as pa

from shortlist.core.errors import UserError
from shortlist.core.text import encoding_of

from . import limits

logger = logging.getLogger(__name__)

BLOCK_BYTES = 32 << 20
SAMPLE_BYTES = 1 << 20

_CODECS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh\d(1AY&SY|\x17rE8P)": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"\x04\x22\x4d\x18": "lz4",
    rb"\xfd7zXZ": "xz",
    rb"PK\x03\x04": "zip",
}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_NOT_DATA = re.compile(r"(^|/)([._]|readme|licen[cs]e)|/$", re.IGNORECASE)
# UTF-16 with no byte-order mark can be all ASCII bytes, but one of its first two is then zero.
_NOT_ASCII = re.compile(rb"(\A.?\0|[\x80-\xff])[^\n]{0,4096}\n?")

type OpenFile = Callable[[str], IO[bytes]]
"""A file system, as readers need it: opens a path for reading and seeking."""


@dataclass(frozen=True)
class Source:
    """The rows of a file that begin at byte `start` or later, and before `stop`.

    Ranges that tile a file give each row once. A file that cannot be entered midway, such as a compressed
    one, gives all its rows to the range that starts at 0.
    """

    path: str
    open_file: OpenFile
    encoding: str | None = None
    start: int = 0
    stop: int | None = None

    def is_workbook(self) -> bool:
        with self.open_file(self.path) as file:
            magic = file.read(4)
            if magic == b"PK\x03\x04":
                return bool(_WORKBOOK_PARTS.intersection(zipfile.ZipFile(file).namelist()))
        return magic == b"\xd0\xcf\x11\xe0"

    def first_bytes(self, count: int) -> bytes:
        with self.unpacked() as (stream, _):
            return stream.read(count)

    @contextmanager
    def unpacked(self) -> Iterator[tuple[IO[bytes], int | None]]:
        """Yields the whole file's content, and the file's size if it was compressed."""
        with ExitStack() as stack:
            file = stack.enter_context(self.open_file(self.path))
            magic = file.read(10)
            file.seek(0, io.SEEK_END)
            size = file.tell()
            file.seek(0)
            codec = next((name for pattern, name in _CODECS.items() if re.match(pattern, magic)), None)
            if codec == "zip":
                file = stack.enter_context(self._only_member(stack.enter_context(zipfile.ZipFile(file))))
            elif codec == "xz":
                file = stack.enter_context(lzma.open(file))
            elif codec:
                file = pa.input_stream(file, codec)
            yield file, size if codec else None

    def _only_member(self, archive: zipfile.ZipFile) -> IO[bytes]:
        names = [name for name in archive.namelist() if not _NOT_DATA.search(name)]
        if len(names) != 1:
            raise UserError(
                f"{self.path} holds {len(names)} files ({', '.join(names)[:200]}); "
                "unpack it, and name the ones to read."
            )
        try:
            return archive.open(names[0])
        except RuntimeError:
            raise UserError(f"{self.path} is encrypted or packed in a rare way; unpack it first.") from None

    def text(self, size: int | None = None) -> Iterator[bytes]:
        """The range as UTF-8, in chunks of whole lines.

        Args:
            size: The bytes to read at a time, for a look at the start of the file. By default, a whole block.
        """
        rest = b""
        for chunk in self._decoded(self._chunks(size or BLOCK_BYTES), quiet=size is not None):
            chunk = rest + chunk
            end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r") + 1
            rest = chunk[end:]
            if len(rest) > limits.LINE_BYTES and not end:
                raise too_long(self.path)
            if end:
                yield chunk[:end]
        if rest:
            yield rest + b"\n"

    def characters(self, size: int | None = None) -> Iterator[str]:
        """As `text`, but as strings that may end anywhere in a line."""
        chunks = self._decoded(self._chunks(size or BLOCK_BYTES), quiet=size is not None)
        return codecs.iterdecode(chunks, "utf-8", "surrogateescape")

    def _chunks(self, size: int) -> Iterator[bytes]:
        with self.unpacked() as (stream, packed_size):
            if packed_size is None and (self.start or self.stop is not None):
                first = stream.read(SAMPLE_BYTES)
                # UTF-16 has zero bytes, and its line ends cannot be found from the middle.
                if b"\n" in first and b"\0" not in first:
                    yield from self._lines_in_range(stream, size)
                    return
                stream.seek(0)
            unpacked, measured = 0, packed_size is None
            while not self.start and (chunk := stream.read(size)):
                unpacked += len(chunk)
                check_expansion(self.path, packed_size or unpacked, unpacked)
                if not measured and packing_ratio(chunk) > limits.EXPANSION / 2:
                    self._measure()
                    measured = True
                yield chunk

    def _measure(self) -> None:
        """Refuses a file that unpacks to too much, far sooner than parsing it up to the limit would."""
        with self.unpacked() as (stream, packed_size):
            unpacked = 0
            while chunk := stream.read(SAMPLE_BYTES):
                unpacked += len(chunk)
                check_expansion(self.path, packed_size or unpacked, unpacked)

    def _lines_in_range(self, stream: IO[bytes], size: int) -> Iterator[bytes]:
        stream.seek(max(0, self.start - 1))
        if self.start:
            stream.readline(limits.LINE_BYTES)
        while (left := size if self.stop is None else self.stop - stream.tell()) > 0:
            if not (chunk := stream.read(min(size, left))):
                return
            yield chunk if chunk.endswith(b"\n") else chunk + stream.readline(limits.LINE_BYTES)

    def _decoded(self, chunks: Iterator[bytes], quiet: bool) -> Iterator[bytes]:
        """The chunks as UTF-8. ASCII needs no decoding, so chardet is asked at the first line that has more.

        It sees that line alone: in a whole chunk, one damaged character would rule out UTF-8.
        """
        encoding, decode = self.encoding, None
        for number, chunk in enumerate(chunks):
            if not encoding and (line := _NOT_ASCII.search(chunk[:4096] if chunk.isascii() else chunk)):
                encoding = encoding_of(line[0])
                if not quiet and not encoding.startswith("utf"):
                    logger.warning("Reading %s as Windows-1252; --encoding names another encoding", self.path)
            if encoding and not codecs.lookup(encoding).name.startswith("utf-8"):
                decode = decode or codecs.getincrementaldecoder(encoding)().decode
                chunk = decode(chunk).encode()
            yield chunk if number else chunk.removeprefix(codecs.BOM_UTF8)


def packing_ratio(content: bytes) -> float:
    """How many times smaller gzip makes the end of `content`."""
    end = content[-SAMPLE_BYTES // 8 :]
    return len(end) / len(zlib.compress(end))


def too_long(path: str) -> UserError:
    return UserError(
        f"{path} has a row of over {limits.LINE_BYTES >> 20} MB, which is the limit; write one event a line."
    )


def check_expansion(path: str, file_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > limits.unpacked_bytes(file_bytes):
        raise UserError(
            f"{path} unpacks to over {limits.EXPANSION} times its size, which is the limit; "
            "if it is a real log, give it as uncompressed CSV."
        )
