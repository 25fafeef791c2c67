import socket
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow_datasets as tfds

from shortlist.core.storage import LocalStorage
from shortlist.jobs import prepare, train
from shortlist.models.dataset import open_dataset
from shortlist.pipelines.runner import pipeline_options
from shortlist.pipelines.simulated import Shop
from tests.helpers import DAY, TINY, assert_same_weights, by_user, random_events, stored_events, write_csv

GRAPHS = ("transition", "co-interaction", "neighbours", "successors")
ROWS = random_events(users=150)


def assert_same_training_data(first, second):
    assert list(stored_events(first).items()) == list(stored_events(second).items())
    first, second = open_dataset(first), open_dataset(second)
    assert first.vocabulary.table.equals(second.vocabulary.table)
    for name in GRAPHS:
        assert (first.graph(name) != second.graph(name)).nnz == 0


def test_tfds_opens_the_dataset_and_nothing_touches_the_network(tmp_path, monkeypatch):
    calls = []
    for owner, name in ((socket.socket, "connect"), (socket.socket, "bind"), (socket, "getaddrinfo")):
        monkeypatch.setattr(owner, name, lambda *arguments, **_: calls.append(arguments))
    prepare(write_csv(tmp_path / "log.csv", ROWS), tmp_path / "dataset", split="none", shards=3)
    assert not calls

    examples = tfds.builder_from_directory(tmp_path / "dataset").as_dataset(split="train")
    found = {
        example["user_id"].decode(): example["time"].tolist() for example in examples.as_numpy_iterator()
    }
    assert found == {user: [time * 10**9 for _, time in events] for user, events in by_user(ROWS).items()}


def test_a_runner_is_always_named():
    assert pipeline_options([]).get_all_options()["runner"] == "FnApiRunner"
    assert pipeline_options(["--runner=FlinkRunner"]).get_all_options()["runner"] == "FlinkRunner"


def test_sharding_changes_no_content_even_where_a_shard_has_no_training_events(tmp_path):
    log = write_csv(tmp_path / "log.csv", random_events(users=40))
    prepare(log, tmp_path / "one", split="users")
    manifest = prepare(log, tmp_path / "many", split="users", shards=60)
    assert any(shard.users == 0 for shard in manifest.shards)
    assert_same_training_data(tmp_path / "one", tmp_path / "many")
    one, many = (open_dataset(tmp_path / name).cases("test") for name in ("one", "many"))
    assert (one.histories.tolist(), one.targets.tolist()) == (many.histories.tolist(), many.targets.tolist())
    examples = tfds.builder_from_directory(tmp_path / "many").as_dataset(split="train")
    assert sum(1 for _ in examples) == sum(shard.users for shard in manifest.shards)


@pytest.mark.parametrize("split", ["temporal", "leave-one-out", "users"])
def test_changing_held_out_events_changes_no_graph_count_or_weight(tmp_path, split):
    prepare(write_csv(tmp_path / "a.csv", ROWS), tmp_path / "a", split=split)
    training = {(user, time) for user, events in stored_events(tmp_path / "a").items() for _, time in events}
    changed = [
        (user, item if (user, time * 10**9) in training else f"i{(row * 7) % 45}", time)
        for row, (user, item, time) in enumerate(ROWS)
    ]
    assert changed != ROWS
    prepare(write_csv(tmp_path / "b.csv", changed), tmp_path / "b", split=split)
    assert_same_training_data(tmp_path / "a", tmp_path / "b")

    if split == "temporal":
        for name in "ab":
            train(tmp_path / name, tmp_path / f"run-{name}", settings=TINY | {"max_steps": 15})
        assert_same_weights(tmp_path / "run-a", tmp_path / "run-b")


def test_the_latest_training_time_precedes_the_earliest_held_out_time(job):
    manifest = open_dataset(job / "dataset").manifest
    latest = max(time for events in stored_events(job / "dataset").values() for _, time in events)
    held_out = pq.read_table(list(job.glob("dataset/cases-*")), columns=["time"])["time"].to_numpy()
    assert manifest.split == "temporal"
    assert manifest.trained_through == latest < held_out.min() == manifest.held_out_from
    assert manifest.training_events == 0.9 * manifest.kept


def test_auto_leaves_one_out_where_few_users_come_after_the_cutoff(tmp_path):
    manifest = prepare(write_csv(tmp_path / "log.csv", ROWS), tmp_path / "dataset")
    assert manifest.split == "leave-one-out"
    assert "users to score" in manifest.split_reason


