from collections import Counter

import pytest

from shortlist.jobs import UserError, prepare
from shortlist.models.dataset import open_dataset
from tests.helpers import by_user, random_events, stored_events, write_csv
from tests.pipelines.logs import read_items, read_log, saved

HEADER = ["visit", "user", "item", "Unit Count", "event"]
ROWS = [
    ("1", "7", "a", "5.0", "buy"),
    ("1", "7", "b", "-1", "buy"),
    ("7", "NA", "c", "10", "cart"),
    ("7", "", "d", "", "view"),
    ("", "NA", "e", "NA", "buy"),
    ("2", "007", "f", " +5", "view"),
]


def kept(tmp_path, **options):
    log = write_csv(tmp_path / "log.csv", ROWS, HEADER)
    manifest = prepare(log, tmp_path / "dataset", split="none", **{"null_values": "NA"} | options)
    assert manifest.rows == len(ROWS)
    users = stored_events(tmp_path / "dataset")
    return {user: "".join(item for item, _ in events) for user, events in users.items()}, manifest.dropped


@pytest.mark.parametrize(
    ("where", "items"),
    [
        (["unit_count > 0"], "acf"),
        (["Unit Count<=5", "event!='view'"], "ab"),
        (["event==buy|cart"], "abc"),
        (["unit_count=5"], "af"),
        (["user=7"], "ab"),
    ],
)
def test_where_keeps_the_rows_that_pass_every_comparison(tmp_path, where, items):
    users, _ = kept(tmp_path, where=where, session_col="visit")
    assert sorted("".join(users.values())) == list(items)


def test_a_session_keys_the_rows_with_no_user_and_never_joins_a_user_of_its_name(tmp_path):
    assert kept(tmp_path, session_col="visit") == ({"7": "ab", "session:7": "cd", "007": "f"}, {"no_user": 1})


def test_an_id_that_may_stand_for_none_must_be_settled(tmp_path):
    with pytest.raises(UserError, match="The user 'NA' has 40% of the rows"):
        kept(tmp_path, null_values=None)
    assert kept(tmp_path, null_values="")[0]["NA"] == "ce"
    rare = write_csv(tmp_path / "log.csv", [*random_events(), ("NA", "NA", 1_700_000_000)])
    assert not prepare(rare, tmp_path / "dataset").dropped


def test_listed_users_and_items_leave_no_trace(tmp_path):
    (tmp_path / "users.csv").write_text("\ufeffuser,asked\r\n007,2026-01-01\r\n")
    (tmp_path / "items.txt").write_text("b\n")
    found = kept(tmp_path, drop_users=tmp_path / "users.csv", drop_items=tmp_path / "items.txt")
    assert found == ({"7": "a"}, {"listed_user": 1, "listed_item": 1, "no_user": 3})
    assert open_dataset(tmp_path / "dataset").vocabulary.item_ids.to_pylist() == ["a"]


@pytest.mark.parametrize("shards", [1, 40])
def test_minimum_counts_drop_rare_items_and_then_users(tmp_path, shards):
    rows = random_events()
    counts = Counter(item for _, item, _ in rows)
    common = by_user([row for row in rows if counts[row[1]] >= 10])
    expected = {user: [item for item, _ in events] for user, events in common.items() if len(events) >= 5}
    options = {"min_item_events": 10, "min_user_events": 5, "shards": shards, "split": "none"}
    manifest = prepare(write_csv(tmp_path / "log.csv", rows), tmp_path / "dataset", **options)
    found = stored_events(tmp_path / "dataset")
    assert {user: [item for item, _ in events] for user, events in found.items()} == expected
    assert (manifest.rows, manifest.users, set(manifest.dropped)) == (
        len(rows),
        len(expected),
        {"rare_item", "rare_user"},
    )


def test_an_item_file_with_no_header_takes_its_own_columns(tmp_path):
    (tmp_path / "movies.dat").write_text('a::"Fantômas": À l\'ombre::Crime|Drama\nb::Bank::\n')
    kept(tmp_path, items=tmp_path / "movies.dat", item_columns="item,title,genres")
    described = (
        open_dataset(tmp_path / "dataset").vocabulary.table.select(["title", "category"]).to_pylist()[:2]
    )
    assert described == [
        {"title": '"Fantômas": À l\'ombre', "category": "Crime|Drama"},
        {"title": "Bank", "category": None},
    ]


@pytest.mark.parametrize(
    ("column", "bought", "returned"),
    [
        ("Quantity", "1", "-1"),
        ("qty", "2,5", "(1)"),
        ("Net amount", "$3.50", "-$3.50"),
        ("event", "buy", "Refund"),
        ("is_return", "false", "TRUE"),
        ("Financial Status", "paid", "refunded"),
        ("Quantité", "1", "-1"),
    ],
)
def test_a_return_is_no_purchase(tmp_path, column, bought, returned):
    log = write_csv(
        tmp_path / "log.csv",
        [("u", "a", bought), ("u", "b", bought), ("u", "a", returned)],
        ["user", "item", column],
    )
    assert read_log(log) == ({"u": [("a", None), ("b", None)]}, {"return": 1})


def test_any_of_several_columns_may_show_a_return(tmp_path):
    rows = "u,a,1,5,line,paid\nu,b,1,-5,line,paid\nu,c,1,5,line,refunded\nu,d,-1,-5,return,paid\n"
    log = saved(tmp_path / "log.csv", f"user,item,qty,amount,type,status\n{rows}")
    assert read_log(log) == ({"u": [("a", None)]}, {"return": 3})
    assert read_items(log, where="type=line") == {"u": ["a"]}
    assert read_items(log, where="type=return") == {"u": ["d"]}


def test_where_brings_returns_back_only_by_asking_for_them(tmp_path):
    log = write_csv(
        tmp_path / "log.csv", [("u", "a", 1), ("u", "b", -1), ("u", "c", 500)], ["user", "item", "quantity"]
    )
    assert read_items(log, where="quantity<100") == {"u": ["a"]}
    assert read_items(log, where="quantity<0") == {"u": ["b"]}


@pytest.mark.parametrize(
    "prices", [("2,5", "3,75", "1.234"), ("2.5", "3.75", "1,234"), ("2,5", "3,75", "1 234,00 €")]
)
def test_where_reads_decimal_commas_and_marks_between_thousands(tmp_path, prices):
    log = write_csv(tmp_path / "log.csv", zip("uuu", "abc", prices, strict=True), ["user", "item", "price"])
    assert read_items(log, where="price>3") == {"u": ["b", "c"]}


def test_a_comma_of_unknown_meaning_is_refused_only_where_it_matters(tmp_path):
    log = write_csv(tmp_path / "log.csv", [("u", "a", "1,234")], ["user", "item", "price"])
    assert read_items(log, where="price>0") == {"u": ["a"]}
    with pytest.raises(UserError, match="'1,234'"):
        read_items(log, where="price>3")
