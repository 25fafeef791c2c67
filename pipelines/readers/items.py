"""The item file: each item's title and category."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.errors import UserError
from shortlist.pipelines import files
from shortlist.pipelines.options import PrepareOptions

from .tables import Layout, Table, as_text, reading


def open_item_file(options: PrepareOptions) -> Table:
    paths = list(files.match([str(options.items)]))
    if len(paths) > 1:
        raise UserError(f"{options.items} matches {len(paths)} files; give --items one file.")
    layout = Layout(columns=options.item_columns, columns_option="--item-columns")
    for id_column in (options.item_col, None, "id"):
        try:
            table = Table.open(
                paths[0], layout, {"item": id_column, "title": None, "category": None}, ["item"]
            )
        except UserError as error:
            if id_column is None:
                failure = error
        else:
            if len(table.positions) == 1:
                raise UserError(f"{options.items} has no title or category column; name its columns so.")
            return table
    raise failure


def item_labels(items: Table | None, item_ids: pa.ChunkedArray) -> dict[str, Any]:
    """Title and category of each item, from the item's first row in the item file."""
    columns = dict.fromkeys(("title", "category"), pa.nulls(len(item_ids), pa.string()))
    blocks = list(items.blocks()) if items else []
    if items is None or not blocks:
        return columns
    table = pa.Table.from_batches(blocks)
    with reading(items.path):
        rows = pc.index_in(item_ids, as_text(table["item"].combine_chunks()))
        for name in columns.keys() & items.positions:
            column = table[name].combine_chunks()
            if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
                column = pc.binary_join(column.cast(pa.list_(pa.string())), "|")
            text = as_text(column)
            columns[name] = pc.if_else(pc.equal(text, ""), None, text).take(rows)
    return columns
