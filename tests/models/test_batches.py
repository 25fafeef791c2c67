from collections import Counter

import numpy as np
import pytest

from shortlist.jobs import prepare
from shortlist.models.config import TrainConfig
from shortlist.models.dataset import open_dataset
from shortlist.models.inputs.data import PreparedData, SequenceData, steps_per_pass
from shortlist.models.inputs.windows import WindowSampler
from shortlist.models.model_config import WindowConfig
from shortlist.models.training import row_optimizers as rows
from tests.helpers import dataset_of, random_events, stored_events, write_csv

PLAIN = {
    "batch_size": 32,
    "history": 5,
    "negatives": 50,
    "lookahead": 1,
    "history_dropout": 0,
    "user_balance": 0,
}


@pytest.fixture(scope="module", params=[1, 4])
def data(request, tmp_path_factory):
    """A dataset, and for each training event its user's (item index, time) pairs and its place in them."""
    folder = tmp_path_factory.mktemp("batches")
    prepare(write_csv(folder / "log.csv", random_events()), folder / "d", split="none", shards=request.param)
    dataset, events = open_dataset(folder / "d"), []
    for stored in stored_events(folder / "d").values():
        sequence = [(dataset.vocabulary.lookup([item])[0], time) for item, time in stored]
        events += [(sequence, at) for at in range(len(sequence))]
    return dataset, events


def batches(dataset, config, count, first_step=0):
    return list(
        WindowSampler(PreparedData(dataset), config).batches(first_step).take(count).as_numpy_iterator()
    )


def examples(dataset, config, count):
    for batch in batches(dataset, config, count):
        for history, target, example in zip(batch.history, batch.target, batch.example, strict=True):
            yield np.where(history >= 0, batch.rows[history], -1).tolist(), batch.rows[target], example


def earlier(sequence, at):
    return [item for item, time in sequence if time < sequence[at][1]]


@pytest.mark.parametrize("small_table", [0, 1_000])
def test_a_pass_trains_every_target_on_the_moments_before_its_own(data, small_table, monkeypatch):
    monkeypatch.setattr(rows, "SMALL_TABLE", small_table)
    (dataset, events), config, seen = data, WindowConfig(**PLAIN), set()
    for history, target, example in examples(
        dataset, config, steps_per_pass(dataset.manifest.shards, config.batch_size)
    ):
        sequence, at = events[example]
        assert (history, target) == (([-1] * 5 + earlier(sequence, at))[-5:], sequence[at][0])
        seen.add(example)
    assert seen == {number for number, event in enumerate(events) if earlier(*event)}
    assert len(seen) == dataset.manifest.training_targets


def test_dropout_leaves_some_history_and_lookahead_stays_within_the_user(data):
    (dataset, events), shown, ahead = data, [], 0
    for history, target, example in examples(
        dataset, WindowConfig(**PLAIN | {"lookahead": 3, "history_dropout": 0.5}), 20
    ):
        sequence, at = events[example]
        whole = ([-1] * 5 + earlier(sequence, at))[-5:]
        assert max(history) >= 0
        assert all(item in (-1, full) for item, full in zip(history, whole, strict=True))
        assert target in [item for item, _ in sequence[at : at + 3]]
        shown += [item >= 0 for item, full in zip(history, whole, strict=True) if full >= 0]
        ahead += target != sequence[at][0]
    assert 0.45 < np.mean(shown) < 0.65
    assert ahead > 100


def test_the_paper_preset_draws_users_alike_from_their_fifth_event_on(data):
    (dataset, events), drawn = data, Counter()
    config = TrainConfig(model="comirec", preset="paper", history=5, batch_size=8).model_settings()
    for history, _, example in examples(dataset, config, 600):
        sequence, at = events[example]
        assert at >= min(4, len(sequence) - 1)
        assert history == (earlier(sequence, at)[-5:] + [-1] * 5)[:5]
        drawn[id(sequence)] += 1
    assert max(drawn.values()) < 1.6 * min(drawn.values())


@pytest.mark.parametrize("sampler", ["root-count", "log-uniform"])
def test_negatives_come_as_often_as_their_correction_says(data, sampler):
    dataset, _ = data
    drawn = batches(dataset, WindowConfig(**PLAIN | {"negatives": 4_000, "negative_sampler": sampler}), 25)
    counts, rank = dataset.vocabulary.counts, np.arange(dataset.manifest.items)
    mass = np.sqrt(counts) if sampler == "root-count" else np.log(rank + 2) - np.log(rank + 1)
    np.testing.assert_allclose(np.exp(drawn[0].log_q), 4_000 * mass / mass.sum(), rtol=1e-5)
    found = np.bincount(np.concatenate([batch.negatives for batch in drawn])) / 25
    np.testing.assert_allclose(found, np.exp(drawn[0].log_q), rtol=0.12)


def test_a_batch_depends_only_on_the_seed_and_the_step(data):
    dataset, config = data[0], WindowConfig(batch_size=32)
    whole = batches(dataset, config, 45)
    for first in (5, steps_per_pass(dataset.manifest.shards, config.batch_size), 33):
        np.testing.assert_equal(batches(dataset, config, 45 - first, first), whole[first:])
    other = batches(dataset, WindowConfig(batch_size=32, seed=1), 1)[0]
    assert (other.example != whole[0].example).any()
    assert (other.negatives != whole[0].negatives).any()


def test_sequences_in_memory_have_the_counts_and_graphs_that_prepare_gives(tmp_path, monkeypatch):
    monkeypatch.setattr("shortlist.models.inputs.data._ITEMS_AT_ONCE", 7)
    rng = np.random.default_rng(0)
    users = [[f"i{item}" for item in rng.integers(30, size=rng.integers(1, 9))] for _ in range(50)]
    dataset = dataset_of(tmp_path, users)
    prepared = PreparedData(dataset)
    in_memory = SequenceData(map(dataset.vocabulary.lookup, users), prepared.item_count)

    def summary(data):
        graphs = data.transition_graph(), data.co_interaction_graph(3)
        return [data.item_events, *(graph.toarray() for graph in graphs), *(s.targets for s in data.shards)]

    np.testing.assert_equal(summary(in_memory), summary(prepared))
