"""A log with junk in it gives the clean log's events, and real behaviour is left alone."""

import tempfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from benchmarks.faulty_logs import DAY, YEAR_2099, copied, crowd, dated, flood, rare_items, with_rows
from shortlist.jobs import prepare
from shortlist.models.dataset import open_dataset
from shortlist.pipelines.inputs import Inputs
from shortlist.pipelines.options import PrepareOptions
from shortlist.pipelines.prepare import read_log
from shortlist.pipelines.runner import Passes
from shortlist.pipelines.stages.sequences import Sequences

DECEMBER = 1_733_011_200
"""The simulated shop's last month starts here."""


@pytest.fixture(scope="module")
def clean(shop):
    return pq.read_table(shop[0])


def read(source, **options):
    """What is dropped, and the sorted (user, item, time) of what is kept."""
    checked = PrepareOptions.from_user(options)
    with tempfile.TemporaryDirectory() as work:
        if isinstance(source, pa.Table):
            pq.write_table(source, f"{work}/log.parquet")
            source = f"{work}/log.parquet"
        log, _ = read_log(Passes(work), Inputs.find([str(source)], checked), checked)
        events = [
            event
            for part in map(Sequences.load, log.partitions)
            for event in zip(
                part.user_ids.take(part.items.rows).to_pylist(),
                part.item_ids.take(part.items.values).to_pylist(),
                part.times.tolist(),
                strict=True,
            )
        ]
    assert log.kept == len(events)
    return log.dropped, sorted(events)


def events_of(log):
    return sorted(
        (user, item, second * 10**9) for user, item, second in zip(*log.to_pydict().values(), strict=True)
    )


def again(log, part, seconds=0):
    return with_rows(log, part["user_id"], part["item_id"], pc.add(part["timestamp"], seconds))


