"""A job folder goes on leaving out the users that it was told to erase, and keeps no id of theirs."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from shortlist import jobs
from shortlist.pipelines.simulated import Shop
from tests.helpers import stored_events

ERASED = "erase-me-0042"


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    log = Shop(users=1_000, items=360, events=12_000).write(tmp_path_factory.mktemp("shop"))[0]
    table = pq.read_table(log).sort_by("timestamp")
    first = table["user_id"][0]
    return table.set_column(
        0, "user_id", pc.if_else(pc.equal(table["user_id"], first), ERASED, table["user_id"])
    )


@pytest.fixture
def night(events, tmp_path):
    def run(share, listed=None, log=events):
        options = {}
        if listed is not None:
            (tmp_path / "list").write_text(listed)
            options["drop_users"] = tmp_path / "list"
        return jobs.run(log[: round(share * len(log))], out=tmp_path / "job", model="neighbours", **options)

    return run


def files_that_hold(folder, text):
    def content(path):
        return (
            str(pq.read_table(path).to_pydict()).encode() if path.suffix == ".parquet" else path.read_bytes()
        )

    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in content(path)]


def test_an_erased_user_stays_out_when_the_list_is_left_off_or_replaced(night, tmp_path):
    job = tmp_path / "job"
    night(0.9)
    assert files_that_hold(job, ERASED)
    outcome = night(0.9, ERASED)
    assert (outcome.status, outcome.warm_start, files_that_hold(job, ERASED)) == ("published", False, [])

    assert night(0.9).status == "unchanged"
    outcome = night(0.95)
    assert (outcome.status, outcome.warm_start, files_that_hold(job, ERASED)) == ("published", True, [])

    assert "shopper-7" in stored_events(job / "final/dataset")
    night(1, "shopper-7")
    assert not {"shopper-7", ERASED} & set(stored_events(job / "final/dataset"))


def test_the_events_go_even_if_the_gate_refuses_and_even_from_a_linked_dataset(night, tmp_path):
    night(1)
    (tmp_path / "job/final/dataset").rename(tmp_path / "elsewhere")
    (tmp_path / "job/final/dataset").symlink_to(tmp_path / "elsewhere")
    jobs.report(tmp_path / "job/run")
    assert night(0.3, ERASED).status == "refused"
    assert not list(tmp_path.rglob("*.html"))
    assert files_that_hold(tmp_path / "job", ERASED) == files_that_hold(tmp_path / "elsewhere", ERASED) == []
    assert night(1).status == "published"
    assert ERASED not in stored_events(tmp_path / "job/final/dataset")


def test_a_user_with_a_similar_id_is_kept_once_the_erased_one_has_left_the_log(night, events, tmp_path):
    twin = events.filter(pc.equal(events["user_id"], ERASED))
    twin = twin.set_column(0, "user_id", pa.array([ERASED.upper()] * len(twin), twin["user_id"].type))
    log = pa.concat_tables([twin, events])
    night(0.9, ERASED, log)
    night(1, ERASED, log.filter(pc.not_equal(log["user_id"], ERASED)))
    assert ERASED.upper() in stored_events(tmp_path / "job/final/dataset")


def test_a_folder_that_has_lost_its_record_asks_for_the_list(night, tmp_path):
    night(0.9, ERASED)
    record = tmp_path / "job/erased.json"
    record.write_text(record.read_text()[:50])
    with pytest.raises(jobs.UserError, match="is damaged"):
        night(1)
    record.unlink()
    with pytest.raises(jobs.UserError, match="give --drop-users once more"):
        night(1)
    assert night(1, "").status == "published"
    assert ERASED in stored_events(tmp_path / "job/final/dataset")
