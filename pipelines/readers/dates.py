"""Dates and clock times as people and programs write them, such as `3 Jan 2024 9:00 PM -0400`."""

import re
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.core.arrays import Ints
from shortlist.core.times import DAY, SECOND

IMPOSSIBLE = np.iinfo(np.int64).min
"""In place of a time: it has the form of one, but is a placeholder or no day of the calendar."""
UNREADABLE = IMPOSSIBLE + 1

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: at for at, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, None)}
_IGNORED_WORD = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|at|of|t|[年月日년월일]")
_ZONE_HOURS = {"": 0, "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2}
_ZONE_HOURS |= {"EET": 2, "EEST": 3, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_PARTS = (
    r"(?i)^(?P<date>.*?)(?:(?: at)?[T ,_:]+(?P<hour>\d\d?)[:.](?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d)(?:[.,:](?P<fraction>\d{1,9})\d*)?)?"
    r"[ \x{a0}\x{202f}]*(?:(?P<half>[ap])\.?m\.?)?"
    rf" *(?P<zone>{'|'.join(_ZONE_HOURS)})"
    r" *(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
    r"(?: UTC| ?\(.*\)|\[.*\])?(?P<year> \d{4})?)?$"
)


@dataclass
class DateOrder:
    """What the dates of a file show about the order of day and month, each with an example."""

    day_first: str | None = None
    month_first: str | None = None
    ambiguous: str | None = None
    short_dates: list[tuple[int, int]] = field(default_factory=list)
    """The first and last numbers of the dates, such as 24/01/31, that could also start with the year."""
    year_is_last: bool = False
    """Whether the user has said so."""

    @property
    def settled(self) -> bool | None:
        """Whether the day comes first, or `None` if no date shows it."""
        return True if self.day_first else False if self.month_first else None

    @property
    def year_may_be_first(self) -> bool:
        """Whether dates such as 24/01/31 may be year-first: their last number varies more than their first.

        A log has more distinct days of the month than years, so the last number is then likely the day.
        """
        firsts, lasts = ({pair[at] for pair in self.short_dates} for at in (0, 1))
        return not self.year_is_last and len(lasts) > len(firsts)


def _midnight(text: str, day_first: bool, order: DateOrder) -> int:
    """When a date begins, in Unix nanoseconds. Notes in `order` what the date shows."""
    words = [word for word in re.findall(r"\d+|[^\W\d]+", text.lower()) if not _IGNORED_WORD.fullmatch(word)]
    if len(words) == 1 and len(words[0]) == 8:
        words = [words[0][:4], words[0][4:6], words[0][6:]]
    months = [_MONTHS[word] for word in words if word in _MONTHS]
    digits = [word for word in words if word.isdecimal() and len(word) in (1, 2, 4)]
    if len(words) != 3 or len(months) + len(digits) != 3 or len(months) > 1:
        return UNREADABLE
    numbers, written_year = list(map(int, digits)), digits[0 if len(digits[0]) == 4 else -1]
    if len(written_year) == 1 or (len(written_year) == 2 and ":" in text):
        return UNREADABLE
    year = int(written_year)
    if len(written_year) == 2:
        year += 2000 if year < 69 else 1900
    rest = numbers[1:] if len(digits[0]) == 4 else numbers[:-1]
    if months:
        month, day = months[0], rest[0]
    elif len(digits[0]) == 4:
        month, day = rest
    else:
        first, second = rest
        if first > 12 >= second:
            order.day_first, day_first = text, True
            if len(written_year) == 2 and numbers[2] <= 31:
                order.short_dates.append((first, numbers[2]))
        elif second > 12 >= first:
            order.month_first, day_first = text, False
        elif first != second and 1900 < year < 9999:
            order.ambiguous = order.ambiguous or text
        month, day = (second, first) if day_first else (first, second)
    if year not in (0, 9999) and (month > 12 or day > 31):
        return UNREADABLE
    try:
        return (date(year, month, day) - date(1970, 1, 1)).days * DAY if 1700 < year < 2260 else IMPOSSIBLE
    except ValueError:
        return IMPOSSIBLE


def parse_dates(texts: pa.Array, day_first: bool, order: DateOrder) -> Ints:
    """Unix nanoseconds, `IMPOSSIBLE` or `UNREADABLE` for each text. A time with no zone is in UTC.

    Args:
        texts: Dates, each with or without a clock time.
        day_first: How to read a date such as 01/02/2024.
        order: Takes note of what these dates show about that.
    """
    texts = pc.replace_substring_regex(texts, r"^(\d{8})[T _](\d\d)(\d\d)(\d\d)", r"\1T\2:\3:\4")
    parts = pc.extract_regex(pc.replace_substring(pc.utf8_slice_codeunits(texts, 0, 100), "\n", " "), _PARTS)

    def number(name: str) -> Ints:
        return np.asarray(pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.int64()))

    days = pc.binary_join_element_wise(parts.field("date"), parts.field("year"), "").dictionary_encode()
    midnights = [_midnight(text, day_first, order) for text in days.dictionary.to_pylist()]
    midnight = np.array(midnights, np.int64)[days.indices.to_numpy()]

    hour, minute, second = number("hour"), number("minute"), number("second")
    valid = (hour <= 24) & (minute < 60) & (second <= 60)
    half = pc.ascii_lower(parts.field("half"))
    hour = np.where(pc.equal(half, "p"), hour % 12 + 12, np.where(pc.equal(half, "a"), hour % 12, hour))
    zone = pc.index_in(pc.ascii_upper(parts.field("zone")), pa.array(_ZONE_HOURS.keys()))
    offset = np.where(pc.equal(parts.field("sign"), "-"), -1, 1) * (
        60 * number("zone_hour") + number("zone_minute")
    )
    offset += 60 * np.array(list(_ZONE_HOURS.values()))[zone.to_numpy()]
    fraction = np.asarray(pc.utf8_rpad(parts.field("fraction"), 9, "0").cast(pa.int64()))
    clock = ((60 * hour + minute - offset) * 60 + second) * SECOND + fraction
    return np.where(midnight <= UNREADABLE, midnight, np.where(valid, midnight + clock, UNREADABLE))


def with_year_last(numbers: Ints) -> pa.Array | None:
    """The numbers as texts such as `31/03/2024`, if they all spell a date as 31032024 or 3312024 do."""
    first, second, year = numbers // 10**6, numbers // 10**4 % 100, numbers % 10**4
    fits = (first >= 1) & (first <= 31) & (second >= 1) & (second <= 31) & (year >= 1990) & (year < 2050)
    if not fits.all():
        return None
    return pc.binary_join_element_wise(
        *(pa.array(each).cast(pa.string()) for each in (first, second, year)), "/"
    )


def compact_dates(numbers: Ints) -> Ints | None:
    """The times, if most of the numbers spell a date as 20240331, 202403310930 or 20240331093000 do.

    Numbers of another size are `UNREADABLE` in the result.
    """
    for digits in (8, 10, 12, 14, 17):
        scale = 10 ** (digits - 4)
        glimpse = numbers[:: len(numbers) // 1_000 + 1] // scale
        if not len(glimpse) or ((glimpse >= 1900) & (glimpse < 2200)).mean() < 0.5:
            continue
        fitting = (numbers >= 1900 * scale) & (numbers < 2200 * scale)
        rest, milliseconds = np.divmod(np.where(fitting, numbers, 1970 * scale) * 10 ** (17 - digits), 1_000)
        year, month, day, hour, minute, second = (
            rest // 10**10,
            *(rest // 100**at % 100 for at in (4, 3, 2, 1, 0)),
        )
        months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
        days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
        valid = fitting & (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
        valid &= (hour < 24) & (minute < 60) & (second < 60)
        if valid[fitting].mean() > 0.8:
            clock = ((60 * hour + minute) * 60 + second) * SECOND + milliseconds * 10**6
            others = np.where(fitting | (numbers <= 0) | (numbers // scale == 9999), IMPOSSIBLE, UNREADABLE)
            return np.where(valid, days.astype(np.int64) * DAY + clock, others)
    return None
