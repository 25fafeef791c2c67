from itertools import groupby

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist.pipelines.stages.sequences import Sequences, hash_ids
from shortlist.pipelines.stages.splits import SplitRule, find_cutoff
from tests.helpers import by_user

LOGS = st.lists(
    st.tuples(st.sampled_from("abcdefghijkl"), st.sampled_from("vwxyz"), st.integers(0, 9)), min_size=1
)


def sequences_of(rows):
    users, items, times = zip(*rows, strict=True)
    return Sequences.from_events(
        pa.table({"user": users, "item": items, "time": times, "order": range(len(rows))})
    )


def divided(rows, rule):
    """Training events by user, and the cases of each part as (user, history, targets)."""
    sequences = sequences_of(rows)
    division, offsets = rule.divide(sequences), sequences.items.offsets
    users = sequences.user_ids.to_pylist()
    events = list(
        zip(sequences.item_ids.take(sequences.items.values).to_pylist(), sequences.times, strict=True)
    )
    training = {
        user: [events[at] for at in range(offsets[index], offsets[index + 1]) if division.trains[at]]
        for index, user in enumerate(users)
    }
    cases = {
        part: sorted(
            (users[user], events[offsets[user] : start], events[start:end])
            for user, start, end in zip(spans.user, spans.start, spans.end, strict=True)
        )
        for part, spans in division.cases.items()
    }
    return training, cases


def moments(events):
    return [list(group) for _, group in groupby(events, key=lambda event: event[1])]


def joined(groups):
    return [event for group in groups for event in group]


@given(LOGS)
def test_leave_one_out_holds_out_the_last_two_moments(rows):
    training, cases = divided(rows, SplitRule("leave-one-out"))
    users = {user: moments(events) for user, events in by_user(rows).items()}
    assert training == {user: joined(groups[: max(1, len(groups) - 2)]) for user, groups in users.items()}
    for part, back in (("test", 1), ("valid", 2)):
        expected = [
            (user, joined(groups[:-back]), groups[-back])
            for user, groups in users.items()
            if len(groups) > back
        ]
        assert cases[part] == sorted(expected)


@given(LOGS, st.integers(0, 9))
def test_temporal_predicts_each_later_moment_from_all_before_it(rows, cutoff):
    training, cases = divided(rows, SplitRule("temporal", cutoff))
    users = by_user(rows)
    assert training == {
        user: [event for event in events if event[1] <= cutoff] for user, events in users.items()
    }
    assert sorted(cases["valid"] + cases["test"]) == sorted(
        (user, [event for event in events if event[1] < moment[0][1]], moment)
        for user, events in users.items()
        for moment in moments(events)
        if moment[0][1] > cutoff
    )
    assert not {case[0] for case in cases["valid"]} & {case[0] for case in cases["test"]}


@pytest.mark.parametrize("split", ["temporal", "leave-one-out", "users"])
@given(rows=LOGS)
def test_events_with_equal_times_are_all_history_or_all_target(split, rows):
    training, cases = divided(rows, SplitRule(split, cutoff=5))
    for user, history, targets in cases["valid"] + cases["test"]:
        assert all(time < targets[0][1] for _, time in history + training[user])
        assert [
            event for event in by_user(rows)[user] if targets[0][1] <= event[1] <= targets[-1][1]
        ] == targets


def test_temporal_takes_at_most_twenty_moments_of_a_user():
    _, cases = divided([("u", "x", time) for time in range(50)], SplitRule("temporal", 9))
    assert sorted(targets[0][1] for _, _, targets in cases["valid"] + cases["test"]) == list(range(10, 30))


def test_users_split_holds_out_a_tenth_twice_and_cuts_at_four_fifths():
    rows = [(str(user), "x", time) for user in range(3_000) for time in range(11)]
    training, cases = divided(rows, SplitRule("users"))
    for part in cases.values():
        assert len(part) == pytest.approx(300, abs=50)
        assert {(len(training[user]), len(history), len(targets)) for user, history, targets in part} == {
            (0, 8, 3)
        }
    assert sum(map(bool, training.values())) + len(cases["valid"]) + len(cases["test"]) == 3_000
    assert divided(rows, SplitRule("users", seed=1))[1] != cases


def test_valid_users_leaves_the_others_their_last_but_one_moment_to_train_on():
    rows = [(str(user), "x", time) for user in range(2_000) for time in range(4)]
    training, cases = divided(rows, SplitRule("leave-one-out", valid_users=0.05))
    assert len(cases["test"]) == 2_000
    assert len(cases["valid"]) == pytest.approx(100, abs=30)
    assert sum(map(len, training.values())) == 3 * 2_000 - len(cases["valid"])


def test_the_cutoff_is_the_exact_ninth_decile_over_partitions(tmp_path):
    times = np.random.default_rng(0).permutation(1_000)
    paths = [
        sequences_of([("u", "x", time) for time in part]).save(str(tmp_path / str(index)))
        for index, part in enumerate(np.split(times, [30, 700]))
    ]
    assert find_cutoff(paths, 1_000) == 899


def test_hashes_under_different_salts_are_unrelated():
    ids = pa.array(map(str, range(20_000)))
    assert abs(np.corrcoef(hash_ids(ids, -1), hash_ids(ids, 0))[0, 1]) < 0.03
