import gzip
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shortlist.jobs import UserError, prepare
from shortlist.models.dataset import open_dataset
from shortlist.pipelines.readers import source
from tests.helpers import by_user, random_events, stored_events, write_csv

ROWS = random_events(users=12)
LINES = [",".join(map(str, row)) for row in ROWS]
CLEAN = "\n".join(["user_id,item_id,timestamp", *LINES]) + "\n"
EXPECTED = {user: [(item, time * 10**9) for item, time in events] for user, events in by_user(ROWS).items()}

SAVED_AS = {
    "usual names": CLEAN.replace("user_id,item_id,timestamp", "userId,Item ID,TIMESTAMP"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons": CLEAN.replace(",", ";"),
    "double colons": "A title\n\n" + CLEAN.replace(",", "::").replace("\n", "\r\n\r\n"),
    "RecBole": CLEAN.replace(
        "user_id,item_id,timestamp", "user_id:token,item_id:token,timestamp:float"
    ).replace(",", "\t"),
    "tabs": CLEAN.replace(",", "\t"),
    "padded cells": CLEAN.replace(",", " , "),
    "a title, and blank rows": "Export of March\n\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "joined files": CLEAN.replace(LINES[5], f"user_id,item_id,timestamp\n{LINES[5]}", 1),
}


def prepared(tmp_path, events, **options):
    prepare(events, tmp_path / "dataset", split="none", **options)
    return stored_events(tmp_path / "dataset")


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_users_save_it_reads_like_a_clean_one(tmp_path, form):
    (tmp_path / "log.csv").write_bytes(SAVED_AS[form].encode())
    assert prepared(tmp_path, tmp_path / "log.csv") == EXPECTED


def test_a_glob_may_mix_csv_gzip_and_parquet(tmp_path):
    write_csv(tmp_path / "part-1.csv", ROWS[:20])
    plain = write_csv(tmp_path / "plain.csv", ROWS[20:40])
    (tmp_path / "part-2.csv.gz").write_bytes(gzip.compress(plain.read_bytes()))
    users, items, times = zip(*ROWS[40:], strict=True)
    columns = {
        "ts": pa.array(times, pa.timestamp("s")),
        "item": pa.array(items).dictionary_encode(),
        "user": users,
    }
    pq.write_table(pa.table(columns), tmp_path / "part-3.parquet")
    write_csv(tmp_path / "part-4.csv", [])
    assert prepared(tmp_path, [tmp_path / "part-*", tmp_path / "part-4.csv"]) == EXPECTED


def test_events_a_millisecond_apart_keep_their_order(tmp_path):
    log = write_csv(tmp_path / "log.csv", [("u", f"i{k}", 1_798_761_600_000 + k) for k in (3, 1, 0, 2)])
    assert prepared(tmp_path, log)["u"] == [(f"i{k}", (1_798_761_600_000 + k) * 10**6) for k in range(4)]


@pytest.mark.parametrize("shards", [1, 5])
def test_equal_times_keep_file_then_row_order_under_any_sharding(tmp_path, shards, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 256)
    rows = [(user, item, 1_700_000_000) for user, item, _ in random_events()]
    files = [write_csv(tmp_path / "z.csv", rows[:200]), write_csv(tmp_path / "a.csv", rows[200:])]
    found = prepared(tmp_path, files, shards=shards)
    assert {user: [item for item, _ in events] for user, events in found.items()} == {
        user: [item for who, item, _ in rows if who == user] for user, _, _ in rows
    }


def test_without_times_row_order_is_event_order(tmp_path):
    log = write_csv(tmp_path / "log.csv", [("a", "9"), ("b", "1"), ("a", "3"), ("a", "5")], ["user", "item"])
    assert prepared(tmp_path, log) == {"a": [("9", 0), ("3", 1), ("5", 2)], "b": [("1", 0)]}


def test_parquet_numbers_become_the_ids_that_a_csv_would_hold(tmp_path):
    table = pa.table({"user_id": [17850.0, None, float("nan"), 17850.0], "item_id": [2**53 + 1, 1, 1, 2**53]})
    pq.write_table(table, tmp_path / "log.parquet")
    assert prepared(tmp_path, tmp_path / "log.parquet") == {"17850": [(str(2**53 + 1), 0), (str(2**53), 1)]}


def test_every_row_is_counted_as_kept_or_dropped(tmp_path):
    log = write_csv(
        tmp_path / "log.csv", [*ROWS, ("", "i1", 5), ("", "", ""), ("u1", " ", 5), ("u1", "i1", "")]
    )
    manifest = prepare(log, tmp_path / "dataset", split="none")
    assert (manifest.rows, manifest.kept) == (len(ROWS) + 4, len(ROWS))
    assert manifest.dropped == {"no_user": 2, "no_item": 1, "no_time": 1}


def test_the_item_file_gives_titles_and_categories(tmp_path):
    log = write_csv(tmp_path / "log.csv", [("u", item, 1) for item in ("7", "007", "8")])
    described = [("9", "Unsold", "x"), ("007", 'Größe, "XL"\nwide', "A|B"), ("7", "Seven", "")]
    items = write_csv(tmp_path / "items.csv", described, ["MovieId", "Title", "genres"])
    prepare(log, tmp_path / "dataset", split="none", items=items)
    assert open_dataset(tmp_path / "dataset").vocabulary.table.select([0, 1, 2]).to_pydict() == {
        "item_id": ["7", "007", "8"],
        "title": ["Seven", 'Größe, "XL"\nwide', None],
        "category": [None, "A|B", None],
    }


def test_unusual_columns_can_be_named(tmp_path):
    log = write_csv(tmp_path / "log.csv", ROWS, ["who", "what", "when"])
    assert prepared(tmp_path, log, user_col="who", item_col="WHAT", time_col="when") == EXPECTED


def test_times_in_several_units_are_refused(tmp_path):
    log = write_csv(tmp_path / "log.csv", [("u", "a", 1_700_000_000), ("u", "b", 1_600_000_000_000)])
    with pytest.raises(UserError, match=r"mix of units \(ms, s\)"):
        prepared(tmp_path, log)


def test_a_glob_follows_linked_folders_and_reads_a_linked_file_once(tmp_path, monkeypatch):
    for folder in ("logs [1]/monday", "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "logs [1]")
    write_csv("monday/a.csv", ROWS[:30])
    write_csv(tmp_path / "elsewhere/a.csv", ROWS[30:])
    Path("tuesday").symlink_to(tmp_path / "elsewhere")
    Path("monday/latest.csv").symlink_to("a.csv")
    assert prepared(tmp_path, "*/*.csv") == EXPECTED
