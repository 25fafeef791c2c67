"""The item file: each item's title and category."""

import ast
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.errors import UserError
from shortlist.pipelines import files
from shortlist.pipelines.memory import table_named
from shortlist.pipelines.options import PrepareOptions

from .cells import as_text, filled, matches
from .columnar import Columnar
from .columns import usual_positions
from .ids import check_id_texts, check_ids, match_ids
from .nested import is_list, one_row_per_event
from .opening import Layout, only_table, open_tables
from .source import Source
from .tables import Table, reading

LABELS = ("title", "category")


def open_item_file(options: PrepareOptions) -> Table:
    """Finds the id, title and category columns of `options.items`."""
    paths = list(files.match([options.items or ""]))
    if len(paths) > 1:
        raise UserError(f"{options.items} matches {len(paths)} files; give --items one file.")
    layout = Layout(columns=options.item_columns, columns_option="--item-columns")
    if options.separator:
        layout = replace(layout, separators=[*layout.separators, options.separator])
    named = {"title": options.title_col, "category": options.category_col}
    tables = _with_ids(Source(paths[0], files.open_file, options.encoding), layout, options.item_col, named)
    labelled = [table for table in map(_with_usual_labels, tables) if len(table.positions) > 1]
    if not labelled:
        raise UserError(
            f"{options.items} has no title or category column with a usual name (its columns are: "
            f"{', '.join(tables[0].header)[:400]}); name one with --title-col or --category-col."
        )
    table = only_table(labelled)
    if isinstance(table.reader, Columnar):
        # The worker that writes the vocabulary may be another process, which cannot look up a table's name.
        return replace(table, reader=replace(table.reader, table=table_named(table.path)))
    return table


def _with_ids(
    source: Source, layout: Layout, item_col: str | None, named: dict[str, str | None]
) -> list[Table]:
    """The id's column has the name that it has in the log, or a usual one, or is called `id`."""
    failures = {}
    labels = {role: name for role, name in named.items() if name}
    for id_column in dict.fromkeys((item_col, None, "id")):
        try:
            return open_tables(source, layout, {"item": id_column, **labels}, ["item"])
        except UserError as error:
            failures[id_column] = str(error)
    # --item-col names the log's column too, so it is no remedy here.
    expected = f"call its id column '{item_col or 'item_id'}'"
    raise UserError(failures[None].replace("name the right one with --item-col", expected))


def _with_usual_labels(table: Table) -> Table:
    """Of the columns with a usual name for a label, the first that holds words and not only numbers."""
    sample, positions = table.sample(), {}
    for role in LABELS:
        if role not in table.positions and (usual := usual_positions(role, table.header)):
            with reading(table.path):
                positions[role] = min(usual, key=lambda at: _unfitness(_joined_text(sample[at])))
    return table.with_roles(positions)


def _unfitness(texts: pa.Array) -> int:
    values = filled(texts)
    return 2 if not len(values) else int(matches(values, r"^-?[\d.]+$").all())


def item_labels(items: Table | None, item_ids: pa.ChunkedArray) -> dict[str, Any]:
    """The title and the category of each item, from the first of its rows that has one; null if none does."""
    columns = dict.fromkeys(LABELS, pa.nulls(len(item_ids), pa.string()))
    if items is None:
        return columns
    roles = [role for role in LABELS if role in items.positions]
    with reading(items.path):
        parts = [_first_labels(_labels(items, block, roles)) for block in items.blocks()]
        if not parts:
            return columns
        table = _first_labels(pa.concat_tables(parts))
        rows = match_ids(pa.chunked_array(item_ids).combine_chunks(), table["item"].combine_chunks())
        for role in roles:
            labels = pc.utf8_normalize(table[role].combine_chunks().take(rows), "NFC")
            labels = pc.utf8_trim(pc.replace_substring(labels, "\N{NO-BREAK SPACE}", " "), "\0")
            columns[role] = labels if role == "title" else _category_lists(labels, items)
    return columns


def _labels(items: Table, block: dict[str, pa.Array], roles: list[str]) -> pa.Table:
    if is_list(block["item"].type):
        block = dict(zip(block, one_row_per_event(list(block.values()), items.path), strict=True))
    ids = as_text(block["item"])
    check_ids(block["item"], items.names["item"], items.path)
    check_id_texts(ids, items.names["item"], items.path)
    texts = {role: _joined_text(block[role]) for role in roles}
    return pa.table(
        {"item": ids} | {role: pc.if_else(pc.equal(text, ""), None, text) for role, text in texts.items()}
    )


def _first_labels(table: pa.Table) -> pa.Table:
    roles = table.column_names[1:]
    firsts = table.group_by("item", use_threads=False).aggregate([(role, "first") for role in roles])
    return firsts.rename_columns({f"{role}_first": role for role in roles}).select(table.column_names)


def _joined_text(column: pa.Array) -> pa.Array:
    """Cells as text. The elements of a list get bars between them."""
    if not is_list(column.type):
        return as_text(column)
    lists = pa.LargeListArray.from_arrays(column.offsets, as_text(column.values))
    return pc.utf8_trim(pc.binary_join(lists, "|"), "|").fill_null("")


def _category_lists(labels: pa.Array, items: Table) -> pa.Array:
    """Categories that a text file holds as lists, with bars between their elements."""
    if items.positions["category"] in items.word_lists:
        return pc.replace_substring_regex(labels, r"[\s|]+", "|")
    distinct = labels.dictionary_encode()
    return pa.array(map(_printed_list, distinct.dictionary.to_pylist()), pa.string()).take(distinct.indices)


def _printed_list(text: str) -> str | None:
    """A data frame writes a list into a CSV file as `['Toys', 'Kites']`."""
    if text.startswith("[") and len(text) < 10_000:
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            elements = [each if isinstance(each, list) else [each] for each in ast.literal_eval(text)]
            return "|".join(str(name) for names in elements for name in names) or None
    return text
