"""Times of any accepted form as int64 Unix nanoseconds."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Ints
from shortlist.core.errors import UserError
from shortlist.core.times import DAY, SECOND

from .cells import as_text, matches, plain_values
from .dates import IMPOSSIBLE, UNREADABLE, DateOrder, compact_dates, parse_dates, with_year_last

type TimeUnit = Literal["s", "ms", "us", "ns"]

YEAR = 365 * DAY
EARLY = 3 * YEAR
"""A Unix time before 1973 is a counter or a stray number, and no event's date."""

_UNITS = ("s", "ms", "us", "ns")
SPREADSHEET_DAYS = "spreadsheet days"
_FORMS = (*_UNITS, SPREADSHEET_DAYS, "yyyymmdd", "date")
_DAYS, _COMPACT, _DATE = 4, 5, 6
_ORDERS = ("day-first", "month-first")
# A spreadsheet counts days from 30 December 1899. These are the years 1982 to 2064.
_LIKELY_DAYS, _DAYS_TO_1970 = (30_000, 60_000), 25_569
_NANOSECONDS = np.array([10**9, 10**6, 10**3, 1])
# Databases and spreadsheets write 1900-01-01, or an earlier day, where there is no date.
_FIRST, _END = -25_566 * DAY, 9 * 10**18
# A number is in the coarsest unit that puts it before the year 2255.
_LIMITS = _END // _NANOSECONDS
_NUMBER = r"^(?P<whole>-?\d+)(?:[.,](?P<fraction>\d*))?$"
_EXPONENT = r"^\d(\.\d*)?E\+?\d\d?$"
_PLACEHOLDER = re.compile(r"(^|\D)(0000|9999)|^-?infinity$")

type _Parsed = tuple[Ints, Ints]
"""Times, and the form that each was written in, as an index into `_FORMS`."""


