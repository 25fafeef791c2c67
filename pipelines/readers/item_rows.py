"""Reading an opened item file into one row for each item."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Bools, Floats, Ints
from shortlist.core.ragged import offsets_of
from shortlist.pipelines.options import PrepareOptions

from .cells import as_text, matches
from .columns import positions_of
from .conditions import Condition
from .event_columns import event_columns, user_columns
from .ids import check_exact, check_id_lengths, unwrapped
from .item_cells import joined_text, read_vectors, text_or_null, tidied, typed, vector_length, with_bars
from .items import LABELS
from .nested import is_list, one_row_per_event
from .numbers import NUMBER
from .tables import Table, reading

_FEWEST_VECTOR_COLUMNS = 8
"""This many numeric columns such as `emb_0`, `emb_1`, ... are one vector."""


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
    is_log: bool = False
    """Whether the file is a log of events, and so names no item that the log lacks."""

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


def read_items(items: Table, options: PrepareOptions, is_the_log: bool = False) -> tuple[ItemRows, Bools]:
    """The items of a file, and whether each has a row that passes `--where`.

    If an item has several rows, it takes the first title, category and vector. Its other columns take all
    their values, as for a file with a row for each store or size. From a log they take the first.
    """
    with reading(items.path):
        of_events = event_columns(items, options, is_the_log)
        left_out = set(user_columns(items, options)) if of_events is None else of_events
        roles = {role: at for role, at in items.positions.items() if at not in left_out}
        first_of_name = {name: at for at, name in reversed(list(enumerate(items.header)))}
        kept = {at for name, at in first_of_name.items() if name and at not in left_out} | {*roles.values()}
        vectors = _vector_columns(items, sorted(kept - {*roles.values()}))
        texts = sorted(kept - {roles["item"]} - {at for each in vectors.values() for at in each.positions})
        blocks = _blocks(items, texts, vectors, _conditions(items, options), is_log=of_events is not None)

        table = pa.concat_tables(blocks)
        distinct = table["item"].combine_chunks().dictionary_encode()
        ids, item, columns = distinct.dictionary, np.asarray(distinct.indices), {}
        for at in texts:
            cells, name = tidied(table[str(at)].combine_chunks()), items.header[at]
            if at != roles.get("title"):
                cells = with_bars(cells, at in items.word_lists)
            is_label = any(at == roles.get(role) for role in LABELS)
            if len(ids) < len(cells):
                cells = (
                    _first(cells, item, len(ids))
                    if is_label or of_events is not None
                    else _all(cells, item, len(ids))
                )
            columns[name] = cells if is_label else typed(cells, name)
        matrices = {}
        for name in vectors:
            cells = _first(table[f"vector {name}"].combine_chunks(), item, len(ids))
            matrices[name] = read_vectors(cells, vectors[name].length, name, items.path)
        passes = np.bincount(item, np.asarray(table["passes"]), len(ids)) > 0
    names = {role: items.header[at] for role, at in roles.items()}
    return ItemRows(ids, columns, matrices, names, of_events is not None), passes


@dataclass(frozen=True)
class _Vector:
    positions: list[int]
    """One column of lists, or a column for each coordinate."""
    length: int


def _vector_columns(items: Table, positions: list[int]) -> dict[str, _Vector]:
    sample, vectors, numbered = items.sample(), {}, defaultdict(list)
    for at in positions:
        if length := vector_length(sample[at]):
            vectors[items.header[at]] = _Vector([at], length)
        elif stem := re.fullmatch(r"(.*?)[\W_]*\d+", items.header[at]):
            numbered[stem[1] or "vector"].append(at)
    for name, group in numbered.items():
        texts = pa.concat_arrays([joined_text(sample[at]) for at in group])
        is_numeric = len(group) >= _FEWEST_VECTOR_COLUMNS and matches(texts, f"{NUMBER}|^$").all()
        if is_numeric and matches(texts, r"\.\d*[1-9]").any():
            vectors[name] = _Vector(group, len(group))
    return vectors


def _conditions(items: Table, options: PrepareOptions) -> list[tuple[int, Condition]]:
    """The comparisons of `--where` whose column the item file has too, each with that column."""
    conditions = map(Condition.parse, options.where)
    return [(at, each) for each in conditions for at in positions_of(each.column, items.header)[:1]]


def _blocks(
    items: Table,
    texts: list[int],
    vectors: Mapping[str, _Vector],
    conditions: list[tuple[int, Condition]],
    is_log: bool,
) -> list[pa.Table]:
    """Tables with the columns `item`, `passes`, one for each of `texts`, and `vector <name>`."""
    id_at, tables = items.positions["item"], []
    wanted = {id_at, *texts, *(at for at, _ in conditions)}
    wanted |= {at for vector in vectors.values() for at in vector.positions}
    blocks = replace(items, positions={str(at): at for at in sorted(wanted)}).blocks()
    nothing = dict.fromkeys(map(str, wanted), pa.array([], pa.string()))
    for block in chain([nothing], blocks):
        if is_list(block[str(id_at)].type):
            block = dict(zip(block, one_row_per_event(list(block.values()), items.path), strict=True))
        ids = unwrapped(as_text(block[str(id_at)]))
        check_id_lengths(ids, items.names["item"], items.path)
        check_exact(block[str(id_at)], ids, items.names["item"], items.path)
        # Joined files repeat their header, and a row of totals has no id.
        is_item = ~np.asarray(pc.is_in(ids, pa.array(["", items.names["item"]])))
        block, ids = {role: column.filter(is_item) for role, column in block.items()}, ids.filter(is_item)

        passes = np.ones(len(ids), bool)
        for at, condition in conditions if len(ids) else ():
            passes &= condition.holds(
                ids if at == id_at else joined_text(block[str(at)]), at == id_at, items.path
            )
        columns = {"item": ids, "passes": passes} | {str(at): text_or_null(block[str(at)]) for at in texts}
        for name, vector in vectors.items():
            columns[f"vector {name}"] = _vector_cells(
                [block[str(at)] for at in vector.positions], vector, name, items.path
            )
        table = pa.table(columns)
        tables.append(_first_rows(table) if is_log else table)
    return tables


def _vector_cells(columns: list[pa.Array], vector: _Vector, name: str, path: str) -> pa.Array:
    """Lists of floats, with null for an item that has no vector."""
    if len(columns) == 1:
        matrix = read_vectors(columns[0], vector.length, name, path)
    else:
        numbers = (np.asarray(text_or_null(column).cast(pa.float32())) for column in columns)
        matrix = np.nan_to_num(np.column_stack(list(numbers)), posinf=0, neginf=0)
    is_missing = pa.array(~matrix.any(axis=1))
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), vector.length, mask=is_missing)


def _first_rows(table: pa.Table) -> pa.Table:
    """A block of a log with one row for each item, so that memory follows the catalogue and not the log."""
    distinct = table["item"].combine_chunks().dictionary_encode()
    item, count = np.asarray(distinct.indices), len(distinct.dictionary)
    columns = {name: _first(table[name].combine_chunks(), item, count) for name in table.column_names}
    return pa.table(columns | {"passes": np.bincount(item, np.asarray(table["passes"]), count) > 0})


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
