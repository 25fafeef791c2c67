"""Which column holds the events' times, judged by the values in a file's first rows."""

import re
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
from .times import EARLY, SPREADSHEET_DAYS, YEAR, TimeReader

TIME_ROLES = ("time", "month", "day", "clock", "hour", "minute", "second")
"""A time may be spread over columns. The one with the role "time" then holds the date, or the year."""

_TIME_WORDS = {"time", "timestamp", "date", "datetime", "ts", "at"}
_TIME_NAMES = {"day", "week", "epoch", "when", "dt", "created"}
# A number under a name with such a last word is no time, though it may be as large as a Unix time.
_NUMBER_NAME = re.compile(
    r"id|no|nr|num|number|code|key|phone|mobile|isbn|ean|upc|gtin|sku|barcode|order|invoice|session"
    r"|price|amount|total|bytes|hash"
)
_DURATION_WORDS = {"duration", "dur", "length", "spent", "elapsed", "watch", "play", "dwell", "lead"}
# The following are the beginnings of words in a column's name.
_LIFE_DATES = ("birth", "dob", "signup", "regist", "join", "since", "releas", "launch", "publish")
"""Dates in the life of a user or an item."""
_LATER_STEPS = (
    "ship",
    "deliver",
    "expir",
    "due",
    "cancel",
    "refund",
    "return",
    "load",
    "ingest",
    "export",
    "etl",
)
"""Later steps of an order or an export. Such a column is the event's time only if --time-col names it."""
_CHANGES = ("updat", "modif")
"""These are the event's time if the file has no other."""
_OTHER_DATES = (*_LIFE_DATES, *_LATER_STEPS, *_CHANGES)
# Such as `3. Januar 2024`, `Jan 2024` or `2024-03`. They cannot be read, but must not be overlooked.
_LIKE_A_DATE = (
    r"^(\d\d?\.?[ -](de )?\pL+\.?,?[ -](de )?|\pL{3}[ -])(19|20)\d\d\b|^(19|20)\d\d[-/][WQ]?[0-5]?\d$"
)
_CLOCK = r"^\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]\.?m\.?)? ?(Z|UTC|[+-][\d:]+)?$"
_RESOLUTIONS = (DAY, 3_600 * SECOND, 60 * SECOND, SECOND, 10**6, 1)
_MOSTLY = 0.8


@dataclass(frozen=True, eq=False)
class _Candidate:
    positions: dict[str, int]
    """The positions of its columns, by role."""
    name: str
    readings: list[Ints]
    """The sample's times, with the day first and with the month first."""

    @property
    def position(self) -> int:
        return self.positions["time"]

    @property
    def known(self) -> Ints:
        return self.readings[0][self.readings[0] > UNREADABLE]

    @property
    def resolution(self) -> int:
        """The coarsest of `_RESOLUTIONS` that divides all the times.

        Given three or more distinct times, they are measured from the first, so that local midnights still
        count as whole days.
        """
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


def time_cells(columns: Mapping[str, pa.Array]) -> pa.Array:
    """The columns with `TIME_ROLES` as one column. It is empty where the date is."""
    if len(present := [role for role in TIME_ROLES if role in columns]) == 1:
        return columns["time"]
    texts = {role: as_text(columns[role]) for role in present}
    date = pc.replace_substring_regex(texts["time"], r"[T ]00:00:00(\.0+)?$", "")
    parts = [date, *(texts[role] for role in ("month", "day", "clock") if role in texts)]
    if "hour" in texts:
        numbers = [pc.utf8_lpad(texts.get(role, ""), 2, "0") for role in ("hour", "minute", "second")]
        parts.append(pc.binary_join_element_wise(*numbers, ":"))
    return pc.if_else(pc.equal(date, ""), "", pc.binary_join_element_wise(*parts, " "))


