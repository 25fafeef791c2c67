"""Reading an item file's other columns."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from shortlist.jobs import UserError
from tests.pipelines.logs import read_item_file, saved


def column(tmp_path, *cells, name="price"):
    content = f"item_id;title;{name}\n" + "".join(f"i{at};Kite;{cell}\n" for at, cell in enumerate(cells))
    return read_item_file(saved(tmp_path / "items.csv", content)).columns[name].to_pylist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1250.5", "", "7"], [[1250.5], None, [7]]),
        (["$1,250.50", "N/A", "$7.00"], [[1250.5], [None], [7]]),
        (["1.250,50 €", "NULL", "7,00 €"], [[1250.5], None, [7]]),
        (["\N{FULLWIDTH DIGIT SEVEN}", "inf"], [[7], [None]]),
        (["9.99 USD", "12 USD"], [[9.99], [12]]),
        (["367|406", "[367, 12]", "{5,6}"], [[367, 406], [367, 12], [5, 6]]),
        (["TRUE", "no", ""], [[True], [False], None]),
        (["['north', 'south']", "east"], ["north|south", "east"]),
        (["{'north', 'south'}", "('east',)"], ["north|south", "east"]),
        (["12 15", "7"], ["12 15", "7"]),
        (["7|7.5|8|8.5"], [[7, 7.5, 8, 8.5]]),
        (["007", "7"], ["007", "7"]),
        (["1,250", "3,400"], ["1,250", "3,400"]),
        ([*["5"] * 20, "on request"], [*[[5]] * 20, [None]]),
    ],
)
def test_a_column_is_numbers_flags_or_text_and_an_unclear_one_stays_text(tmp_path, cells, expected):
    assert column(tmp_path, *cells) == expected


def test_an_item_with_a_row_for_each_store_has_them_all(tmp_path):
    content = (
        "sku,name,store\na,Kite,north\nb,Mug,\nsku,name,store\na,Red kite,south\na,Kite,north\n,Total,\n"
    )
    items = read_item_file(saved(tmp_path / "items.csv", content))
    assert items.ids.to_pylist() == ["a", "b"]
    assert {name: cells.to_pylist() for name, cells in items.columns.items()} == {
        "name": ["Kite", "Mug"],
        "store": ["north|south", None],
    }


VECTORS = np.random.default_rng(0).normal(size=(3, 8)).round(4)
FRAME = pd.DataFrame({"item_id": list("abcd"), "image": [*VECTORS, None]})


@pytest.mark.parametrize(
    "write",
    [
        lambda path: FRAME.to_parquet(path),
        lambda path: FRAME.to_csv(path, index=False),
        lambda path: FRAME.to_json(path, orient="records", lines=True),
        lambda path: FRAME.assign(image=[*map(json.dumps, VECTORS.tolist()), ""]).to_csv(path, index=False),
        lambda path: (
            FRAME[["item_id"]].join(pd.DataFrame(VECTORS).add_prefix("image_")).to_csv(path, index=False)
        ),
    ],
)
def test_a_vector_reads_the_same_however_it_was_saved(tmp_path, write):
    write(tmp_path / "items")
    items = read_item_file(tmp_path / "items")
    np.testing.assert_allclose(items.vectors["image"], [*VECTORS, np.zeros(8)], atol=1e-6)
    assert not items.columns


def test_vectors_that_were_cut_short_are_refused(tmp_path):
    cells = [list(np.arange(40) / 7)] * 2 + [[0.5, 0.25]]
    with pytest.raises(UserError, match=r"image .* vectors of 40 numbers, but not in every row"):
        read_item_file(pd.DataFrame({"item_id": list("abc"), "image": cells}))


def test_a_log_gives_only_the_columns_that_belong_to_the_item():
    rng = np.random.default_rng(0)
    user, item = rng.integers(40, size=600), rng.integers(25, size=600)
    log = pd.DataFrame(
        {
            "shopper": user,
            "sku": item,
            "date": "2026-01-01",
            "name": [f"Person {each}" for each in user],
            "country": np.where(user == 0, "Chile", "Peru"),
            "quantity": rng.integers(1, 3, size=600),
            "url": [f"/p/{each}" + "?email=ann" * (at % 25 == 0) for at, each in enumerate(item)],
            "gift_message": np.where(np.arange(600) == 5, "For Ann", ""),
            "brand": item % 4,
        }
    )
    items = read_item_file(log, user_col="shopper")
    assert (items.has_event_rows, list(items.columns), list(items.roles)) == (True, ["brand"], ["item"])
    asked = read_item_file(log, user_col="shopper", feature_cols="quantity,shopper,date")
    assert list(asked.columns) == ["quantity", "brand"]


def test_a_column_of_user_ids_is_left_out_of_any_item_file():
    items = read_item_file(
        pd.DataFrame({"item_id": ["a", "b", "b"], "user_id": ["u1", "u2", "u2"], "brand": "Acme"})
    )
    assert (items.has_event_rows, list(items.columns)) == (False, ["brand"])


def test_an_odd_size_keeps_its_column_text(tmp_path):
    assert column(tmp_path, *["38"] * 30, "XL", name="size")[-2:] == ["38", "XL"]


def test_rows_that_fail_where_give_an_item_no_value_and_a_condition_of_the_log_alone_is_ignored():
    stock = pd.DataFrame({"sku": list("aab"), "store": [367, 12, 5], "qty": [0, 2, 0], "status": "active"})
    assert read_item_file(stock, where=["qty>0", "status=paid"]).columns["store"].to_pylist() == [[12], [5]]
    assert "differ in store, qty" in read_item_file(stock).notes[0]


def test_stored_types_keep_their_values_and_an_unreadable_column_is_left_out():
    table = pa.table(
        {
            "item_id": list("abc"),
            "price": pa.array([9.99, 5, None], pa.float32()),
            "thumbnail": [b"\xff\xd8"] * 3,
            "extras": pa.array([[("a", "b")]] * 3, pa.map_(pa.string(), pa.string())),
            "image": pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS),
        }
    )
    items = read_item_file(table)
    assert {name: cells.to_pylist() for name, cells in items.columns.items()} == {
        "price": [[9.99], [5], None]
    }
    np.testing.assert_allclose(items.vectors["image"], VECTORS, atol=1e-6)
    assert items.notes[0].endswith("thumbnail, extras")
