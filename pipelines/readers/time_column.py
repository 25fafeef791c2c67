"""Which column holds the events' times, judged by the values in a file's first rows."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Ints
from shortlist.core.column_names import plain
from shortlist.core.errors import UserError
from shortlist.core.times import DAY, SECOND
from shortlist.pipelines.options import LogOptions

from .cells import LIKE_NULL, as_text, filled, matches
from .columns import positions_of, usual_positions, words
from .dates import IMPOSSIBLE, UNREADABLE
from .tables import Table
from .times import YEAR, TimeReader

TIME_ROLES = ("time", "time 2", "time 3")
"""A time may be spread over columns: a date and a clock, or a year, a month and a day."""

_TIME_WORDS = {"time", "timestamp", "date", "datetime", "ts", "at"}
_TIME_NAMES = {"day", "week", "epoch", "when", "dt", "created"}
# Ids and amounts can be as large as Unix times.
_NUMBER_WORDS = {
    "id",
    "no",
    "nr",
    "num",
    "number",
    "code",
    "key",
    "phone",
    "mobile",
    "isbn",
    "ean",
    "upc",
    "gtin",
}
_NUMBER_WORDS |= {
    "sku",
    "barcode",
    "order",
    "invoice",
    "session",
    "price",
    "amount",
    "total",
    "bytes",
    "hash",
}
# The beginnings of words that name a date in the life of a user or an item.
_LIFE_DATES = ("birth", "dob", "signup", "regist", "join", "since", "releas", "launch", "publish")
# With those that name a later step, which can stand in for the event's time only if the user says so.
_OTHER_DATES: tuple[str, ...] = (
    *_LIFE_DATES,
    "ship",
    "deliver",
    "expir",
    "due",
    "cancel",
    "refund",
    "return",
)
_OTHER_DATES += ("updat", "modif", "load", "ingest", "export", "etl")
_CLOCK = r"^\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]\.?m\.?)? ?(Z|UTC|[+-][\d:]+)?$"
_RESOLUTIONS = (DAY, 3_600 * SECOND, 60 * SECOND, SECOND, 10**6, 1)
_MOSTLY = 0.8


@dataclass(frozen=True, eq=False)
class _Candidate:
    positions: tuple[int, ...]
    name: str
    readings: list[Ints]
    """The sample's times, with the day first and with the month first."""

    @property
    def known(self) -> Ints:
        return self.readings[0][self.readings[0] > UNREADABLE]

    @property
    def resolution(self) -> int:
        """The step that the times take. Days that start at a local midnight are still days."""
        known = self.known if len(set(self.known)) < 3 else self.known - self.known[0]
        return next(step for step in _RESOLUTIONS if not (known % step).any())

    def agrees_with(self, other: _Candidate) -> bool:
        """Whether the two are the same times, but for rounding and, between dates, a time zone."""
        tolerance = 2 * DAY if max(self.resolution, other.resolution) > 60 * SECOND else 60 * SECOND
        both = (self.readings[0] > UNREADABLE) & (other.readings[0] > UNREADABLE)
        return bool(both.any()) and any(
            (np.abs(mine[both] - theirs[both]) <= tolerance).mean() >= _MOSTLY
            for mine in self.readings
            for theirs in other.readings
        )


def joined(parts: list[pa.Array]) -> pa.Array:
    """The columns of one time as one column. It is empty where the first is."""
    if len(parts) == 1:
        return parts[0]
    first, *others = map(as_text, parts)
    first = pc.replace_substring_regex(first, r"[T ]00:00:00(\.0+)?$", "")
    return pc.if_else(pc.equal(first, ""), "", pc.binary_join_element_wise(first, *others, " "))


def find_time(
    table: Table, sample: Mapping[int, pa.Array], options: LogOptions, constant_keys: Collection[str]
) -> dict[str, int]:
    """The positions of the time's columns, by role; none if the file has no times.

    Of the columns that hold the same times, the finest is taken. Where two could be the event's and differ,
    or one may be a time but cannot be told for one, the file is refused.

    Args:
        table: The file, with its other roles found.
        sample: Its first rows, by position.
        options: For the unit and the form of its times.
        constant_keys: The folder keys that have one value for the whole log, and so order nothing.
    """
    header = table.header
    taken = {table.positions.get(role) for role in ("user", "item", "session")}
    free = {
        at: column
        for at, column in sample.items()
        if at not in taken and not (table.is_folder_key(at) and header[at] in constant_keys)
    }
    usual = [at for at in usual_positions("time", header) if at in free]
    clocks = [at for at, column in free.items() if _is_clock(header[at], column)]
    groups: list[tuple[int, ...]] = [(at,) for at in free if at not in clocks]
    groups.append(
        tuple(at for name in ("year", "month", "day") for at in positions_of(name, header) if at in free)
    )
    dated = [
        each for group in groups if len(group) in (1, 3) and (each := _judge(table, group, free, options))
    ]
    for day in [each for each in dated if each.resolution == DAY and len(each.positions) == 1]:
        clock = _clock_of(day.name, {at: header[at] for at in clocks})
        if clock is not None and (combined := _judge(table, (*day.positions, clock), free, options)):
            dated[dated.index(day)] = combined

    likely = [each for each in dated if each.positions[0] in usual or _may_be_the_events(each, table, sample)]
    named = [at for at in usual if at not in clocks]
    best = next((each for each in likely if named and each.positions[0] == named[0]), None)
    if named and not best:
        # Such a column counts steps, or has a fault that reading it will name. But `time` may be a duration.
        if plain(header[named[0]]) == "time" and likely:
            raise _undecided(table, likely[0].name, header[named[0]])
        if len(filled(as_text(free[named[0]]))) or not likely:
            return {"time": named[0]}
    if likely:
        return dict(zip(TIME_ROLES, _finest(table, likely, best).positions, strict=False))
    for at, column in free.items():
        is_named_so = _TIME_WORDS.intersection(words(header[at])) or plain(header[at]) in _TIME_NAMES
        is_time = any(at in each.positions for each in dated)
        may_be_time = is_time or (is_named_so and _has_digits(column))
        if may_be_time and not table.is_folder_key(at) and not _starts_a_word(_LIFE_DATES, header[at]):
            raise _undecided(table, header[at])
    return {}


