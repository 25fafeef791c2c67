"""Times of any accepted form as int64 Unix nanoseconds."""

import re
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Ints
from shortlist.core.errors import UserError

DAY = 86_400 * 10**9

type TimeUnit = Literal["s", "ms", "us", "ns"]

_UNITS = ("s", "ms", "us", "ns")
_NANOSECONDS = np.array([10**9, 10**6, 10**3, 1])
# A number is in the coarsest unit that puts it before the year 2255.
_LIMITS = 9 * 10**18 // _NANOSECONDS
_NUMBER = r"^(?P<whole>-?\d+)(?:\.(?P<fraction>\d*))?$"
_ZONE = r"[T ].*(Z|[+-]\d\d(:?\d\d)?)$"


@dataclass
class TimeReader:
    """Reads numbers in `unit`, or else in the unit that their size implies, and notes which it met."""

    unit: TimeUnit | None = None
    layout: str | None = None
    """As `datetime.strptime` takes it."""
    units_seen: set[str] = field(default_factory=set)
    day_numbers: bool = True
    """Whether every time so far, read as seconds, could as well be a spreadsheet's date from 1982 to 2064."""

    def read(self, column: pa.Array, rows: Ints, path: str) -> Ints:
        """`column` has no empty cell; `rows` numbers its cells, for the message about a bad one."""
        times = self._try(column)
        if times is not None:
            self.day_numbers &= bool(((times > 30_000 * 10**9) & (times < 60_000 * 10**9)).all())
            return times
        bad = bisect_left(range(len(column)), True, key=lambda end: self._try(column[: end + 1]) is None)
        text = str(column[bad])[:60]
        raise UserError(f"The time {text!r} in data row {rows[bad] + 1} of {path} {self._complaint(text)}.")

    def _complaint(self, text: str) -> str:
        if self.layout:
            return f"does not fit --time-format '{self.layout}'; correct one of them"
        if re.match(r"\d\d?[/.-]\d\d?[/.-]\d\d", text):
            return (
                "has a day and a month whose order is ambiguous; "
                "state it with --time-format, such as '%d/%m/%Y %H:%M' or '%m/%d/%Y'"
            )
        return "cannot be read; write Unix numbers or ISO 8601, or describe the form with --time-format"

    def _try(self, column: pa.Array) -> Ints | None:
        try:
            return self._convert(column)
        except pa.ArrowException, OverflowError, ValueError, re.error:
            return None

    def _convert(self, column: pa.Array) -> Ints:
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            return _instants(column, "UTC")
        if self.layout:
            distinct = column.cast(pa.string()).dictionary_encode()
            parsed = [datetime.strptime(text, self.layout) for text in distinct.dictionary.to_pylist()]
            return _instants(pa.array(parsed, pa.timestamp("us", "UTC")).take(distinct.indices), "UTC")
        if pa.types.is_floating(column.type):
            whole = pc.floor(column)
            return self._numbers(np.asarray(whole.cast(pa.int64())), np.asarray(pc.subtract(column, whole)))
        with suppress(pa.ArrowInvalid):
            return self._numbers(np.asarray(column.cast(pa.int64())), 0.0)
        return self._texts(column.cast(pa.string()))

    def _texts(self, column: pa.Array) -> Ints:
        times = np.empty(len(column), np.int64)
        parts = pc.extract_regex(column, _NUMBER)
        numeric = np.asarray(parts.is_valid())
        parts = parts.filter(numeric)
        fraction = np.asarray(pc.binary_join_element_wise("0.", parts.field("fraction"), "0", "").cast("f8"))
        sign = np.where(pc.starts_with(parts.field("whole"), "-"), -1, 1)
        times[numeric] = self._numbers(np.asarray(parts.field("whole").cast(pa.int64())), sign * fraction)
        column = pc.replace_substring(column, " UTC", "Z")
        zoned = np.asarray(pc.match_substring_regex(column, _ZONE))
        times[zoned] = _instants(column.filter(zoned), "UTC")
        times[~zoned & ~numeric] = _instants(column.filter(~zoned & ~numeric), None)
        return times

    def _numbers(self, whole: Ints, fraction: np.typing.ArrayLike) -> Ints:
        if not self.unit and (dates := _compact_dates(whole)) is not None:
            self.units_seen.add("yyyymmdd")
            return dates
        size = np.abs(whole)
        unit = np.searchsorted(_LIMITS[:-1], size, side="right")
        if self.unit:
            unit = np.full_like(unit, _UNITS.index(self.unit))
        if (size >= _LIMITS[unit]).any():
            raise OverflowError
        self.units_seen.update(_UNITS[index] for index in np.flatnonzero(np.bincount(unit[size > 0])))
        scale = _NANOSECONDS[unit]
        times: Ints = whole * scale + np.rint(np.multiply(fraction, scale)).astype(np.int64)
        return times


def _compact_dates(numbers: Ints) -> Ints | None:
    """The instants, if every number spells a date as 20240331 or 20240331093000 does."""
    for scale, layout in ((10**4, "%Y%m%d"), (10**10, "%Y%m%d%H%M%S")):
        if len(numbers) and numbers.min() >= 1900 * scale and numbers.max() < 2200 * scale:
            dates = pc.strptime(pa.array(numbers).cast(pa.string()), layout, "s", error_is_null=True)
            return None if dates.null_count else _instants(dates, None)
    return None


def _instants(column: pa.Array, zone: str | None) -> Ints:
    return np.asarray(column.cast(pa.timestamp("ns", zone)).cast(pa.int64()))


def parse_time(text: str, unit: TimeUnit | None = None) -> int:
    """One time typed on the command line."""
    times = TimeReader(unit)._try(pa.array([text.strip()]))
    if times is None:
        raise UserError(
            f"The time {text!r} cannot be read; write a Unix number or a date such as 2024-03-31."
        )
    return int(times[0])


def format_time(nanoseconds: int) -> str:
    """ISO 8601, exactly."""
    return f"{np.datetime64(nanoseconds, 'ns')}".rstrip("0").rstrip(".") + "Z"
