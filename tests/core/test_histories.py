import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist.core.histories import Histories

EVENT = st.tuples(st.integers(-1, 9), st.integers(0, 2), st.integers(0, 2**62))
USERS = st.lists(st.lists(EVENT, max_size=6), min_size=1, max_size=6)


def histories_of(users):
    item, event_type, time = np.array([event for user in users for event in user], np.int64).reshape(-1, 3).T
    return Histories(item, np.cumsum([0, *map(len, users)]), event_type, time)


def events_of(histories):
    events = list(zip(histories.values, histories.event_type, histories.time, strict=True))
    return [events[start:end] for start, end in zip(histories.offsets, histories.offsets[1:], strict=False)]


@given(USERS, st.integers(1, 7))
def test_every_event_keeps_its_type_and_time(users, count):
    histories = histories_of(users)
    assert events_of(histories.last(count)) == [user[-count:] for user in users]
    assert events_of(histories.take(np.arange(len(users))[::-1])) == users[::-1]
    assert events_of(histories.known()) == [[event for event in user if event[0] >= 0] for user in users]
    assert events_of(Histories.stack([histories, histories])) == users + users
    doubled = histories.mapped(np.append(2 * np.arange(10), -2))
    assert events_of(doubled) == [[(2 * item, *rest) for item, *rest in user] for user in users]


def test_histories_of_items_alone_stay_so():
    histories = Histories.from_lists([[3, -1, 5], []]).known().last(1)
    assert (histories.tolist(), histories.event_type, histories.time) == ([[5], []], None, None)


def test_a_column_of_another_length_is_refused():
    with pytest.raises(ValueError, match="`time` has 1 entries for 2 events"):
        Histories(np.array([3, 5]), np.array([0, 2]), time=np.array([7]))
