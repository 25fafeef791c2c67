"""Deciding how each column of an item file is to be read, from its first rows."""

import re
from collections import defaultdict
from dataclasses import dataclass

import pyarrow as pa

from shortlist.pipelines.options import PrepareOptions

from .cells import matches
from .columns import positions_of
from .conditions import Condition
from .event_columns import event_columns, user_columns
from .item_cells import joined_text, vector_length
from .nested import is_list, lengths_of
from .numbers import NUMBER
from .tables import Table

_FEWEST_VECTOR_COLUMNS = 8
"""This many numeric columns such as `emb_0`, `emb_1`, ... are one vector."""


@dataclass(frozen=True)
class Vector:
    positions: list[int]
    """One column of lists, or a column for each coordinate."""
    length: int


@dataclass(frozen=True)
class ItemLayout:
    """Columns are given by their position in the header."""

    roles: dict[str, int]
    texts: list[int]
    vectors: dict[str, Vector]
    conditions: list[tuple[int, Condition]]
    """The comparisons of `--where` whose column the item file has too, each with that column."""
    has_event_rows: bool
    notes: list[str]
    """What the user should be told about the columns that are left out."""


def layout_of(items: Table, options: PrepareOptions, is_training_log: bool) -> ItemLayout:
    """`is_training_log` says that the file is known to be one of the log's own."""
    sample, notes = items.sample(), []
    first_of_name = {name: at for at, name in reversed(list(enumerate(items.header))) if name}
    named = sorted({*first_of_name.values(), *items.positions.values()})
    ids = sample[items.positions["item"]]
    readable = [at for at in named if at in items.positions.values() or _is_readable(sample[at], ids)]

    of_events = event_columns(items, readable, options, is_training_log)
    left_out = set(user_columns(items, options)) if of_events is None else of_events
    for reason, positions in (
        ("they hold no text, numbers or lists of those for each item", {*named} - {*readable}),
        (
            "they name a user"
            if of_events is None
            else "they may be of the user or the event (--feature-cols can name one)",
            left_out,
        ),
    ):
        if positions:
            notes.append(
                f"Left out, since {reason}: {', '.join(items.header[at] for at in sorted(positions))}"
            )

    roles = {role: at for role, at in items.positions.items() if at not in left_out}
    others = [at for at in readable if at not in left_out and at not in roles.values()]
    vectors = _vector_columns(items.header, sample, others)
    in_vectors = {at for vector in vectors.values() for at in vector.positions}
    texts = sorted({*others, *roles.values()} - in_vectors - {roles["item"]})
    conditions = [
        (at, condition)
        for condition in map(Condition.parse, options.where)
        for at in positions_of(condition.column, items.header)[:1]
        if at in readable
    ]
    return ItemLayout(roles, texts, vectors, conditions, of_events is not None, notes)


def _is_readable(column: pa.Array, ids: pa.Array) -> bool:
    """Not so for images and maps; nor, where a row has a list of items, for a list of something else."""
    if is_list(ids.type) and is_list(column.type):
        lengths = lengths_of(column)
        if ((lengths > 0) & (lengths != lengths_of(ids))).any():
            return False
    try:
        joined_text(column)
    except pa.ArrowException:
        return False
    return True


def _vector_columns(header: list[str], sample: list[pa.Array], positions: list[int]) -> dict[str, Vector]:
    vectors, numbered = {}, defaultdict(list)
    for at in positions:
        if length := vector_length(sample[at], header[at]):
            vectors[header[at]] = Vector([at], length)
        elif stem := re.fullmatch(r"(.*?)[\W_]*\d+", header[at]):
            numbered[stem[1] or "vector"].append(at)
    for name, group in numbered.items():
        texts = pa.concat_arrays([joined_text(sample[at]) for at in group])
        is_numeric = len(group) >= _FEWEST_VECTOR_COLUMNS and matches(texts, f"{NUMBER}|^$").all()
        if is_numeric and matches(texts, r"\.\d*[1-9]").any():
            vectors[name] = Vector(group, len(group))
    return vectors
