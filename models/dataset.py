"""A dataset as TensorFlow reads it, from a path or a URL."""

import os

import numpy as np
import tensorflow as tf

from shortlist.core.arrays import Ints
from shortlist.core.dataset import Dataset, Graph
from shortlist.core.environment import tensorflow_files
from shortlist.core.histories import Histories
from shortlist.core.ragged import Ragged


def _read(path: str) -> bytes:
    with tensorflow_files(), tf.io.gfile.GFile(path, "rb") as file:
        return bytes(file.read())


def open_dataset(path: str | os.PathLike[str]) -> Dataset:
    """Opens a dataset that `prepare` wrote.

    Args:
        path: Its folder, or a URL that TensorFlow can read, such as `gs://bucket/dataset`.

    Example:
        >>> dataset = open_dataset("out/demo/dataset")
        >>> dataset.manifest.items, dataset.vocabulary.item_ids[0]
    """
    path = os.fspath(path)
    return Dataset(path if "://" in path else os.path.abspath(path), _read)


def graph_tensor(dataset: Dataset, graph: Graph) -> tf.SparseTensor:
    """One of a dataset's item graphs, as a sparse tensor [items, items] of raw counts in row-major order.

    Args:
        dataset: From `open_dataset`.
        graph: "transition", "co-interaction", "neighbours" or "successors".

    Example:
        >>> degrees = tf.sparse.reduce_sum(graph_tensor(dataset, "transition"), axis=1)
    """
    edges = dataset.graph(graph).tocoo()
    return tf.SparseTensor(np.column_stack(edges.coords).astype(np.int64), edges.data, edges.shape)


def without_autotuning(elements: tf.data.Dataset) -> tf.data.Dataset:
    """With autotuning, freeing an iterator waits for a thread that may sleep for up to a minute."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return elements.with_options(options)


def read_shard(path: str) -> tuple[Ragged, Ints]:
    """Each user's item indices, and the time of each of those events."""
    features = dict.fromkeys(("item_index", "time"), tf.io.RaggedFeature(tf.int64))
    with tf.device("CPU"):
        records = tf.data.TFRecordDataset(path, buffer_size=1 << 22).batch(2**31 - 1, name="whole_shard")
        users = tf.io.parse_example(next(iter(without_autotuning(records))), features)
    items = users["item_index"]
    return Ragged(items.values.numpy(), items.row_splits.numpy()), users["time"].values.numpy()


def training_histories(dataset: Dataset, users: int) -> Histories:
    """The training events of the first `users`, who are a fair sample: users are in the order of a hash."""
    records = next(iter(without_autotuning(tf.data.TFRecordDataset(dataset.record_paths).batch(users))))
    items = tf.io.parse_example(records, {"item_index": tf.io.RaggedFeature(tf.int64)})["item_index"]
    return Histories(items.values.numpy().astype(np.int32), items.row_splits.numpy().astype(np.int64))
