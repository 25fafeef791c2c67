"""What a dataset or a release keeps of its item file, beside the titles and categories of its vocabulary.

An item is *trained* if it has events in training, and *new* if only the item file has it. Trained items come
first in every table, so an item's index is the same with and without the new ones.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from .manifest import Record

ATTRIBUTES, ITEM_SETTINGS = "attributes.arrow", "item_file.json"
TEXT_VECTORS = "text_vectors.arrow"
"""The pretrained encoder's vector of each distinct text, so that the next job encodes only what changed."""
STAND_INS, STAND_IN_DELIMITER = "new_items.txt", "\N{INFORMATION SEPARATOR ONE}"
"""An asset of the SavedModel. A line has a new item's id, and the index of its trained stand-in."""
TRUE_WORDS, FALSE_WORDS = ("true", "yes", "y", "t"), ("false", "no", "n", "f")
_BREAKS_LINE = re.compile(f"[\r\n{STAND_IN_DELIMITER}]").search
_LEAST_AFFINITY = 0.05

type FeatureKind = Literal["words", "labels", "number", "vector", "encoded text"]
type WriteFile = Callable[[str, bytes], object]
"""Takes a file's name and its content."""


class Feature(Record):
    """One column of the item file that describes items to the model."""

    column: str
    kind: FeatureKind
    affinity: float | None = None
    """How much more alike the items that follow each other in the log are, in this column, than random pairs.
    It is in standard deviations, and `None` until it has been measured."""

    @property
    def is_learned_from(self) -> bool:
        """Whether the item tower gets it. A column that the log shows no sign of would only add noise."""
        return (self.affinity or 0) >= _LEAST_AFFINITY


class ItemSettings(Record):
    """How an item file was read, so that `shortlist update` reads the next one in the same way."""

    options: dict[str, str | list[str]] = {}  # noqa: RUF012  (Pydantic copies defaults)
    """Fields of `PrepareOptions`."""
    features: list[Feature] = []  # noqa: RUF012
    trained_items: int = 0
    """How many of the trained items the file had."""
    has_event_rows: bool = False
    """Whether it was a log."""
    left_out: list[str] = []  # noqa: RUF012
    """The ids of the items that a filter removed."""

    def write(self, write: WriteFile) -> None:
        write(ITEM_SETTINGS, self.model_dump_json(indent=2).encode())


@dataclass(frozen=True)
class ItemFile:
    attributes: pa.Table
    """A row for each item, and the file's columns: text, lists of numbers, or lists of booleans."""
    settings: ItemSettings

    def write(self, write: WriteFile) -> None:
        write(ATTRIBUTES, table_bytes(self.attributes))
        self.settings.write(write)

    @classmethod
    def read(cls, read: Callable[[str], bytes]) -> ItemFile:
        """`read` gives a file's content by its name."""
        settings = ItemSettings.model_validate_json(read(ITEM_SETTINGS))
        return cls(pa.ipc.open_file(read(ATTRIBUTES)).read_all(), settings)


def type_of(column: pa.Array | pa.ChunkedArray) -> str:
    """An attribute's type, for messages."""
    if pa.types.is_string(column.type):
        return "text"
    return "flags" if pa.types.is_boolean(column.type.value_type) else "numbers"


def stand_in_lines(item_ids: Sequence[str] = (), stand_ins: Sequence[int] = ()) -> bytes:
    """The content of `STAND_INS`. An id that holds a line break or the delimiter cannot be written there."""
    pairs = [("", -1), *zip(item_ids, stand_ins, strict=True)]  # TensorFlow refuses an empty file.
    lines = (
        f"{item_id}{STAND_IN_DELIMITER}{index}\n" for item_id, index in pairs if not _BREAKS_LINE(item_id)
    )
    return "".join(lines).encode()


def table_bytes(table: pa.Table) -> bytes:
    """As an uncompressed Arrow file, which a service's workers can share by memory-mapping it."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return bytes(sink.getvalue())
