"""Logs as spreadsheets, Windows, data frames and databases save them."""

import csv
import gzip
import io
import json
import re
import zipfile
from datetime import UTC, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist.jobs import UserError
from shortlist.pipelines import files
from shortlist.pipelines.readers import source
from shortlist.pipelines.readers.opening import Layout, open_tables
from shortlist.pipelines.readers.source import Source
from tests.helpers import by_user
from tests.pipelines.logs import read_items, read_log, saved

ROWS = [(str(500 + k % 4), ["Größe", "101", "é€", "102"][k % 3], 1_700_000_000 + 60 * k) for k in range(12)]
HEADER = ("user_id", "item_id", "timestamp")
CLEAN = "".join(",".join(map(str, row)) + "\n" for row in [HEADER, *ROWS])
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
EXPECTED = by_user(ROWS)


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def parquet(rows, **options):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), buffer, **options)
    return buffer.getvalue()


def lines(objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def iso(time):
    return datetime.fromtimestamp(time, UTC).isoformat()


SESSIONS = [
    {"user": user, "events": [{"item": item, "ts": time} for item, time in events]}
    for user, events in EXPECTED.items()
]
CELLS = [
    (int(user), item, datetime.fromtimestamp(time, UTC).replace(tzinfo=None)) for user, item, time in ROWS
]
FILES = {
    "windows.csv": CLEAN.encode("cp1252"),
    "unicode.txt": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "no-mark.csv": CLEAN.encode("utf-16-le"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "spaces.txt": CLEAN.replace(",", " "),
    "padded-quotes.csv": "".join(", ".join(f'"{cell}"' for cell in row) + "\n" for row in [HEADER, *ROWS]),
    "trailing-commas.csv": CLEAN.replace("0\n", "0,\n"),
    "underlined.csv": CLEAN.replace("timestamp\n", "timestamp\n-------,-------,---------\n"),
    "formulas.csv": re.sub(r"(?m)^(\d+),", r'="\1",', CLEAN),
    "cells-left-out.csv": CLEAN.replace("timestamp", "timestamp,note"),
    "gzip-with-no-suffix": gzip.compress(CLEAN.encode()),
    "one-file.zip": zipped(**{"export/log.csv": CLEAN, "README.txt": "Hello", "__MACOSX/._log.csv": "x"}),
    "book.xlsx": workbook(notes=[["Exported today"]], orders=[["March"], [], HEADER, *CELLS]),
    "parquet-with-no-suffix": parquet(OBJECTS),
    "decimals.parquet": parquet([row | {"user_id": Decimal(f"{row['user_id']}.00")} for row in OBJECTS]),
    "nested.parquet": parquet(SESSIONS),
    "array.json": json.dumps(OBJECTS),
    "indented.json": json.dumps({"count": 12, "data": OBJECTS}, indent=2, ensure_ascii=False),
    "json-with-no-suffix": lines(OBJECTS),
    "mixed-types.jsonl": lines(
        row | {"user_id": [int, str][at % 5 > 0](row["user_id"])} for at, row in enumerate(OBJECTS)
    ),
    "nested.jsonl": lines(
        {"user": {"id": user}, "properties": {"sku": item}, "sent": time} for user, item, time in ROWS
    ),
    "sessions.jsonl": lines(SESSIONS),
    "mongo.json": lines(
        {"user": {"$oid": user}, "item": item, "at": {"$date": iso(time)}} for user, item, time in ROWS
    ),
    "float-ids.csv": "".join(f"{user}.0,{item},{time}\n" for user, item, time in ROWS).join(
        [",".join(HEADER) + "\n", ""]
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_an_ordinary_file_reads_like_the_clean_one(tmp_path, name):
    assert read_log(saved(tmp_path / name, FILES[name])) == (EXPECTED, {})


@pytest.mark.parametrize("name", ["unicode.txt", "indented.json", "sessions.jsonl", "padded-quotes.csv"])
def test_the_size_of_a_block_changes_nothing(tmp_path, name, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 37)
    assert read_log(saved(tmp_path / name, FILES[name])) == (EXPECTED, {})


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_in_a_later_block(tmp_path, encoding, monkeypatch):
    start = "user,item\n" + f"u,{'a' * 100}\n" * 20_000 + "v,Caf"
    monkeypatch.setattr(source, "BLOCK_BYTES", len(start) // 2 + 20)
    assert read_items(saved(tmp_path / "log.csv", f"{start}é\n".encode(encoding)))["v"] == ["Café"]


def test_a_damaged_character_in_an_unused_column_changes_no_id(tmp_path):
    log = saved(tmp_path / "log.csv", "user,item,note\nu,Café,a\n".encode() + b"u,Tea,cut \xc3\n")
    assert read_items(log) == {"u": ["Café", "Tea"]}


def test_any_other_encoding_can_be_named(tmp_path):
    log = saved(tmp_path / "log.csv", "user,item\nu,緑茶\n".encode("shift-jis"))
    assert read_items(log, encoding="shift-jis") == {"u": ["緑茶"]}
    with pytest.raises(UserError, match="do not fit the encoding"):
        read_items(log, encoding="utf-8")


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("column", [0, 2, 3])
def test_two_stray_quotes_swallow_no_row(tmp_path, separator, column):
    notes = ["note", "a", '"big tv', "b", "c", "d", 'monitor 27"', '"Lucky" Joe', "e", '"open', "f", "g", "h"]
    rows = [
        [*map(str, row[:column]), note, *map(str, row[column:])]
        for row, note in zip([HEADER, *ROWS], notes, strict=True)
    ]
    log = saved(tmp_path / "log.txt", "\n".join(map(separator.join, rows)))
    assert read_log(log) == (EXPECTED, {})


NOTES = st.text(st.sampled_from('ab ,"\n\té'), max_size=12)


@given(st.lists(NOTES, min_size=12, max_size=12), st.sampled_from(",\t"), st.sampled_from([50, 10_000]))
def test_cells_that_a_csv_writer_has_quoted_come_back_whole(tmp_path_factory, notes, separator, block_bytes):
    text = io.StringIO()
    rows = [(user, str(time), note) for (user, _, time), note in zip(ROWS, notes, strict=True)]
    csv.writer(text, delimiter=separator).writerows([("user", "item", "title"), *rows])
    path = str(saved(tmp_path_factory.mktemp("quoted") / "log.csv", text.getvalue()))
    [table] = open_tables(
        Source(path, files.open_file), Layout(), dict.fromkeys(("user", "item", "title")), ["user", "item"]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "BLOCK_BYTES", block_bytes)
        assert [
            tuple(row.values()) for block in table.blocks() for row in pa.table(block).to_pylist()
        ] == rows


def test_a_long_cell_of_many_lines_is_one_cell(tmp_path):
    review = "Good, cheap, and quick.\n" * 7_000
    log = saved(tmp_path / "log.csv", f'user,item,review\nu1,a,"{review}"\nu1,b,ok\n')
    assert read_items(log) == {"u1": ["a", "b"]}


def test_one_line_of_a_cell_may_look_like_a_row(tmp_path):
    log = saved(tmp_path / "log.csv", 'user,item,note\n1,2,"Hello\nsizes 1,2,3\nbye"\n1,3,x\n')
    assert read_log(log) == ({"1": [("2", None), ("3", None)]}, {})


def test_a_merged_cell_counts_for_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in ([], [None, "user", "item"], [None, "u", "a"], [None, None, "b"], [None, None, "c"]):
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.save(tmp_path / "log.xlsx")
    assert read_log(tmp_path / "log.xlsx") == ({"u": [("a", None), ("b", None)]}, {"no_user": 1})


def test_days_with_no_events_and_a_readme_do_not_stop_a_folder(tmp_path):
    contents = {"1.csv": "\n", "2.csv": CLEAN, "3.json": "[]", "4.gz": gzip.compress(b""), "README.md": "Hi"}
    for name, content in contents.items():
        saved(tmp_path / name, content)
    assert read_log(tmp_path) == (EXPECTED, {})


def test_words_above_ids_with_digits_are_a_header(tmp_path):
    log = saved(tmp_path / "log.csv", "Kunde,Artikel\nu1,p1\nu2,p2\n")
    assert read_items(log, columns="user,item") == {"u1": ["p1"], "u2": ["p2"]}


@pytest.mark.parametrize("header", ["userId,movieId,rating\n", "who,what,stars\n", ""])
def test_stated_columns_replace_a_header_and_never_an_event(tmp_path, header):
    log = saved(tmp_path / "log.csv", f"{header}guest,10,4\n1,11,5\n2,10,3\n")
    assert read_items(log, columns="user,item,rating") == {"guest": ["10"], "1": ["11"], "2": ["10"]}


def test_folders_are_read_in_natural_order_and_their_keys_are_columns(tmp_path):
    for day in (10, 9, 1):
        saved(tmp_path / f"steps/day={day}/part.csv", f"user,item\nu,d{day}\n")
    assert read_items(tmp_path / "steps") == {"u": ["d1", "d9", "d10"]}
    for event, day in (("buy", 2), ("view", 1)):
        saved(
            tmp_path / f"dated/event={event}/dt=2024-03-0{day}/part", parquet([{"user": "u", "item": event}])
        )
    assert read_items(tmp_path / "dated") == {"u": ["view", "buy"]}
    assert read_items(tmp_path / "dated", where="event=buy") == {"u": ["buy"]}


def test_a_file_given_twice_counts_once(tmp_path):
    saved(tmp_path / "export.csv", CLEAN)
    saved(tmp_path / "export (1).csv.gz", gzip.compress(CLEAN.replace("\n", "\r\n").encode()))
    assert read_log(tmp_path) == (EXPECTED, {"duplicate_file": len(ROWS)})


def test_files_that_only_start_alike_are_both_read(tmp_path):
    for last in "ab":
        saved(tmp_path / f"{last}.csv", "user,item\n" + "u,i\n" * 3_000 + f"v,{last}\n")
    assert read_items(tmp_path)["v"] == ["a", "b"]


def test_a_late_row_can_show_that_point_zero_is_part_of_the_ids(tmp_path):
    log = saved(tmp_path / "log.csv", "user,item\n" + "u,7.0\nu,8.0\n" * 1_500 + "v,7\nv,7.0\n")
    assert read_items(log) == {"u": ["7.0", "8.0"] * 1_500, "v": ["7", "7.0"]}


def test_ids_that_one_file_writes_as_floats_join_the_others(tmp_path):
    saved(tmp_path / "1.csv", "user,item\n501,7\n502,8\n")
    saved(tmp_path / "2.csv", "user,item\n501.0,8.0\n,9.0\n")
    assert read_items(tmp_path) == {"501": ["7", "8"], "502": ["8"]}


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (["user,item\nu,007\nu,008\n", "user,item\nv,7\nv,8\n"], "'007' .* no leading zeros"),
        (["user,item\nu,AB\nu,CD\n", "user,item\nv,ab\nv,cd\n"], "'AB' .* no capital letters"),
        (["user,item\nu,a,\nu,tea,green\n"], "'u,tea,green' .* does not have 2 cells"),
        (["user,item\nu,4.00638E+12\n"], "a spreadsheet has rounded"),
        (['user,item\nu,"1,001"\nu,"1,002"\n', "user,item\nv,1001\nv,1002\n"], "'1,001' .* no marks"),
        (["user,item,date\nNA,4.00638E+12,01/02/2024\n"], "has rounded.* 'NA' has .* order is ambiguous"),
        (["user,item,a,b\nNA,i,2024-01-01,2020-01-01\n"], "--time-col.* --null-values"),
        (["who,item,a,b\nu,i,2024-01-01,2020-01-01\n"], "--user-col.* --time-col"),
        (["User Name,Email,Product Name\nu,e,i\n"], "columns are: User Name, Email, Product Name"),
        ([workbook(log=[["user", "item"], ["u", 12345678901234567]])], "a spreadsheet has rounded"),
        ([parquet([{"user": "u", "item": 2.0**60}])], "no exact ids"),
        ([zipped(a=CLEAN, b=CLEAN)], r"holds 2 files \(a, b\)"),
        ([workbook(raw=[HEADER, *ROWS], tidy=[HEADER, *ROWS])], r"Several sheets.*\[raw\].*\[tidy\]"),
        (["who,what\nu,i\n"], "no user column .* and no item column .* --user-col and --item-col"),
    ],
)
def test_an_ambiguous_log_is_refused_with_its_cause(tmp_path, contents, cause):
    with pytest.raises(UserError, match=cause):
        read_log([saved(tmp_path / str(number), content) for number, content in enumerate(contents)])


def test_a_refusal_names_every_missing_column_and_not_the_options_that_were_given(tmp_path):
    with pytest.raises(UserError, match="'who' and no column 'when' and no column 'price'") as error:
        read_log(saved(tmp_path / "log.csv", CLEAN), user_col="who", time_col="when", where="price>0")
    assert "user_id, item_id, timestamp" in str(error.value)
    assert " --" not in str(error.value)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        lines(OBJECTS),
        parquet(OBJECTS, row_group_size=2),
        FILES["unicode.txt"],
        FILES["array.json"],
        FILES["one-file.zip"],
    ],
    ids=["csv", "json lines", "parquet", "utf-16", "json array", "zip"],
)
def test_byte_ranges_on_any_file_system_give_each_row_once(content):
    content = content if isinstance(content, bytes) else content.encode()
    [table] = open_tables(
        Source("bucket/log", lambda _: io.BytesIO(content)), Layout(), {"item": None}, ["item"]
    )
    for step in (30, 41, 400):
        parts = [table.in_range(start, start + step) for start in range(0, len(content), step)]
        found = [item for part in parts for block in part.blocks() for item in block["item"].to_pylist()]
        assert found == [item for _, item, _ in ROWS]
