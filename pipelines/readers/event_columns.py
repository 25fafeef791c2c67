"""Telling the columns that describe an item from those that describe a user or an event.

An item file may be a log, or the log itself. A release is made from its columns, and must hold nothing of any
user.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from shortlist.core.arrays import Ints
from shortlist.core.column_names import USUAL_NAMES, plain
from shortlist.pipelines.options import PrepareOptions

from .columns import positions_of, usual_positions, words
from .item_cells import text_or_null
from .items import LABELS
from .nested import is_list, one_row_per_event
from .tables import Table

_SESSION_NAMES = "sessionid session visitid orderid basketid basket cartid invoiceno invoiceid transactionid"
_PERSON_WORDS = {"buyer", "shopper", "email"}
_SAMPLE_BLOCKS, _SAMPLE_ROWS = 4, 200_000
_LEAST_SHARED_ROWS = 0.05
"""A file is a log if this share of its rows have an item that another user has too."""
_MOST_DISAGREEMENT, _MOST_LABEL_DISAGREEMENT = 0.002, 0.1
"""Two users' rows of one item may differ at most this share as often as two random rows do."""
_FEWEST_DIFFERENCES = 3


def user_columns(items: Table, options: PrepareOptions) -> list[int]:
    """The columns that name a user or a session, the user's first."""
    given = [name for name in (options.user_col, options.session_col) if name]
    usual = {*USUAL_NAMES["user"].split(), *_SESSION_NAMES.split()}
    found = [at for name in given for at in positions_of(name, items.header)]
    found += usual_positions("user", items.header)
    found += [
        at for at, name in enumerate(items.header) if plain(name) in usual or _PERSON_WORDS & {*words(name)}
    ]
    return [at for at in dict.fromkeys(found) if at != items.positions["item"]]


def event_columns(
    items: Table, readable: Sequence[int], options: PrepareOptions, is_training_log: bool
) -> set[int] | None:
    """Which of the `readable` columns to leave out of an item file that is a log; `None` if it is no log.

    A column is kept only if its values show that it belongs to the item: different users' rows of one item
    agree on it. A title or a category is kept unless they disagree.
    """
    keys = [at for at in user_columns(items, options) if at in readable]
    if not (keys or is_training_log):
        return None
    columns = _sample(items, readable)
    item = columns[items.positions["item"]]
    # If the users' column is not known, each row counts as another user's.
    user = columns[keys[0]] if keys else np.arange(len(item))
    if not is_training_log and len(_pairs(item, user)[0]) <= _LEAST_SHARED_ROWS * len(item):
        return None
    times = usual_positions("time", items.header) + positions_of(options.time_col or "", items.header)
    named = [options.title_col, options.category_col, *(options.feature_cols or [])]
    asked_for = {at for name in named if name for at in positions_of(name, items.header)}
    labels = {items.positions.get(role) for role in LABELS}

    def belongs_to_item(at: int) -> bool:
        share = _disagreement(columns[at], item, user)
        if share is None:
            return at in labels
        return share <= (_MOST_LABEL_DISAGREEMENT if at in labels else _MOST_DISAGREEMENT)

    left_out = {at for at in readable if at not in asked_for and not belongs_to_item(at)}
    return {*left_out, *keys, *times} - {items.positions["item"]}


def _sample(items: Table, positions: Sequence[int]) -> dict[int, Ints]:
    """Some columns of the first rows, with a code for each distinct value and -1 for an empty cell."""
    parts = {at: [pa.array([], pa.string())] for at in positions}
    for block in islice(replace(items, positions={str(at): at for at in positions}).blocks(), _SAMPLE_BLOCKS):
        columns = [column[:_SAMPLE_ROWS] for column in block.values()]
        if is_list(block[str(items.positions["item"])].type):
            columns = one_row_per_event(columns, items.path)
        for at, column in zip(positions, columns, strict=True):
            parts[at].append(text_or_null(column))
    return {
        at: np.asarray(pa.concat_arrays(parts[at]).dictionary_encode().indices.fill_null(-1))
        for at in positions
    }


def _pairs(item: Ints, user: Ints) -> tuple[Ints, Ints]:
    """Pairs of rows with the same item and different users."""
    # Rows that are close in the log share much else, such as the day. So the pairs are drawn at random.
    rows = np.random.default_rng(0).permutation(np.flatnonzero((item >= 0) & (user >= 0)))
    rows = rows[np.argsort(item[rows], kind="stable")]
    first, second = rows[:-1], rows[1:]
    is_pair = (item[first] == item[second]) & (user[first] != user[second])
    return first[is_pair], second[is_pair]


def _disagreement(value: Ints, item: Ints, user: Ints) -> float | None:
    """How often such pairs differ in `value`, as a share of how often they would by chance.

    `None` if the rows are too few, or too much alike, to tell.
    """
    first, second = _pairs(np.where(value >= 0, item, -1), user)
    shares = np.bincount(value[second]) / max(len(second), 1)
    by_chance = float(len(first) * (1 - shares @ shares))
    return (
        int((value[first] != value[second]).sum()) / by_chance if by_chance >= _FEWEST_DIFFERENCES else None
    )
