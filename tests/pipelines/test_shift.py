import numpy as np
import pyarrow.parquet as pq

from shortlist import jobs
from shortlist.models.dataset import open_dataset
from shortlist.pipelines.simulated import Shop
from tests.helpers import by_user, random_events, stored_events, write_csv


def cut(events, percent):
    """The start of a moment, other than the first, that is nearest to that share of the events."""
    starts = [at for at in range(1, len(events)) if events[at][1] != events[at - 1][1]]
    return min(starts, key=lambda at: abs(at - len(events) * percent // 100))


def test_ood_trains_on_each_first_half_and_tests_on_all_after_each_share(tmp_path):
    rows = [*random_events(longest=30), *[("one basket", f"i{item}", 1_700_000_000) for item in range(12)]]
    jobs.prepare(write_csv(tmp_path / "log.csv", rows), tmp_path / "dataset", split="ood", shards=2)
    users, vocabulary = by_user(rows), open_dataset(tmp_path / "dataset").vocabulary
    scored = {user: events for user, events in users.items() if len(events) >= 10 and user != "one basket"}
    assert 0 < len(scored) < len(users) - 1

    for user, stored in stored_events(tmp_path / "dataset").items():
        end = cut(users[user], 50) if user in scored else None
        assert [item for item, _ in stored] == [item for item, _ in users[user][:end]]

    def case(events, start, end=None):
        items = [item for item, _ in events]
        return vocabulary.lookup(items[:start]), sorted(vocabulary.lookup(set(items[start:end])))

    found = {
        part: {
            (row["user_id"], row.get("percent")): (row["history"], row["targets"])
            for path in (tmp_path / "dataset").glob(f"cases-{part}-*")
            for row in pq.read_table(path).to_pylist()
        }
        for part in ("valid", "test")
    }
    assert found["test"] == {
        (user, z): case(events, cut(events, z)) for user, events in scored.items() for z in range(50, 100, 10)
    }
    spans = {user: (cut(events, 50), cut(events, 60)) for user, events in scored.items()}
    assert found["valid"] == {
        (user, None): case(users[user], *span) for user, span in spans.items() if span[0] < span[1]
    }

    jobs.train(tmp_path / "dataset", tmp_path / "run", model="popular")
    groups = jobs.evaluate(tmp_path / "run").slices["shift"]
    assert [group.group for group in groups] == [
        "z = 0.5 (overlaps validation)",
        *(f"z = 0.{z}" for z in range(6, 10)),
    ]
    assert {group.users for group in groups} == {len(scored)}


def test_a_linked_shop_ties_interests_in_each_first_half_only(tmp_path):
    def tied_shares(linked):
        """How often a change of shelf, in each half, goes to a tied shelf: a multiple of 9 of the 36 away."""
        rows = pq.read_table(Shop(users=600, events=18_000, linked=linked).write(tmp_path)[0]).to_pylist()
        halves = [], []
        for events in by_user([tuple(row.values()) for row in rows]).values():
            shelves = np.array([int(item[4:]) % 36 for item, _ in events])
            for moves, half in zip(halves, np.split(shelves, [len(shelves) // 2]), strict=True):
                moves.extend(move % 9 == 0 for move in np.diff(half) if move)
        return [np.mean(moves) for moves in halves]

    (early, late), unlinked = tied_shares(1), tied_shares(0)
    assert early > 0.4
    assert max(late, *unlinked) < 0.12