@dataclass
class TimeReader:
    """Reads the times of one file, block by block, and notes what forms it met."""

    unit: TimeUnit | None = None
    """The unit of numeric times. By default, the unit that each number's size implies."""
    layout: str | None = None
    """As `datetime.strptime` takes it, or only the order: "day-first" or "month-first"."""
    day_first: bool | None = None
    """How to read 01/02/2024. By default, as the other dates show; if none does, it is refused."""
    order: DateOrder = field(default_factory=DateOrder)
    units_seen: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.layout in _ORDERS:
            # The stated order is recorded as if a date had shown it, so a file that contradicts it is
            # refused.
            self.day_first, stated = self.layout == "day-first", f"--time-format {self.layout}"
            if self.day_first:
                self.order.day_first = stated
            else:
                self.order.month_first = stated
            self.order.year_is_last, self.layout = True, None

    def read(self, column: pa.Array, rows: Ints, path: str) -> Ints:
        """The time of each cell, or `IMPOSSIBLE` where it is a placeholder or a stray number.

        Args:
            column: Times, with no empty cell.
            rows: The row number of each cell, for the message about one that cannot be read.
            path: The file, for that message.
        """
        times = self.parse(column)
        if len(bad := np.flatnonzero(times == UNREADABLE)):
            text, complaint = as_text(column[bad[0] : bad[0] + 1])[0].as_py()[:60], self._complaint()
            raise UserError(f"The time {text!r} in data row {rows[bad[0]] + 1} of {path} {complaint}.")
        if self.day_first is None and self.order.settled is None and (text := self.order.ambiguous or ""):
            row = rows[np.argmax(pc.match_substring(as_text(column), text))]
            raise ambiguous_date(text, f"data row {row + 1} of {path}")
        return times

    def parse(self, column: pa.Array) -> Ints:
        """As `read`, but gives `UNREADABLE` for a cell that is no time."""
        times, forms = self._parse(plain_values(column))
        if self.day_first is None and self.order.ambiguous and self.order.settled is False:
            times, forms = self._parse(plain_values(column))
        readable = times != UNREADABLE
        times = np.where(readable & ((times < _FIRST) | (times >= _END)), IMPOSSIBLE, times)
        if len(forms) and forms.min() != forms.max():
            times = _without_strays(times, forms)
        forms = forms[(times > UNREADABLE) & (times != 0)]
        self.units_seen.update(_FORMS[form] for form in np.flatnonzero(np.bincount(forms)) if form != _DATE)
        return times

    def _complaint(self) -> str:
        if self.layout:
            return f"does not fit --time-format '{self.layout}'; correct one of them"
        return "cannot be read; correct it, list it in --null-values, or describe its form with --time-format"

    def _parse(self, column: pa.Array) -> _Parsed:
        kind, all_dates = column.type, np.full(len(column), _DATE, np.int8)
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            return _instants(column), all_dates
        if self.layout:
            distinct = as_text(column).dictionary_encode()
            parsed = [_by_layout(text, self.layout) for text in distinct.dictionary.to_pylist()]
            return np.array(parsed, np.int64)[distinct.indices.to_numpy()], all_dates
        if pa.types.is_signed_integer(kind):
            return self._whole_numbers(np.asarray(column.cast(pa.int64())))
        if pa.types.is_floating(kind):
            values = np.asarray(column.cast(pa.float64())).clip(-_END, _END)
            return self._numbers(np.floor(values).astype(np.int64), values - np.floor(values))
        column = column if kind == pa.string() else as_text(column)
        if (whole := _cast(column, pa.int64())) is not None:
            return self._whole_numbers(np.asarray(whole))
        if len(column) and column[0].as_py().endswith(" UTC"):
            column = pc.replace_substring(column, " UTC", "Z")
        for zone in (None, "UTC"):
            if (iso := _cast(column, pa.timestamp("ns", zone))) is not None:
                return _instants(iso), all_dates
        return self._distinct_texts(column)

    def _whole_numbers(self, whole: Ints) -> _Parsed:
        may_be_dates = not self.unit and len(whole) and with_year_last(whole[:10]) is not None
        dates = with_year_last(whole) if may_be_dates else None
        return self._numbers(whole) if dates is None else self._distinct_texts(dates)

    def _distinct_texts(self, column: pa.Array) -> _Parsed:
        distinct = column.dictionary_encode()
        times, forms = self._texts(distinct.dictionary)
        return times[distinct.indices.to_numpy()], forms[distinct.indices.to_numpy()]

    def _texts(self, texts: pa.Array) -> _Parsed:
        """The general case: numbers and dates of any form, mixed."""
        # Java writes 1.7E9 with no digit lost. A spreadsheet's 1.7E+09 is rounded, unless it is long enough.
        if matches(texts, r"^\d\.(\d{8,}E|\d+E\d)").any():
            written = zip(texts.to_pylist(), matches(texts, _EXPONENT), strict=True)
            texts = pa.array([f"{Decimal(text):f}" if is_short else text for text, is_short in written])
        times, forms = np.empty(len(texts), np.int64), np.full(len(texts), _DATE, np.int8)
        parts = pc.extract_regex(texts, _NUMBER)
        numeric = np.asarray(parts.is_valid())
        whole, fraction = parts.filter(numeric).flatten()
        fits = pc.less(pc.abs(whole.cast(pa.float64())), float(_END))
        sign = np.where(pc.starts_with(whole, "-"), -1, 1)
        times[numeric], forms[numeric] = self._numbers(
            np.asarray(pc.if_else(fits, whole, str(_END)).cast(pa.int64())),
            sign * np.asarray(pc.binary_join_element_wise("0.", fraction, "0", "").cast(pa.float64())),
        )
        day_first = self.order.settled is not False if self.day_first is None else self.day_first
        times[~numeric] = parse_dates(texts.filter(~numeric), day_first, self.order)
        times[matches(texts, "^-?infinity$")] = IMPOSSIBLE
        return times, forms

    def _numbers(self, whole: Ints, fraction: np.typing.ArrayLike | None = None) -> _Parsed:
        if not self.unit and _are_spreadsheet_days(whole):
            milliseconds = np.rint(np.multiply(0 if fraction is None else fraction, DAY // 10**6))
            times = (whole - _DAYS_TO_1970) * DAY + milliseconds.astype(np.int64) * 10**6
            return np.where(whole > 0, times, IMPOSSIBLE), np.full(len(whole), _DAYS)
        if len(whole) and not self.unit and fraction is None and _are_recent_seconds(whole):
            return whole * SECOND, np.zeros(len(whole), np.int8)
        size = np.abs(whole.clip(-_END, _END))
        if self.unit:
            forms = np.full(len(whole), _UNITS.index(self.unit))
        else:
            forms = np.searchsorted(_LIMITS[:-1], size, side="right")
        times = whole * _NANOSECONDS[forms]
        if fraction is not None:
            times += np.rint(np.multiply(fraction, _NANOSECONDS[forms])).astype(np.int64)
        times[size >= _LIMITS[forms]] = IMPOSSIBLE
        if not self.unit and (dates := compact_dates(whole)) is not None:
            return np.where(dates == UNREADABLE, times, dates), np.where(dates == UNREADABLE, forms, _COMPACT)
        return times, forms


def _are_recent_seconds(whole: Ints) -> bool:
    """Whether all are Unix seconds from 1973 to 2030, the common case that needs no further test.

    From 1.9 billion on, a number could also be a date in the form YYYYMMDDHH.
    """
    return bool(whole.min() > 10**8 and whole.max() < 19 * 10**8)


def _are_spreadsheet_days(whole: Ints) -> bool:
    """Whether all are plausible day numbers of a spreadsheet, or zero, which is its empty date."""
    first, last = _LIKELY_DAYS
    return bool(first < whole.max(initial=0) < last and ((whole > first) | (whole == 0)).all())


def _without_strays(times: Ints, forms: Ints) -> Ints:
    """Marks as `IMPOSSIBLE` the numbers that cannot be times, judged by the other cells of their column.

    Those are the small numbers among dates, and the numbers of a rare size that lie far from all other times.
    """
    usable = times > UNREADABLE
    counts = np.bincount(forms[usable], minlength=len(_FORMS))
    # A lone number such as 45365 among dates is as likely to be a shifted cell as a spreadsheet's day.
    stray = ((forms == _DAYS) | ((forms < _DAYS) & (times < EARLY))) & bool(counts[_COMPACT:].any())
    usual = times[(forms == counts.argmax()) & (times > 0) & ~stray]
    if len(usual) > 1:
        is_rare = (forms != counts.argmax()) & (forms != _DATE) & (counts[forms] <= max(1, len(usual) // 10))
        stray |= is_rare & ((times < usual.min() - YEAR) | (times - YEAR > usual.max()))
    return np.where(usable & stray, IMPOSSIBLE, times)


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        column[:100].cast(kind)  # Arrow is slow to fail on many cells.
        return column.cast(kind)
    return None


def _instants(column: pa.Array) -> Ints:
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    ticks, unit = np.asarray(column.cast(pa.int64())), _UNITS.index(column.type.unit)
    return np.where(
        (ticks > -_LIMITS[unit]) & (ticks < _LIMITS[unit]), ticks * _NANOSECONDS[unit], IMPOSSIBLE
    )


def _by_layout(text: str, layout: str) -> int:
    try:
        parsed = datetime.strptime(text, layout)
    except ValueError, re.error:
        return IMPOSSIBLE if _PLACEHOLDER.search(text) else UNREADABLE
    since = parsed.replace(tzinfo=parsed.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
    time = since // timedelta(microseconds=1) * 1_000
    return time if abs(time) < _END else IMPOSSIBLE


def ambiguous_date(text: str, place: str) -> UserError:
    return UserError(
        f"The date {text!r} in {place} has a day and a month whose order is ambiguous, and no other "
        "date settles it; pass --time-format day-first or --time-format month-first."
    )


def parse_time(text: str, unit: TimeUnit | None = None) -> int:
    """One time typed on the command line, as Unix nanoseconds."""
    reader = TimeReader(unit)
    [time] = reader.parse(pa.array([text.strip()]))
    if time <= UNREADABLE or reader.order.ambiguous:
        raise UserError(
            f"The time {text!r} cannot be read; write a Unix number or a date such as 2024-03-31."
        )
    return int(time)
