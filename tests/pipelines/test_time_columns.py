"""Which column is taken for the time, and what only later rows can settle."""

from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shortlist.jobs import UserError
from tests.pipelines.logs import read_log, saved, utc

LATE, EARLY = utc(2024, 3, 14, 10, 30), utc(2024, 3, 14, 9, 5)


def times(tmp_path, header, *rows, **options):
    """The times of one user's rows, in the rows' order; `None` for a dropped one."""
    text = f"user,item,{header}\n" + "".join(f"u,i{at},{row}\n" for at, row in enumerate(rows))
    found = dict(read_log(saved(tmp_path / "log.csv", text), **options)[0]["u"])
    return [found.get(f"i{at}") for at in range(len(rows))]


@pytest.mark.parametrize(
    ("header", "late", "early"),
    [
        ("zeitpunkt", "2024-03-14 10:30", "2024-03-14 09:05"),
        ("epoch", int(LATE), int(EARLY)),
        ("date,seen", "2024-03-14,2024-03-14 10:30", "2024-03-14,2024-03-14 09:05"),
        ("event_date,ms", f"20240314,{int(LATE)}000", f"20240314,{int(EARLY)}000"),
        ("Time,Date", "10:30 AM,03/14/2024", "9:05 AM,03/14/2024"),
        ("date,hour,minute", "2024-03-14,10,30", "2024-03-14,9,5"),
        ("year,month,day,hour,minute", "2024,3,14,10,30", "2024,3,14,9,5"),
        ("Bestelldatum", "45365.4375", "45365.378472222"),
        ("updated_at", "2024-03-14 10:30", "2024-03-14 09:05"),
        ("time_id", int(LATE), int(EARLY)),
        ("birth_date,t", "1980-01-01,2024-03-14 10:30", "1980-01-01,2024-03-14 09:05"),
        ("order_id,t", "1500000001,2024-03-14 10:30", "1500000002,2024-03-14 09:05"),
        ("timestamp,sent", "2024-03-14 10:30,2024-04-01 10:00:07", "2024-03-14 09:05,2024-04-02 11:00:09"),
    ],
)
def test_the_finest_column_of_the_events_times_is_found_by_its_values(tmp_path, header, late, early):
    assert times(tmp_path, header, late, early) == [LATE, EARLY]


def test_a_year_a_month_and_a_day_make_a_date(tmp_path):
    assert times(tmp_path, "year,month,day", "2024,3,14", "2023,12,1") == [utc(2024, 3, 14), utc(2023, 12, 1)]


@pytest.mark.parametrize("dates", [("14032024", "1042024"), ("03142024", "04012024")])
def test_digits_that_end_with_the_year_are_a_date(tmp_path, dates):
    assert times(tmp_path, "date", *dates) == [utc(2024, 3, 14), utc(2024, 4, 1)]


@pytest.mark.parametrize("values", [("3. Januar 2024", "2. Mai 2023"), ("2024-02", "2024-01")])
def test_dates_that_cannot_be_read_are_not_overlooked(tmp_path, values):
    with pytest.raises(UserError, match=r"'gekauft' .* may hold"):
        times(tmp_path, "gekauft", *values)


def test_durations_and_prices_are_no_times(tmp_path):
    assert times(tmp_path, "watch_time,cents", "30,45000", "20,39900") == [None, None]


@pytest.mark.parametrize(("order", "month", "day"), [("day-first", 2, 1), ("month-first", 1, 2)])
def test_the_remedy_for_an_ambiguous_date_works_and_keeps_its_clock(tmp_path, order, month, day):
    with pytest.raises(UserError, match=f"--time-format {order}"):
        times(tmp_path, "date,time", "01.02.24,9:30 PM")
    assert times(tmp_path, "date,time", "01.02.24,9:30 PM", time_format=order) == [
        utc(2024, month, day, 21, 30)
    ]
    with pytest.raises(UserError, match="write them all in one form"):
        times(tmp_path, "date", "13.02.24", "02.13.24", time_format=order)


def test_two_different_times_are_not_chosen_between(tmp_path):
    with pytest.raises(UserError, match=r"'opened' .* and so may 'closed'"):
        times(tmp_path, "opened,closed", "2024-01-01,2024-02-20", "2024-01-02,2024-02-25")


def test_a_date_that_belongs_to_the_user_is_not_taken_for_the_events(tmp_path):
    rows = "".join(f"u{k % 2},i{k},2020-01-0{1 + k % 2}\n" for k in range(10))
    with pytest.raises(UserError, match=r"'first_seen' .* may hold"):
        read_log(saved(tmp_path / "log.csv", f"user,item,first_seen\n{rows}"))


@pytest.mark.parametrize(("settling", "month", "day"), [("13/02/2024", 2, 1), ("02/13/2024", 1, 2)])
def test_a_much_later_row_or_another_file_settles_day_and_month(tmp_path, settling, month, day):
    found = times(tmp_path, "date", *["01/02/2024"] * 2_500, settling)
    assert found == [utc(2024, month, day)] * 2_500 + [utc(2024, 2, 13)]
    logs = [
        saved(tmp_path / f"{user}.csv", f"user,item,date\n{user},i,{date}\n")
        for user, date in (("a", "01/02/2024"), ("b", settling))
    ]
    assert read_log(logs)[0]["a"] == [("i", utc(2024, month, day))]


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        (("13/02/2024", "02/14/2024"), "day first .* month first"),
        (("24/01/05", "24/01/06"), "or with the year"),
    ],
)
def test_dates_that_contradict_each_other_or_may_start_with_the_year_are_refused(tmp_path, dates, cause):
    with pytest.raises(UserError, match=cause):
        times(tmp_path, "date", *dates)


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (
            "2024-03-14 10:30",
            [
                "0000-00-00",
                "0000-00-00 00:00:00",
                "9999-12-31 23:59:59",
                "0001-01-01",
                "2024-02-30",
                "7",
                "45365",
            ],
        ),
        ("202403141030", ["0", "999912312359"]),
        (int(LATE), ["253402300799", "9" * 20]),
    ],
)
def test_placeholders_and_stray_numbers_are_set_aside_and_counted(tmp_path, good, bad):
    text = "user,item,timestamp\n" + "".join(f"u,i,{time}\n" for time in [*[good] * 8, *bad, "NULL"])
    found = read_log(saved(tmp_path / "log.csv", text))
    assert found == ({"u": [("i", LATE)] * 8}, {"impossible_time": len(bad), "no_time": 1})


@pytest.mark.parametrize("int96", [False, True])
def test_a_stored_time_beyond_int64_nanoseconds_is_set_aside(tmp_path, int96):
    table = pa.table(
        {
            "user": ["u", "u"],
            "item": ["a", "b"],
            "ts": [datetime(2024, 3, 14, 10, 30), datetime(9999, 12, 31)],
        }
    )
    pq.write_table(table, tmp_path / "log.parquet", use_deprecated_int96_timestamps=int96)
    assert read_log(tmp_path / "log.parquet") == ({"u": [("a", LATE)]}, {"impossible_time": 1})
