import numpy as np
import pytest
import tensorflow as tf

from shortlist.core import dataset as core_dataset
from shortlist.jobs import prepare
from shortlist.models.dataset import graph_tensor, open_dataset
from shortlist.pipelines.stages import graphs
from tests.helpers import random_events, stored_events, write_csv


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A dataset whose graphs took several partitions and ranges, and its training sequences."""
    folder = tmp_path_factory.mktemp("graphs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(graphs, "_RANGE_EVENTS", 700)
        log = write_csv(folder / "log.csv", random_events(users=200, items=150, longest=40))
        prepare(log, folder / "dataset", shards=4)
    dataset = open_dataset(folder / "dataset")
    assert dataset.manifest.graph_shards > 2
    users = stored_events(folder / "dataset").values()
    return dataset, [dataset.vocabulary.lookup(item for item, _ in events) for events in users]


def dense(dataset, name):
    return tf.sparse.to_dense(graph_tensor(dataset, name)).numpy()


def assert_keeps_the_strongest(found, counts, strength, kept):
    assert (counts > 0).sum(axis=1).max() > kept
    np.testing.assert_allclose(found, counts * (found > 0), rtol=1e-6)
    np.testing.assert_array_equal((found > 0).sum(axis=1), np.minimum((counts > 0).sum(axis=1), kept))
    weakest_kept = np.where(found > 0, strength, np.inf).min(axis=1)
    assert (weakest_kept * (1 + 1e-6) >= np.where(found > 0, 0, strength).max(axis=1)).all()


def test_successors_count_adjacent_pairs_forwards_and_transition_both_ways(built):
    dataset, sequences = built
    expected = np.zeros((dataset.manifest.items,) * 2)
    for items in sequences:
        np.add.at(expected, (items[:-1], items[1:]), 1)
    strength = expected * np.bincount(np.concatenate(sequences)) ** -0.4
    assert_keeps_the_strongest(dense(dataset, "successors"), expected, strength, graphs.NEIGHBOURS_KEPT)
    np.fill_diagonal(expected, 0)
    np.testing.assert_array_equal(dense(dataset, "transition"), expected + expected.T)


def test_co_interaction_keeps_the_raw_counts_of_the_highest_cosines(built):
    dataset, sequences = built
    adopted = np.array([np.isin(range(dataset.manifest.items), items) for items in sequences], float)
    counts = adopted.T @ adopted
    norms = np.sqrt(np.diag(counts))
    np.fill_diagonal(counts, 0)
    assert_keeps_the_strongest(dense(dataset, "co-interaction"), counts, counts / np.outer(norms, norms), 16)


def test_neighbours_decay_with_distance_and_count_a_fifth_backwards(built):
    dataset, sequences = built
    counts = np.zeros((dataset.manifest.items,) * 2)
    for items in sequences:
        for at, item in enumerate(items):
            for distance, later in enumerate(items[at + 1 : at + 11], 1):
                counts[item, later] += 0.85**distance
    counts += 0.2 * counts.T
    strength = counts * np.bincount(np.concatenate(sequences)) ** -0.4
    assert_keeps_the_strongest(dense(dataset, "neighbours"), counts, strength, graphs.NEIGHBOURS_KEPT)


def test_a_bot_pairs_only_its_latest_events(tmp_path):
    log = write_csv(tmp_path / "log.csv", [("bot", f"i{at}", at + 1) for at in range(20_000)])
    prepare(log, tmp_path / "dataset", split="none")
    paired = np.flatnonzero(np.diff(open_dataset(tmp_path / "dataset").graph("co-interaction").indptr))
    assert paired.tolist() == list(range(19_800, 20_000))


def test_a_thinned_graph_keeps_each_items_strongest_edges(built, monkeypatch):
    dataset, _ = built
    monkeypatch.setattr(core_dataset, "_THIN_EDGES", 0)
    counts = dense(dataset, "transition")
    assert_keeps_the_strongest(
        dataset.graph("transition", thin=True).toarray(), counts, counts * dataset.vocabulary.counts**-0.5, 8
    )
