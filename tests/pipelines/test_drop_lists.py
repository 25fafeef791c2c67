"""`--drop-users` and `--drop-items` apply a list as it was meant, or stop the job."""

import pytest

from shortlist.jobs import UserError, prepare
from tests.helpers import stored_events, write_csv

USERS = ["501", "502", "503", "7", "007"]


def remaining(folder, content, users=USERS, encoding="utf-8", **options):
    rows = [(user, item, 1_700_000_000 + at) for user in users for at, item in enumerate("abc")]
    (folder / "list").write_bytes(content.encode(encoding))
    log = write_csv(folder / "log.csv", rows)
    manifest = prepare(log, folder / "dataset", drop_users=folder / "list", split="none", **options)
    kept = set(stored_events(folder / "dataset"))
    assert manifest.dropped.get("listed_user", 0) == 3 * (len(users) - len(kept))
    return kept


@pytest.mark.parametrize(
    "content",
    [
        "501\n502",
        "501,502\n",
        "501; 502",
        "501.0\r\n502.0\r\n",
        "email,user_id\na@shop.example,501\nb@shop.example,502\n",
        ",user_id\n7,501\n503,502\n",
        "Erasure requests\n\nCustomer ID\tasked\n501\t7\n502\t2026-01-01\n",
        "# asked in March\n501\n502\n999\n",
        'user_id,remark\n501,"asked twice, as did\n503"\n502,\n',
        "[501, 502]",
        '{"users": ["501", "502"]}',
        '{"ticket": 7, "user_id": 501}\n{"ticket": 503, "user_id": 502}\n',
    ],
)
def test_a_list_drops_the_same_users_however_it_was_written(tmp_path, content):
    assert remaining(tmp_path, content) == {"503", "7", "007"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_list_may_be_saved_by_windows(tmp_path, encoding):
    assert remaining(tmp_path, "Zoë\r\nJOSÉ\r\n", ["Zoë", "José", "Zoe"], encoding, shards=3) == {"Zoe"}


def test_an_id_is_read_loosely_only_if_no_user_has_it_exactly(tmp_path):
    assert remaining(tmp_path, "007\n0501\n", shards=3) == {"502", "503", "7"}
    assert len(remaining(tmp_path, "501\n", ["501.0", "502.0"])) == 1


def test_a_session_is_listed_by_its_own_id(tmp_path):
    (tmp_path / "list").write_text("s1\n")
    rows = [("", "s1", "a"), ("", "s2", "a"), ("u", "s3", "b")]
    log = write_csv(tmp_path / "log.csv", rows, ["user", "visit", "item"])
    prepare(log, tmp_path / "dataset", session_col="visit", drop_users=tmp_path / "list", split="none")
    assert set(stored_events(tmp_path / "dataset")) == {"session:s2", "u"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a@shop.example\nb@shop.example\n", "unlike every user id"),
        ("501\ncust-502\n", "unlike every user id"),
        ("5.01E+02\n", "unlike every user id"),
        ("a@shop.example,501\nb@shop.example,502\n", "not as its first cell"),
        ("0,501\n1,502\n", "not as its first cell"),
        ('[{"email": "a@shop.example"}]', "which is no id"),
        ("\n".join(USERS), "No event is left"),
    ],
)
def test_a_list_that_cannot_be_applied_stops_the_job(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        remaining(tmp_path, content)
    assert not (tmp_path / "dataset").exists()
