"""Reading an opened item file into one row for each item."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Bools, Floats, Ints
from shortlist.core.ragged import offsets_of
from shortlist.pipelines.options import PrepareOptions

from .cells import as_text
from .ids import check_exact, check_id_lengths, unwrapped
from .item_cells import (
    joined_text,
    read_vectors,
    text_or_null,
    tidied,
    with_bars_in_lists,
    with_inferred_type,
)
from .item_layout import ItemLayout, Vector, layout_of
from .nested import is_list, one_row_per_event
from .tables import Table, reading


@dataclass(frozen=True)
class ItemRows:
    """An item file's content. Columns have the file's names, and an empty cell is null."""

    ids: pa.Array
    columns: dict[str, pa.Array]
    """Text, in which bars divide several values; or lists of numbers; or lists of booleans."""
    vectors: dict[str, Floats]
    """[items, length] each, with zeros for an item that has none."""
    roles: dict[str, str]
    """The name of the column of "item", and those of "title" and "category" if the file has them."""
    has_event_rows: bool = False
    """Whether the file is a log of events, and so names no item that the log lacks."""
    notes: Sequence[str] = ()
    """What the user should be told about how it was read."""

    def label(self, role: str) -> pa.Array:
        """Each item's title or category."""
        name = self.roles.get(role)
        if name == self.roles["item"]:
            return self.ids
        return self.columns[name] if name else pa.nulls(len(self.ids), pa.string())

    def take(self, rows: pa.Array, ids: pa.Array) -> ItemRows:
        """These rows, under other `ids`. A null row gives an item with no values."""
        at, is_missing = np.asarray(rows.fill_null(0)), np.asarray(rows.is_null())[:, None]
        return replace(
            self,
            ids=ids,
            columns={name: column.take(rows) for name, column in self.columns.items()},
            vectors={name: np.where(is_missing, 0, each[at]) for name, each in self.vectors.items()},
        )


def read_items(
    items: Table, options: PrepareOptions, is_training_log: bool = False
) -> tuple[ItemRows, Bools]:
    """The items of a file, and whether each has a row that passes `--where`.

    If an item has several rows, it takes the first title, category and vector. Its other columns take all
    the values of the rows that pass, as for a file with a row for each store. From a log they take the first.
    """
    with reading(items.path):
        layout = layout_of(items, options, is_training_log)
        table = pa.concat_tables(_blocks(items, layout))
        distinct = table["item"].combine_chunks().dictionary_encode()
        ids, item = distinct.dictionary, np.asarray(distinct.indices)
        # A comparison that no row passes is about a column of the log that happens to have the same name.
        outcomes = [table[name].to_numpy() for name in table.column_names if name.startswith("passes")]
        row_passes = np.all([np.ones(len(item), bool), *filter(np.any, outcomes)], axis=0)
        passes = np.bincount(item, row_passes, len(ids)) > 0

        columns, merged = {}, []
        for at in layout.texts:
            cells, name = tidied(table[str(at)].combine_chunks()), items.header[at]
            if at != layout.roles.get("title"):
                cells = with_bars_in_lists(cells, at in items.word_lists)
            is_label = at in layout.roles.values()
            if len(ids) < len(item) and (is_label or layout.has_event_rows):
                cells = _first(cells, item, len(ids))
            elif len(ids) < len(item):
                counted = pc.if_else(row_passes | ~passes[item], cells, None)
                cells = _all(counted, item, len(ids))
                merged += [name] * (not cells.equals(_first(counted, item, len(ids))))
            columns[name] = cells if is_label else with_inferred_type(cells, name)
        vectors = {
            name: read_vectors(
                _first(table[f"vector {name}"].combine_chunks(), item, len(ids)),
                vector.length,
                name,
                items.path,
            )
            for name, vector in layout.vectors.items()
        }
    notes = list(layout.notes)
    if len(merged) > 1:
        notes.append(
            f"An item's rows differ in {', '.join(merged)}; a filter tests each by itself, not row by row"
        )
    roles = {role: items.header[at] for role, at in layout.roles.items()}
    return ItemRows(ids, columns, vectors, roles, layout.has_event_rows, notes), passes