def test_unknown_targets_stay_distinct_misses_and_a_cutoff_may_be_a_date(tmp_path):
    rows = [(f"u{user}", "old", "2024-01-01") for user in range(9)]
    rows += [(f"u{user}", item, "2024-02-01") for user in range(9) for item in ("new", "old", "newer", "new")]
    prepare(write_csv(tmp_path / "log.csv", rows), tmp_path / "dataset", cutoff="2024-01-15")
    cases = open_dataset(tmp_path / "dataset").cases("test")
    assert {
        (*history, "->", *targets)
        for history, targets in zip(cases.histories.tolist(), cases.targets.tolist(), strict=True)
    } == {(0, "->", -1, -1, 0)}


def test_the_vocabulary_counts_and_decays_and_never_orders_by_id(tmp_path):
    prepare(write_csv(tmp_path / "log.csv", ROWS), tmp_path / "dataset", split="none", shards=7)
    vocabulary = open_dataset(tmp_path / "dataset").vocabulary
    items, counts = zip(*Counter(item for _, item, _ in ROWS).most_common(), strict=True)
    assert (tuple(vocabulary.item_ids.to_pylist()), tuple(vocabulary.counts)) == (items, counts)
    end = max(time for _, _, time in ROWS)
    decayed = Counter()
    for user, item in {row[:2] for row in ROWS}:
        latest_three = sorted(row[2] for row in ROWS if row[:2] == (user, item))[-3:]
        decayed[item] += sum(0.5 ** ((end - time) / (3 * DAY)) for time in latest_three)
    np.testing.assert_allclose(vocabulary.recent_counts(3), [decayed[item] for item in items], rtol=1e-6)


def test_a_dataset_is_replaced_whole_and_an_interrupted_one_does_not_exist(tmp_path, monkeypatch):
    log, out = write_csv(tmp_path / "log.csv", ROWS), tmp_path / "dataset"
    prepare(log, out, shards=3)
    (out / "notes.txt").write_text("mine")
    prepare(log, out)
    assert (out / "notes.txt").read_text() == "mine"
    assert len(list(out.glob("*tfrecord*"))) == 1

    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(LocalStorage, "move", interrupted)
        with pytest.raises(KeyboardInterrupt):
            prepare(log, out, split="none")
    assert not (out / "manifest.json").exists()
    assert prepare(log, out, split="none").split == "none"
    assert not list(out.glob(".*"))


def test_the_simulated_shop_has_its_size_a_long_tail_and_drift(tmp_path):
    shop = Shop(users=2_000, items=900, events=40_000)
    events, items = map(pq.read_table, shop.write(tmp_path / "a"))
    assert events.equals(pq.read_table(shop.write(tmp_path / "b")[0]))
    assert (len(events), len(events["user_id"].unique()), len(items["title"].unique())) == (
        40_000,
        2_000,
        945,
    )

    ordered = events.sort_by("timestamp")["item_id"].to_pylist()
    counts = sorted(Counter(ordered).values(), reverse=True)
    assert sum(counts[:90]) > 0.35 * 40_000
    first_half = set(ordered[:20_000])
    assert np.mean([item not in first_half for item in ordered[-4_000:]]) > 0.08


def test_the_file_that_newcomers_try_first(real_data, tmp_path):
    folder = real_data / "ml-latest-small"
    manifest = prepare(folder / "ratings.csv", tmp_path, items=folder / "movies.csv")
    assert (manifest.split, manifest.kept, manifest.users) == ("leave-one-out", 100_836, 610)
    assert open_dataset(tmp_path).vocabulary.table["title"][0].as_py() == "Forrest Gump (1994)"


def test_a_row_dated_weeks_ahead_leaves_the_other_items_their_recent_counts(tmp_path):
    for name, rows in (("clean", ROWS), ("stray", [*ROWS, ("u1", "stray", "2024-02-01")])):
        prepare(write_csv(tmp_path / "log.csv", rows), tmp_path / name, split="none")
    clean, stray = (open_dataset(tmp_path / name).vocabulary.recent_counts(7) for name in ("clean", "stray"))
    np.testing.assert_allclose(stray, clean)


def test_a_folder_name_is_not_read_as_a_glob(tmp_path):
    log = write_csv(tmp_path / "log.csv", ROWS)
    for name in ("set1", "set?", "set?"):
        prepare(log, tmp_path / name, split="none")
    assert_same_training_data(tmp_path / "set1", tmp_path / "set?")
