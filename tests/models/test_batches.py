import gc
import threading
import weakref
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist.core.environment import tensorflow_files
from shortlist.core.errors import UserError
from shortlist.core.ragged import offsets_of
from shortlist.jobs import prepare
from shortlist.models.config import TrainConfig
from shortlist.models.dataset import open_dataset
from shortlist.models.inputs.alias import AliasTable
from shortlist.models.inputs.data import PreparedData, SequenceData, steps_per_pass
from shortlist.models.inputs.rows import touched_rows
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


def test_two_iterators_of_one_stream_each_get_all_of_it(data):
    stream = WindowSampler(PreparedData(data[0]), WindowConfig(batch_size=32)).batches(3).take(12)
    first, second = zip(
        *zip(stream.as_numpy_iterator(), stream.as_numpy_iterator(), strict=True), strict=True
    )
    np.testing.assert_equal(first, second)
    np.testing.assert_equal(list(first), batches(data[0], WindowConfig(batch_size=32), 15)[3:])


def test_batches_are_the_same_on_any_number_of_cores_and_from_within_any_chunk(monkeypatch):
    sequences = np.random.default_rng(0).integers(30, size=(100, 9))
    sampler, found = WindowSampler(SequenceData(sequences, 30), WindowConfig(batch_size=4, negatives=3)), []
    # A visit has 200 steps, and a chunk 64.
    for cores, first in ((1, 0), (5, 63), (2, 64), (3, 199)):
        monkeypatch.setattr("shortlist.models.inputs.sampling.cores", lambda cores=cores: cores)
        found.append(list(sampler.batches(first).take(270 - first).as_numpy_iterator()))
        np.testing.assert_equal(found[-1], found[0][first:])
    assert len({batch.example.tobytes() for batch in found[0]}) == 270


def test_a_dropped_stream_frees_its_sampler():
    sampler = WindowSampler(SequenceData([[0, 1, 2]], 3), WindowConfig(batch_size=4))
    next(iter(sampler.batches()))
    freed = threading.Event()
    weakref.finalize(sampler, freed.set)
    del sampler
    # A thread may still be finishing its chunk.
    assert any(gc.collect() >= 0 and freed.wait(0.2) for _ in range(10))


@pytest.mark.parametrize(
    ("damage", "message"), [(b"not TFRecords" * 9, "is damaged"), (None, "No such file")]
)
def test_a_shard_that_cannot_be_read_is_reported_without_a_traceback(tmp_path, damage, message):
    dataset = dataset_of(tmp_path, ["abc", "bcd"])
    shard = Path(dataset.record_paths[0])
    shard.write_bytes(damage) if damage else shard.unlink()
    with pytest.raises((UserError, OSError), match=message) as caught, tensorflow_files():
        batches(dataset, WindowConfig(), 1)
    assert "\n" not in str(caught.value)


@given(st.lists(st.lists(st.floats(1e-3, 1e3), min_size=1, max_size=9), min_size=1, max_size=4))
@settings(deadline=None)
def test_alias_tables_give_each_outcome_exactly_its_chance(distributions):
    offsets = offsets_of(np.array([len(weights) for weights in distributions]))
    table = AliasTable.of(np.concatenate(distributions), offsets)
    own = np.minimum(table.own_chance, 1)
    slots = own + np.bincount(table.alias, 1 - own, minlength=len(own))
    expected = [len(weights) * np.array(weights) / sum(weights) for weights in distributions]
    np.testing.assert_allclose(slots, np.concatenate(expected), atol=1e-5)


def test_touched_rows_list_each_item_of_a_batch_once():
    rng = np.random.default_rng(0)
    named = [rng.integers(-1, 40, (6, 5, 7)) * 1_024, rng.integers(10**6, size=(6, 9))]
    named[0][named[0] < 0] = -1
    listed, places = touched_rows(10**6, named)
    assert listed.shape == (6, 44)
    for batch, items in enumerate(listed):
        assert sorted(items[items >= 0]) == sorted({*named[0][batch].ravel(), *named[1][batch]} - {-1})
        for indices, place in zip(named, places, strict=True):
            np.testing.assert_array_equal(np.where(place[batch] < 0, -1, items[place[batch]]), indices[batch])
