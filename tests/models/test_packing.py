from collections import Counter

import numpy as np
import pytest

from shortlist.jobs import prepare
from shortlist.models.dataset import open_dataset
from shortlist.models.dcrec.config import DCRecConfig
from shortlist.models.dcrec.packing import PackedSampler
from shortlist.models.dcrec.propagation import item_graphs
from shortlist.models.inputs.data import PreparedData
from shortlist.models.training import row_optimizers as rows
from tests.helpers import dataset_of, write_csv
from tests.models import dcrec_oracles as oracles


def batches(dataset, count, first_step=0, **settings):
    data, config = PreparedData(dataset), DCRecConfig(negatives=64, **settings)
    sampler = PackedSampler(data, config, item_graphs(data, config.co_neighbours))
    return list(sampler.batches(first_step).take(count).as_numpy_iterator())


@pytest.fixture(scope="module")
def baskets(tmp_path_factory):
    """A dataset in which each item is one event, named `user place moment`, and the events in order."""
    folder, rng = tmp_path_factory.mktemp("packing"), np.random.default_rng(0)
    events = [
        (user, place, moment)
        for user in range(40)
        for place, moment in enumerate(np.cumsum(rng.random(rng.integers(1, 14)) < 0.7))
    ]
    log = [(event[0], " ".join(map(str, event)), 1_700_000_000 + event[2]) for event in events]
    prepare(write_csv(folder / "log.csv", log), folder / "dataset", split="none", shards=2)
    return open_dataset(folder / "dataset"), events


@pytest.mark.parametrize("small_table", [0, 1_000])
def test_every_position_has_its_own_users_past_and_a_target_from_the_next_moment(
    baskets, small_table, monkeypatch
):
    monkeypatch.setattr(rows, "SMALL_TABLE", small_table)
    (dataset, events), inputs, targets = baskets, Counter(), set()
    named = np.array([name.split() for name in dataset.vocabulary.item_ids.to_pylist()], int)
    for batch in batches(dataset, 200, history=5, batch_size=18):
        assert batch.history.shape == (4, 5)
        history, target = named[batch.rows[batch.history]], named[batch.rows[batch.target]].reshape(4, 5, 3)
        np.testing.assert_array_equal(target[..., [0, 2]], history[..., [0, 2]] + [0, 1])
        follows = (np.diff(history[..., :2], axis=1) == [0, 1]).all(axis=2)
        np.testing.assert_array_equal(batch.position[:, 1:], np.where(follows, batch.position[:, :-1] + 1, 0))
        assert not batch.position[:, 0].any()
        inputs.update(map(tuple, history.reshape(-1, 3)))
        targets.update(map(tuple, target.reshape(-1, 3)))
    moments = {(user, moment) for user, _, moment in events}
    assert set(inputs) == {event for event in events if (event[0], event[2] + 1) in moments}
    assert targets == {event for event in events if (event[0], event[2] - 1) in moments}
    assert max(inputs.values()) < 2 * min(inputs.values())


def test_a_packed_batch_depends_only_on_the_seed_and_the_step(baskets):
    whole = batches(baskets[0], 12, batch_size=64)
    np.testing.assert_equal(batches(baskets[0], 5, 7, batch_size=64), whole[7:])
    assert len({int(batch.dropout_seed) for batch in whole}) == 12
    assert (batches(baskets[0], 1, batch_size=64, seed=1)[0].history != whole[0].history).any()


def test_walks_estimate_the_exact_views_and_never_take_an_edge_that_only_their_user_made(tmp_path):
    # A user is known by their first item, which is the only one at position 0 of a row this wide.
    users = ["abcad", "bcb", "gg", "efa", "dabe", "ca"]
    dataset, items = dataset_of(tmp_path, users), 7
    sequences = [dataset.vocabulary.lookup(user) for user in users]
    [batch] = batches(dataset, 1, history=13, batch_size=13 * 600, fan_out=8, co_neighbours=2)
    mask = oracles.top_k_mask(sequences, items, 2)
    transitions, together = (
        oracles.transition_counts(sequences, items),
        oracles.co_counts(sequences, items) * mask,
    )
    found = np.concatenate([weights @ np.eye(items)[named] for named, weights in batch.mixtures], axis=1)

    history, position = batch.history.ravel(), batch.position.ravel()
    found[:, [0, 1, 3]] += 4 / 3 * np.eye(items)[history, None]
    for sequence in sequences:
        others = oracles.propagator(transitions, oracles.transition_counts([sequence], items))
        by_co = oracles.propagator(together, oracles.co_counts([sequence], items) * mask)
        whole, without_own, co_interaction = (
            oracles.propagated(np.eye(items), matrix)
            for matrix in (oracles.propagator(transitions), others, by_co)
        )
        for place, item in enumerate(sequence[:-1]):
            outer = (others[item] * (np.arange(items) != item)) @ whole
            expected = np.array([whole[item], without_own[item], outer, co_interaction[item]])
            drawn = found[np.flatnonzero((position == 0) & (history == sequence[0])) + place]
            np.testing.assert_allclose(drawn.mean(axis=0), expected, atol=0.015)
            assert not drawn[:, expected == 0].any()