def find_time(
    table: Table, sample: Mapping[int, pa.Array], options: LogOptions, constant_keys: Collection[str]
) -> dict[str, int]:
    """The positions of the time's columns, by role; empty if the file has no times.

    If several columns hold the same times, the most precise is taken. `UserError` asks for --time-col if two
    columns could be the event's time and disagree, or if a column looks like a time but cannot be confirmed.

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
    clocks = {at: header[at] for at, column in free.items() if _is_clock(header[at], column)}
    usual = [at for at in usual_positions("time", header) if at in free and at not in clocks]
    dated = _candidates(table, free, clocks, options)
    likely = [each for each in dated if each.position in usual or _may_be_event_time(each, table, sample)]
    if not likely and len(dated) == 1 and _starts_a_word(_CHANGES, dated[0].name):
        likely = dated
    best = next((each for each in likely if usual and each.position == usual[0]), None)
    if usual and not best:
        # A column has a usual name for a time, but its values are not dates. It is still taken: it is a step
        # counter, or has bad values that reading will report. The exception is a column called just `time`
        # beside a real date, because it may be a duration.
        if plain(header[usual[0]]) == "time" and likely:
            raise _undecided(table, header[likely[0].position], header[usual[0]])
        if len(filled(as_text(free[usual[0]]))) or not likely:
            return {"time": usual[0]}
    if likely:
        return _finest(table, likely, best).positions
    for at, column in free.items():
        may_be_time = any(at == each.position for each in dated) or _resembles_time(header[at], column)
        if may_be_time and not table.is_folder_key(at) and not _starts_a_word(_LIFE_DATES, header[at]):
            raise _undecided(table, header[at])
    return {}


def _candidates(
    table: Table, free: Mapping[int, pa.Array], clocks: Mapping[int, str], options: LogOptions
) -> list[_Candidate]:
    """The columns of times among the `free` ones. A date comes joined to its time of day, if it has one."""

    def named(*roles: str) -> dict[str, int]:
        return {role: at for role in roles for at in positions_of(role, table.header) if at in free}

    groups = [{"time": at} for at in free if at not in clocks]
    if len(date := named("year", "month", "day")) == 3:
        groups.append({"time": date.pop("year"), **date})
    candidates = [each for group in groups if (each := _as_candidate(table, group, free, options))]
    for number, each in enumerate(candidates):
        clock = _clock_of(each.name, clocks)
        time_of_day = named("hour", "minute", "second") if clock is None else {"clock": clock}
        if each.resolution == DAY and time_of_day.keys() & {"clock", "hour"}:
            candidates[number] = _as_candidate(table, each.positions | time_of_day, free, options) or each
    return candidates


def _resembles_time(name: str, column: pa.Array) -> bool:
    """For a column that cannot be read as times: whether its name or its values suggest them all the same."""
    texts = filled(as_text(column))
    if not len(texts) or _DURATION_WORDS.intersection(words(name)) or _starts_a_word(_LATER_STEPS, name):
        return False
    is_named_so = bool(_TIME_WORDS.intersection(words(name))) or plain(name) in _TIME_NAMES
    return bool(
        (is_named_so and matches(texts, r"\d").any()) or matches(texts, _LIKE_A_DATE).mean() >= _MOSTLY
    )


def _finest(table: Table, likely: list[_Candidate], named: _Candidate | None) -> _Candidate:
    """The most precise candidate that agrees with the reference, and has no more missing values.

    The reference is `named`, the candidate with the most usual name, or else the most precise one. A
    candidate that disagrees with it is an error if there is no `named`, or if the result has only dates and
    that candidate has times of day.
    """
    reference = named or min(likely, key=lambda each: each.resolution)
    same = [each for each in likely if each is reference or each.agrees_with(reference)]
    full = [each for each in same if len(each.known) >= len(reference.known)]
    finest = min(full, key=lambda each: (each.resolution, each is not reference))
    for each in likely:
        is_rival = not named or (finest.resolution == DAY > each.resolution)
        if is_rival and each not in same:
            raise _undecided(table, table.header[reference.position], table.header[each.position])
    return finest


def _as_candidate(
    table: Table, positions: dict[str, int], sample: Mapping[int, pa.Array], options: LogOptions
) -> _Candidate | None:
    """A `_Candidate` if most values of these columns are dates, or Unix times from 1990 to near today."""
    name = " and ".join(table.header[at] for at in positions.values())
    texts = as_text(time_cells({role: sample[at] for role, at in positions.items()}))
    present = ~np.asarray(pc.is_in(texts, pa.array(["", *LIKE_NULL, *(options.null_values or ())])))
    texts = texts.filter(present)
    if not len(texts) or matches(texts, r"\d").mean() < _MOSTLY:
        return None
    is_number = matches(texts, r"^-?\d+([.,]\d*)?$").mean() > 0.5
    *first_words, last_word = words(name) or [""]
    if is_number and _NUMBER_NAME.fullmatch(last_word) and not _TIME_WORDS.intersection(first_words):
        return None
    is_stored_time = len(positions) == 1 and pa.types.is_temporal(sample[positions["time"]].type)
    readings = []
    for day_first in (True, False):
        reader = TimeReader(options.time_unit, None if is_stored_time else options.time_format, day_first)
        readings.append(np.full(len(present), IMPOSSIBLE))
        readings[-1][present] = reader.parse(texts)
        if not reader.order.ambiguous:
            break
    # Prices and postcodes can be as large as a spreadsheet's day numbers, but have no long fraction.
    is_named_so = _TIME_WORDS.intersection(words(name)) - {"time"}
    if (
        SPREADSHEET_DAYS in reader.units_seen
        and not is_named_so
        and matches(texts, r"[.,]\d{3}").mean() < 0.5
    ):
        return None
    times = readings[0][present]
    times = times[(times != IMPOSSIBLE) & (times != 0)]
    plausible = (
        (times > 20 * YEAR) & (times < time.time_ns() + 3 * YEAR)
        if is_number
        else (times != UNREADABLE) & ((times < 0) | (times > EARLY))
    )
    enough = 2 * len(times) >= len(texts) and plausible.mean() >= min(_MOSTLY, 1 - 1 / max(len(times), 2))
    return _Candidate(positions, name, readings) if enough and plausible.any() else None


def _starts_a_word(beginnings: tuple[str, ...], name: str) -> bool:
    return any(word.startswith(beginnings) for word in words(name))


def _may_be_event_time(candidate: _Candidate, table: Table, sample: Mapping[int, pa.Array]) -> bool:
    """Whether the column could be the event's time.

    It cannot if its name suggests another date, or if it is constant for each user or for each item, as a
    birthday or a release date is.
    """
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
    is_length = _DURATION_WORDS.intersection(words(name))
    return not is_length and len(texts) > 0 and bool(matches(texts, _CLOCK).mean() >= _MOSTLY)


def _clock_of(date_name: str, clocks: Mapping[int, str]) -> int | None:
    """The clock that goes with a date: `order_time` with `order_date`, or else the only one."""
    subject = set(words(date_name)) - _TIME_WORDS
    paired = [at for at, name in clocks.items() if set(words(name)) - _TIME_WORDS == subject]
    others = [at for at, name in clocks.items() if not _starts_a_word(_OTHER_DATES, name)]
    return paired[0] if paired else others[0] if len(others) == 1 else None


def _undecided(table: Table, name: str, other: str | None = None) -> UserError:
    also = f", and so may '{other}'" if other else ""
    return UserError(
        f"Column '{name}' of {table.path} may hold the events' times{also}; name the column that does with "
        "--time-col, or pass '--time-col none' if row order is event order."
    )
