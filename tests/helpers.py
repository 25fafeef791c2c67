"""Small logs, and plain readings of what Shortlist writes."""

import csv
import sys
from pathlib import Path

import numpy as np

from shortlist.core.dataset import DatasetManifest
from shortlist.jobs import prepare
from shortlist.jobs.workflow.run_artefact import Run, RunManifest
from shortlist.models.dataset import open_dataset
from shortlist.pipelines.dataset_folder import fingerprint
from shortlist.serving.release_store import numbers, verified

SHORTLIST = str(Path(sys.executable).with_name("shortlist"))
MARKUP = """<img src=x onerror="document.title='run'"><b>Tea</b> & $x$"""
DAY = 86_400
TINY = {
    "model": "desmil",
    "dim": 16,
    "history": 6,
    "attention_width": 8,
    "batch_size": 64,
    "negatives": 32,
    "interests": 3,
}
TINY_DCREC = {"dim": 16, "layers": 1, "history": 6, "ffn_width": 24, "batch_size": 60, "negatives": 32}
TINY_JOINED = TINY_DCREC | {"model": "joined", "interests": 3, "desmil_dim": 8, "desmil_history": 4}


def write_csv(path, rows, header=("user_id", "item_id", "timestamp")):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])
    return path


def random_events(seed=0, users=60, items=30, longest=14):
    """(user, item, Unix seconds) in no order, with repeats and with several events at one time."""
    rng = np.random.default_rng(seed)
    rows = [
        (f"u{user}", f"i{int(items * rng.random() ** 2)}", 1_700_000_000 + DAY * int(rng.integers(25)))
        for user in range(users)
        for _ in range(rng.integers(1, longest))
    ]
    return [rows[index] for index in rng.permutation(len(rows))]


def dataset_of(folder, sequences, **options):
    """A dataset that trains on every one of these users' items."""
    rows = [(user, item) for user, sequence in enumerate(sequences) for item in sequence]
    prepare(
        write_csv(folder / "log.csv", rows, ("user", "item")), folder / "dataset", split="none", **options
    )
    return open_dataset(folder / "dataset")


def by_user(rows):
    """Each user's (item, time) pairs in time order, ties in row order."""
    users = {}
    for user, item, time in sorted(rows, key=lambda row: row[2]):
        users.setdefault(user, []).append((item, time))
    return users


def stored_events(path):
    """Each user's training (item id, nanoseconds) pairs, parsed from the TFRecords one by one."""
    import tensorflow as tf

    dataset, users = open_dataset(path), {}
    item_ids = dataset.vocabulary.item_ids.to_pylist()
    for record in tf.data.TFRecordDataset(dataset.record_paths).as_numpy_iterator():
        fields = tf.train.Example.FromString(record).features.feature
        items = [item_ids[index] for index in fields["item_index"].int64_list.value]
        user = fields["user_id"].bytes_list.value[0].decode()
        users[user] = list(zip(items, fields["time"].int64_list.value, strict=True))
    return users


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def best_weights(run):
    with np.load(Path(run) / "checkpoints/best.npz") as archive:
        return {name: archive[name] for name in archive if name != "progress"}


def assert_same_weights(first, second):
    first, second = best_weights(first), best_weights(second)
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)


def release_content(release):
    """The manifest, its checksums and the encoder's tensors, less timings and the graph's numbered names."""
    import tensorflow as tf

    manifest = verified(release).model_dump(exclude={"index": {"milliseconds", "exact_milliseconds"}})
    files = {
        name: value
        for name, value in manifest["checksums"].items()
        if not name.endswith(".pb") and not name.startswith("variables/")
    }
    saved = tf.train.load_checkpoint(f"{release}/variables/variables")
    tensors = {
        name: saved.get_tensor(name).tobytes()
        for name in saved.get_variable_to_shape_map()
        if "VARIABLE_VALUE" in name
    }
    assert tensors
    return manifest | {"checksums": files, "tensors": tensors}


def assert_whole(folder):
    """Whatever has a manifest under `folder`, outside unfinished work, has all its files."""
    for stage in (folder, folder / "final"):
        if DatasetManifest.marks(stage / "dataset"):
            assert DatasetManifest.load(stage / "dataset").fingerprint == fingerprint(str(stage / "dataset"))
    for run in (folder / "run", folder / "final/run", folder / "previous"):
        if RunManifest.marks(run):
            assert best_weights(run)
            assert len(Run.open(run).vocabulary)
    for number in numbers(folder / "releases"):
        verified(folder / "releases" / str(number))