def december(log):
    return log.filter(pc.field("timestamp") > DECEMBER + DAY // 2)


def many_floods(log, after):
    """Over 1% of the users, so that the 99th percentile is a flood's."""
    rows = np.arange(40 * 3_000)
    return with_rows(log, (rows % 40).astype(str), log["item_id"].take(rows % len(log)), after + rows)


JUNK = {
    "many floods": (many_floods, "flooding_user"),
    "a flood": (flood, "flooding_user"),
    "a small flood": (lambda log, after: flood(log, after, 1_500), "flooding_user"),
    "a crowd": (crowd, "scripted_user"),
    "a small crowd": (lambda log, after: crowd(log, after, 150), "scripted_user"),
    "twice": (copied(0), "copied_event"),
    "three times": (lambda log, _: pa.concat_tables([log] * 3), "copied_event"),
    "an hour later": (copied(3_600), "copied_event"),
    "a day later": (copied(DAY), "copied_event"),
    "the last month twice": (lambda log, _: again(log, december(log)), "copied_event"),
    "the last month, hours later": (lambda log, _: again(log, december(log), 19_800), "copied_event"),
    "2099": (dated(YEAR_2099), "impossible_time"),
    "2099, for a fifth of the rows": (dated(YEAR_2099, 4_000), "impossible_time"),
    "1970": (dated(0), "impossible_time"),
    "a month after the rest": (dated(DECEMBER + 60 * DAY), "impossible_time"),
    "a year after the rest": (dated(DECEMBER + 400 * DAY), "impossible_time"),
}


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("name", JUNK)
def test_junk_is_set_aside_and_counted_under_any_sharding(clean, name, shards):
    damage, reason = JUNK[name]
    log = damage(clean, DECEMBER)
    assert read(log, shards=shards) == ({reason: len(log) - len(clean)}, events_of(clean))


def test_several_faults_at_once_give_the_clean_logs_dataset(clean, tmp_path):
    log = dated(YEAR_2099)(crowd(flood(copied(3_600)(clean, 0), DECEMBER), DECEMBER), 0)
    expected, found = prepare(clean, tmp_path / "clean"), prepare(log, tmp_path / "junk")
    assert (found.fingerprint, found.trained_through) == (expected.fingerprint, expected.trained_through)
    assert (found.rows, found.kept) == (len(log), len(clean))


def test_a_copy_of_some_users_is_set_aside(clean):
    dropped, _ = read(again(clean, part := clean[:5_000], 3_600))
    # A user with very few events shows no sign of having been copied.
    assert 0.95 * len(part) < dropped["copied_event"] <= len(part)


def test_rows_that_the_original_had_twice_survive_its_copy(clean):
    original = again(clean, clean.take(np.arange(0, len(clean), 30)))
    assert read(original) == ({}, events_of(original))
    for seconds in (0, 3_600):
        assert read(again(original, original, seconds))[1] == events_of(original)


@pytest.mark.parametrize("repeat", [np.tile, np.repeat])
def test_a_copied_log_with_no_times_is_read_once(clean, repeat):
    log = clean.drop_columns("timestamp")
    assert read(log.take(repeat(np.arange(len(log)), 2))) == ({"copied_event": len(log)}, read(log)[1])


def test_a_row_dated_next_week_is_set_aside_from_a_log_that_runs_until_now(clean):
    now = int(time.time())
    log = clean.set_column(
        2, "timestamp", pc.add(clean["timestamp"], now - pc.max(clean["timestamp"]).as_py())
    )
    assert read(dated(now + 7 * DAY)(log, 0)) == ({"impossible_time": 21}, events_of(log))


def test_a_stuck_client_keeps_only_a_usual_number_of_repeats(clean):
    dropped, _ = read(flood(clean, DECEMBER, 900))
    assert 880 < dropped["excess_repeat"] <= 897


def test_repeats_too_few_to_set_aside_do_not_make_an_item_popular(clean, tmp_path):
    [item], end = rare_items(clean, 1), pc.max(clean["timestamp"]).as_py()
    recent = []
    for name, log in (
        ("clean", clean),
        ("burst", with_rows(clean, ["fan"] * 40, [item] * 40, end - DAY // 4 * np.arange(40))),
    ):
        assert not prepare(log, tmp_path / name, split="none").dropped
        vocabulary = open_dataset(tmp_path / name).vocabulary
        recent.append(vocabulary.recent_counts(7)[vocabulary.lookup([item])[0]])
    assert recent[1] - recent[0] == pytest.approx(3, abs=0.1)


def test_daily_orders_planted_clusters_and_a_steep_catalogue_are_real():
    rng, user = np.random.default_rng(0), np.arange(6_000) // 10
    times = DECEMBER + rng.integers(20 * DAY, size=len(user))
    for items, seconds in (
        (user % 7, DECEMBER + np.arange(len(user)) % 10 * DAY),
        (user % 40 * 10 + rng.integers(10, size=len(user)), times),
        (rng.zipf(1.7, len(user)) % 5_000, times),
    ):
        assert not read(pa.table({"user": user, "item": items, "time": seconds}))[0]


def test_a_days_plays_of_a_song_are_no_copies_though_they_share_a_date():
    rng = np.random.default_rng(0)
    plays = {"user": 300, "item": 500, "time": 20}
    plays = pa.table({name: rng.integers(count, size=3_000) for name, count in plays.items()})
    plays = plays.set_column(2, "time", pc.add(pc.multiply(plays["time"], DAY), DECEMBER))
    assert not read(plays.take(np.repeat(np.arange(3_000), rng.geometric(0.3, 3_000))))[0]


def test_exports_that_each_cover_the_last_week_are_read_once(clean):
    ends = DECEMBER + DAY * np.arange(-10, 30)
    time = pc.field("timestamp")
    log = clean.filter((time >= ends[0] - 7 * DAY) & (time < ends[-1]))
    exports = [log.filter((time >= end - 7 * DAY) & (time < end)) for end in ends]
    assert read(pa.concat_tables(exports))[1] == events_of(log)


def test_the_first_day_after_a_months_closure_is_real(clean):
    time = pc.field("timestamp")
    log = clean.filter((time < DECEMBER - 25 * DAY) | ((time >= DECEMBER) & (time < DECEMBER + DAY)))
    assert not read(log)[0]


def test_a_launch_that_draws_newcomers_and_regulars_is_real(clean):
    regulars = clean["user_id"].unique()[:300].to_pylist()
    users = np.repeat([*regulars, *(f"newcomer-{number}" for number in range(300))], 3)
    items = np.resize(["console", "game", "controller"], len(users))
    assert not read(with_rows(clean, users, items, DECEMBER + np.arange(len(users))))[0]


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("beauty-timed/events.csv.gz", {}),
        ("retailrocket/events.csv.gz", {}),
        ("deskdrop/events.csv.gz", {}),
        ("tafeng/events.csv.gz", {"time_col": "basket", "time_unit": "s"}),
        ("online-retail/invoices.csv.gz", {"session_col": "InvoiceNo", "where": "Quantity>0"}),
    ],
)
def test_real_logs_lose_nothing(real_data, path, options):
    assert read(real_data / path, **options)[0].keys() <= {"failed_where", "return"}
