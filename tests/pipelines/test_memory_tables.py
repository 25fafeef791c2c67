"""A pandas, Polars or Arrow table gives what the file that it was read from gives."""

import pandas as pd
import polars as pl
import pyarrow.csv as arrow_csv
import pyarrow.json as arrow_json
import pytest

from tests.pipelines.logs import read_labels, read_log, saved, utc

# The gaps make pandas store the ids as floats.
LOG = """customer,sku,sold,qty
501,7,2024-03-02T10:00:00+01:00,1
,8,2024-03-02T11:00:00+01:00,1
501,8,2024-03-01T10:00:00+01:00,2
502,7,,1
502,,2024-03-03T10:00:00+01:00,1
502,8,2024-03-04T10:00:00+01:00,-1
"""
ITEMS = """{"id": 7, "name": "Kite", "tags": {"genres": ["Toys", "Outdoors"]}}
{"id": 8, "name": null, "tags": {"genres": []}}
"""


@pytest.mark.parametrize(
    "load",
    [
        str,
        pd.read_csv,
        lambda path: pd.read_csv(path, parse_dates=["sold"], dtype={"sku": "category"}, index_col="customer"),
        lambda path: pd.read_csv(path, dtype_backend="pyarrow"),
        pl.read_csv,
        lambda path: pl.read_csv(path, try_parse_dates=True, schema_overrides={"sku": pl.Categorical}),
        arrow_csv.read_csv,
    ],
)
def test_a_log_with_gaps_and_a_return(tmp_path, load):
    assert read_log(load(saved(tmp_path / "log.csv", LOG))) == (
        {"501": [("8", utc(2024, 3, 1, 9)), ("7", utc(2024, 3, 2, 9))]},
        {"no_user": 1, "no_item": 1, "no_time": 1, "return": 1},
    )


@pytest.mark.parametrize(
    "load", [str, lambda path: pd.read_json(path, lines=True), pl.read_ndjson, arrow_json.read_json]
)
def test_an_item_file_with_nested_lists(tmp_path, load):
    items = load(saved(tmp_path / "items.jsonl", ITEMS))
    assert read_labels(items, ["7", "8"]) == [("Kite", "Toys|Outdoors"), (None, None)]