def _blocks(items: Table, layout: ItemLayout) -> Iterator[pa.Table]:
    """Tables with the columns `item`, one for each of the texts, `vector <name>` and `passes <number>`."""
    id_at = items.positions["item"]
    wanted = {id_at, *layout.texts, *(at for at, _ in layout.conditions)}
    wanted |= {at for vector in layout.vectors.values() for at in vector.positions}
    blocks = replace(items, positions={str(at): at for at in sorted(wanted)}).blocks()
    nothing = dict.fromkeys(map(str, wanted), pa.array([], pa.string()))
    for block in chain([nothing], blocks):
        if is_list(block[str(id_at)].type):
            block = dict(zip(block, one_row_per_event(list(block.values()), items.path), strict=True))
        ids = unwrapped(as_text(block[str(id_at)]))
        check_id_lengths(ids, items.names["item"], items.path)
        check_exact(block[str(id_at)], ids, items.names["item"], items.path)
        # Joined files repeat their header, and a row of totals may have no id.
        is_item = ~np.asarray(pc.is_in(ids, pa.array(["", items.names["item"]])))
        cells = {int(at): column for at, column in block.items()} | {id_at: ids}
        if not is_item.all():
            cells = {at: joined_text(column).filter(is_item) for at, column in cells.items()}

        columns = {"item": cells[id_at]} | {str(at): text_or_null(cells[at]) for at in layout.texts}
        for name, vector in layout.vectors.items():
            columns[f"vector {name}"] = _vector_cells(
                [cells[at] for at in vector.positions], vector, name, items.path
            )
        outcomes = [
            condition.holds(joined_text(cells[at]), at == id_at, items.path)
            for at, condition in layout.conditions
        ]
        if layout.has_event_rows:
            yield _first_rows(columns, np.all([np.ones(is_item.sum(), bool), *outcomes], axis=0))
        else:
            yield pa.table(columns | {f"passes {number}": each for number, each in enumerate(outcomes)})


def _vector_cells(columns: list[pa.Array], vector: Vector, name: str, path: str) -> pa.Array:
    """Lists of floats, with null for an item that has no vector."""
    if len(columns) == 1:
        matrix = read_vectors(columns[0], vector.length, name, path)
    else:
        numbers = (np.asarray(text_or_null(column).cast(pa.float32())) for column in columns)
        matrix = np.nan_to_num(np.column_stack(list(numbers)), posinf=0, neginf=0)
    is_missing = pa.array(~matrix.any(axis=1))
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), vector.length, mask=is_missing)


def _first_rows(columns: dict[str, pa.Array], passes: Bools) -> pa.Table:
    """A block of a log with one row for each item, so that memory follows the catalogue and not the log."""
    distinct = columns["item"].dictionary_encode()
    item, count = np.asarray(distinct.indices), len(distinct.dictionary)
    firsts = {name: _first(cells, item, count) for name, cells in columns.items()}
    return pa.table(firsts | {"passes": np.bincount(item, passes, count) > 0})


def _first(cells: pa.Array, item: Ints, count: int) -> pa.Array:
    """For each of `count` items, the first of its `cells` that has a value."""
    filled, first = np.flatnonzero(cells.is_valid()), np.full(count, len(cells))
    np.minimum.at(first, item[filled], filled)
    return cells.take(pa.array(first, mask=first == len(cells)))


def _all(cells: pa.Array, item: Ints, count: int) -> pa.Array:
    """For each of `count` items, its distinct `cells` with bars between them."""
    pairs = pa.table({"item": item, "cell": cells}).drop_null()
    pairs = pairs.group_by(["item", "cell"], use_threads=False).aggregate([]).sort_by("item")
    lengths = np.bincount(pairs["item"].to_numpy(), minlength=count)
    lists = pa.LargeListArray.from_arrays(offsets_of(lengths), pairs["cell"].combine_chunks())
    return pc.if_else(lengths > 0, pc.binary_join(lists, "|"), None)
