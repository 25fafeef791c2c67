from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest

from shortlist.jobs import UserError
from shortlist.pipelines.readers.times import TimeReader

NOON = int(datetime(2024, 3, 31, 12, tzinfo=UTC).timestamp()) * 10**9


def read(values, unit=None):
    column = values if isinstance(values, pa.Array) else pa.array(values)
    return TimeReader(unit).read(column, np.arange(len(column)), "log.csv").tolist()


@pytest.mark.parametrize(
    ("value", "after_noon"),
    [
        ("1711886400", 0),
        ("1711886400.001", 10**6),
        ("1711886400001", 10**6),
        ("1711886400000001", 10**3),
        ("1711886400000000001", 1),
        (1711886400001, 10**6),
        (1711886400.5, 5 * 10**8),
        ("2024-03-31T12:00:00Z", 0),
        ("2024-03-31 12:00:00.001", 10**6),
        ("2024-03-31 12:00", 0),
        ("2024-03-31 12:00:00 UTC", 0),
        ("2024-03-31T14:00:00+02:00", 0),
        ("2024-03-31", -12 * 3600 * 10**9),
        ("20240331", -12 * 3600 * 10**9),
        (20240331120001, 10**9),
        ("202403311200", 0),
        ("2024033112", 0),
        ("20240331T120000Z", 0),
        ("1711886400,5", 5 * 10**8),
        ("1.711886400000000000e+09", 0),
        ("2024/03/31 12:00", 0),
        ("2024-03-31 9:00", -3 * 3600 * 10**9),
        ("2024-03-31 08:00:00 -0400", 0),
        ("2024-03-31 17:30:00.25+05:30", 25 * 10**7),
        ("3/31/2024 12:00:00 PM", 0),
        ("3/31/24 12:00 am", -12 * 3600 * 10**9),
        ("31.03.2024 12:00", 0),
        ("31-Mar-2024 12:00", 0),
        ("March 31st, 2024 at 1:00 PM", 3600 * 10**9),
        ("Sun, 31 Mar 2024 12:00:00 GMT", 0),
        ("Sun Mar 31 05:00:00 PDT 2024", 0),
        ("31/Mar/2024:14:00:00 +0200", 0),
        (datetime(2024, 3, 31, 12), 0),
        (date(2024, 3, 31), -12 * 3600 * 10**9),
    ],
)
def test_every_accepted_form_gives_the_exact_instant(value, after_noon):
    assert read([value]) == [NOON + after_noon]


def test_forms_may_be_mixed_in_a_column():
    assert read(["2024-03-31T13:00:00+01:00", "1711886400", "2024-03-31 12:00:00"]) == [NOON] * 3


def test_a_named_unit_overrides_the_size_of_the_numbers():
    assert read(["5", "9000000001"], "ms") == [5 * 10**6, 9000000001 * 10**6]


@pytest.mark.parametrize("bad", ["yesterday", "01/02/2024", "1.7E+09", "2024-13-01", "2024-03-31 25:00"])
def test_an_unreadable_time_is_named_with_its_row(bad):
    with pytest.raises(UserError, match=r"data row 3 of log\.csv") as error:
        read(["1711886400", "2024-03-31", bad, "1711886401"])
    assert bad in str(error.value)


@pytest.mark.parametrize(
    ("text", "layout"),
    [("31/03/2024 12:00", "%d/%m/%Y %H:%M"), ("3/31/24 2:00:00.000 PM +0200", "%m/%d/%y %I:%M:%S.%f %p %z")],
)
def test_a_stated_format_is_followed_and_an_impossible_date_refused(text, layout):
    reader = TimeReader(layout=layout)
    assert reader.read(pa.array([text, text]), np.arange(2), "log.csv").tolist() == [NOON] * 2
    with pytest.raises(UserError, match="data row 2"):
        reader.read(pa.array([text, text.replace("3/", "2/")]), np.arange(2), "log.csv")
