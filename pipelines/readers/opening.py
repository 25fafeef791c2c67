"""Finding a file's format, its separator and its header."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from shortlist.core.column_names import plain
from shortlist.core.errors import UserError
from shortlist.pipelines.memory import table_named

from . import limits
from .columnar import Columnar
from .columns import ColumnChoice, find_columns, usual_positions
from .delimited import HEADER_LINES, SEPARATORS, SPACES, Delimited, SequenceLines, first_lines, split_line
from .formats import Format, format_of
from .json_records import JsonRecords
from .nested import name_of
from .source import SAMPLE_BYTES, Source
from .tables import Table, empty_file, folder_keys, reading
from .workbook import read_sheets

_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_UNDERLINE = re.compile(rb"[\s|:]*[-=]{2}[-=+|:,;\s]*")
"""A rule such as `----+----`, which command-line database clients print under the header."""
_ARCHIVE = re.compile(r"\.(tar(\.\w+)?|tgz|7z|rar)$", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """What the user has said about a file; the rest is found."""

    format: Format | None = None
    separators: Sequence[str] = (*SEPARATORS, SPACES)
    """To try, the likeliest first."""
    columns: Sequence[str] | None = None
    columns_option: str = "--columns"


class MissingColumns(UserError):
    """A file lacks needed columns. `table` is the closest attempt to parse it, with the columns it found."""

    table: Table


def open_tables(
    source: Source, layout: Layout, wanted: Mapping[str, str | None], required: Sequence[str]
) -> list[Table]:
    """The tables of a file that have the wanted columns: one, unless the file is a workbook.

    `wanted` and `required` are as `find_columns` takes them. If no table has the columns, the refusal names
    all that the closest one lacks.
    """
    tables, failures = [], []
    with reading(source.path):
        for sheet in sheets_of(source):
            found: Table | None = None
            for table in map(_with_folder_keys, _readings(sheet, layout)):
                # A line of group names, such as "Customer, Product", may stand right above the real header.
                if found and _header_line(table) > _header_line(found) + 1:
                    break
                choice = find_columns(table.header, wanted, required)
                if choice.problems:
                    failures.append((table, choice))
                elif not found or _is_fuller_header(table, found):
                    found = table.with_roles(choice.positions)
            tables += [found] if found else []
    if not tables and not failures:
        raise empty_file(source.path)
    if not tables:
        closest = max(failures, key=lambda failure: (len(failure[1].positions), _header_likeness(failure[0])))
        raise _lacking(*closest, layout)
    return tables


def only_table(tables: Sequence[Table]) -> Table:
    if len(tables) > 1:
        raise UserError(
            f"Several sheets have the columns: {', '.join(table.path for table in tables)}; "
            "save each one that should be read as a file of its own."
        )
    return tables[0]


def _header_line(table: Table) -> int:
    return table.reader.skipped if isinstance(table.reader, Delimited) else 0


def _is_fuller_header(table: Table, above: Table) -> bool:
    named = [sum(map(bool, each.header)) for each in (table, above)]
    return _header_line(table) > _header_line(above) and named[0] > named[1]


def _header_likeness(table: Table) -> tuple[bool, int]:
    """How much a line looks like a header. Any sentence splits at its spaces, so those count last."""
    at_spaces = isinstance(table.reader, Delimited) and table.reader.separator == SPACES
    return len(table.header) - len(table.keys) > 1 and not at_spaces, len(table.header)


def _lacking(table: Table, choice: ColumnChoice, layout: Layout) -> MissingColumns:
    remedies = []
    if choice.options:
        remedies.append(
            f"name the right one{'s' * (len(choice.options) > 1)} with {' and '.join(choice.options)}"
        )
    if len(choice.options) < len(choice.problems):
        remedies.append("correct the name in the option or in the file")
    remedy = ", and ".join(remedies)
    if _header_line(table) and not layout.columns and not choice.positions:
        if any(name[:1].isdigit() for name in table.header):
            remedy = (
                f"if it has no header, name all its columns with {layout.columns_option}, or else {remedy}"
            )
        elif choice.options:
            remedy += f", or if the file has no header, name all its columns with {layout.columns_option}"
    listed = ", ".join(table.header)[:400]
    error = MissingColumns(
        f"{table.path} has {' and '.join(choice.problems)} (its columns are: {listed}); {remedy}."
    )
    error.table = table.with_roles(choice.positions)
    return error


def _with_folder_keys(table: Table) -> Table:
    own = set(map(plain, table.header))
    keys = {key: value for key, value in folder_keys(table.path).items() if plain(key) not in own}
    return replace(table, header=[*table.header, *keys], keys=list(keys.values()))


def sheets_of(source: Source) -> list[Source]:
    """Each sheet of a workbook as a text file in memory. Any other file is its own only sheet."""
    if _ARCHIVE.search(source.path):
        raise UserError(f"{source.path} is an archive; unpack it, and name the files to read.")
    if table_named(source.path) is not None or not source.is_workbook():
        return [source]
    with source.open_file(source.path) as file:
        sheets = read_sheets(source.path, file)
    return [
        Source(f"{source.path}[{name}]", partial(_open_bytes, text), "utf-8") for name, text in sheets.items()
    ]


def _open_bytes(content: bytes, path: str) -> io.BytesIO:
    return io.BytesIO(content)


def _format(source: Source, stated: Format | None) -> Format:
    if table_named(source.path) is not None:
        return "parquet"
    if stated:
        return stated
    if source.first_bytes(4) == b"PAR1":
        return "parquet"
    if (named := format_of(source.path)) != "text":
        return named
    return "json" if _JSON_START.match(next(source.characters(SAMPLE_BYTES), "")) else "text"


def _readings(source: Source, layout: Layout) -> Iterator[Table]:
    """The ways in which the file may have its header, the likeliest first."""
    form = _format(source, layout.format)
    if form in ("parquet", "json"):
        reader = Columnar.open(source) if form == "parquet" else JsonRecords.open(source)
        yield Table(source, reader, list(map(name_of, reader.paths)))
        return
    lines = first_lines(source)
    if form != "sequences" and any(lines[0].count(mark.encode()) >= limits.COLUMNS for mark in SEPARATORS):
        raise UserError(
            f"{source.path} has over {limits.COLUMNS:,} columns, which is the limit; write one event a row."
        )
    if form == "sequences":
        separator = layout.separators[0] if len(layout.separators) == 1 else SPACES
        yield Table(source, SequenceLines(separator), ["user", "item"])
    elif layout.columns:
        yield _with_stated_columns(source, lines, layout)
    else:
        # Spaces come last, or a title such as "user item report" would pass for the header.
        tries = [(at, mark) for at in range(min(HEADER_LINES, len(lines))) for mark in layout.separators]
        for at, separator in sorted(tries, key=lambda each: each[1] == SPACES):
            if separator == SPACES and any(
                other != SPACES and other.encode() in lines[at] for other in layout.separators
            ):
                continue  # They lie inside names, as in "Title,Variant SKU".
            names = split_line(lines[at], separator)
            lists = frozenset(place for place, name in enumerate(names) if name.endswith(":token_seq"))
            header = [_RECBOLE_TYPE.sub("", name) for name in names]
            is_underlined = any(map(_UNDERLINE.fullmatch, lines[at + 1 : at + 2]))
            rows = Delimited(separator, len(names), at + 1 + is_underlined)
            yield Table(source, rows, header, word_lists=lists)


def _with_stated_columns(source: Source, lines: list[bytes], layout: Layout) -> Table:
    """The table under the user's names. If the file has a header after all, the names replace it."""
    names, filled = list(layout.columns or ()), [at for at, line in enumerate(lines) if line.strip()]
    for separator in layout.separators:
        rows = {at: cells for at in filled if len(cells := split_line(lines[at], separator)) == len(names)}
        if rows and (filled[0] in rows or 2 * len(rows) > len(filled)):
            first, *others = rows.values()
            skipped = min(rows) + 1 if _is_header(first, others, names) else 0
            return Table(source, Delimited(separator, len(names), skipped), names)
    shown = lines[filled[0]].decode(errors="replace")[:80]
    hint = ", and any unusual separator with --separator" if len(layout.separators) > 1 else ""
    raise UserError(
        f"{layout.columns_option} has {len(names)} names, which do not fit the line {shown!r} of "
        f"{source.path}; give one name for each of its cells{hint}."
    )


def _is_header(first: list[str], others: list[list[str]], names: list[str]) -> bool:
    """Whether the first row names the columns: it has a known name, or words above columns of numbers."""
    first = [_RECBOLE_TYPE.sub("", cell) for cell in first]
    known = {at for role in ("user", "item", "time") for at in usual_positions(role, first)}
    known |= {at for at, cell in enumerate(first) if plain(cell) == plain(names[at]) != ""}
    if len(known) > 1:
        return True
    if any(cell[:1].isdigit() for cell in first):
        return False
    numbers = [at for at, cell in enumerate(first) if cell and all(row[at][:1].isdigit() for row in others)]
    has_digits = any(re.search(r"\d", cell) for cell in first)
    if others and not has_digits and all(re.search(r"\d", cell) for row in others for cell in row[:2]):
        return True  # Two words above ids such as u1 and p1.
    return bool(known) or (bool(others and numbers) and (not has_digits or len(numbers) > 1))
