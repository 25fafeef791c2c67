"""Small versions of `python -m benchmarks.nightly`, and the ways in which a job folder goes wrong."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from benchmarks.faulty_logs import (
    DAY,
    FAULTS,
    YEAR_2099,
    as_floats,
    copied,
    crawler,
    crowd,
    dated,
    flood,
    in_new_rows,
    rare_items,
    with_rows,
)
from shortlist import jobs
from shortlist.pipelines import prepare
from shortlist.pipelines.simulated import Shop
from shortlist.pipelines.stages.cleaning import rules
from shortlist.serving.release import load_release
from tests.helpers import snapshot

EVENTS = 30_000


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    shop = Shop(users=2_000, items=720, events=EVENTS).write(tmp_path_factory.mktemp("shop"))
    return pq.read_table(shop[0]).sort_by("timestamp")


def until(events, share):
    return events[: round(share * EVENTS)]


def end_of(events, share):
    return until(events, share)["timestamp"][-1].as_py()


def night(log, out, **options):
    return jobs.run(log, out=out, model="neighbours", **options)


def failed(outcome):
    return {check.name: check.finding for check in outcome.gate.checks if not check.passed}


@pytest.fixture(scope="module")
def first_night(events, tmp_path_factory):
    return night(until(events, 0.9), tmp_path_factory.mktemp("first")).release.parents[1]


@pytest.fixture
def out(first_night, tmp_path):
    return shutil.copytree(first_night, tmp_path / "job")


def test_a_long_log_that_lacks_only_its_last_day_is_refused(events, out):
    log = until(events, 0.9)
    shorter = log.filter(pc.field("timestamp") < (end_of(events, 0.9) // DAY - 1) * DAY)
    assert len(shorter) > 0.99 * len(log)
    assert set(failed(night(shorter, out))) == {"span"}


def one_item_crowd(log, after):
    users = [f"script-{number}" for number in range(3_000)]
    return with_rows(log, users, np.resize(rare_items(log, 1), 3_000), np.full(3_000, after + 1))


def a_month_missing(log, after):
    return log.filter(
        (pc.field("timestamp") < after - 100 * DAY) | (pc.field("timestamp") > after - 40 * DAY)
    )


@pytest.mark.parametrize(
    ("check", "damage"),
    [
        ("ids", FAULTS["new item ids in the other case"]),
        ("ids", in_new_rows("item_id", lambda ids: pc.replace_substring(ids, "-", "_"))),
        ("new_items", in_new_rows("item_id", lambda ids: pc.replace_substring(ids, "sku", "product"))),
        ("new_items", lambda log, after: crawler(log, after, 700)),
        ("returning_users", FAULTS["new user ids in the other case"]),
        ("user_ids", FAULTS["new user ids in the other case"]),
        ("user_ids", lambda log, after: FAULTS["new user ids in the other case"](log[:27_010], after)),
        ("usable_rows", FAULTS["new rows with no user"]),
        ("usable_rows", FAULTS["new rows dated 1970"]),
        ("span", FAULTS["only the oldest quarter"]),
        ("volume", a_month_missing),
        ("volume", lambda log, after: log.filter(pc.field("timestamp") > after - 100 * DAY)),
        ("repeats", copied(7 * DAY)),
        (
            "catalogue",
            lambda log, _: log.filter(pc.invert(pc.match_substring_regex(log["item_id"], "[048]$"))),
        ),
        ("concentration", one_item_crowd),
    ],
)
def test_a_faulty_log_is_refused_before_any_training(events, out, check, damage):
    before = snapshot(out)
    outcome = night(damage(until(events, 0.96), end_of(events, 0.9)), out)
    assert outcome.status == "refused"
    assert "; " in failed(outcome)[check]
    assert snapshot(out) == before


def test_a_few_ids_like_floats_are_refused_by_example_unless_forced(events, tmp_path):
    numeric = events.set_column(1, "item_id", pc.replace_substring(events["item_id"], "sku-", ""))
    night(until(numeric, 0.9), tmp_path)
    log = in_new_rows("item_id", as_floats)(numeric[:27_001], end_of(events, 0.9))
    phantom = log["item_id"][-1].as_py()
    assert f"'{phantom}' beside '{phantom[:-2]}'" in failed(night(log, tmp_path))["ids"]
    assert night(log, tmp_path, force=True).status == "published"
    assert night(until(numeric, 0.91), tmp_path).status == "published"


def test_a_flood_does_not_hide_a_scrambled_log(events, out):
    outcome = night(FAULTS["that user, and the items scrambled"](events, end_of(events, 0.9)), out)
    assert (outcome.status, outcome.gate.compared) == ("refused", True)


@pytest.mark.parametrize("junk", [crawler, flood, crowd, copied(0), dated(YEAR_2099)])
def test_a_live_release_of_junk_neither_blocks_nor_blinds_a_clean_night(events, tmp_path, monkeypatch, junk):
    with monkeypatch.context() as uncleaned:
        uncleaned.setattr(rules, "_RULES", {})
        uncleaned.setattr("shortlist.jobs.workflow.nightly_log.NightlyLog.profile", lambda _: None)
        night(junk(until(events, 0.9), end_of(events, 0.85)), tmp_path)
    outcome = night(events, tmp_path)
    assert (outcome.status, outcome.gate.compared, outcome.warm_start) == ("published", True, False)
    release = load_release(tmp_path / "releases")
    assert release.manifest.trained_through.startswith("2024-12-30")
    assert release.vocabulary.counts.sum() == EVENTS


def test_a_launch_that_draws_the_known_users_is_published(events, out):
    users = np.repeat(events["user_id"].unique()[:300].to_pylist(), 2)
    times = end_of(events, 0.9) + 1 + np.arange(len(users))
    outcome = night(with_rows(until(events, 0.93), users, ["console", "game"] * 300, times), out)
    assert outcome.status == "published"


def test_a_fad_that_popularity_predicts_best_is_published_and_mixed_up_items_are_not(events, out):
    after, rng = end_of(events, 0.9), np.random.default_rng(0)
    mixed = in_new_rows("item_id", lambda ids: ids.take(rng.permutation(len(ids))))(events, after)
    assert failed(night(mixed, out)).keys() == {"popular", "histories"}

    best_sellers = pa.array(rng.choice(rare_items(events, EVENTS)[-50:], EVENTS))
    fad = in_new_rows("item_id", lambda ids: pc.if_else(rng.random(EVENTS) < 0.6, best_sellers, ids))
    outcome = night(fad(events, after), out)
    assert outcome.evaluation.gains["popular"].figure("recall@50").high < 0
    assert outcome.status == "published"


def test_a_sliding_window_continues_from_the_live_release(events, out):
    outcome = night(events[3_000:], out)
    assert (outcome.status, outcome.warm_start) == ("published", True)


def test_quiet_nights_gather_their_test_users_until_recall_can_be_compared(events, out):
    report = (out / "report.html").read_bytes()
    outcomes = [night(until(events, share), out, keep_releases=2) for share in (0.905, 0.91, 0.915, 0.93)]
    assert [(outcome.status, outcome.gate.compared) for outcome in outcomes] == [
        *[("published", False)] * 3,
        ("published", True),
    ]
    evaluation = outcomes[-1].evaluation
    assert evaluation.users >= 250
    assert not evaluation.protocol.may_have_seen_held_out
    assert (out / "report.html").read_bytes() != report
    assert not (out / "reference").exists()


def test_the_log_is_read_once_and_leaves_no_spill(events, out, monkeypatch, caplog):
    caplog.set_level("INFO", "shortlist")
    calls, ingest = [], prepare.ingest
    monkeypatch.setattr(prepare, "ingest", lambda *arguments: calls.append(1) or ingest(*arguments))
    assert night(until(events, 0.901), out, fresh=True).status == "published"
    assert len(calls) == caplog.text.count("Rows: ") == 1
    assert not list(out.rglob(".staging-*"))


def test_a_linked_release_and_run_are_replaced_and_their_targets_kept(events, out, tmp_path):
    for name, link in (("release", out / "releases/1"), ("run", out / "final/run")):
        link.rename(tmp_path / name)
        link.symlink_to(Path("../..", name))
    before = snapshot(tmp_path / "release"), snapshot(tmp_path / "run")
    for share in (0.901, 0.902):
        outcome = night(until(events, share), out, keep_releases=2)
        assert (outcome.status, outcome.warm_start) == ("published", True)
    assert not (out / "releases/1").is_symlink()
    assert (snapshot(tmp_path / "release"), snapshot(tmp_path / "run")) == before


def test_a_job_inside_its_logs_folder_does_not_read_its_own_output(events, tmp_path):
    pq.write_table(until(events, 0.2), tmp_path / "log.parquet")
    assert [night(tmp_path, tmp_path / "job").status for _ in range(2)] == ["published", "unchanged"]


def test_a_users_file_in_the_simulated_folder_is_not_overwritten(tmp_path):
    (tmp_path / "simulated").mkdir()
    pq.write_table(pa.table({"mine": [1]}), tmp_path / "simulated/events.parquet")
    before = snapshot(tmp_path)
    with pytest.raises(jobs.UserError, match="not the simulated shop's"):
        night((), tmp_path)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("pattern", ["cases-test-*", "graph-neighbours-*", "vocabulary.parquet"])
def test_an_emptied_dataset_file_is_named(out, pattern):
    [path] = (out / "dataset").glob(pattern)
    path.write_bytes(b"")
    with pytest.raises(jobs.UserError, match=f"{path.name} is missing or damaged"):
        jobs.evaluate(out / "run")
