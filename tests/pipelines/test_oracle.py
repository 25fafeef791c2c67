"""Whole datasets of generated logs, against a plain reading of the splits' rules."""

import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pyarrow.parquet as pq
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist.jobs import prepare
from shortlist.models.dataset import open_dataset
from tests.helpers import by_user, stored_events, write_csv

START, CUTOFF = 1_700_000_000, 1_700_000_003
IDS = st.sampled_from(["007", "7", "7.0", "0", "Größe", "a,b", 'say "x"', str(2**53 + 1)])
EVENTS = st.lists(st.tuples(IDS, IDS, st.integers(START, START + 6)), max_size=40)
# Enough to train, validate and test on, whatever is drawn.
REGULARS = [(f"r{user}", "7", START + time) for user in range(6) for time in (0, 5, 6)]


def oracle(rows, split):
    """Each user's training events, and each case as (user, history, targets)."""
    training, cases = {}, []
    for user, events in by_user(rows).items():
        moments = sorted({time for _, time in events})
        held_out = [time for time in moments if time > CUTOFF] if split == "temporal" else moments[1:][-2:]
        training[user] = [(item, time * 10**9) for item, time in events if time not in held_out]
        for moment in held_out:
            history = [item for item, time in events if time < moment]
            cases.append((user, history, {item for item, time in events if time == moment}))
    return {user: events for user, events in training.items() if events}, cases


@settings(max_examples=15)
@given(EVENTS, st.sampled_from(["temporal", "leave-one-out"]), st.sampled_from([1, 1, 3]), st.integers(0, 40))
def test_records_cases_counts_and_transitions(drawn, split, shards, cut):
    rows = drawn + REGULARS
    training, cases = oracle(rows, split)
    with tempfile.TemporaryDirectory() as name:
        folder, parts = Path(name), filter(None, [rows[:cut], rows[cut:]])
        logs = [write_csv(folder / f"{number}.csv", part) for number, part in enumerate(parts)]
        cutoff = CUTOFF if split == "temporal" else None
        prepare(logs, folder / "dataset", split=split, cutoff=cutoff, shards=shards)
        dataset = open_dataset(folder / "dataset")
        assert stored_events(folder / "dataset") == training
        found = pq.read_table(list(folder.glob("dataset/cases-*"))).to_pylist()
        ids, transition = dataset.vocabulary.item_ids.to_pylist(), dataset.graph("transition").todok()

    sequences, index = (
        [[item for item, _ in events] for events in training.values()],
        dataset.vocabulary.lookup,
    )
    assert dict(zip(ids, dataset.vocabulary.counts, strict=True)) == Counter(
        item for items in sequences for item in items
    )
    assert sorted((case["user_id"], case["history"], case["targets"]) for case in found) == sorted(
        (user, index(history), sorted(index(targets))) for user, history, targets in cases
    )
    steps = [(a, b) for items in sequences for a, b in pairwise(index(items)) if a != b]
    assert dict(transition.items()) == Counter([*steps, *((b, a) for a, b in steps)])
