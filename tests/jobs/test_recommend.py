"""`recommend`, and tables in memory wherever a file may be."""

import shutil
import tempfile

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq
import pytest

from shortlist import jobs
from shortlist.jobs import UserError
from shortlist.pipelines.options import PrepareArguments, PrepareOptions
from shortlist.serving.retrieval.retriever import Retriever
from tests.helpers import random_events, snapshot, write_csv

ROWS = [(user, item.removeprefix("i"), time) for user, item, time in random_events()]
TABLES = {
    "arrow": arrow_csv.read_csv,
    "pandas": lambda path: pd.read_csv(path, index_col=0).astype(
        {"category": "category"} if "items" in path.name else {"item_id": float}
    ),
    "polars": lambda path: pl.read_csv(path).with_columns(pl.nth(0).cast(pl.String).cast(pl.Categorical)),
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A log, an item file and the job of a counting model."""
    home = tmp_path_factory.mktemp("recommend")
    labels = [(k, f"Thing {k}", "ab"[k % 2]) for k in range(30)]
    items = write_csv(home / "items.csv", labels, ["item_id", "title", "category"])
    jobs.run(
        write_csv(home / "log.csv", ROWS), out=home / "job", items=items, model="neighbours", split="none"
    )
    jobs.prepare(home / "log.csv", home / "dataset", items=items, split="none")
    jobs.recommend(home / "job/releases", home / "log.csv", home / "lists.parquet", n=5)
    return home


@pytest.mark.parametrize("library", TABLES)
def test_a_table_gives_the_dataset_and_the_lists_of_its_file(home, tmp_path, library):
    log, items = (TABLES[library](home / name) for name in ("log.csv", "items.csv"))
    from_file = jobs.prepare(home / "log.csv", home / "dataset", items=home / "items.csv", split="none")
    assert (
        jobs.prepare(log, tmp_path / "dataset", items=items, split="none").fingerprint
        == from_file.fingerprint
    )
    assert jobs.recommend(home / "job/releases", log, n=5).equals(pq.read_table(home / "lists.parquet"))


def test_run_knows_a_table_by_its_content(home, tmp_path):
    log, options = pd.read_csv(home / "log.csv"), {"out": tmp_path, "model": "neighbours", "split": "none"}
    assert jobs.run(log, **options).status == "published"
    assert jobs.recommend(tmp_path / "releases", log, n=5).equals(pq.read_table(home / "lists.parquet"))
    assert jobs.run(log.copy(), **options).status == "unchanged"
    assert jobs.run(log[:-1], force=True, **options).status == "published"


def test_a_pandas_column_may_mix_numbers_and_text(home):
    log = pd.DataFrame({"user": [7, "a", "7"], "item": [1, 2, "3"]})
    assert set(jobs.recommend(home / "job/releases", log)["user_id"].to_pylist()) == {"7", "a"}


def test_every_option_has_a_type_for_python_callers():
    assert PrepareArguments.__optional_keys__ == set(PrepareOptions.model_fields)


def test_no_input_is_overwritten_under_any_name(home, tmp_path):
    releases = shutil.copytree(home / "job/releases", tmp_path / "releases")
    listed = write_csv(tmp_path / "list.csv", [("3",)], ["id"])
    (tmp_path / "link.csv").symlink_to(listed)
    before = snapshot(tmp_path)
    for option in ("blocklist", "drop_users", "drop_items"):
        with pytest.raises(UserError, match="a list of ids that this job reads"):
            jobs.recommend(releases, home / "log.csv", listed, **{option: tmp_path / "link.csv"})
    with pytest.raises(UserError, match="inside a release"):
        jobs.recommend(releases, home / "log.csv", releases / "1/vocabulary.parquet")
    assert snapshot(tmp_path) == before


def test_no_history_has_a_name_on_disk_while_the_lists_are_made(home, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    search, seen = Retriever.search, []

    def watched(*arguments):
        seen.append(list(tmp_path.rglob("*")))
        return search(*arguments)

    monkeypatch.setattr(Retriever, "search", watched)
    jobs.recommend(home / "job/releases", home / "log.csv", shards=2)
    assert seen == [[], []]


def test_a_log_of_unknown_items_is_refused_and_one_of_respelled_items_is_not(home, tmp_path):
    with pytest.raises(UserError, match=r"knows none of the log's items .*'sku-1'"):
        jobs.recommend(
            home / "job/releases", pa.table({"user": ["u"], "item": ["sku-1"]}), tmp_path / "out.csv"
        )
    assert not list(tmp_path.iterdir())
    padded, plain = (
        jobs.recommend(home / "job/releases", pa.table({"user": ["u"], "item": [item]}))
        for item in ("0012", "12")
    )
    assert padded.equals(plain)


def test_the_count_is_of_the_users_who_got_a_list(home, tmp_path, caplog):
    log = write_csv(tmp_path / "log.csv", [*(("all", k) for k in range(30)), ("some", 1)], ["user", "item"])
    assert jobs.recommend(home / "job/releases", log, tmp_path / "out.parquet", keep_seen=False) == 1
    assert set(pq.read_table(tmp_path / "out.parquet")["user_id"].to_pylist()) == {"some"}
    assert "Users with no list" in caplog.text


def test_with_beams_options_the_work_folder_is_beside_the_output_and_is_removed(home, tmp_path):
    log = arrow_csv.read_csv(home / "log.csv")
    jobs.recommend(
        home / "job/releases", log, tmp_path / "out.parquet", n=5, beam_options=["--runner=FnApiRunner"]
    )
    assert [path.name for path in tmp_path.iterdir()] == ["out.parquet"]
    assert pq.read_table(tmp_path / "out.parquet").equals(pq.read_table(home / "lists.parquet"))
