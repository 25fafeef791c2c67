"""Telling the columns that describe an item from those that describe a user or an event.

An item file may be the log itself. A release is made from its columns, and must hold nothing of any user.
"""

from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from shortlist.core.arrays import Ints
from shortlist.core.column_names import USUAL_NAMES, plain
from shortlist.pipelines.options import PrepareOptions

from .columns import positions_of, usual_positions
from .item_cells import text_or_null
from .items import LABELS
from .nested import is_list, one_row_per_event
from .tables import Table

_SESSION_NAMES = "sessionid session visitid orderid basketid basket cartid invoiceno invoiceid transactionid"
_SAMPLE_BLOCKS, _SAMPLE_ROWS = 4, 200_000
_MOST_DISAGREEMENT = 0.1
"""In an item's column, its rows differ at most this often, relative to how often any two rows do."""
_FEWEST_DIFFERENCES = 3


def user_columns(items: Table, options: PrepareOptions) -> list[int]:
    """The columns that name a user or a session, the user's first."""
    given = [name for name in (options.user_col, options.session_col) if name]
    usual = {*USUAL_NAMES["user"].split(), *_SESSION_NAMES.split()}
    found = [at for name in given for at in positions_of(name, items.header)]
    found += usual_positions("user", items.header)
    found += [at for at, name in enumerate(items.header) if plain(name) in usual]
    return [at for at in dict.fromkeys(found) if at != items.positions["item"]]


def event_columns(items: Table, options: PrepareOptions, is_the_log: bool) -> set[int] | None:
    """The columns to leave out of an item file that is a log of events; `None` if it is no log.

    A column is kept only if its values show that it belongs to the item: different users' rows of one item
    agree on it. A title or a category is kept unless they disagree.
    """
    if not (keys := user_columns(items, options)):
        return None
    columns = _sample(items)
    item, user = columns[items.positions["item"]], columns[keys[0]]
    if not is_the_log and len(np.unique(item)) == len(item):
        return None
    times = usual_positions("time", items.header) + positions_of(options.time_col or "", items.header)
    named = [options.title_col, options.category_col, *(options.feature_cols or [])]
    asked_for = {at for name in named if name for at in positions_of(name, items.header)}
    labels = {items.positions.get(role) for role in LABELS}

    def belongs_to_item(at: int) -> bool:
        verdict = _is_constant_for_item(columns[at], item, user)
        return at in labels if verdict is None else verdict

    left_out = {at for at in range(len(columns)) if at not in asked_for and not belongs_to_item(at)}
    return {*left_out, *keys, *times} - {items.positions["item"]}


def _sample(items: Table) -> list[Ints]:
    """Every column of the first rows, with a code for each distinct value and -1 for an empty cell."""
    blocks = []
    everything = replace(items, positions={str(at): at for at in range(len(items.header))})
    for block in islice(everything.blocks(), _SAMPLE_BLOCKS):
        columns = [column[:_SAMPLE_ROWS] for column in block.values()]
        if is_list(columns[items.positions["item"]].type):
            columns = one_row_per_event(columns, items.path)
        blocks.append(list(map(text_or_null, columns)))
    texts = [pa.concat_arrays(parts) for parts in zip(*blocks, strict=True)]
    empty: list[Ints] = [np.empty(0, np.int32)] * len(items.header)
    return [np.asarray(column.dictionary_encode().indices.fill_null(-1)) for column in texts] or empty


def _is_constant_for_item(value: Ints, item: Ints, user: Ints) -> bool | None:
    """`None` if the rows are too few, or too much alike, to tell."""
    rows = np.flatnonzero((value >= 0) & (item >= 0) & (user >= 0))
    # Rows that are close in the log share much else, such as the day. So the pairs are drawn at random.
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.argsort(item[rows], kind="stable")]
    first, second = rows[:-1], rows[1:]
    is_pair = (item[first] == item[second]) & (user[first] != user[second])
    first, second = first[is_pair], second[is_pair]
    shares = np.bincount(value[second]) / max(len(second), 1)
    by_chance = len(first) * (1 - shares @ shares)
    if by_chance < _FEWEST_DIFFERENCES:
        return None
    return bool(np.count_nonzero(value[first] != value[second]) <= _MOST_DISAGREEMENT * by_chance)