def _finest(table: Table, likely: list[_Candidate], named: _Candidate | None) -> _Candidate:
    """`named` is the candidate with the most usual name, if any has one."""
    reference = named or min(likely, key=lambda each: each.resolution)
    same = [each for each in likely if each is reference or each.agrees_with(reference)]
    full = [each for each in same if len(each.known) >= len(reference.known)]
    finest = min(full, key=lambda each: (each.resolution, each is not reference))
    for each in likely:
        is_rival = not named or (finest.resolution == DAY > each.resolution)
        if is_rival and each not in same:
            raise _undecided(table, reference.name, each.name)
    return finest


def _judge(
    table: Table, positions: tuple[int, ...], sample: Mapping[int, pa.Array], options: LogOptions
) -> _Candidate | None:
    """The candidate, if most values of these columns are dates or Unix times of these years."""
    name = " and ".join(table.header[at] for at in positions)
    texts = as_text(joined([sample[at] for at in positions]))
    present = ~np.asarray(pc.is_in(texts, pa.array(["", *LIKE_NULL, *(options.null_values or ())])))
    texts = texts.filter(present)
    if not len(texts) or matches(texts, r"\d").mean() < _MOSTLY:
        return None
    is_number = matches(texts, r"^-?\d+([.,]\d*)?$").mean() > 0.5
    if is_number and (words(name) or [""])[-1] in _NUMBER_WORDS:
        return None
    is_stored_time = len(positions) == 1 and pa.types.is_temporal(sample[positions[0]].type)
    readings = []
    for day_first in (True, False):
        reader = TimeReader(options.time_unit, None if is_stored_time else options.time_format, day_first)
        readings.append(np.full(len(present), IMPOSSIBLE))
        readings[-1][present] = reader.parse(texts)
        if not reader.order.ambiguous:
            break
    times = readings[0][present]
    times = times[(times != IMPOSSIBLE) & (times != 0)]
    plausible = (
        (times > 20 * YEAR) & (times < time.time_ns() + 3 * YEAR) if is_number else times != UNREADABLE
    )
    enough = 2 * len(times) >= len(texts) and plausible.mean() >= min(_MOSTLY, 1 - 1 / max(len(times), 2))
    return _Candidate(positions, name, readings) if enough and plausible.any() else None


def _starts_a_word(beginnings: tuple[str, ...], name: str) -> bool:
    return any(word.startswith(beginnings) for word in words(name))


def _may_be_the_events(candidate: _Candidate, table: Table, sample: Mapping[int, pa.Array]) -> bool:
    """A date that each user or each item has only one of, such as a birthday, is no event's."""
    if _starts_a_word(_OTHER_DATES, candidate.name):
        return False
    times = candidate.readings[0].tolist()
    for role in {"user", "item"} & table.positions.keys():
        ids = as_text(sample[table.positions[role]]).to_pylist()
        has_evidence = len(set(times)) > 1 and len(ids) - len(set(ids)) >= 5
        if has_evidence and len(set(zip(ids, times, strict=True))) == len(set(ids)):
            return False
    return True


def _is_clock(name: str, column: pa.Array) -> bool:
    texts = filled(as_text(column))
    is_length = _starts_a_word(("dur", "length", "spent", "elapsed"), name)
    return not is_length and len(texts) > 0 and bool(matches(texts, _CLOCK).mean() >= _MOSTLY)


def _clock_of(date_name: str, clocks: Mapping[int, str]) -> int | None:
    """The clock that goes with a date: `order_time` with `order_date`, or else the only one."""
    subject = set(words(date_name)) - _TIME_WORDS
    paired = [at for at, name in clocks.items() if set(words(name)) - _TIME_WORDS == subject]
    others = [at for at, name in clocks.items() if not _starts_a_word(_OTHER_DATES, name)]
    return paired[0] if paired else others[0] if len(others) == 1 else None


def _has_digits(column: pa.Array) -> bool:
    return bool(matches(as_text(column), r"\d").any())


def _undecided(table: Table, name: str, other: str | None = None) -> UserError:
    also = f", and so may '{other}'" if other else ""
    return UserError(
        f"Column '{name}' of {table.path} may hold the events' times{also}; name the column that does with "
        "--time-col, or pass '--time-col none' if row order is event order."
    )
