"""Opening the item file: which of its columns hold the id, the title and the category."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.errors import UserError
from shortlist.pipelines import files
from shortlist.pipelines.memory import table_named
from shortlist.pipelines.options import PrepareOptions

from .cells import as_text, filled, matches
from .columnar import Columnar
from .columns import positions_of, usual_positions
from .ids import match_ids, unwrapped
from .item_cells import joined_text
from .nested import is_list
from .opening import Layout, MissingColumns, only_table, open_tables, sheets_of
from .source import Source
from .tables import Table, empty_file, reading

LABELS = ("title", "category")
_PART_NAME = re.compile(r"^(?!(item|product|movie|book)s?\.).*\.name$", re.IGNORECASE)
"""A field such as `brand.name`, which is not the item's own name."""


def open_item_file(options: PrepareOptions) -> Table:
    """Finds the id, title and category columns of `options.items`."""
    paths = list(files.match([options.items or ""]))
    if len(paths) > 1:
        raise UserError(f"{options.items} matches {len(paths)} files; give --items one file.")
    layout = Layout(columns=options.item_columns, columns_option="--item-columns")
    if options.separator:
        layout = replace(layout, separators=[*layout.separators, options.separator])
    with reading(paths[0]):
        sheets = sheets_of(Source(paths[0], files.open_file, options.encoding))
    opened, errors = [], []
    for sheet in sheets:
        try:
            opened.append(_open_sheet(sheet, layout, options))
        except MissingColumns as error:
            errors.append(error)
    if not opened:
        raise errors[0] if errors else empty_file(paths[0])
    # In a workbook, a sheet of stock or of events has item ids too.
    table = only_table([table for table in opened if table.positions.keys() & set(LABELS)] or opened)
    if isinstance(table.reader, Columnar):
        # The worker that writes the vocabulary may be another process, which cannot look up a table's name.
        return replace(table, reader=replace(table.reader, table=table_named(table.path)))
    return table


def _open_sheet(sheet: Source, layout: Layout, options: PrepareOptions) -> Table:
    """The header is the line that names the ids or, failing that, a label."""
    given = {"title": options.title_col, "category": options.category_col}
    labels: dict[str, str | None] = {role: name for role, name in given.items() if name}
    clues = [("item", options.item_col), ("item", None), ("item", "id"), *given.items()]
    table = closest = None
    for role, name in dict.fromkeys(clues):
        try:
            table = table or open_tables(sheet, layout, {role: name, **labels}, [role])[0]
        except MissingColumns as error:
            closest = error.table
    if labels and not table:
        open_tables(sheet, layout, labels, [])  # Raises the refusal that says which was named wrongly.
    table = table or closest
    assert table
    table = _with_usual_labels(table)
    if not (table.positions.keys() & set(LABELS) or ("item" in table.positions and len(table.header) > 1)):
        raise MissingColumns(
            f"{sheet.path} has no title or category column with a usual name (its columns are: "
            f"{', '.join(table.header)[:400]}); name one with --title-col or --category-col, or if the file "
            "has no header, name all its columns with --item-columns."
        )
    unused = [at for at in range(len(table.header)) if at not in table.positions.values()]
    return replace(table, positions={"item": (unused or [0])[0]} | table.positions)


def with_ids_of_log(items: Table, log_column: str, log_ids: Sequence[str]) -> Table:
    """Settles which column holds the log's kind of id, for a catalogue often has several, such as ID and SKU.

    Args:
        items: The item file, with the id column that its names suggest.
        log_column: The name of the log's item column.
        log_ids: Some of the distinct ids in that column.
    """
    if len(same_name := positions_of(log_column, items.header)) == 1:
        return items.with_roles({"item": same_name[0]})
    wanted = pa.array(log_ids, pa.string())

    def found_in(positions: Sequence[int]) -> list[int]:
        """How many of the log's ids each column has."""
        found = np.zeros((len(positions), len(wanted)), bool)
        for block in replace(items, positions={str(at): at for at in positions}).blocks():
            for row, column in zip(found, block.values(), strict=True):
                with suppress(pa.ArrowException):
                    ids = unwrapped(as_text(column.flatten() if is_list(column.type) else column))
                    row |= np.asarray(match_ids(wanted, pc.unique(ids)).is_valid())
        return list(found.sum(axis=1))

    [suggested] = found_in([items.positions["item"]])
    if 2 * suggested >= len(wanted):
        return items
    # Row numbers and prices match some numeric ids by chance, so another column must do far better.
    counts = found_in(range(len(items.header)))
    return items.with_roles({"item": int(np.argmax(counts))}) if max(counts) > 3 * suggested else items


def _with_usual_labels(table: Table) -> Table:
    """Of the columns with a usual name for a label, the first that holds words and not only numbers."""
    sample, positions = table.sample(), {}
    outer_names = [name.partition(".")[0] for name in table.header]
    for role in LABELS:
        usual = usual_positions(role, table.header)
        usual = [at for at in usual if role != "title" or not _PART_NAME.match(table.header[at])]
        usual += usual_positions(role, outer_names)  # Such as `genres.name` or `title.en`.
        if role not in table.positions and usual:
            with reading(table.path):
                positions[role] = min(usual, key=lambda at: _unfitness(joined_text(sample[at])))
    return table.with_roles(positions)


def _unfitness(texts: pa.Array) -> int:
    values = filled(texts)
    return 2 if not len(values) else int(matches(values, r"^-?[\d.|]+$").all())
