"""JSON objects: one a line, in an array, or indented over several lines."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched, chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json as arrow_json

from shortlist.core.errors import UserError

from . import limits
from .nested import FieldPath, field_at, name_of
from .source import SAMPLE_BYTES, Source, too_long
from .tables import empty_file

_BLOCK_RECORDS = 1 << 18
_SAMPLE_RECORDS = 1_000
_BETWEEN_RECORDS = re.compile(r"(?:[\s,\[\]]++|(?://|```)[^\r\n]*+[\r\n])*+")
_ARROW_TYPES = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}


def _records(path: str, chunks: Iterator[str], lines: int = 1) -> Iterator[tuple[dict[str, Any], int]]:
    """Each object, with its length in characters. `lines` is the number of the first line."""
    decode, text = json.JSONDecoder(strict=False).raw_decode, ""
    for chunk in chain(chunks, [None]):
        text, position = text + ("\n" if chunk is None else chunk), 0
        while (between := _BETWEEN_RECORDS.match(text, position)) and (start := between.end()) < len(text):
            try:
                record, position = decode(text, start)
            except (ValueError, RecursionError) as error:
                # An object that is only cut off by the chunk's end fails on the chunk's last line.
                if chunk is not None and text.find("\n", getattr(error, "pos", 0), -1) < 0:
                    break
                record = None
            if not isinstance(record, dict):
                line = lines + text.count("\n", 0, start)
                raise UserError(f"The text on line {line} of {path} is no JSON object; correct or remove it.")
            if text.count(",", start, position) > limits.JSON_VALUES:
                raise UserError(
                    f"{path} has an object of over {limits.JSON_VALUES:,} values, which is the limit; "
                    "write one event a line."
                )
            yield record, position - start
        position = start if between else position
        lines, text = lines + text.count("\n", 0, position), text[position:]
        if len(text) > limits.LINE_BYTES:
            raise too_long(path)


def _note_fields(value: Any, path: FieldPath, in_list: bool, kinds: dict[FieldPath, set[type]]) -> None:
    if isinstance(value, dict):
        for key, inner in value.items():
            _note_fields(inner, (*path, key), in_list, kinds)
    elif isinstance(value, list):
        for inner in value[:_SAMPLE_RECORDS]:
            _note_fields(inner, path, True, kinds)
    else:
        kinds.setdefault(path, set()).add(list if in_list else type(value))


def _text_at(value: Any, path: FieldPath) -> Any:
    """The field as text, or as a flat list of texts if there are lists on the way to it."""
    if isinstance(value, list):
        found = [_text_at(inner, path) for inner in value]
        return [text for each in found for text in (each if isinstance(each, list) else [each])]
    if isinstance(value, dict):
        if path:
            return _text_at(value.get(path[0]), path[1:])
        is_wrapper = len(value) == 1 and next(iter(value)).startswith("$")
        return _text_at(next(iter(value.values())), path) if is_wrapper else None
    if path or value is None or value != value:
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return str(int(value))
    return value if isinstance(value, str) else str(value).lower()


def _column(cells: Sequence[Any]) -> pa.Array:
    if not any(isinstance(cell, list) for cell in cells):
        return pa.array(cells, pa.string())
    lists = [cell if cell is None or isinstance(cell, list) else [cell] for cell in cells]
    return pa.array(lists, pa.large_list(pa.string()))


def _fields(types: Mapping[FieldPath, pa.DataType]) -> list[pa.Field]:
    """The Arrow fields that hold these paths, nested in structs."""
    fields = []
    for name in dict.fromkeys(path[0] for path in types):
        inner = {path[1:]: kind for path, kind in types.items() if path[0] == name}
        fields.append(pa.field(name, inner[()] if () in inner else pa.struct(_fields(inner))))
    return fields


@dataclass(frozen=True)
class JsonRecords:
    """Reads the fields at `paths`. Arrow parses the lines that it can, and Python's `json` all the rest."""

    paths: list[FieldPath]
    types: list[pa.DataType | None]
    """Each field's Arrow type; `None` if it has mixed types or is inside a list.

    The types are given explicitly because Arrow's own inference takes some ids for dates.
    """
    one_a_line: bool

    @classmethod
    def open(cls, source: Source) -> JsonRecords:
        """Finds the fields in the first records."""
        kinds: dict[FieldPath, set[type]] = {}
        seen, shapes = 0, set()
        for record, length in _records(source.path, source.characters(SAMPLE_BYTES)):
            # A flat record with the keys and types of an earlier one shows nothing new.
            shape = (*record, *map(type, record.values()))
            if shape not in shapes or dict in shape or list in shape:
                _note_fields(record, (), False, kinds)
                shapes.add(shape)
            if (seen := seen + length) > SAMPLE_BYTES:
                break
        if not kinds:
            raise empty_file(source.path)
        by_name: dict[str, tuple[FieldPath, pa.DataType | None]] = {}
        for path, found in islice(kinds.items(), limits.COLUMNS):
            found -= {type(None)}
            unwrapped = path[:1] + tuple(key for key in path[1:] if not key.startswith("$"))
            is_simple = path == unwrapped and len(found) == 1 and name_of(path) not in by_name
            by_name[name_of(path)] = unwrapped, _ARROW_TYPES.get(found.pop()) if is_simple else None
        first_lines = next(source.characters(SAMPLE_BYTES)).split("\n", 2)[:2]
        one_a_line = all(line[:1] in "{" and line.rstrip()[-1:] in "}" for line in first_lines)
        return cls([path for path, _ in by_name.values()], [kind for _, kind in by_name.values()], one_a_line)

    def read(
        self, source: Source, positions: Sequence[int], size: int | None = None
    ) -> Iterator[list[pa.Array]]:
        if size or not self.one_a_line:
            records = _records(source.path, replace(source, stop=None).characters(size))
            if not source.start:
                yield from self._by_python(records, positions, _SAMPLE_RECORDS if size else _BLOCK_RECORDS)
            return
        line = 1
        for chunk in source.text():
            if columns := self._by_arrow(chunk, positions):
                yield columns
            else:
                records = _records(source.path, iter([chunk.decode(errors="surrogateescape")]), line)
                yield from self._by_python(records, positions, _BLOCK_RECORDS)
            line += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))

    def _by_python(
        self, records: Iterator[tuple[dict[str, Any], int]], positions: Sequence[int], rows: int
    ) -> Iterator[list[pa.Array]]:
        paths = [self.paths[position] for position in positions]
        cells = ([_text_at(record, path) for path in paths] for record, _ in records)
        for block in batched(cells, rows, strict=False):
            yield list(map(_column, zip(*block, strict=True)))

    def _by_arrow(self, text: bytes, positions: Sequence[int]) -> list[pa.Array] | None:
        types = {self.paths[position]: self.types[position] for position in positions}
        # A field that is an object in only some records has no one type either.
        if any(kind is None or path[:-1] in types for path, kind in types.items()):
            return None
        try:
            table = arrow_json.read_json(
                pa.BufferReader(text),
                arrow_json.ReadOptions(use_threads=False, block_size=len(text) + 1),
                arrow_json.ParseOptions(pa.schema(_fields(types)), unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)
        except pa.ArrowInvalid:
            return None
        paths = [self.paths[position] for position in positions]
        return [field_at(table[path[0]].combine_chunks(), path[1:]) for path in paths]
