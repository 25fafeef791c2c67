import bz2
import json
import lzma
import os
import subprocess

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

from shortlist.jobs import UserError, prepare
from tests.helpers import SHORTLIST, stored_events, write_csv
from tests.pipelines.test_reading import CLEAN, EXPECTED, LINES, ROWS, prepared

BODY = "\n".join(LINES)
OBJECTS = [{"asin": item, "reviewerID": user, "unixReviewTime": time} for user, item, time in ROWS]
FILES = {
    "log.csv.bz2": (bz2.compress(CLEAN.encode()), {}),
    "log.csv.xz": (lzma.compress(CLEAN.encode()), {}),
    "log.tsv.zst": (pa.compress(CLEAN.replace(",", "\t").encode(), "zstd", asbytes=True), {}),
    "bare.csv": (f"\ufeff{BODY}".encode(), {"columns": "user, item, time"}),
    "ratings.dat": (f"\ufeff{BODY}".replace(",", "::").encode(), {"columns": ["user", "item", "time"]}),
    "spaced.txt": (CLEAN.replace(",", "   ").encode(), {"separator": "space"}),
    "carets.txt": (CLEAN.replace(",", "^").encode(), {"separator": "^"}),
    "log.jsonl": (
        "\r\n".join(
            json.dumps(row | {"style": [{}, "x"][at % 2]}) for at, row in enumerate(OBJECTS)
        ).encode(),
        {},
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_reads_like_the_csv(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name][0])
    assert prepared(tmp_path, tmp_path / name, **FILES[name][1]) == EXPECTED


def test_a_line_may_be_a_user_and_their_items(tmp_path):
    (tmp_path / "log.txt").write_text("a 007 7  007\n\nnobody\nb\tx \n")
    found = prepared(tmp_path, tmp_path / "log.txt", format="sequences")
    assert found == {"a": [("007", 0), ("7", 1), ("007", 2)], "b": [("x", 0)]}


def test_json_ids_stay_as_written(tmp_path):
    rows = [{"user": 2**53 + 1, "item": "2024-03-31"}, {"item": "x"}, {"user": 2**53, "item": "2024-04-01"}]
    (tmp_path / "log.json").write_text("\n".join(map(json.dumps, rows)))
    found = prepared(tmp_path, tmp_path / "log.json")
    assert found == {str(2**53 + 1): [("2024-03-31", 0)], str(2**53): [("2024-04-01", 0)]}


def test_a_folder_is_its_shards_without_their_writers_markers(tmp_path):
    for folder in ("day=1", "day=2", "_temporary"):
        (tmp_path / "_logs [1]" / folder).mkdir(parents=True)
    for name, rows in {
        "day=1/a.csv": ROWS[:30],
        "day=2/a.csv": ROWS[30:],
        "_temporary/a.csv": ROWS,
        ".a.crc": ROWS,
    }.items():
        write_csv(tmp_path / "_logs [1]" / name, rows)
    (tmp_path / "_logs [1]/day=2/empty.csv").touch()
    assert prepared(tmp_path, tmp_path / "_logs [1]") == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("log.csv", BODY, "--columns"),
        ("log.json", json.dumps(OBJECTS[0]) + "\n{oops}\n", "line 2 .* no JSON object"),
        ("log.dat", CLEAN.replace(",", "::") + "u::i", "does not have 3 cells"),
        ("log.tar.gz", CLEAN, "unpack it"),
        ("log.parquet", CLEAN, "cannot be read"),
        ("log.csv", "user,item,date\nu,i,01/02/2024", "order is ambiguous"),
    ],
)
def test_what_cannot_be_known_is_never_guessed(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=cause):
        prepared(tmp_path, tmp_path / name)


def test_movielens_is_read_from_what_tfds_has_stored(tmp_path):
    folder = tmp_path / "tfds/movielens/100k-ratings" / str(tfds.builder_cls("movielens").VERSION)
    folder.mkdir(parents=True)
    features = tfds.builder("movielens/100k-ratings", data_dir=tmp_path / "tfds", try_gcs=False).info.features
    with tf.io.TFRecordWriter(str(folder / "movielens-train.tfrecord-00000-of-00001")) as writer:
        for user, item, time in ROWS:
            blank = {name: "" if name.endswith(("text", "title", "code")) else 0 for name in features}
            row = {"user_id": user, "movie_id": item, "timestamp": time, "movie_genres": np.zeros(1, int)}
            writer.write(features.serialize_example(blank | row))
    tfds.folder_dataset.write_metadata(data_dir=folder, features=features, check_data=False)

    command = [
        SHORTLIST,
        "prepare",
        "tfds:movielens/100k-ratings",
        "--split",
        "none",
        "--out",
        tmp_path / "dataset",
    ]
    subprocess.run(command, check=True, env=os.environ | {"TFDS_DATA_DIR": str(tmp_path / "tfds")})
    assert stored_events(tmp_path / "dataset") == EXPECTED


PUBLISHED = {
    "formats/movielens-u.data": {"columns": "user,item,rating,time"},
    "formats/recbole.inter": {},
    "formats/taobao-UserBehavior.csv": {"columns": "user,item,category,behaviour,time"},
    "formats/diginetica-views.csv": {"session_col": "session_id", "null_values": "NA"},
    "formats/yoochoose-clicks.dat": {"columns": "user,time,item,category"},
    "formats/amazon-ratings.csv": {"columns": "item,user,rating,time"},
    "formats/amazon-reviews.json.gz": {},
    "movietweetings/ratings.dat": {"columns": "user,item,rating,time"},
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_file_as_its_publisher_ships_it_loses_no_row(real_data, tmp_path, name):
    manifest = prepare(real_data / name, tmp_path / "dataset", split="none", **PUBLISHED[name])
    lines = pa.input_stream(real_data / name).read().splitlines()
    assert manifest.kept == len(lines) - name.endswith(("inter", "views.csv"))
    assert 1997 <= np.datetime64(manifest.trained_through, "ns").astype("M8[Y]").item().year <= 2018
