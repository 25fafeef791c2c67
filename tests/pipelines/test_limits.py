"""Each limit is lowered here, so that a small file passes it."""

import gzip

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shortlist.jobs import UserError
from shortlist.pipelines.readers import limits, source
from tests.pipelines.logs import read_items, read_log, saved


def test_a_user_is_read_up_to_the_limit_and_refused_past_it_in_any_number_of_files(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "USER_EVENTS", 100)
    saved(tmp_path / "a.csv", "user,item\n" + "guest,i\n" * 100)
    assert read_items(tmp_path) == {"guest": ["i"] * 100}
    saved(tmp_path / "b.csv", "user,item\nguest,j\nv,j\n")
    with pytest.raises(UserError, match=r"'guest' has over 100 events.* --null-values"):
        read_log(tmp_path)
    assert read_items(tmp_path, null_values="guest") == {"v": ["j"]}


def test_a_file_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 1 << 20)
    saved(tmp_path / "log.csv.gz", gzip.compress(b"user,item\n" + b"u,i\n" * 500_000))
    pq.write_table(pa.table({"user": [1] * 500_000, "item": [2] * 500_000}), tmp_path / "log.parquet")
    pq.write_table(
        pa.table({"user": ["u" * 4_000] * 1_000, "item": ["i"] * 1_000}), tmp_path / "long.parquet"
    )
    for name in ("log.csv.gz", "log.parquet", "long.parquet"):
        with pytest.raises(UserError, match="unpacks to over 200 times"):
            read_log(tmp_path / name)


@pytest.mark.parametrize("start", ["user,item\nu,i\nu,", '{"user": "u", "item": "i"}\n{"user": "'])
def test_an_endless_line_is_refused(tmp_path, start, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 1 << 20)
    monkeypatch.setattr(source, "BLOCK_BYTES", 1 << 20)
    with pytest.raises(UserError, match="a row of over 1 MB"):
        read_log(saved(tmp_path / "log", start + "a" * (4 << 20)))


def test_json_that_is_too_deep_or_has_too_many_values_in_a_record_is_refused(tmp_path, monkeypatch):
    start = '{"user": "u", "item": '
    with pytest.raises(UserError, match="nested hundreds deep"):
        read_log(saved(tmp_path / "deep.json", start + '{"a": ' * 2_000 + "1" + "}" * 2_001))
    monkeypatch.setattr(limits, "JSON_VALUES", 100)
    with pytest.raises(UserError, match="over 100 values"):
        read_log(saved(tmp_path / "long.json", f"{start}{list(range(200))}}}"))


def test_a_file_of_too_many_columns_is_refused_for_that(tmp_path):
    with pytest.raises(UserError, match="over 5,000 columns"):
        read_log(saved(tmp_path / "log.csv", "user,item" + ",c" * 5_000 + "\n"))


def test_a_tiny_workbook_of_billions_of_cells_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["user", "item"])
    book.active["XFD1048576"] = 1
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(UserError, match=r"Cell limit exceeded.* save its sheet as CSV"):
        read_log(tmp_path / "log.xlsx")
